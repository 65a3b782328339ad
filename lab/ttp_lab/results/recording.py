"""Time series of a run: queues, drops and delivered bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttp_lab.flows import Ints
from ttp_lab.results.measurements import Observer, Sample
from ttp_lab.results.path_records import PathTable
from ttp_lab.scenario.model import Scenario

SAMPLES_PER_IDEAL_STEP = 50


def sample_interval_s(scenario: Scenario) -> float:
    return scenario.expected_step_s / SAMPLES_PER_IDEAL_STEP


class Sampler(Observer):
    """Asks less often as a step outlasts its ideal, or a stall of seconds would make millions of samples."""

    def __init__(self, scenario: Scenario, interval_s: float | None = None) -> None:
        self.interval_s = self._shortest_s = interval_s or sample_interval_s(scenario)
        self._step, self._step_began_s = 0, 0.0

    def sample(self, sample: Sample) -> None:
        if sample.step != self._step:
            self._step, self._step_began_s = sample.step, sample.time_s
        so_far_s = sample.time_s - self._step_began_s
        self.interval_s = max(self._shortest_s, so_far_s / (2 * SAMPLES_PER_IDEAL_STEP))


class QueueRecorder(Sampler):
    """Keeps a row for each sample."""

    def __init__(self, scenario: Scenario, interval_s: float | None = None) -> None:
        super().__init__(scenario, interval_s)
        self.rows: list[dict[str, Any]] = []
        self._cables = scenario.topology.cables

    def sample(self, sample: Sample) -> None:
        super().sample(sample)
        index, end = np.unravel_index(sample.queue_frames.argmax(), sample.queue_frames.shape)
        cable, deepest = self._cables[index], int(sample.queue_frames[index, end])
        port = f"{cable.b}:{cable.b_port}" if end else f"{cable.a}:{cable.a_port}"
        self.rows.append(
            {
                "time_s": float(sample.time_s),
                "step": int(sample.step),
                "deepest_queue_frames": deepest,
                "deepest_port": port if deepest else "",
                "queued_frames": int(sample.queue_frames.sum()),
                "dropped_frames": int(sample.dropped_frames.sum() + sample.discarded_frames.sum()),
                "delivered_bytes": int(sample.delivered_bytes.sum()),
            }
        )


class Several(Observer):
    """Passes everything on to each of several observers, as often as the keenest asks."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers
        self.interval_s = self._keenest_s()
        self.wants_paths = any(each.wants_paths for each in observers)

    def stage(self, text: str) -> None:
        for observer in self._observers:
            observer.stage(text)

    def step_progress(self, step: int, elapsed_s: float, delivered_bytes: Ints) -> None:
        for observer in self._observers:
            observer.step_progress(step, elapsed_s, delivered_bytes)

    def sample(self, sample: Sample) -> None:
        for observer in self._observers:
            observer.sample(sample)
        self.interval_s = self._keenest_s()

    def paths(self, table: PathTable) -> None:
        for observer in self._observers:
            observer.paths(table)

    def _keenest_s(self) -> float | None:
        return min((each.interval_s for each in self._observers if each.interval_s), default=None)
