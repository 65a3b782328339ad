"""The reports of chosen TTP links, as they leave their switches: a controller hears of them later."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from ttp_controller.telemetry.reports import REPORTED_MACS, LinkKey, decode_report
from ttp_lab.results.measurements import PathRecord
from ttp_lab.results.readings import path_record
from ttp_lab.sim.control import ControlPlane

#: Each report, with the number of its plane: a sample that is kept must not keep the fabric.
_Noted = list[tuple[int, bytes]]


class PathRecords:
    def __init__(self, planes: Sequence[ControlPlane], followed: Collection[LinkKey]) -> None:
        self._planes, self._followed = planes, followed
        # Decoding only these keeps the cost down when there are many more TTP links.
        self._macs = {key.dst.to_bytes(6) + key.src.to_bytes(6) for key in followed}
        self._noted: _Noted = []
        for plane in planes:
            plane.on_packet = self._note if followed else None

    def take(self) -> Sequence[PathRecord]:
        noted, self._noted = self._noted, []
        return _Undecoded(noted, self._planes, self._followed) if noted else []

    def _note(self, plane: ControlPlane, frame: bytes) -> None:
        if frame[REPORTED_MACS] in self._macs:
            self._noted.append((self._planes.index(plane), frame))


class _Undecoded(Sequence[PathRecord]):
    """Decoded when first read. The engine empties the processor's caches, so it pays to read many at once."""

    def __init__(
        self, noted: _Noted, planes: Collection[ControlPlane], followed: Collection[LinkKey]
    ) -> None:
        self._noted, self._followed = noted, followed
        self._known = [(plane.controller.view.name_of, dict(plane.controller.placements)) for plane in planes]

    @cached_property
    def _decoded(self) -> list[PathRecord]:
        return [
            path_record(*self._known[plane], report.link, report.hops, report.lane)
            for plane, frame in self._noted
            if (report := decode_report(frame)) and report.link in self._followed
        ]

    def __len__(self) -> int:
        return len(self._decoded)

    def __iter__(self) -> Iterator[PathRecord]:
        return iter(self._decoded)

    def __getitem__(self, index: Any) -> Any:
        return self._decoded[index]
