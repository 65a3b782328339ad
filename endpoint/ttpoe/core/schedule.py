"""When a link may send, and when it must be looked at again."""

from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address
from ttpoe.core.links import control_of, ready_queue_of
from ttpoe.core.queues import NEXT_READY, push, wake_by
from ttpoe.core.records import NEVER, Link, Nic, State

# The first retries don't back off, because each lets a routing that draws paths try another.
_PROMPT_RETRIES = 2
_MAX_DOUBLINGS = 4


@inline
def sendable_ps(link: Link) -> int:
    """When the link may send its next PAYLOAD, if nothing else happens."""
    if link.sending == 0 or link.state < State.OPEN.value:
        return NEVER
    in_flight = link.next_frame - link.acked_frames
    if in_flight > 0 and (
        link.peer_full
        or not in_flight < control_of(link).window
        or in_flight >= link.trim_window
        or (link.draining and link.next_frame == link.high_frame)
    ):
        return NEVER
    return max(link.paced_ps + link.gap_ps, link.hold_ps)


@kernel
def schedule(nic: Nic, link: Link, now_ps: int) -> None:
    """Call after anything that may let a link send sooner, or that set its deadline."""
    time_ps = sendable_ps(link)
    if time_ps <= max(now_ps, nic.free_ps):
        push(ready_queue_of(nic, link), record_address(link), NEXT_READY)
        time_ps = NEVER
    time_ps = min(time_ps, link.deadline_ps, link.check_ps)
    if time_ps != NEVER:
        wake_by(nic, link, time_ps)


@inline
def timeout_ps(nic: Nic, link: Link) -> int:
    """A path can be slower than the settings foresee: behind a failing cable, or a VC that goes first."""
    return max(nic.timeout_ps, int(2e12 * control_of(link).rtt_s))


@inline
def retry_delay_ps(nic: Nic, link: Link) -> int:
    return timeout_ps(nic, link) << min(max(link.retries - _PROMPT_RETRIES, 0), _MAX_DOUBLINGS)


@inline
def await_answer(nic: Nic, link: Link, now_ps: int) -> None:
    """Start the timers afresh."""
    link.retries, link.trying_ps, link.deadline_ps = 0, now_ps, now_ps + timeout_ps(nic, link)
    link.probing = False


@inline
def rest(nic: Nic, link: Link) -> None:
    """No answer is due. Only a reader that waits needs a timer, to find out that the peer is gone."""
    link.retries, link.probing, link.check_ps = 0, False, NEVER
    watched = link.wake_at_bytes != 0 and link.signed
    link.deadline_ps = link.heard_ps + nic.give_up_ps if watched else NEVER
