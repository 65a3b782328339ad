"""A scenario's steps and faults on a fabric that is up."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, astuple
from functools import partial

import grpc
import numpy as np
from finsy.proto import p4r, p4r_grpc

import ttp_p4
from ttp_controller.pipeline import Pipeline
from ttp_input.errors import InputError
from ttp_input.units import format_size
from ttp_lab.cores import usable_cores
from ttp_lab.errors import LiveError
from ttp_lab.faults import Fault
from ttp_lab.flows import PS_PER_S, Ints
from ttp_lab.live.controller import control
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.network.capture import capturing, open_capture
from ttp_lab.live.run import hosts
from ttp_lab.live.run.carriers import Directions
from ttp_lab.live.run.traffic import Step, carried, open_directions
from ttp_lab.live.run.watch import Watch
from ttp_lab.live.system import processor
from ttp_lab.results.measurements import FrameCounts, LaneCounts, Measurements, Observer
from ttp_lab.results.readings import fault_notes, moves_in, slot_notes
from ttp_lab.scenario import controller_config
from ttp_lab.scenario.endpoint_config import lanes_offered, peer_counts
from ttp_lab.scenario.model import Scenario
from ttp_lab.steps import NextStep, Steps
from ttpoe.live import LinkError
from ttpoe.nic import Counters

# A step's bytes are held twice: as sent, and as received.
MAX_STEP_BYTES = 2_000_000_000
DECLARE_TIMEOUT_S = 60.0
COUNTER_TIMEOUT_S = 5.0


def check(scenario: Scenario) -> None:
    if (size_bytes := int(carried(scenario).size_bytes.sum())) > MAX_STEP_BYTES:
        raise InputError(
            f"a step of {format_size(size_bytes)} is more than the {format_size(MAX_STEP_BYTES)} that a live "
            "target holds in memory; stop it sooner with --until, or use smaller flows and more --steps"
        )


async def measure(fabric: Running, scenario: Scenario, observer: Observer, began_s: float) -> Measurements:
    """`began_s` is when the set-up began, on `time.monotonic()`."""
    flows, layout = scenario.flows, fabric.layout
    settings = hosts.settings(
        layout.topology, layout.counting, scenario.cc, scenario.payload_bytes, lanes_offered(scenario)
    )
    program = ttp_p4.load(fabric.control_plans[0].program)
    observer.stage("opening the TTP links")
    async with contextlib.AsyncExitStack() as stack:
        captures = [
            stack.enter_context(capturing(layout, cable, stack.enter_context(open_capture(path))))
            for cable, path in scenario.captures
        ]
        taking_part = np.union1d(flows.src, flows.dst).tolist()
        endpoints = await stack.enter_async_context(
            hosts.running(layout, taking_part, settings, peer_counts(scenario))
        )
        try:
            directions = await open_directions(endpoints, flows, scenario.topology)
        except LinkError as error:
            raise LiveError(str(error)) from None
        await asyncio.to_thread(_declare, fabric, scenario)
        earlier_counts = await asyncio.to_thread(_event_counts, fabric, program)
        # Streams open with a few frames of their own.
        earlier = endpoints.totals()
        run = _Run(fabric, scenario, directions, observer)
        await run.all_steps(partial(_reopened, endpoints, scenario, settings.timeout_ps / PS_PER_S))
        ended_s = time.monotonic()
        totals = endpoints.totals()
        late_s = max(endpoint.late_s for endpoint in endpoints.endpoints.values())
    # A switch that was rebooted counts from 0 again.
    counts = [0] * len(program.constants("Event"))
    for name, now in (await asyncio.to_thread(_event_counts, fabric, program)).items():
        counts = np.add(counts, np.maximum(now - earlier_counts.get(name, 0), 0)).tolist()
    watch, steps = run.watch, run.steps
    verdict = processor.judge(watch.uses, late_s, usable_cores())
    notes = fault_notes(scenario, watch.faults, is_complete=not steps.errors)
    notes += slot_notes(counts, program)
    return steps.measurements(
        round(watch.origin_s * PS_PER_S),
        frames=_frame_counts(totals, earlier, was_stopped=bool(steps.stops_ps)),
        moves=moves_in(counts, program),
        lanes=LaneCounts(totals.used_lanes, totals.lane_failures - earlier.lane_failures),
        setup_wall_s=watch.origin_s - began_s,
        run_wall_s=ended_s - watch.origin_s,
        events=sorted(watch.events, key=lambda event: event.time_s),
        errors=watch.deaths + steps.errors,
        capture_failure=next((each.failure for each in captures if each.failure), None),
        notes=notes + [_limit_note(scenario)] * verdict.processor_limited,
        details=asdict(verdict),
    )


async def _reopened(endpoints: hosts.Hosts, scenario: Scenario, timeout_s: float) -> Directions:
    """After a stopped step, whose frames must first leave the fabric."""
    await asyncio.sleep(timeout_s)
    return await open_directions(endpoints, scenario.flows, scenario.topology)


class _Run:
    def __init__(
        self, fabric: Running, scenario: Scenario, directions: Directions, observer: Observer
    ) -> None:
        self._fabric, self._scenario, self._directions = fabric, scenario, directions
        self._flows = carried(scenario)
        self.watch = Watch(fabric, observer)
        self.steps = Steps(scenario)
        self._injections: list[asyncio.Task[None]] = []

    async def all_steps(self, reopened: Callable[[], Awaitable[Directions]]) -> None:
        try:
            for planned in self.steps:
                if planned.follows_stop:
                    self._directions = await reopened()
                step = Step(self._scenario, planned.number, self._flows, self._directions)
                await asyncio.sleep(planned.earliest_ps / PS_PER_S - time.monotonic())
                await self._one_step(planned, step)
        except LinkError as error:
            self.steps.errors.append(str(error))
        finally:
            for injection in self._injections:
                injection.cancel()
        for injection in self._injections:
            with contextlib.suppress(asyncio.CancelledError):
                await injection

    async def _one_step(self, planned: NextStep, step: Step) -> None:
        self._fabric.start_counting()
        start_s = time.monotonic()
        if planned.number == 0:
            self.watch.origin_s = start_s
        if planned.faults:
            self._injections.append(asyncio.create_task(self._inject(planned.faults, start_s)))
        finished = asyncio.create_task(step.run(self._scenario.until_s))
        try:
            await self.watch.until(finished, planned.number, step)
            await finished
        finally:
            finished.cancel()
        over_s = step.stop_s or step.over_s
        self.steps.record(step.outcome(), step.errors, round(over_s * PS_PER_S), step.stop_s is not None)

    async def _inject(self, faults: Iterable[Fault], start_s: float) -> None:
        for fault in faults:
            await asyncio.sleep(start_s + fault.at_s - time.monotonic())
            applied = await asyncio.to_thread(self._fabric.apply, fault)
            self.watch.note(applied)


def _declare(fabric: Running, scenario: Scenario) -> None:
    """Hosts that use lanes are never placed."""
    jobs = scenario.declarations() if lanes_offered(scenario) == 1 else {}
    planes = scenario.topology.planes
    for job, phases in jobs.items():
        for plane in planes:
            controller = control.in_charge(fabric.layout.claim, plane)
            controller.command(
                "declare_by_mac", job=job, phases=controller_config.by_mac(phases, scenario.topology, plane)
            )
    deadline_s = time.monotonic() + DECLARE_TIMEOUT_S
    while jobs and not control.progress(fabric.layout.claim).ready:
        if time.monotonic() > deadline_s:
            raise LiveError(f"the controller did not place the declared traffic in {DECLARE_TIMEOUT_S:.0f} s")
        time.sleep(0.01)


def _event_counts(fabric: Running, program: ttp_p4.Program) -> dict[str, Ints]:
    """The counter `events` of each leaf that answers. The controller is not asked, since it may be dead."""
    pipeline = Pipeline(program)
    entities = [pipeline.counter("events", index) for index in range(len(pipeline.events))]
    of_leaf = {}
    for plan in fabric.layout.switches.values():
        if fabric.layout.topology.tiers[plan.name] == 1:
            with grpc.insecure_channel(plan.address) as channel, contextlib.suppress(grpc.RpcError):
                request = p4r.ReadRequest(device_id=plan.device_id, entities=entities)
                answers = p4r_grpc.P4RuntimeStub(channel).Read(request, timeout=COUNTER_TIMEOUT_S)
                counts = [e.counter_entry.data.packet_count for answer in answers for e in answer.entities]
                of_leaf[plan.name] = np.array(counts, np.int64)
    return of_leaf


def _frame_counts(totals: Counters, earlier: Counters, was_stopped: bool) -> FrameCounts:
    """What was sent and never arrived was dropped, whether by a queue, a table or a cable."""
    new = Counters(*np.subtract(astuple(totals), astuple(earlier)).astype(int).tolist())
    arrived = new.delivered_frames + new.gap_frames + new.duplicate_frames
    missing = max(0, new.sent_frames - arrived)
    return FrameCounts(
        delivered=new.delivered_frames,
        # Frames that a stop finds on their way are missing too, but only those that were lost are replayed.
        dropped=min(missing, new.replayed_frames) if was_stopped else missing,
        replayed=new.replayed_frames,
        reordered=new.reordered_frames,
        marked=new.marked_frames,
    )


def _limit_note(scenario: Scenario) -> str:
    topology = scenario.topology
    cable = topology.cables[0]
    slower = f"rate={topology.host_rate_bps // 2000}k,buffer={cable.buffer_frames},delay={cable.delay_ns}ns"
    return (
        "this run was limited by the processor, not the cables, so its times measure the scheduler; stop "
        f"other programs, or give the topology slower cables, as with `{slower}`"
    )
