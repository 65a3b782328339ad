"""The sending half of remote writes. A stripe is all that joins two hosts on a VC: a leader in each plane,
and their lanes. It cuts its writes into chunks, one for each frame, for whichever leader has room.

The chunks of a lane or a plane that has failed are repeated elsewhere, and void ones are left in their place.
"""

from ttp_native.jit import inline, kernel
from ttp_native.memory import clear, load64, record_address, store64
from ttpoe import planes
from ttpoe.core import lanes, links, sender
from ttpoe.core.chunks import GENERATION_MASK
from ttpoe.core.queues import END, NEXT_MESSAGE, NEXT_READY, pop, push, remove
from ttpoe.core.records import (
    WRITE_SLOTS,
    Chunk,
    Failure,
    Host,
    Link,
    Nic,
    Slot,
    State,
    Stripe,
    Write,
    chunk_at,
    host_at,
    link_at,
    nic_at,
    stripe_at,
    write_at,
)
from ttpoe.core.regions import slot_of
from ttpoe.core.schedule import schedule
from ttpoe.wire import ABORT, COMMIT, LONG, MAX_LANES, REPEAT, VOID

_STRIPE_BYTES, _CHUNK_BYTES, _SLOT_BYTES = Stripe.itemsize, Chunk.itemsize, Slot.itemsize
_NEXT_SPARE = Stripe.offset_of("next_spare")
#: Enough CHECKs to find every lane dead, and to ask two others each time.
_MOST_CREDIT = 6 * MAX_LANES
_first_plane = inline(planes.first_plane)


@kernel
def find(nic: Nic, mac: int, ip: int, vc: int) -> int:
    """Where a host's ports have different addresses, its peer's differ in the same bits."""
    host = host_at(nic.host)
    for plane in range(host.planes):
        other = nic_at(host.nics[plane])
        link = links.find(other, mac ^ nic.mac ^ other.mac, ip, vc, 0)
        if link != 0 and link_at(link).stripe != 0:
            return link_at(link).stripe
    return 0


@kernel
def create_leader(nic: Nic, mac: int, ip: int, vc: int) -> int:
    """A closed link, in the stripe of any other with this peer; or 0 if there is no room."""
    host = host_at(nic.host)
    address = find(nic, mac, ip, vc) if host.max_stripes else 0
    link = links.create(nic, mac, ip, vc, 0)
    if link == 0 or host.max_stripes == 0:
        return link
    if address == 0:
        address = pop(host.spare_stripes, _NEXT_SPARE)
        if address == 0:
            address = host.stripes + host.stripe_count * _STRIPE_BYTES
            host.stripe_count += 1
        stripe_at(address).index = (address - host.stripes) // _STRIPE_BYTES
        stripe_at(address).session = links.draw(nic) | 1
    link_at(link).stripe, stripe_at(address).leaders[nic.plane] = address, link
    links.set_lane_count(nic, link_at(link), nic.lanes if nic.lanes <= nic.lanes_left else 0)
    return link


@kernel
def wake(host: Host, stripe: Stripe, now_ps: int) -> None:
    """Choose the leaders that take chunks: all that work, or with one lane only the first of them."""
    has_one = False
    for is_resting in (False, True):
        has_awake = has_one
        for turn in range(host.planes):
            address = stripe.leaders[(stripe.first_plane + turn) % host.planes]
            link = link_at(address)
            if address != 0 and link.state >= State.OPEN.value and link.is_resting == is_resting:
                link.takes_chunks = not has_awake and (is_resting or host.uses_all_planes or not has_one)
                has_one = True
                schedule(nic_at(link.nic), link, now_ps)


@kernel
def opened(nic: Nic, link: Link, now_ps: int) -> None:
    """The peer's OPEN or OPEN_ACK is in hand."""
    host, stripe = host_at(nic.host), stripe_at(link.stripe)
    stripe.peer_session = nic.header.session
    if stripe.peer_session == 0:
        links.set_lane_count(nic, link, 0)
        _fail_writes(host, stripe, Failure.REFUSED.value, now_ps)
        return
    stripe.stride = min(stripe.stride, link.payload_bytes) if stripe.stride else link.payload_bytes
    stripe.first_plane = _first_plane(nic.mac, link.peer_mac, link.vc, host.planes) - 1
    wake(host, stripe, now_ps)


@kernel
def _start(host: Host, stripe: Stripe, address: int, number: int) -> None:
    """The write with the least left to send goes first, so a small one never waits for a large one."""
    write, slot = write_at(address), slot_of(host, stripe, number)
    slot.write, slot.leaving_generation = address, (slot.leaving_generation + 1) & GENERATION_MASK
    write.slot, write.generation = number, slot.leaving_generation
    stripe.used_slots = max(stripe.used_slots, number + 1)
    queue = stripe.writes
    if queue.first == 0 or write_at(queue.last).size - write_at(queue.last).cut_bytes <= write.size:
        push(queue, address, NEXT_MESSAGE)
        return
    holder = record_address(queue)
    while write_at(load64(holder)).size - write_at(load64(holder)).cut_bytes <= write.size:
        holder = load64(holder) + NEXT_MESSAGE
    write.next = load64(holder)
    store64(holder, address)


