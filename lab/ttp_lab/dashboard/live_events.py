"""What happens to a live fabric, in words: decisions, faults and moves."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import link_name
from ttp_controller.timing import SECOND
from ttp_controller.view.network import View
from ttp_lab.dashboard.frames import MOST_EVENTS
from ttp_lab.dashboard.live_tables import Tables
from ttp_lab.dashboard.moves import Move, move_between
from ttp_lab.observe.injected import Injection
from ttp_lab.results.path_records import PathRecord

#: A leaf flees a dead cable at once, and the controller may take this long to find it.
FINDING_NS = 10 * SECOND


class _Outage(NamedTuple):
    """The earliest that it can have begun, and when it was last seen."""

    since_ns: int
    seen_ns: int
    word: str


class _Flight(NamedTuple):
    """A move from a path on which no fault is known yet."""

    event: dict[str, Any]
    move: Move
    earlier: PathRecord
    later: PathRecord


class Events:
    """An event that is told again with more detail keeps its `id`."""

    def __init__(self, view: View, tables: Tables, origin_ns: int) -> None:
        self._view, self._tables, self._origin_ns = view, tables, origin_ns
        self._ids = itertools.count()
        self._decisions = 0
        self._injected_ns = self._sampled_ns = origin_ns
        self._latest: dict[LinkKey, PathRecord] = {}
        self._outages: dict[int, _Outage] = {}
        self._flights: deque[_Flight] = deque(maxlen=MOST_EVENTS)

    def forget_links(self) -> None:
        self._latest.clear()

    def take(
        self,
        log: Sequence[Injection],
        reports: Iterable[PathRecord],
        states: Mapping[int, str],
        injected: Mapping[int, str],
        now_ns: int,
    ) -> list[dict[str, Any]]:
        """Those since the last call. Of the cables' `states`, the `injected` are the owner's doing."""
        for cable, word in states.items():
            outage = self._outages.get(cable)
            if word != "drained" and not (outage and outage.seen_ns == self._sampled_ns):
                outage = _Outage(self._sampled_ns if cable in injected else now_ns - FINDING_NS, now_ns, word)
            if outage and word != "drained":
                self._outages[cable] = outage._replace(seen_ns=now_ns)
        events = [*self._injections(log), *self._decided(), *self._moves(reports), *self._explained(now_ns)]
        self._sampled_ns = now_ns
        return events

    def _event(self, time_ns: int, kind: str, text: str, ends: Iterable[Any] = ()) -> dict[str, Any]:
        direction_of = self._tables.direction_of
        return {
            "id": next(self._ids),
            "step": 0,
            "time_s": (time_ns - self._origin_ns) / SECOND,
            "kind": kind,
            "text": text,
            "cables": [direction_of[end] // 2 for end in ends if end in direction_of],
        }

    def _injections(self, log: Sequence[Injection]) -> Iterator[dict[str, Any]]:
        """One that the last frame just missed belongs to this one, which is the first to show it."""
        for time_ns, kind, text, ends in log:
            if time_ns > self._injected_ns:
                self._injected_ns = time_ns
                yield self._event(max(time_ns, self._sampled_ns + 1000), kind, text, ends)

    def _decided(self) -> Iterator[dict[str, Any]]:
        decisions = self._view.decisions
        for each in decisions.since(self._decisions):
            if each.kind != "host":
                yield self._event(each.time_ns, each.kind, each.text, [each.port])
        self._decisions = decisions.total

    def _moves(self, reports: Iterable[PathRecord]) -> Iterator[dict[str, Any]]:
        for later in reports:
            earlier, self._latest[later.link] = self._latest.get(later.link, later), later
            if earlier.lane or later.lane or _ends(earlier) == _ends(later):
                continue
            if move := move_between(earlier.move, later.move, self._view.options.routing):
                yield (event := self._event(later.time_ns, "move", _text(move, later)))
                if move.may_flee:
                    self._flights.append(_Flight(event, move, earlier, later))

    def _explained(self, now_ns: int) -> Iterator[dict[str, Any]]:
        for _ in range(len(self._flights)):
            event, move, earlier, later = flight = self._flights.popleft()
            for cable in (self._tables.direction_of[end] // 2 for end in _ends(earlier)[:-1]):
                outage = self._outages.get(cable)
                if outage and outage.since_ns <= later.time_ns and outage.seen_ns >= earlier.time_ns:
                    fault = self._tables.cables[cable].name, outage.word
                    yield event | {"text": _text(move, later, fault), "cables": [cable]}
                    break
            else:
                if now_ns - later.time_ns < FINDING_NS:
                    self._flights.append(flight)


def _ends(report: PathRecord) -> list[tuple[str, int]]:
    return [end for end, _, _ in report.hops]


def _text(move: Move, report: PathRecord, fault: tuple[str, str] | None = None) -> str:
    return move.text(link_name(report.link), [switch for switch, _ in _ends(report)], fault)
