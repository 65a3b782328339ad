"""What compiled code calls. NICs, links and messages are addresses; the caller owns time and the cable.

After any call, `next_time` may have moved, and `take_finished` and `take_changed` may have news.
"""

from ttp_native.jit import inline, kernel
from ttpoe.core import failover, handshake, lanes, links, receiver, regions, sender, stripes
from ttpoe.core.framing import answer, decode, send_reply
from ttpoe.core.queues import END, NEXT_CHANGED, NEXT_MESSAGE, NEXT_READY, next_timer_ps, pop, pop_timer, push
from ttpoe.core.records import (
    DIRECT,
    ID_MASK,
    Failure,
    Link,
    Message,
    Nic,
    State,
    chunk_at,
    host_at,
    link_at,
    message_at,
    nic_at,
    stripe_at,
    write_at,
)
from ttpoe.core.schedule import rest, schedule, sendable_ps
from ttpoe.wire import ABORT, COMMIT, VC_COUNT, WIRE_OVERHEAD_BYTES, Opcode


@kernel
def find_link(nic: int, peer_mac: int, peer_ip: int, vc: int) -> int:
    """The newest link with a peer, in any state; or 0. `peer_ip` is 0 for the raw framing."""
    return links.find(nic_at(nic), peer_mac, peer_ip, vc, 0)


@kernel
def open_link(nic: int, peer_mac: int, peer_ip: int, vc: int, now_ps: int) -> int:
    """The link with a peer, which starts to open unless it exists; or 0 if the NIC has no room for it."""
    link = find_link(nic, peer_mac, peer_ip, vc)
    if link == 0 or link_at(link).state == State.CLOSED.value:
        link = handshake.create_leader(nic_at(nic), peer_mac, peer_ip & ID_MASK, vc & 0xFF)
        if link != 0:
            handshake.start_open(nic_at(nic), link_at(link), now_ps)
            schedule(nic_at(nic), link_at(link), now_ps)
    return link


@inline
def _start(message: Message, link: int, now_ps: int) -> None:
    message.link, message.start_ps, message.next = link, now_ps, 0
    message.done_bytes, message.longest_stall_ps, message.end_ps, message.failure = 0, 0, 0, 0


@kernel
def send(address: int, message: int, now_ps: int) -> None:
    """Queue a message on a link, which need not be open yet. It finishes when its last byte is acked."""
    link = link_at(address)
    nic = nic_at(link.nic)
    _start(message_at(message), address, now_ps)
    if link.state == State.CLOSED.value or link.closing:
        links.finish(nic, message, links.reason_closed(link), now_ps)
    elif message_at(message).size <= 0:
        links.finish(nic, message, Failure.NONE.value, now_ps)
    else:
        sender.enqueue(nic, link, message, now_ps)
        schedule(nic, link, now_ps)


@kernel
def write(address: int, message: int, now_ps: int) -> None:
    """Queue a Write on a link's stripe. Writes may finish in any order. A peer that takes none refuses it."""
    link = link_at(address)
    nic = nic_at(link.nic)
    _start(message_at(message), address, now_ps)
    if link.state == State.CLOSED.value or link.closing:
        links.finish(nic, message, links.reason_closed(link), now_ps)
    elif link.stripe == 0 or (link.state >= State.OPEN.value and stripe_at(link.stripe).peer_session == 0):
        links.finish(nic, message, Failure.REFUSED.value, now_ps)
    else:
        stripes.post(nic, link, message, now_ps)


@kernel
def abort_write(message: int, now_ps: int) -> None:
    """It finishes once the peer knows: as ABORTED, or with no failure if all of it had landed."""
    stripes.abort(message, now_ps)


@kernel
def expect(address: int, message: int, now_ps: int) -> None:
    """Have a message finish when its `size` bytes have arrived, after those of earlier such messages."""
    link = link_at(address)
    nic = nic_at(link.nic)
    _start(message_at(message), address, now_ps)
    link.expected_bytes += message_at(message).size
    message_at(message).end = link.expected_bytes
    if link.state == State.CLOSED.value and link.expected_bytes > link.delivered_bytes:
        links.finish(nic, message, links.reason_closed(link), now_ps)
    else:
        push(link.expected, message, NEXT_MESSAGE)
        receiver.finish_arrivals(nic, link, now_ps)


@kernel
def read(address: int, target: int, limit: int) -> int:
    """Take up to `limit` bytes from a link's inbox, and tell how many. The NIC must have inboxes."""
    link = link_at(address)
    return receiver.take_bytes(nic_at(link.nic), link, target, limit)


@kernel
def watch(address: int, size: int, now_ps: int) -> None:
    """List a link as changed once this many bytes can be read. Meanwhile, check that the peer lives."""
    link = link_at(address)
    nic = nic_at(link.nic)
    link.wake_at_bytes = link.read_bytes + size
    if link.state == State.OPEN.value and link.acked_frames == link.high_frame and not link.probing:
        rest(nic, link)
        schedule(nic, link, now_ps)


