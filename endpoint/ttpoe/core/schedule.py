"""When a link may send, and when it must be looked at again."""

from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address
from ttpoe.core.links import control_of, ready_queue_of
from ttpoe.core.queues import NEXT_READY, push, wake_by
from ttpoe.core.records import NEVER, Link, Nic, State, link_at, stripe_at

# The first retries don't back off, because each lets a routing that draws paths try another.
_PROMPT_RETRIES = 2
_MAX_DOUBLINGS = 4


@inline
def count_in_flight(link: Link) -> int:
    """Bring its leader's count up to date, and give that."""
    leader, frames = link_at(link.leader), 0 if link.is_barred else link.next_frame - link.acked_frames
    leader.in_flight += frames - link.counted_frames
    link.counted_frames = frames
    return leader.in_flight


@inline
def _has_work(leader: Link) -> bool:
    if leader.sending != 0 or leader.replaying.first != 0:
        return True
    stripe = stripe_at(leader.stripe)
    return leader.takes_chunks and (stripe.writes.first != 0 or stripe.repeats.first != 0)


@inline
def sendable_ps(leader: Link) -> int:
    """When it or one of its lanes may send the next PAYLOAD, if nothing else happens."""
    if leader.state < State.OPEN.value or not _has_work(leader):
        return NEVER
    in_flight = leader.in_flight
    if in_flight > 0 and (
        leader.peer_full
        or not in_flight < control_of(leader).window
        or in_flight >= leader.trim_window
        or (leader.draining and leader.next_frame == leader.high_frame)
    ):
        return NEVER
    return max(leader.paced_ps + leader.gap_ps, leader.hold_ps)


@kernel
def schedule(nic: Nic, link: Link, now_ps: int) -> None:
    """Call after anything that may let a link send sooner, or that set its deadline."""
    count_in_flight(link)
    leader = link_at(link.leader)
    if link.lane != 0:
        if link.sending != 0 and not link.is_dead:
            push(leader.replaying, record_address(link), NEXT_READY)
        if min(link.deadline_ps, link.check_ps) != NEVER:
            wake_by(nic, link, min(link.deadline_ps, link.check_ps))
    time_ps = sendable_ps(leader)
    if time_ps <= max(now_ps, nic.free_ps):
        push(ready_queue_of(nic, leader), link.leader, NEXT_READY)
        time_ps = NEVER
    time_ps = min(time_ps, leader.deadline_ps, leader.check_ps)
    if time_ps != NEVER:
        wake_by(nic, leader, time_ps)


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
