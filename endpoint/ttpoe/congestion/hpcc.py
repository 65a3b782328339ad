"""HPCC (Li et al., SIGCOMM 2019): divide the window by the bottleneck's load, to hold it just under full."""

from ttp_native.jit import inline
from ttpoe.congestion.record import LinkView


class Link(LinkView):
    reference: float
    mean_load: float
    stage: float
    sampled_s: float


STATE = tuple(Link.__annotations__)

TARGET_LOAD = 0.95
MAX_STAGE = 5
#: The additive steps of this many links fill the headroom. Fewer than one for each frame of the window fit.
EXPECTED_LINKS = 100


@inline
def _set_window(link: Link, window: float) -> None:
    full = link.full_window
    link.window = min(max(window, full / 4096), full)
    link.rate = link.window / full


def on_start(link: Link) -> None:
    _set_window(link, link.full_window)
    link.wants_load = True
    link.reference, link.mean_load, link.stage, link.sampled_s = link.window, TARGET_LOAD, 0.0, link.now_s


def on_ack(link: Link) -> None:
    link.mean_load += min((link.now_s - link.sampled_s) / link.round_s, 1.0) * (link.load - link.mean_load)
    link.sampled_s = link.now_s
    step = link.full_window * (1 - TARGET_LOAD) / min(EXPECTED_LINKS, link.full_window)
    scale = link.mean_load >= TARGET_LOAD or link.stage >= MAX_STAGE
    # Every ACK starts from the same reference, so a round's ACKs don't react to one queue many times over.
    _set_window(link, link.reference * (TARGET_LOAD / max(link.mean_load, 0.01) if scale else 1.0) + step)
    if link.new_round:
        link.reference, link.stage = link.window, 0.0 if scale else link.stage + 1


def on_loss(link: Link) -> None:
    _set_window(link, min(link.window / 2, 1.0) if link.timed_out else link.window / 2)
    link.reference = link.window
