"""Runs the algorithms of `ttpoe.collectives` on a rank's bytes."""

import asyncio
import functools
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence

import numpy as np

from ttpoe import collectives
from ttpoe.collectives import Message, Step
from ttpoe.torch.exchange import SMALL_BYTES, Bytes, Exchange
from ttpoe.torch.tensors import Reduction

#: A large array goes through its algorithm in segments, so that what arrives is reduced while it is in the
#: cache, and the room for it is bounded. A rank's part of a segment is between these sizes.
_PART_BYTES = 1 << 16, 1 << 21
_SEGMENT_BYTES = 1 << 24
#: On a slow cable a part takes no longer than this, so that arrays of moderate size have segments too.
_PART_S = 0.01
#: One's transfers fill the time in which another is on its way, or is reduced.
_SEGMENTS_AT_ONCE = 2
_STEP_BITS = 24
#: For small arrays. They take about log2(ranks) steps, where a ring takes one or two for each rank.
_FEW_STEPS = {"allreduce": "halving-doubling", "broadcast": "tree", "reduce": "tree"}

Locate = Callable[[Message], Bytes]
_steps = functools.lru_cache(maxsize=1024)(collectives.steps)


def algorithm_for(kind: str, size_bytes: int, ranks: int) -> str:
    is_small = size_bytes <= ranks * SMALL_BYTES or ranks == 2
    return _FEW_STEPS[kind] if is_small and kind in _FEW_STEPS else collectives.ALGORITHMS[kind][0]


class Runner:
    """For one collective."""

    def __init__(self, exchange: Exchange, rank: int, ranks: int, rate_bps: float) -> None:
        self._exchange, self._rank, self._ranks = exchange, rank, ranks
        wanted_bytes = min(_SEGMENT_BYTES // ranks, int(rate_bps * _PART_S / 8))
        self._part_bytes = min(max(wanted_bytes, _PART_BYTES[0]), _PART_BYTES[1]) & -64

    async def whole(
        self,
        kind: str,
        array: Bytes,
        item_bytes: int,
        reduction: Reduction | None,
        root: int = 0,
        is_source: bool = False,
    ) -> None:
        """An all-reduce, a broadcast or a reduce. A rank that only `is_source` keeps its array."""
        algorithm, size = algorithm_for(kind, array.size, self._ranks), self._ranks * self._part_bytes

        async def run(start: int) -> None:
            segment = array[start : start + size]
            segment = reduction.weighted(segment, not is_source) if reduction else segment

            def locate(message: Message) -> Bytes:
                return segment[message.low * item_bytes : message.high * item_bytes]

            steps = _steps(kind, algorithm, self._ranks, self._rank, segment.size // item_bytes, root)
            await self._follow(start // size, steps, locate, None if is_source else locate, reduction)

        await _in_segments(run, range(0, array.size, size))
        if reduction and not is_source:
            await self._exchange.settle()  # a write may still be reading the sum
            reduction.conclude(array)

    async def reduce_scatter(self, parts: Sequence[Bytes], output: Bytes, reduction: Reduction) -> None:
        steps, size, own = self._by_part("reducescatter"), self._part_bytes, self._rank

        async def run(start: int) -> None:
            pieces = [reduction.weighted(part[start : start + size], in_place=False) for part in parts]
            sums = await self._follow(start // size, steps, lambda each: pieces[each.low], None, reduction)
            output[start : start + size] = sums.get((own, own + 1), pieces[own])
            reduction.conclude(output[start : start + size])

        await _in_segments(run, range(0, max(part.size for part in parts), size))

    async def move(self, kind: str, sent: Sequence[Bytes], received: Sequence[Bytes], root: int = 0) -> None:
        """Any collective that only moves whole parts. Each list has one for each rank."""
        steps = self._by_part(kind, root)
        await self._follow(0, steps, lambda each: sent[each.low], lambda each: received[each.low], None)

    def _by_part(self, kind: str, root: int = 0) -> Sequence[Step]:
        """They count parts in place of elements. So parts need not be adjacent, and none is left out."""
        algorithm, ones = collectives.ALGORITHMS[kind][0], (1,) * self._ranks
        if kind == "alltoall":
            return collectives.alltoall_steps(algorithm, self._rank, ones, ones)
        return _steps(kind, algorithm, self._ranks, self._rank, ones, root)

    async def _follow(
        self,
        segment: int,
        steps: Sequence[Step],
        source: Locate,
        target: Locate | None,
        reduction: Reduction | None,
    ) -> dict[tuple[int, int], Bytes]:
        """With no `target`, nothing is overwritten. It then gives what would have been, by its bounds.

        All places are granted at the start, so that no later step waits for that. It is safe, because what
        overwrites a place cannot come before this rank's share of it has reached its receiver.
        """
        exchange, apart = self._exchange, dict[tuple[int, int], Bytes]()
        numbering = functools.partial(itertools.count, segment << _STEP_BITS)
        sent: defaultdict[int, Iterator[int]] = defaultdict(numbering)
        received = sent.copy()

        def post(step: Step, message: Message) -> tuple[Message, Bytes, asyncio.Future[None]]:
            place = target(message) if target and not step.reduces else np.empty_like(source(message))
            return message, place, exchange.receive(message.peer, next(received[message.peer]), place)

        def current(message: Message) -> Bytes:
            return apart[message[1:]] if message[1:] in apart else source(message)

        for step, arrivals in [(step, [post(step, each) for each in step.receives]) for step in steps]:
            for message in step.sends:
                exchange.send(message.peer, next(sent[message.peer]), current(message))
            for message, place, arrived in arrivals:
                await exchange.wait(arrived)
                if step.reduces and reduction:
                    reduction.combine(current(message), place, target(message) if target else place)
                if not target:
                    apart[message[1:]] = place
        return apart


async def _in_segments(run: Callable[[int], Awaitable[None]], starts: range) -> None:
    remaining = iter(starts)

    async def work() -> None:
        for start in remaining:
            await run(start)

    if len(starts) <= 1:
        return await work()
    async with asyncio.TaskGroup() as tasks:
        for _ in range(_SEGMENTS_AT_ONCE):
            tasks.create_task(work())
