"""The TTP links that reports tell of: which are sending, how fast, and by which way."""

from collections import Counter
from dataclasses import dataclass, field

from ttp_controller.names import host_name
from ttp_controller.placement import Route
from ttp_controller.telemetry.reports import Hop, LinkKey, Report
from ttp_controller.timing import MEMORY_NS, NEVER, SECOND, Timing

MOST_LINKS = 1 << 18
"""About 300 MB. Beyond it the silent ones are forgotten early, and then new ones are left to the leaves."""


@dataclass(slots=True)
class Meter:
    """One of the first leaf's counts of bytes."""

    counted_bytes: int
    seen_ns: int
    rate_bps: float = 0.0

    def bytes_until(self, counted_bytes: int) -> int | None:
        """None if the leaf has started counting again."""
        sent_bytes = (counted_bytes - self.counted_bytes) % 2**32
        return sent_bytes if sent_bytes < 2**31 else None


@dataclass(slots=True, eq=False)
class Link:
    """A burst is a stretch of sending with no silence in it, such as one step's."""

    key: LinkKey
    hops: tuple[Hop, ...]
    seen_ns: int
    burst_start_ns: int
    burst_bytes: int = 0
    period_ns: int = 0
    periodic: bool = False
    """Its last three bursts were evenly spaced."""
    meters: dict[int, Meter] = field(default_factory=dict)
    lanes: dict[int, tuple[Hop, ...]] = field(default_factory=dict)
    """The latest path of each lane that was sampled in this burst."""
    lane_seen_ns: int = 0
    path_number: int = 0
    joined_ns: int = 0
    """When it first sent in this step."""

    @property
    def rate_bps(self) -> float:
        return sum([meter.rate_bps for meter in self.meters.values()])

    @property
    def paths(self) -> list[tuple[Hop, ...]]:
        """One for each lane that was seen, or else its only one."""
        return list(self.lanes.values()) or [self.hops]

    @property
    def route(self) -> Route:
        return route_of(self.hops)


def route_of(hops: tuple[Hop, ...]) -> Route:
    return tuple([hop.egress_port for hop in hops[:-1]])


def link_name(key: LinkKey) -> str:
    return f"{host_name(key.src)} -> {host_name(key.dst)} (VC {key.vc})"


