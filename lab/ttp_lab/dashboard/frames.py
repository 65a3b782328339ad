"""The data that the page draws, recorded or live. docs/reference/dashboard.md describes it."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_controller.config import End
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import link_name
from ttp_lab.flows import Floats, Ints
from ttp_lab.results.measurements import HopRecord, PathRecord

#: The TTP links whose paths are shown.
MOST_LINKS = 1024
#: More lines than this can't be told apart in a chart. The last takes all further labels or jobs.
MOST_GROUPS = 5
MOST_EVENTS = 2000
_QUEUE_FRAMES = attrgetter("queue_frames")


class CableRow(NamedTuple):
    """Cable number n has two directions: 2n leaves `a`, and 2n + 1 leaves `b`."""

    a: str
    a_port: int
    b: str
    b_port: int
    rate_bps: int
    buffer_frames: int


class LinkRow(NamedTuple):
    src: str
    dst: str
    vc: int
    group: int
    job: str


class Frame(NamedTuple):
    """What happened in the `span_s` that end `time_s` after the start of a step."""

    step: int
    time_s: float
    span_s: float
    #: For each direction: the share of its rate that was used, its queue, and its drops.
    load: Floats
    queue_frames: Ints
    dropped_frames: Ints
    #: For each TTP link, as a share of a host cable's rate.
    link_load: Floats
    #: For each group.
    goodput_bps: Sequence[float]
    p99_s: Sequence[float | None]
    #: By TTP link, the latest report: direction, latency in microseconds and queue, for each hop in turn.
    paths: Mapping[int, Sequence[int]]
    #: The same by lane, for the TTP links that are spread over lanes.
    lanes: Mapping[int, Mapping[int, Sequence[int]]]
    #: By cable, a word for what is wrong with it.
    states: Mapping[int, str]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "load": _percents(self.load),
            "link_load": _percents(self.link_load),
            "queue_frames": _sparse(self.queue_frames),
            "dropped_frames": _sparse(self.dropped_frames),
        }


def path_rows(
    numbered: Iterable[tuple[int, PathRecord]], direction_of: Mapping[End, int]
) -> tuple[dict[int, list[int]], dict[int, dict[int, list[int]]]]:
    """A frame's `paths` and `lanes`, from path records that each come with their TTP link's number."""
    paths, lanes = {}, defaultdict[int, dict[int, list[int]]](dict)
    for number, path_record in numbered:
        row: list[int] = []
        for switch, port, latency_us, queue_frames in path_record.hops:
            row += direction_of[switch, port], latency_us, queue_frames
        paths[number] = row
        if path_record.lane:
            lanes[number][path_record.lane] = row
    return paths, lanes


class Moves:
    """Notices when reports show a TTP link on a new path. The switches make most moves, and log none."""

    def __init__(self) -> None:
        #: For each TTP link, its ports, and the longest queue between switches that it has met by them.
        self._paths: dict[LinkKey, tuple[list[End], HopRecord]] = {}

    def describe(self, path_record: PathRecord, fault_at: Callable[[End], str]) -> str | None:
        if path_record.lane:
            self._paths.pop(path_record.link, None)
            return None
        ends = [(switch, port) for switch, port, _, _ in path_record.hops]
        deepest = max(path_record.hops[:-1] or path_record.hops, key=_QUEUE_FRAMES)
        old_ends, old_deepest = self._paths.get(path_record.link, (ends, deepest))
        if old_ends == ends:
            if deepest.queue_frames >= old_deepest.queue_frames:
                self._paths[path_record.link] = ends, deepest
            return None
        self._paths[path_record.link] = ends, deepest
        if faulty := next(filter(fault_at, old_ends), None):
            why = f"the cable at {faulty[0]}:{faulty[1]} is {fault_at(faulty)}"
        elif path_record.placed:
            why = "the controller placed it there"
        elif old_deepest.queue_frames > 1:
            switch, port, _, frames = old_deepest
            why = f"its leaf moved it, after {frames} frames queued at {switch}:{port}"
        else:
            why = "its leaf moved it, though no report of the old path shows a queue"
        return f"{link_name(path_record.link)} now takes {' '.join(switch for switch, _ in ends)}: {why}"


def _percents(shares: Floats) -> str:
    """One byte each. Rounding up keeps a trickle apart from nothing."""
    return base64.b64encode(
        np.ceil(np.minimum(np.maximum(shares, 0), 1) * 100).astype(np.uint8).data
    ).decode()


def _sparse(counts: NDArray[np.int64]) -> list[list[int]]:
    """The indexes of what is not 0, and the values there."""
    (indexes,) = counts.nonzero()
    return [indexes.tolist(), counts[indexes].tolist()]
