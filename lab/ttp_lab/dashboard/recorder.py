"""Watching a run, in bounded memory and at little cost, for its replay."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np

from ttp_controller.telemetry.reports import LinkKey
from ttp_lab.dashboard.cable_faults import cable_states, faults_at
from ttp_lab.dashboard.frames import MOST_EVENTS, MOST_GROUPS, MOST_LINKS, Moves
from ttp_lab.faults import Fault
from ttp_lab.flows import Floats, Ints
from ttp_lab.results.measurements import Event, Observer, PathRecord, Sample
from ttp_lab.scenario.model import Scenario
from ttp_topologies.graph import host_mac
from ttpoe.latency import BUCKETS

FEWEST_SAMPLES_A_STEP, MOST_SAMPLES_A_STEP = 6, 50
#: PAYLOAD frames to simulate for each sample of a small fabric, which keeps the samples' share of time low.
FRAMES_A_SAMPLE = 4000
#: A recording holds about this many numbers at most, in this many moments.
MOST_NUMBERS, FEWEST_MOMENTS, MOST_MOMENTS = 4_000_000, 64, 600
NUMBERS_A_PATH, LANES_A_MOMENT = 16, 4
#: The TTP links that are followed, unless there are more hosts.
USUAL_LINKS = 256
#: The simulator empties the processor's caches, so samples cost less when they are worked off together.
LARGEST_BATCH = 64


@dataclass(slots=True)
class Moment:
    """Totals run from the start of the run, so leaving a moment out loses nothing but detail."""

    time_s: float
    step: int
    sent_bytes: Ints
    dropped_frames: Ints
    queue_frames: Ints
    group_bytes: Floats
    link_bytes: Floats
    #: Shaped (groups, buckets).
    round_trips: Ints
    #: The latest of each TTP link and lane since the moment before.
    path_records: dict[tuple[LinkKey, int], PathRecord]
    faults: tuple[Fault, ...]


class Recorder(Observer):
    """When it is full it merges its moments in pairs, and asks for half as many from then on."""

    interval_s: float

    def __init__(self, scenario: Scenario) -> None:
        flows, links = scenario.flows, scenario.flows.links
        self._flows, self._topology = flows, scenario.topology
        most_links = min(max(scenario.topology.host_count, USUAL_LINKS), MOST_LINKS)
        #: Indexes in `flows.links`, of those that carry most.
        self.links = np.sort(np.argsort(-np.bincount(links.of_flow, flows.size_bytes))[:most_links])
        columns = (column[self.links].tolist() for column in (links.src, links.dst, links.vc))
        self.keys = [LinkKey(host_mac(src), host_mac(dst), vc) for src, dst, vc in zip(*columns, strict=True)]
        self.followed = frozenset(self.keys)
        self.group_of_flow = np.minimum(flows.label, MOST_GROUPS - 1)
        self.moves: list[Event] = []

        directions = 2 * len(scenario.topology.cables)
        frames = flows.size_bytes.sum() / scenario.payload_bytes
        frames *= scenario.expected_step_s / scenario.ideal.step_s
        samples = frames / (FRAMES_A_SAMPLE + len(flows) / 4 + directions / 2 + 20 * len(self.keys))
        if scenario.target != "sim":
            samples = MOST_SAMPLES_A_STEP
        samples = min(max(samples, FEWEST_SAMPLES_A_STEP), MOST_SAMPLES_A_STEP)
        self.interval_s = scenario.expected_step_s / float(samples)
        room = MOST_NUMBERS // (directions + NUMBERS_A_PATH * len(self.keys))
        self._most_moments = min(max(room, FEWEST_MOMENTS), MOST_MOMENTS)
        sample_size = len(flows) + directions + BUCKETS * len(flows.labels)
        self._batch_size = min(1 + MOST_NUMBERS // (8 * sample_size), LARGEST_BATCH)

        self._batch: deque[Sample] = deque()
        self._moments: list[Moment] = []
        self._skipped: Sample | None = None
        self._path_records: dict[tuple[LinkKey, int], PathRecord] = {}
        self._mover = Moves()
        nothing = np.zeros(directions, np.int64)
        self.start = self._step_start = Moment(
            0.0,
            0,
            nothing,
            nothing,
            nothing,
            np.zeros(min(len(flows.labels), MOST_GROUPS)),
            np.zeros(len(self.links)),
            np.zeros((min(len(flows.labels), MOST_GROUPS), BUCKETS), np.int64),
            {},
            (),
        )

    def sample(self, sample: Sample) -> None:
        self._batch.append(sample)
        if len(self._batch) >= self._batch_size:
            self._work_off()

    def moments(self) -> list[Moment]:
        """Once the run is over."""
        self._work_off()
        if self._skipped:
            self._keep(self._skipped)
        return self._moments

    def _work_off(self) -> None:
        while self._batch:  # each moment then gets the memory of the sample before it
            self._take(self._batch.popleft())

    def _take(self, sample: Sample) -> None:
        if self._skipped and self._skipped.step != sample.step:
            self._keep(self._skipped)
        fault_at = faults_at(cable_states(sample.faults, self._topology), self._topology)
        for path_record in sample.path_records:
            self._path_records[path_record.link, path_record.lane] = path_record
            if len(self.moves) < MOST_EVENTS and (text := self._mover.describe(path_record, fault_at)):
                self.moves.append(Event(sample.time_s, "move", text))
        self._skipped = sample
        latest = self._moments[-1] if self._moments else self.start
        if latest.step != sample.step:
            self._step_start = latest
        if sample.time_s - latest.time_s >= 0.99 * self.interval_s:
            self._keep(sample)

    def _keep(self, sample: Sample) -> None:
        delivered, earlier = sample.delivered_bytes.astype(np.float64), self._step_start
        round_trips = sample.round_trips
        if len(round_trips) > MOST_GROUPS:
            round_trips = np.add.reduceat(round_trips, np.arange(MOST_GROUPS))
        moment = Moment(
            sample.time_s,
            sample.step,
            sample.sent_bytes.ravel(),
            sample.dropped_frames.ravel(),
            sample.queue_frames.ravel(),
            earlier.group_bytes + np.bincount(self.group_of_flow, delivered, len(earlier.group_bytes)),
            earlier.link_bytes + np.bincount(self._flows.links.of_flow, delivered)[self.links],
            earlier.round_trips + round_trips,
            _latest(self._path_records),
            sample.faults,
        )
        self._moments.append(moment)
        self._skipped, self._path_records = None, {}
        if len(self._moments) > self._most_moments:
            self._thin()

    def _thin(self) -> None:
        """The newest stays, since the next step's totals may start from it."""
        moments = self._moments
        odd = len(moments) % 2
        for earlier, later in zip(moments[odd::2], moments[odd + 1 :: 2], strict=True):
            later.queue_frames = np.maximum(earlier.queue_frames, later.queue_frames)
            later.path_records = _latest(earlier.path_records | later.path_records)
        self._moments = moments[:odd] + moments[odd + 1 :: 2]
        self.interval_s *= 2


def _latest(path_records: dict[tuple[LinkKey, int], PathRecord]) -> dict[tuple[LinkKey, int], PathRecord]:
    """A few for each TTP link. The page gathers the lanes of a step from all its moments."""
    kept, counts = [], Counter[LinkKey]()
    for key, path_record in reversed(path_records.items()):
        counts[path_record.link] += 1
        if counts[path_record.link] <= LANES_A_MOMENT:
            kept.append((key, path_record))
    return dict(reversed(kept))
