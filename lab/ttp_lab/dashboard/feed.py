"""A running controller's view as the page's data."""

import json
import secrets
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ttp_controller.config import End
from ttp_controller.core import Controller
from ttp_controller.names import host_name
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import Link
from ttp_controller.timing import SECOND
from ttp_lab.dashboard.frames import MOST_LINKS, Frame
from ttp_lab.dashboard.live_events import Events
from ttp_lab.dashboard.live_tables import Tables
from ttp_lab.flows import Floats
from ttp_lab.observe import ports, rates
from ttp_lab.observe.injected import InjectedFaults
from ttp_lab.observe.ledger import Ledger
from ttp_lab.results.path_records import PathRecord

INTERVAL_S = 0.25
KEPT_FRAMES = 480
#: A frame has the drops of this long.
DROPS_NS = 3 * SECOND
DEAD = ("cut", "down")


Key = TypeVar("Key")


class _Window(Generic[Key]):
    """Counts that are known only within bounds, over the last `DROPS_NS`."""

    def __init__(self) -> None:
        self._readings: deque[tuple[int, Mapping[Key, int]]] = deque()

    def growth(self, most: Mapping[Key, int], least: Mapping[Key, int], now_ns: int) -> dict[Key, int]:
        """The least that each count can be now, less the most that it can have been before."""
        self._readings.append((now_ns, most))
        while self._readings[0][0] < now_ns - DROPS_NS:
            self._readings.popleft()
        return {
            key: count - min(count, *(earlier.get(key, count) for _, earlier in self._readings))
            for key, count in least.items()
        }


