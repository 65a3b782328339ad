"""How long each job's iterations took, and where the time went."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from ttp_input.errors import InputError, unknown
from ttp_lab.flows import PS_PER_S, Floats, Ints
from ttp_lab.jobs.graph import NONE, SEND
from ttp_lab.jobs.state import Turns
from ttp_lab.results import critical_path
from ttp_lab.results.measurements import Measurements
from ttp_lab.results.tables import Columns, json_value
from ttp_lab.scenario.model import Scenario

#: With more jobs that are only flows, the ideal of each is just that of its longest flow.
_MOST_IDEALS = 16
#: A run's figures, each with the field of an iteration that it is the mean of.
MEANS = {
    "iteration_s": "time_s",
    "compute_s": "compute_s",
    "exposed_communication_s": "exposed_communication_s",
    "iteration_over_ideal": "over_ideal",
}


@dataclass(frozen=True)
class Iteration:
    """For a job that is only flows, it is a step. A time is None if the iteration did not end."""

    step: int
    start_s: float | None
    time_s: float | None
    #: What it would take if communication took no time. A pipeline's bubbles and stragglers are in that.
    compute_s: float
    #: No routing could do better, even with the fabric to itself.
    ideal_s: float
    _find_path: Callable[[], dict[str, Any]] | None = field(default=None, repr=False, compare=False)

    @property
    def exposed_communication_s(self) -> float | None:
        return None if self.time_s is None else max(self.time_s - self.compute_s, 0.0)

    @property
    def over_ideal(self) -> float | None:
        return None if self.time_s is None else self.time_s / self.ideal_s

    @property
    def critical_path(self) -> dict[str, Any] | None:
        """Its `collectives` and its `cables`, each with the longest first."""
        return self._find_path() if self._find_path and self.time_s is not None else None

    def figures(self) -> dict[str, Any]:
        names = "step", "start_s", "time_s", "compute_s", "exposed_communication_s", "ideal_s", "over_ideal"
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> dict[str, Any]:
        return self.figures() | {"critical_path": self.critical_path}


def times_s(turns: Turns, origin_ps: int) -> tuple[Floats, Floats]:
    """When each operation began and ended, or NaN."""
    starts_s, ends_s = (
        np.where(turns[key] < 0, np.nan, (turns[key] - float(origin_ps)) / PS_PER_S)
        for key in ("start_ps", "end_ps")
    )
    return starts_s, ends_s


def iterations(scenario: Scenario, measured: Measurements) -> dict[str, list[Iteration]]:
    flows, number_of = scenario.flows, {job.name: number for number, job in enumerate(scenario.jobs)}
    ends = np.cumsum(np.bincount(flows.job, minlength=len(flows.jobs)))
    members = np.split(np.argsort(flows.job, kind="stable"), ends[:-1])
    waiting, awaited = flows.job[flows.wait_flow], flows.job[flows.wait_event // 2]
    dependent = set(np.unique(waiting[waiting != awaited]).tolist())
    found = {}
    for job, (name, own) in enumerate(zip(flows.jobs, members, strict=True)):
        if name in scenario.background:
            continue
        if name in number_of:
            found[name] = list(_of_graph(scenario, measured, number_of[name]))
        elif len(flows.jobs) == 1:
            found[name] = _of_flows(measured, own, scenario.ideal.step_s)
        elif len(flows.jobs) > _MOST_IDEALS or job in dependent:
            found[name] = _of_flows(measured, own, float(scenario.ideal.alone_s[own].max()))
        else:
            found[name] = _of_flows(measured, own, scenario.ideal_of(flows.only(flows.job == job)).step_s)
    return found


def _of_flows(measured: Measurements, own: Ints, ideal_s: float) -> list[Iteration]:
    first_s = np.fmin.reduce(measured.start_s[:, own], axis=1)
    spans = json_value(np.column_stack([first_s, measured.end_s[:, own].max(axis=1) - first_s]))
    return [Iteration(step, start_s, time_s, 0.0, ideal_s) for step, (start_s, time_s) in enumerate(spans)]


def _of_graph(scenario: Scenario, measured: Measurements, number: int) -> Iterator[Iteration]:
    job, ideal = scenario.jobs[number], scenario.job_ideals[number]
    for step, every in enumerate(measured.turns):
        for count, turns in enumerate(every[number]):
            starts_s, ends_s = times_s(turns, measured.turns_origins_ps[step])
            start_s, time_s = json_value([first_s := np.fmin.reduce(starts_s), ends_s.max() - first_s])
            find_path = cache(partial(critical_path.summary, scenario, job, turns, measured.bottlenecks))
            yield Iteration(
                step, start_s, time_s, job.compute_s(step, count), ideal.iteration_s(step, count), find_path
            )


def mean_iteration(own: Sequence[Iteration]) -> dict[str, float | None]:
    """Over the last step's iterations. If `until` stopped it, over those that ended."""
    ended = [each for each in own if each.step == own[-1].step and each.time_s is not None]
    return {
        key: statistics.fmean(getattr(each, name) for each in ended) if ended else None
        for key, name in MEANS.items()
    }


def mean_of_jobs(jobs: Mapping[str, Sequence[Iteration]]) -> dict[str, float | None]:
    """Each job counts once."""
    means = [mean_iteration(own) for own in jobs.values()]
    columns = {key: [each[key] for each in means] for key in MEANS}
    return {
        key: None if None in column else float(np.mean(np.array(column))) for key, column in columns.items()
    }


def timeline(scenario: Scenario, measured: Measurements, name: str, iteration: int) -> Columns:
    if name not in (names := [job.name for job in scenario.jobs]):
        raise InputError(unknown("job with a graph", name, names))
    job = scenario.jobs[number := names.index(name)]
    total = len(measured.turns) * job.iterations
    if not -total <= iteration < total:
        raise InputError(f"the job {name!r} has the iterations 0 to {total - 1}, not {iteration}")
    step, count = divmod(iteration % total, job.iterations)
    graph, turns = job.program.graph, measured.turns[step][number][count]
    start_s, end_s = times_s(turns, measured.turns_origins_ps[step])
    is_critical = np.zeros(len(graph), bool)
    for op, _, begun_by in () if np.isnan(end_s).any() else critical_path.stretches(job.program, turns):
        is_critical[[op, begun_by]] = True
    kinds = np.array([*(form.kind for form in graph.forms), "compute"], dtype=object)[graph.form]
    kinds[(kinds == SEND.kind) & (graph.member == 1)] = "receive"
    texts = np.array([*graph.names, "compute"], dtype=object)
    return {
        "job": np.full(len(graph), name, dtype=object),
        "step": np.full(len(graph), step),
        "rank": graph.rank,
        "host": np.array(scenario.topology.hosts, dtype=object)[job.hosts[graph.rank]],
        "name": texts[graph.name],
        "label": texts[np.where(graph.form == NONE, NONE, graph.label)],
        "kind": kinds,
        "start_s": start_s,
        "end_s": end_s,
        "critical": is_critical,
    }
