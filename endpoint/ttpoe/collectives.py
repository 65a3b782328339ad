"""The algorithms of collectives: who sends which part of an array to whom, round by round.

`schedule` describes all ranks at once, for simulated jobs. `steps` is one rank's share of the same, for a
program that moves real bytes. Ranks count from 0 within their group.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

#: The algorithms of each kind of collective. The first is its usual one.
ALGORITHMS = {
    "allreduce": ("ring", "halving-doubling", "tree", "hierarchical", "direct"),
    "reducescatter": ("ring", "halving-doubling", "hierarchical", "direct"),
    "allgather": ("ring", "halving-doubling", "hierarchical", "direct"),
    "broadcast": ("ring", "tree", "direct"),
    "reduce": ("ring", "tree", "direct"),
    "scatter": ("direct",),
    "gather": ("direct",),
    "alltoall": ("direct", "pairwise"),
}


class Round(NamedTuple):
    """Rank src[i] sends the parts from first[i] up to stop[i] to rank dst[i]."""

    src: Ints
    dst: Ints
    first: Ints
    stop: Ints
    #: The receiver combines them with its own parts of those numbers. Otherwise it overwrites those.
    reduces: bool


class Schedule(NamedTuple):
    #: Into how many the array is cut. Where each rank has a part of its own, that is the part of its number.
    parts: int
    #: They are made as they are read, since a ring of n ranks has 2 n (n - 1) messages.
    rounds: Iterator[Round]


class Message(NamedTuple):
    """The elements from `low` up to `high` of this rank's array, to or from a peer."""

    peer: int
    low: int
    high: int


class Step(NamedTuple):
    """A rank starts all of a step's messages at once, and takes the next step when all are through.

    A rank's n-th message to a peer is that peer's n-th from it. No step receives what it also sends.
    """

    sends: tuple[Message, ...]
    receives: tuple[Message, ...]
    reduces: bool


def schedule(kind: str, algorithm: str, ranks: int, root: int = 0, local: int = 1) -> Schedule:
    """For `hierarchical`, each run of `local` ranks shares a server.

    In an all-to-all, a part's number is its receiver's, and each sender has an array of its own.
    """
    if algorithm not in ALGORITHMS.get(kind, ()):
        raise ValueError(f"there is no {kind} by the algorithm {algorithm!r}")
    if not 0 <= root < ranks or local < 1 or ranks % local:
        raise ValueError(f"{ranks} ranks can't have the root {root} and {local} ranks in each server")
    if algorithm == "tree" or (algorithm == "direct" and kind in ("broadcast", "reduce")):
        spreading = list(_tree(ranks, root)) if algorithm == "tree" else [_star(ranks, root, is_whole=True)]
        gathering = [_backwards(each, reduces=True) for each in reversed(spreading)]
        return Schedule(1, iter(gathering * (kind != "broadcast") + spreading * (kind != "reduce")))
    core = 1 << ranks.bit_length() - 1
    if algorithm == "halving-doubling" and kind == "allreduce":
        return Schedule(core, _folded_halving_doubling(ranks, core))
    if algorithm == "halving-doubling" and core != ranks:
        algorithm = "ring"  # the ranks' own parts don't halve
    return Schedule(ranks, _in_parts(kind, algorithm, ranks, root, local))


def steps(
    kind: str, algorithm: str, ranks: int, rank: int, size: int | Sequence[int], root: int = 0, local: int = 1
) -> list[Step]:
    """Of any collective but an all-to-all, in place in one array. Empty messages are left out.

    `size` counts the elements of the whole array or, where each rank has a part of its own, of each part.
    """
    if kind == "alltoall":
        raise ValueError("an all-to-all has two arrays; use alltoall_steps")
    parts, rounds = schedule(kind, algorithm, ranks, root, local)
    edges = even_edges(size, parts) if isinstance(size, int) else _edges(size, parts)

    def messages(each: Round, own: Ints, peers: Ints) -> tuple[Message, ...]:
        chosen = np.flatnonzero((own == rank) & (edges[each.first] < edges[each.stop]))
        columns = peers[chosen], edges[each.first[chosen]], edges[each.stop[chosen]]
        return tuple(map(Message, *(column.tolist() for column in columns)))

    every = (Step(messages(r, r.src, r.dst), messages(r, r.dst, r.src), r.reduces) for r in rounds)
    return [step for step in every if step.sends or step.receives]


def alltoall_steps(algorithm: str, rank: int, sent: Sequence[int], received: Sequence[int]) -> list[Step]:
    """`sent` and `received` count the elements for and from each rank. A rank copies its own part itself.

    Sends are from the input array, and receives into the output array.
    """

    def messages(peers: Ints, counts: Sequence[int]) -> tuple[Message, ...]:
        edges = _edges(counts, len(sent)).tolist()
        return tuple(Message(peer, edges[peer], edges[peer + 1]) for peer in peers.tolist() if counts[peer])

    every = (
        Step(messages(r.dst[r.src == rank], sent), messages(r.src[r.dst == rank], received), False)
        for r in schedule("alltoall", algorithm, len(sent)).rounds
    )
    return [step for step in every if step.sends or step.receives]


def even_edges(elements: int, parts: int) -> Ints:
    """Part p has the elements from edges[p] up to edges[p + 1]."""
    return np.arange(parts + 1) * elements // parts


