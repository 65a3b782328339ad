"""The records that the kernels share. Times are picoseconds; a field that names a record is its address."""

from enum import IntEnum

import numpy as np

from ttp_native.memory import record, record_at
from ttpoe.congestion.record import CONTROL_BYTES
from ttpoe.wire import VC_COUNT

NEVER = (1 << 63) - 1
ID_MASK = 0xFFFFFFFF
REPLY_SLOTS = 4096
DIRECT = -1

_INT = np.int64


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


#: The first and last of a list of records. See `queues`.
QUEUE = record(first=_INT, last=_INT)

#: Bytes to send, or to wait for. The caller owns the record, and keeps it until it is finished.
MESSAGE = record(
    # Set by the caller.
    size=_INT,
    tag=_INT,
    data=_INT,  # address of the bytes to send; with 0, only headers are written
    # Set by the NIC.
    link=_INT,
    done_bytes=_INT,
    start_ps=_INT,
    end_ps=_INT,
    longest_stall_ps=_INT,
    failure=_INT,
    first_frame=_INT,
    end=_INT,  # the link's frame count when it is sent, or byte count when it has arrived
    next=_INT,
)

#: One frame's headers, decoded.
HEADER = record(
    mac=_INT,  # the other end's
    ip=np.uint32,  # the other end's, or 0 for the raw framing
    txid=np.uint32,
    rxid=np.uint32,
    gateway_node=np.int32,  # the other end's node id, if `mac` is only its gateway; else DIRECT
    size=np.uint16,  # of the payload
    reserved=np.uint16,
    opcode=np.uint8,
    vc=np.uint8,
    congestion=np.uint8,
    extension=np.uint8,
    signed=np.bool_,
    payload_offset=np.uint8,
)

#: A link counts its frames from 0 in 64 bits; only the ids on the wire wrap.
LINK = record(
    nic=_INT,
    key=_INT,
    next_in_bucket=_INT,
    peer_mac=_INT,
    peer_ip=np.uint32,
    first_id=np.uint32,
    peer_first_id=np.uint32,
    peer_stamp=np.uint32,  # the latest seen
    state=np.uint8,
    vc=np.uint8,
    failure=np.uint8,
    signed=np.bool_,  # the peer announced our extensions
    accepted=np.bool_,  # the peer opened it
    draining=np.bool_,
    peer_full=np.bool_,
    closing=np.bool_,  # CLOSE follows the last message
    nacked=np.bool_,  # we reported the present gap
    refused=np.bool_,  # we sent NACK_FULL, and owe the peer word when there is room
    probing=np.bool_,
    reopened=np.bool_,  # an OPEN came that is a duplicate, or else a restart
    doubted=np.bool_,  # an OPEN came that had missed frames that the peer acknowledged
    first_id_guessed=np.bool_,
    like_module=np.bool_,  # the peer numbered its OPEN or OPEN_ACK as Tesla's module does
    checks=np.uint8,  # sent since an ACK became overdue
    retries=np.int32,
    # Receiving.
    delivered_frames=_INT,
    delivered_bytes=_INT,
    heard_ps=_INT,
    stamp_seen_ps=_INT,
    expected=QUEUE,
    wake_at_bytes=_INT,  # list the link as changed when `delivered_bytes` gets here; 0 for never
    inbox=_INT,
    read_bytes=_INT,
    # Sending: acked_frames <= next_frame <= high_frame <= queued_frames.
    acked_frames=_INT,
    next_frame=_INT,
    high_frame=_INT,
    queued_frames=_INT,
    messages=QUEUE,
    sending=_INT,  # the message that holds `next_frame`
    stamp=_INT,
    round_stamp=_INT,
    sent_ps=_INT,
    paced_ps=_INT,
    gap_ps=_INT,
    hold_ps=_INT,
    progress_ps=_INT,
    trying_ps=_INT,  # since when an answer has been awaited
    deadline_ps=_INT,
    check_ps=_INT,
    ack_gap_ps=_INT,  # near the longest of late
    trim_window=np.float64,  # the most frames in flight, since one was trimmed
    timer_slot=_INT,
    next_ready=_INT,
    latency=_INT,  # a `latency.Histogram`
    sent_frames=_INT,
    acked_bytes=_INT,
    longest_stall_ps=_INT,
    control=(_INT, CONTROL_BYTES // 8),
    # Seldom used.
    rewind_stamp=_INT,
    rewind_frame=_INT,
    gap_frame=_INT,  # how far past the gap the last frame was
    expected_bytes=_INT,
    peer_final_frames=_INT,  # from a CLOSE_NACK
    peer_close_id=_INT,
    reopened_id=_INT,  # what that OPEN said would come next
    next_changed=_INT,
    replayed_frames=_INT,
    marked_frames=_INT,
    gap_frames=_INT,
    duplicate_frames=_INT,
    reordered_frames=_INT,
    timeouts=_INT,
    tag=_INT,  # the owner's
)

TIMER = record(time_ps=_INT, link=_INT)

NIC = record(
    free_ps=_INT,  # when the cable can take the next frame
    ready=(_INT, 2 * VC_COUNT),  # a QUEUE for each VC, by priority
    reply_first=_INT,
    reply_count=_INT,
    replies=_INT,
    timer_count=_INT,
    timers=_INT,
    finished=QUEUE,
    changed=QUEUE,
    sent_link=_INT,  # of the frame last transmitted, if it carried data; else 0
    sent_message=_INT,
    idle=_INT,
    header=HEADER,  # the frame in hand
    buckets=_INT,
    bucket_shift=_INT,
    mac=_INT,
    ip=_INT,
    payload_bytes=_INT,
    frame_ps=_INT,  # the time of a full PAYLOAD on the cable
    byte_ps=np.float64,  # 0 when the cable counts packets
    catch_up_ps=_INT,  # how much lateness pacing makes up for
    stamp_shift=_INT,
    timeout_ps=_INT,
    overdue_ps=_INT,
    on_ack=_INT,
    on_loss=_INT,
    on_start=_INT,
    inbox_bytes=_INT,
    inboxes=_INT,
    base_rtt_ps=_INT,
    rtt_code=_INT,
    give_up_ps=_INT,
    buffer_frames=_INT,
    latency=_INT,
    latency_stride=_INT,  # 0 when all links share one histogram
    links=_INT,
    link_count=_INT,
    max_links=_INT,
    spare_links=QUEUE,
    random=_INT,
    late_ps=_INT,
    ignored_frames=_INT,
    refused_gateway=_INT,  # the MAC address of the last gateway whose node was refused; the owner clears it
    refused_node=_INT,
)

queue_at = record_at(QUEUE)
message_at = record_at(MESSAGE)
header_at = record_at(HEADER)
link_at = record_at(LINK)
timer_at = record_at(TIMER)
nic_at = record_at(NIC)


def offset_of(dtype: np.dtype[np.void], field: str) -> int:
    assert dtype.fields is not None
    return int(dtype.fields[field][1])
