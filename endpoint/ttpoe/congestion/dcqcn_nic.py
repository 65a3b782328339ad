"""DCQCN as RoCE NICs run it, with the parameters that HPCC's authors give for them (Li et al., SIGCOMM 2019).

Unlike the paper's, it cuts often and recovers slowly.
"""

import math

from ttp_native.jit import inline
from ttpoe.congestion.record import LinkView


class Link(LinkView):
    target: float
    alpha: float  # 0 until the first mark
    stage: float  # increases since the last cut
    alpha_s: float
    cut_s: float
    increase_s: float
    alpha_marked: float  # since `alpha_s`
    cut_marked: float  # since `cut_s`


STATE = tuple(Link.__annotations__)

G = 1 / 256  # the gain of alpha
FAST_RECOVERY_STEPS = 1
ADDITIVE_STEP = 0.0002  # 20 Mb/s of 100 Gb/s
HYPER_STEP = 0.002
MIN_RATE = 0.01
# In base round trips. With one of 12.5 us, they come to 1 us, 4 us and 300 us.
ALPHA_PERIOD = 0.08
CUT_PERIOD = 0.32
INCREASE_PERIOD = 24
#: In round trips at the present rate. HPCC's authors add it, and it does better. With 0 there is none.
WINDOW = 1


@inline
def _periods(link: Link, since_s: float, period: float) -> float:
    return (link.now_s - since_s) // (period * link.base_rtt_s)


@inline
def _run_timers(link: Link) -> None:
    """Their steps since the last ACK are taken now."""
    periods = _periods(link, link.alpha_s, ALPHA_PERIOD)
    if periods > 0:
        link.alpha = max((link.alpha * (1 - G) + G * link.alpha_marked) * (1 - G) ** (periods - 1), 1e-9)
        link.alpha_s += periods * ALPHA_PERIOD * link.base_rtt_s
        link.alpha_marked = 0.0
    periods = _periods(link, link.cut_s, CUT_PERIOD)
    if periods > 0:
        link.cut_s += periods * CUT_PERIOD * link.base_rtt_s
        if link.cut_marked:
            if link.stage:  # cuts in a row keep their target
                link.target = link.rate
            link.rate = max(link.rate * (1 - link.alpha / 2), MIN_RATE)
            link.stage, link.cut_marked, link.increase_s = 0.0, 0.0, link.now_s
    while _periods(link, link.increase_s, INCREASE_PERIOD) > 0:
        link.increase_s += INCREASE_PERIOD * link.base_rtt_s
        if link.stage >= FAST_RECOVERY_STEPS:
            step = HYPER_STEP if link.stage > FAST_RECOVERY_STEPS else ADDITIVE_STEP
            link.target = min(link.target + step, 1.0)
        link.rate = (link.rate + link.target) / 2
        link.stage += 1


@inline
def _notify(link: Link) -> None:
    link.cut_marked = link.alpha_marked = 1.0
    if link.alpha == 0:
        link.alpha, link.alpha_marked = 1.0, 0.0
        link.alpha_s = link.cut_s = link.increase_s = link.now_s


@inline
def _set_window(link: Link) -> None:
    link.window = max(WINDOW * link.rate * link.full_window, 1.0) if WINDOW else math.inf


def on_start(link: Link) -> None:
    link.rate = link.target = 1.0
    link.alpha = link.stage = link.cut_marked = 0.0
    _set_window(link)


def on_ack(link: Link) -> None:
    if link.alpha:
        _run_timers(link)
    if link.marked:
        _notify(link)
    _set_window(link)


def on_loss(link: Link) -> None:
    if link.alpha:
        _run_timers(link)
    _notify(link)
