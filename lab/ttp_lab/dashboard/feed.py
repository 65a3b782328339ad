"""A running controller's view as the page's data. It asks the switches nothing of its own."""

import json
import secrets
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ttp_controller.config import End
from ttp_controller.core import Controller
from ttp_controller.names import host_name
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import Link
from ttp_controller.timing import SECOND
from ttp_lab.dashboard.frames import (
    MOST_EVENTS,
    MOST_GROUPS,
    MOST_LINKS,
    CableRow,
    Frame,
    LinkRow,
    Moves,
    path_rows,
)
from ttp_lab.flows import Floats, Ints
from ttp_lab.observe import ports
from ttp_lab.observe.ledger import UNDECLARED, Heard, Ledger
from ttp_lab.results.readings import path_records_of

INTERVAL_S = 0.25
KEPT_FRAMES = 480
#: Undeclared TTP links count as an incast when this many send to one host.
FAN_IN = 3


class Feed:
    """Frames wait here until browsers fetch them, so no browser is ever waited for."""

    def __init__(self, controller: Controller, ledger: Ledger, now_ns: int) -> None:
        self._controller, self._view, self._ledger = controller, controller.view, ledger
        self._origin_ns = self._sampled_ns = now_ns
        self._session = secrets.token_hex(4)
        self._frames: deque[tuple[int, str]] = deque(maxlen=KEPT_FRAMES)
        self._events: deque[tuple[int, dict[str, Any]]] = deque(maxlen=MOST_EVENTS)
        self._count = self._decisions = 0
        # Rows are only added, so the numbers in earlier frames stay true.
        self._cables: dict[tuple[End, End], CableRow] = {}
        self._direction_of: dict[End, int] = {}
        self._groups = {"incast": 0, "other": 1}
        self._links: dict[LinkRow, int] = {}
        self._tables_changed = 0
        self._in_incast: set[LinkKey] = set()
        self._carried_ns: dict[End, int] = {}
        self._dropped: dict[End, int] = {}
        self._moves = Moves()

    def note(self, kind: str, text: str, time_ns: int) -> None:
        time_s = (time_ns - self._origin_ns) / SECOND
        self._events.append((self._count + 1, {"step": 0, "time_s": time_s, "kind": kind, "text": text}))

    def since(self, session: str, count: int) -> str:
        """As JSON, all that is newer than a browser's last answer."""
        count = count if session == self._session else 0
        view = self._view
        head: dict[str, Any] = {
            "session": self._session,
            "count": self._count,
            "kept_frames": KEPT_FRAMES,
            "routing": view.options.routing,
            "online": len(self._controller.online),
            "events": [event for number, event in self._events if count < number <= self._count],
        }
        if count == 0 or count < self._tables_changed:
            cables = list(self._cables.values())
            hosts = [cable for cable in cables if cable.a not in view.switches]
            head["tables"] = {
                "hosts": [cable.a for cable in hosts],
                "switches": list(view.switches),
                "cables": cables,
                "host_rate_bps": self._host_rate_bps(),
                "groups": list(self._groups),
                "links": list(self._links),
            }
        frames = ",".join(text for number, text in self._frames if number > count)
        return f'{json.dumps(head)[:-1]},"frames":[{frames}]}}'

    def sample(self, now_ns: int) -> None:
        view = self._view
        if len(self._links) >= 2 * MOST_LINKS:  # browsers start afresh, with only the TTP links of today
            self._session, self._links, self._moves = secrets.token_hex(4), {}, Moves()
            self._frames.clear()
        sizes = len(self._cables), len(self._links), len(self._groups)
        self._survey()
        links = [link for link in ports.sending_links(view, now_ns) if self._is_drawn(link)]
        self._find_incasts()
        for decision in view.decisions.since(self._decisions):
            if decision.kind != "host":
                self.note(decision.kind, decision.text, decision.time_ns)
        self._decisions = view.decisions.total
        frame = self._frame(links, now_ns)
        self._count, self._sampled_ns = self._count + 1, now_ns
        self._frames.append((self._count, json.dumps(frame.to_json(), separators=(",", ":"))))
        if sizes != (len(self._cables), len(self._links), len(self._groups)):
            self._tables_changed = self._count

    def _survey(self) -> None:
        view = self._view
        for end, port in view.cabling.ports.items():
            far = port.peer.end if port.peer else (ports.peer_name(view, end), 1)
            if far[0] and (not port.peer or far < end) and (far, end) not in self._cables:
                self._direction_of |= {far: 2 * len(self._cables), end: 2 * len(self._cables) + 1}
                self._cables[far, end] = CableRow(*far, *end, port.rate_bps, port.buffer_frames)

    def _is_drawn(self, link: Link) -> bool:
        return all(end in self._direction_of for end in ports.ends_crossed(self._view, link))

    def _find_incasts(self) -> None:
        """A TTP link stays in its incast while it sends, though the others finish."""
        active = self._view.traffic.sending
        senders = Counter(key.dst for key in active)
        self._in_incast = {key for key in active if key in self._in_incast or senders[key.dst] >= FAN_IN}

    def _group_of(self, key: LinkKey) -> int:
        job = self._ledger.job_of(key)
        if job != UNDECLARED and (f"job {job}" in self._groups or len(self._groups) < MOST_GROUPS):
            return self._groups.setdefault(f"job {job}", len(self._groups))
        return self._groups["incast" if key in self._in_incast else "other"]

    def _frame(self, links: Sequence[Link], now_ns: int) -> Frame:
        view, groups = self._view, [self._group_of(link.key) for link in links]
        numbered, rates_bps = [], {}
        for link, group in zip(links[-MOST_LINKS:], groups[-MOST_LINKS:], strict=True):
            key, path_records = link.key, path_records_of(self._controller, link)
            row = LinkRow(host_name(key.src), host_name(key.dst), key.vc, group, self._ledger.job_of(key))
            number = self._links.setdefault(row, len(self._links))
            numbered += [(number, path_record) for path_record in path_records]
            rates_bps[number] = link.rate_bps
            if text := self._moves.describe(path_records[-1], partial(ports.fault_at, view)):
                self.note("move", text, link.seen_ns)
        paths, lanes = path_rows(numbered, self._direction_of)
        link_bps = np.bincount(list(rates_bps), list(rates_bps.values()), len(self._links))
        p99_s = self._p99_s(self._ledger.since(self._sampled_ns))
        return Frame(
            step=0,
            time_s=(now_ns - self._origin_ns) / SECOND,
            span_s=(now_ns - self._sampled_ns) / SECOND,
            load=self._load(links, now_ns),
            queue_frames=self._by_direction(ports.queue_frames(view, now_ns)),
            dropped_frames=self._by_direction(self._new_drops()),
            link_load=link_bps / self._host_rate_bps(),
            goodput_bps=np.bincount(groups, [link.rate_bps for link in links], len(self._groups)).tolist(),
            p99_s=p99_s,
            paths=paths,
            lanes=lanes,
            states=self._states(),
        )

    def _load(self, links: Sequence[Link], now_ns: int) -> Floats:
        """Reports are prompt, and counters lag but see all traffic: they stand in where no TTP link runs."""
        view, rates_bps = self._view, np.zeros(2 * len(self._cables))
        for link in links:
            if (inward := self._direction_of.get((host_name(link.key.src), 1))) is not None:
                rates_bps[inward] += link.rate_bps
        carried = ports.rates_bps(view, links, now_ns)
        self._carried_ns |= dict.fromkeys(carried, now_ns)
        for end, rate_bps in (ports.counted_rates_bps(view, now_ns) | carried).items():
            carried_ns = self._carried_ns.get(end)
            is_free = carried_ns is None or now_ns - carried_ns > 2 * ports.COUNTED_NS
            if (is_free or end in carried) and end in self._direction_of:
                rates_bps[self._direction_of[end]] = rate_bps
        rates_bps /= np.repeat([cable.rate_bps for cable in self._cables.values()], 2)
        return rates_bps

    def _p99_s(self, reports: Iterable[Heard]) -> list[float | None]:
        latencies_us: dict[int, list[int]] = {}
        for heard in reports:
            latencies_us.setdefault(self._group_of(heard.link), []).append(heard.latency_us)
        found = [latencies_us.get(group) for group in range(len(self._groups))]
        return [sorted(each)[len(each) * 99 // 100] / 1e6 if each else None for each in found]

    def _new_drops(self) -> dict[End, int]:
        totals, earlier = ports.dropped_frames(self._view), self._dropped
        new = {
            end: total - earlier.get(end, 0) for end, total in totals.items() if total > earlier.get(end, 0)
        }
        # With nothing waiting the totals are exact, even if a rebooted switch has lowered them.
        self._dropped = earlier | {end: totals[end] for end in new} if self._view.traffic.sending else totals
        return new

    def _states(self) -> dict[int, str]:
        """A cable that has been plugged in elsewhere is down."""
        states = {
            number: ports.cable_state(self._view, end)
            if ports.peer_name(self._view, end) == far[0]
            else "down"
            for number, (far, end) in enumerate(self._cables)
        }
        return {number: state for number, state in states.items() if state != "up"}

    def _by_direction(self, by_end: Mapping[End, int]) -> Ints:
        counts = np.zeros(2 * len(self._cables), np.int64)
        for end in by_end.keys() & self._direction_of.keys():
            counts[self._direction_of[end]] = by_end[end]
        return counts

    def _host_rate_bps(self) -> int:
        rates = [cable.rate_bps for cable in self._cables.values() if cable.a not in self._view.switches]
        return min(rates, default=1)
