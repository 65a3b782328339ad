"""Frames, and the pool they come from.

A frame is a one-line record, then headroom, then its bytes. The deparser writes headers in front
of the payload, so `data` moves and the payload never does.
"""

from typing import Annotated

import numpy as np

from ttp_native import jit, memory
from ttp_native.memory import I32, Array, Record

LINE_BYTES = 64
MAX_FRAME_BYTES = 65535
_PAGE_BYTES = 4096


class Frame(Record):
    next: int  # free for whoever owns the frame
    data: int  # address of the first byte
    held: I32  # bytes stored at `data`
    length: I32  # bytes on the wire; those past `held` are zeros that nobody stores
    kind: I32  # the owner's, 0 to 3: drops are counted by it
    pool_distance: I32  # in lines, back to the pool's record
    tags: Annotated[Array[int], 4]  # the owner's; copies of the frame inherit them, and `kind`


class Pool(Record):
    free: int  # the slot given back last, whose first word leads to the one before
    fresh: int  # the first slot never used
    end: int
    stride: int
    data_offset: int
    max_held: int
    exhausted: int  # times it had nothing to give


frame_at, pool_at = Frame.accessor(), Pool.accessor()


class SlotPool:
    """Slots of one size, reused newest first so that they are still in the cache. For one thread."""

    def __init__(self, count: int, slot_bytes: int) -> None:
        # An odd number of lines spreads the slots over all the cache's sets.
        self.stride = (-(-slot_bytes // LINE_BYTES) | 1) * LINE_BYTES
        self.count = count
        self.memory = memory.allocate(np.uint8, LINE_BYTES + count * self.stride)
        memory.advise_pages(self.memory, is_dense=self.stride <= _PAGE_BYTES)
        self.address = memory.address_of(self.memory)
        self.record = self.memory[: Pool.itemsize].view(Pool)[0]
        self.record["fresh"] = self.address + LINE_BYTES
        self.record["end"] = self.address + self.memory.size
        self.record["stride"] = self.stride


class FramePool(SlotPool):
    """`count` frames of up to `max_held` stored bytes, to which headers may add `headroom` more.

    Memory is touched only as frames are first used. Many switches may share a pool, in one thread.
    """

    def __init__(self, count: int, max_held: int, headroom: int = 512) -> None:
        if not 0 < max_held <= MAX_FRAME_BYTES:
            raise ValueError(f"a frame holds 1 to {MAX_FRAME_BYTES} bytes, not {max_held}")
        self.max_held = max_held
        # Starting mid-line leaves a short tag room in the line that the headers are in.
        self.data_offset = Frame.itemsize + -(-headroom // LINE_BYTES) * LINE_BYTES + LINE_BYTES // 2
        # The parser copies whole vectors, so it may read a line past the last byte.
        super().__init__(count, self.data_offset + max_held + LINE_BYTES)
        self.record["data_offset"] = self.data_offset
        self.record["max_held"] = max_held


@jit.inline
def take_slot(pool_address: int) -> int:
    """A slot, or 0 if there is none."""
    pool = pool_at(pool_address)
    slot = pool.free
    if slot:
        pool.free = memory.load64(slot)
    elif pool.fresh < pool.end:
        slot = pool.fresh
        pool.fresh += pool.stride
    else:
        pool.exhausted += 1
    return slot


@jit.inline
def give_slot(pool_address: int, slot: int) -> None:
    pool = pool_at(pool_address)
    memory.store64(slot, pool.free)
    pool.free = slot


@jit.inline
def take(pool: int) -> int:
    """A frame, or 0 if there is none. The caller sets `held`, `length`, `kind` and any tags."""
    address = take_slot(pool)
    if address:
        frame = frame_at(address)
        frame.data = address + pool_at(pool).data_offset
        frame.pool_distance = (address - pool) >> 6
    return address


@jit.inline
def pool_of(frame: int) -> int:
    return frame - frame_at(frame).pool_distance * LINE_BYTES


@jit.inline
def give(frame: int) -> None:
    """Return a frame to the pool it came from."""
    give_slot(pool_of(frame), frame)


@jit.kernel
def duplicate(original_address: int, data: int, held: int, length: int) -> int:
    """A frame like the original, made of `held` of its bytes from `data`. 0 if there is none."""
    address = take(pool_of(original_address))
    if address:
        frame, original = frame_at(address), frame_at(original_address)
        frame.data = address + (data - original_address)
        frame.held = held
        frame.length = length
        frame.kind = original.kind
        for index in range(len(frame.tags)):
            frame.tags[index] = original.tags[index]
        memory.copy(frame.data, data, held)
    return address
