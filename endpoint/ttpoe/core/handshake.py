"""Opening and closing links, and what a link does when its timer runs out."""

from ttp_native.jit import inline, kernel
from ttpoe.core import lanes, links, stripes
from ttpoe.core.failover import check_path
from ttpoe.core.framing import answer, id_distance, tell
from ttpoe.core.links import note_change
from ttpoe.core.receiver import expected_id
from ttpoe.core.records import ID_MASK, Failure, Header, Link, Nic, State, host_at, link_at, stripe_at
from ttpoe.core.schedule import await_answer, rest, retry_delay_ps
from ttpoe.core.sender import NONCE_MASK, frame_of, on_timeout, set_payload_bytes, stamp_now
from ttpoe.core.stripes import end
from ttpoe.wire import PAYLOAD_BYTES, WANT_LANES, Opcode

#: Tesla's module announces 0 in its OPEN_ACK. By default, a new link of its starts here.
_MODULE_FIRST_ID = 2
#: An id further than this from the present one belongs to another link.
_NEARBY_IDS = 1 << 20
#: On a fat-tree's longest path. On each, a full frame takes longer than an OPEN.
_CABLES = 6
_OPEN_RETRY_PS = 250 * 10**9


@inline
def _close_id(link: Link) -> int:
    return (link.first_id + link.queued_frames) & ID_MASK


@inline
def _is_busy(link: Link) -> bool:
    return link.messages.first != 0 or (link.stripe != 0 and stripe_at(link.stripe).busy != 0)


@inline
def _is_opening(link: Link) -> bool:
    return link.state == State.OPEN_SENT.value or link.state == State.OPEN_RECD.value


@inline
def _answers_our_open(link: Link, header: Header) -> bool:
    return _is_opening(link) and id_distance(link.first_id, header.rxid) == 1


@inline
def _offer(nic: Nic, link: Link, header: Header) -> None:
    """What follows the headers of an OPEN or OPEN_ACK, where other endpoints take it for padding."""
    if link.stripe != 0 or nic.payload_bytes > PAYLOAD_BYTES:
        header.payload_bytes = nic.payload_bytes
    if link.stripe != 0:
        header.session, header.lanes = stripe_at(link.stripe).session, link.lane_count
        header.congestion = WANT_LANES if link.lane_count and header.opcode == Opcode.OPEN.value else 0


@inline
def _has_restarted(stripe: int, header: Header) -> bool:
    """Whether the peer's offer is from another stripe than its links in other planes."""
    return stripe != 0 and stripe_at(stripe).peer_session not in (0, header.session & ID_MASK)


@kernel
def _ask(nic: Nic, link: Link, now_ps: int) -> None:
    """Send whatever this state needs an answer to, other than data."""
    link.deadline_ps = now_ps + retry_delay_ps(nic, link)
    if _is_opening(link):
        # On slow cables the timeout is seconds, for queues that an OPEN does not wait in.
        link.deadline_ps = min(link.deadline_ps, now_ps + max(_OPEN_RETRY_PS, 4 * nic.base_rtt_ps))
        _offer(nic, link, tell(nic, link, Opcode.OPEN, link.first_id - 1, 0))
    elif link.state == State.CLOSE_SENT.value:
        if link.delivered_frames >= link.peer_final_frames or link.signed:
            tell(nic, link, Opcode.CLOSE, _close_id(link), expected_id(link) - 1)
    else:
        last_id = link.first_id + link.acked_frames - 1
        probe = tell(nic, link, Opcode.PAYLOAD, last_id, stamp_now(nic, link, now_ps))
        probe.reserved = link.peer_first_id & NONCE_MASK
        if link.retries > 1:
            check_path(nic, link)


@kernel
def create_leader(nic: Nic, mac: int, ip: int, vc: int) -> int:
    address = stripes.create_leader(nic, mac, ip, vc)
    if address != 0 and link_at(address).stripe != 0:
        link_at(address).session = stripe_at(link_at(address).stripe).session
    return address


@kernel
def start_open(nic: Nic, link: Link, now_ps: int) -> None:
    link.state = State.OPEN_SENT.value
    await_answer(nic, link, now_ps)
    _ask(nic, link, now_ps)


@kernel
def _become_open(nic: Nic, link: Link, now_ps: int) -> None:
    link.state, link.signed, link.heard_ps = State.OPEN.value, nic.header.signed, now_ps
    rest(nic, link)
    note_change(nic, link)
    most_bytes = nic.header.payload_bytes & 0xFFFF or PAYLOAD_BYTES
    if most_bytes < link.payload_bytes:
        set_payload_bytes(nic, link, most_bytes, now_ps)
    if link.stripe != 0:
        if nic.header.session != 0:
            lanes.agree(nic, link, nic.header)
        stripes.opened(nic, link, now_ps)


@kernel
def _agree(nic: Nic, link: Link) -> None:
    """Answer an OPEN. Our own endpoints also hear how many links may send to this host at once."""
    reply = answer(nic, Opcode.OPEN_ACK, link.first_id, nic.header.txid)
    reply.reserved = min(nic.most_leaders, 0xFFFF) if nic.header.signed else 0
    if nic.header.session != 0 and link.state < State.OPEN.value:
        lanes.agree(nic, link, nic.header)
    if nic.header.payload_bytes != 0:
        _offer(nic, link, reply)


