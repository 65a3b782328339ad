"""Frames between two ports. Those on a cable form a list, in the order of their arrival."""

from ttp_lab.sim.core import event_queue, mail
from ttp_lab.sim.core.records import (
    HOPS_MASK,
    HORIZON_PS,
    NEXT_ARRIVAL_TAG,
    TAPPED_BYTES,
    TRIP_TAG,
    End,
    Node,
    World,
    end_at,
    node_at,
    tapped_at,
)
from ttp_native.jit import inline, kernel
from ttp_native.memory import copy, prefetch
from ttp_switch import frames
from ttp_switch.frames import LINE_BYTES, Frame, frame_at

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
_MIX = 0xBF58476D1CE4E5B9 - (1 << 64)


@inline
def prefetch_frame(world: World, frame: int) -> None:
    frame = frame if frame else world.pool  # an address that is not mapped would cost a page walk each time
    prefetch(frame)
    prefetch(frame + world.data_offset)
    prefetch(frame + world.data_offset + LINE_BYTES)


@kernel
def _announce(end: End, arrival_ps: int) -> None:
    node = node_at(end.node)
    event_queue.plan(node, 2 * end.number + 1, arrival_ps)
    event_queue.publish(node)


@inline
def append(end: End, frame: int, arrival_ps: int) -> None:
    """Put a frame on its way to an end."""
    frame_at(frame).next = 0
    frame_at(frame).tags[NEXT_ARRIVAL_TAG] = HORIZON_PS
    if end.first:
        # The frame ahead holds this one's time, so that taking it never waits for this one's memory.
        ahead = frame_at(end.last)
        ahead.next = frame
        ahead.tags[NEXT_ARRIVAL_TAG] = arrival_ps
    else:
        end.first = frame
        _announce(end, arrival_ps)
    end.last = frame


@inline
def take_arrival(world: World, node: Node, end: End, now_ps: int) -> int:
    address = end.first
    frame = frame_at(address)
    end.first = frame.next
    prefetch_frame(world, frame.next)
    event_queue.plan(node, 2 * end.number + 1, max(frame.tags[NEXT_ARRIVAL_TAG], now_ps))
    return address


@inline
def send(world: World, end: End, frame: int, now_ps: int, left_ps: int) -> None:
    """Carry away a frame whose last bit leaves an end at `left_ps`."""
    arrival_ps = max(left_ps + end.delay_ps, now_ps + world.lookahead_ps)
    trip = frame_at(frame).tags[TRIP_TAG] + 1
    frame_at(frame).tags[TRIP_TAG] = trip
    world.most_hops = max(world.most_hops, trip & HOPS_MASK)
    if not (end.is_plain or _survives(world, end, frame, arrival_ps)):
        return
    if end.peer_partition == world.partition:
        append(end_at(end.peer), frame, arrival_ps)
    else:
        mail.post_frame(world, end.peer_partition, end.peer, arrival_ps, frame)


@kernel
def _survives(world: World, end: End, frame: int, arrival_ps: int) -> bool:
    if _draw(end) < end.loss:
        _lose(end, frame)
        return False
    if end.is_tapped and frame_at(frame).length:
        _tap(world, end, frame_at(frame), arrival_ps)
    if end.is_absorbed:
        frames.give(frame)
    return not end.is_absorbed


@inline
def _draw(end: End) -> int:
    """32 random bits. They depend on the frames sent while the end could lose some, and on no tap."""
    if end.loss:
        end.random += _GOLDEN
    mixed = (end.random ^ (end.random >> 30)) * _MIX
    return ((mixed ^ (mixed >> 27)) * _MIX >> 32) & 0xFFFFFFFF


@inline
def _lose(sender: End, frame: int) -> None:
    sender.lost_frames[frame_at(frame).kind & 3] += 1
    frames.give(frame)


@inline
def _tap(world: World, end: End, frame: Frame, arrival_ps: int) -> None:
    size = TAPPED_BYTES + (frame.held + 7 & -8)
    if world.tapped_bytes + size > world.tapped_room:
        world.untapped_frames += 1
        return
    address = world.tapped + world.tapped_bytes
    world.tapped_bytes += size
    head = tapped_at(address)
    head.arrival_ps, head.end, head.held, head.length = arrival_ps, end.index, frame.held, frame.length
    copy(address + TAPPED_BYTES, frame.data, frame.held)
    if end.number == 0:  # stop in time for the controller's answer
        world.stop_ps = min(world.stop_ps, arrival_ps + end.delay_ps)


@kernel
def lose_in_flight(sender: End) -> None:
    """Lose all that an end has sent and that has not arrived."""
    end = end_at(sender.peer)
    while end.first:
        frame = end.first
        end.first = frame_at(frame).next
        _lose(sender, frame)
    _announce(end, HORIZON_PS)
