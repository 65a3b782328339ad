"""When flows start that wait for each other. It is compiled, since a ring of 1,024 ranks has two million."""

import numpy as np
from numpy.typing import NDArray

from ttp_native.jit import entry_point, kernel

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


@entry_point
def follow(
    first: Ints, waiters: Ints, duration: Floats, needs: Ints, start: Floats, end: Floats, heap: Ints
) -> None:
    """Turn each flow's delay in `start` into its start, and count `needs` down. The rest is room to work."""
    size = 0
    for flow in range(len(needs)):
        if needs[flow] == 0:
            end[flow] = start[flow] + duration[flow]
            _rise(heap, size, flow, end)
            size += 1
    while size:
        ended, size = heap[0], size - 1
        _rise(heap, _sink_gap(heap, size, end), heap[size], end)
        for place in range(first[2 * ended], first[2 * ended + 2]):
            flow = waiters[place]
            needs[flow] -= 1
            if needs[flow] == 0:
                start[flow] += end[ended]
                end[flow] = start[flow] + duration[flow]
                _rise(heap, size, flow, end)
                size += 1


@kernel
def _rise(heap: Ints, gap: int, flow: int, end: Floats) -> None:
    """Put a flow in a gap at the bottom of the heap, or as far above it as its end requires."""
    while gap and end[flow] < end[heap[(gap - 1) // 2]]:
        heap[gap] = heap[(gap - 1) // 2]
        gap = (gap - 1) // 2
    heap[gap] = flow


@kernel
def _sink_gap(heap: Ints, size: int, end: Floats) -> int:
    """Drop the top, and fill each gap with its earlier child. Gives the gap that is left at the bottom."""
    gap = 0
    while 2 * gap + 1 < size:
        child = 2 * gap + 1
        if child + 1 < size and end[heap[child + 1]] < end[heap[child]]:
            child += 1
        heap[gap] = heap[child]
        gap = child
    return gap
