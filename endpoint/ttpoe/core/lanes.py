"""Lanes: further TTP links between two hosts, each a go-back-N link on a path of its own.

They belong to the link that the OPEN made, their leader, which agreed on their number. All share its window.
Chunks take the lanes in turn, which loads a regular fabric evenly. A lane whose frames wait longer than the
others' is given fewer turns.
"""

from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address
from ttpoe.core import links
from ttpoe.core.records import Header, Link, Nic, State, link_at
from ttpoe.wire import PAYLOAD_BYTES, Opcode

#: The most that a detour adds, as a share of the base round trip: two cables to a fat-tree's six.
DETOUR = 0.4
#: Fewer lanes than this that don't cover the paths do worse than one lane, which its leaf steers.
_LEAST_PARTIAL = 8
#: A lane with this share of the turns still tells when its path is free again.
_LEAST_SHARE = 1 / 32
#: The part of its lag that a lane's weight follows in each round trip. More would swing.
_GAIN = 0.5
#: A lane that waits this share of a round trip longer than the others is given half the turns.
_DELAY_UNIT = 0.25
#: Chance delays come in whole frames, so the unit grows by this many times what large frames take longer.
_UNIT_FRAMES = 20
#: In that unit, a lag that is only chance.
_TOLERANCE = 0.1
#: A weight rises no faster than for a lead of this much, or a slow cable would fill again and again.
_MOST_LEAD = 0.12
#: Below this pace, a lane's marks are for a queue of its own.
_LAGGING = 0.9
#: The mean delay follows about this many ACKs.
_MEAN_ACKS = 16
#: Weights outlast the pauses within a job's iteration, but not a rest this long.
_STALE_TIMEOUTS = 256


@kernel
def agree(nic: Nic, link: Link, header: Header) -> None:
    """Take the peer's offer. For `auto`, the opener's leaf has put the number of its paths in the OPEN."""
    count = min(link.lane_count, header.lanes)
    if nic.lanes_are_auto and header.opcode == Opcode.OPEN.value:
        paths = header.extension
        count = min(count, paths) if count >= min(paths, _LEAST_PARTIAL) else 0
    links.set_lane_count(nic, link, count if count > 1 else 0)


@inline
def _forget_path(nic: Nic, lane: Link) -> None:
    lane.weight, lane.share, lane.least_rtt_ps = 1.0, 1.0, int(nic.base_rtt_ps * (1 + DETOUR))


@kernel
def resume(nic: Nic, leader: Link, idle_ps: int) -> None:
    """After a long rest, the fabric may have been mended or its paths listed anew."""
    address = leader.next_lane if idle_ps > _STALE_TIMEOUTS * nic.timeout_ps else 0
    while address != 0:
        _forget_path(nic, link_at(address))
        address = link_at(address).next_lane


@kernel
def add_lane(nic: Nic, leader: Link, number: int) -> int:
    """A lane needs no OPEN: both ends make it when they first need it, with its leader's ids."""
    address = links.create(nic, leader.peer_mac, leader.peer_ip, leader.vc, number)
    if address != 0:
        lane = link_at(address)
        lane.leader, lane.stripe, lane.payload_bytes = (
            record_address(leader),
            leader.stripe,
            leader.payload_bytes,
        )
        lane.first_id, lane.peer_first_id = leader.first_id, leader.peer_first_id
        lane.state, lane.signed = State.OPEN.value, True
        _forget_path(nic, lane)
        lane.next_lane, leader.next_lane = leader.next_lane, address
    return address


@inline
def lane_in_turn(nic: Nic, leader: Link) -> int:
    """The lane after the last one that had a turn, whatever its share. It is 0 if there is no room for it."""
    leader.turn = leader.turn % leader.lane_count + 1
    address = links.find(nic, leader.peer_mac, leader.peer_ip, leader.vc, leader.turn)
    if address == 0 or link_at(address).leader != leader.leader:
        address = add_lane(nic, leader, leader.turn)
    return address


@inline
def next_lane(nic: Nic, leader: Link) -> int:
    """The link for the next chunk. The leader serves when no lane can, since its leaf finds it a path."""
    while leader.barred_lanes < leader.lane_count:
        address = lane_in_turn(nic, leader)
        if address == 0:
            break
        lane = link_at(address)
        if not lane.is_barred:
            lane.credit += lane.share
            if lane.credit >= 1:
                lane.credit -= 1
                return address
    return leader.leader


@inline
def weigh(nic: Nic, lane: Link, rtt_ps: int, now_ps: int) -> bool:
    """Even out the lanes' queueing delays, and tell whether this one lags.

    What they have in common is left to the congestion control.
    """
    leader = link_at(lane.leader)
    lane.least_rtt_ps = min(lane.least_rtt_ps, rtt_ps)
    longer_ps = max(lane.payload_bytes - PAYLOAD_BYTES, 0) * nic.byte_ps
    delay = (rtt_ps - lane.least_rtt_ps) / (_DELAY_UNIT * nic.base_rtt_ps + _UNIT_FRAMES * longer_ps)
    leader.mean_delay += (delay - leader.mean_delay) / _MEAN_ACKS
    pace = (1 + _TOLERANCE + leader.mean_delay) / (1 + delay)
    if pace < 1 or lane.share < 1:
        rounds = min((now_ps - lane.heard_ps) / rtt_ps, 1.0)
        growth = _GAIN * rounds * min(pace - 1, _MOST_LEAD)
        lane.weight = min(max(lane.weight * (1 + growth), _LEAST_SHARE), 1.0)
        lane.share = max(lane.weight * min(pace, 1.0), _LEAST_SHARE)
    return pace < _LAGGING


@inline
def common_wait_s(nic: Nic, leader: Link) -> float:
    """A fabric under full load keeps short queues on all paths, and a window must cover those too."""
    return min(leader.mean_delay, 1.0) * _DELAY_UNIT * nic.base_rtt_ps * 1e-12
