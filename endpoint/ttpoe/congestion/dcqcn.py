"""DCQCN (Zhu et al., SIGCOMM 2015): marks cut the rate, and timers bring it back towards where it was."""

from ttp_native.jit import inline, kernel
from ttpoe.congestion.record import LinkView


class Link(LinkView):
    target: float
    alpha: float
    cut_s: float
    timer_s: float
    timer_stage: float
    frames: float
    frame_stage: float


STATE = tuple(Link.__annotations__)

G = 1 / 256  # the gain of alpha
FAST_RECOVERY_STEPS = 5
ADDITIVE_STEP = 0.001  # 40 Mb/s of 40 Gb/s
HYPER_STEP = 0.01
MIN_RATE = 0.001
# In rounds. At 100 Gb/s and a base round trip of 12.6 us, they come to the paper's 50 us, 55 us and 10 MB.
CUT_INTERVAL = 3.4
TIMER_PERIOD = 3.8
COUNTER_PERIOD = 60


@kernel
def _cut(link: Link) -> None:
    if link.now_s - link.cut_s >= CUT_INTERVAL * link.round_s:
        link.target = link.rate
        link.rate = max(link.rate * (1 - link.alpha / 2), MIN_RATE)
        link.alpha += G * (1 - link.alpha)
        link.cut_s = link.timer_s = link.now_s
        link.timer_stage = link.frame_stage = link.frames = 0.0


@inline
def _increase(link: Link) -> None:
    earlier_stage = min(link.timer_stage, link.frame_stage)
    if earlier_stage > FAST_RECOVERY_STEPS:
        link.target += (earlier_stage - FAST_RECOVERY_STEPS) * HYPER_STEP
    elif max(link.timer_stage, link.frame_stage) > FAST_RECOVERY_STEPS:
        link.target += ADDITIVE_STEP
    link.target = min(link.target, 1.0)
    link.rate = (link.rate + link.target) / 2


def on_start(link: Link) -> None:
    link.window = link.full_window
    link.rate = link.target = link.alpha = 1.0
    link.timer_s, link.cut_s = link.now_s, link.now_s - 2 * CUT_INTERVAL * link.round_s
    link.timer_stage = link.frame_stage = link.frames = 0.0


def on_ack(link: Link) -> None:
    link.window = link.full_window
    # The timer's steps since the last ACK are taken now.
    period_s = max(TIMER_PERIOD * link.round_s, link.frame_s)
    while link.now_s - link.timer_s >= period_s:
        link.timer_s += period_s
        link.alpha *= 1 - G
        link.timer_stage += 1
        _increase(link)
    link.frames += link.acked
    if link.frames >= COUNTER_PERIOD * link.window:
        link.frames = 0.0
        link.frame_stage += 1
        _increase(link)
    if link.marked:
        _cut(link)


def on_loss(link: Link) -> None:
    link.alpha = 1.0
    _cut(link)
