"""A time that no routing can beat: a lower bound for a step, and one for each flow.

A step takes at least as long as each of these.

1. The longest chain of flows that wait for each other, if each has the fabric to itself.
2. For any flows that cross one cut: the earliest time at which one of them can reach the cut, the time
   that the cut needs for them all, and the least time that is still to come after it.
3. For one host: the time to send a chain of its flows, the waits in between, and its ACKs. A NIC answers
   at once, so only the ACKs of frames that arrive during a wait can hide in that wait.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ttp_lab.flows import PS_PER_S, Floats, Flows, Ints
from ttp_lab.scenario.ideal.geometry import Geometry
from ttp_topologies.graph import Topology
from ttpoe.wire import ACK_BITS, HEADER_BYTES, MIN_FRAME_BYTES, WIRE_OVERHEAD_BYTES

#: A flow, as the sweeps see it. `delay_s` and `s_per_bit` are those of its quickest path.
_ROW = np.dtype(
    [(name, np.int32) for name in ("src", "dst", "queue", "batch")]
    + [(name, float) for name in ("start_s", "data_bits", "ack_bits", "least_bits", "delay_s", "s_per_bit")]
    + [(name, float) for name in ("after_data_s", "after_ack_s")]
)


class Ideal(NamedTuple):
    step_s: float
    #: What each flow would take with the fabric to itself.
    alone_s: Floats


class _Frames(NamedTuple):
    """What each flow puts on the wire."""

    data_bits: Floats
    #: Its frames that are as long as the first: all but a short last one.
    even_bits: Floats
    #: The time that a frame takes on a cable follows from these. Queues that count packets add none.
    first_bits: Floats
    last_bits: Floats
    ack_bits: float
    number: Ints


def clock_rounding(topology: Topology) -> float:
    """Clocks round each frame's time to a picosecond, so it may take only this share of its time."""
    return 1 - 0.5 / PS_PER_S * max(cable.rate_bps for cable in topology.cables) / ACK_BITS


