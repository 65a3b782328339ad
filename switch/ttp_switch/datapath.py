"""A frame's way through a switch: ingress, replication, a queue, egress.

These kernels serve the simulator and the live switch alike. They reach the compiled P4 through
addresses in the switch's record, so a new program needs none of them compiled again.

    receive(switch, frame, port, now_ps)
    for each port that queues.take_woken(switch) gives:
        at queues.ready_ps(switch, port), dequeue(switch, port, now_ps)

`dequeue` can wake ports too. Any of the 512 ports may be woken, with or without a cable.
"""

from ttp_native import jit, memory
from ttp_switch import frames, queues
from ttp_switch.frames import frame_at
from ttp_switch.records import (
    CLONE,
    DROP,
    FAULT,
    LOOP,
    MULTICAST,
    NOT_TRUNCATED,
    PORT_MASK,
    PRIORITY_MASK,
    PRIORITY_SHIFT,
    Drop,
    Instance,
    context_at,
    switch_at,
)

MAX_PASSES = 1000
_MAX_LOOP_CREDIT = 100 * MAX_PASSES


@jit.inline
def receive(switch: int, frame: int, port: int, now_ps: int) -> None:
    """Take a frame that has arrived on a port. It is the switch's from now on."""
    context, verdict = run_ingress(switch, frame, port, now_ps)
    if context:
        forward(switch, context, port, verdict, now_ps)


@jit.inline
def run_ingress(switch: int, frame: int, port: int, now_ps: int) -> tuple[int, int]:
    """The first half of `receive`. Gives the frame's context, or 0 if there is none, and the verdict."""
    state = switch_at(switch)
    state.received += 1
    context = frames.take_slot(state.contexts)
    if not context:
        _refuse(switch, frame)
        return 0, DROP
    record = context_at(context)
    record.frame = frame
    record.passes = 0
    return context, memory.call(state.ingress, (switch, context, frame, port, now_ps))


@jit.inline
def forward(switch: int, context: int, port: int, verdict: int, now_ps: int) -> None:
    if verdict < DROP:
        queues.push(switch, context, verdict & PORT_MASK, verdict >> PRIORITY_SHIFT, now_ps)
    else:
        _finish_ingress(switch, context, port, verdict, now_ps)


@jit.inline
def dequeue(switch: int, port: int, now_ps: int) -> int:
    """Run egress on the port's next frame, if one is due, and hand it over.

    Gives 0 if none was due, or if egress dropped or recirculated it: ask `ready_ps` again either way.
    """
    address = queues.port_address(switch, port)
    priority = queues.due_priority(switch, address, now_ps)
    if priority < 0:
        return 0
    state = switch_at(switch)
    context, depth = queues.pop(address, priority)
    record = context_at(context)
    frame = record.frame
    verdict = memory.call(
        state.egress, (switch, context, frame, port | priority << PRIORITY_SHIFT, depth, now_ps)
    )
    if verdict and not _finish_egress(switch, context, verdict, now_ps):
        return 0
    queues.occupy(address, frame_at(frame).length, record.enqueued_ps)
    frames.give_slot(state.contexts, context)
    return frame


@jit.kernel
def _refuse(switch: int, frame: int) -> None:
    state = switch_at(switch)
    state.drops[Drop.NO_MEMORY.value] += 1
    state.dropped[frame_at(frame).kind & 3] += 1
    frames.give(frame)


@jit.kernel
def _finish_ingress(switch: int, context: int, port: int, verdict: int, now_ps: int) -> None:
    """All that ingress can ask for, in BMv2's order."""
    state, record = switch_at(switch), context_at(context)
    while True:
        if verdict & CLONE:
            _clone_ingress(switch, context, port, now_ps)
        if not verdict & LOOP:
            break
        if not _may_loop(switch, context):
            queues.discard(switch, context, Drop.LOOP_LIMIT.value)
            return
        arguments = (switch, context, record.frame, port, now_ps, Instance.RESUBMITTED.value)
        verdict = memory.call(state.reenter, arguments)
    priority = verdict >> PRIORITY_SHIFT & PRIORITY_MASK
    if verdict & MULTICAST:
        _replicate(switch, context, _replicas(state.groups, state.group_count, state.group), priority, now_ps)
    elif verdict & (DROP | FAULT):
        queues.discard(switch, context, Drop.FAULT.value if verdict & FAULT else Drop.PROGRAM.value)
    else:
        _push(switch, context, verdict & PORT_MASK, priority, now_ps)