@kernel
def post(nic: Nic, link: Link, address: int, now_ps: int) -> None:
    host, stripe, write = host_at(nic.host), stripe_at(link.stripe), write_at(address)
    write.cut_bytes, write.stride, write.slot = 0, 0, -1
    write.is_known, write.was_repeated, write.is_ending = False, False, False
    if stripe.busy == 0:
        has_rested = stripe.progress_ps == 0 or now_ps - stripe.progress_ps > nic.timeout_ps
        for plane in range(host.planes):
            if has_rested and stripe.leaders[plane] != 0:
                own, leader = nic_at(host.nics[plane]), link_at(stripe.leaders[plane])
                sender.start_burst(own, leader, now_ps)
                lanes.resume(own, leader, now_ps - stripe.progress_ps)
        stripe.progress_ps, stripe.check_credit = now_ps, 0 if has_rested else stripe.check_credit
    stripe.busy += 1
    if stripe.busy > WRITE_SLOTS:
        push(stripe.waiting, address, NEXT_MESSAGE)
        return
    number = 0
    while slot_of(host, stripe, number).write != 0:
        number += 1
    _start(host, stripe, address, number)
    wake(host, stripe, now_ps)


@inline
def _new_chunk(host: Host, write: int, flags: int) -> int:
    address = pop(host.spare_chunks, NEXT_MESSAGE)
    if address == 0:
        address = host.chunks + host.chunk_count * _CHUNK_BYTES
        host.chunk_count += 1
    host.chunks_left -= 1
    chunk = chunk_at(address)
    chunk.is_chunk, chunk.size, chunk.data, chunk.done_bytes, chunk.index = True, 0, 0, 0, 0
    chunk.write, chunk.flags = write, flags | (0 if write_at(write).is_known else LONG)
    return address


@inline
def _cut(host: Host, stripe: Stripe) -> int:
    write = write_at(stripe.writes.first)
    address = _new_chunk(host, stripe.writes.first, 0)
    chunk = chunk_at(address)
    if write.stride == 0:
        write.stride = stripe.stride
    chunk.index, chunk.size = write.cut_bytes // write.stride, min(write.stride, write.size - write.cut_bytes)
    chunk.data = write.data + write.cut_bytes if write.data else 0
    write.cut_bytes += chunk.size
    if write.cut_bytes == write.size:
        pop(stripe.writes, NEXT_MESSAGE)
    return address


@inline
def next_sender(nic: Nic, leader: Link, now_ps: int) -> int:
    """The lane that sends in this leader's turn, or the leader itself. Replays go first. It may be 0."""
    while leader.replaying.first != 0:
        lane = pop(leader.replaying, NEXT_READY)
        if link_at(lane).sending != 0 and not link_at(lane).is_dead:
            return lane
    if leader.sending != 0:
        return leader.leader
    if not leader.takes_chunks:
        return 0
    host, stripe = host_at(nic.host), stripe_at(leader.stripe)
    chunk = pop(stripe.repeats, NEXT_MESSAGE)
    if chunk != 0:
        leader.replayed_frames += chunk_at(chunk).size > 0
    elif stripe.writes.first == 0:
        return 0
    elif host.chunks_left > host.reserved_chunks:
        chunk = _cut(host, stripe)
    else:
        leader.hold_ps = now_ps + nic.base_rtt_ps
        return 0
    lane = lanes.next_lane(nic, leader)
    sender.enqueue(nic, link_at(lane), chunk, now_ps)
    return lane


@inline
def _void(chunk: Chunk) -> None:
    chunk.write, chunk.flags, chunk.size, chunk.data = 0, VOID, 0, 0


@kernel
def rescue(nic: Nic, link: Link, now_ps: int) -> None:
    """Have the chunks that this link has not got through sent by others."""
    host, stripe, address = host_at(nic.host), stripe_at(link.stripe), link.messages.first
    while address > END and host.chunks_left > host.reserved_chunks // 2:
        chunk = chunk_at(address)
        if chunk.is_chunk and chunk.write != 0:
            repeat = _new_chunk(host, chunk.write, chunk.flags | REPEAT)
            again = chunk_at(repeat)
            again.index, again.size, again.data = chunk.index, chunk.size, chunk.data
            write_at(chunk.write).was_repeated = True
            push(stripe.repeats, repeat, NEXT_MESSAGE)
            _void(chunk)
        address = chunk.next
    wake(host, stripe, now_ps)


@kernel
def _void_all(address: int, write: int) -> None:
    while address > END:
        if chunk_at(address).is_chunk and chunk_at(address).write == write:
            _void(chunk_at(address))
        address = chunk_at(address).next


