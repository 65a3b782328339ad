"""The sending half of an open link: go-back-N under a congestion control.

Between two of our endpoints a PAYLOAD carries a time stamp in `rxid`, and its ACK or NACK returns it in
`txid`. That times every round trip, replays too, and tells news of a loss from news already acted on.
"""

import math

from ttp_native.jit import inline, kernel
from ttp_native.memory import call, copy, record_address
from ttpoe.core.chunks import encode_chunk, header_bytes
from ttpoe.core.framing import encode, id_distance
from ttpoe.core.lanes import DETOUR, common_wait_s, weigh
from ttpoe.core.links import control_of, draw, finish, fit_frames, fit_full_window, frame_ps_of
from ttpoe.core.queues import END, NEXT_MESSAGE, pop, push
from ttpoe.core.records import (
    ID_MASK,
    NEVER,
    Failure,
    Header,
    Link,
    Message,
    Nic,
    chunk_at,
    link_at,
    message_at,
)
from ttpoe.core.schedule import await_answer, count_in_flight, rest, retry_delay_ps
from ttpoe.latency import count_latency
from ttpoe.wire import DRAIN, ECHO, FULL_LOAD, HEADER_BYTES, TRIMMED, WANT_LOAD, Opcode

NONCE_MASK = 0xFFFF
#: So many marked ACKs in a row tell of a queue that all lanes share.
_COMMON_MARKS = 3
#: A trimmed frame comes back at once, so a sender that kept its window would refill the queue with frames
#: that no receiver can take. Whatever its congestion control, it halves what got through, and then adds
#: this times window ** 0.75 each round trip.
_TRIM_GROWTH = 0.5


@inline
def _consult(nic: Nic, link: Link, function: int, now_ps: int) -> None:
    control, leader = control_of(link), link_at(link.leader)
    control.now_s, control.in_flight = now_ps * 1e-12, count_in_flight(link)
    call(function, (record_address(control),))
    if control.rate >= 1:
        leader.gap_ps = 0
    elif control.rate * nic.timeout_ps > nic.frame_ps:
        leader.gap_ps = int(frame_ps_of(nic, leader) / control.rate)
    else:  # NaN too: no control can stop a link for good
        leader.gap_ps = nic.timeout_ps


@kernel
def _consult_seldom(nic: Nic, link: Link, function: int, now_ps: int) -> None:
    control_of(link).random = draw(nic) / 2.0**32
    _consult(nic, link, function, now_ps)
    leader = link_at(link.leader)
    leader.round_stamp = leader.loss_stamp = leader.stamp


@inline
def _forget_path(link: Link) -> None:
    """Call when nothing is in flight and the fabric may well move the link."""
    control = control_of(link)
    control.path_rtt_s = control.least_rtt_s + DETOUR * control.base_rtt_s


@inline
def stamp_now(nic: Nic, link: Link, now_ps: int) -> int:
    leader = link_at(link.leader)
    link.stamp = leader.stamp = max(leader.stamp + 1, now_ps >> nic.stamp_shift)
    return link.stamp


@inline
def _round_trip_ps(nic: Nic, link: Link) -> int:
    return max(nic.base_rtt_ps, int(control_of(link).rtt_s * 1e12))


@inline
def _expect_ack(nic: Nic, link: Link, time_ps: int) -> None:
    link.checks, link.check_ps = 0, time_ps + nic.base_rtt_ps


@kernel
def start_burst(nic: Nic, leader: Link, now_ps: int) -> None:
    """What it knew of the path is stale."""
    _consult_seldom(nic, leader, nic.on_start, now_ps)
    _forget_path(leader)
    leader.trim_window = math.inf


@inline
def _number_frames(link: Link, message: Message) -> None:
    message.first_frame = link.queued_frames
    link.queued_frames += (
        1 if message.is_chunk else (message.size + link.payload_bytes - 1) // link.payload_bytes
    )
    message.end = link.queued_frames


@kernel
def set_payload_bytes(nic: Nic, link: Link, size: int, now_ps: int) -> None:
    """Once, as it opens. Messages may be waiting already, and their window counts frames of the old size."""
    link.payload_bytes, link.queued_frames, address = size, 0, link.messages.first
    fit_frames(nic, link)
    start_burst(nic, link, now_ps)
    while address > END:
        _number_frames(link, message_at(address))
        address = message_at(address).next


@kernel
def enqueue(nic: Nic, link: Link, address: int, now_ps: int) -> None:
    """Add a message. It starts a frame of its own."""
    message = message_at(address)
    if link.messages.first == 0:
        if not message.is_chunk and (link.queued_frames == 0 or now_ps - link.progress_ps > nic.timeout_ps):
            start_burst(nic, link, now_ps)
        link.progress_ps = now_ps
    _number_frames(link, message)
    push(link.messages, address, NEXT_MESSAGE)
    if link.sending == 0:
        link.sending = address


