from collections import defaultdict, deque

import numpy as np
import pytest

from ttpoe.collectives import ALGORITHMS, alltoall_steps, even_edges, steps


def play(programs, inputs, outputs):
    """Run each rank's steps, with a queue for each pair. Gives the elements that each rank sent."""
    queues, sent = defaultdict(deque), [0] * len(programs)

    def run(rank):
        for step in programs[rank]:
            for peer, low, high in step.sends:
                queues[rank, peer].append(inputs[rank][low:high].copy())
                sent[rank] += high - low
                overlaps = any(low < other.high and other.low < high for other in step.receives)
                assert inputs is not outputs or not overlaps
            for peer, low, high in step.receives:
                while not queues[peer, rank]:
                    yield True
                part = queues[peer, rank].popleft()
                assert len(part) == high - low
                outputs[rank][low:high] = part + outputs[rank][low:high] * step.reduces

    running = [run(rank) for rank in range(len(programs))]
    for _ in range(100):
        running = [each for each in running if next(each, False)]
    assert not running and not any(queues.values())
    return sent


IN_PLACE = [
    (kind, each) for kind, algorithms in ALGORITHMS.items() for each in algorithms if kind != "alltoall"
]


@pytest.mark.parametrize(("kind", "algorithm"), IN_PLACE)
@pytest.mark.parametrize(("ranks", "local"), [(1, 1), (2, 2), (5, 1), (6, 3), (8, 2)])
@pytest.mark.parametrize("size", [3, 50])
def test_every_rank_ends_with_what_the_collective_promises(kind, algorithm, ranks, local, size):
    before = np.random.default_rng(1).integers(1000, size=(ranks, size))
    after, root, edges = before.copy(), ranks // 2, even_edges(size, ranks)
    play([steps(kind, algorithm, ranks, rank, size, root, local) for rank in range(ranks)], after, after)
    owner = np.repeat(np.arange(ranks), np.diff(edges))
    wanted = {"allgather": before[owner, range(size)], "broadcast": before[root]}
    wanted |= {"gather": wanted["allgather"], "scatter": before[root]}
    for rank in [root] if kind in ("reduce", "gather") else range(ranks):
        part = owner == rank if kind in ("reducescatter", "scatter") else slice(None)
        assert (after[rank][part] == wanted.get(kind, before.sum(axis=0))[part]).all()


@pytest.mark.parametrize("algorithm", ["ring", "halving-doubling", "hierarchical", "direct"])
def test_an_allreduce_sends_the_least_that_it_can(algorithm):
    arrays = np.ones((8, 64), int)
    programs = [steps("allreduce", algorithm, 8, rank, 64, local=4) for rank in range(8)]
    assert play(programs, arrays, arrays) == [2 * 64 * 7 // 8] * 8


def test_an_allgather_takes_parts_of_unequal_sizes():
    sizes = [3, 0, 1, 5]
    whole = np.repeat(np.arange(1, 5), sizes)
    arrays = np.array([whole * (whole == rank + 1) for rank in range(4)])
    play([steps("allgather", "ring", 4, rank, sizes) for rank in range(4)], arrays, arrays)
    assert (arrays == whole).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS["alltoall"])
def test_an_alltoall_moves_uneven_parts(algorithm):
    counts = np.random.default_rng(2).integers(4, size=(5, 5)) * (1 - np.eye(5, dtype=int))
    inputs = [np.repeat(10 * rank + np.arange(5), counts[rank]) for rank in range(5)]
    outputs = [np.zeros(counts[:, rank].sum(), int) for rank in range(5)]
    play(
        [alltoall_steps(algorithm, r, counts[r].tolist(), counts[:, r].tolist()) for r in range(5)],
        inputs,
        outputs,
    )
    for rank in range(5):
        assert (outputs[rank] == np.repeat(10 * np.arange(5) + rank, counts[:, rank])).all()
