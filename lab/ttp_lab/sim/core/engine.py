"""What Python calls. An `address` is the first partition's World."""

import functools

from ttp_lab.sim.core import cables, event_queue, hosts, starts, windows
from ttp_lab.sim.core.records import (
    OFFSET_TAG,
    OTHER,
    TENANT_SHIFT,
    TRIP_TAG,
    World,
    end_at,
    flow_at,
    node_at,
    port_reading_at,
    world_at,
)
from ttp_native import libc
from ttp_native.calls import Callback
from ttp_native.jit import callback, entry_point, inline
from ttp_native.memory import call, copy, load64, record_address, store8
from ttp_switch import frames, queues
from ttp_switch.frames import frame_at
from ttp_switch.records import port_at
from ttpoe.core import api
from ttpoe.core.records import State, link_at, nic_at

_COPIED_OFFSET = World.offset_of("now_ps")
_COPIED_BYTES = World.itemsize - _COPIED_OFFSET
_THREAD_OFFSET = World.offset_of("thread")


@functools.cache
def thread_function() -> Callback:
    """Nearly all of the engine. The Makefile compiles it ahead."""
    return callback(windows.run)


def advance(address: int, stop_ps: int) -> None:
    """Move `now_ps` towards `stop_ps`. It stops early for the controller, a step's end or tapped frames."""
    _advance(address, stop_ps, thread_function().address)


@inline
def _start_threads(first: World, function: int) -> int:
    """How many run, with this one. If the system refuses some, the rest do their work."""
    for threads in range(1, first.partition_count):
        address = record_address(world_at(first.partitions, threads))
        if libc.start_thread(address + _THREAD_OFFSET, 0, function, address):
            return threads
    return first.partition_count


@entry_point
def _advance(address: int, stop_ps: int, function: int) -> None:
    first = world_at(address)
    first.stop_ps = stop_ps
    for partition in range(first.partition_count):
        world = world_at(address, partition)
        copy(record_address(world) + _COPIED_OFFSET, address + _COPIED_OFFSET, _COPIED_BYTES)
        world.report.meetings = world.report.threads = 0
    threads = _start_threads(first, function) if first.total.turns >= windows.BUSY_TURNS else 1
    first.report.threads = threads
    call(function, (address,))
    for partition in range(1, first.partition_count):
        world = world_at(address, partition)
        if partition < threads:
            libc.join_thread(world.thread, 0)
        world.pending = world.last_event_ps = 0
    first.pending, first.last_event_ps = first.total.pending, first.total.last_event_ps


@entry_point
def inject(address: int, end_address: int, is_long: bool, data: bytes, left_ps: int) -> None:
    """A frame of Python's: from a host's end, which it has left at `left_ps`; or into a CPU port, now."""
    end, now_ps = end_at(end_address), world_at(address).now_ps
    world = world_at(address, node_at(end.node).partition)
    taken = frames.take(world.long_pool if is_long else world.pool)
    if not taken:
        return
    frame = frame_at(taken)
    frame.held, frame.length, frame.kind = len(data), len(data), OTHER
    frame.tags[OFFSET_TAG], frame.tags[TRIP_TAG] = 0, node_at(end.node).tenant << TENANT_SHIFT
    for offset in range(len(data)):
        store8(frame.data + offset, data[offset])
    if end.nic:
        end.sent_bytes += len(data)
        cables.send(world, end, taken, now_ps, left_ps)
        windows.take_mail(world_at(address, end.peer_partition))
    else:
        cables.append(end, taken, now_ps)


@entry_point
def lose_in_flight(sender: int) -> None:
    cables.lose_in_flight(end_at(sender))


@entry_point
def open_links(address: int, count: int) -> None:
    """Start to open the TTP links of the first `count` flows."""
    world = world_at(address)
    for index in range(count):
        flow = flow_at(world.flows, index)
        hosts.connect(flow, world.now_ps)
        event_queue.publish(node_at(end_at(flow.source).node))


@entry_point
def is_opening(address: int, count: int) -> bool:
    """Whether any of those links has neither opened nor failed."""
    world = world_at(address)
    for index in range(count):
        flow = flow_at(world.flows, index)
        node = node_at(end_at(flow.source).node)
        for number in range(1, 1 if flow.is_inside else node.end_count):
            link = link_at(
                api.find_link(end_at(node.ends, number).nic, hosts.peer_mac(flow, number), 0, flow.vc)
            )
            # With another plane to use, a link may go on trying for ever.
            if State.CLOSED.value < link.state < State.OPEN.value and (
                node.end_count == 2 or link.retries < 3
            ):
                return True
    return False


@entry_point
def plan_starts(address: int) -> None:
    """Call after filling the hosts' heaps of starts."""
    world = world_at(address)
    for index in range(world.node_count):
        node = node_at(world.nodes, index)
        if not node.switch:
            starts.plan_first(node)


@inline
def _abort(nic: int, link: int, now_ps: int) -> None:
    if link:
        api.abort_link(link, now_ps)
    while api.take_finished(nic):
        pass


@entry_point
def abort_flows(address: int, count: int) -> None:
    """Close, at both ends, the TTP link of each of the first `count` flows that is under way."""
    world = world_at(address)
    for index in range(count):
        flow = flow_at(world.flows, index)
        if flow.message.start_ps >= 0 and flow.message.end_ps == 0 and not flow.is_inside:
            sender, receiver = end_at(flow.source).nic, end_at(flow.destination).nic
            _abort(sender, flow.link, world.now_ps)
            _abort(receiver, api.find_link(receiver, nic_at(sender).mac, 0, flow.vc), world.now_ps)


@entry_point
def read_ports(ends: int, indexes: int, count: int, readings: int) -> None:
    """Fill a PortReading for each of `count` indexes of ends."""
    for place in range(count):
        end = end_at(ends, load64(indexes + 8 * place))
        reading = port_reading_at(readings, place)
        reading.queue_frames, reading.sent_bytes = 0, end.sent_bytes
        reading.dropped_frames = end.lost_frames[0] + end.lost_frames[1]
        switch = node_at(end.node).switch
        if switch:
            port = port_at(queues.port_address(switch, end.port))
            reading.queue_frames = port.depth_frames
            reading.sent_bytes += port.sent_bytes
            reading.dropped_frames += port.dropped_frames
