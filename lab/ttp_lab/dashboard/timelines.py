"""What each rank of a job did and when, thinned to what a screen can show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.dashboard.frames import packed
from ttp_lab.flows import PS_PER_S, Floats, Ints
from ttp_lab.jobs.graph import NONE, SEND, Graph
from ttp_lab.results import critical_path, jobs
from ttp_lab.results.result import Result

COMPUTE, RECEIVE = "compute", "receive"
MOST_JOBS, MOST_RANKS = 8, 128
#: Of one job. Its latest iterations are kept.
MOST_ITERATIONS, MOST_OPERATIONS, MOST_SPANS = 16, 500_000, 30_000
#: Gaps shorter than this share of the run's time are closed.
FINEST_SHARE = 1 / 4000


def timelines(result: Result, starts_s: Floats, lengths_s: Floats) -> Iterator[dict[str, Any]]:
    """`starts_s` and `lengths_s` are those of the steps."""
    for number, job in enumerate(result.scenario.jobs[:MOST_JOBS]):
        graph, every = job.program.graph, min(len(result.measured.turns), len(starts_s)) * job.iterations
        kept = range(every)[-min(max(MOST_OPERATIONS // len(graph), 1), MOST_ITERATIONS) :]
        if not kept:
            continue
        parts = [_spans(result, number, iteration) for iteration in kept]
        steps, ops, is_critical, times_s = map(np.concatenate, zip(*parts, strict=True))
        times_s[:, 1] = np.fmin(times_s[:, 1], (starts_s + lengths_s)[steps])
        times_s -= starts_s[steps, None]
        names, activities = _activities(graph)
        ranks = _chosen_ranks(
            len(job.hosts), graph.rank[ops[is_critical]], np.diff(times_s[is_critical])[:, 0]
        )
        keys = np.column_stack([steps, graph.rank[ops], activities[ops], is_critical])
        is_shown = np.isin(keys[:, 1], ranks) & (times_s[:, 1] > times_s[:, 0])
        keys, times_s = _merged(keys[is_shown], times_s[is_shown], FINEST_SHARE * float(lengths_s.sum()))
        yield {
            "job": job.name,
            "ranks": [[rank, result.scenario.topology.hosts[job.hosts[rank]]] for rank in ranks.tolist()],
            "all_ranks": len(job.hosts),
            "activities": names,
            "spans": packed(keys),
            "span_times_s": packed(times_s),
            "iterations": [
                each.to_json() | {"number": count, "start_s": each.start_s - float(starts_s[each.step])}
                for count, each in enumerate(result.jobs.get(job.name, []))
                if count in kept and each.start_s is not None
            ],
        }


def _spans(result: Result, job: int, iteration: int) -> tuple[Ints, Ints, NDArray[np.bool_], Floats]:
    """Each one's step, operation, whether it is critical, and times.

    An operation on the critical path has a second span, which leaves out its wait for a later rank.
    """
    placed, measured = result.scenario.jobs[job], result.measured
    step, count = divmod(iteration, placed.iterations)
    turns = measured.turns[step][job][count]
    begun_s, ended_s = jobs.times_s(turns, measured.turns_origins_ps[step])
    path = [] if np.isnan(ended_s).any() else list(critical_path.stretches(placed.program, turns))
    critical, lengths_ps, begun_by = np.array(path, np.int64).reshape(-1, 3).T
    ops = np.append(np.arange(len(begun_s)), critical)
    columns = (
        np.append(begun_s, begun_s[begun_by]),
        np.append(ended_s, begun_s[begun_by] + lengths_ps / PS_PER_S),
    )
    return np.full(len(ops), step), ops, np.arange(len(ops)) >= len(begun_s), np.column_stack(columns)


def _activities(graph: Graph) -> tuple[list[str], Ints]:
    """Their names, such as "compute" and "dp allreduce", and each operation's."""
    kinds, of_form = np.unique([*(form.kind for form in graph.forms), RECEIVE, COMPUTE], return_inverse=True)
    kind = of_form[graph.form]
    kind[np.isin(kind, np.flatnonzero(kinds == SEND.kind)) & (graph.member == 1)] = of_form[-2]
    labels = np.where(graph.form == NONE, 0, graph.label)
    codes, activities = np.unique(labels * len(kinds) + kind, return_inverse=True)
    pairs = [(graph.names[code // len(kinds)], str(kinds[code % len(kinds)])) for code in codes.tolist()]
    return [" ".join(dict.fromkeys(pair)) if pair[1] != COMPUTE else COMPUTE for pair in pairs], activities


def _chosen_ranks(count: int, ranks: Ints, critical_s: Floats) -> Ints:
    """Those that are on the critical path for longest, and then others from all over the job."""
    is_sample = np.arange(count) % -(-count // MOST_RANKS) == 0
    return np.sort(np.lexsort((~is_sample, -np.bincount(ranks, critical_s, count)))[:MOST_RANKS])


def _merged(keys: Ints, times_s: Floats, gap_s: float) -> tuple[Ints, Floats]:
    """Joins spans with the same keys where they nearly touch, and beyond that until few enough are left."""
    if not len(keys):
        return keys, times_s
    codes = np.ravel_multi_index(tuple(keys.T), keys.max(axis=0) + 1)
    order = np.lexsort((times_s[:, 0], codes))
    keys, times_s, is_first = keys[order], times_s[order], np.diff(codes[order], prepend=-1) != 0
    # With each key's times beyond those of the key before, one running maximum serves all.
    shifted_s = times_s + (np.cumsum(is_first) * 2 * (times_s.max() + gap_s))[:, None]
    gaps_s = shifted_s[:, 0] - np.append(0, np.maximum.accumulate(shifted_s[:-1, 1]))
    gaps_s[is_first] = np.inf
    if len(gaps_s) > MOST_SPANS:
        gap_s = max(gap_s, np.partition(gaps_s, -MOST_SPANS)[-MOST_SPANS])
    firsts = np.flatnonzero(is_first | (gaps_s > gap_s))
    return keys[firsts], np.column_stack([times_s[firsts, 0], np.maximum.reduceat(times_s[:, 1], firsts)])
