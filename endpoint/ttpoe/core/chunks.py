"""The header of a chunk: one PAYLOAD's part of a remote write. It says where its bytes belong.

A write takes one of its stripe's slots, and each use of a slot has the next generation. Its chunks bear the
long header, which describes the whole write, until one of them is acknowledged.
"""

from ttp_native.jit import inline
from ttp_native.memory import load_be32, load_be64, store_be32, store_be64
from ttpoe.core.records import Chunk, Slot, write_at
from ttpoe.wire import CHUNK_BYTES, LONG, LONG_CHUNK_BYTES, READ

GENERATION_MASK = 0xFFFF
MAX_START = (1 << 48) - 1


@inline
def header_bytes(flags: int) -> int:
    return LONG_CHUNK_BYTES if flags & LONG else CHUNK_BYTES


@inline
def encode_chunk(chunk: Chunk, at: int) -> None:
    if chunk.write == 0:
        store_be64(at, chunk.flags << 56)
        return
    write = write_at(chunk.write)
    flags = chunk.flags | (READ if write.read_bytes else 0)
    store_be64(at, flags << 56 | write.slot << 48 | write.generation << 32 | chunk.index)
    if chunk.flags & LONG:
        store_be64(at + 8, write.key)
        store_be64(at + 16, write.start << 16 | write.stride)
        store_be64(at + 24, write.read_bytes or write.size)
        store_be32(at + 32, write.note)


@inline
def decode_chunk(at: int) -> tuple[int, int, int, int]:
    """Its flags, slot, generation and index."""
    word = load_be64(at)
    return word >> 56 & 0xFF, word >> 48 & 0xFF, word >> 32 & GENERATION_MASK, word & 0xFFFFFFFF


@inline
def decode_write(at: int, slot: Slot) -> None:
    """The rest of a long header."""
    word = load_be64(at + 16)
    slot.key, slot.start, slot.stride = load_be64(at + 8), word >> 16 & MAX_START, word & 0xFFFF
    slot.size, slot.note = load_be64(at + 24), load_be32(at + 32)
