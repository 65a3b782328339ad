"""A scenario's flows as real bytes on TTP links, one step at a time."""

import asyncio
import math
import time
from dataclasses import replace

import numpy as np

from ttp_lab.dependencies import ACKED, RECEIVED, count_down, flow_event, waiter_places
from ttp_lab.flows import PS_PER_S, Flows, Ints, Merge
from ttp_lab.live.run.carriers import Direction, Sends, Writes
from ttp_lab.live.run.contents import Contents
from ttp_lab.live.run.hosts import Hosts
from ttp_lab.scenario.model import Scenario
from ttp_lab.steps import StepOutcome
from ttpoe.latency import Histogram
from ttpoe.live import LinkError

#: Margins, so that a flow cannot run out of bytes before a stop that comes late.
_LATE_STOP_S, _FIRST_WINDOW_BYTES = 1.0, 1 << 16


async def open_directions(hosts: Hosts, flows: Flows) -> list[Direction]:
    """In the order of `flows.links`."""

    async def opened(src: int, dst: int, vc: int) -> Direction:
        try:
            return Direction(
                await hosts.link(src, dst, vc), await hosts.link(dst, src, vc), hosts.endpoints[dst]
            )
        except LinkError as error:
            raise LinkError(f"h{src} can't reach h{dst}: {error}", error.failure) from None

    links = flows.links
    return await asyncio.gather(*map(opened, links.src.tolist(), links.dst.tolist(), links.vc.tolist()))


def carried(scenario: Scenario) -> Flows:
    """The flows, each with no more bytes than it takes to keep it busy until the step is stopped."""
    flows, topology = scenario.flows, scenario.topology
    if scenario.until_s is None:
        return flows
    fastest_bps = max(cable.rate_bps for cable in topology.cables if cable.a in topology.host_index)
    most_bytes = math.ceil(fastest_bps / 8 * (scenario.until_s + _LATE_STOP_S)) + _FIRST_WINDOW_BYTES
    is_cut = (flows.merge == Merge.DISCARD) & (flows.size_bytes > most_bytes)
    return replace(flows, size_bytes=np.where(is_cut, most_bytes, flows.size_bytes))


class Step:
    """Times are those of `time.monotonic()`, and NaN for what has not happened."""

    def __init__(
        self, flows: Flows, directions: list[Direction], contents: Contents, carrier: type[Sends | Writes]
    ) -> None:
        self._flows, self._directions, self._contents = flows, directions, contents
        self.start_s = np.full(len(flows), np.nan)
        self.end_s = np.full(len(flows), np.nan)
        self.longest_stall_s = np.zeros(len(flows))
        self.errors: list[str] = []
        #: When `until` stopped the flows, if it did.
        self.stop_s: float | None = None
        self._stopped_bytes: Ints | None = None
        self._carrier = carrier(flows, directions)
        self._failed: set[str] = set()
        self._needs = flows.needs.copy()
        self._tasks = asyncio.TaskGroup()
        self._earlier_round_trips = self._round_trip_counts()
        # Making their bytes on the way would spread out the flows that start together.
        together = np.flatnonzero((flows.needs == 0) & (flows.delay_ps == 0)).tolist()
        self._prepared = {flow: contents.outgoing(flow) for flow in together}

    async def run(self, until_s: float | None = None) -> None:
        """Ends when no flow can get further, or after `until_s`."""
        try:
            async with asyncio.timeout(until_s), self._tasks:
                for flow in np.flatnonzero(self._needs == 0).tolist():
                    self._tasks.create_task(self._carry(flow))
        except TimeoutError:
            await self._stop()
        self.errors += [] if self.errors else self._contents.problems(is_complete=self.stop_s is None)

    async def _stop(self) -> None:
        """Check what the flows under way have delivered, and close their TTP links at both ends."""
        self._stopped_bytes, self.stop_s = self.delivered_bytes(), time.monotonic()
        unfinished = np.flatnonzero(~np.isnan(self.start_s) & np.isnan(self.end_s))
        self.longest_stall_s[unfinished] = np.nan  # a link tells it only when the flow ends
        of_flow = self._flows.links.of_flow
        for number in {of_flow[flow] for flow in (*unfinished, *self._carrier.unread)}:
            self._directions[number].sender.abort()
            self._directions[number].receiver.abort()
        if not self.errors:
            await self._carrier.check_unread(self._contents, self._stopped_bytes)

    def outcome(self) -> StepOutcome:
        start_ps, end_ps, stall_ps = np.array([self.start_s, self.end_s, self.longest_stall_s]) * PS_PER_S
        return StepOutcome(start_ps, end_ps, self.delivered_bytes(), stall_ps, self.round_trips())

    def delivered_bytes(self) -> Ints:
        if self._stopped_bytes is not None:
            return self._stopped_bytes
        return np.where(np.isnan(self.start_s), 0, self._carrier.delivered_bytes())

    def round_trips(self) -> dict[str, Histogram]:
        """For each label, those of the directions that carry it."""
        flows = self._flows
        counts = self._round_trip_counts() - self._earlier_round_trips
        return {
            label: Histogram(counts[np.unique(flows.links.of_flow[flows.label == number])].sum(axis=0))
            for number, label in enumerate(flows.labels)
        }

    async def _carry(self, flow: int) -> None:
        flows = self._flows
        if delay_ps := flows.delay_ps[flow]:
            await asyncio.sleep(delay_ps / PS_PER_S)
        data = self._prepared.pop(flow, None) or self._contents.outgoing(flow)
        self.start_s[flow] = time.monotonic()
        sending = self._carrier.send(flow, data)
        receiving = self._tasks.create_task(self._receive(flow))
        try:
            transfer = await sending
        except LinkError as error:
            receiving.cancel()
            self._fail(flow, error)
        else:
            self.end_s[flow], self.longest_stall_s[flow] = transfer.end_s, transfer.longest_stall_s
            self._happened(flow_event(flow, ACKED))

    async def _receive(self, flow: int) -> None:
        try:
            data = await self._carrier.receive(flow)
        except LinkError as error:
            self._fail(flow, error)
        else:
            self._contents.incoming(flow, data)
            self._happened(flow_event(flow, RECEIVED))

    def _happened(self, event: int) -> None:
        first, waiters = self._flows.waiters
        for flow in waiters[waiter_places(first, event)].tolist():
            if count_down(self._needs, flow):
                self._tasks.create_task(self._carry(flow))

    def _fail(self, flow: int, error: LinkError) -> None:
        """Both ends of a flow may fail, and so may those behind it. The first to do so speaks for all."""
        opening = f"h{self._flows.src[flow]} can't reach h{self._flows.dst[flow]}: "
        if opening not in self._failed:
            self._failed.add(opening)
            self.errors.append(f"{opening}{error}")

    def _round_trip_counts(self) -> Ints:
        return np.stack([direction.sender.latency.counts for direction in self._directions])
