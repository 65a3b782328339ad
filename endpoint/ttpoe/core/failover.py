"""What a sender does when ACKs are overdue.

A leader asks its leaf to check the path, and the leaf moves it if need be. A lane has no state in the
switches, so its CHECK goes to the peer, ahead of all data. If that is not answered, its chunks go elsewhere.
"""

from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address
from ttpoe.core import stripes
from ttpoe.core.framing import tell
from ttpoe.core.lanes import lane_in_turn
from ttpoe.core.links import control_of
from ttpoe.core.records import NEVER, Host, Link, Nic, State, Stripe, host_at, link_at, nic_at, stripe_at
from ttpoe.core.sender import NONCE_MASK, go_back, stamp_now
from ttpoe.wire import ACK_BITS, Opcode

#: One CHECK tries the link's own path, and the rest try others. After these, the pause doubles.
_PROMPT_CHECKS = 4
_MOST_CHECKS = 24
#: In an all-to-all, every link of every host may send a CHECK at once, and on short cables they would wait
#: for each other longer than for the path. So for each other busy link, a leader allows 32 CHECKs' time.
_CROWD_BYTES = 32 * ACK_BITS // 8
#: A lane is dead when this many CHECKs in a row have had no answer, while the peer answered on others.
_MISSES = 2
#: Or, if nothing answers, after this many in a row: some thirty round trips.
_UNWITNESSED_CHECKS = 7
#: Of its turns, for a lane that has come back.
_TRIAL_SHARE = 1 / 8
#: A dead lane is asked after at least once in this many timeouts.
_DEAD_TIMEOUTS = 4


@inline
def check_path(nic: Nic, link: Link) -> None:
    """If a leader's path is dead, its leaf moves it and returns this as a NACK."""
    tell(nic, link, Opcode.CHECK, link.stamp, link.first_id + link.acked_frames - (link.lane != 0))


@inline
def _ask_for_last_frame(nic: Nic, link: Link, now_ps: int) -> None:
    """No later frame shows the loss of a link's last ones, so an empty one follows them, to be answered."""
    probe = tell(nic, link, Opcode.PAYLOAD, link.first_id + link.next_frame - 1, stamp_now(nic, link, now_ps))
    probe.reserved, probe.is_chunk = link.peer_first_id & NONCE_MASK, True


@kernel
def _leave_planes(nic: Nic, leader: Link, now_ps: int) -> None:
    """If any leader is awake, take the chunks of those that rest."""
    host, stripe, has_awake = host_at(nic.host), stripe_at(leader.stripe), False
    for plane in range(host.planes):
        other = link_at(stripe.leaders[plane])
        has_awake |= stripe.leaders[plane] != 0 and other.state >= State.OPEN.value and not other.is_resting
    for plane in range(host.planes if has_awake else 0):
        other = link_at(stripe.leaders[plane])
        if stripe.leaders[plane] != 0 and other.is_resting:
            stripes.rescue(nic_at(other.nic), other, now_ps)
    stripes.wake(host, stripe, now_ps)


@kernel
def _rest(nic: Nic, leader: Link, now_ps: int) -> None:
    if leader.stripe != 0 and host_at(nic.host).planes > 1:
        leader.is_resting = True
        _leave_planes(nic, leader, now_ps)


@kernel
def _give_up_lane(nic: Nic, lane: Link, now_ps: int) -> None:
    leader = link_at(lane.leader)
    if not lane.is_dead:
        leader.barred_lanes += lane.lane <= leader.lane_count and not lane.is_barred
        lane.is_dead, lane.is_barred = True, True
        leader.lane_failures += 1
        go_back(lane, lane.acked_frames)
    if leader.barred_lanes == leader.lane_count:
        _rest(nic, leader, now_ps)
    stripes.rescue(nic, lane, now_ps)


@kernel
def revive(nic: Nic, link: Link, now_ps: int) -> None:
    """An answer has come by a lane that was dead, or in a plane that was resting."""
    leader = link_at(link.leader)
    if link.is_dead:
        link.is_dead, link.check_ps = False, NEVER
    if link.is_barred and link.messages.first == 0:  # a CHECK also gets through where data only crawls
        link.is_barred, link.weight, link.share = False, _TRIAL_SHARE, _TRIAL_SHARE
        leader.barred_lanes -= link.lane <= leader.lane_count
    if leader.is_resting:
        leader.is_resting = False
        _leave_planes(nic, leader, now_ps)


