"""A switch behind a link layer. The P4 picks each frame's port and queue; this finds it room, and a turn."""

from ttp_lab.sim.core import cables, event_queue
from ttp_lab.sim.core.records import NEXT_ARRIVAL_TAG, Node, World, end_at
from ttp_lab.sim.link_layer import buffer, credits, pfc, port, retry, wire
from ttp_lab.sim.link_layer.records import DATA_QUEUES, NO_QUEUE, TYPE_SHIFT, Mac, Type, mac_at, station_at
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import highest_bit, load64, record_address, store64
from ttp_switch import datapath, queues
from ttp_switch.frames import frame_at
from ttp_switch.records import CLONE, DROP, NEVER, PORT_MASK, PRIORITY_MASK, PRIORITY_SHIFT, context_at

# A queued frame is on no cable, so this tag can say what it was charged: bytes, then a queue and a port.
_CHARGE_TAG = NEXT_ARRIVAL_TAG
_QUEUE_SHIFT, _SIZE_SHIFT = 16, 24


@inline
def _mac(node: Node, number: int) -> Mac:
    return mac_at(station_at(node.station).macs, number)


@inline
def _open_queues(mac: Mac) -> int:
    """Let the switch see only the queues that may send, and give those that hold frames."""
    state = wire.port_of(mac)
    waiting = state.waiting | mac.hidden
    state.waiting, mac.hidden = waiting & ~mac.blocked, waiting & mac.blocked
    return state.waiting


@kernel
def _plan(node: Node, number: int, now_ps: int) -> None:
    mac = _mac(node, number)
    event_queue.plan(node, 2 * number, port.next_ps(mac, 0 if _open_queues(mac) else NEVER, now_ps))


@kernel
def _enter(node: Node, mac: Mac, frame: int, now_ps: int) -> None:
    """Only a frame with one way out is charged. Floods and the switch's own copies are few."""
    station, in_port = station_at(node.station), end_at(mac.end).port + 0
    number, queue, size = in_port, port.strip_preamble(frame), frame_at(frame).length + 0
    if mac.room_bytes and queue != NO_QUEUE:
        size = credits.cost_bytes(size)
        mac.channels[queue].arrived_bytes += size
    is_owed = mac.room_bytes != 0 and queue != NO_QUEUE
    frame_at(frame).tags[_CHARGE_TAG] = charge = 0
    context, verdict = datapath.run_ingress(node.switch, frame, in_port, now_ps)
    out_port, priority = verdict & PORT_MASK, verdict >> PRIORITY_SHIFT & PRIORITY_MASK
    if context and verdict & ~CLONE < DROP and 0 < out_port < node.end_count and priority < DATA_QUEUES:
        if not station.is_lossless:
            number, queue = out_port, priority if station.is_shared else NO_QUEUE
        if queue != NO_QUEUE:
            payer = _mac(node, number)
            if buffer.charge(station, payer, payer.channels[queue], size):
                charge, is_owed = size << _SIZE_SHIFT | queue << _QUEUE_SHIFT | number, False
            else:
                queues.overflow(node.switch, context, out_port)
                context = 0
            if mac.has_pfc:
                pfc.on_charged(station, mac, queue, now_ps)
    if context:
        datapath.forward(node.switch, context, in_port, verdict, now_ps)
    if charge:  # only now, so that no copy has it
        frame_at(frame).tags[_CHARGE_TAG] = charge
    if is_owed:
        credits.owe_update(mac)


@inline
def _release(node: Node, frame: int, now_ps: int) -> None:
    station, charge = station_at(node.station), frame_at(frame).tags[_CHARGE_TAG]
    if not charge:
        return
    frame_at(frame).tags[_CHARGE_TAG] = 0
    number, queue = charge & PORT_MASK, charge >> _QUEUE_SHIFT & PRIORITY_MASK
    mac = _mac(node, number)
    buffer.release(station, mac, mac.channels[queue], charge >> _SIZE_SHIFT)
    if mac.has_pfc:
        pfc.on_released(station, mac, queue, now_ps)
    elif mac.room_bytes:
        credits.owe_update(mac)
    _plan(node, number, now_ps)


@inline
def _depart(world: World, node: Node, number: int, now_ps: int) -> None:
    mac, state = _mac(node, number), wire.port_of(_mac(node, number))
    if not (port.take_turn(world, mac, now_ps) and _open_queues(mac)):
        return
    priority = highest_bit(state.waiting)
    _release(node, context_at(queues.first(record_address(state), priority)).frame, now_ps)
    state.free_ps = now_ps  # it gets no credit for the time that it was blocked
    frame = datapath.dequeue(node.switch, end_at(mac.end).port + 0, now_ps)
    if frame:
        frame_at(frame).kind |= Type.QUEUED.value + min(priority, DATA_QUEUES) << TYPE_SHIFT
        port.send(world, mac, frame, now_ps)


@inline
def on_event(world: World, node: Node, source: int, now_ps: int) -> None:
    """The CPU port has a Mac too, which does nothing."""
    number = source >> 1
    mac = _mac(node, number)
    if source & 1:
        frame = port.receive(mac, cables.take_arrival(world, node, end_at(mac.end), now_ps), now_ps)
        while frame:
            _enter(node, mac, frame, now_ps)
            frame = retry.take_early(mac.retry)
    else:
        _depart(world, node, number, now_ps)
    _plan(node, number, now_ps)
    while True:
        woken = queues.take_woken(node.switch)
        if woken < 0:
            return
        if 0 < woken < node.end_count or woken == world.cpu_port:
            _plan(node, 0 if woken == world.cpu_port else woken, now_ps)
        else:
            queues.flush(node.switch, woken)


@entry_point
def sum_charges(switch: int, out_port: int, priority: int, sums: int) -> None:
    """Add what each frame of a queue that holds some was charged to `sums`, which is by port and queue."""
    first = context = queues.first(queues.port_address(switch, out_port), priority)
    while True:
        charge = frame_at(context_at(context).frame).tags[_CHARGE_TAG]
        slot = sums + 8 * ((charge & PORT_MASK) * DATA_QUEUES + (charge >> _QUEUE_SHIFT & PRIORITY_MASK))
        store64(slot, load64(slot) + (charge >> _SIZE_SHIFT))
        context = context_at(context).next
        if context == first:
            return
