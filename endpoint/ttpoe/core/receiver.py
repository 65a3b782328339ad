"""The receiving half of an open link: take the next frame in order, and answer."""

from ttp_native.jit import inline, kernel
from ttp_native.memory import copy
from ttpoe.core.framing import answer, id_distance, tell
from ttpoe.core.links import finish, note_change
from ttpoe.core.queues import NEXT_MESSAGE, pop
from ttpoe.core.records import ID_MASK, Failure, Header, Link, Nic, message_at
from ttpoe.core.regions import REFUSED, take_chunk
from ttpoe.core.stripes import end
from ttpoe.wire import ECHO, MARKED, WANT_LOAD, Opcode


@inline
def expected_id(link: Link) -> int:
    return (link.peer_first_id + link.delivered_frames) & ID_MASK


@inline
def _respond(nic: Nic, opcode: Opcode, rxid: int) -> Header:
    header = nic.header
    stamp, bits = header.rxid & ID_MASK, header.congestion
    reply = answer(nic, opcode, stamp if header.signed else 0, rxid)
    if header.signed:
        reply.congestion = (ECHO if bits & MARKED else 0) | (WANT_LOAD if bits & WANT_LOAD else 0)
    return reply


@kernel
def _store(nic: Nic, link: Link, data: int, size: int) -> None:
    start = link.delivered_bytes % nic.inbox_bytes
    first_part = min(size, nic.inbox_bytes - start)
    copy(link.inbox + start, data, first_part)
    copy(link.inbox, data + first_part, size - first_part)


@kernel
def finish_arrivals(nic: Nic, link: Link, now_ps: int) -> None:
    while link.expected.first != 0:
        message = message_at(link.expected.first)
        message.done_bytes = message.size - min(max(message.end - link.delivered_bytes, 0), message.size)
        if message.end > link.delivered_bytes:
            break
        finish(nic, pop(link.expected, NEXT_MESSAGE), Failure.NONE.value, now_ps)


@inline
def _count_arrival(nic: Nic, link: Link, now_ps: int) -> None:
    header = nic.header
    if header.congestion & MARKED:
        link.marked_frames += 1
    # After a long silence the stamps may have wrapped, and nothing old is still under way.
    comparable = link.peer_stamp != 0 and now_ps - link.stamp_seen_ps < 1 << (nic.stamp_shift + 26)
    if comparable and id_distance(header.rxid, link.peer_stamp) < 0:
        link.reordered_frames += 1
    else:
        link.peer_stamp, link.stamp_seen_ps = header.rxid, now_ps


@kernel
def _refuse(nic: Nic, link: Link, ahead: int, now_ps: int) -> None:
    """Answer a PAYLOAD that is not the next one, is empty or finds no room."""
    header = nic.header
    if link.reopened and ahead < 0 and header.txid == link.reopened_id:
        # Tesla's module restarts at the same id. To call this a duplicate might lose its data.
        end(nic, link, Failure.RESET.value, now_ps)
        answer(nic, Opcode.NACK_NOLINK, 0, header.txid)
    elif -link.delivered_frames <= ahead < 0:
        link.duplicate_frames += 1
        _respond(nic, Opcode.ACK, header.txid)
    elif ahead == 0 and header.size > 0:
        link.refused = True
        _respond(nic, Opcode.NACK_FULL, header.txid)
    else:
        link.gap_frames += 1
        # One NACK for a gap, and one more each time the sender has gone back and lost the frame again.
        if not link.refused and not (link.nacked and ahead > link.gap_frame):
            _respond(nic, Opcode.NACK, expected_id(link))
        link.nacked, link.gap_frame = True, ahead


@inline
def _guess_again(link: Link, header: Header) -> None:
    """An OPEN_ACK announced id 0. The specification means that, but the module's ids go on from before.

    So ask for frame 0. The module, which has one frame in flight, repeats that frame instead.
    """
    repeated = link.nacked and id_distance(header.txid, 0) == link.gap_frame
    link.peer_first_id = header.txid if repeated else 0


@inline
def on_payload(nic: Nic, link: Link, frame: int, now_ps: int) -> bool:
    """Whether the PAYLOAD in hand was delivered."""
    header = nic.header
    size = header.size & 0xFFFF
    if link.signed:
        if size == 0:  # the peer asks whether we are still there, or have its last chunk
            is_behind = header.is_chunk and id_distance(header.txid, expected_id(link)) >= 0
            _respond(
                nic, Opcode.NACK if is_behind else Opcode.ACK, expected_id(link) if is_behind else header.txid
            )
            return False
        _count_arrival(nic, link, now_ps)
    elif link.first_id_guessed and header.txid != link.peer_first_id:
        _guess_again(link, header)
    ahead = id_distance(header.txid, expected_id(link))
    stores = nic.inbox_bytes != 0 and not header.is_chunk
    full = stores and link.delivered_bytes + size - link.read_bytes > nic.inbox_bytes
    if ahead != 0 or size == 0 or full:
        _refuse(nic, link, ahead, now_ps)
        return False
    if header.is_chunk:
        landed_bytes = take_chunk(nic, link, frame + header.payload_offset, size)
        if landed_bytes < 0:
            _respond(nic, Opcode.NACK_FULL, header.txid).is_chunk = landed_bytes == REFUSED
            return False
        header.size = landed_bytes
        link.landed_bytes += landed_bytes
    else:
        if stores:
            _store(nic, link, frame + header.payload_offset, size)
        link.delivered_bytes += size
    link.delivered_frames += 1
    link.nacked, link.refused, link.reopened, link.first_id_guessed = False, False, False, False
    _respond(nic, Opcode.ACK, header.txid)
    if link.expected.first != 0:
        finish_arrivals(nic, link, now_ps)
    if 0 < link.wake_at_bytes <= link.delivered_bytes:
        link.wake_at_bytes = 0
        note_change(nic, link)
    return True


@kernel
def take_bytes(nic: Nic, link: Link, target: int, limit: int) -> int:
    """Move bytes out of a link's inbox, and tell how many."""
    size = min(limit, link.delivered_bytes - link.read_bytes)
    start = link.read_bytes % nic.inbox_bytes
    first_part = min(size, nic.inbox_bytes - start)
    copy(target, link.inbox + start, first_part)
    copy(target + first_part, link.inbox, size - first_part)
    link.read_bytes += size
    if link.refused and 2 * (link.delivered_bytes - link.read_bytes) <= nic.inbox_bytes:
        link.refused = False
        tell(nic, link, Opcode.NACK, link.peer_stamp, expected_id(link))
    return size
