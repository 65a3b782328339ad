"""NSCC, Ultra Ethernet's congestion control at the sender, with the parameters of its model in htsim.

A mark alone may be one path's collision, which spraying steps around. So the window falls only when the
delay is high as well. After a loss, a sender that got little through falls at once to what it did get.
"""

from ttp_lab.sim.any_order.records import Host, Window
from ttp_native.jit import inline, kernel

#: The gains were chosen for 100 Gb/s and 12 us.
REFERENCE_BYTES, _REFERENCE_PS = 150_000, 12e6
_MOST_ROUND_TRIPS = 1.5
# As shares of the base round trip.
_TARGET_DELAY, _NO_DELAY, _UNMARKED_DELAY = 0.75, 1 / 12, 0.25
_PROPORTIONAL_GAIN, _FAIR_GAIN, _FAST_GAIN, _PERIODIC_GAIN = 4, 5, 0.25, 0.15
_DECREASE, _DEEPEST_CUT = 0.8, 0.5
_DELAY_WEIGHT = 0.0125
_FRAMES_PER_ADJUSTMENT = 8
#: Quick adapt is for a sender whose delay is this many targets, and that got under this share of `most`.
_QUICK_DELAY, _QUICK_SHARE = 4, 1 / 8


@inline
def _target_ps(host: Host) -> float:
    return _TARGET_DELAY * host.base_rtt_ps


@inline
def resize(window: Window, size: float) -> None:
    window.size = max(min(size, window.most), 1.0)


@inline
def _set_base(host: Host, window: Window, rtt_ps: int) -> None:
    window.base_rtt_ps, window.most = rtt_ps, _MOST_ROUND_TRIPS * rtt_ps / host.frame_ps


@kernel
def start(host: Host, window: Window, now_ps: int) -> None:
    _set_base(host, window, window.base_rtt_ps if window.base_rtt_ps else host.base_rtt_ps)
    resize(window, window.most)
    window.mean_delay_ps = window.gain = 0.0
    window.adjusted_ps = window.decreased_ps = now_ps
    window.gained_frames = window.calm_frames = window.frames_to_ignore = window.period_end_ps = 0
    window.is_rising = window.met_loss = False


@inline
def _average(window: Window, delay_ps: float) -> None:
    window.mean_delay_ps += _DELAY_WEIGHT * (delay_ps - window.mean_delay_ps)


@kernel
def _adapts_quickly(
    host: Host, window: Window, is_marked: bool, delay_ps: float, in_flight: int, now_ps: int
) -> bool:
    """Whether this answer is to change nothing else: it caused the fall, or was in flight before that."""
    is_spent = is_marked and window.frames_to_ignore > 0
    if not is_spent and now_ps > window.period_end_ps:
        is_crowded = window.met_loss or delay_ps > _QUICK_DELAY * _target_ps(host)
        is_spent = (
            window.period_end_ps > 0 and is_crowded and window.period_frames < _QUICK_SHARE * window.most
        )
        if is_spent:
            resize(window, float(window.period_frames))
            window.frames_to_ignore, window.met_loss = in_flight, False
        window.period_frames, window.period_end_ps = 0, now_ps + window.base_rtt_ps + int(_target_ps(host))
    if is_spent:
        window.gain, window.gained_frames = 0.0, 0
    return is_spent


@inline
def _increase(host: Host, window: Window, frames: int, delay_ps: float) -> None:
    """For an unmarked ACK under the target."""
    is_calm = delay_ps < _NO_DELAY * host.base_rtt_ps
    window.calm_frames = window.calm_frames + frames if is_calm else 0
    window.is_rising = is_calm and (window.is_rising or window.calm_frames > window.size)
    if window.is_rising:
        resize(window, window.size + _FAST_GAIN * host.bdp_scale * frames)
    else:
        window.gain += (
            _PROPORTIONAL_GAIN * host.bdp_scale * frames * (_target_ps(host) - delay_ps) / _REFERENCE_PS
        )


@inline
def _decrease(host: Host, window: Window, now_ps: int) -> None:
    window.is_rising, window.calm_frames = False, 0
    if window.mean_delay_ps > _target_ps(host) and now_ps - window.decreased_ps > window.base_rtt_ps:
        excess = 1 - _target_ps(host) / window.mean_delay_ps
        resize(window, window.size * max(1 - _DECREASE * excess, _DEEPEST_CUT))
        window.decreased_ps = now_ps


@kernel
def on_ack(
    host: Host, window: Window, frames: int, is_marked: bool, rtt_ps: int, in_flight: int, now_ps: int
) -> None:
    """`rtt_ps` is 0 if the ACK times no frame."""
    delay_ps = window.mean_delay_ps
    if rtt_ps:
        _set_base(host, window, min(rtt_ps, window.base_rtt_ps))
        delay_ps = float(rtt_ps - window.base_rtt_ps)
        is_stray = not is_marked and delay_ps > _target_ps(host)
        _average(window, _UNMARKED_DELAY * window.base_rtt_ps if is_stray else delay_ps)
    window.period_frames += frames
    window.gained_frames += frames
    window.frames_to_ignore -= frames
    if _adapts_quickly(host, window, is_marked, delay_ps, in_flight, now_ps):
        return
    if delay_ps < _target_ps(host):
        if not is_marked:
            _increase(host, window, frames, delay_ps)
    elif is_marked:
        _decrease(host, window, now_ps)
    else:
        window.gain += _FAIR_GAIN * host.bdp_scale * frames
    is_due = now_ps - window.adjusted_ps > host.base_rtt_ps
    if is_due or window.gained_frames > _FRAMES_PER_ADJUSTMENT:
        resize(window, window.size + window.gain / window.size + is_due * _PERIODIC_GAIN * host.bdp_scale)
        window.gain, window.gained_frames = 0.0, 0
        window.adjusted_ps = now_ps if is_due else window.adjusted_ps


@kernel
def on_trim(host: Host, window: Window, in_flight: int, now_ps: int) -> None:
    window.frames_to_ignore -= 1
    window.met_loss = True
    _average(window, float(host.base_rtt_ps))  # a full queue
    if not _adapts_quickly(host, window, True, 0.0, in_flight, now_ps):
        resize(window, window.size - 1)