@inline
def send_payload(nic: Nic, link: Link, frame: int, now_ps: int) -> int:
    """Write the link's next PAYLOAD, and give its length."""
    message, leader = message_at(link.sending), link_at(link.leader)
    offset = (link.next_frame - message.first_frame) * link.payload_bytes
    size = min(link.payload_bytes, message.size - offset)
    prefix = header_bytes(chunk_at(link.sending).flags) if message.is_chunk else 0
    stamp = stamp_now(nic, link, now_ps)

    header = nic.header
    header.mac, header.ip, header.vc = link.peer_mac, link.peer_ip, link.vc
    header.opcode, header.size = Opcode.PAYLOAD.value, prefix + size
    header.lane, header.is_chunk, header.session, header.payload_bytes = link.lane, message.is_chunk, 0, 0
    header.txid = link.first_id + link.next_frame
    header.rxid = stamp if link.signed else 0
    header.reserved = link.peer_first_id & NONCE_MASK if link.signed else 0
    header.congestion = WANT_LOAD if link.signed and control_of(link).wants_load else 0
    header.extension = nic.rtt_code if header.congestion else 0
    length = encode(nic, header, frame)
    if message.is_chunk:
        encode_chunk(chunk_at(link.sending), frame + HEADER_BYTES)
        nic.written_bytes = HEADER_BYTES + prefix
    if message.data != 0:
        copy(frame + HEADER_BYTES + prefix, message.data + offset, size)
    nic.sent_link, nic.sent_message = record_address(link), link.sending

    if link.high_frame == link.acked_frames:
        await_answer(nic, link, now_ps)
    elif link.next_frame == link.acked_frames:
        link.deadline_ps = now_ps + retry_delay_ps(nic, link)
    if link.next_frame == link.acked_frames:
        _expect_ack(nic, link, now_ps + _round_trip_ps(nic, link))
    link.sent_frames += 1
    link.sent_ps = now_ps
    leader.paced_ps = max(leader.paced_ps + leader.gap_ps, now_ps - nic.catch_up_ps - nic.frame_ps)
    link.next_frame += 1
    if link.next_frame > link.high_frame:
        link.high_frame = link.next_frame
    else:
        link.replayed_frames += 1
    if link.next_frame == message.end:
        link.sending = 0 if message.next == END else message.next
    return length


@kernel
def _seek(link: Link, frame: int) -> None:
    link.next_frame = frame
    message = link.messages.first
    while message > END and message_at(message).end <= frame:
        message = message_at(message).next
    link.sending = 0 if message == END else message


