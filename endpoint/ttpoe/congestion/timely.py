"""TIMELY (Mittal et al., SIGCOMM 2015): the rate follows the gradient of the round-trip time."""

from ttpoe.congestion.record import LinkView


class Link(LinkView):
    last_rtt_s: float
    rise_s: float
    falls: float


STATE = tuple(Link.__annotations__)

NEW_WEIGHT = 0.875
BETA = 0.8
ADDITIVE_STEP = 0.001  # 10 Mb/s of 10 Gb/s
HYPER_AFTER = 5
HYPER_FACTOR = 5
MIN_RATE = 0.001
# Queueing delays, as shares of the time to empty a full buffer.
LOW_DELAY = 0.1
HIGH_DELAY = 0.5


def on_start(link: Link) -> None:
    link.window, link.rate = link.full_window, 1.0
    link.last_rtt_s = link.rise_s = link.falls = 0.0


def on_ack(link: Link) -> None:
    if not link.new_round or link.rtt_s == 0:
        return
    link.window = link.full_window
    if link.last_rtt_s:
        link.rise_s += NEW_WEIGHT * (link.rtt_s - link.last_rtt_s - link.rise_s)
    link.last_rtt_s = link.rtt_s
    gradient = link.rise_s / link.round_s
    link.falls = link.falls + 1 if gradient <= 0 else 0.0

    buffer_s = link.buffer_frames * link.frame_s
    high_s = link.least_rtt_s + HIGH_DELAY * buffer_s
    if link.rtt_s < link.least_rtt_s + LOW_DELAY * buffer_s:
        rate = link.rate + ADDITIVE_STEP
    elif link.rtt_s > high_s:
        rate = link.rate * (1 - BETA * (1 - high_s / link.rtt_s))
    elif gradient <= 0:
        rate = link.rate + ADDITIVE_STEP * (HYPER_FACTOR if link.falls >= HYPER_AFTER else 1)
    else:
        rate = link.rate * (1 - BETA * gradient)
    link.rate = min(max(rate, link.rate / 2, MIN_RATE), 1.0)


def on_loss(link: Link) -> None:
    link.rate = max(link.rate / 2, MIN_RATE)
