"""What Python calls.

Time advances in windows of one lookahead. Within a window no node can affect another, so each handles all
its events in turn while its state is in the cache. The result does not depend on where the windows fall.
"""

from ttp_lab.sim.core import cables, event_queue, hosts, starts, switches
from ttp_lab.sim.core.records import (
    OTHER,
    SOURCE_BITS,
    TENANT_SHIFT,
    TRIP_TAG,
    World,
    end_at,
    flow_at,
    node_at,
    port_reading_at,
    world_at,
)
from ttp_native.jit import entry_point, inline
from ttp_native.memory import load64, store8
from ttp_switch import frames, queues
from ttp_switch.frames import frame_at
from ttp_switch.records import port_at
from ttpoe.core import api
from ttpoe.core.records import State, link_at, nic_at

#: So that Python hears of Ctrl-C soon.
_TURNS_PER_CALL = 50_000


@inline
def _first_due_ps(world: World) -> int:
    key = event_queue.EMPTY
    for index in range(world.node_count):
        key = min(key, load64(world.due + 8 * index))
    return key >> SOURCE_BITS


@entry_point
def advance(address: int, stop_ps: int) -> None:
    """Move `now_ps` towards `stop_ps`. It stops early for the controller, a step's end or tapped frames."""
    world = world_at(address)
    world.stop_ps = stop_ps
    if world.pending == 0 and world.now_ps < world.last_event_ps + world.lookahead_ps:
        world.stop_ps = min(stop_ps, world.last_event_ps + world.lookahead_ps)
    turns = 0
    while world.now_ps < world.stop_ps:
        if turns > _TURNS_PER_CALL or world.tapped_bytes > world.tapped_room // 64:
            return
        world.now_ps = min(_first_due_ps(world) + world.lookahead_ps, world.stop_ps)
        limit = world.now_ps << SOURCE_BITS
        for index in range(world.node_count):
            if load64(world.due + 8 * index) < limit:
                node = node_at(world.nodes, index)
                if node.switch:
                    switches.run_switch(world, node, limit)
                else:
                    hosts.run_host(world, node, limit)
                event_queue.publish(node)
                turns += 1


@entry_point
def inject(address: int, end_address: int, pool: int, data: bytes, left_ps: int) -> None:
    """A frame of Python's: from a host's end, which it has left at `left_ps`; or into a CPU port, now."""
    world, end = world_at(address), end_at(end_address)
    taken = frames.take(pool)
    if not taken:
        return
    frame = frame_at(taken)
    frame.held, frame.length, frame.kind = len(data), len(data), OTHER
    frame.tags[TRIP_TAG] = node_at(end.node).tenant << TENANT_SHIFT
    for offset in range(len(data)):
        store8(frame.data + offset, data[offset])
    if end.nic:
        end.sent_bytes += len(data)
        cables.send(world, end, taken, world.now_ps, left_ps)
    else:
        cables.append(end, taken, world.now_ps)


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
        node, mac = node_at(end_at(flow.source).node), nic_at(end_at(flow.destination).nic).mac
        for number in range(1, node.end_count):
            link = link_at(api.find_link(end_at(node.ends, number).nic, mac, 0, flow.vc))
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
        if flow.message.start_ps >= 0 and flow.message.end_ps == 0:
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