class Traffic:
    def __init__(self, timing: Timing) -> None:
        self.links: dict[LinkKey, Link] = {}
        self.active: dict[LinkKey, Link] = {}
        """Those that are sending on one path, which a plan can choose."""
        self.spread: dict[LinkKey, Link] = {}
        """Those that are sending on lanes. They take all their paths in turn, so no plan concerns them."""
        self.sample_ns = timing.sample_ns()
        self.due_ns = NEVER
        self._timing = timing
        self._since_silence: dict[LinkKey, Link] = {}
        self._forgot_ns = 0
        self._sample_set_ns = 0

    @property
    def silence_ns(self) -> int:
        """No report for this long ends a burst. It rides out one retransmission timeout."""
        return max(3 * self.sample_ns, self._timing.quiet_ns() * 2)

    @property
    def sending(self) -> dict[LinkKey, Link]:
        return self.active | self.spread

    def bytes_since_last(self, report: Report, is_adaptive: bool) -> int:
        """Call it before `observe`."""
        link = self.links.get(report.link)
        meter = link.meters.get(_meter_number(report, is_adaptive)) if link else None
        return (meter.bytes_until(report.link_bytes) or 0) if meter else 0

    def observe(self, report: Report, is_adaptive: bool, now_ns: int) -> bool:
        """Returns whether this report begins a burst."""
        key = report.link
        link = self.links.get(key)
        begins = key not in self.active and key not in self.spread
        if begins:
            self.due_ns = min(self.due_ns, now_ns + self.silence_ns)
        if link is None:
            if len(self.links) >= MOST_LINKS:
                return False
            link = self.links[key] = Link(key, report.hops, now_ns, now_ns)
        elif begins:
            period_ns = now_ns - link.burst_start_ns
            link.periodic = abs(period_ns - link.period_ns) < period_ns / 8
            link.period_ns, link.burst_start_ns, link.burst_bytes = period_ns, now_ns, 0
            link.lanes.clear()
        self._count(link, _meter_number(report, is_adaptive), report.link_bytes, begins, now_ns)
        link.hops, link.seen_ns, link.path_number = report.hops, now_ns, report.path_number
        if report.lane:
            link.lanes[report.lane], link.lane_seen_ns = report.hops, now_ns
            self.spread[key] = link
            self.active.pop(key, None)
            self._since_silence.pop(key, None)
        elif begins or (link.lanes and now_ns - link.lane_seen_ns > self.silence_ns):
            link.lanes.clear()
            self.spread.pop(key, None)
            if key not in self._since_silence:
                link.joined_ns = now_ns
            self.active[key] = self._since_silence[key] = link
        return begins

    def _count(self, link: Link, number: int, counted_bytes: int, begins: bool, now_ns: int) -> None:
        for other in link.meters.values():
            if begins or (len(link.meters) > 1 and now_ns - other.seen_ns > self.silence_ns):
                other.rate_bps = 0.0
        meter = link.meters.get(number)
        if meter is None:
            link.meters[number] = Meter(counted_bytes, now_ns)
            return
        sent_bytes = meter.bytes_until(counted_bytes)
        if sent_bytes is not None and not begins and meter.seen_ns >= link.burst_start_ns:
            link.burst_bytes += sent_bytes
            if now_ns - meter.seen_ns >= self.sample_ns // 2:
                meter.rate_bps = sent_bytes * 8 * SECOND / (now_ns - meter.seen_ns)
        meter.counted_bytes, meter.seen_ns = counted_bytes, now_ns

    def tick(self, now_ns: int) -> list[Link]:
        """When the last with one path has just fallen silent, returns all such that sent in this step."""
        self._set_sampling(now_ns)
        oldest_ns = now_ns - self.silence_ns
        self.active = {key: link for key, link in self.active.items() if link.seen_ns > oldest_ns}
        self.spread = {key: link for key, link in self.spread.items() if link.seen_ns > oldest_ns}
        is_crowded = len(self.links) >= MOST_LINKS > 2 * (len(self.active) + len(self.spread))
        if is_crowded or now_ns - self._forgot_ns > MEMORY_NS // 10:
            self._forgot_ns, oldest_ns = now_ns, oldest_ns if is_crowded else now_ns - MEMORY_NS
            for key in [key for key, link in self.links.items() if link.seen_ns <= oldest_ns]:
                del self.links[key]
                self._since_silence.pop(key, None)
        self.due_ns = now_ns + self.silence_ns // 2 if self.active or self.spread else NEVER
        if self.active:
            return []
        step, self._since_silence = list(self._since_silence.values()), {}
        return step

    def keep_sampling(self, sample_ns: int, now_ns: int) -> None:
        self.sample_ns, self._sample_set_ns = sample_ns, now_ns

    def _set_sampling(self, now_ns: int) -> None:
        """Sample less often as soon as many TTP links share a host, and more often only well after."""
        sending = self.sending
        senders, receivers = Counter(key.src for key in sending), Counter(key.dst for key in sending)
        most = max([1, *senders.values(), *receivers.values()])
        sample_ns = self._timing.sample_ns(1 << (most - 1).bit_length())
        if sample_ns >= self.sample_ns or now_ns - self._sample_set_ns > MEMORY_NS // 10:
            self.keep_sampling(sample_ns, now_ns)


def _meter_number(report: Report, is_adaptive: bool) -> int:
    """Under `adaptive` a pair's lanes share one count. The other routings take each for a TTP link."""
    return -1 if is_adaptive and report.lane else report.lane
