"""Cables that carry frames, but badly: those that lose some, and those that are too slow.

A long wait in a queue only makes a cable a suspect, since INT can't see the ACKs and higher VCs that
went first. The port's count of bytes decides: a healthy port sends at its full rate while anything waits.
The leaves may leave a slow cable before it is sampled, so the epochs that its switch found slow count too.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from ttp_controller.config import End
from ttp_controller.pipeline import Reading
from ttp_controller.requests import Outbox
from ttp_controller.telemetry.reports import Report
from ttp_controller.timing import HEARTBEAT_NS, NEVER, SECOND, US
from ttp_controller.view.network import View
from ttp_controller.view.port import Port
from ttp_controller.view.timeouts import SOFTWARE_FRAME_NS
from ttpoe.wire import WIRE_OVERHEAD_BYTES, frame_bits

LOST_FRAMES, LOST_SHARE = 3, 0.001
"""A cable is lossy once it reaches both."""
HOLD_DOWN_CHECKS, HOLD_DOWN_QUEUES = 25, 5
"""The first hold-down is the longer of these. Each relapse doubles it, up to the longest."""
LONGEST_HOLD_DOWN_NS, LONGEST_HOLD_DOWN_QUEUES = 30 * HEARTBEAT_NS, 40

LONG_WAIT_FRAMES, LONG_WAIT_US = 8, 4
"""A shorter wait says nothing: INT counts whole microseconds."""
BACKLOG_SAMPLES, BACKLOG_WAITS, BACKLOG_FRAMES = 5, 3, 2
"""A backlog is judged once it has this many samples, has lasted this many waits, and has been this deep."""
SLOWDOWN = 1.6
"""ACKs take a tenth of a healthy cable, and IP's frames are 1.4 times as long as TTP's."""
KEPT_READINGS = 8
SLOW_EPOCHS = 2
"""A port is slow if its switch has counted this many since the last reading."""
WHOLE_SWITCH = 0


class _Reading(NamedTuple):
    time_ns: int
    sent_bytes: int


@dataclass(slots=True)
class _Backlog:
    """Samples in a row that all waited long in one queue."""

    queue: int
    seen_ns: int
    busy_from_ns: int = NEVER
    busy_until_ns: int = 0
    longest_us: int = 0
    start_ns: int = 0
    """Of the samples that are yet to be judged, which follow."""
    waits_us: list[int] = field(default_factory=list)
    depths_frames: list[int] = field(default_factory=list)


@dataclass(slots=True)
class _Record:
    sent_frames: int = 0
    lost_frames: int = 0
    loss_relapses: int = 0
    is_doubtful: bool = False
    """Its last backlog drained too slowly."""
    overlong_ns: int | None = None
    """When a frame last left it that had waited far longer than a full buffer takes."""
    suspicion: _Backlog | None = None
    """The backlog for which its count of bytes is being read."""
    readings: tuple[_Reading, ...] = ()
    slow_relapses: int = 0
    slow_until_ns: int = 0


class Health:
    def __init__(self, view: View, outbox: Outbox) -> None:
        self._view, self._outbox, self._decisions, timing = view, outbox, view.decisions, view.timing
        self._metered_ns: dict[str, int] = {}
        """When each switch was last asked what all its ports have sent."""
        self._slow_epochs: dict[End, int] = {}
        self._records: defaultdict[Port, _Record] = defaultdict(_Record)
        self._backlogs: dict[Port, _Backlog] = {}
        self._first_hold_ns = round(
            max(HOLD_DOWN_CHECKS * timing.check_ns, HOLD_DOWN_QUEUES * timing.queue_ns)
        )
        self._longest_hold_ns = round(max(LONGEST_HOLD_DOWN_NS, LONGEST_HOLD_DOWN_QUEUES * timing.queue_ns))

    def counted(self, port: Port, sent: int, received: int, now_ns: int) -> None:
        """Frames are counted after the queue, so not its drops."""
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

    def observe(self, report: Report, now_ns: int) -> None:
        """Follow the backlogs on a report's path, and read the count of each port that becomes a suspect."""
        view, hops = self._view, report.hops
        if view.options.lossless:
            return
        # A delay that is no cable's fault.
        base_us = max(min([hop.latency_us for hop in hops]), view.timeouts.lateness_ns // US)
        gap_ns = 2 * view.traffic.sample_ns  # a backlog ends after this long with no sample
        # Few samples take a slow lane, so a backlog lasts while a pair keeps sending on its lanes.
        pair = view.traffic.spread.get(report.link)
        unbroken_ns = pair.burst_start_ns if pair else NEVER
        entered_ns = now_ns - hops[-1].latency_us * US
        for hop in hops[-2::-1]:
            # When the report would have come, had its frame waited at no later port.
            left_ns, entered_ns = entered_ns, entered_ns - hop.latency_us * US
            port = view.cabling.ports.get((view.name_of.get(hop.node, ""), hop.egress_port))
            if port is None:
                continue
            backlog = self._backlogs.get(port)
            if backlog and backlog.seen_ns < min(unbroken_ns, now_ns - gap_ns - backlog.longest_us * US):
                backlog = None
            if backlog and hop.queue < backlog.queue:
                continue  # it waited for the higher queue too
            wait_us = hop.latency_us - base_us
            is_long = wait_us >= LONG_WAIT_US and wait_us * US >= LONG_WAIT_FRAMES * _frame_ns(port)
            is_busy = is_long or (report.lane and wait_us > 0)  # lanes keep a slow cable's queue short
            if backlog is None or hop.queue > backlog.queue or (backlog.longest_us and not is_busy):
                backlog = self._backlogs[port] = _Backlog(hop.queue, now_ns)
            backlog.seen_ns = now_ns
            if is_long and self._extend(port, backlog, wait_us, hop.queue_frames, left_ns):
                self._meter(port.end[0], [port], now_ns)

    def keep_metered(self, switch: str, is_busy: bool, now_ns: int) -> None:
        """A slow cable is told by what it sent since before its backlog, so that must have been read."""
        last_ns = self._metered_ns.get(switch)
        if self._view.options.lossless:
            return
        if last_ns is None or (is_busy and now_ns - last_ns > self._view.timeouts.check_ns // 2):
            self._metered_ns[switch] = now_ns
            self._meter(switch, [p for p in self._view.cabling.ports_of[switch] if not p.reserved], now_ns)

    def _meter(self, switch: str, ports: Iterable[Port], asked_ns: int) -> None:
        def answered(readings: Iterable[Reading], now_ns: int) -> None:
            for counter, number, frames, sent_bytes in readings:
                if counter == "port_slow":
                    self._counted_slow(switch, frames)
                else:
                    port = self._view.cabling.ports[switch, number]
                    self._sent(port, sent_bytes + WIRE_OVERHEAD_BYTES * frames, asked_ns, now_ns)

        cells = [("port_sent", port.end[1]) for port in ports]
        if self._view.timing.frame_ns <= SOFTWARE_FRAME_NS:  # a busy machine makes a software port slow too
            cells.append(("port_slow", WHOLE_SWITCH))
        self._outbox.read_counters(switch, cells, answered)

    def _counted_slow(self, switch: str, total: int) -> None:
        """Find the ports, if the count has changed. The first reading may be of long ago."""
        earlier = self._slow_epochs.get((switch, WHOLE_SWITCH))
        self._slow_epochs[switch, WHOLE_SWITCH] = total

        def answered(readings: Iterable[Reading], now_ns: int) -> None:
            for _, number, epochs, _ in readings:
                port = self._view.cabling.ports[switch, number]
                more = epochs - self._slow_epochs.get(port.end, 0)
                self._slow_epochs[port.end] = epochs
                if earlier is not None and more >= SLOW_EPOCHS and port.up:
                    self._convict(port, "frames waited, while it sent at under 3/8 of its rate", now_ns)

        if total != (earlier or 0):
            cells = [("port_slow", port.end[1]) for port in self._view.cabling.ports_of[switch]]
            self._outbox.read_counters(switch, cells, answered)

    def _sent(self, port: Port, sent_bytes: int, asked_ns: int, now_ns: int) -> None:
        """A reading of all that a port has put on its cable."""
        record = self._records[port]
        if record.readings and sent_bytes < record.readings[-1].sent_bytes:  # its switch has rebooted
            record.readings = ()
        suspicion, record.suspicion = record.suspicion, None
        if suspicion and port.up:
            from_ns, until_ns = suspicion.busy_from_ns, min(suspicion.busy_until_ns, asked_ns)
            shares = [
                (sent_bytes - earlier_bytes) * 8 * SECOND / port.rate_bps / (until_ns - max(from_ns, read_ns))
                for read_ns, earlier_bytes in record.readings
                if max(from_ns, read_ns) < (from_ns + until_ns) / 2
            ]
            if shares and min(shares) * SLOWDOWN < 1:
                evidence = (
                    f"frames waited up to {suspicion.longest_us} us,"
                    f" while it sent at no more than {max(min(shares), 0.01):.0%} of its rate"
                )
                self._convict(port, evidence, now_ns)
        record.readings = (*record.readings[1 - KEPT_READINGS :], _Reading(now_ns, sent_bytes))

    def release(self, port: Port, now_ns: int) -> None:
        self._view.cabling.release(port)
        self._decisions.add(now_ns, "cable", f"{port.name} is used again", "its hold-down is over")

    def _extend(self, port: Port, backlog: _Backlog, wait_us: int, depth_frames: int, left_ns: int) -> bool:
        """Returns whether the port has become a suspect."""
        record = self._records[port]
        if not backlog.waits_us:
            backlog.start_ns = backlog.seen_ns
        backlog.waits_us.append(wait_us)
        backlog.depths_frames.append(depth_frames)
        backlog.longest_us = max(backlog.longest_us, wait_us)
        backlog.busy_from_ns = min(backlog.busy_from_ns, left_ns - wait_us * US)
        backlog.busy_until_ns = max(backlog.busy_until_ns, left_ns)
        is_suspect = self._overstayed(port, wait_us * US, left_ns) | self._drains_slowly(port, backlog)
        if not is_suspect or record.suspicion:
            return False
        record.suspicion = backlog
        return True

    def _overstayed(self, port: Port, wait_ns: int, left_ns: int) -> bool:
        """A very slow cable passes few samples, so two are enough, unless one hitch could have held both."""
        if wait_ns < 2 * SLOWDOWN * port.buffer_frames * _frame_ns(port):
            return False
        record = self._records[port]
        earlier_ns, record.overlong_ns = record.overlong_ns, left_ns
        if earlier_ns is None or left_ns - earlier_ns > self._first_hold_ns:
            return False
        if left_ns - wait_ns < earlier_ns:
            record.overlong_ns = earlier_ns
            return False
        return True

    def _drains_slowly(self, port: Port, backlog: _Backlog) -> bool:
        # INT gives the frames behind a sample. While a queue drains they are fewer than those that were
        # ahead, but it can't go on draining for several waits, and the deepest counts.
        waits_us = backlog.waits_us
        too_brief = backlog.seen_ns - backlog.start_ns < BACKLOG_WAITS * backlog.longest_us * US
        if too_brief or len(waits_us) < BACKLOG_SAMPLES:
            return False
        frames = max(backlog.depths_frames)
        slowdown = (median_low(waits_us) - 1) * US / ((frames + 1) * _frame_ns(port))
        waits_us.clear()
        backlog.depths_frames.clear()
        record = self._records[port]
        was_doubtful = record.is_doubtful
        record.is_doubtful = slowdown >= SLOWDOWN and frames >= BACKLOG_FRAMES
        # Samples can miss a queue's peak, so a narrow result needs a second.
        return record.is_doubtful and (was_doubtful or slowdown >= 2 * SLOWDOWN)

    def _convict(self, port: Port, evidence: str, now_ns: int) -> None:
        record = self._records[port]
        if not port.fault:
            relapsed = record.slow_until_ns and now_ns - record.slow_until_ns < self._longest_hold_ns
            record.slow_relapses = min(record.slow_relapses + 1, 16) if relapsed else 0
            self._avoid(port, "slow", record.slow_relapses, f"it is slow: {evidence}", now_ns)
        # With no other path it is still in use, and stays slow for as long as it is seen to be.
        port.held_until_ns = max(port.held_until_ns, now_ns + self._first_hold_ns)
        record.slow_until_ns = port.held_until_ns

    def _avoid(self, port: Port, fault: str, relapses: int, why: str, now_ns: int) -> None:
        hold_ns = min(self._first_hold_ns << relapses, self._longest_hold_ns)
        self._view.cabling.hold_down(port, fault, now_ns + hold_ns)
        what = f"{port.name} is avoided for {hold_ns / 1e9:g} s"
        self._decisions.add(now_ns, "cable", what, why, port.end, fault)


def _frame_ns(port: Port) -> float:
    return frame_bits(port.payload_bytes) * SECOND / port.rate_bps