@jit.kernel
def _finish_egress(switch: int, context: int, verdict: int, now_ps: int) -> bool:
    """All that egress can ask for. Says whether the frame is still to be sent."""
    state, record = switch_at(switch), context_at(context)
    if verdict & CLONE:
        _clone_egress(switch, context, now_ps)
    if verdict & (DROP | FAULT):
        queues.discard(switch, context, Drop.FAULT.value if verdict & FAULT else Drop.PROGRAM.value)
    elif not verdict & LOOP:
        return True
    elif _may_loop(switch, context):
        port = record.ingress_port
        arguments = (switch, context, record.frame, port, now_ps, Instance.RECIRCULATED.value)
        _finish_ingress(switch, context, port, memory.call(state.reenter, arguments), now_ps)
    else:
        queues.discard(switch, context, Drop.LOOP_LIMIT.value)
    return False


@jit.inline
def _replicas(lists: int, count: int, number: int) -> int:
    return memory.load64(lists + 8 * number) if number < count else 0


@jit.kernel
def _clone_ingress(switch: int, context: int, port: int, now_ps: int) -> None:
    state = switch_at(switch)
    replicas = _replicas(state.sessions, state.session_count, state.session)
    if replicas:
        frame = frame_at(context_at(context).frame)
        clone = _duplicate(switch, context, frame.data, frame.held, frame.length)
        if clone:
            verdict = memory.call(
                state.prepare_ingress_clone, (switch, clone, context_at(clone).frame, port, now_ps)
            )
            _send_clone(switch, clone, replicas, verdict, now_ps)


@jit.kernel
def _clone_egress(switch: int, context: int, now_ps: int) -> None:
    state = switch_at(switch)
    replicas = _replicas(state.sessions, state.session_count, state.session)
    if not replicas:
        return
    clone = _duplicate(switch, context, state.payload, state.payload_held, state.payload_length)
    if not clone:
        return
    verdict = memory.call(state.prepare_egress_clone, (switch, clone))
    if _may_loop(switch, clone):
        _send_clone(switch, clone, replicas, verdict, now_ps)
    else:
        queues.discard(switch, clone, Drop.LOOP_LIMIT.value)


@jit.kernel
def _send_clone(switch: int, clone: int, replicas: int, verdict: int, now_ps: int) -> None:
    if verdict & FAULT:
        queues.discard(switch, clone, Drop.FAULT.value)
    else:
        _replicate(switch, clone, replicas, verdict >> PRIORITY_SHIFT, now_ps)


@jit.kernel
def _replicate(switch: int, context: int, replicas: int, priority: int, now_ps: int) -> None:
    """Queue a copy for each of a list of 32-bit words: a count, then a port and an id for each."""
    count = memory.load32(replicas) if replicas else 0
    if not count:
        queues.discard(switch, context, Drop.PROGRAM.value)
        return
    frame = frame_at(context_at(context).frame)
    context_at(context).truncated_length = NOT_TRUNCATED  # BMv2's copies forget it
    for index in range(count):
        is_last = index == count - 1
        copy = context if is_last else _duplicate(switch, context, frame.data, frame.held, frame.length)
        if copy:
            context_at(copy).replica_id = memory.load32(replicas + 8 * index + 8)
            _push(switch, copy, memory.load32(replicas + 8 * index + 4), priority, now_ps)


@jit.kernel
def _push(switch: int, context: int, port: int, priority: int, now_ps: int) -> None:
    """`queues.push`, expanded once for all the rare paths."""
    queues.push(switch, context, port, priority, now_ps)


@jit.kernel
def _duplicate(switch: int, context: int, data: int, held: int, length: int) -> int:
    """A copy of a context, with a frame of its own. 0 if either pool is empty."""
    state = switch_at(switch)
    frame = frames.duplicate(context_at(context).frame, data, held, length)
    copy = frames.take_slot(state.contexts) if frame else 0
    if copy:
        memory.copy(copy, context, state.context_bytes)
        context_at(copy).frame = frame
    else:
        state.drops[Drop.NO_MEMORY.value] += 1
        if frame:
            frames.give(frame)
    return copy


@jit.kernel
def _may_loop(switch: int, context: int) -> bool:
    """Count one more pass. Copies can multiply at each pass, so the switch has a budget as well."""
    state, record = switch_at(switch), context_at(context)
    earned = (state.received - state.credited_frames) * MAX_PASSES
    state.credited_frames = state.received
    state.loop_credit = min(state.loop_credit + earned, _MAX_LOOP_CREDIT)
    if record.passes >= MAX_PASSES or not state.loop_credit:
        return False
    record.passes += 1
    state.loop_credit -= 1
    return True
