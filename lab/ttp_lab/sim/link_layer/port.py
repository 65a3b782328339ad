"""A port's mechanisms together: what it may send, and what it makes of the frames that come."""

from ttp_lab.sim.core.records import PAYLOAD, World
from ttp_lab.sim.link_layer import credits, pfc, retry, wire
from ttp_lab.sim.link_layer.records import DATA_QUEUES, HIDDEN, NO_QUEUE, Mac, Type
from ttp_native.jit import inline, kernel
from ttp_switch import frames
from ttp_switch.frames import frame_at
from ttp_switch.records import NEVER


@kernel
def _update_blocked(mac: Mac, now_ps: int) -> None:
    blocked = pfc.paused_queues(mac, now_ps) if mac.has_pfc else 0
    if mac.credit_bytes and mac.has_signal:
        blocked = credits.spent_queues(mac)
    for queue in range(DATA_QUEUES):
        mac.pauses += (blocked & ~mac.blocked) >> queue & 1
    if mac.blocked:
        mac.blocked_ps += now_ps - mac.blocked_since_ps
    mac.blocked, mac.blocked_since_ps = blocked, now_ps


@inline
def next_ps(mac: Mac, node_ps: int, now_ps: int) -> int:
    """When to call `take_turn`, if the node would next send at `node_ps`."""
    own_ps = min(mac.pause_ps, mac.expiry_ps, mac.update_ps, mac.sync_ps)
    if mac.retry.kept:
        own_ps = min(own_ps, retry.due_ps(mac))
    return max(min(own_ps, node_ps if retry.has_room(mac.retry) else NEVER), wire.free_ps(mac), now_ps)


@kernel
def take_turn(world: World, mac: Mac, now_ps: int) -> bool:
    """Run the timers, and send what goes before the node's frames. Whether the node may send instead."""
    if mac.retry.kept and not mac.has_signal:
        retry.flush(mac)
    _update_blocked(mac, now_ps)
    if wire.free_ps(mac) > now_ps:
        return False
    if mac.pause_ps <= now_ps:
        pfc.send(world, mac, now_ps)
    elif mac.update_ps <= now_ps:
        credits.send_update(world, mac, now_ps)
    elif mac.sync_ps <= now_ps and credits.send_sync(world, mac, now_ps):
        _update_blocked(mac, now_ps)
    elif not (mac.retry.kept and retry.send_due(world, mac, now_ps)):
        return retry.has_room(mac.retry)
    return False


@inline
def _data_queue(frame: int) -> int:
    queue = wire.type_of(frame) - Type.QUEUED.value
    return queue if queue < DATA_QUEUES else NO_QUEUE


@kernel
def send(world: World, mac: Mac, frame: int, now_ps: int) -> None:
    """A frame of the node's, with its Type. The node has taken the cable for it."""
    queue = _data_queue(frame)
    if mac.credit_bytes and mac.has_signal and queue != NO_QUEUE:
        credits.consume(mac, queue, frame_at(frame).length + 0, now_ps)
        _update_blocked(mac, now_ps)
    wire.carry(world, mac, retry.protect(mac, frame, now_ps) if mac.retry.kept else frame, now_ps)


@kernel
def receive(mac: Mac, address: int, now_ps: int) -> int:
    """Gives the frame if it is for the node now, else 0. `retry.take_early` then has any that follow it."""
    frame, kind = frame_at(address), wire.type_of(address)
    if kind < Type.PAUSE.value:
        return address if not frame.kind & HIDDEN or retry.on_frame(mac, address, now_ps) else 0
    if kind == Type.PAUSE.value:
        pfc.on_pause(mac, address, now_ps)
    elif kind == Type.FREED.value:
        credits.on_update(mac, address)
    elif kind == Type.CONSUMED.value:
        credits.on_sync(mac, address)
    else:
        retry.on_ordered_set(mac, kind, frame.tags[0], frame.tags[1], now_ps)
    frames.give(address)
    _update_blocked(mac, now_ps)
    return 0


@inline
def strip_preamble(frame: int) -> int:
    """Gives the data queue that the frame left, or NO_QUEUE."""
    queue = _data_queue(frame)
    frame_at(frame).kind &= PAYLOAD
    return queue
