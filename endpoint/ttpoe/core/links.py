"""The table of links: finding, making, ending and reusing them."""

import math

from ttp_native.jit import inline, kernel
from ttp_native.memory import clear, load64, record_address, store64
from ttpoe.congestion.record import CONTROL_BYTES, LinkView, control_at
from ttpoe.core.queues import (
    END,
    NEXT_CHANGED,
    NEXT_MESSAGE,
    NEXT_READY,
    pop,
    pop_timer,
    push,
    remove,
    wake_by,
)
from ttpoe.core.records import (
    NEVER,
    Failure,
    Host,
    Link,
    Nic,
    Queue,
    State,
    host_at,
    link_at,
    message_at,
    queue_at,
)
from ttpoe.wire import DATA_VC, HEADER_BYTES, WIRE_OVERHEAD_BYTES

_LINK_BYTES = Link.itemsize
_NEXT_IN_BUCKET = Link.offset_of("next_in_bucket")
_READY = Nic.offset_of("ready")
_AROUND_BYTES = HEADER_BYTES + WIRE_OVERHEAD_BYTES
_OVER_IP = 1 << 48
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
_MIX = 0xBF58476D1CE4E5B9 - (1 << 64)


@inline
def control_of(link: Link) -> LinkView:
    return control_at(link_at(link.leader).control)


@inline
def fit_full_window(control: LinkView) -> None:
    control.full_window = 1.125 * max(control.base_rtt_s, control.path_rtt_s) / control.frame_s + 4


@inline
def frame_ps_of(nic: Nic, link: Link) -> int:
    """The time of a link's full PAYLOAD. It is less than the NIC's if the peer takes only smaller ones."""
    if link.payload_bytes == nic.payload_bytes or nic.byte_ps == 0:
        return nic.frame_ps
    return nic.frame_ps * (link.payload_bytes + _AROUND_BYTES) // (nic.payload_bytes + _AROUND_BYTES)


@kernel
def fit_frames(nic: Nic, leader: Link) -> None:
    control = control_of(leader)
    control.frame_s = frame_ps_of(nic, leader) * 1e-12
    fit_full_window(control)
    control.round_s = control.full_window * control.frame_s


@inline
def ready_queue(nic: Nic, rank: int) -> Queue:
    return queue_at(record_address(nic) + _READY, rank)


@inline
def rank_of(vc: int) -> int:
    """VC 1 goes first, then VC 0, then data."""
    return DATA_VC if vc == DATA_VC else 1 - vc


@inline
def ready_queue_of(nic: Nic, link: Link) -> Queue:
    return ready_queue(nic, rank_of(link.vc))


@kernel
def draw(nic: Nic) -> int:
    """32 random bits."""
    nic.random += _GOLDEN
    mixed = (nic.random ^ (nic.random >> 30)) * _MIX
    return ((mixed ^ (mixed >> 27)) * _MIX >> 32) & 0xFFFFFFFF


@inline
def _key(mac: int, ip: int, vc: int, lane: int) -> int:
    return (mac if ip == 0 else _OVER_IP + ip) * 512 + lane * 4 + vc


@inline
def _bucket(nic: Nic, key: int) -> int:
    return nic.buckets + 8 * (((key * _GOLDEN) & NEVER) >> nic.bucket_shift)


@inline
def find(nic: Nic, mac: int, ip: int, vc: int, lane: int) -> int:
    """The newest link with this peer, which may be closed; or 0."""
    key = _key(mac, ip, vc, lane)
    link = load64(_bucket(nic, key))
    while link != 0 and link_at(link).key != key:
        link = link_at(link).next_in_bucket
    return link


