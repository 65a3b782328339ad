"""Goodput and latency of one TTP link in a fabric that is up."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.errors import LiveError
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.run import hosts
from ttp_lab.live.run.hosts import Channel
from ttpoe.latency import Histogram
from ttpoe.live import LinkError, Transfer

REPORT_INTERVAL_S = 1.0
# Three such blocks wait at the sender, so that it never runs dry and stops soon when time is up.
BLOCK_S = 0.1
BLOCKS_AHEAD = 3


@dataclass(frozen=True)
class Interval:
    start_s: float
    end_s: float
    acked_bytes: int
    goodput_bps: float
    replayed_frames: int
    median_round_trip_s: float | None
    p99_round_trip_s: float | None


class _Meter:
    def __init__(self, link: Channel, origin_s: float) -> None:
        self._link, self._origin_s = link, origin_s
        self._start_s, self._counters, self._latency = 0.0, link.counters(), link.latency.counts.copy()

    def lap(self) -> Interval:
        """Since the last lap."""
        end_s, counters = time.monotonic() - self._origin_s, self._link.counters()
        latency = self._link.latency.counts.copy()
        round_trips = Histogram(latency - self._latency)
        acked_bytes = counters.acked_bytes - self._counters.acked_bytes
        interval = Interval(
            self._start_s,
            end_s,
            acked_bytes,
            8 * acked_bytes / (end_s - self._start_s),
            counters.replayed_frames - self._counters.replayed_frames,
            round_trips.percentile_s(50),
            round_trips.percentile_s(99),
        )
        self._start_s, self._counters, self._latency = end_s, counters, latency
        return interval


async def perf(
    layout: Layout,
    src: str,
    dst: str,
    duration_s: float,
    vc: int,
    cc: str,
    report: Callable[[Interval], None],
) -> Interval:
    """Reports each second as it ends, and gives the whole."""
    source, destination = layout.topology.host(src), layout.topology.host(dst)
    if source == destination:
        raise InputError("name two different hosts")
    frames = max(1, round(BLOCK_S * layout.topology.host_rate_bps / 8 / layout.topology.payload_bytes))
    block = np.random.default_rng().bytes(frames * layout.topology.payload_bytes)
    async with hosts.running(
        layout, [source, destination], hosts.settings(layout.topology, layout.counting, cc)
    ) as endpoints:
        try:
            sender = await endpoints.link(source, destination, vc)
            receiver = await endpoints.link(destination, source, vc)
            origin_s = time.monotonic()
            whole, laps = _Meter(sender, origin_s), _Meter(sender, origin_s)
            reporting = asyncio.create_task(_report(laps, origin_s, report))
            try:
                await _stream(sender, receiver, block, origin_s + duration_s)
            finally:
                reporting.cancel()
        except LinkError as error:
            raise LiveError(f"{src} can't reach {dst}: {error}") from None
        return whole.lap()


async def _report(meter: _Meter, origin_s: float, report: Callable[[Interval], None]) -> None:
    while True:
        await asyncio.sleep(REPORT_INTERVAL_S - (time.monotonic() - origin_s) % REPORT_INTERVAL_S)
        report(meter.lap())


async def _stream(sender: Channel, receiver: Channel, block: bytes, end_s: float) -> None:
    under_way: deque[asyncio.Future[Transfer]] = deque(sender.send(block) for _ in range(BLOCKS_AHEAD))
    try:
        while under_way:
            if await receiver.receive_exactly(len(block)) != block:
                raise LiveError("other bytes arrived than were sent")
            await under_way.popleft()
            if time.monotonic() < end_s:
                under_way.append(sender.send(block))
    finally:
        for sending in under_way:
            sending.cancel()