@kernel
def abort(address: int, now_ps: int) -> None:
    """Give up a write. It finishes when the peer knows that, and from then on none of it can land."""
    write = write_at(address)
    link = link_at(write.link)
    if write.end_ps != 0 or write.is_ending:
        return
    host, stripe = host_at(nic_at(link.nic).host), stripe_at(link.stripe)
    write.failure = Failure.ABORTED.value
    if write.slot < 0:
        remove(stripe.waiting, address, NEXT_MESSAGE)
        stripe.busy -= 1
        links.finish(nic_at(link.nic), address, write.failure, now_ps)
        return
    remove(stripe.writes, address, NEXT_MESSAGE)
    _void_all(stripe.repeats.first, address)
    for plane in range(host.planes):
        lane = stripe.leaders[plane]
        while lane != 0:
            _void_all(link_at(lane).messages.first, address)
            lane = link_at(lane).next_lane
    _end_write(host, stripe, write, ABORT, now_ps)


@kernel
def _end_write(host: Host, stripe: Stripe, write: Write, flag: int, now_ps: int) -> None:
    write.is_ending = True
    push(stripe.repeats, _new_chunk(host, record_address(write), flag), NEXT_MESSAGE)
    wake(host, stripe, now_ps)


@kernel
def _finish(host: Host, stripe: Stripe, write: Write, now_ps: int) -> None:
    slot_of(host, stripe, write.slot).write = 0
    stripe.busy -= 1
    links.finish(nic_at(link_at(write.link).nic), record_address(write), write.failure, now_ps)
    if stripe.waiting.first != 0:
        _start(host, stripe, pop(stripe.waiting, NEXT_MESSAGE), write.slot)
        wake(host, stripe, now_ps)


@inline
def collect(nic: Nic, leader: Link, now_ps: int) -> None:
    """Account for the chunks that the frame in hand has acknowledged."""
    host, stripe = host_at(nic.host), stripe_at(leader.stripe)
    while nic.acked_chunks.first != 0:
        address = pop(nic.acked_chunks, NEXT_MESSAGE)
        chunk = chunk_at(address)
        write, size, is_last = write_at(chunk.write), chunk.size, chunk.flags & (COMMIT | ABORT) != 0
        is_void = chunk.write == 0
        links.free_chunk(host, address)
        if is_void:
            continue
        stripe.check_credit = min(max(stripe.check_credit, 0) + 1, _MOST_CREDIT)
        stall_ps, stripe.progress_ps = now_ps - stripe.progress_ps, now_ps
        leader.longest_stall_ps = max(leader.longest_stall_ps, stall_ps)
        write.longest_stall_ps = max(write.longest_stall_ps, min(stall_ps, now_ps - write.start_ps))
        write.is_known = True
        write.done_bytes += size
        if is_last or (write.done_bytes == write.size and not write.was_repeated):
            _finish(host, stripe, write, now_ps)
        elif write.done_bytes == write.size:
            _end_write(host, stripe, write, COMMIT, now_ps)


@kernel
def _fail_writes(host: Host, stripe: Stripe, failure: int, now_ps: int) -> None:
    while stripe.writes.first != 0:
        pop(stripe.writes, NEXT_MESSAGE)
    while stripe.repeats.first != 0:
        links.free_chunk(host, pop(stripe.repeats, NEXT_MESSAGE))
    for number in range(stripe.used_slots):
        slot = slot_of(host, stripe, number)
        if slot.write != 0:
            push(stripe.waiting, slot.write, NEXT_MESSAGE)
            slot.write = 0
    while stripe.waiting.first != 0:
        write = write_at(pop(stripe.waiting, NEXT_MESSAGE))
        write.longest_stall_ps = max(write.longest_stall_ps, now_ps - stripe.progress_ps)
        links.finish(nic_at(link_at(write.link).nic), record_address(write), failure, now_ps)
    stripe.busy = 0


@kernel
def end(nic: Nic, link: Link, failure: int, now_ps: int) -> None:
    """Close a link now, with all of its stripe."""
    if link.stripe == 0:
        links.end(nic, link, failure, now_ps)
    else:
        end_stripe(host_at(nic.host), link.stripe, failure, now_ps)


@kernel
def end_stripe(host: Host, address: int, failure: int, now_ps: int) -> None:
    stripe = stripe_at(address)
    for plane in range(host.planes):
        lane = stripe.leaders[plane]
        while lane != 0:
            links.end(nic_at(host.nics[plane]), link_at(lane), failure, now_ps)
            lane = link_at(lane).next_lane
    _fail_writes(host, stripe, failure or Failure.CLOSED.value, now_ps)
    for number in range(stripe.used_slots):
        clear(record_address(slot_of(host, stripe, number)), _SLOT_BYTES)
    clear(address, _STRIPE_BYTES)
    push(host.spare_stripes, address, _NEXT_SPARE)


@kernel
def is_heard_elsewhere(nic: Nic, link: Link, now_ps: int) -> bool:
    """Whether another plane may still reach the peer. A leader keeps trying for as long as one may."""
    for plane in range(host_at(nic.host).planes if link.stripe else 0):
        address = stripe_at(link.stripe).leaders[plane]
        other = link_at(address)
        if address != 0 and address != record_address(link):
            is_quiet = other.retries == 0 and not other.is_resting
            if is_quiet or now_ps - other.trying_ps < nic.give_up_ps:
                return True
    return False