@kernel
def _accept(nic: Nic, now_ps: int) -> None:
    header = nic.header
    ip, vc = header.ip & ID_MASK, header.vc & 0xFF
    stripe = stripes.find(nic, header.mac, ip, vc)
    if _has_restarted(stripe, header):
        stripes.end_stripe(host_at(nic.host), stripe, Failure.RESET.value, now_ps)
    address = create_leader(nic, header.mac, ip, vc)
    if address == 0:
        answer(nic, Opcode.OPEN_NACK, 0, header.txid)
        return
    link = link_at(address)
    link.peer_first_id, link.accepted, link.like_module = header.txid + 1, True, _opens_like_module(header)
    if not header.signed:
        # The module ignores the id in our OPEN_ACK, and acknowledges all up to this one without taking it.
        link.first_id = header.rxid + 1
    _become_open(nic, link, now_ps)
    _agree(nic, link)


@inline
def _opens_like_module(header: Header) -> bool:
    """Others leave rxid 0. The module has its last id taken there, which starts out equal to txid."""
    return not header.signed and (header.rxid != 0 or header.txid == 0)


@kernel
def _on_unsigned_open(nic: Nic, link: Link, now_ps: int) -> None:
    """An OPEN on an open link, with the last id that we acknowledged and the last that the peer took.

    The module sends one when its target is set again, when it restarts, and when our OPEN_ACK is late.
    """
    header = nic.header
    if link.first_id_guessed:
        link.peer_first_id, link.first_id_guessed = header.txid + 1, False
    unacknowledged = id_distance(expected_id(link), header.txid) - 1
    taken = frame_of(link, header.rxid) + 1
    if not 0 <= unacknowledged <= link.delivered_frames or (link.accepted and taken > link.high_frame):
        end(nic, link, Failure.RESET.value, now_ps)
        _accept(nic, now_ps)
        return
    _agree(nic, link)
    # A late copy of an OPEN looks like a restart. Only the peer's next frames tell the two apart.
    fits = link.acked_frames <= taken <= link.high_frame
    has_moved_on = taken > 0 or unacknowledged < link.delivered_frames or not link.accepted
    link.reopened = unacknowledged > 0 and not (fits and has_moved_on and unacknowledged == 1)
    link.reopened_id = (header.txid + 1) & ID_MASK
    if not fits:
        link.doubted = True
        # The module answers an empty PAYLOAD with a NACK that names the last id that it took.
        tell(nic, link, Opcode.PAYLOAD, link.first_id + link.acked_frames - 1, 0)


@inline
def shows_restart(link: Link, header: Header) -> bool:
    """Whether a NACK comes from a peer that has forgotten what it acknowledged."""
    possible = link.acked_frames - 1 <= frame_of(link, header.rxid) <= link.high_frame
    return link.doubted and not header.signed and not possible  # a switch's NACK has our signature


@kernel
def refuse_gateway(nic: Nic) -> None:
    """The nodes behind a gateway share its MAC address, so we and the fabric would mix up their links."""
    header = nic.header
    nic.ignored_frames += 1
    if header.opcode == Opcode.OPEN.value:
        answer(nic, Opcode.OPEN_NACK, 0, header.txid).gateway_node = header.gateway_node
        nic.refused_gateway, nic.refused_node = header.mac, header.gateway_node


@kernel
def on_open(nic: Nic, address: int, now_ps: int) -> None:
    header = nic.header
    if address == 0:
        _accept(nic, now_ps)
        return
    link = link_at(address)
    repeated = id_distance(link.peer_first_id, header.txid) == 1 and link.signed == header.signed
    if _is_opening(link):
        link.state, link.peer_first_id = State.OPEN_RECD.value, header.txid + 1
        _agree(nic, link)
    elif link.state == State.CLOSED.value:
        if repeated and link.signed:
            answer(nic, Opcode.OPEN_NACK, 0, header.txid)
        else:
            _accept(nic, now_ps)
    elif not link.signed and not header.signed:
        _on_unsigned_open(nic, link, now_ps)
    elif repeated:
        _agree(nic, link)
    else:
        end(nic, link, Failure.RESET.value, now_ps)
        _accept(nic, now_ps)


@kernel
def _on_open_ack(nic: Nic, link: Link, now_ps: int) -> None:
    header, control = nic.header, links.control_of(link)
    if link.retries == 0:
        # This exchange passes all queued data, so it shows the bare round trip even on a busy path.
        bare_s = (now_ps - link.trying_ps + _CABLES * nic.frame_ps) * 1e-12
        control.least_rtt_s = min(control.least_rtt_s, bare_s)
    control.peer_links = header.reserved if header.signed else 0
    link.like_module = not header.signed and header.txid == 0
    if not link.like_module:
        link.peer_first_id = header.txid
    elif link.state == State.OPEN_SENT.value:
        link.peer_first_id, link.first_id_guessed = _MODULE_FIRST_ID, True
    _become_open(nic, link, now_ps)


