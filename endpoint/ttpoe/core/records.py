"""The records that the kernels share. Times are picoseconds; a field that names a record is its address."""

from enum import IntEnum
from typing import Annotated

from ttp_native.memory import I32, U8, U16, U32, Array, Record
from ttpoe.wire import VC_COUNT

NEVER = (1 << 63) - 1
ID_MASK = 0xFFFFFFFF
REPLY_SLOTS = 4096
DIRECT = -1
MAX_PLANES = 8
#: The writes that one host may have under way to another on a VC. Later ones wait.
WRITE_SLOTS = 256
ARRIVAL_SLOTS = 4096


class State(IntEnum):
    CLOSED = 0
    OPEN_SENT = 1
    OPEN_RECD = 2
    OPEN = 3
    CLOSE_SENT = 4
    CLOSE_RECD = 5


class Failure(IntEnum):
    NONE = 0
    UNREACHABLE = 1  # no answer for `give_up_s`
    REFUSED = 2  # OPEN_NACK
    RESET = 3  # the peer lost the link, or opened it anew
    CLOSED = 4  # the link was closed before this message could start, or before its bytes came
    ABORTED = 5  # by our own side
    DENIED = 6  # a write's key or bounds don't fit a region of the peer's, or no longer do


class Outcome(IntEnum):
    """Of a peer's write."""

    COMMITTED = 0
    READ = 1  # it asks for bytes, which the owner is to write back
    ABORTED = 2  # by its sender, which also does so when it is refused


class Queue(Record):
    """The first and last of a list of records. See `queues`."""

    first: int
    last: int


class Message(Record):
    """Bytes to send, or to wait for. The caller owns the record, and keeps it until it is finished."""

    # Set by the caller.
    size: int
    tag: int
    data: int  # address of the bytes to send; with 0, only headers are written
    # Set by the NIC.
    link: int
    done_bytes: int
    start_ps: int
    end_ps: int
    longest_stall_ps: int
    failure: int
    first_frame: int
    end: int  # the link's frame count when it is sent, or byte count when it has arrived
    next: int
    is_chunk: bool


class Write(Message):
    """Bytes for a place in the peer's memory. It finishes when all of them have landed."""

    # Set by the caller.
    key: int
    start: int  # in the key's region
    note: int  # 32 bits for the peer's Arrival
    read_bytes: int  # with size 0, it asks for this many instead
    # Set by the NIC.
    slot: int  # -1 while it waits for one
    generation: int
    stride: int  # the bytes in each chunk
    cut_bytes: int
    is_known: bool  # the peer has had a long header
    was_repeated: bool
    is_ending: bool  # its COMMIT or ABORT is under way


class Chunk(Message):
    """One frame of a Write."""

    write: int  # 0 once it is void
    index: int
    flags: int


class Slot(Record):
    # The write that we send.
    write: int
    leaving_generation: I32
    # The one that we receive.
    arriving_generation: I32
    key: int
    start: int
    size: int
    missing_bytes: int
    note: U32
    stride: U16
    is_landing: bool
    is_committed: bool


class Region(Record):
    key: int  # 0 for none
    address: int
    size: int
    is_writable: bool


class Arrival(Record):
    """The end of a peer's write."""

    link: int
    outcome: int
    key: int
    start: int
    size: int
    note: int
    missing_bytes: int  # those that came only as repeats


class Stripe(Record):
    writes: Queue  # with bytes left to cut
    repeats: Queue  # of chunks
    waiting: Queue  # of writes, for a slot
    busy: int  # writes that have not finished
    progress_ps: int
    check_credit: int  # how many more CHECKs its lanes may send
    free_check_ps: int  # when one needs no credit
    stride: int
    index: int
    used_slots: int
    first_plane: int
    session: int  # random, so that the peer can tell this stripe from an earlier one
    peer_session: int  # 0 if the peer takes no writes
    next_spare: int
    leaders: Annotated[Array[int], MAX_PLANES]


class Host(Record):
    """What the NICs of one host share."""

    spare_chunks: Queue
    chunks: int
    chunk_count: int
    chunks_left: int
    reserved_chunks: int  # for repeats, and for ending writes
    slots: int
    max_stripes: int  # 0 if it takes no part in writes
    arrivals: int
    arrival_first: int
    arrival_slots: int
    arrival_count: int
    regions: int
    region_count: int
    stripes: int
    stripe_count: int
    spare_stripes: Queue
    uses_all_planes: bool
    planes: int
    nics: Annotated[Array[int], MAX_PLANES]


class Header(Record):
    """One frame's headers, decoded."""

    mac: int  # the other end's
    ip: U32  # the other end's, or 0 for the raw framing
    txid: U32
    rxid: U32
    gateway_node: I32  # the other end's node id, if `mac` is only its gateway; else DIRECT
    session: U32  # of an offer; else 0
    size: U16  # of the payload
    payload_bytes: U16  # of an offer; else 0
    lanes: U8  # offered
    lane: U8  # from 1; 0 for a leader
    is_chunk: bool
    reserved: U16
    opcode: U8
    vc: U8
    congestion: U8
    extension: U8
    signed: bool
    payload_offset: U8


