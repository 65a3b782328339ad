"""A host's events: its flows start, and its NIC sends and receives.

No payload is stored. A PAYLOAD's tags say which bytes it stands for, and the receiver checks them.
"""

from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.sim.core import cables, event_queue, starts
from ttp_lab.sim.core.records import (
    END_BYTES,
    FLOW_TAG,
    OFFSET_TAG,
    OTHER,
    PAYLOAD,
    SOURCE_BITS,
    TENANT_SHIFT,
    TRIP_TAG,
    End,
    Flow,
    Node,
    World,
    end_at,
    flow_at,
    node_at,
)
from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address
from ttp_switch import frames
from ttp_switch.frames import Frame, frame_at
from ttpoe.core import api
from ttpoe.core.records import link_at, nic_at
from ttpoe.planes import has_tried_all, next_plane
from ttpoe.wire import MIN_FRAME_BYTES

_next_plane, _has_tried_all = inline(next_plane), inline(has_tried_all)


@inline
def _plan_nic(node: Node, end: End, now_ps: int) -> None:
    event_queue.plan(node, 2 * end.number, max(api.next_time(end.nic), now_ps))


@kernel
def _send(flow: Flow, now_ps: int) -> None:
    link_at(flow.link).latency = flow.latency
    api.send(flow.link, record_address(flow), now_ps)
    end = end_at(flow.source)
    # Even a NIC with nothing to send gets a turn, to hand back a message that failed at once.
    event_queue.plan(node_at(end.node), 2 * end.number, now_ps)


@kernel
def _on_start(world: World, node: Node, now_ps: int) -> None:
    code = starts.pop(node)
    if code & 1:
        _send(flow_at(world.flows, code >> 1), now_ps)
    else:
        starts.hear(world, node, code >> 1, now_ps)


@inline
def _on_data(world: World, node: Node, frame: Frame, size: int, now_ps: int) -> None:
    flow, offset = flow_at(frame.tags[FLOW_TAG]), frame.tags[OFFSET_TAG]
    if offset == flow.received_bytes and end_at(flow.destination).node == record_address(node):
        flow.received_bytes += size
        if flow.received_bytes == flow.size_bytes:
            starts.fire(world, node, flow, RECEIVED, now_ps)
    elif offset > flow.received_bytes or not flow.has_moved:
        world.wrong_frames += 1


@inline
def _on_arrival(world: World, node: Node, end: End, now_ps: int) -> None:
    address = cables.take_arrival(world, node, end, now_ps)
    frame = frame_at(address)
    if frame.tags[TRIP_TAG] >> TENANT_SHIFT not in (0, node.tenant):
        world.foreign_frames += 1
    link = api.receive(end.nic, frame.data, frame.length, now_ps)
    if link and frame.kind == PAYLOAD:
        _on_data(world, node, frame, nic_at(end.nic).header.size, now_ps)
    frames.give(address)


@inline
def _on_departure(world: World, node: Node, end: End, now_ps: int) -> None:
    address = frames.take(world.pool)
    frame, nic = frame_at(address), nic_at(end.nic)
    # With no frame to be had, the NIC must still run its timers; what it writes is lost.
    length = api.transmit(end.nic, frame.data if address else world.scratch, now_ps)
    if not address:
        return
    if not length:
        frames.give(address)
        return
    frame.held, frame.length, frame.kind = MIN_FRAME_BYTES, length, OTHER
    frame.tags[TRIP_TAG] = node.tenant << TENANT_SHIFT
    if nic.sent_link:
        frame.kind = PAYLOAD
        frame.tags[FLOW_TAG] = nic.sent_message
        flow = flow_at(nic.sent_message)
        number = link_at(nic.sent_link).next_frame - 1 - flow.message.first_frame
        frame.tags[OFFSET_TAG] = flow.earlier_bytes + number * nic.payload_bytes
    end.sent_bytes += length
    cables.send(world, end, address, now_ps, nic.free_ps if nic.byte_ps else now_ps)


@kernel
def connect(flow: Flow, now_ps: int) -> None:
    """Give a flow its TTP link, which starts to open unless it exists. 0 if the NIC has no room."""
    end = end_at(flow.source)
    flow.link = api.open_link(end.nic, nic_at(end_at(flow.destination).nic).mac, 0, flow.vc, now_ps)
    _plan_nic(node_at(end.node), end, now_ps)


@kernel
def _change_plane(node: Node, flow: Flow, now_ps: int) -> bool:
    """Send what a failed TTP link left unacknowledged in the next plane. The receiver skips what it has."""
    message, planes = flow.message, node.end_count - 1
    flow.planes_tried = 1 if message.done_bytes else flow.planes_tried + 1
    if _has_tried_all(flow.planes_tried, planes):
        return False
    start_ps, stall_ps, progress_ps = (
        message.start_ps,
        message.longest_stall_ps,
        link_at(flow.link).progress_ps,
    )
    plane = end_at(flow.source).number
    shift = (_next_plane(plane, planes) - plane) * END_BYTES
    flow.source += shift
    flow.destination += shift
    connect(flow, now_ps)
    if not flow.link:
        return False
    flow.earlier_bytes += message.done_bytes
    flow.has_moved = True
    message.size -= message.done_bytes
    link = link_at(flow.link)
    is_alone = link.messages.first == 0
    _send(flow, now_ps)
    message.start_ps, message.longest_stall_ps = start_ps, stall_ps
    if is_alone:
        link.progress_ps = max(progress_ps, start_ps)  # the stall goes on
    return True


@kernel
def _on_finished(world: World, node: Node, flow: Flow, now_ps: int) -> None:
    if not flow.message.failure:
        starts.fire(world, node, flow, ACKED, now_ps)
    elif node.end_count > 2 and _change_plane(node, flow, now_ps):
        return
    starts.settle(world, now_ps)


@kernel
def run_host(world: World, node: Node, limit: int) -> None:
    """Handle the events whose keys are below the limit."""
    while True:
        key = event_queue.first_key(node)
        if key >= limit:
            return
        now_ps, source = key >> SOURCE_BITS, key & event_queue.SOURCE_MASK
        end = end_at(node.ends, source >> 1)
        if source & 1:
            _on_arrival(world, node, end, now_ps)
        elif source != starts.SOURCE:
            _on_departure(world, node, end, now_ps)
        else:
            _on_start(world, node, now_ps)
            continue
        while True:
            finished = api.take_finished(end.nic)
            if not finished:
                break
            _on_finished(world, node, flow_at(finished), now_ps)
        _plan_nic(node, end, now_ps)
