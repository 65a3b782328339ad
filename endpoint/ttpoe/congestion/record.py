"""All that a congestion control sees of a link."""

from collections.abc import Sequence

import numpy as np

from ttp_native.memory import Record, record

MAX_STATE_FIELDS = 10


class LinkView(Record):
    """A built-in control adds its `STATE` in a subclass, so that mypy knows those fields too."""

    # What it decides.
    window: float  # a frame may leave while fewer than this are in flight, or none
    rate: float  # as a share of the cable's
    wants_load: bool  # ask the fabric for `load`
    # The ACK or the loss in hand.
    marked: bool
    new_round: bool  # the first ACK of a frame sent since the last round began, or the last loss
    timed_out: bool  # the loss was found by the timer, not by a NACK
    now_s: float
    rtt_s: float  # the latest measured; 0 before the first
    least_rtt_s: float  # the link's round trip with empty queues, on the shortest path it has had
    path_rtt_s: float  # the least since it could last have moved, perhaps onto a detour
    full_window: float  # it sustains line rate there even when frames and ACKs wait a little
    acked: float  # frames
    in_flight: float  # frames
    load: float  # of the path's busiest cable, with its queue; 1 is full
    random: float  # from 0 to 1, drawn anew for each start and loss
    # Fixed.
    round_s: float  # the time to send the first full window: a little over the base round trip
    base_rtt_s: float
    frame_s: float
    buffer_frames: float
    peer_links: float  # the most that the peer had had at once when it opened this one; 0 if unknown


FIELD_NAMES = tuple(LinkView.__annotations__)


def control_record(state: Sequence[str]) -> np.dtype[np.void]:
    """The common fields, and then a control's own."""
    return record(**{name: LinkView.dtype[name] for name in FIELD_NAMES}, **dict.fromkeys(state, np.float64))


CONTROL_BYTES = LinkView.itemsize + 8 * MAX_STATE_FIELDS
control_at = LinkView.accessor()
