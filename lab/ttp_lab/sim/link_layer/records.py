"""The link layer's records, and the preamble that a frame has while it is on a cable."""

from enum import IntEnum
from typing import Annotated

from ttp_native.memory import Array, Record
from ttpoe.wire import VC_COUNT

#: The queues of a port that hold PAYLOADs, one for each VC. The one above them is never paused.
DATA_QUEUES = VC_COUNT
NO_QUEUE = -1

# The preamble is the rest of a frame's `kind`: this bit, then a Type, then the retry's number.
HIDDEN = 2  # losing it loses no PAYLOAD
TYPE_SHIFT, TYPE_MASK = 2, 15
NUMBER_SHIFT, NUMBER_MASK = 8, (1 << 23) - 1


class Type(IntEnum):
    RAW = 0  # Python put it on the cable
    QUEUED = 1  # plus the queue that it left
    PAUSE = 8
    CONSUMED = 9
    FREED = 10
    ACK = 11
    NACK = 12
    INIT = 13


class Call(IntEnum):
    """What a host's loop asks of its transport, a function of (world, end, call, value, now_ps)."""

    START = 0  # handle the first entry of the host's starts
    RECEIVE = 1  # `value` is a frame
    TRANSMIT = 2  # `value` has a bit for each blocked queue; give a frame with its Type, or 0
    POLL = 3  # likewise; give the time of the next TRANSMIT


class Channel(Record):
    """One data queue of one port."""

    # What the peer lets it send.
    paused_until_ps: int
    consumed_bytes: int  # like all credits, in whole ones
    freed_bytes: int
    # What it has in the switch's buffer: frames that came in by it; or, if that drops, frames to leave by it.
    held_bytes: int
    headroom_bytes: int
    pausing_since_ps: int
    arrived_bytes: int  # in credits
    told_bytes: int  # those that the peer was last told are free


class Retry(Record):
    """Frames are numbered in 64 bits; only the preamble's number wraps."""

    kept: int  # a ring of the frames that await an ACK; 0 if the cable has no retry
    early: int  # a ring of those that came after a gap; 0 for go-back-N
    mask: int
    window_bytes: int
    # Sending.
    kept_bytes: int
    acked: int
    next: int
    replay_next: int
    replay_end: int
    timeouts: int  # in a row
    init_ps: int  # when it last asked the peer to start afresh
    replayed_frames: int
    is_flushed: bool  # and the peer has not answered since
    owes_init: bool
    # Receiving.
    is_nacked: bool
    expected: int
    seen: int  # one more than the latest number; or than the highest, with `early`
    ack_ps: int
    nack_first: int
    nack_end: int


class Mac(Record):
    """One port. Masks have a bit for each queue."""

    end: int
    longest_bytes: int  # of a usual frame
    blocked: int
    hidden: int  # blocked queues that hold frames, of which the switch is not to know
    blocked_since_ps: int
    blocked_ps: int  # before that
    pauses: int
    has_signal: bool
    has_pfc: bool
    # The shared buffer, and PFC.
    alpha: float
    headroom_bytes: int  # for each queue
    pausing: int
    resuming: int
    pause_ps: int  # when the next PFC frame is due
    paused_ps: int  # and when the last one left
    expiry_ps: int  # of the first pause to end by itself
    # Credits, for each queue.
    credit_bytes: int  # what the peer has room for; 0 if it needs no credits
    room_bytes: int  # and the same of this port
    update_ps: int
    updated_ps: int
    sync_ps: int
    unanswered_syncs: int
    channels: Annotated[Array[Channel], DATA_QUEUES]
    retry: Retry


class Station(Record):
    """One node."""

    macs: int  # by port number
    transport: int  # of a host; see Call
    transport_state: int
    is_lossless: bool  # frames are charged to the port that they came in by
    is_shared: bool  # or else, if this is set, to the one that they will leave by
    free_bytes: int  # of the shared part of the buffer
    held_bytes: int
    most_bytes: int


mac_at = Mac.accessor()
station_at = Station.accessor()