@kernel
def _acknowledge(nic: Nic, link: Link, frames: int, now_ps: int) -> None:
    """The peer has this many frames in all, which is more than we knew."""
    link.acked_frames, link.peer_full, link.hold_ps = frames, False, 0
    stall_ps = now_ps - link.progress_ps
    link.progress_ps = now_ps
    if not message_at(link.messages.first).is_chunk:  # their stripe counts their stalls
        link.longest_stall_ps = max(link.longest_stall_ps, stall_ps)
    while link.messages.first != 0:
        message = message_at(link.messages.first)
        if frames <= message.first_frame:
            break
        done_bytes = min(message.size, (frames - message.first_frame) * link.payload_bytes)
        link.acked_bytes += done_bytes - message.done_bytes
        message.done_bytes = done_bytes
        message.longest_stall_ps = max(message.longest_stall_ps, min(stall_ps, now_ps - message.start_ps))
        if frames < message.end:
            break
        finish(nic, pop(link.messages, NEXT_MESSAGE), Failure.NONE.value, now_ps)
    if frames > link.next_frame:
        _seek(link, frames)
    if frames < link.high_frame:
        await_answer(nic, link, now_ps)
        link.ack_gap_ps = max(min(stall_ps, _round_trip_ps(nic, link)), link.ack_gap_ps * 7 // 8)
        _expect_ack(nic, link, now_ps + link.ack_gap_ps)
    else:
        rest(nic, link)


@inline
def frame_of(link: Link, wire_id: int) -> int:
    """Which of our frames an id means."""
    return link.acked_frames + id_distance(wire_id, link.first_id + link.acked_frames)


@inline
def _echoed_stamp(link: Link, header: Header) -> int:
    return link.stamp - ((link.stamp - (header.txid & ID_MASK)) & ID_MASK)


@inline
def on_ack(nic: Nic, link: Link, now_ps: int) -> None:
    # Any ACK is cumulative, since a receiver keeps nothing out of order.
    header, control, leader = nic.header, control_of(link), link_at(link.leader)
    frames = frame_of(link, header.rxid) + 1
    if not link.acked_frames < frames <= link.high_frame:
        return
    if link.signed and header.signed:
        bits, stamp = header.congestion & 0xFF, _echoed_stamp(link, header)
        rtt_ps = max(now_ps - (stamp << nic.stamp_shift), 1)
    else:
        # Only the frame last sent can be timed, and only if it was not a replay.
        timed = frames == link.high_frame and link.rewind_frame < link.acked_frames
        bits, stamp = 0, link.stamp if frames >= link.next_frame else link.round_stamp
        rtt_ps = now_ps - link.sent_ps if timed else 0
    if rtt_ps > 0:
        count_latency(leader.latency, rtt_ps)
        control.rtt_s = rtt_ps * 1e-12
        control.least_rtt_s = min(control.least_rtt_s, control.rtt_s)
        if link.lane != 0:
            # Neither one lane's queue nor its detour is a reason to slow the others.
            leader.marks = min(leader.marks + 1, _COMMON_MARKS) if bits & ECHO else 0
            if weigh(nic, link, rtt_ps, now_ps) and leader.marks < _COMMON_MARKS:
                bits &= ~ECHO
            control.rtt_s -= max(link.least_rtt_ps - nic.base_rtt_ps, 0) * 1e-12
        control.path_rtt_s = min(control.path_rtt_s, control.rtt_s)
    control.acked = frames - link.acked_frames
    control.marked = bits & ECHO != 0
    control.load = header.reserved / FULL_LOAD if bits & WANT_LOAD else 0.0
    control.new_round = stamp > leader.round_stamp
    if control.new_round:
        leader.round_stamp = leader.stamp
        fit_full_window(control)
        control.full_window += common_wait_s(nic, leader) / control.frame_s
    if link.draining and frames == link.high_frame:
        _forget_path(link)
    if leader.trim_window < math.inf:
        leader.trim_window += control.acked * _TRIM_GROWTH / leader.trim_window**0.25
    link.draining = bits & DRAIN != 0 and frames < link.high_frame
    _acknowledge(nic, link, frames, now_ps)
    _consult(nic, link, nic.on_ack, now_ps)


@kernel
def go_back(link: Link, frame: int) -> None:
    link.rewind_stamp, link.rewind_frame = link.stamp, frame
    _seek(link, frame)
    if frame == link.acked_frames:
        link.deadline_ps = NEVER  # until the replay leaves


@kernel
def on_nack(nic: Nic, link: Link, now_ps: int) -> None:
    header = nic.header
    frame = frame_of(link, header.rxid)
    signed = link.signed and header.signed
    if not signed and frame == link.acked_frames - 1:
        frame += 1  # Tesla's module names the last frame it took, not the first it missed
    if not link.acked_frames <= frame <= link.high_frame:
        return
    trimmed = header.signed and header.congestion & TRIMMED != 0
    was_full = link.peer_full
    if frame > link.acked_frames and not trimmed:
        _acknowledge(nic, link, frame, now_ps)
    if was_full and signed:
        link.peer_full, link.hold_ps = False, 0  # there is room again
        if frame < link.high_frame and not trimmed:
            go_back(link, frame)
        return
    # Without stamps, act once for each frame, and leave a lost replay to the timer.
    news = _echoed_stamp(link, header) > link.rewind_stamp if signed else frame > link.rewind_frame
    if frame < link.next_frame and (news or frame < link.rewind_frame):
        leader = link_at(link.leader)
        if message_at(link.messages.first).is_chunk:
            # Lanes lose frames together, which is one loss. With no mark, it was the cable's and no queue's.
            is_queued = trimmed or header.congestion & ECHO != 0
            news = news and is_queued and _echoed_stamp(link, header) > leader.loss_stamp
        if trimmed and news and link.checks == 0:
            through = count_in_flight(link) - (link.next_frame - frame)
            leader.trim_window = max(min(leader.trim_window, through) / 2, 1.0)
        go_back(link, frame)
        if news:
            control_of(link).timed_out = False
            _consult_seldom(nic, link, nic.on_loss, now_ps)


@kernel
def on_nack_full(nic: Nic, link: Link, now_ps: int) -> None:
    """The peer is alive but has no room: offer it one frame now and then."""
    if link.next_frame == link.acked_frames:
        return
    if link.signed:
        frame = frame_of(link, nic.header.rxid)
        if not link.acked_frames <= frame < link.high_frame:
            return
        if frame > link.acked_frames:
            _acknowledge(nic, link, frame, now_ps)
    # Waiting as long as it has been full doubles the pause each time.
    pause_ps = min(max(now_ps - link.progress_ps, nic.base_rtt_ps), nic.timeout_ps)
    link.peer_full, link.hold_ps = True, now_ps + pause_ps
    link.retries, link.trying_ps = 0, now_ps
    go_back(link, link.acked_frames)


@kernel
def on_timeout(nic: Nic, link: Link, now_ps: int) -> None:
    link.timeouts += 1
    _forget_path(link)
    go_back(link, link.acked_frames)
    if link.lane == 0 or (link.stamp > link_at(link.leader).loss_stamp and not link.is_barred):
        control_of(link).timed_out = True
        _consult_seldom(nic, link, nic.on_loss, now_ps)
