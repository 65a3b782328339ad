"""Cables that carry frames, but badly: those that lose some, and those that are too slow."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_low

from ttp_controller.decisions import Decisions
from ttp_controller.port import Port
from ttp_controller.reports import Hop
from ttp_controller.timing import FRAME_BYTES, HEARTBEAT_NS, SECOND, US, Timing

LOST_FRAMES, LOST_SHARE = 3, 0.001
HOLD_DOWN_CHECKS, LONGEST_HOLD_DOWN_NS = 25, 30 * HEARTBEAT_NS

LONG_WAIT_FRAMES, LONG_WAIT_US = 8, 4
"""A shorter wait says nothing: INT counts whole microseconds."""
BACKLOG_SAMPLES, BACKLOG_WAITS, BACKLOG_FRAMES = 5, 3, 2
"""A backlog is judged once it has this many samples, has lasted this many waits, and has been this deep."""
SLOWDOWN = 1.6
"""ACKs take a tenth of a healthy cable, and IP's frames are 1.4 times as long as TTP's."""


@dataclass(slots=True)
class _Backlog:
    """Samples in a row that all waited long in one queue."""

    queue: int
    start_ns: int
    seen_ns: int
    waits_us: list[int] = field(default_factory=list)
    depths_frames: list[int] = field(default_factory=list)
    longest_us: int = 0


@dataclass(slots=True)
class _Record:
    sent_frames: int = 0
    lost_frames: int = 0
    loss_relapses: int = 0
    is_suspect: bool = False
    slow_relapses: int = 0
    slow_until_ns: int = 0


class Health:
    def __init__(self, timing: Timing, decisions: Decisions) -> None:
        self._timing, self._decisions = timing, decisions
        self._records: defaultdict[Port, _Record] = defaultdict(_Record)
        self._backlogs: dict[Port, _Backlog] = {}
        self._slowdowns: dict[Port, float] = {}

    @property
    def extra_wait_ns(self) -> int:
        """How much longer than it should a frame may wait at the slowest cable."""
        return min(round((max([1, *self._slowdowns.values()]) - 1) * self._timing.queue_ns), SECOND)

    def counted(self, port: Port, sent: int, received: int, now_ns: int) -> bool:
        """Returns whether the cable is now avoided. Frames are counted after the queue, so not its drops."""
        record = self._records[port]
        port.lost_frames += sent - received
        record.sent_frames += sent
        record.lost_frames += sent - received
        is_lossy = record.lost_frames >= max(LOST_FRAMES, LOST_SHARE * record.sent_frames)
        if is_lossy:
            why = f"it lost {record.lost_frames} of {record.sent_frames} frames"
            self._avoid(port, "lossy", record.loss_relapses, why, now_ns)
        if is_lossy or record.sent_frames >= LOST_FRAMES / LOST_SHARE:
            record.loss_relapses = min(record.loss_relapses + 1, 16) if is_lossy else 0
            record.sent_frames = record.lost_frames = 0
        return is_lossy

    def sampled(self, hops: Iterable[tuple[Port, Hop]], base_us: int, gap_ns: int, now_ns: int) -> bool:
        """Returns whether a cable is now avoided.

        `base_us` is a delay that is no cable's fault. A backlog ends after `gap_ns` with no sample.
        """
        found = False
        for port, hop in hops:
            backlog = self._backlogs.get(port)
            if backlog and now_ns - backlog.seen_ns > gap_ns + backlog.longest_us * US:
                backlog = None
            if backlog and hop.queue < backlog.queue:
                continue  # it waited for the higher queue too
            if backlog is None or hop.queue > backlog.queue:
                backlog = self._backlogs[port] = _Backlog(hop.queue, now_ns, now_ns)
            backlog.seen_ns = now_ns
            found |= self._extend(port, backlog, hop.latency_us - base_us, hop.queue_frames)
        return found

    def release(self, port: Port, now_ns: int) -> None:
        port.fault, port.held_until_ns = "", 0
        self._slowdowns.pop(port, None)
        self._decisions.add(now_ns, "cable", f"{port.name} is used again", "its hold-down is over")

    def _extend(self, port: Port, backlog: _Backlog, wait_us: int, depth_frames: int) -> bool:
        # INT gives the frames behind a sample. While a queue drains they are fewer than those that were
        # ahead, but it can't go on draining for several waits, and the deepest counts.
        frame_ns = FRAME_BYTES * 8 * SECOND / port.rate_bps
        is_slow, now_ns = False, backlog.seen_ns
        if wait_us >= LONG_WAIT_US and wait_us * US >= LONG_WAIT_FRAMES * frame_ns:
            if not backlog.waits_us:
                backlog.start_ns = now_ns
            backlog.waits_us.append(wait_us)
            backlog.longest_us = max(backlog.longest_us, wait_us)
            backlog.depths_frames.append(depth_frames)
            too_brief = now_ns - backlog.start_ns < BACKLOG_WAITS * backlog.longest_us * US
            if too_brief or len(backlog.waits_us) < BACKLOG_SAMPLES:
                return False
            is_slow = self._judge(port, backlog, frame_ns)
        if backlog.waits_us:
            backlog.waits_us.clear()
            backlog.depths_frames.clear()
            backlog.longest_us = 0
        return is_slow

    def _judge(self, port: Port, backlog: _Backlog, frame_ns: float) -> bool:
        wait_us, frames, now_ns = median_low(backlog.waits_us), max(backlog.depths_frames), backlog.seen_ns
        slowdown = (wait_us - 1) * US / ((frames + 1) * frame_ns)
        record, is_news = self._records[port], port not in self._slowdowns
        was_suspect, record.is_suspect = record.is_suspect, slowdown >= SLOWDOWN and frames >= BACKLOG_FRAMES
        # Samples can miss a queue's peak, so a narrow verdict needs a second.
        if not (port.up and record.is_suspect and (was_suspect or slowdown >= 2 * SLOWDOWN)):
            return False
        if is_news:
            relapsed = record.slow_until_ns and now_ns - record.slow_until_ns < LONGEST_HOLD_DOWN_NS
            record.slow_relapses = min(record.slow_relapses + 1, 16) if relapsed else 0
            # That estimate is from below, and the quiet interval needs one from above.
            usual_frames = max(BACKLOG_FRAMES, median_low(backlog.depths_frames))
            self._slowdowns[port] = 2 * backlog.longest_us * US / (usual_frames * frame_ns)
            why = (
                f"it is slow: frames wait {wait_us} us in a queue of at most {frames},"
                f" {slowdown:.1f} times as long as its rate allows"
            )
            self._avoid(port, "slow", record.slow_relapses, why, now_ns)
        # With no other path it is still in use, and stays slow for as long as it is seen to be.
        port.held_until_ns = max(port.held_until_ns, now_ns + self._hold_ns(0))
        record.slow_until_ns = port.held_until_ns
        return is_news

    def _hold_ns(self, relapses: int) -> int:
        return min(HOLD_DOWN_CHECKS * self._timing.check_ns << relapses, LONGEST_HOLD_DOWN_NS)

    def _avoid(self, port: Port, fault: str, relapses: int, why: str, now_ns: int) -> None:
        hold_ns = self._hold_ns(relapses)
        port.fault, port.held_until_ns = fault, now_ns + hold_ns
        what = f"{port.name} is avoided for {hold_ns / 1e9:g} s"
        self._decisions.add(now_ns, "cable", what, why, port.end, fault)
