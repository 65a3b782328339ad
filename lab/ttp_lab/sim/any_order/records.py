"""The transport's records. A connection numbers its frames in 64 bits; only those on the wire wrap."""

from enum import IntEnum
from typing import Annotated

from ttp_native.memory import U8, U32, Array, Record
from ttpoe.core.records import MAX_PLANES, Queue
from ttpoe.wire import MAX_LANES, VC_COUNT

#: The most frames that one ACK names.
MOST_LISTED = 16
#: In a PAYLOAD's `reserved`: the sender can't go on without an ACK.
ASKS_FOR_ACK = 1


class Fate(IntEnum):
    ACKED = 0
    IN_FLIGHT = 1
    LOST = 2


class Sent(Record):
    sent_ps: int
    flow: int
    stamp: U32  # of its latest copy
    entropy: U8
    fate: U8


class Window(Record):
    """The congestion control's state. Sizes are in frames."""

    size: float
    most: float
    base_rtt_ps: int
    mean_delay_ps: float
    gain: float  # since the size last grew
    gained_frames: int
    adjusted_ps: int
    decreased_ps: int
    calm_frames: int  # acknowledged in a row with no delay
    is_rising: bool
    # Quick adapt.
    met_loss: bool
    period_end_ps: int
    period_frames: int
    frames_to_ignore: int


class Sink(Record):
    """The receiving end of a connection."""

    arrived: int  # a ring of bytes
    expected: int  # all earlier ones have arrived
    asked: int  # one more than the highest that asked for an ACK
    stamp: int  # the latest seen
    listed_count: int
    listed: Annotated[Array[U32], MOST_LISTED]


class Connection(Record):
    """One direction between two hosts on a VC. Frames from `acked` to `next` have a Sent in the ring."""

    vc: int
    rank: int
    sent: int
    mask: int
    messages: Queue  # flows with frames that have no number yet
    acked: int
    next: int
    in_flight: int
    lost: int
    first_lost: int  # none before this one is
    stamp: int
    progress_ps: int
    has_failed: bool
    must_ask: bool  # its latest frame did not ask for an ACK, so one more may leave whatever the window
    next_ready: int
    next_busy: int
    entropy: int
    penalties: Annotated[Array[U8], MAX_LANES]  # turns that each entropy is to miss
    window: Window
    sink: Sink  # only the other host touches this


class Host(Record):
    ready: Annotated[Array[Queue], VC_COUNT]  # of connections, by rank
    replies: Annotated[Array[Queue], MAX_PLANES]  # of frames
    busy: Queue  # connections that have, or lately had, frames in flight
    tick_ps: int
    # Fixed.
    payload_bytes: int
    frames_per_ack: int
    entropies: int  # 0 if the switches choose the paths
    frame_ps: float
    base_rtt_ps: int
    timeout_ps: int
    give_up_ps: int
    bdp_scale: float  # the fabric's bandwidth-delay product, over that for which the gains were chosen
    # Counts of PAYLOADs.
    delivered_frames: int
    replayed_frames: int
    reordered_frames: int
    marked_frames: int


sent_at = Sent.accessor()
connection_at = Connection.accessor()
host_at = Host.accessor()

NEXT_READY, NEXT_BUSY = Connection.offset_of("next_ready"), Connection.offset_of("next_busy")