@kernel
def create(nic: Nic, mac: int, ip: int, vc: int, lane: int) -> int:
    """A closed link that hides any older one with this peer; or 0 if there is no room."""
    if lane == 0 and nic.leaders == nic.max_leaders:
        return 0
    address = pop(nic.spare_links, NEXT_READY)
    if address != 0:
        clear(address, _LINK_BYTES)
    elif nic.link_count < nic.max_links:
        address = nic.links + nic.link_count * _LINK_BYTES
        nic.link_count += 1
    else:
        return 0
    index = (address - nic.links) // _LINK_BYTES
    link = link_at(address)
    link.nic, link.peer_mac, link.peer_ip, link.vc = record_address(nic), mac, ip, vc
    link.key, link.lane, link.leader = _key(mac, ip, vc, lane), lane, address
    link.next_in_bucket = load64(_bucket(nic, link.key))
    store64(_bucket(nic, link.key), address)
    link.deadline_ps, link.check_ps, link.rewind_frame = NEVER, NEVER, -1
    if lane != 0:
        return address
    nic.leaders += 1
    nic.most_leaders = max(nic.most_leaders, nic.leaders)
    # A random start tells this link's frames from those of an earlier one. It is 2**31 frames from the
    # wrap, where Tesla's module mistakes duplicates for gaps.
    link.first_id = 3 + (draw(nic) >> 1)
    link.trim_window, link.payload_bytes = math.inf, nic.payload_bytes
    link.inbox = nic.inboxes + index * nic.inbox_bytes
    link.latency = nic.latency + index * nic.latency_stride
    clear(link.latency, nic.latency_stride)
    link.control = nic.controls + index * CONTROL_BYTES
    clear(link.control, CONTROL_BYTES)
    control = control_of(link)
    control.base_rtt_s = nic.base_rtt_ps * 1e-12
    control.least_rtt_s, control.buffer_frames = control.base_rtt_s, nic.buffer_frames
    fit_frames(nic, link)
    return address


@inline
def note_change(nic: Nic, link: Link) -> None:
    push(nic.changed, record_address(link), NEXT_CHANGED)


@inline
def set_lane_count(nic: Nic, leader: Link, count: int) -> None:
    nic.lanes_left += leader.lane_count - count
    leader.lane_count = count


@inline
def free_chunk(host: Host, address: int) -> None:
    """The last one freed is the next one used, while it is still in the cache."""
    message_at(address).next = host.spare_chunks.first or END
    host.spare_chunks.first = address
    host.chunks_left += 1


@kernel
def finish(nic: Nic, address: int, failure: int, now_ps: int) -> None:
    message = message_at(address)
    if not message.is_chunk:
        message.failure, message.end_ps = failure, now_ps
        push(nic.finished, address, NEXT_MESSAGE)
    elif failure == 0:
        push(nic.acked_chunks, address, NEXT_MESSAGE)
    else:
        free_chunk(host_at(nic.host), address)


@inline
def reason_closed(link: Link) -> int:
    return link.failure if link.failure != 0 else Failure.CLOSED.value


@kernel
def end(nic: Nic, link: Link, failure: int, now_ps: int) -> None:
    """Close a link now, and fail whatever waits on it."""
    link.state, link.failure, link.deadline_ps = State.CLOSED.value, failure, NEVER
    link.sending, link.stripe, link.takes_chunks = 0, 0, False
    set_lane_count(nic, link, 0)
    while link.messages.first != 0:
        message = message_at(link.messages.first)
        message.longest_stall_ps = max(message.longest_stall_ps, now_ps - link.progress_ps)
        finish(nic, pop(link.messages, NEXT_MESSAGE), reason_closed(link), now_ps)
    while link.expected.first != 0:
        finish(nic, pop(link.expected, NEXT_MESSAGE), reason_closed(link), now_ps)
    if link.lane == 0:
        note_change(nic, link)


@kernel
def recycle(nic: Nic, link: Link) -> None:
    """Take a closed leader and its lanes out of every list, for `create` to use again."""
    nic.leaders -= 1
    address = record_address(link)
    while address != 0:
        _recycle_one(nic, link_at(address))
        address = link_at(address).next_lane


@kernel
def _recycle_one(nic: Nic, link: Link) -> None:
    address = record_address(link)
    holder = _bucket(nic, link.key)
    while load64(holder) != address:
        holder = load64(holder) + _NEXT_IN_BUCKET
    store64(holder, link.next_in_bucket)
    remove(nic.changed, address, NEXT_CHANGED)
    remove(ready_queue_of(nic, link), address, NEXT_READY)
    wake_by(nic, link, -NEVER)
    pop_timer(nic)
    link.nic, link.next_ready = 0, 0
    push(nic.spare_links, address, NEXT_READY)
