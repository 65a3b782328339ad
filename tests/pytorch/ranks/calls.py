"""Every rank can make every rank's input from its seed, and so knows what each call must give."""

import functools
import itertools
import random

import pytest
import torch
from torch import distributed as dist
from torch.distributed import ReduceOp

from tests.pytorch.ranks.common import world
from tests.pytorch.worlds import outcome
from ttpoe.torch import running
from ttpoe.torch.exchange import SMALL_BYTES

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FOLDS = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
#: In float32 elements: none, fewer than ranks, either side of a small transfer, and many segments.
COUNTS = [0, 1, 7, SMALL_BYTES // 4, SMALL_BYTES // 4 + 1, 100_003]


def made(seed, count, dtype=torch.float32):
    """Small whole numbers, so that sums and products are exact in any order."""
    return torch.randint(0, 3, (count,), generator=torch.Generator().manual_seed(seed)).to(dtype)


def strided(tensor):
    spread = torch.zeros(len(tensor), 2, dtype=tensor.dtype)[:, 1]
    return spread.copy_(tensor)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def each_size_and_layout():
    return itertools.product(COUNTS, (torch.clone, strided))


def reductions(rank, size, group=None):
    for dtype, (op, fold) in itertools.product([*FLOATS, *INTEGERS, torch.bool], FOLDS.items()):
        if not (dtype in FLOATS and "bitwise" in fold.__name__):
            dist.all_reduce(tensor := made(rank, 50, dtype), op, group)
            same(tensor, functools.reduce(fold, [made(other, 50, dtype) for other in range(size)]))


def averages_and_weighted_sums(rank, size):
    for count, dtype in itertools.product((5, 100_003), (torch.float32, torch.bfloat16, torch.int32)):
        total = sum(made(other, count * size, dtype) for other in range(size))
        mean = total / size if dtype.is_floating_point else total // size
        cases = [(ReduceOp.AVG, mean), (dist._make_nccl_premul_sum(0.5), total / 2)]
        for op, expected in cases[: 1 + dtype.is_floating_point]:
            given, part = made(rank, count * size, dtype), torch.empty(count, dtype=dtype)
            dist.reduce_scatter_single(part, given, op)
            same(part, expected.chunk(size)[rank])
            dist.all_reduce(given, op)
            same(given, expected)


def all_reduce(rank, size):
    for count, laid_out in each_size_and_layout():
        dist.all_reduce(tensor := laid_out(made(rank, count)))
        same(tensor, sum(made(other, count) for other in range(size)))


def every_rank_gets_the_same_bits(rank, size):
    for count in (1000, 100_003):
        dist.all_reduce(tensor := torch.randn(count, generator=torch.Generator().manual_seed(rank)))
        dist.broadcast(first := tensor.clone(), 0)
        same(tensor, first)


def broadcast_and_reduce(rank, size):
    for number, (count, laid_out) in enumerate(each_size_and_layout()):
        root = number % size
        dist.broadcast(tensor := laid_out(made(rank, count)), root)
        same(tensor, made(root, count))
        dist.reduce(tensor := laid_out(made(rank, count)), root)
        same(tensor, sum(made(other, count) for other in range(size)) if rank == root else made(rank, count))


def all_gather(rank, size):
    for count, laid_out in each_size_and_layout():
        dist.all_gather_single(whole := laid_out(torch.ones(size * count)), laid_out(made(rank, count)))
        same(whole, torch.cat([made(other, count) for other in range(size)]))
        parts = [laid_out(torch.ones(count * other)) for other in range(size)]
        dist.all_gather(parts, made(rank, count * rank))
        same(parts, [made(other, count * other) for other in range(size)])


def reduce_scatter(rank, size):
    for count, laid_out in each_size_and_layout():
        given = laid_out(made(rank, count * size))
        dist.reduce_scatter_single(part := laid_out(torch.ones(count)), given)
        same(part, sum(made(other, count * size) for other in range(size))[rank * count :][:count])
        same(given, made(rank, count * size))
        dist.reduce_scatter(part := torch.ones(count * rank), [made(rank, count * to) for to in range(size)])
        same(part, sum(made(other, count * rank) for other in range(size)))


def gather_and_scatter(rank, size):
    for number, (count, laid_out) in enumerate(each_size_and_layout()):
        root, every = number % size, [made(other, count) for other in range(size)]
        parts = [laid_out(torch.ones(count)) for _ in range(size)] if rank == root else None
        dist.gather(laid_out(every[rank]), parts, root)
        same(parts or every, every)
        dist.scatter(own := laid_out(torch.ones(count)), parts, root)
        same(own, every[rank])


def all_to_all(rank, size):
    for count, laid_out in each_size_and_layout():
        sent = [made(rank * size + to, count * ((rank + 2 * to) % 3)) for to in range(size)]
        expected = [made(other * size + rank, count * ((other + 2 * rank) % 3)) for other in range(size)]
        dist.all_to_all(parts := [laid_out(torch.ones_like(each)) for each in expected], sent)
        same(parts, expected)
        whole = laid_out(torch.ones_like(torch.cat(expected)))
        dist.all_to_all_single(whole, torch.cat(sent), [*map(len, expected)], [*map(len, sent)])
        same(whole, torch.cat(expected))
    dist.all_to_all_single(both := made(rank, size * 9000), both)
    same(both, torch.cat([made(other, size * 9000).chunk(size)[rank] for other in range(size)]))


def unusual_tensors(rank, size):
    weight = torch.nn.Parameter(torch.ones(3, 4).t())
    with torch.inference_mode():
        inferred = torch.ones(3, 4).t()
    for tensor in (weight, inferred, torch.tensor(1.0), torch.ones(3, dtype=torch.complex64)):
        dist.all_reduce(tensor)
        assert (tensor == size).all()
    assert weight._version == 0
    weight.untyped_storage().resize_(0)
    dist.broadcast(tiny := made(rank, 9, torch.float8_e4m3fn), 0)
    same(tiny.float(), made(0, 9))
    dist.all_reduce(sparse := made(rank, 20).to_sparse())
    same(sparse.to_dense(), sum(made(other, 20) for other in range(size)))
    dist.all_gather_object(objects := [None] * size, {"rank": "r" * rank})
    assert objects == [{"rank": "r" * other} for other in range(size)]


def sends_match_by_tag_and_then_in_order(rank, size):
    if size == 1:
        return
    after, before, messages = (rank + 1) % size, (rank - 1) % size, list(enumerate(COUNTS * 2))
    works = [
        dist.isend(strided(made(seed, count)), after, tag=seed % len(COUNTS)) for seed, count in messages
    ]
    for seed, count in sorted(messages, key=lambda message: -message[1]):
        source, tensor = before if seed % 2 else None, strided(torch.ones(count))
        assert dist.recv(tensor, source, tag=seed % len(COUNTS)) == before
        same(tensor, made(seed, count))
    assert all(work.wait() and work.is_completed() for work in works)


def groups_run_beside_each_other(rank, size):
    """Each rank starts its groups' calls in an order of its own."""
    members = [list(range(size)), list(range(0, size, 2)), list(range(size))[-2:]]
    groups = [(dist.new_group(ranks), ranks) for ranks in members]
    own = [(group, ranks) for group, ranks in groups if rank in ranks]
    random.Random(rank).shuffle(own)
    tensors = [(made(rank, count), group, ranks) for group, ranks in own for count in COUNTS]
    works = [dist.all_reduce(tensor, group=group, async_op=True) for tensor, group, _ in tensors]
    for work, (tensor, _, ranks) in zip(works, tensors, strict=True):
        same(work.get_future().wait(), [sum(made(other, len(tensor)) for other in ranks)])
    for group, _ in own:
        dist.destroy_process_group(group)


def a_callback_may_wait_for_a_further_collective(rank, size):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    same(
        dist.all_reduce(torch.ones(3), async_op=True).get_future().then(again).wait(), torch.ones(3) * size**2
    )


def bad_arguments_are_refused_and_the_group_goes_on(rank, size):
    refused = {
        "cannot use ReduceOp.BAND with torch.float32": lambda: dist.all_reduce(torch.ones(1), ReduceOp.BAND),
        "dense CPU tensors": lambda: dist.all_reduce(torch.ones(1, device="meta")),
        "has 2 elements, but this": lambda: dist.all_gather_single(torch.ones(size), torch.ones(2)),
        "needs as many outputs": lambda: dist.all_gather([torch.ones(1)] * (size + 1), torch.ones(1)),
        "different dtypes": lambda: dist.reduce_scatter_single(torch.ones(1), torch.ones(size).double()),
        "rows don't split": lambda: dist.all_to_all_single(torch.ones(size), torch.ones(size), [2] * size),
        "no rank 99": lambda: dist.broadcast(torch.ones(1), 99),
        "to itself": lambda: dist.isend(torch.ones(1), rank),
    }
    for cause, call in refused.items():
        with pytest.raises(ValueError, match=cause):
            call()
    dist.barrier()


CHECKS = [
    reductions,
    averages_and_weighted_sums,
    all_reduce,
    every_rank_gets_the_same_bits,
    broadcast_and_reduce,
    all_gather,
    reduce_scatter,
    gather_and_scatter,
    all_to_all,
    unusual_tensors,
    sends_match_by_tag_and_then_in_order,
    groups_run_beside_each_other,
    a_callback_may_wait_for_a_further_collective,
    bad_arguments_are_refused_and_the_group_goes_on,
]


def check_all():
    """Gives the failures. Each check has a world of its own, made after the last one was destroyed."""
    running._PART_BYTES = 1 << 15, 1 << 15
    failures = []
    for check in CHECKS:
        with world(timeout_s=20) as (rank, size):
            failures += filter(None, [outcome(check, rank, size)])
    return failures


def check_one(name):
    with world() as (rank, size):
        globals()[name](rank, size)


def beside_gloo():
    with world("gloo") as (rank, size):
        for _ in range(2):
            reductions(rank, size, group := dist.new_group(backend="ttpoe"))
            dist.destroy_process_group(group)
