"""Run a scenario in the simulator."""

import contextlib
import math
import time
from dataclasses import replace
from functools import partial

from ttp_controller.placement import warm_up
from ttp_input.errors import InputError
from ttp_lab.flows import PS_PER_S
from ttp_lab.garbage import collected_apart
from ttp_lab.results.measurements import Event, Measurements, Observer, Sample
from ttp_lab.results.readings import fault_notes, slot_notes
from ttp_lab.scenario.endpoint_config import lanes_offered
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.capture import Capture
from ttp_lab.sim.core.records import HORIZON_PS
from ttp_lab.sim.drops import Drops
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.network import TOO_LONG
from ttp_lab.sim.path_records import PathRecords
from ttp_lab.sim.traffic import Traffic
from ttp_lab.steps import NextStep, Steps
from ttp_switch.records import NEVER

#: In a step with background traffic.
_LOOKS = 64
_PROGRESS_INTERVAL_S = 0.2


@collected_apart()
def run(scenario: Scenario, observer: Observer) -> Measurements:
    began_s = time.perf_counter()
    last_start_s = min(
        scenario.flows.delay_ps[~scenario.is_background].max() / PS_PER_S, scenario.until_s or math.inf
    )
    least_s = (
        scenario.steps * (max(last_start_s, scenario.expected_step_s) + scenario.pause_s) - scenario.pause_s
    )
    if least_s * PS_PER_S > HORIZON_PS:
        raise InputError(f"{TOO_LONG}, and this run needs {least_s / 3600:.1f}; --until stops a step sooner")
    observer.stage("starting the switches")
    fabric = SimFabric(scenario, only_own_flows=True)
    with contextlib.ExitStack() as stack:
        captures = [
            stack.enter_context(contextlib.closing(Capture(fabric.network, fabric.timeline, cable, path)))
            for cable, path in scenario.captures
        ]
        observer.stage("discovering the fabric (a first run compiles, too)")
        if fabric.controller.view.options.adaptive and lanes_offered(scenario) == 1:
            warm_up()  # or loading the placement's code would count as running
        experiment = Experiment(fabric, observer)
        running_s = time.perf_counter()
        experiment.run()
    measured = experiment.measurements(running_s - began_s, time.perf_counter() - running_s)
    return replace(measured, capture_failure=next((each.failure for each in captures if each.failure), None))