@kernel
def close_link(address: int, now_ps: int) -> None:
    """Close a link once the messages queued at both ends are through."""
    link = link_at(address)
    link.closing = True
    handshake.advance_close(nic_at(link.nic), link, now_ps)
    schedule(nic_at(link.nic), link, now_ps)


@kernel
def abort_link(address: int, now_ps: int) -> None:
    """Close a link at once. The peer gets an error when it next sends or probes."""
    link = link_at(address)
    if link.state != State.CLOSED.value:
        stripes.end(nic_at(link.nic), link, Failure.ABORTED.value, now_ps)


@kernel
def release_link(address: int) -> None:
    """Give up a closed link's record, with its counters and unread bytes, to make room for another."""
    link = link_at(address)
    while link.replaying.first != 0:
        pop(link.replaying, NEXT_READY)
    links.recycle(nic_at(link.nic), link)


@inline
def _on_payload(nic: Nic, address: int, frame: int, now_ps: int) -> int:
    header = nic.header
    link = link_at(address)
    if address != 0 and link.state >= State.OPEN.value:
        # The nonce shows that the sender has heard from this very link, so no stray copy of an earlier
        # link's OPEN and data is ever delivered again.
        if not link.signed or (header.signed and header.reserved == link.first_id & sender.NONCE_MASK):
            link_at(link.leader).heard_ps = now_ps
            return address if receiver.on_payload(nic, link, frame, now_ps) else 0
    elif address != 0 and link.state != State.CLOSED.value:
        return 0  # it overtook the OPEN_ACK, and will be sent again
    answer(nic, Opcode.NACK_NOLINK, 0, header.txid)
    return 0


@kernel
def _first_on_lane(nic: Nic) -> int:
    """The new lane of a PAYLOAD. Failing that, a leader that is not open and will not take it, or 0."""
    header = nic.header
    address = links.find(nic, header.mac, header.ip & ID_MASK, header.vc & 0xFF, 0)
    leader = link_at(address)
    if address == 0 or leader.state < State.OPEN.value:
        return address
    is_ours = leader.stripe != 0 and header.reserved == leader.first_id & sender.NONCE_MASK
    return lanes.add_lane(nic, leader, header.lane & 0xFF) if is_ours else 0


@kernel
def _on_refusal(nic: Nic, link: Link, now_ps: int) -> None:
    """The peer will never take this chunk, so something else must go in its place."""
    frame, address = sender.frame_of(link, nic.header.rxid), link.messages.first
    while address > END and message_at(address).first_frame != frame:
        address = message_at(address).next
    if address > END and message_at(address).is_chunk and chunk_at(address).write != 0:
        chunk = chunk_at(address)
        refused = write_at(chunk.write)
        if chunk.flags & ABORT:  # it came after all of the write
            chunk.flags ^= ABORT | COMMIT
            refused.failure, refused.done_bytes = Failure.NONE.value, refused.size
        elif not refused.is_ending:
            stripes.abort(chunk.write, now_ps)
            refused.failure = Failure.DENIED.value
    sender.on_nack(nic, link, now_ps)


@kernel
def _on_other(nic: Nic, address: int, now_ps: int) -> None:
    header = nic.header
    link = link_at(address)
    if header.opcode == Opcode.CHECK.value:
        # While our leader is still opening we take no data, so its lanes must not seem to work.
        leader = links.find(nic, header.mac, header.ip & ID_MASK, header.vc & 0xFF, 0)
        if leader == 0 or not State.CLOSED.value < link_at(leader).state < State.OPEN.value:
            answer(nic, Opcode.ACK, 0, header.rxid)
    elif header.lane != 0 and header.opcode < Opcode.ACK.value:
        nic.ignored_frames += 1
    elif header.opcode == Opcode.OPEN.value:
        handshake.on_open(nic, address, now_ps)
    elif address == 0 or link.state == State.CLOSED.value:
        if header.opcode == Opcode.CLOSE.value:
            answer(nic, Opcode.CLOSE_ACK, 0, header.txid)
    elif header.opcode == Opcode.NACK.value:
        if handshake.shows_restart(link, header):
            stripes.end(nic, link, Failure.RESET.value, now_ps)
            answer(nic, Opcode.NACK_NOLINK, 0, 0)  # the module then opens a new link
        elif link.state >= State.OPEN.value:
            sender.on_nack(nic, link, now_ps)
    elif header.opcode == Opcode.NACK_FULL.value and header.is_chunk:
        _on_refusal(nic, link, now_ps)
    elif header.opcode == Opcode.NACK_FULL.value:
        sender.on_nack_full(nic, link, now_ps)
    else:
        handshake.on_control(nic, link, now_ps)


