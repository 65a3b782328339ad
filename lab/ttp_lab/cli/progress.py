"""How far a run has come, and how long it will take."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import Progress

from ttp_lab.cli.terminal import progress_bar
from ttp_lab.flows import Ints
from ttp_lab.results.measurements import Observer, Sample
from ttp_lab.results.recording import Sampler
from ttp_lab.scenario.model import Scenario

#: In a whole live run that takes its ideal time.
_LIVE_SAMPLES = 50


class _RunProgress(Observer):
    def __init__(self, scenario: Scenario, bar: Progress, title: str) -> None:
        self._bar, self._title, self._steps = bar, title, scenario.steps
        self._counted = ~scenario.is_background
        self._step_bytes = max(int(scenario.flows.size_bytes[self._counted].sum()), 1)
        self._until_s = scenario.until_s or math.inf
        self._task = bar.add_task(f"{title}: setting up", total=scenario.steps)

    def stage(self, text: str) -> None:
        self._bar.update(self._task, description=f"{self._title}: {text}")

    def step_progress(self, step: int, elapsed_s: float, delivered_bytes: Ints) -> None:
        self.stage(f"step {step + 1} of {self._steps}")
        done = max(delivered_bytes[self._counted].sum() / self._step_bytes, elapsed_s / self._until_s)
        if step or done:  # until the first frames arrive, there is no rate to go by
            self._bar.update(self._task, completed=step + min(float(done), 1))


class _LiveProgress(Sampler):
    """A live target tells of its progress only in samples."""

    def __init__(self, scenario: Scenario, shown: Observer) -> None:
        super().__init__(scenario, scenario.expected_step_s * scenario.steps / _LIVE_SAMPLES)
        self._shown = shown

    def stage(self, text: str) -> None:
        self._shown.stage(text)

    def sample(self, sample: Sample) -> None:
        super().sample(sample)
        self._shown.step_progress(sample.step, sample.time_s - self._step_began_s, sample.delivered_bytes)


@contextmanager
def run_progress(scenario: Scenario, title: str) -> Iterator[Observer]:
    with progress_bar() as bar:
        shown = _RunProgress(scenario, bar, title)
        yield shown if scenario.target == "sim" else _LiveProgress(scenario, shown)
