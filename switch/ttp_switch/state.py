"""A switch's memory, seen from Python."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ttp_native import memory
from ttp_switch.frames import LINE_BYTES
from ttp_switch.program.layout import Column, Region

_PAGE_LINES = 64
_staggering = itertools.count(0, 23)


class State:
    """`address` has `before` bytes below it and `after` above. Pages cost nothing until they are touched."""

    def __init__(self, before: int, after: int) -> None:
        # At the same offset in their pages, all switches' busiest lines would fight for one cache set.
        self._origin = before + next(_staggering) % _PAGE_LINES * LINE_BYTES
        self._memory = memory.allocate(np.uint8, self._origin + after)
        memory.keep_pages_small(self._memory)
        self.address = memory.address_of(self._memory) + self._origin

    def array(self, dtype: DTypeLike, offset: int, size: int = 1, stride: int | None = None) -> NDArray[Any]:
        strides = None if stride is None else (stride,)
        return np.ndarray((size,), dtype, self._memory.data, self._origin + offset, strides)

    def column(self, dtype: DTypeLike, column: Column) -> NDArray[Any]:
        return self.array(dtype, column.offset, column.size, column.stride)

    def bytes_of(self, region: Region) -> memoryview:
        start = self._origin + region.offset
        return self._memory.data[start : start + region.size_bytes]


class Buffer:
    """Zeroed bytes outside a switch's own block, for what grows. Keep it while the switch points at it."""

    def __init__(self, size_bytes: int) -> None:
        # Aligned to a cache line, and with room after it for a narrow key to be loaded as a word.
        self._memory = np.zeros(size_bytes + 2 * LINE_BYTES, np.uint8)
        skipped = -memory.address_of(self._memory) % LINE_BYTES
        self.address = memory.address_of(self._memory) + skipped
        self.bytes = self._memory.data[skipped : skipped + size_bytes]

    @classmethod
    def holding(cls, content: bytes) -> "Buffer":
        buffer = cls(len(content))
        buffer.bytes[:] = content
        return buffer

    @classmethod
    def of_words(cls, words: Sequence[int]) -> "Buffer":
        return cls.holding(struct.pack(f"<{len(words)}I", *words))

    def with_room(self, size_bytes: int) -> "Buffer":
        """This buffer, or a larger one that starts with the same bytes."""
        if size_bytes <= len(self.bytes):
            return self
        larger = Buffer(2 * size_bytes)
        larger.bytes[: len(self.bytes)] = self.bytes
        return larger


class Handles:
    """Small numbers, reused once they are given back."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._issued = 0

    def copy(self) -> "Handles":
        other = Handles()
        other._free, other._issued = self._free.copy(), self._issued
        return other

    def peek(self) -> int:
        return self._free[-1] if self._free else self._issued

    def take(self) -> int:
        if self._free:
            return self._free.pop()
        self._issued += 1
        return self._issued - 1

    def give(self, handle: int) -> None:
        self._free.append(handle)