def _edges(sizes: Sequence[int], parts: int) -> Ints:
    if len(sizes) != parts:
        raise ValueError(f"the array has {parts} parts, not {len(sizes)}")
    return np.array([0, *itertools.accumulate(sizes)], np.int64)


def _in_parts(kind: str, algorithm: str, ranks: int, root: int, local: int) -> Iterator[Round]:
    if kind == "alltoall":
        rank = np.arange(ranks)
        peers = ((rank + turn) % ranks for turn in range(1, ranks))
        pairwise = (Round(rank, peer, peer, peer + 1, False) for peer in peers)
        yield from pairwise if algorithm == "pairwise" else [_direct(ranks, reduces=False, of_sender=False)]
        return
    # A ring all-reduce leaves each rank the sum of the part after its own, so it first sends its own.
    shift = int(kind == "allreduce" and algorithm == "ring")
    if kind in ("broadcast", "scatter"):
        yield _star(ranks, root, is_whole=False)
    if kind in ("allreduce", "reducescatter", "reduce"):
        yield from _scattering(algorithm, ranks, local, shift)
    if kind in ("allreduce", "allgather", "broadcast"):
        yield from _gathering(algorithm, ranks, local, shift)
    if kind in ("reduce", "gather"):
        yield _backwards(_star(ranks, root, is_whole=False), reduces=False)


def _scattering(algorithm: str, ranks: int, local: int, shift: int) -> Iterator[Round]:
    """A reduce-scatter."""
    if algorithm == "direct":
        yield _direct(ranks, reduces=True, of_sender=False)
    elif algorithm == "halving-doubling":
        yield from _halving(ranks)
    elif algorithm == "hierarchical":
        yield from _rings_in_servers(ranks, local, -1, reduces=True)
        yield from _rings(ranks, local, -1, reduces=True)
    else:
        yield from _rings(ranks, 1, shift - 1, reduces=True)


def _gathering(algorithm: str, ranks: int, local: int, shift: int) -> Iterator[Round]:
    """An all-gather."""
    if algorithm == "direct":
        yield _direct(ranks, reduces=False, of_sender=True)
    elif algorithm == "halving-doubling":
        yield from _doubling(ranks)
    elif algorithm == "hierarchical":
        yield from _rings(ranks, local, 0, reduces=False)
        yield from _rings_in_servers(ranks, local, 0, reduces=False)
    else:
        yield from _rings(ranks, 1, shift, reduces=False)


def _rings(ranks: int, stride: int, shift: int, reduces: bool) -> Iterator[Round]:
    """Ranks `stride` apart form a ring. Each sends the part `shift` places on, then what it received."""
    rank = np.arange(ranks)
    following = (rank + stride) % ranks
    for turn in range(ranks // stride - 1):
        part = (rank + (shift - turn) * stride) % ranks
        yield Round(rank, following, part, part + 1, reduces)


def _rings_in_servers(ranks: int, local: int, shift: int, reduces: bool) -> Iterator[Round]:
    """Each server is a ring, in which a rank stands for all that have its place in a server."""
    if local == 1:
        return
    rank, others = np.divmod(np.arange(ranks * (ranks // local)), ranks // local)
    following = rank - rank % local + (rank + 1) % local
    for turn in range(local - 1):
        part = others * local + (rank + shift - turn) % local
        yield Round(rank, following, part, part + 1, reduces)


def _direct(ranks: int, reduces: bool, of_sender: bool) -> Round:
    """Everyone sends to everyone, beginning with the next rank, so that no receiver comes first for all."""
    turn, src = np.divmod(np.arange(ranks * (ranks - 1)), ranks)
    dst = (src + turn + 1) % ranks
    part = src if of_sender else dst
    return Round(src, dst, part, part + 1, reduces)


def _star(ranks: int, root: int, is_whole: bool) -> Round:
    dst = (root + np.arange(1, ranks)) % ranks
    part = np.zeros_like(dst) if is_whole else dst
    return Round(np.full_like(dst, root), dst, part, part + 1, False)


def _tree(ranks: int, root: int) -> Iterator[Round]:
    """A binomial tree: in each round, all who have the array pass it to as many more."""
    for level in reversed(range((ranks - 1).bit_length())):
        src = np.arange(0, ranks - (1 << level), 2 << level)
        dst = src + (1 << level)
        yield Round((src + root) % ranks, (dst + root) % ranks, np.zeros_like(src), np.ones_like(src), False)


def _backwards(forwards: Round, reduces: bool) -> Round:
    return Round(forwards.dst, forwards.src, forwards.first, forwards.stop, reduces)


def _halving(ranks: int) -> Iterator[Round]:
    rank = np.arange(ranks)
    for distance in (ranks >> level for level in range(1, ranks.bit_length())):
        first = (rank ^ distance) & -distance
        yield Round(rank, rank ^ distance, first, first + distance, True)


def _doubling(ranks: int) -> Iterator[Round]:
    rank = np.arange(ranks)
    for distance in (1 << level for level in range(ranks.bit_length() - 1)):
        yield Round(rank, rank ^ distance, rank & -distance, (rank & -distance) + distance, False)


def _folded_halving_doubling(ranks: int, core: int) -> Iterator[Round]:
    """Ranks beyond a power of two hand their arrays to others first, and get the sum back last."""
    extra = np.arange(core, ranks)
    handing = Round(extra, extra - core, np.zeros_like(extra), np.full_like(extra, core), True)
    yield handing
    yield from _halving(core)
    yield from _doubling(core)
    yield _backwards(handing, reduces=False)
