"""The TTP links that reports tell of: which are sending, how fast, and by which way."""

from collections import Counter
from dataclasses import dataclass

from ttp_controller.names import host_name
from ttp_controller.placement import Route
from ttp_controller.telemetry.reports import Hop, LinkKey, Report
from ttp_controller.timing import MEMORY_NS, NEVER, SECOND, Timing

MOST_LINKS = 1 << 18
"""About 300 MB. Beyond it the silent ones are forgotten early, and then new ones are left to the leaves."""


@dataclass(slots=True, eq=False)
class Link:
    """A burst is a stretch of sending with no silence in it, such as one step's."""

    key: LinkKey
    hops: tuple[Hop, ...]
    seen_ns: int
    counted_bytes: int
    burst_start_ns: int
    burst_bytes: int = 0
    rate_bps: float = 0.0
    period_ns: int = 0
    periodic: bool = False
    """Its last three bursts were evenly spaced."""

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

    def observe(self, report: Report, now_ns: int) -> tuple[Link, bool]:
        """Also returns whether this report begins a burst."""
        key = report.link
        link = self.links.get(key)
        begins = key not in self.active
        if link is None:
            link = Link(key, report.hops, now_ns, report.link_bytes, now_ns)
            if len(self.links) >= MOST_LINKS:
                self.due_ns = min(self.due_ns, now_ns + self.silence_ns)
                return link, False
            self.links[key] = link
        elif begins:
            period_ns = now_ns - link.burst_start_ns
            link.periodic = abs(period_ns - link.period_ns) < period_ns / 8
            link.period_ns, link.burst_start_ns, link.burst_bytes, link.rate_bps = period_ns, now_ns, 0, 0.0
        else:
            sent_bytes = (report.link_bytes - link.counted_bytes) % 2**32
            if sent_bytes < 2**31:  # or the leaf has started counting again
                link.burst_bytes += sent_bytes
                if now_ns - link.seen_ns >= self.sample_ns // 2:
                    link.rate_bps = sent_bytes * 8 * SECOND / (now_ns - link.seen_ns)
        link.hops, link.seen_ns, link.counted_bytes = report.hops, now_ns, report.link_bytes
        if begins:
            self.active[key] = self._since_silence[key] = link
            self.due_ns = min(self.due_ns, now_ns + self.silence_ns)
        return link, begins

    def tick(self, now_ns: int) -> list[Link]:
        """When the whole fabric has just fallen silent, returns all that sent since it last was."""
        self._set_sampling(now_ns)
        oldest_ns = now_ns - self.silence_ns
        self.active = {key: link for key, link in self.active.items() if link.seen_ns > oldest_ns}
        is_crowded = len(self.links) >= MOST_LINKS > 2 * len(self.active)
        if is_crowded or now_ns - self._forgot_ns > MEMORY_NS // 10:
            self._forgot_ns, oldest_ns = now_ns, oldest_ns if is_crowded else now_ns - MEMORY_NS
            for key in [key for key, link in self.links.items() if link.seen_ns <= oldest_ns]:
                del self.links[key]
                self._since_silence.pop(key, None)
        if self.active:
            self.due_ns = now_ns + self.silence_ns // 2
            return []
        step = list(self._since_silence.values())
        self._since_silence, self.due_ns = {}, NEVER
        return step

    def keep_sampling(self, sample_ns: int, now_ns: int) -> None:
        self.sample_ns, self._sample_set_ns = sample_ns, now_ns

    def _set_sampling(self, now_ns: int) -> None:
        """Sample less often as soon as many TTP links share a host, and more often only well after."""
        senders = Counter(key.src for key in self.active)
        receivers = Counter(key.dst for key in self.active)
        most = max([1, *senders.values(), *receivers.values()])
        sample_ns = self._timing.sample_ns(1 << (most - 1).bit_length())
        if sample_ns >= self.sample_ns or now_ns - self._sample_set_ns > MEMORY_NS // 10:
            self.keep_sampling(sample_ns, now_ns)
