"""The numbers by which a live page knows cables, TTP links and groups.

Rows are only added, so the numbers in earlier frames stay true.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ttp_controller.config import End
from ttp_controller.names import host_name
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.view.network import View
from ttp_lab.dashboard.frames import MOST_GROUPS, CableRow, LinkRow
from ttp_lab.flows import Floats
from ttp_lab.observe import ports
from ttp_lab.observe.injected import Broken
from ttp_lab.observe.ledger import UNDECLARED, Ledger

#: Undeclared TTP links count as an incast when this many send to one host.
FAN_IN = 3


class Tables:
    def __init__(self, view: View, ledger: Ledger) -> None:
        self._view, self._ledger = view, ledger
        self.cables: list[CableRow] = []
        self.direction_of: dict[End, int] = {}
        self.groups = {"incast": 0, "other": 1}
        self.links: dict[LinkRow, int] = {}
        self._number_of: dict[tuple[End, End], int] = {}
        self._in_incast: set[LinkKey] = set()

    @property
    def sizes(self) -> tuple[int, ...]:
        return len(self.cables), len(self.links), len(self.groups)

    @property
    def host_rate_bps(self) -> int:
        return min((cable.rate_bps for cable in self.cables if cable.a not in self._view.switches), default=1)

    def to_json(self) -> dict[str, Any]:
        switches = self._view.switches
        return {
            "hosts": list(dict.fromkeys(cable.a for cable in self.cables if cable.a not in switches)),
            "switches": list(switches),
            "cables": self.cables,
            "host_rate_bps": self.host_rate_bps,
            "groups": list(self.groups),
            "links": list(self.links),
        }

    def survey(self, broken: Iterable[Broken]) -> None:
        """A cable that was broken before this controller started may be known only to the fabric's owner."""
        view = self._view
        for end in view.cabling.ports:
            if far := ports.far_port(view, end):
                self._add(end, far.end)
            elif host := ports.peer_name(view, end):
                self._add((host, 1), end)
        for a, b, _ in broken:
            if b in view.cabling.ports and b not in self.direction_of:
                self._add(a if a[0] in view.switches else (a[0], 1), b)
        # A TTP link stays in its incast while it sends, though the others finish.
        sending = view.traffic.sending
        senders = Counter(key.dst for key in sending)
        self._in_incast = {key for key in sending if key in self._in_incast or senders[key.dst] >= FAN_IN}

    def _add(self, a: End, b: End) -> None:
        """Its ends go in the order of the fabric's nodes, so every controller gives it the same name."""
        a, b = sorted([a, b], key=lambda end: (self._view.node_of.get(end[0], 0), end[1]))
        number = self._number_of.setdefault((a, b), len(self.cables))
        if number == len(self.cables):
            port = self._view.cabling.ports[b]
            self.cables.append(CableRow(*a, *b, port.rate_bps, port.buffer_frames))
        self.direction_of[a], self.direction_of[b] = 2 * number, 2 * number + 1

    def states(self) -> dict[int, str]:
        """As the controller has found them. A cable that no longer leads where it did is down."""
        view = self._view
        states = {
            number: ports.cable_state(view, b) if ports.peer_name(view, b) == a[0] else "down"
            for (a, b), number in self._number_of.items()
        }
        return {number: state for number, state in states.items() if state not in ports.UNTROUBLED}

    def group_of(self, key: LinkKey) -> int:
        job = self._ledger.job_of(key)
        if job != UNDECLARED and (f"job {job}" in self.groups or len(self.groups) < MOST_GROUPS):
            return self.groups.setdefault(f"job {job}", len(self.groups))
        return self.groups["incast" if key in self._in_incast else "other"]

    def number_of(self, key: LinkKey) -> int:
        """A TTP link has a row for each group that it has been in."""
        row = LinkRow(
            host_name(key.src), host_name(key.dst), key.vc, self.group_of(key), self._ledger.job_of(key)
        )
        return self.links.setdefault(row, len(self.links))

    def by_direction(self, by_end: Mapping[End, float]) -> Floats:
        values = np.zeros(2 * len(self.cables))
        for end in by_end.keys() & self.direction_of.keys():
            values[self.direction_of[end]] = by_end[end]
        return values
