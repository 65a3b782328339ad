"""When flows start that wait for each other. It is compiled, since a ring of 1,024 ranks has two million."""

import numpy as np
from numpy.typing import NDArray

from ttp_lab import dependencies
from ttp_native.jit import entry_point, inline, kernel

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

flow_event = inline(dependencies.flow_event)
waiter_places = inline(dependencies.waiter_places)
count_down = inline(dependencies.count_down)


@entry_point
def follow(first: Ints, waiters: Ints, event_time: Floats, needs: Ints, start: Floats, heap: Ints) -> None:
    """Turn each flow's delay in `start` into its start, and count `needs` down.

    `event_time` counts from the start of the event's flow at first, and from that of the step afterwards.
    """
    size = 0
    for flow in range(len(needs)):
        if needs[flow] == 0:
            size = _begin(flow, start[flow], first, event_time, heap, size)
    while size:
        event, size = pop_event(heap, size, event_time), size - 1
        for place in waiter_places(first, event):
            flow = waiters[place]
            if count_down(needs, flow):
                start[flow] += event_time[event]
                size = _begin(flow, start[flow], first, event_time, heap, size)


@kernel
def _begin(flow: int, start: float, first: Ints, event_time: Floats, heap: Ints, size: int) -> int:
    """Put those of a flow's events that anyone waits for in the heap. Gives its new size."""
    for event in (flow_event(flow, dependencies.ACKED), flow_event(flow, dependencies.RECEIVED)):
        if first[event] < first[event + 1]:
            event_time[event] += start
            push_event(heap, size, event, event_time)
            size += 1
    return size


@inline
def pop_event(heap: Ints, size: int, time: Floats) -> int:
    """The earliest. The heap is then one shorter."""
    event: int = heap[0]
    push_event(heap, _sink_gap(heap, size - 1, time), heap[size - 1], time)
    return event


@kernel
def push_event(heap: Ints, gap: int, event: int, time: Floats) -> None:
    """Put an event in a gap at the bottom of the heap, or as far above it as its time requires."""
    while gap and time[event] < time[heap[(gap - 1) // 2]]:
        heap[gap] = heap[(gap - 1) // 2]
        gap = (gap - 1) // 2
    heap[gap] = event


@kernel
def _sink_gap(heap: Ints, size: int, time: Floats) -> int:
    """Drop the top, and fill each gap with its earlier child. Gives the gap that is left at the bottom."""
    gap = 0
    while 2 * gap + 1 < size:
        child = 2 * gap + 1
        if child + 1 < size and time[heap[child + 1]] < time[heap[child]]:
            child += 1
        heap[gap] = heap[child]
        gap = child
    return gap