class Link(Record):
    """A link counts its frames from 0 in 64 bits; only the ids on the wire wrap."""

    nic: int
    key: int
    next_in_bucket: int
    peer_mac: int
    peer_ip: U32
    first_id: U32
    peer_first_id: U32
    peer_stamp: U32  # the latest seen
    state: U8
    vc: U8
    failure: U8
    signed: bool  # the peer announced our extensions
    accepted: bool  # the peer opened it
    draining: bool
    peer_full: bool
    closing: bool  # CLOSE follows the last message
    nacked: bool  # we reported the present gap
    refused: bool  # we sent NACK_FULL, and owe the peer word when there is room
    probing: bool
    reopened: bool  # an OPEN came that is a duplicate, or else a restart
    doubted: bool  # an OPEN came that had missed frames that the peer acknowledged
    first_id_guessed: bool
    like_module: bool  # the peer numbered its OPEN or OPEN_ACK as Tesla's module does
    checks: U8  # sent since an ACK became overdue
    retries: I32
    payload_bytes: I32
    # Lanes. A link that is none is its own leader, and holds the window and the pace for all.
    lane: U8  # from 1
    is_dead: bool
    is_barred: bool  # it gets no chunks: it is dead, or what was left on it has not gone through
    unanswered: U8  # CHECKs since anything came back
    misses: U8  # of those, while the peer answered on other lanes
    is_resting: bool  # a leader whose plane seems to be down
    takes_chunks: bool
    marks: U8  # ACKs in a row on a leader's lanes
    lane_count: I32
    barred_lanes: I32
    turn: I32
    leader: int
    stripe: int
    in_flight: int  # frames, with those of its lanes
    counted_frames: int  # its own part of that
    replaying: Queue  # of lanes
    credit: float  # a lane gets a turn at 1
    share: float  # what each round adds to that
    weight: float  # the lasting part of `share`
    mean_delay: float  # of a leader's lanes, as `lanes.weigh` counts it
    least_rtt_ps: int
    # Receiving.
    delivered_frames: int
    delivered_bytes: int
    landed_bytes: int  # of writes
    heard_ps: int
    stamp_seen_ps: int
    expected: Queue
    wake_at_bytes: int  # list the link as changed when `delivered_bytes` gets here; 0 for never
    inbox: int
    read_bytes: int
    # Sending: acked_frames <= next_frame <= high_frame <= queued_frames.
    acked_frames: int
    next_frame: int
    high_frame: int
    queued_frames: int
    messages: Queue
    sending: int  # the message that holds `next_frame`
    stamp: int
    round_stamp: int
    sent_ps: int
    paced_ps: int
    gap_ps: int
    hold_ps: int
    progress_ps: int
    trying_ps: int  # since when an answer has been awaited
    deadline_ps: int
    check_ps: int
    ack_gap_ps: int  # near the longest of late
    trim_window: float  # the most frames in flight, since one was trimmed
    timer_slot: int
    next_ready: int
    latency: int  # a `latency.Histogram`
    sent_frames: int
    acked_bytes: int
    longest_stall_ps: int
    control: int  # a leader's congestion control; lanes are many, and are spared its room
    # Seldom used.
    next_lane: int
    checked_ps: int
    loss_stamp: int
    lane_failures: int
    rewind_stamp: int
    rewind_frame: int
    gap_frame: int  # how far past the gap the last frame was
    expected_bytes: int
    peer_final_frames: int  # from a CLOSE_NACK
    peer_close_id: int
    reopened_id: int  # what that OPEN said would come next
    next_changed: int
    replayed_frames: int
    marked_frames: int
    gap_frames: int
    duplicate_frames: int
    reordered_frames: int
    timeouts: int
    tag: int  # the owner's
    session: int  # of a leader's stripe; it stays when that ends


class Timer(Record):
    time_ps: int
    link: int


class Nic(Record):
    free_ps: int  # when the cable can take the next frame
    ready: Annotated[Array[int], 2 * VC_COUNT]  # a Queue for each VC, by priority
    paused: int  # a bit for each of those that flow control holds back
    reply_first: int
    reply_count: int
    replies: int
    reply_mask: int  # their ring's size, less 1
    timer_count: int
    timers: int
    finished: Queue
    changed: Queue
    sent_link: int  # of the frame last transmitted, if it carried data; else 0
    sent_message: int
    written_bytes: int  # of that frame; the rest stands for a message with no `data`
    landed_offset: int  # in its write, of the chunk last received
    acked_chunks: Queue
    host: int
    idle: int
    header: Header  # the frame in hand
    buckets: int
    bucket_shift: int
    mac: int
    ip: int
    payload_bytes: int
    frame_ps: int  # the time of a full PAYLOAD on the cable
    byte_ps: float  # 0 when the cable counts packets
    catch_up_ps: int  # how much lateness pacing makes up for
    stamp_shift: int
    timeout_ps: int
    overdue_ps: int
    on_ack: int
    on_loss: int
    on_start: int
    inbox_bytes: int
    inboxes: int
    base_rtt_ps: int
    rtt_code: int
    give_up_ps: int
    buffer_frames: int
    latency: int
    latency_stride: int  # 0 when all links share one histogram
    links: int
    link_count: int
    max_links: int  # with lanes
    leaders: int
    most_leaders: int  # that it has had at once
    max_leaders: int
    controls: int  # room for one at each link's index
    plane: int  # from 0
    lanes: int  # to offer
    lanes_left: int
    lanes_are_auto: bool
    spare_links: Queue
    random: int
    late_ps: int
    ignored_frames: int
    refused_gateway: int  # the MAC address of the last gateway whose node was refused; the owner clears it
    refused_node: int


queue_at = Queue.accessor()
message_at = Message.accessor()
write_at = Write.accessor()
chunk_at = Chunk.accessor()
slot_at = Slot.accessor()
region_at = Region.accessor()
arrival_at = Arrival.accessor()
stripe_at = Stripe.accessor()
host_at = Host.accessor()
header_at = Header.accessor()
link_at = Link.accessor()
timer_at = Timer.accessor()
nic_at = Nic.accessor()