def ideal(
    topology: Topology,
    flows: Flows,
    payload_bytes: int,
    count_packets: bool,
    geometry: Geometry | None = None,
    has_acks: bool = True,
) -> Ideal:
    """Without `has_acks`, ACKs take no room on a cable: a receiver may answer many frames with one."""
    from ttp_lab.scenario.ideal import sweeps  # commands that only read results need no Numba

    # A queue that counts packets sends its first at once.
    spare_bits = topology.frame_bits * count_packets
    geometry, frames = geometry or Geometry(topology), _frames(flows, payload_bytes, spare_bits)
    frames = frames._replace(ack_bits=frames.ack_bits * has_acks)
    delay_s, s_per_bit = geometry.quickest(flows.src, flows.dst)
    received_s = np.zeros(len(flows))
    for cut_s_per_bit, cables in geometry.narrows(flows.src, flows.dst):
        for bits, frame_bits in ((frames.even_bits, frames.first_bits), (frames.data_bits, frames.last_bits)):
            ahead_bits = np.maximum(bits - cables * (frame_bits + spare_bits), 0)
            np.maximum(
                received_s, delay_s + frame_bits * s_per_bit + ahead_bits * cut_s_per_bit, out=received_s
            )
    back_s = delay_s + frames.ack_bits * s_per_bit
    is_inside = topology.share_server(flows.src, flows.dst)
    back_s[is_inside] = topology.scale_up_trip_ps / PS_PER_S
    received_s[is_inside] = back_s[is_inside] + 8 * flows.size_bytes[is_inside] / topology.scale_up.rate_bps
    acked_s = received_s + back_s
    wait_s = flows.delay_ps / PS_PER_S
    start_s = flows.starts(wait_s, acked_s, received_s)
    start_s -= start_s.min()

    # A NIC sends at most two ACKs more in a wait than the wait's length accounts for.
    hosts, full_bits = geometry.hosts, _wire_bits(payload_bytes)
    ack_share = float(frames.ack_bits / full_bits)
    slack_s = 2 * frames.ack_bits * hosts["cables"] / hosts["capacity_bps"]
    answers = np.bincount(flows.dst, flows.size_bytes // payload_bytes * ~is_inside, topology.host_count)
    answering_s = answers * frames.ack_bits / hosts["capacity_bps"] - 2 * slack_s

    step_s = float((start_s + acked_s).max())
    for hosts_of_flows in (flows.src, flows.dst):
        inside_bytes = np.bincount(hosts_of_flows, flows.size_bytes * is_inside).max()
        step_s = max(step_s, float(8 * inside_bytes / topology.scale_up.rate_bps))
    after_s = np.zeros((len(flows), 2))
    batch = flows.job
    if len(flows.wait_flow):
        order = np.argsort(flows.phase, kind="stable")
        needs_all = flows.needs == np.bincount(flows.wait_flow, minlength=len(flows))
        sweeps.look_ahead(order, *flows.waiters, needs_all, wait_s, acked_s, received_s, after_s)
        batch = np.unique(flows.job * (flows.phase.max() + 1) + flows.phase, return_inverse=True)[1]
        if not count_packets:
            host_bps = hosts["capacity_bps"][flows.src]
            flight_s = delay_s + back_s + frames.first_bits * (s_per_bit - geometry.own_s_per_bit[flows.src])
            flight_s[is_inside] = acked_s[is_inside]
            chain_s = (1 - ack_share) * start_s
            sweeps.follow_senders(
                order,
                *flows.waiters,
                np.where(needs_all, flows.src, -1),
                flows.src,
                frames.even_bits * ~is_inside / host_bps,
                (1 - ack_share) * flight_s - slack_s[flows.src],
                (1 - ack_share) * wait_s,
                chain_s,
            )
            chain_s += (1 - ack_share) * (flight_s + after_s[:, 0]) + answering_s[flows.src]
            step_s = max(step_s, float(chain_s.max()))

    rows = np.empty(len(flows), _ROW)
    rows["src"], rows["dst"], rows["batch"], rows["start_s"] = flows.src, flows.dst, batch, start_s
    rows["queue"] = flows.vc * count_packets  # there, each VC's queue has the whole rate
    rows["data_bits"], rows["least_bits"] = frames.data_bits, frames.last_bits
    rows["ack_bits"], rows["delay_s"], rows["s_per_bit"] = frames.number * frames.ack_bits, delay_s, s_per_bit
    rows["after_data_s"] = np.maximum(after_s[:, 1], back_s + after_s[:, 0])
    rows["after_ack_s"] = after_s[:, 0]
    # A later ACK stands in for a lost one, which then crosses no further cut.
    rules = sweeps.Rules(frames.ack_bits, ack_share, spare_bits, any(cable.loss for cable in topology.cables))
    if not is_inside.all():
        rows = rows[~is_inside] if is_inside.any() else rows
        step_s = max(step_s, sweeps.tightest_cut_s(rows, geometry.sides, answering_s, rules))
    rounding = clock_rounding(topology)
    return Ideal(rounding * step_s, rounding * acked_s)


def _wire_bits(payload_bytes: Ints | int) -> Floats:
    """What a PAYLOAD frame takes of a cable."""
    return np.asarray(8.0 * (np.maximum(payload_bytes + HEADER_BYTES, MIN_FRAME_BYTES) + WIRE_OVERHEAD_BYTES))


def _frames(flows: Flows, payload_bytes: int, packet_bits: int) -> _Frames:
    """`packet_bits` is what any frame counts as, where queues count packets; else 0."""
    full, rest = np.divmod(flows.size_bytes, payload_bytes)
    count = full + (rest > 0)
    if packet_bits:
        bits, none = count * float(packet_bits), np.zeros(len(flows))
        return _Frames(bits, bits, none, none, 0.0, count)
    first_bits = _wire_bits(np.minimum(flows.size_bytes, payload_bytes))
    last_bits = np.where(rest > 0, _wire_bits(rest), first_bits)
    data_bits = (count - 1) * first_bits + last_bits
    return _Frames(data_bits, np.maximum(full, 1) * first_bits, first_bits, last_bits, float(ACK_BITS), count)
