"""One collective as a whole workload.

The plainest are flows, one for each message, whose real arrays live targets check. There a rank starts a
round when its last send is acknowledged and its last receive has arrived. All others are jobs.
"""

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.dependencies import ACKED, RECEIVED, flow_event
from ttp_lab.flows import Flows, Ints, Merge, check_flow_count
from ttp_lab.jobs.builder import Job
from ttp_lab.jobs.graph import Graph
from ttp_lab.scenario.workloads.stage import Stage
from ttp_lab.scenario.workloads.training import zipf_shares
from ttpoe.collectives import Schedule, even_edges, schedule

ELEMENT_BYTES = 4
#: Those that flows can follow.
FLOW_ALGORITHMS = {"allreduce": ("ring", "halving-doubling"), "allgather": ("ring",), "alltoall": ("direct",)}


def as_job(
    kind: str, stage: Stage, size: int | None = None, shuffle: bool | None = None, skew: float = 0
) -> Graph:
    """An all-to-all's `size` is for each pair, in the mean. With `skew`, some receivers get more."""
    stage.require(2)
    count, is_alltoall = len(stage.hosts), kind == "alltoall"
    size = size or (
        stage.default_size(64_000, count - 1)
        if is_alltoall
        else stage.default_size(16_000_000, 1 if kind in ("allgather", "reducescatter") else 2)
    )
    ranks = stage.rng.permutation(count) if (not is_alltoall if shuffle is None else shuffle) else None
    job, shares = Job(kind, count), zipf_shares(count, skew, stage.rng) if skew else None
    job.collective(kind, size * count if is_alltoall else size, ranks, shares=shares)
    return job.graph()


def allreduce(
    stage: Stage,
    size: int | None = None,
    algorithm: str = "ring",
    shuffle: bool = True,
    rendezvous: bool = False,
) -> Flows:
    """Every rank has an array of `size` bytes, and ends with the sum of them all."""
    ranks = len(stage.hosts)
    elements = _elements(size or stage.default_size(16_000_000, 2), ranks)
    check_flow_count(2 * ranks * (ranks - 1) * (algorithm == "ring"))
    return _in_turn(
        schedule("allreduce", algorithm, ranks), elements, _ranked(stage, shuffle), "allreduce", rendezvous
    )


def allgather(stage: Stage, size: int | None = None, shuffle: bool = True) -> Flows:
    """Every rank has one part of an array of `size` bytes, and ends with all of it, by a ring."""
    ranks = len(stage.hosts)
    check_flow_count(ranks * (ranks - 1))
    elements = _elements(size or stage.default_size(16_000_000), ranks)
    return _in_turn(schedule("allgather", "ring", ranks), elements, _ranked(stage, shuffle), "allgather")


def alltoall(
    stage: Stage, size: int | None = None, parallel: int | None = None, shuffle: bool = False
) -> Flows:
    """Every rank sends `size` bytes to every other: to all at once, or to `parallel` at a time."""
    hosts, ranks = _ranked(stage, shuffle), len(stage.hosts)
    check_flow_count(ranks * (ranks - 1))
    flow = np.arange(ranks * (ranks - 1))
    turn, rank = np.divmod(flow, ranks)
    ahead = min(parallel or ranks, ranks) * ranks
    return Flows.of(
        hosts[rank],
        hosts[(rank + turn + 1) % ranks],
        size or stage.default_size(64_000, ranks - 1),
        label="alltoall",
        wait_flow=flow[ahead:],
        wait_event=flow_event(flow[ahead:] - ahead, ACKED),
    )


def _ranked(stage: Stage, shuffle: bool) -> Ints:
    return stage.rng.permutation(stage.hosts) if shuffle else stage.hosts


def _elements(size_bytes: int, ranks: int) -> int:
    if size_bytes % ELEMENT_BYTES or size_bytes < ranks * ELEMENT_BYTES:
        raise InputError(
            f"the array holds 4-byte numbers, at least one for each of {ranks} ranks, "
            f"so it cannot have {size_bytes} bytes"
        )
    return size_bytes // ELEMENT_BYTES


def _in_turn(plan: Schedule, elements: int, hosts: Ints, label: str, rendezvous: bool = False) -> Flows:
    """A flow waits for its sender to end the last round, and in a rendezvous for its receiver too."""
    last_sent, last_received = np.full(len(hosts), -1), np.full(len(hosts), -1)
    columns, waits, count = [], [], 0
    edges = even_edges(elements, plan.parts)
    for src, dst, first, stop, reduces in plan.rounds:
        low, high, merge = edges[first], edges[stop], Merge.ADD if reduces else Merge.COPY
        flow = count + np.arange(len(src))
        for rank in (src, dst) if rendezvous else (src,):
            for last, kind in ((last_sent[rank], ACKED), (last_received[rank], RECEIVED)):
                waits.append(np.stack([flow, flow_event(last, kind)])[:, last >= 0])
        last_sent[src] = last_received[dst] = flow
        columns.append(np.stack([hosts[src], hosts[dst], low, high, np.full_like(src, merge)]))
        count += len(src)
    src, dst, low, high, merges = np.concatenate(columns, axis=1)
    wait_flow, wait_event = np.concatenate(waits, axis=1)
    return Flows.of(
        src,
        dst,
        (high - low) * ELEMENT_BYTES,
        label=label,
        merge=merges,
        offset_bytes=low * ELEMENT_BYTES,
        wait_flow=wait_flow,
        wait_event=wait_event,
    )