class Feed:
    """Frames wait here until browsers fetch them, so no browser is ever waited for."""

    def __init__(self, controller: Controller, ledger: Ledger, injected: InjectedFaults, now_ns: int) -> None:
        self._controller, self._view, self._ledger, self._injected = (
            controller,
            controller.view,
            ledger,
            injected,
        )
        self._origin_ns = self._sampled_ns = now_ns
        self._session = secrets.token_hex(4)
        self._tables = Tables(self._view, ledger)
        self._events = Events(self._view, self._tables, now_ns)
        self._frames: deque[tuple[int, str]] = deque(maxlen=KEPT_FRAMES)
        self._told: deque[tuple[int, list[dict[str, Any]]]] = deque(maxlen=KEPT_FRAMES)
        self._count = self._tables_changed = 0
        self._carried_ns: dict[End, int] = {}
        self._unsent, self._trimmed = _Window[End](), _Window[str]()

    def since(self, session: str, count: int) -> str:
        """As JSON, all that is newer than a browser's last answer."""
        count = count if session == self._session else 0
        head: dict[str, Any] = {
            "session": self._session,
            "count": self._count,
            "kept_frames": KEPT_FRAMES,
            "routing": self._view.options.routing,
            "events": [event for number, events in self._told if number > count for event in events],
        }
        if count == 0 or count < self._tables_changed:
            head["tables"] = self._tables.to_json()
        frames = ",".join(text for number, text in self._frames if number > count)
        return f'{json.dumps(head)[:-1]},"frames":[{frames}]}}'

    def sample(self, now_ns: int) -> None:
        view, tables, faults = self._view, self._tables, self._injected.latest
        if len(tables.links) >= 2 * MOST_LINKS:  # browsers start afresh, with only the TTP links of today
            self._session = secrets.token_hex(4)
            tables.links.clear()
            self._frames.clear()
            self._events.forget_links()
        sizes = tables.sizes
        tables.survey(faults.broken)
        injected = {
            tables.direction_of[b] // 2: word for _, b, word in faults.broken if b in tables.direction_of
        }
        states = tables.states() | injected
        reports = [
            report
            for report in self._ledger.path_records(self._sampled_ns)
            if all(end in tables.direction_of for end, _, _ in report.hops)
        ]
        self._count += 1
        self._told.append((self._count, self._events.take(faults.log, reports, states, injected, now_ns)))
        frame = self._frame(ports.sending_links(view, now_ns), reports, states, now_ns)
        self._frames.append((self._count, json.dumps(frame, separators=(",", ":"))))
        self._sampled_ns = now_ns
        if sizes != tables.sizes:
            self._tables_changed = self._count

    def _frame(
        self, links: Sequence[Link], reports: Sequence[PathRecord], states: Mapping[int, str], now_ns: int
    ) -> dict[str, Any]:
        view, tables = self._view, self._tables
        rates_bps = rates.link_rates_bps(view, self._ledger, links, now_ns)
        # A switch reports what it sends into a dead cable too.
        dead = (
            {end for end, way in tables.direction_of.items() if states.get(way // 2) in DEAD}
            if states
            else ()
        )
        rates_bps |= {link.key: 0.0 for link in links if ports.end_of(view, link.hops[-1]) in dead}
        number_of = {link.key: tables.number_of(link.key) for link in links[-MOST_LINKS:]}
        groups = [tables.group_of(key) for key in rates_bps]
        # One report gives no rate yet, but its TTP link is sending.
        link_bps = [max(rates_bps[key], 1) for key in number_of]
        # A switch's counters run from its own start, so each is read at once, to count from there.
        self._controller.poll(sorted(self._controller.online - view.counters.of.keys()))
        dropped = self._unsent.growth(ports.unsent_frames(view), ports.dropped_frames(view), now_ns)
        trimmed = self._trimmed.growth(totals := ports.trimmed_frames(view), totals, now_ns)
        frame = Frame(
            step=0,
            time_s=(now_ns - self._origin_ns) / SECOND,
            span_s=(now_ns - self._sampled_ns) / SECOND,
            load=self._load(links, rates_bps, now_ns),
            queue_frames=tables.by_direction(ports.queue_frames(view, now_ns)).astype(np.int64),
            dropped_frames=tables.by_direction(dropped).astype(np.int64),
            discarded_frames=np.array([trimmed.get(switch, 0) for switch in view.switches]),
            link_load=np.bincount(list(number_of.values()), link_bps, len(tables.links))
            / tables.host_rate_bps,
            p99_s=self._p99_s(reports),
            goodput_bps=np.bincount(groups, list(rates_bps.values()), len(tables.groups)).tolist(),
            states=states,
        )
        latest = {(report.link, report.lane): report for report in reports if report.link in number_of}
        return frame.to_json() | {
            "routing": view.options.routing,
            "online": len(self._controller.online),
            "sending": len(links),
            "reports": [self._row(number_of[each.link], each) for each in sorted(latest.values())],
        }

    def _row(self, number: int, report: PathRecord) -> list[float]:
        row = [number, report.lane, (report.time_ns - self._origin_ns) / SECOND]
        for end, latency_us, queue_frames in report.hops:
            row += self._tables.direction_of[end], latency_us, queue_frames
        return row

    def _load(self, links: Sequence[Link], rates_bps: Mapping[LinkKey, float], now_ns: int) -> Floats:
        """Reports are prompt, and counters lag but see all traffic: they stand in where no TTP link runs."""
        view, tables = self._view, self._tables
        carried = rates.port_rates_bps(view, links, rates_bps, now_ns)
        self._carried_ns |= dict.fromkeys(carried, now_ns)
        for key, rate_bps in rates_bps.items():
            carried[host_name(key.src), 1] = carried.get((host_name(key.src), 1), 0) + rate_bps
        counted = {
            end: rate_bps
            for end, rate_bps in rates.counted_rates_bps(view, now_ns).items()
            if end not in self._carried_ns or now_ns - self._carried_ns[end] > 2 * rates.COUNTED_NS
        }
        load: Floats = tables.by_direction(counted | carried) / np.repeat(
            [c.rate_bps for c in tables.cables], 2
        )
        return load

    def _p99_s(self, reports: Iterable[PathRecord]) -> list[float | None]:
        latencies_us: dict[int, list[int]] = {}
        for report in reports:
            total_us = sum(latency_us for _, latency_us, _ in report.hops)
            latencies_us.setdefault(self._tables.group_of(report.link), []).append(total_us)
        found = [latencies_us.get(group) for group in range(len(self._tables.groups))]
        return [sorted(each)[len(each) * 99 // 100] / 1e6 if each else None for each in found]