@kernel
def _has_answered(host: Host, stripe: Stripe, since_ps: int) -> bool:
    """Whether the peer has been heard, on any lane of any plane."""
    for plane in range(host.planes):
        if stripe.leaders[plane] != 0 and link_at(stripe.leaders[plane]).heard_ps > since_ps:
            return True
    return False


@kernel
def _check_other_lanes(host: Host, stripe: Stripe, lane: Link) -> None:
    """Two in each plane, of those that are not being checked anyway."""
    for plane in range(host.planes):
        nic, leader, wanted = nic_at(host.nics[plane]), link_at(stripe.leaders[plane]), 2
        is_open = stripe.leaders[plane] != 0 and leader.state >= State.OPEN.value
        for _ in range(leader.lane_count if is_open else 0):
            address = lane_in_turn(nic, leader)
            other = link_at(address)
            if address not in (0, record_address(lane)) and not (other.is_barred or other.unanswered):
                check_path(nic, other)
                stripe.check_credit -= 1
                wanted -= 1
                if wanted == 0:
                    break


@kernel
def _judge_lane(nic: Nic, lane: Link, now_ps: int) -> None:
    """A crowded receiver or a paused machine delays all lanes alike, so a miss needs an answer on another."""
    host, stripe = host_at(nic.host), stripe_at(lane.stripe)
    if lane.unanswered:
        lane.misses = min(lane.misses + _has_answered(host, stripe, lane.checked_ps), _MISSES)
        if lane.misses == _MISSES or lane.unanswered >= _UNWITNESSED_CHECKS:
            _give_up_lane(nic, lane, now_ps)
    else:
        lane.misses = 0
    is_quiet = control_of(lane).rtt_s > 0 and not _has_answered(host, stripe, now_ps - nic.base_rtt_ps // 2)
    if not lane.is_dead and (lane.unanswered or (is_quiet and lane.checks == 0)):
        _check_other_lanes(host, stripe, lane)
    lane.checked_ps = now_ps


@inline
def _may_check(nic: Nic, lane: Link, now_ps: int) -> bool:
    """Delivered chunks pay for CHECKs, but for one in each round trip.

    Else an incast's senders would fill the last cable's control queue, and take its drops for dead lanes.
    """
    stripe = stripe_at(lane.stripe)
    if stripe.check_credit <= 0 and now_ps >= stripe.free_check_ps:
        stripe.check_credit, stripe.free_check_ps = 1, now_ps + nic.overdue_ps
    return stripe.check_credit > 0 or lane.unanswered != 0


@kernel
def on_overdue(nic: Nic, link: Link, now_ps: int) -> None:
    if not (
        link.signed
        and link.state >= State.OPEN.value
        and (link.next_frame > link.acked_frames or link.is_dead)
    ):
        link.check_ps = NEVER
        return
    is_lane = link.leader != record_address(link)
    may_check = not is_lane or _may_check(nic, link, now_ps)
    if is_lane:
        if may_check:
            _judge_lane(nic, link, now_ps)
    elif link.checks >= _PROMPT_CHECKS:
        _rest(nic, link, now_ps)
    has_chunks = link.stripe != 0 and stripe_at(link.stripe).busy != 0 and not link.is_dead
    may_be_lost = has_chunks or (not is_lane and (link.sending == 0 or link.checks > 1))
    # Before the first ACK, a silence is more likely an incast's queue, which the question would lengthen.
    if may_be_lost and control_of(link).rtt_s > 0 and (link.checks % 2 == 0 or link.checks > _PROMPT_CHECKS):
        _ask_for_last_frame(nic, link, now_ps)
    if may_check:
        check_path(nic, link)
        link.unanswered = min(link.unanswered + 1, _MOST_CHECKS)
        if is_lane and not link.is_dead:
            stripe_at(link.stripe).check_credit -= 1
    link.checks = min(link.checks + 1, _MOST_CHECKS)
    crowd_ps = 0 if is_lane else int(max(nic.timer_count - 1, 0) * _CROWD_BYTES * nic.byte_ps)
    pause_ps = (nic.overdue_ps + crowd_ps) << max(link.checks + 1 - _PROMPT_CHECKS, 0)
    longest_ps = _DEAD_TIMEOUTS * nic.timeout_ps
    link.check_ps = now_ps + (min(pause_ps, longest_ps) if link.is_dead or pause_ps <= 0 else pause_ps)
