"""A host's events: its flows start, and its NIC sends and receives.

No payload is stored. A PAYLOAD's tags say which bytes it stands for, and the receiver checks them.
"""

from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.sim.core import cables, event_queue, jobs, scale_up, starts
from ttp_lab.sim.core.records import (
    CONFIRMED,
    FLOW_TAG,
    INDEX_BITS,
    KIND_BITS,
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
from ttpoe.core.records import Arrival, Nic, Outcome, arrival_at, chunk_at, link_at, message_at, nic_at


@inline
def _plan_nic(node: Node, end: End, now_ps: int) -> None:
    event_queue.plan(node, 2 * end.number, max(api.next_time(end.nic), now_ps))


@inline
def peer_mac(flow: Flow, port: int) -> int:
    """Each port of the sender talks to the receiver's port of that number."""
    return nic_at(end_at(flow.destination, port - 1).nic).mac


@kernel
def _send(world: World, node: Node, flow: Flow, now_ps: int) -> None:
    for number in range(1, node.end_count):
        mac = peer_mac(flow, number)
        link_at(api.find_link(end_at(node.ends, number).nic, mac, 0, flow.vc)).latency = flow.latency
        # Even a NIC with nothing to send gets a turn, to hand back a message that failed at once.
        event_queue.plan(node, 2 * number, now_ps)
    if world.writes:
        api.write(flow.link, record_address(flow), now_ps)
    else:
        api.send(flow.link, record_address(flow), now_ps)


@inline
def _on_notice(world: World, node: Node, bits: int, now_ps: int) -> None:
    kind, index = bits & (1 << KIND_BITS) - 1, bits >> KIND_BITS & (1 << INDEX_BITS) - 1
    if kind <= CONFIRMED:
        scale_up.on_notice(world, node, kind, index, now_ps)
    else:
        jobs.on_notice(world, node, kind, bits >> KIND_BITS + INDEX_BITS, index, now_ps)
    starts.settle(world, now_ps)


@kernel
def take_flow(world: World, node: Node, now_ps: int) -> int:
    """Handle the first entry of the host's starts. Gives a flow that is now to enter the fabric, or 0."""
    code = starts.pop(node)
    if code < 0:
        _on_notice(world, node, ~code, now_ps)
    elif not code & 1:
        starts.hear(world, node, code >> 1, now_ps)
    elif flow_at(world.flows, code >> 1).is_inside:
        scale_up.send(world, node, code >> 1, now_ps)
        starts.settle(world, now_ps)
    else:
        return record_address(flow_at(world.flows, code >> 1))
    return 0


@inline
def on_start(world: World, node: Node, now_ps: int) -> None:
    flow = take_flow(world, node, now_ps)
    if flow:
        _send(world, node, flow_at(flow), now_ps)


@inline
def _on_data(world: World, node: Node, nic: Nic, frame: Frame, now_ps: int) -> None:
    flow, offset = flow_at(frame.tags[FLOW_TAG]), frame.tags[OFFSET_TAG]
    expected = nic.landed_offset if world.writes else flow.received_bytes
    if offset != expected or end_at(flow.destination).node != record_address(node):
        world.wrong_frames += 1
        return
    flow.received_bytes += nic.header.size
    flow.offset_sum += offset
    if flow.received_bytes == flow.size_bytes and not world.writes:
        starts.fire(world, node, flow, RECEIVED, now_ps)


@kernel
def _on_write(world: World, node: Node, arrival: Arrival, now_ps: int) -> None:
    """Unless some chunks came only as repeats, each must have been counted once."""
    flow = flow_at(world.flows, arrival.note)
    chunks = (flow.size_bytes + flow.message.stride - 1) // flow.message.stride
    is_whole = flow.received_bytes + arrival.missing_bytes == flow.size_bytes and (
        flow.message.done_bytes == flow.size_bytes
        if arrival.missing_bytes
        else flow.offset_sum == chunks * (chunks - 1) // 2 * flow.message.stride
    )
    if arrival.outcome != Outcome.COMMITTED.value or not is_whole:
        world.wrong_frames += 1
    flow.received_bytes = flow.size_bytes
    starts.fire(world, node, flow, RECEIVED, now_ps)


@inline
def deliver(world: World, node: Node, end: End, address: int, now_ps: int) -> None:
    frame = frame_at(address)
    if frame.tags[TRIP_TAG] >> TENANT_SHIFT not in (0, node.tenant):
        world.foreign_frames += 1
    link = api.receive(end.nic, frame.data, frame.length, now_ps)
    if link:
        if frame.kind == PAYLOAD and nic_at(end.nic).header.size:
            _on_data(world, node, nic_at(end.nic), frame, now_ps)
        arrival = api.take_arrival(end.nic)
        if arrival:
            _on_write(world, node, arrival_at(arrival), now_ps)
    frames.give(address)


@inline
def take_frame(world: World, node: Node, end: End, now_ps: int) -> int:
    """The NIC's next frame, for which it has taken the cable; or 0."""
    address = frames.take(world.pool)
    frame, nic = frame_at(address), nic_at(end.nic)
    # With no frame to be had, the NIC must still run its timers; what it writes is lost.
    length = api.transmit(end.nic, frame.data if address else world.scratch, now_ps)
    if not address:
        return 0
    if not length:
        frames.give(address)
        return 0
    frame.held, frame.length, frame.kind = nic.written_bytes, length, OTHER
    frame.tags[TRIP_TAG] = node.tenant << TENANT_SHIFT
    if nic.sent_link and not world.writes:
        link, first_frame = link_at(nic.sent_link), message_at(nic.sent_message).first_frame
        frame.kind, frame.tags[FLOW_TAG] = PAYLOAD, nic.sent_message
        frame.tags[OFFSET_TAG] = (link.next_frame - 1 - first_frame) * link.payload_bytes
    elif nic.sent_link and chunk_at(nic.sent_message).size:
        chunk = chunk_at(nic.sent_message)
        frame.kind, frame.tags[FLOW_TAG] = PAYLOAD, chunk.write
        frame.tags[OFFSET_TAG] = chunk.index * flow_at(chunk.write).message.stride
    end.sent_bytes += length
    return address


@inline
def _on_departure(world: World, node: Node, end: End, now_ps: int) -> None:
    frame, nic = take_frame(world, node, end, now_ps), nic_at(end.nic)
    if frame:
        cables.send(world, end, frame, now_ps, nic.free_ps if nic.byte_ps else now_ps)


@kernel
def connect(flow: Flow, now_ps: int) -> None:
    """Give a flow its TTP link in each plane, which starts to open unless it exists."""
    node = node_at(end_at(flow.source).node)
    for number in range(0 if flow.is_inside else node.end_count - 1, 0, -1):
        flow.link = api.open_link(end_at(node.ends, number).nic, peer_mac(flow, number), 0, flow.vc, now_ps)
        event_queue.plan(node, 2 * number, now_ps)


@inline
def finish_flows(world: World, node: Node, end: End, now_ps: int) -> None:
    while True:
        finished = api.take_finished(end.nic)
        if not finished:
            break
        if not flow_at(finished).message.failure:
            starts.fire(world, node, flow_at(finished), ACKED, now_ps)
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
            deliver(world, node, end, cables.take_arrival(world, node, end, now_ps), now_ps)
        elif source != starts.SOURCE:
            _on_departure(world, node, end, now_ps)
        else:
            on_start(world, node, now_ps)
            continue
        for number in range(1, node.end_count):  # one plane's NIC can give another work
            finish_flows(world, node, end_at(node.ends, number), now_ps)
            _plan_nic(node, end_at(node.ends, number), now_ps)
