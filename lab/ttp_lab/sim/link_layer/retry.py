"""Link-level retry: a port numbers its frames, and keeps each until the other end of the cable has it.

A gap in the numbers brings a NACK. The receiver then drops what follows and the sender goes back; or, with
selective replay, it keeps what follows, in order, and only the gap is sent again. A timer covers a lost
NACK and a lost last frame. A sender that gets no answer flushes, and sends unprotected until it has one.
"""

from ttp_lab.scenario.link_layer import LINK_ACK_BYTES
from ttp_lab.sim.core.records import NEXT_ARRIVAL_TAG, PAYLOAD, World, end_at
from ttp_lab.sim.link_layer import wire
from ttp_lab.sim.link_layer.records import HIDDEN, NUMBER_MASK, NUMBER_SHIFT, Mac, Retry, Type
from ttp_native.jit import inline, kernel
from ttp_native.memory import load64, store64
from ttp_switch import frames
from ttp_switch.frames import frame_at
from ttp_switch.records import NEVER, WIRE_OVERHEAD_BYTES

_MOST_TIMEOUTS = 32
_SENT_TAG = NEXT_ARRIVAL_TAG  # a kept frame is on no cable


@inline
def _kept(retry: Retry, number: int) -> int:
    return load64(retry.kept + 8 * (number & retry.mask))


@inline
def _early_slot(retry: Retry, number: int) -> int:
    return retry.early + 8 * (number & retry.mask)


@inline
def _timeout_ps(mac: Mac) -> int:
    return wire.round_trip_ps(mac) + wire.time_ps(mac, LINK_ACK_BYTES)


@inline
def _deadline_ps(mac: Mac) -> int:
    retry = mac.retry
    return (
        frame_at(_kept(retry, retry.acked)).tags[_SENT_TAG] + _timeout_ps(mac) if retry.kept_bytes else NEVER
    )


@inline
def has_room(retry: Retry) -> bool:
    return not retry.kept_bytes or (
        retry.kept_bytes < retry.window_bytes and retry.next - retry.acked <= retry.mask
    )


@inline
def due_ps(mac: Mac) -> int:
    """When it next needs the cable."""
    retry = mac.retry
    if retry.owes_init or retry.nack_end or retry.replay_next < retry.replay_end:
        return 0
    return min(retry.ack_ps, _deadline_ps(mac))


@inline
def _copy(address: int, now_ps: int) -> int:
    frame = frame_at(address)
    frame.tags[_SENT_TAG] = now_ps
    return frames.duplicate(address, frame.data, frame.held + 0, frame.length + 0)


@kernel
def protect(mac: Mac, address: int, now_ps: int) -> int:
    """Gives what to put on the cable in a new frame's place."""
    retry, frame = mac.retry, frame_at(address)
    if retry.is_flushed:
        retry.owes_init = now_ps > retry.init_ps + _timeout_ps(mac)
        return address
    frame.kind |= HIDDEN | (retry.next & NUMBER_MASK) << NUMBER_SHIFT
    store64(retry.kept + 8 * (retry.next & retry.mask), address)
    retry.next += 1
    retry.kept_bytes += frame.length + WIRE_OVERHEAD_BYTES
    return _copy(address, now_ps)


@kernel
def _forget(retry: Retry, until: int) -> int:
    """Give up the frames before this number. Tells how many were PAYLOADs."""
    payloads = 0
    while retry.acked < until:
        address = _kept(retry, retry.acked)
        payloads += frame_at(address).kind & PAYLOAD
        retry.kept_bytes -= frame_at(address).length + WIRE_OVERHEAD_BYTES
        frames.give(address)
        retry.acked += 1
        retry.timeouts = 0
    retry.replay_next = max(retry.replay_next, retry.acked)
    return payloads


@inline
def flush(mac: Mac) -> None:
    end_at(mac.end).lost_frames[PAYLOAD] += _forget(mac.retry, mac.retry.next)
    mac.retry.is_flushed = True


