"""The transport as a host's loop calls it. A frame's tags name its flow and its connection."""

from ttp_lab.dependencies import RECEIVED
from ttp_lab.sim.any_order import receiver, sender
from ttp_lab.sim.any_order.records import NEXT_READY, Host, connection_at, host_at
from ttp_lab.sim.core import hosts, starts
from ttp_lab.sim.core.records import (
    FLOW_TAG,
    OFFSET_TAG,
    OTHER,
    PAYLOAD,
    TENANT_SHIFT,
    TRIP_TAG,
    End,
    Node,
    World,
    end_at,
    flow_at,
    node_at,
    world_at,
)
from ttp_lab.sim.link_layer.records import DATA_QUEUES, TYPE_SHIFT, Call, Type, station_at
from ttp_native.jit import inline, kernel
from ttp_switch import frames
from ttp_switch.frames import Frame, frame_at
from ttpoe.core.framing import decode, encode
from ttpoe.core.queues import pop, push
from ttpoe.core.records import Nic, nic_at
from ttpoe.wire import HEADER_BYTES, MIN_FRAME_BYTES, WIRE_OVERHEAD_BYTES, Opcode

_CONNECTION_TAG = OFFSET_TAG
_NEXT_FRAME = Frame.offset_of("next")


@kernel
def _encode(node: Node, nic: Nic, frame: Frame, kind: int, queue: int) -> None:
    nic.header.extension = nic.header.session = nic.header.payload_bytes = 0
    frame.length, frame.held = encode(nic, nic.header, frame.data), MIN_FRAME_BYTES
    frame.kind = kind | Type.QUEUED.value + queue << TYPE_SHIFT
    frame.tags[TRIP_TAG] = node.tenant << TENANT_SHIFT


@inline
def _on_payload(world: World, node: Node, host: Host, end: End, address: int, now_ps: int) -> None:
    """The frame becomes its own ACK, if one is due."""
    frame, nic = frame_at(address), nic_at(end.nic)
    connection = connection_at(frame.tags[_CONNECTION_TAG])
    is_new, is_due = receiver.on_payload(host, connection, nic.header)
    if is_new:
        flow = flow_at(frame.tags[FLOW_TAG])
        flow.received_bytes += nic.header.size
        world.wrong_frames += flow.received_bytes > flow.size_bytes
        if flow.received_bytes == flow.size_bytes:
            starts.fire(world, node, flow, RECEIVED, now_ps)
    if not is_due:
        frames.give(address)
        return
    receiver.turn_into_ack(connection, nic.header)
    _encode(node, nic, frame, OTHER, DATA_QUEUES)
    receiver.write_list(connection, frame.data + HEADER_BYTES)
    frame.held, frame.next = frame.length, 0
    push(host.replies[end.number - 1], address, _NEXT_FRAME)


@inline
def _receive(world: World, node: Node, host: Host, end: End, address: int, now_ps: int) -> None:
    frame, header = frame_at(address), nic_at(end.nic).header
    world.foreign_frames += frame.tags[TRIP_TAG] >> TENANT_SHIFT not in (0, node.tenant)
    if frame.tags[_CONNECTION_TAG] and decode(nic_at(end.nic), frame.data, frame.length + 0):
        connection = connection_at(frame.tags[_CONNECTION_TAG])
        if header.opcode == Opcode.PAYLOAD.value:
            _on_payload(world, node, host, end, address, now_ps)
            return
        if header.opcode == Opcode.ACK.value:
            sender.on_ack(world, node, host, connection, header, frame.data + HEADER_BYTES, now_ps)
        elif header.opcode == Opcode.NACK.value:
            sender.on_trim(host, connection, header, now_ps)
    frames.give(address)


@inline
def _is_open(host: Host, rank: int, blocked: int) -> bool:
    return host.ready[rank].first != 0 and not blocked >> DATA_QUEUES - 1 - rank & 1


@inline
def _take_ready(host: Host, blocked: int) -> int:
    for rank in range(DATA_QUEUES):
        while _is_open(host, rank, blocked):
            address = pop(host.ready[rank], NEXT_READY)
            if sender.can_send(connection_at(address)):
                return address
    return 0


@inline
def _next_payload(world: World, node: Node, host: Host, end: End, blocked: int, now_ps: int) -> int:
    ready, nic = _take_ready(host, blocked), nic_at(end.nic)
    if not ready:
        return 0
    connection = connection_at(ready)
    flow = sender.fill_header(host, connection, nic.header, now_ps)
    nic.header.mac = hosts.peer_mac(flow_at(flow), end.number + 0)
    sender.schedule(host, connection)
    address = frames.take(world.pool)
    if address:
        frame = frame_at(address)
        frame.tags[FLOW_TAG], frame.tags[_CONNECTION_TAG] = flow, ready
        _encode(node, nic, frame, PAYLOAD, DATA_QUEUES - 1 - connection.rank)
    return address


@inline
def _transmit(world: World, node: Node, host: Host, end: End, blocked: int, now_ps: int) -> int:
    if host.tick_ps <= now_ps:
        sender.on_tick(world, node, host, now_ps)
    nic, address = nic_at(end.nic), pop(host.replies[end.number - 1], _NEXT_FRAME)
    if not address:
        address = _next_payload(world, node, host, end, blocked, now_ps)
    if address:
        end.sent_bytes += frame_at(address).length
        nic.free_ps = now_ps + round((frame_at(address).length + WIRE_OVERHEAD_BYTES) * nic.byte_ps)
    return address


def transport(world_address: int, end_address: int, call: int, value: int, now_ps: int) -> int:
    world, end = world_at(world_address), end_at(end_address)
    node = node_at(end.node)
    host = host_at(station_at(node.station).transport_state)
    if call == Call.POLL.value:
        has_work = host.replies[end.number - 1].first != 0
        for rank in range(DATA_QUEUES):
            has_work |= _is_open(host, rank, value)
        return 0 if has_work else host.tick_ps
    if call == Call.TRANSMIT.value:
        return _transmit(world, node, host, end, value, now_ps)
    if call == Call.RECEIVE.value:
        _receive(world, node, host, end, value, now_ps)
    else:
        flow = hosts.take_flow(world, node, now_ps)
        if flow:
            sender.post(world, node, host, flow_at(flow), now_ps)
    return 0
