"""When flows start. Each host keeps a heap of its own flows' starts, and of the events they wait for."""

from ttp_lab.sim.core import event_queue, mail, records
from ttp_lab.sim.core.records import (
    HORIZON_PS,
    MESSAGE_ACKED,
    Flow,
    Node,
    Start,
    World,
    column_at,
    end_at,
    flow_at,
    node_at,
    start_at,
)
from ttp_lab.waits import count_down, flow_event, waiter_places
from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address

#: A host has no port 0, so its departures' place in the event queue is free.
SOURCE = 0

notice = inline(records.notice)


@inline
def _entry(node: Node, place: int) -> Start:
    return start_at(node.starts, place)


@inline
def _precedes(time_ps: int, code: int, other: Start) -> bool:
    return time_ps < other.time_ps or (time_ps == other.time_ps and code < other.code)


@inline
def _put(node: Node, place: int, time_ps: int, code: int) -> None:
    entry = _entry(node, place)
    entry.time_ps, entry.code = time_ps, code


@kernel
def plan_first(node: Node) -> None:
    event_queue.plan(node, SOURCE, _entry(node, 0).time_ps if node.start_count else HORIZON_PS)
    event_queue.publish(node)


@kernel
def push(world: World, node: Node, time_ps: int, code: int) -> None:
    place = node.start_count
    node.start_count += 1
    world.pending += 1
    while place and _precedes(time_ps, code, _entry(node, (place - 1) >> 1)):
        parent = _entry(node, (place - 1) >> 1)
        _put(node, place, parent.time_ps, parent.code)
        place = (place - 1) >> 1
    _put(node, place, time_ps, code)
    plan_first(node)


@kernel
def pop(node: Node) -> int:
    """The first entry's code. It counts as pending until `settle`."""
    first = _entry(node, 0).code
    node.start_count -= 1
    last = _entry(node, node.start_count)
    time_ps, code, place = last.time_ps, last.code, 0
    while 2 * place + 1 < node.start_count:
        child = 2 * place + 1
        right = _entry(node, child + 1)
        if child + 1 < node.start_count and _precedes(right.time_ps, right.code, _entry(node, child)):
            child += 1
        if _precedes(time_ps, code, _entry(node, child)):
            break
        _put(node, place, _entry(node, child).time_ps, _entry(node, child).code)
        place = child
    _put(node, place, time_ps, code)
    plan_first(node)
    return first


@kernel
def settle(world: World, now_ps: int) -> None:
    """One pending thing is over. The engine stops after the last."""
    world.pending -= 1
    world.last_event_ps = max(world.last_event_ps, now_ps)


@inline
def tell(world: World, host: int, time_ps: int, code: int) -> None:
    """`push`, for a host of any partition."""
    if node_at(host).partition == world.partition:
        push(world, node_at(host), time_ps, code)
    else:
        mail.post_start(world, node_at(host).partition, host, time_ps, code)


@kernel
def fire(world: World, here: Node, flow: Flow, kind: int, now_ps: int) -> None:
    """Tell its job, or the flows that wait for it. Other hosts may already be a lookahead further on."""
    if flow.whole:
        push(world, here, now_ps, notice(MESSAGE_ACKED + kind, 0, flow.message.tag))
        return
    for place in waiter_places(column_at(world.first_waiter).items, flow_event(flow.message.tag, kind)):
        waiter = column_at(world.waiters).items[place]
        host = end_at(flow_at(world.flows, waiter).source).node
        tell(world, host, now_ps if host == record_address(here) else now_ps + world.lookahead_ps, 2 * waiter)


@inline
def hear(world: World, node: Node, waiter: int, now_ps: int) -> None:
    """The news of an event has reached the host of a flow that waits for it."""
    if count_down(column_at(world.needs).items, waiter):
        push(world, node, now_ps + flow_at(world.flows, waiter).delay_ps, 2 * waiter + 1)
    settle(world, now_ps)
