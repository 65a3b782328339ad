"""Every combination of some settings, over several seeds, and the spread of their results."""

from __future__ import annotations

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ttp_input.errors import InputError
from ttp_lab.results.jobs import mean_iteration
from ttp_lab.results.result import Result
from ttp_lab.results.tables import Row, json_value
from ttp_lab.runner import targets
from ttp_lab.scenario.model import Scenario, check_length
from ttp_lab.scenario.prepare import Description, Source, prepare_described, read_workload
from ttp_lab.scenario.stacks import STACKS

MAX_RUNS = 100_000


class Point(NamedTuple):
    """One run of a grid."""

    workload: Source
    fixed: Mapping[str, Any]
    varied: Mapping[str, Any]
    seed: int
    #: Shared by the grid's points, so that a large file is read once.
    read: Callable[[Source], Description]

    def scenario(self) -> Scenario:
        options = {"workload": self.workload, **self.fixed, **self.varied, "seed": self.seed}
        return prepare_described(self.read(options.pop("workload")), options, targets.fit)

    @property
    def title(self) -> str:
        return " ".join(f"{key}={value}" for key, value in {**self.varied, "seed": self.seed}.items())

    def row(self, figures: Row) -> dict[str, Any]:
        """What was varied, and then the run's figures."""
        return dict(json_value({**self.varied, "seed": self.seed, **figures}))


def figures_of(result: Result) -> dict[str, Any]:
    """The result's summary, and each job's and each label's figures if there are several."""
    labels = result.labels() if len(result.scenario.flows.labels) > 1 else {}
    jobs = {
        f"{job.name}_{figure}": value
        for job in (result.scenario.jobs if len(result.jobs) > 1 else ())
        for figure, value in mean_iteration(result.jobs[job.name]).items()
    }
    return (
        result.summary()
        | jobs
        | {
            f"{label}_{figure}": getattr(score, figure)
            for label, score in labels.items()
            for figure in ("goodput_bps", "total_goodput_bps", "p99_round_trip_s")
        }
    )


def points(
    workload: Source, vary: Mapping[str, Sequence[Any]], seeds: Sequence[int], fixed: Mapping[str, Any]
) -> list[Point]:
    """Seed by seed, so that a grid which is cut short has each combination equally often."""
    if "seed" in vary or "seed" in fixed:
        raise InputError("seeds are varied by --seeds and --seed")
    if [str(name).lower() for name in vary.get("stack", ())] == ["all"]:
        vary = {**vary, "stack": list(STACKS)}
    for key, values in {**vary, "seeds": seeds}.items():
        if isinstance(values, str) or not values:
            raise InputError(f"{key} needs a list of one value or more")
        if fixed.get(key) is not None:
            raise InputError(f"{key} is both fixed and varied")
    if (runs := len(seeds) * math.prod(map(len, vary.values()))) > MAX_RUNS:
        raise InputError(f"that makes {runs:,} runs; the limit is {MAX_RUNS:,}")
    workload, read = (
        tuple(workload) if isinstance(workload, list) else workload,
        functools.cache(read_workload),
    )
    combinations = list(itertools.product(*map(dict.fromkeys, vary.values())))
    return [
        Point(workload, fixed, dict(zip(vary, values, strict=True)), seed, read)
        for seed in dict.fromkeys(seeds)
        for values in combinations
    ]


def check(grid: Sequence[Point]) -> None:
    """Refuse a bad combination before the first run, not after the good ones."""
    for point in grid:
        if point.seed == grid[0].seed:
            check_length(point.scenario())


def compare(
    workload: Source, vary: Mapping[str, Sequence[Any]], seeds: Iterable[int] = (1, 2, 3), **fixed: Any
) -> list[dict[str, Any]]:
    """Run every combination of `vary` with every seed, in this process. Gives a row for each run."""
    grid = points(workload, vary, list(seeds), fixed)
    check(grid)
    return [point.row(figures_of(targets.run(point.scenario()))) for point in grid]


def grouped(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def spread(rows: Sequence[Row], keys: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each combination of `keys`: every figure's mean, least, greatest and standard deviation.

    A figure that one seed lacks is None, since a mean of the runs that finished would flatter.
    """
    figures = [
        key for key in dict.fromkeys(k for row in rows for k in row) if key not in (*keys, "seed", "error")
    ]
    table = []
    for values, group in grouped(rows, keys).items():
        row = dict(zip(keys, values, strict=True))
        row |= {"runs": len(group), "failed": sum(bool(run["error"]) for run in group)}
        for figure in figures:
            found = [run[figure] for run in group if run.get(figure) is not None]
            is_whole = len(found) == len(group)
            row[figure] = statistics.fmean(found) if is_whole else None
            row[f"{figure}_min"] = min(found) if is_whole else None
            row[f"{figure}_max"] = max(found) if is_whole else None
            row[f"{figure}_sd"] = statistics.stdev(found) if is_whole and len(found) > 1 else None
        table.append(row)
    return table
