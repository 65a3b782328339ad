"""A job's recording, and the iteration time that the simulator predicts from it."""

import contextlib
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ttp_input.chakra import Node, read_trace, write_trace
from ttp_lab.errors import LiveError
from ttp_lab.results.result import Result
from ttp_lab.runner import targets
from ttp_lab.runner.launch.job import Job
from ttp_lab.runner.staging import drafting
from ttpoe.variables import TRACE_NAME

#: The first opens the links, which a job does only once.
_STEPS = 2


class Measured(NamedTuple):
    iterations: int
    iteration_s: float


@contextlib.contextmanager
def recording(job: Job) -> Iterator[Job]:
    """The job, with a draft to record in. Only a whole recording replaces the one in its folder."""
    if job.record is None:
        yield job
        return
    with drafting(job.record, lambda folder: folder.glob(TRACE_NAME.format("[0-9]*"))) as draft:
        yield replace(job, record=draft.path)
        draft.write(choose_iteration, draft.path, job.ranks)
    if draft.has_failed:
        raise LiveError(draft.errors[0])


def choose_iteration(folder: Path, ranks: int) -> None:
    """Gives all ranks the compute times of the one iteration whose slowest rank is most typical.

    In every iteration some rank is late, and the others wait. Each rank's own means would hide that.
    """
    files = _files(folder, ranks)
    each = list(map(_compute_us, files))
    slowest_us = {step: max(own[step] for own in each) for step in sorted(set.intersection(*map(set, each)))}
    if slowest_us:
        mean_us = statistics.fmean(slowest_us.values())
        step = min(slowest_us, key=lambda step: abs(slowest_us[step] - mean_us))
        for path, own in zip(files, each, strict=True):
            index = list(own).index(step)
            write_trace(
                path,
                [
                    n._replace(duration_us=(_durations_us(n) or [0] * len(own))[index])
                    for n in read_trace(path)
                ],
            )


def measured(folder: Path, ranks: int) -> Measured:
    facts = list(map(_facts, _files(folder, ranks)))
    if any(each["is_cut_short"] for each in facts):
        raise LiveError("an iteration made too many calls, so the trace holds only its beginning")
    mean_us = statistics.fmean(time_us for each in facts for time_us in each["times_us"])
    return Measured(len(facts[0]["steps"]), mean_us / 1e6)


def replay(folder: Path, options: Mapping[str, Any]) -> Result:
    result = targets.run(targets.prepare(folder, **{"steps": _STEPS, **options, "target": "sim"}))
    if result.errors:
        raise LiveError("; ".join(result.errors))
    return result


def _files(folder: Path, ranks: int) -> list[Path]:
    files = [folder / TRACE_NAME.format(rank) for rank in range(ranks)]
    for rank in (rank for rank, path in enumerate(files) if not path.exists()):
        raise LiveError(f'rank {rank} recorded nothing: it must use the back end "ttpoe", and end normally')
    return files


def _facts(path: Path) -> Mapping[str, Any]:
    return next(read_trace(path)).attributes


def _durations_us(node: Node) -> Any:
    return node.attributes.get("durations_us")


def _compute_us(path: Path) -> dict[int, int]:
    """Of each recorded iteration, by its step."""
    totals_us = map(sum, zip(*filter(None, map(_durations_us, read_trace(path))), strict=True))
    return dict(zip(_facts(path)["steps"], totals_us, strict=True))
