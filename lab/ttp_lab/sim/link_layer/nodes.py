"""The event loop of a node that has a link layer. A port's departures also run its timers."""

from ttp_lab.sim.core import cables, event_queue, starts
from ttp_lab.sim.core.records import SOURCE_BITS, Node, World, end_at, node_at, world_at
from ttp_lab.sim.link_layer import port, retry, switch
from ttp_lab.sim.link_layer.records import Call, Mac, Station, mac_at, station_at
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import call, record_address


@inline
def _ask(world: World, station: Station, mac: Mac, what: Call, value: int, now_ps: int) -> int:
    return call(station.transport, (record_address(world), mac.end, what.value, value, now_ps))


@kernel
def _on_host_event(world: World, node: Node, source: int, now_ps: int) -> None:
    station = station_at(node.station)
    mac = mac_at(station.macs, source >> 1)
    if source & 1:
        frame = port.receive(mac, cables.take_arrival(world, node, end_at(mac.end), now_ps), now_ps)
        while frame:
            port.strip_preamble(frame)
            _ask(world, station, mac, Call.RECEIVE, frame, now_ps)
            frame = retry.take_early(mac.retry)
    elif source == starts.SOURCE:
        _ask(world, station, mac, Call.START, 0, now_ps)
    elif port.take_turn(world, mac, now_ps):
        frame = _ask(world, station, mac, Call.TRANSMIT, mac.blocked, now_ps)
        if frame:
            port.send(world, mac, frame, now_ps)
    for number in range(1, node.end_count):  # one plane's NIC can give another work
        mac = mac_at(station.macs, number)
        wanted_ps = _ask(world, station, mac, Call.POLL, mac.blocked, now_ps)
        event_queue.plan(node, 2 * number, port.next_ps(mac, wanted_ps, now_ps))


def run(world_address: int, node_address: int, limit: int) -> int:
    """Handle the events whose keys are below the limit."""
    world, node = world_at(world_address), node_at(node_address)
    while True:
        key = event_queue.first_key(node)
        if key >= limit:
            return 0
        if node.switch:
            switch.on_event(world, node, key & event_queue.SOURCE_MASK, key >> SOURCE_BITS)
        else:
            _on_host_event(world, node, key & event_queue.SOURCE_MASK, key >> SOURCE_BITS)


@entry_point
def wake(end_address: int, now_ps: int) -> None:
    """Give a port a turn, after Python has changed its state."""
    end = end_at(end_address)
    event_queue.plan(node_at(end.node), 2 * end.number, now_ps)
    event_queue.publish(node_at(end.node))