@inline
def _replay(retry: Retry, first: int, end: int) -> None:
    if retry.replay_next < retry.replay_end:
        first, end = min(first, retry.replay_next), max(end, retry.replay_end)
    retry.replay_next, retry.replay_end = max(first, retry.acked), min(end, retry.next)


@kernel
def send_due(world: World, mac: Mac, now_ps: int) -> bool:
    """Whether it took the cable."""
    retry = mac.retry
    if _deadline_ps(mac) <= now_ps:
        frame_at(_kept(retry, retry.acked)).tags[_SENT_TAG] = now_ps
        retry.timeouts += 1
        _replay(retry, retry.acked, retry.next)
        if retry.timeouts > _MOST_TIMEOUTS:
            flush(mac)
    size = wire.ORDERED_SET_BYTES
    if retry.owes_init:
        frame = wire.new_frame(world, Type.INIT.value, retry.next, 0)
        retry.owes_init, retry.init_ps = False, now_ps
    elif retry.nack_end:
        frame = wire.new_frame(world, Type.NACK.value, retry.nack_first, retry.nack_end)
        retry.nack_end = 0
    elif retry.ack_ps <= now_ps:
        frame = wire.new_frame(world, Type.ACK.value, retry.expected, 0)
        retry.ack_ps = NEVER
    elif retry.replay_next < retry.replay_end:
        kept = _kept(retry, retry.replay_next)
        frame, size = _copy(kept, now_ps), frame_at(kept).length + WIRE_OVERHEAD_BYTES
        retry.replay_next += 1
        retry.replayed_frames += 1
    else:
        return False
    wire.send_own(world, mac, frame, size, now_ps)
    return True


@inline
def _owe_ack(mac: Mac, now_ps: int) -> None:
    if mac.retry.ack_ps == NEVER:
        mac.retry.ack_ps = now_ps + wire.time_ps(mac, LINK_ACK_BYTES)


@kernel
def on_ordered_set(mac: Mac, kind: int, first: int, second: int, now_ps: int) -> None:
    retry = mac.retry
    if kind == Type.ACK.value:
        _forget(retry, first)
        if first == retry.next:
            retry.is_flushed = retry.owes_init = False
    elif kind == Type.NACK.value:
        _replay(retry, first, second)
    else:
        for number in range(retry.expected, retry.seen if retry.early else 0):
            if load64(_early_slot(retry, number)):
                frames.give(load64(_early_slot(retry, number)))
                store64(_early_slot(retry, number), 0)
        retry.expected, retry.seen, retry.nack_end, retry.is_nacked = first, first, 0, False
        _owe_ack(mac, now_ps)


@kernel
def on_frame(mac: Mac, frame: int, now_ps: int) -> bool:
    """Whether it is the next in order. If not, it has been kept or dropped."""
    retry, half = mac.retry, NUMBER_MASK >> 1
    ahead = ((frame_at(frame).kind >> NUMBER_SHIFT) - retry.expected + half & NUMBER_MASK) - half
    number = retry.expected + ahead
    if retry.early:
        if number > retry.seen:
            retry.nack_first, retry.nack_end = retry.nack_first if retry.nack_end else retry.seen, number
        retry.seen = max(retry.seen, number + 1)
    else:
        # One NACK for a gap, and one more if the sender has gone back and the frame is lost again.
        if ahead > 0 and (not retry.is_nacked or number < retry.seen):
            retry.nack_first, retry.nack_end = retry.expected, NEVER
        retry.seen, retry.is_nacked = number + 1, ahead > 0
    _owe_ack(mac, now_ps)
    if ahead == 0:
        retry.expected += 1
    elif ahead > 0 and retry.early and not load64(_early_slot(retry, number)):
        store64(_early_slot(retry, number), frame)
    else:
        frames.give(frame)
    return ahead == 0


@inline
def take_early(retry: Retry) -> int:
    """The next frame in order, if it came before its turn; else 0."""
    frame = load64(_early_slot(retry, retry.expected)) if retry.early else 0
    if frame:
        store64(_early_slot(retry, retry.expected), 0)
        retry.expected += 1
    return frame
