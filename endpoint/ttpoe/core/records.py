"""The records that the kernels share. Times are picoseconds; a field that names a record is its address."""

from enum import IntEnum
from typing import Annotated

from ttp_native.memory import I32, U8, U16, U32, Array, Record
from ttpoe.congestion.record import CONTROL_BYTES
from ttpoe.wire import VC_COUNT

NEVER = (1 << 63) - 1
ID_MASK = 0xFFFFFFFF
REPLY_SLOTS = 4096
DIRECT = -1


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


class Header(Record):
    """One frame's headers, decoded."""

    mac: int  # the other end's
    ip: U32  # the other end's, or 0 for the raw framing
    txid: U32
    rxid: U32
    gateway_node: I32  # the other end's node id, if `mac` is only its gateway; else DIRECT
    size: U16  # of the payload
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
    # Receiving.
    delivered_frames: int
    delivered_bytes: int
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
    control: Annotated[Array[int], CONTROL_BYTES // 8]
    # Seldom used.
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


class Timer(Record):
    time_ps: int
    link: int


class Nic(Record):
    free_ps: int  # when the cable can take the next frame
    ready: Annotated[Array[int], 2 * VC_COUNT]  # a Queue for each VC, by priority
    reply_first: int
    reply_count: int
    replies: int
    timer_count: int
    timers: int
    finished: Queue
    changed: Queue
    sent_link: int  # of the frame last transmitted, if it carried data; else 0
    sent_message: int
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
    max_links: int
    spare_links: Queue
    random: int
    late_ps: int
    ignored_frames: int
    refused_gateway: int  # the MAC address of the last gateway whose node was refused; the owner clears it
    refused_node: int


queue_at = Queue.accessor()
message_at = Message.accessor()
header_at = Header.accessor()
link_at = Link.accessor()
timer_at = Timer.accessor()
nic_at = Nic.accessor()
