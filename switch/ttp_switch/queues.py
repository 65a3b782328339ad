"""Priority queues on a switch's ports, under either discipline.

`wire`: a port sends one frame at a time at its bit rate, highest priority first.
`packets`, which is BMv2's: each queue spaces its own frames, and a frame takes no time.
"""

from ttp_native import jit, memory
from ttp_switch import frames
from ttp_switch.records import (
    NEVER,
    WIRE_OVERHEAD_BYTES,
    Drop,
    Instance,
    Port,
    Queue,
    context_at,
    pacing_at,
    port_at,
    queue_at,
    switch_at,
)

_PREFETCHED_CONTEXT_LINES = 6
_PORT_BYTES = Port.itemsize


@jit.inline
def port_address(switch: int, port: int) -> int:
    """Where a port's Port record is. `port` must be below PORT_COUNT, here and in all kernels."""
    return switch - (port + 1) * switch_at(switch).port_stride


@jit.inline
def _queue(port: int, priority: int) -> Queue:
    return queue_at(port + _PORT_BYTES, priority)


@jit.inline
def first(port: int, priority: int) -> int:
    """The first context in a queue that holds one, of the port at that address."""
    return context_at(_queue(port, priority).last).next


@jit.inline
def _first_due_ps(port: int, priority: int) -> int:
    return context_at(first(port, priority)).due_ps


@jit.inline
def take_woken(switch: int) -> int:
    """A port whose `ready_ps` may have come forward since it was last returned here, or -1."""
    state = switch_at(switch)
    number = state.woken
    if number >= 0:
        port = port_at(port_address(switch, number))
        state.woken = port.next_woken
        port.is_woken = 0
    return number


@jit.inline
def free_ps(switch: int, port: int) -> int:
    """When the last bit of the frame last dequeued from the port leaves."""
    return port_at(port_address(switch, port)).free_ps


@jit.inline
def ready_ps(switch: int, port: int) -> int:
    """When to call `dequeue` on the port: perhaps in the past; NEVER if it holds nothing."""
    address = port_address(switch, port)
    if not port_at(address).waiting:
        return NEVER
    if switch_at(switch).counts_packets:
        return _earliest_due_ps(switch, address)
    return free_ps(switch, port)


@jit.kernel
def _earliest_due_ps(switch: int, port: int) -> int:
    earliest_ps = NEVER
    for priority in range(switch_at(switch).queue_count):
        if port_at(port).waiting >> priority & 1:
            earliest_ps = min(earliest_ps, _first_due_ps(port, priority))
    return earliest_ps


@jit.kernel
def discard(switch: int, context: int, reason: int) -> None:
    """Count a drop, and free the frame and its context."""
    state, record = switch_at(switch), context_at(context)
    state.drops[reason] += 1
    if record.instance == Instance.NORMAL.value:
        state.dropped[frames.frame_at(record.frame).kind & 3] += 1
    release(switch, context)


@jit.inline
def release(switch: int, context: int) -> None:
    frames.give(context_at(context).frame)
    frames.give_slot(switch_at(switch).contexts, context)


@jit.inline
def overflow(switch: int, context: int, port: int) -> None:
    """Drop a frame for which a port has no room."""
    full, record = port_at(port_address(switch, port)), context_at(context)
    full.dropped_frames += 1
    if record.instance == Instance.NORMAL.value and frames.frame_at(record.frame).kind & 3 == 1:
        full.dropped_of_kind_1 += 1
    discard(switch, context, Drop.QUEUE_FULL.value)


@jit.inline
def push(switch: int, context: int, number: int, priority: int, now_ps: int) -> None:
    """Queue a frame that has been through ingress, or drop it."""
    state, record = switch_at(switch), context_at(context)
    if priority >= state.queue_count:
        discard(switch, context, Drop.NO_SUCH_QUEUE.value)
        return
    address = port_address(switch, number)
    port, queue = port_at(address), _queue(address, priority)
    if queue.depth >= queue.limit:
        overflow(switch, context, number)
        return
    record.enqueued_ps = now_ps
    record.enqueued_depth = queue.depth
    if state.counts_packets:
        pacing = pacing_at(memory.record_address(_queue(address, state.queue_count)), priority)
        record.due_ps = max(now_ps, pacing.next_ps)
        pacing.next_ps = record.due_ps + pacing.gap_ps
    if queue.depth:
        last = context_at(queue.last)
        record.next = last.next
        last.next = context
        last.next_frame_lines = (record.frame - last.frame) >> 6
    else:
        record.next = context
        if (state.counts_packets or not port.waiting) and not port.is_woken:
            port.is_woken = 1
            port.next_woken = state.woken
            state.woken = number
        port.waiting |= 1 << priority
    queue.last = context
    queue.depth += 1
    port.depth_frames += 1


@jit.inline
def due_priority(switch: int, address: int, now_ps: int) -> int:
    """The queue that the port at `address` serves now, or -1."""
    state, port = switch_at(switch), port_at(address)
    if not state.counts_packets:
        return memory.highest_bit(port.waiting) if port.free_ps <= now_ps else -1
    for priority in range(state.queue_count - 1, -1, -1):
        if port.waiting >> priority & 1 and _first_due_ps(address, priority) <= now_ps:
            return priority
    return -1


@jit.inline
def _prefetch_next(context: int) -> None:
    """Frames that wait leave the cache. Fetch what egress will need for the one behind this."""
    record = context_at(context)
    for line in range(_PREFETCHED_CONTEXT_LINES):
        memory.prefetch(record.next + line * frames.LINE_BYTES)
    distance = record.next_frame_lines * frames.LINE_BYTES
    data = frames.frame_at(record.frame).data + distance
    memory.prefetch(record.frame + distance)
    memory.prefetch(data)
    memory.prefetch(data + frames.LINE_BYTES)


@jit.inline
def pop(address: int, priority: int) -> tuple[int, int]:
    """Take the first context from a queue that holds one. Also gives the depth left."""
    port, queue = port_at(address), _queue(address, priority)
    last = context_at(queue.last)
    taken = last.next
    last.next = context_at(taken).next
    queue.depth -= 1
    if queue.depth:
        _prefetch_next(taken)
    port.depth_frames -= 1
    port.waiting &= ~((queue.depth == 0) << priority)
    return taken, queue.depth


@jit.inline
def occupy(address: int, length: int, enqueued_ps: int) -> None:
    """Account for a frame sent by the port at `address`."""
    port = port_at(address)
    port.sent_frames += 1
    port.sent_bytes += length
    # Counted from when it could have started, so that a caller that comes late loses no capacity.
    wire_ps = int((length + WIRE_OVERHEAD_BYTES) * port.byte_ps + 0.5)
    port.free_ps = max(port.free_ps, enqueued_ps) + wire_ps


@jit.kernel
def flush(switch: int, port: int) -> None:
    """Drop all that a port holds."""
    address = port_address(switch, port)
    while port_at(address).waiting:
        context, _ = pop(address, memory.highest_bit(port_at(address).waiting))
        discard(switch, context, Drop.FLUSHED.value)