class _Background:
    """Notices when nothing else is left of a step. It looks at set times, whoever observes the run."""

    def __init__(self, fabric: SimFabric, traffic: Traffic) -> None:
        self._fabric, self._traffic, self._began_ps = fabric, traffic, fabric.network.now_ps
        self.is_alone, self._is_looking = False, bool(fabric.scenario.background)
        self._look()

    def stop_looking(self) -> None:
        self._is_looking = False

    def _look(self) -> None:
        scenario, now_ps = self._fabric.scenario, self._fabric.network.now_ps
        if self._is_looking:
            self.is_alone = self._traffic.is_only_background_left(scenario.background, scenario.is_background)
            span_ps = max(round(scenario.expected_step_s * PS_PER_S), now_ps - self._began_ps)
            self._fabric.timeline.at_fabric(now_ps + span_ps // _LOOKS + 1, self._look)


class Experiment:
    """A scenario's steps on a fabric. Making one boots the fabric and opens the TTP links."""

    def __init__(self, fabric: SimFabric, observer: Observer) -> None:
        self._fabric, self._network, self._scenario = fabric, fabric.network, fabric.scenario
        self._observer, self._told_s = observer, -math.inf
        self._steps = Steps(self._scenario)
        if not fabric.boot():
            self._steps.errors.append("the controller did not find every host and cable")
        fabric.take_events()
        self._traffic = fabric.connect(self._scenario.flows)
        if lanes_offered(self._scenario) == 1 and (declarations := self._scenario.declarations()):
            fabric.declare(declarations)
        self._origin_ps = self._network.now_ps
        self._earlier = self._network.read_ports()
        self._events: list[Event] = []
        self._drops = Drops(fabric)
        self._path_records = PathRecords(fabric, self._origin_ps, observer)

    def run(self) -> None:
        traffic = self._traffic
        for step in self._steps:
            if step.number:
                self._fabric.timeline.run(step.earliest_ps)
            if step.follows_stop:
                self._reopen_links()
            self._run_step(step)
            problems, is_stopped = traffic.problems(), traffic.has_flows_left
            if self._fabric.deadlock:
                problems.append(self._fabric.deadlock)
            if is_stopped:
                traffic.stop_step()
            self._steps.record(traffic.outcome(), problems, traffic.last_event_ps, is_stopped)
        self._path_records.hand_over(1)

    def _reopen_links(self) -> None:
        """Once the stopped step's frames have left the fabric."""
        settings = next(iter(self._network.nics.values())).settings
        self._fabric.timeline.run(self._traffic.last_event_ps + settings.timeout_ps)
        self._traffic.open_links()
        while self._traffic.is_opening:
            self._fabric.run_for(settings.base_rtt_ns * 1e-9)

    def _run_step(self, step: NextStep) -> None:
        fabric, network, traffic = self._fabric, self._network, self._traffic
        fabric.injector.busiest.start_counting()
        for fault in step.faults:
            fabric.timeline.at_fabric(network.now_ps + round(fault.at_s * PS_PER_S), fabric.apply, fault)
        fabric.start_step(traffic)
        background = _Background(fabric, traffic)
        is_over = partial(self._is_over, step.number, network.now_ps, background)
        is_done, delivered_bytes, progress_ps = False, 0, network.now_ps
        until_s = self._scenario.until_s
        until_ps = NEVER if until_s is None else network.now_ps + round(until_s * PS_PER_S)
        while not is_done and network.now_ps < until_ps:
            stop_ps = NEVER
            if (interval_s := self._observer.interval_s) is not None:
                # While nothing arrives the samples thin out, or waiting for a dead host would take millions.
                stalled_ps = network.now_ps - progress_ps
                stop_ps = network.now_ps + max(round(interval_s * PS_PER_S), stalled_ps // 8, 1)
            is_done = fabric.timeline.run(min(stop_ps, until_ps), is_over)
            sample = self._sample(step.number)
            if (total_bytes := int(sample.delivered_bytes.sum())) > delivered_bytes:
                delivered_bytes, progress_ps = total_bytes, network.now_ps
            self._observer.sample(sample)
            self._path_records.hand_over()
        background.stop_looking()

    def _is_over(self, step: int, began_ps: int, background: _Background) -> bool:
        """It is asked whenever the engine pauses, which is also the time to tell of progress."""
        if (now_s := time.monotonic()) - self._told_s >= _PROGRESS_INTERVAL_S:
            self._told_s, elapsed_s = now_s, (self._network.now_ps - began_ps) / PS_PER_S
            self._observer.step_progress(step, elapsed_s, self._traffic.delivered_bytes())
        return background.is_alone or not self._traffic.is_running or bool(self._fabric.deadlock)

    def _sample(self, step: int) -> Sample:
        events = self._fabric.take_events(self._origin_ps)
        self._events += events
        ports, link_layer = self._network.read_ports(), self._fabric.link_layer
        dropped_frames, discarded_frames = self._drops.read()
        return Sample(
            time_s=(self._network.now_ps - self._origin_ps) / PS_PER_S,
            step=step,
            delivered_bytes=self._traffic.delivered_bytes(),
            queue_frames=ports["queue_frames"].copy(),
            sent_bytes=ports["sent_bytes"] - self._earlier["sent_bytes"],
            dropped_frames=dropped_frames,
            discarded_frames=discarded_frames,
            round_trips=self._traffic.round_trip_counts(),
            events=events,
            faults=self._fabric.applied,
            sending=[self._traffic.sending(flow) for flow in self._scenario.watched_flows],
            paused_s=link_layer.paused_s() if link_layer and link_layer.is_lossless else None,
        )

    def measurements(self, setup_wall_s: float, run_wall_s: float) -> Measurements:
        fabric, counts = self._fabric, self._network.event_counts()
        return self._steps.measurements(
            self._origin_ps,
            frames=fabric.frame_counts(),
            moves=fabric.moves(),
            lanes=fabric.lane_counts(),
            link_layer=fabric.link_layer.counts() if fabric.link_layer else None,
            setup_wall_s=setup_wall_s,
            run_wall_s=run_wall_s,
            events=self._events,
            errors=self._steps.errors + self._network.problems(),
            notes=self._notes(),
            details={
                "boot_s": self._origin_ps / PS_PER_S,
                "table_writes": sum(plane.writes for plane in fabric.planes),
                "switch_events": {
                    name.lower(): counts[index] for name, index in fabric.program.constants("Event").items()
                },
            },
        )

    def _notes(self) -> list[str]:
        notes = []
        if refusals := [refusal for plane in self._fabric.planes for refusal in plane.refusals]:
            notes.append(f"{len(refusals):,} P4Runtime messages were refused, first at {refusals[0]}")
        notes += slot_notes(self._network.event_counts(), self._fabric.program)
        return notes + fault_notes(self._scenario, self._fabric.applied, not self._steps.errors)