@kernel
def _on_close(nic: Nic, link: Link, now_ps: int) -> None:
    header = nic.header
    ahead = id_distance(header.txid, expected_id(link))
    if _is_opening(link) or (link.signed and ahead != 0):
        answer(nic, Opcode.CLOSE_ACK, 0, header.txid)  # it closes an earlier link
        return
    # The module sends 0 for both ids, or stale ones. It has discarded its data, and a NACK would hang it.
    if link.like_module:
        if link.nacked or link.refused:
            answer(nic, Opcode.CLOSE_ACK, 0, header.txid)
            end(nic, link, Failure.RESET.value, now_ps)
            return
    elif header.txid != 0 and 0 < ahead < _NEARBY_IDS:
        answer(nic, Opcode.NACK, 0, expected_id(link))
        return
    if link.state == State.CLOSE_SENT.value:
        answer(nic, Opcode.CLOSE_ACK, 0, header.txid)
        end(nic, link, Failure.NONE.value, now_ps)
        return
    link.state, link.closing, link.peer_close_id = State.CLOSE_RECD.value, True, header.txid
    claims_too_much = header.rxid != 0 and 0 < id_distance(header.rxid, _close_id(link)) < _NEARBY_IDS
    if _is_busy(link) or (claims_too_much and not link.like_module):
        answer(nic, Opcode.CLOSE_NACK, _close_id(link) - 1, header.txid)


@kernel
def _on_close_answer(nic: Nic, link: Link, now_ps: int) -> None:
    header = nic.header
    # The module's answers name neither our CLOSE nor its own last frame.
    if link.signed and header.rxid != _close_id(link):
        return
    if header.opcode == Opcode.CLOSE_ACK.value:
        whole = link.delivered_frames >= link.peer_final_frames
        end(nic, link, Failure.NONE.value if whole else Failure.RESET.value, now_ps)
        return
    missing = id_distance(header.txid, expected_id(link)) + 1
    if missing > 0 and (link.signed or (header.txid != 0 and missing < _NEARBY_IDS)):
        link.peer_final_frames = link.delivered_frames + missing
    link.trying_ps = now_ps


@kernel
def on_control(nic: Nic, link: Link, now_ps: int) -> None:
    """Any frame but OPEN, PAYLOAD and the answers to a PAYLOAD, for a link that is not closed."""
    header = nic.header
    if header.opcode == Opcode.OPEN_ACK.value:
        if _answers_our_open(link, header) and _has_restarted(link.stripe, header):
            end(nic, link, Failure.RESET.value, now_ps)
        elif _answers_our_open(link, header):
            _on_open_ack(nic, link, now_ps)
    elif header.opcode == Opcode.OPEN_NACK.value:
        if _answers_our_open(link, header):
            end(nic, link, Failure.REFUSED.value, now_ps)
    elif header.opcode == Opcode.CLOSE.value:
        _on_close(nic, link, now_ps)
    elif header.opcode == Opcode.CLOSE_ACK.value or header.opcode == Opcode.CLOSE_NACK.value:
        if link.state == State.CLOSE_SENT.value:
            _on_close_answer(nic, link, now_ps)
    elif header.opcode == Opcode.NACK_NOLINK.value and link.state >= State.OPEN.value:
        # The module returns the PAYLOAD's rxid, where the specification has its txid.
        ours = link.acked_frames - link.probing <= frame_of(link, header.rxid) < link.high_frame
        if ours or (not link.signed and header.rxid == 0 and link.acked_frames < link.high_frame):
            end(nic, link, Failure.RESET.value, now_ps)


@kernel
def advance_close(nic: Nic, link: Link, now_ps: int) -> None:
    """Go on with a close that waited for our last message to be acknowledged."""
    if _is_busy(link):
        return
    if link.state == State.OPEN.value:
        link.state = State.CLOSE_SENT.value
        await_answer(nic, link, now_ps)
        _ask(nic, link, now_ps)
    elif link.state == State.CLOSE_RECD.value:
        tell(nic, link, Opcode.CLOSE_ACK, 0, link.peer_close_id)
        end(nic, link, Failure.NONE.value, now_ps)


@kernel
def on_deadline(nic: Nic, link: Link, now_ps: int) -> None:
    sending = link.acked_frames < link.high_frame
    if link.state == State.OPEN.value and not sending:
        if link.wake_at_bytes == 0 or now_ps - link.heard_ps < nic.give_up_ps:
            rest(nic, link)
            return
        if not link.probing:
            link.probing, link.trying_ps = True, now_ps
    elif link.state == State.CLOSE_SENT.value and link.delivered_frames < link.peer_final_frames:
        link.trying_ps = max(link.trying_ps, link.heard_ps)
    is_lost = link.lane == 0 and now_ps - link.trying_ps >= nic.give_up_ps
    if is_lost and not stripes.is_heard_elsewhere(nic, link, now_ps):
        end(nic, link, Failure.UNREACHABLE.value, now_ps)
        return
    link.retries += 1
    if sending:
        on_timeout(nic, link, now_ps)
    else:
        _ask(nic, link, now_ps)
