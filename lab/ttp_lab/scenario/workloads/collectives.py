"""The collectives of training. A rank starts a round when its last send is acknowledged and its last
receive has arrived, as after a blocking send-and-receive."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.dependencies import ACKED, RECEIVED, flow_event
from ttp_lab.flows import Flows, Ints, Merge, check_flow_count
from ttp_lab.scenario.workloads.stage import Stage

ELEMENT_BYTES = 4
ALGORITHMS = ("ring", "halving-doubling")


class _Round(NamedTuple):
    """Rank src[i] sends elements low[i] to high[i] of its array to rank dst[i]."""

    src: Ints
    dst: Ints
    low: Ints
    high: Ints
    merge: Merge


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
    if algorithm == "ring":
        check_flow_count(2 * ranks * (ranks - 1))
        rounds = [*_ring(ranks, elements, 0, Merge.ADD), *_ring(ranks, elements, 1, Merge.COPY)]
    else:
        rounds = list(_halving_doubling(ranks, elements))
    return _in_turn(rounds, _ranked(stage, shuffle), "allreduce", rendezvous)


def allgather(stage: Stage, size: int | None = None, shuffle: bool = True) -> Flows:
    """Every rank has one part of an array of `size` bytes, and ends with all of it, by a ring."""
    ranks = len(stage.hosts)
    check_flow_count(ranks * (ranks - 1))
    elements = _elements(size or stage.default_size(16_000_000), ranks)
    return _in_turn(_ring(ranks, elements, 0, Merge.COPY), _ranked(stage, shuffle), "allgather")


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


def _ring(ranks: int, elements: int, first_chunk: int, merge: Merge) -> Iterator[_Round]:
    """Each rank sends the chunk `first_chunk` places after its own, then passes on what it receives."""
    rank = np.arange(ranks)
    edges = np.arange(ranks + 1) * elements // ranks
    for turn in range(ranks - 1):
        chunk = (rank + first_chunk - turn) % ranks
        yield _Round(rank, (rank + 1) % ranks, edges[chunk], edges[chunk + 1], merge)


def _halving_doubling(ranks: int, elements: int) -> Iterator[_Round]:
    """Ranks beyond a power of two hand their arrays to others first, and get the sum back last."""
    core = 1 << ranks.bit_length() - 1
    rank, extra = np.arange(core), np.arange(core, ranks)
    whole = np.zeros_like(extra), np.full_like(extra, elements)
    edges = np.arange(core + 1) * elements // core
    distances = [core >> shift for shift in range(1, core.bit_length())]
    yield _Round(extra, extra - core, *whole, Merge.ADD)
    for distance in distances:
        first = (rank ^ distance) & -distance
        yield _Round(rank, rank ^ distance, edges[first], edges[first + distance], Merge.ADD)
    for distance in reversed(distances):
        first = rank & -distance
        yield _Round(rank, rank ^ distance, edges[first], edges[first + distance], Merge.COPY)
    yield _Round(extra - core, extra, *whole, Merge.COPY)


def _in_turn(rounds: Iterable[_Round], hosts: Ints, label: str, rendezvous: bool = False) -> Flows:
    """A flow waits for its sender to end the last round, and in a rendezvous for its receiver too."""
    last_sent, last_received = np.full(len(hosts), -1), np.full(len(hosts), -1)
    columns, waits, count = [], [], 0
    for src, dst, low, high, merge in rounds:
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
