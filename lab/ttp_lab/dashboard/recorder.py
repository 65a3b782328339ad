"""Watching a run, in bounded memory and at little cost, for its replay."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ttp_lab.dashboard.frames import MOST_GROUPS, MOST_LINKS
from ttp_lab.faults import Fault
from ttp_lab.flows import Floats, Ints
from ttp_lab.results.measurements import Observer, Sample
from ttp_lab.results.path_records import PATH_ROW, PathTable
from ttp_lab.scenario.model import Scenario
from ttpoe.latency import BUCKETS

FEWEST_SAMPLES_A_STEP, MOST_SAMPLES_A_STEP = 6, 50
#: PAYLOAD frames to simulate for each sample of a small fabric, which keeps the samples' share of time low.
FRAMES_A_SAMPLE = 8000
#: A recording holds about this many numbers at most, in this many moments.
MOST_NUMBERS, FEWEST_MOMENTS, MOST_MOMENTS = 4_000_000, 64, 600
MOST_REPORTS = 100_000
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
    discarded_frames: Ints
    group_bytes: Floats
    link_bytes: Floats
    #: Shaped (groups, buckets).
    round_trips: Ints
    paused_s: Floats | None = None


class Recorder(Observer):
    """When it is full it merges its moments in pairs, and asks for half as many from then on."""

    interval_s: float
    wants_paths = True

    def __init__(self, scenario: Scenario) -> None:
        flows, links = scenario.flows, scenario.flows.links
        self._flows = flows
        #: Indexes in `flows.links`, of those that carry most. Their rates are recorded.
        self.links = np.sort(np.argsort(-np.bincount(links.of_flow, flows.size_bytes))[:MOST_LINKS])
        self.group_of_flow = np.minimum(flows.label, MOST_GROUPS - 1)
        #: One for each event of the kind "fault", in their order.
        self.faults: tuple[Fault, ...] = ()

        directions = 2 * len(scenario.topology.cables)
        frames = flows.size_bytes.sum() / scenario.payload_bytes
        frames *= scenario.expected_step_s / scenario.ideal.step_s
        samples = frames / (FRAMES_A_SAMPLE + 8 * (len(flows) + directions))
        if scenario.target != "sim":
            samples = MOST_SAMPLES_A_STEP
        samples = min(max(samples, FEWEST_SAMPLES_A_STEP), MOST_SAMPLES_A_STEP)
        self.interval_s = scenario.expected_step_s / float(samples)
        #: Samples that another observer has asked for cost little, so those are kept too.
        self._least_gap_s = scenario.expected_step_s / MOST_SAMPLES_A_STEP
        room = MOST_NUMBERS // (directions + len(self.links))
        self._most_moments = min(max(room, FEWEST_MOMENTS), MOST_MOMENTS)
        sample_size = len(flows) + directions + BUCKETS * len(flows.labels)
        self._batch_size = min(1 + MOST_NUMBERS // (8 * sample_size), LARGEST_BATCH)

        self._batch: deque[Sample] = deque()
        self._moments: list[Moment] = []
        self._skipped: Sample | None = None
        self._tables = [np.empty(0, PATH_ROW)]
        self._report_interval_s = self.interval_s / 8
        nothing, groups = np.zeros(directions, np.int64), min(len(flows.labels), MOST_GROUPS)
        self.start = self._step_start = Moment(
            time_s=0.0,
            step=0,
            sent_bytes=nothing,
            dropped_frames=nothing,
            queue_frames=nothing,
            discarded_frames=np.zeros(len(scenario.topology.switches), np.int64),
            group_bytes=np.zeros(groups),
            link_bytes=np.zeros(len(self.links)),
            round_trips=np.zeros((groups, BUCKETS), np.int64),
        )

    def sample(self, sample: Sample) -> None:
        self.faults = sample.faults
        self._batch.append(sample)
        if len(self._batch) >= self._batch_size:
            self._work_off()

    def paths(self, table: PathTable) -> None:
        self._tables.append(table)
        if sum(map(len, self._tables)) > MOST_REPORTS:
            self._thin_reports()

    def moments(self) -> list[Moment]:
        """Once the run is over."""
        self._work_off()
        if self._skipped:
            self._keep(self._skipped)
        return self._moments

    def reports(self) -> PathTable:
        """By TTP link, and then by time."""
        table = np.concatenate(self._tables)
        return table.take(np.lexsort((table["time_s"], table["link"])))

    def _work_off(self) -> None:
        while self._batch:  # each moment then gets the memory of the sample before it
            self._take(self._batch.popleft())

    def _take(self, sample: Sample) -> None:
        if self._skipped and self._skipped.step != sample.step:
            self._keep(self._skipped)
        self._skipped = sample
        latest = self._moments[-1] if self._moments else self.start
        if latest.step != sample.step:
            self._step_start = latest
        if sample.time_s - latest.time_s >= 0.99 * self._least_gap_s:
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
            sample.discarded_frames,
            earlier.group_bytes + np.bincount(self.group_of_flow, delivered, len(earlier.group_bytes)),
            earlier.link_bytes + np.bincount(self._flows.links.of_flow, delivered)[self.links],
            earlier.round_trips + round_trips,
            None if sample.paused_s is None else sample.paused_s.ravel(),
        )
        self._moments.append(moment)
        self._skipped = None
        if len(self._moments) > self._most_moments:
            self._thin_moments()

    def _thin_moments(self) -> None:
        """The newest stays, since the next step's totals may start from it."""
        moments = self._moments
        odd = len(moments) % 2
        for earlier, later in zip(moments[odd::2], moments[odd + 1 :: 2], strict=True):
            later.queue_frames = np.maximum(earlier.queue_frames, later.queue_frames)
        self._moments = moments[:odd] + moments[odd + 1 :: 2]
        self._least_gap_s = self.interval_s = 2 * self.interval_s

    def _thin_reports(self) -> None:
        """Keeps a TTP link's last report of each interval. With too many TTP links for that, the newest."""
        table = self.reports()
        while len(table) > MOST_REPORTS // 2 and (table["link"][1:] == table["link"][:-1]).any():
            intervals = np.maximum(table["time_s"], 0) // self._report_interval_s
            table = table[np.append((np.diff(table["link"]) != 0) | (np.diff(intervals) != 0), True)]
            self._report_interval_s *= 1 + (len(table) > MOST_REPORTS // 2)
        self._tables = [table[np.argsort(table["time_s"])[-(MOST_REPORTS // 2) :]]]
