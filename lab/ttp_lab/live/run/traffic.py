"""A scenario's flows as real bytes on TTP links, one step at a time."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ttp_lab.dependencies import ACKED, RECEIVED, count_down, flow_event, waiter_places
from ttp_lab.flows import PS_PER_S, Floats, Flows, Ints, Merge
from ttp_lab.live.run.carriers import Direction, Directions, Sends, Writes
from ttp_lab.live.run.contents import Contents
from ttp_lab.live.run.hosts import Hosts
from ttp_lab.live.run.jobs import Message, RunningJob
from ttp_lab.scenario.endpoint_config import uses_writes
from ttp_lab.scenario.model import Scenario
from ttp_lab.steps import StepOutcome
from ttp_topologies.graph import Topology
from ttpoe.latency import BUCKETS, Histogram
from ttpoe.live import LinkError
from ttpoe.nic import Sending

#: Margins, so that a flow cannot run out of bytes before a stop that comes late.
_LATE_STOP_S, _FIRST_WINDOW_BYTES = 1.0, 1 << 16
#: How often to look whether only the background is left.
_LOOK_S = 0.01

_OnReceived = Callable[[bytes | bytearray], None]


async def open_directions(hosts: Hosts, flows: Flows, topology: Topology) -> Directions:
    async def opened(src: int, dst: int, vc: int) -> Direction:
        try:
            return Direction(
                await hosts.link(src, dst, vc), await hosts.link(dst, src, vc), hosts.endpoints[dst]
            )
        except LinkError as error:
            raise LinkError(f"h{src} can't reach h{dst}: {error}", error.failure) from None

    links = flows.links
    numbers = np.flatnonzero(~topology.share_server(links.src, links.dst))
    opening = map(opened, *(column[numbers].tolist() for column in (links.src, links.dst, links.vc)))
    return dict(zip(numbers.tolist(), await asyncio.gather(*opening), strict=True))


def carried(scenario: Scenario) -> Flows:
    """The flows, each with no more bytes than it takes to keep it busy until the step is stopped."""
    flows, topology = scenario.flows, scenario.topology
    if scenario.until_s is None:
        return flows
    fastest_bps = max(cable.rate_bps for cable in topology.cables if cable.a in topology.host_index)
    most_bytes = math.ceil(fastest_bps / 8 * (scenario.until_s + _LATE_STOP_S)) + _FIRST_WINDOW_BYTES
    is_cut = (flows.merge == Merge.DISCARD) & (flows.size_bytes > most_bytes) & scenario.is_plain
    is_cut &= ~topology.share_server(flows.src, flows.dst)
    return replace(flows, size_bytes=np.where(is_cut, most_bytes, flows.size_bytes))


class Step:
    """Times are those of `time.monotonic()`, and NaN for what has not happened."""

    def __init__(self, scenario: Scenario, number: int, flows: Flows, directions: Directions) -> None:
        """`flows` are those that are `carried`."""
        self._scenario, self._flows, self._directions = scenario, flows, directions
        self._contents = contents = Contents(flows, scenario.seed, number)
        self._jobs = [RunningJob(job, number, self._start_message) for job in scenario.jobs]
        self._is_inside = scenario.topology.share_server(flows.src, flows.dst)
        self._scale_up, self._busy = _ScaleUp(scenario.topology), _Busy(len(flows))
        #: Of each flow's messages that have arrived whole.
        self._whole_bytes = np.zeros(len(flows), np.int64)
        self._keys, self._began_s = itertools.count(len(flows)), 0.0
        self.start_s = np.full(len(flows), np.nan)
        self.end_s = np.full(len(flows), np.nan)
        self.longest_stall_s = np.zeros(len(flows))
        self.errors: list[str] = []
        #: When `until` stopped the flows, if it did.
        self.stop_s: float | None = None
        self.over_s = 0.0
        self._stopped_bytes: Ints | None = None
        self._carrier = (Writes if uses_writes(scenario) else Sends)(flows, directions)
        self._failed: set[str] = set()
        self._needs = flows.needs.copy()
        self._tasks = asyncio.TaskGroup()
        self._earlier_round_trips = self._round_trip_counts()
        # Making their bytes on the way would spread out the flows that start together.
        together = np.flatnonzero((flows.needs == 0) & (flows.delay_ps == 0) & scenario.is_plain).tolist()
        self._prepared = {flow: contents.outgoing(flow) for flow in together}

    async def run(self, until_s: float | None = None) -> None:
        """Ends when no flow can get further, or after `until_s`."""
        try:
            async with asyncio.timeout(until_s) as limit, self._tasks:
                self._began_s = time.monotonic()
                for flow in np.flatnonzero((self._needs == 0) & self._scenario.is_plain).tolist():
                    self._tasks.create_task(self._start(flow))
                for job in self._jobs:
                    job.start(self._tasks, self._began_s)
                if self._scenario.background:
                    self._tasks.create_task(self._outlast_foreground(limit))
        except TimeoutError:
            await self._stop()
        self.over_s = time.monotonic()
        self.errors += [] if self.errors else self._contents.problems(is_complete=self.stop_s is None)

    async def _stop(self) -> None:
        """Check what the flows under way have delivered, and close their TTP links at both ends."""
        self._stopped_bytes, self.stop_s = self.delivered_bytes(), time.monotonic()
        unfinished = np.flatnonzero(~np.isnan(self.start_s) & np.isnan(self.end_s))
        self.longest_stall_s[unfinished] = np.nan  # a link tells it only when the flow ends
        of_flow = self._flows.links.of_flow
        unread = (each.flow for each in self._carrier.unread.values())
        for number in {int(of_flow[flow]) for flow in (*unfinished, *unread)} & self._directions.keys():
            self._directions[number].sender.abort()
            self._directions[number].receiver.abort()
        if not self.errors:
            await self._carrier.check_unread(self._contents, self._stopped_bytes)

    def outcome(self) -> StepOutcome:
        start_ps, end_ps, stall_ps = np.array([self.start_s, self.end_s, self.longest_stall_s]) * PS_PER_S
        busy_s = np.where(self._scenario.is_plain, np.nan, self._busy.times_s(self.stop_s or 0))
        of_jobs = busy_s * PS_PER_S, [job.state.turns for job in self._jobs], round(self._began_s * PS_PER_S)
        return StepOutcome(start_ps, end_ps, self.delivered_bytes(), stall_ps, self.round_trips(), *of_jobs)

    def delivered_bytes(self) -> Ints:
        if self._stopped_bytes is not None:
            return self._stopped_bytes
        is_streamed = self._scenario.is_plain & ~self._is_inside & ~np.isnan(self.start_s)
        return np.where(is_streamed, self._carrier.delivered_bytes(), self._whole_bytes)

    def sending(self) -> list[Sending]:
        """For each flow that is watched."""
        numbers = self._flows.links.of_flow[list(self._scenario.watched_flows)].tolist()
        return [self._directions[n].sender.sending() if n in self._directions else Sending() for n in numbers]

    def round_trips(self) -> dict[str, Histogram]:
        """For each label, those of the directions that carry it."""
        flows = self._flows
        counts = self._round_trip_counts() - self._earlier_round_trips
        return {
            label: Histogram(counts[np.unique(flows.links.of_flow[flows.label == number])].sum(axis=0))
            for number, label in enumerate(flows.labels)
        }

    async def _start(self, flow: int) -> None:
        if delay_ps := self._flows.delay_ps[flow]:
            await asyncio.sleep(delay_ps / PS_PER_S)
        data = self._prepared.pop(flow, None) or self._contents.outgoing(flow)
        self.start_s[flow] = time.monotonic()

        def on_received(got: bytes | bytearray) -> None:
            self._contents.incoming(flow, got)
            self._happened(flow_event(flow, RECEIVED))

        def on_acked(end_s: float) -> None:
            self.end_s[flow] = end_s
            self._happened(flow_event(flow, ACKED))

        await self._carry(flow, flow, data, on_received, on_acked)

    def _start_message(self, message: Message) -> None:
        flow, key = message.flow, next(self._keys)
        data = self._contents.message(key, message.size_bytes)
        self.start_s[flow] = np.fmin(self.start_s[flow], time.monotonic())
        self._busy.begin(flow)

        def on_received(got: bytes | bytearray) -> None:
            self._contents.incoming_part(flow, got, data)
            message.on_received()

        def on_acked(end_s: float) -> None:
            if self._busy.end(flow, len(data)) == self._flows.size_bytes[flow]:
                self.end_s[flow] = end_s
            message.on_acked()

        self._tasks.create_task(self._carry(key, flow, data, on_received, on_acked))

    async def _carry(
        self, key: int, flow: int, data: bytes, on_received: _OnReceived, on_acked: Callable[[float], None]
    ) -> None:
        if self._is_inside[flow]:
            await self._scale_up.carry(int(self._flows.src[flow]), int(self._flows.dst[flow]), len(data))
            self._whole_bytes[flow] += len(data)
            on_received(data)
            on_acked(time.monotonic() + self._scale_up.trip_s)
            return
        sending = self._carrier.send(key, flow, data)
        receiving = self._tasks.create_task(self._receive(key, flow, on_received))
        try:
            transfer = await sending
        except LinkError as error:
            receiving.cancel()
            self._fail(flow, error)
        else:
            self.longest_stall_s[flow] = max(self.longest_stall_s[flow], transfer.longest_stall_s)
            on_acked(transfer.end_s)

    async def _receive(self, key: int, flow: int, on_received: _OnReceived) -> None:
        try:
            data = await self._carrier.receive(key)
        except LinkError as error:
            self._fail(flow, error)
        else:
            self._whole_bytes[flow] += len(data)
            on_received(data)

    async def _outlast_foreground(self, limit: asyncio.Timeout) -> None:
        """Stop the background when all else has ended or failed."""
        scenario = self._scenario
        jobs = [each.state for each in self._jobs if each.job.name not in scenario.background]
        while not self.errors and not (
            np.isfinite(self.end_s[~scenario.is_background]).all() and all(job.has_ended for job in jobs)
        ):
            await asyncio.sleep(_LOOK_S)
        limit.reschedule(0)

    def _happened(self, event: int) -> None:
        first, waiters = self._flows.waiters
        for flow in waiters[waiter_places(first, event)].tolist():
            if count_down(self._needs, flow):
                self._tasks.create_task(self._start(flow))

    def _fail(self, flow: int, error: LinkError) -> None:
        """Both ends of a flow may fail, and so may those behind it. The first to do so speaks for all."""
        opening = f"h{self._flows.src[flow]} can't reach h{self._flows.dst[flow]}: "
        if opening not in self._failed:
            self._failed.add(opening)
            self.errors.append(f"{opening}{error}")

    def _round_trip_counts(self) -> Ints:
        counts = np.zeros((len(self._flows.links.src), BUCKETS), np.int64)
        for number, direction in self._directions.items():
            counts[number] = direction.sender.latency.counts
        return counts


class _Busy:
    """How long each flow has had messages under way."""

    def __init__(self, flows: int) -> None:
        self._under_way, self._acked_bytes = np.zeros((2, flows), np.int64)
        self._total_s, self._since_s = np.zeros((2, flows))

    def begin(self, flow: int) -> None:
        if not self._under_way[flow]:
            self._since_s[flow] = time.monotonic()
        self._under_way[flow] += 1

    def end(self, flow: int, size_bytes: int) -> int:
        """Gives all the flow's acknowledged bytes."""
        self._under_way[flow] -= 1
        self._acked_bytes[flow] += size_bytes
        if not self._under_way[flow]:
            self._total_s[flow] += time.monotonic() - self._since_s[flow]
        return int(self._acked_bytes[flow])

    def times_s(self, now_s: float) -> Floats:
        return self._total_s + (now_s - self._since_s) * (self._under_way > 0)


class _ScaleUp:
    """Each host's link inside its server, as in the simulator: it sends in turn, and receives in turn."""

    def __init__(self, topology: Topology) -> None:
        self.trip_s, self._byte_s = topology.scale_up_trip_ps / PS_PER_S, 8 / topology.scale_up.rate_bps
        self._out_s, self._in_s = np.zeros((2, topology.host_count))

    async def carry(self, src: int, dst: int, size_bytes: int) -> None:
        leaves_s = max(time.monotonic(), self._out_s[src])
        self._out_s[src] = leaves_s + size_bytes * self._byte_s
        await asyncio.sleep(leaves_s - time.monotonic())
        self._in_s[dst] = max(self._in_s[dst], leaves_s + self.trip_s) + size_bytes * self._byte_s
        await asyncio.sleep(self._in_s[dst] - time.monotonic())