@kernel
def receive(address: int, frame: int, length: int, now_ps: int) -> int:
    """Take a frame from the cable. Gives its link if it delivered data, else 0.

    A NIC without inboxes reads only the headers.
    """
    nic = nic_at(address)
    if not decode(nic, frame, length):
        nic.ignored_frames += 1
        return 0
    header = nic.header
    if header.gateway_node != DIRECT:
        handshake.refuse_gateway(nic)
        return 0
    found = links.find(nic, header.mac, header.ip & ID_MASK, header.vc & 0xFF, header.lane & 0xFF)
    if header.opcode == Opcode.PAYLOAD.value:
        if header.lane != 0 and (found == 0 or link_at(found).state == State.CLOSED.value):
            found = _first_on_lane(nic) if header.is_chunk else 0
        if header.lane != 0 and not header.is_chunk:
            return 0
        return _on_payload(nic, found, frame, now_ps)
    link = link_at(found)
    if header.opcode == Opcode.ACK.value and found != 0 and link.state >= State.OPEN.value:
        sender.on_ack(nic, link, now_ps)
        link.heard_ps = link_at(link.leader).heard_ps = now_ps
    else:
        _on_other(nic, found, now_ps)
    if found != 0:
        leader = link_at(link.leader)
        if link.stripe != 0 and Opcode.ACK.value <= header.opcode <= Opcode.NACK_FULL.value:
            link.unanswered = 0
            if link.is_barred or leader.is_resting:
                failover.revive(nic, link, now_ps)
            stripes.collect(nic, leader, now_ps)
        if leader.closing:
            handshake.advance_close(nic, leader, now_ps)
        schedule(nic, link, now_ps)
    return 0


@kernel
def _run_timers(nic: Nic, now_ps: int) -> None:
    while next_timer_ps(nic) <= now_ps:
        link = pop_timer(nic)
        if link.deadline_ps <= now_ps:
            handshake.on_deadline(nic, link, now_ps)
        if link.check_ps <= now_ps:
            failover.on_overdue(nic, link, now_ps)
        schedule(nic, link, now_ps)


@inline
def _occupy_cable(nic: Nic, length: int, now_ps: int) -> None:
    # A caller that comes late may catch up a little, but idle time earns no burst.
    start_ps = now_ps if nic.idle else max(nic.free_ps, now_ps - nic.catch_up_ps)
    if not nic.idle:
        nic.late_ps += start_ps - nic.free_ps
    duration_ps = round((length + WIRE_OVERHEAD_BYTES) * nic.byte_ps) if nic.byte_ps else nic.frame_ps
    nic.free_ps, nic.idle = start_ps + duration_ps, False


@inline
def _has_ready(nic: Nic) -> bool:
    waiting = 0
    for rank in range(VC_COUNT):
        waiting |= (links.ready_queue(nic, rank).first != 0) << rank
    return waiting & ~nic.paused != 0


@inline
def _take_ready(nic: Nic, now_ps: int) -> int:
    for rank in range(VC_COUNT):
        queue = links.ready_queue(nic, rank)
        while queue.first != 0 and not nic.paused >> rank & 1:
            address = pop(queue, NEXT_READY)
            leader = link_at(address)
            if sendable_ps(leader) <= now_ps:
                ready = stripes.next_sender(nic, leader, now_ps) if leader.stripe else address
                if ready != 0:
                    return ready
            schedule(nic, leader, now_ps)
    return 0


@kernel
def transmit(address: int, frame: int, now_ps: int) -> int:
    """Run the timers that are due, write the next frame if there is one, and give its length or 0.

    It writes `nic.written_bytes`, and the payload if the message has `data`.
    The frame has left at `nic.free_ps`.
    """
    nic = nic_at(address)
    if next_timer_ps(nic) <= now_ps:
        _run_timers(nic, now_ps)
    nic.sent_link = 0
    cable_free = nic.free_ps <= now_ps
    if nic.reply_count != 0 and (cable_free or nic.byte_ps == 0):
        length = send_reply(nic, frame)
        if nic.byte_ps == 0:
            return length  # it takes no time, so the cable is as idle as it was
        _occupy_cable(nic, length, now_ps)
    else:
        ready = _take_ready(nic, now_ps) if cable_free else 0
        if ready == 0:
            nic.idle |= cable_free
            return 0
        length = sender.send_payload(nic, link_at(ready), frame, now_ps)
        _occupy_cable(nic, length, now_ps)
        schedule(nic, link_at(ready), now_ps)
    nic.idle = nic.reply_count == 0 and not _has_ready(nic)
    return length


@inline
def next_time(address: int) -> int:
    """When to call `transmit`. It may be in the past, or NEVER."""
    nic = nic_at(address)
    if nic.reply_count != 0 and nic.byte_ps == 0:
        return 0
    # A timer that falls due while the cable is busy can wait for it.
    work_ps = 0 if nic.reply_count != 0 or _has_ready(nic) else next_timer_ps(nic)
    return max(work_ps, nic.free_ps)


@inline
def take_finished(nic: int) -> int:
    """A message that is done or has failed, or 0."""
    return pop(nic_at(nic).finished, NEXT_MESSAGE)


@inline
def take_arrival(nic: int) -> int:
    """The Arrival of a peer's write that has ended, or 0. It is good until the next frame is received."""
    return regions.take_arrival(host_at(nic_at(nic).host))


@inline
def take_changed(nic: int) -> int:
    """A link that opened, closed, failed or has the bytes that `watch` asked for; or 0."""
    return pop(nic_at(nic).changed, NEXT_CHANGED)
