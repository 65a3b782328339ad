"""The default. A window starts at line rate, and is cut each round trip by the share of marks, as in DCTCP.

The round-trip time tells how much is queued. That bounds the cut, so the cable stays busy, and shows when
the path is free, so the window is back at line rate within a few round trips.
"""

from ttp_native.jit import inline, kernel
from ttpoe.congestion.record import LinkView


class Link(LinkView):
    round_frames: float
    round_marks: float
    round_rtt_s: float  # the longest
    last_window: float
    free_frames: float  # in a row, that met no queue
    marked_window: float  # the mean of those that were marked since the link last rested
    has_lost: float
    rounds: float  # since the link last rested
    frames: float  # likewise
    is_wary: float  # it began below line rate, and has heard nothing yet


STATE = tuple(Link.__annotations__)

#: Of a window of one frame, in a round without marks.
GROWTH = 0.5
#: The part of its growth that a link gives up at line rate.
FULL_DAMPING = 0.9
#: Whole frames in flight are too coarse a control for smaller windows.
PACED_BELOW = 2
MIN_WINDOW = 1 / 32
#: A path is free when it has queued less than FREE_QUEUE of a buffer, for a round and FREE_FRAMES frames.
FREE_QUEUE = 1 / 128
FREE_FRAMES = 8
FREE_GROWTH = 0.5
#: A new link to a host with more links than this starts with that much less of a window, down to a quarter.
CROWD = 8
#: After a loss in the first round trip, which takes many senders at once.
OVERRUN_WINDOW = 4.0
#: A loss with less of a buffer queued is a cable's, or a policer's. The first needs no cut, and the second
#: comes often enough for a small one.
SHORT_QUEUE = 1 / 16
UNQUEUED_CUT = 1 / 8


@inline
def _free_queue_s(link: Link) -> float:
    return (1 + FREE_QUEUE * link.buffer_frames) * link.frame_s


@inline
def _is_free(link: Link) -> bool:
    # What looks like a detour may be a queue that has stood since the link came, so wait longer to be sure.
    rounds = 3 if link.path_rtt_s - link.least_rtt_s > _free_queue_s(link) else 1
    return link.free_frames >= max(FREE_FRAMES, rounds * link.round_frames)


@kernel
def _set_window(link: Link, window: float) -> None:
    link.last_window, link.window = link.window, min(max(window, MIN_WINDOW), link.full_window)
    rtt_s = link.rtt_s or link.base_rtt_s
    link.rate = link.window * link.frame_s / rtt_s if link.window < PACED_BELOW else 1.0
    link.round_frames = link.round_marks = link.round_rtt_s = 0.0


@kernel
def _end_round(link: Link) -> None:
    link.rounds += 1
    link.frames += link.round_frames
    window, marked = link.window, link.round_marks / link.round_frames
    if marked:
        # A link that shares its NIC may use little of its window, and cutting the rest would do nothing.
        window = min(window, max(link.round_frames, link.in_flight) + 1)
    # A shorter path needs a smaller window for the same rate.
    rtt_s = max(link.round_rtt_s, link.least_rtt_s)
    length = rtt_s / (rtt_s + link.base_rtt_s - link.least_rtt_s)
    share = min(window / length * link.frame_s / link.round_s, 1.0)
    # The larger its share, the harder a window is cut and the slower it grows, so shares soon even out.
    growth = GROWTH * (length / window) ** 0.25 * (1 - FULL_DAMPING * share) * (1 - marked)
    if marked:
        # This round's frames left under the last window, so that is the one that their delay judges.
        just_busy = link.last_window * (link.least_rtt_s + 2 * _free_queue_s(link)) / rtt_s
        # Under one frame, a round is a single mark's worth of news, and a run of bad luck would starve it.
        cut = marked / 2 * share**0.25 * min(window, 1.0)
        window = max(window * (1 - cut), min(just_busy, window))
        link.marked_window += (window - link.marked_window) / (16 if link.marked_window else 1)
    elif _is_free(link):
        growth = max(growth, FREE_GROWTH)
    _set_window(link, window * (1 + growth))


def on_start(link: Link) -> None:
    # Training steps repeat. Where line rate overflowed a buffer, and the crowd was still there last time,
    # start near the share that the link had.
    link.has_lost = link.has_lost and link.marked_window and link.free_frames < link.frames / 4
    link.window = 1.5 * link.marked_window if link.has_lost else link.full_window
    link.is_wary = link.rtt_s == 0 and link.peer_links > CROWD
    if link.is_wary:
        link.window *= max(CROWD / link.peer_links, 0.25)
    link.marked_window = link.free_frames = link.rounds = link.frames = 0.0
    _set_window(link, link.window)


def on_ack(link: Link) -> None:
    link.round_frames += link.acked
    link.round_marks += link.acked * link.marked
    link.round_rtt_s = max(link.round_rtt_s, link.rtt_s)
    free = link.rtt_s - link.path_rtt_s < _free_queue_s(link) and not link.marked
    link.free_frames = link.free_frames + link.acked if free else 0.0
    if link.is_wary and link.rtt_s - link.least_rtt_s < _free_queue_s(link):
        link.window = link.full_window
    link.is_wary = 0.0
    if link.new_round:
        _end_round(link)


def on_loss(link: Link) -> None:
    link.free_frames = link.is_wary = 0.0
    is_queued = (
        link.round_marks or link.rtt_s - link.path_rtt_s > SHORT_QUEUE * link.buffer_frames * link.frame_s
    )
    if link.rounds >= 2 and not (is_queued or link.timed_out):
        _set_window(link, link.window * (1 - UNQUEUED_CUT))
        return
    link.has_lost = 1.0
    most = 1.0 if link.timed_out else OVERRUN_WINDOW if link.rounds < 2 else link.window
    _set_window(link, min(link.window / 2, most))
