"""Frames, and the pool they come from.

A frame is a one-line record, then headroom, then its bytes. The deparser writes headers in front
of the payload, so `data` moves and the payload never does.
"""

import ctypes
import mmap
import weakref
from typing import Annotated, Any

import numpy as np

from ttp_native import jit, libc, memory
from ttp_native.memory import I32, Array, Record

LINE_BYTES = 64
MAX_FRAME_BYTES = 65535
HEADROOM_BYTES = 512
_PAGE_BITS = 12
_DEPARSER_PADDING_BYTES = 8
_FIRST_BLOCK_BYTES, _BLOCK_BYTES, _LEAST_SLOTS = 2 << 20, 16 << 20, 64
# A block begins with a record, and ends with a line that the parser may read: it copies whole vectors.
_HEAD_BYTES = 2 * LINE_BYTES
_SPARE_BYTES = _HEAD_BYTES + LINE_BYTES
_READ_WRITE, _OWN_MEMORY = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)


class Frame(Record):
    next: int  # free for whoever owns the frame
    data: int  # address of the first byte
    held: I32  # bytes stored at `data`
    length: I32  # bytes on the wire; those past `held` are zeros that nobody stores
    kind: I32  # the owner's, 0 to 3: drops are counted by it
    pool_distance: I32  # in pages, back to the pool's record
    tags: Annotated[Array[int], 4]  # the owner's; copies of the frame inherit them, and `kind`


class Pool(Record):
    free: int  # the slot given back last, whose first word leads to the one before
    fresh: int  # the first slot never used
    end: int
    stride: int
    data_offset: int
    max_held: int
    exhausted: int  # times it had nothing to give
    unmapped: int  # slots that it may yet make
    newest_block: int  # of the further ones; each begins with the address of the one before, and its own size


frame_at, pool_at = Frame.accessor(), Pool.accessor()


class SlotPool:
    """Up to `count` slots of one size, reused newest first so that they are still in the cache.

    It starts with one block of memory, and maps further ones as it needs them. For one thread.
    """

    def __init__(self, count: int, slot_bytes: int) -> None:
        lines = -(-slot_bytes // LINE_BYTES)
        # With a multiple of four lines, the slots' first lines would crowd into a few of the cache's sets.
        self.stride = (lines + (lines % 4 == 0)) * LINE_BYTES
        self.count, first_count = count, min(count, max(_FIRST_BLOCK_BYTES // self.stride, _LEAST_SLOTS))
        self.memory = memory.allocate(np.uint8, _SPARE_BYTES + first_count * self.stride)
        memory.keep_pages_small(self.memory)
        self.address = memory.address_of(self.memory)
        self.record = self.memory[: Pool.itemsize].view(Pool)[0]
        self.record["fresh"] = self.address + _HEAD_BYTES
        self.record["end"] = self.address + _HEAD_BYTES + first_count * self.stride
        self.record["stride"], self.record["unmapped"] = self.stride, count - first_count
        weakref.finalize(self, _unmap_blocks, self.record).atexit = False

    @property
    def most_used(self) -> int:
        """The most slots that have been in use at once."""
        record = self.record
        return int(self.count - record["unmapped"] - (record["end"] - record["fresh"]) // self.stride)


def _unmap_blocks(record: Any) -> None:
    block = int(record["newest_block"])
    while block:
        earlier, size = (ctypes.c_int64 * 2).from_address(block)
        libc.unmap_from_python(block, size)
        block = earlier


class FramePool(SlotPool):
    """`count` frames of up to `max_held` stored bytes, to which headers may add `headroom` more.

    Many switches may share a pool, in one thread.
    """

    def __init__(self, count: int, max_held: int, headroom: int = HEADROOM_BYTES) -> None:
        if not 0 < max_held <= MAX_FRAME_BYTES:
            raise ValueError(f"a frame holds 1 to {MAX_FRAME_BYTES} bytes, not {max_held}")
        self.max_held = max_held
        # Starting mid-line leaves a short tag room in the line that the headers are in.
        least = Frame.itemsize + _DEPARSER_PADDING_BYTES + headroom
        self.data_offset = max(least, least // LINE_BYTES * LINE_BYTES + LINE_BYTES // 2)
        super().__init__(count, self.data_offset + max_held)
        self.record["data_offset"] = self.data_offset
        self.record["max_held"] = max_held


@jit.kernel
def _grow(pool: Pool) -> bool:
    count = min(pool.unmapped, max((_BLOCK_BYTES - _SPARE_BYTES) // pool.stride, _LEAST_SLOTS))
    size = max(_SPARE_BYTES + count * pool.stride, _BLOCK_BYTES)
    block = libc.map_memory(0, size, _READ_WRITE, _OWN_MEMORY, -1, 0) if count else -1
    if block == -1:
        return False
    if pool.stride <= 1 << _PAGE_BITS:  # they would make the unused parts of longer slots resident
        libc.advise_memory(block, size, _HUGE_PAGES)
    memory.store64(block, pool.newest_block)
    memory.store64(block + 8, size)
    pool.newest_block, pool.unmapped = block, pool.unmapped - count
    pool.fresh, pool.end = block + _HEAD_BYTES, block + _HEAD_BYTES + count * pool.stride
    return True


@jit.inline
def take_slot(pool_address: int) -> int:
    """A slot, or 0 if there is none."""
    pool = pool_at(pool_address)
    slot = pool.free
    if slot:
        pool.free = memory.load64(slot)
    elif pool.fresh < pool.end or _grow(pool):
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
        frame.pool_distance = (address - pool) >> _PAGE_BITS
    return address


@jit.inline
def pool_of(frame: int) -> int:
    return ((frame >> _PAGE_BITS) - frame_at(frame).pool_distance) << _PAGE_BITS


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
