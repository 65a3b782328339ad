"""The step loop of every target: which step comes next, when, with which faults, and what came of each.

A target runs the steps that `Steps` gives it, in virtual time or in real time, and records each outcome.
Times are picoseconds on the target's own clock.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttp_lab.faults import Fault
from ttp_lab.flows import PS_PER_S, Floats, Ints
from ttp_lab.jobs.state import Turns
from ttp_lab.results.measurements import Distribution, Measurements
from ttp_lab.scenario.model import Scenario


class NextStep(NamedTuple):
    number: int
    #: The end of the pause before it. 0 for the first.
    earliest_ps: int
    #: `until` stopped the step before, so the TTP links must be opened again.
    follows_stop: bool
    faults: list[Fault]


class StepOutcome(NamedTuple):
    """For each flow. A time is NaN if the flow never started or never ended."""

    start_ps: Floats
    end_ps: Floats
    delivered_bytes: Ints
    longest_stall_ps: Ints | Floats
    round_trips: Mapping[str, Distribution]
    #: For the flow of a job's graph, how long it had messages under way. NaN for other flows.
    busy_ps: Floats | float = np.nan
    #: For each of the scenario's `jobs`.
    turns: Sequence[Turns] = ()
    #: What their times count from.
    turns_origin_ps: int = 0


class Steps:
    """The run ends after its last step, or as soon as it has `errors`."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._outcomes: list[StepOutcome] = []
        self._earliest_ps = 0
        self.stops_ps: dict[int, int] = {}
        self.errors: list[str] = []

    def __iter__(self) -> Iterator[NextStep]:
        for number in range(self._scenario.steps):
            if self.errors:
                return
            faults = [fault for fault in self._scenario.faults if fault.step == number]
            yield NextStep(number, self._earliest_ps, number - 1 in self.stops_ps, faults)

    def record(self, outcome: StepOutcome, errors: Iterable[str], over_ps: int, was_stopped: bool) -> None:
        """`over_ps` is when the step's last flow ended, or when it was stopped."""
        if was_stopped:
            self.stops_ps[len(self._outcomes)] = over_ps
        self._outcomes.append(outcome)
        self.errors += errors
        self._earliest_ps = over_ps + round(self._scenario.pause_s * PS_PER_S)

    def measurements(self, origin_ps: int, **others: Any) -> Measurements:
        """With times counted from `origin_ps`. `others` are the fields that are not about single steps."""
        shape = self._scenario.steps, len(self._scenario.flows)
        start_ps, end_ps, busy_ps = np.full((3, *shape), np.nan)
        delivered_bytes, longest_stall_ps = np.zeros(shape, np.int64), np.zeros(shape)
        for step, outcome in enumerate(self._outcomes):
            start_ps[step], end_ps[step], delivered_bytes[step], longest_stall_ps[step] = outcome[:4]
            busy_ps[step] = outcome.busy_ps
        return Measurements(
            start_s=(start_ps - origin_ps) / PS_PER_S,
            end_s=(end_ps - origin_ps) / PS_PER_S,
            delivered_bytes=delivered_bytes,
            longest_stall_s=longest_stall_ps / PS_PER_S,
            busy_s=busy_ps / PS_PER_S,
            turns=[outcome.turns for outcome in self._outcomes],
            turns_origins_ps=[origin_ps - outcome.turns_origin_ps for outcome in self._outcomes],
            round_trips=[outcome.round_trips for outcome in self._outcomes],
            stops_s={step: (at_ps - origin_ps) / PS_PER_S for step, at_ps in self.stops_ps.items()},
            **others,
        )
