"""What is kept of the telemetry reports for those who watch. The controller itself needs none of it."""

import contextlib
import socket
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from ttp_controller.core import Controller
from ttp_controller.telemetry.reports import Hop, LinkKey, Report
from ttp_input.errors import InputError
from ttp_lab.observe.outlets import Address
from ttp_lab.observe.ports import end_of
from ttp_lab.results.path_records import PathRecord

KEPT_REPORTS = 50_000
UNDECLARED = "undeclared"
NO_TENANT = "default"
LATENCY_BOUNDS_US = tuple(step * 10**power for power in range(7) for step in (1, 3))


class Heard(NamedTuple):
    time_ns: int
    link: LinkKey
    hops: tuple[Hop, ...]
    lane: int
    move: int
    #: By its TTP link, since the report before.
    sent_bytes: int

    @property
    def latency_us(self) -> int:
        return sum(hop.latency_us for hop in self.hops)


class Account(NamedTuple):
    job: str
    tenant: str
    vc: int


@dataclass(slots=True)
class Totals:
    sent_bytes: int = 0
    latency_us: int = 0
    #: Reports, by the first bound that their latency is within. The last are beyond all.
    reports: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_US) + 1))


class Ledger:
    def __init__(self, controller: Controller) -> None:
        self._view, self._planner = controller.view, controller.planner
        self.recent: deque[Heard] = deque(maxlen=KEPT_REPORTS)
        self.totals: defaultdict[Account, Totals] = defaultdict(Totals)
        self._collector: socket.socket | None = None
        controller.on_report = self._note

    def job_of(self, link: LinkKey) -> str:
        return self._planner.job_of.get(link, UNDECLARED)

    def tenant_of(self, mac: int) -> str:
        host = self._view.hosts.by_mac.get(mac)
        number = self._view.tenant_of.get(host.end) if host else None
        return self._view.options.tenants[number - 1].name if number else NO_TENANT

    def account_of(self, link: LinkKey) -> Account:
        return Account(self.job_of(link), self.tenant_of(link.src), link.vc)

    def since(self, time_ns: int) -> list[Heard]:
        return list(takewhile(lambda heard: heard.time_ns > time_ns, reversed(self.recent)))[::-1]

    def path_record(self, heard: Heard) -> PathRecord:
        hops = [(end_of(self._view, hop), hop.latency_us, hop.queue_frames) for hop in heard.hops]
        return PathRecord(heard.time_ns, heard.link, hops, heard.lane, heard.move)

    def path_records(self, since_ns: int) -> list[PathRecord]:
        return [self.path_record(heard) for heard in self.since(since_ns)]

    @contextlib.contextmanager
    def forwarding(self, collector: Address) -> Iterator[None]:
        """Meanwhile, each report also goes to the collector as it came, in a UDP datagram of its own."""
        with contextlib.ExitStack() as stack:
            try:
                family, kind, _, _, place = socket.getaddrinfo(*collector, type=socket.SOCK_DGRAM)[0]
                self._collector = stack.enter_context(socket.socket(family, kind))
                self._collector.setblocking(False)
                self._collector.connect(place)
            except (OSError, UnicodeError) as error:
                raise InputError(f"cannot send reports to {collector}: {error}") from None
            yield

    def _note(self, report: Report, frame: bytes, now_ns: int) -> None:
        sent_bytes = self._view.traffic.bytes_since_last(report, self._view.options.adaptive)
        heard = Heard(now_ns, report.link, report.hops, report.lane, report.move, sent_bytes)
        self.recent.append(heard)
        totals, latency_us = self.totals[self.account_of(report.link)], heard.latency_us
        totals.latency_us += latency_us
        totals.reports[bisect_left(LATENCY_BOUNDS_US, latency_us)] += 1
        totals.sent_bytes += sent_bytes
        if self._collector:
            with contextlib.suppress(OSError):  # a slow or absent collector loses reports, and no more
                self._collector.send(frame)
