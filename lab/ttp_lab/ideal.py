"""The time that a step would take if nothing but the cables limited it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ttp_lab.flows import MAX_FLOWS, PS_PER_S, Floats, Flows, Ints
from ttp_topologies.cuts import Cuts, nested_cuts
from ttp_topologies.distances import Distances
from ttp_topologies.graph import Topology
from ttpoe.wire import FULL_FRAME_BITS, HEADER_BYTES, MIN_FRAME_BYTES, WIRE_OVERHEAD_BYTES

ACK_WIRE_BYTES = MIN_FRAME_BYTES + WIRE_OVERHEAD_BYTES
_BATCH_BITS = MAX_FLOWS.bit_length()
#: A flow is two pieces of work: its data, and its ACKs.
_PIECE_BITS = _BATCH_BITS + 1
#: About so many are worked on at once, which keeps the work in the processor's cache.
_BLOCK_PIECES = 1 << 14


class Ideal(NamedTuple):
    step_s: float
    #: What each flow would take with the fabric to itself.
    alone_s: Floats


class _Work(NamedTuple):
    #: What each flow puts on the wire in its own direction, and then what each puts on it against that.
    bits: Floats
    #: Of each flow, unloaded.
    round_trip_s: Floats


def wire_bytes(payload_bytes: Ints | int) -> Ints:
    """What a PAYLOAD frame takes of a cable."""
    return np.asarray(np.maximum(payload_bytes + HEADER_BYTES, MIN_FRAME_BYTES) + WIRE_OVERHEAD_BYTES)


def ideal(topology: Topology, flows: Flows, payload_bytes: int, count_packets: bool) -> Ideal:
    cuts = nested_cuts(topology)
    work = _work(topology, flows, payload_bytes, count_packets)
    sending_s = work.bits[: len(flows)] / _tightest_bps(cuts, flows)
    start_s, critical_s = flows.delay_ps / PS_PER_S, 0.0
    if len(flows.wait_flow):
        _, phase = np.unique(flows.job * (flows.phase.max() + 1) + flows.phase, return_inverse=True)
        phase_s = np.maximum(sending_s, _cleared_s(cuts, flows, work, phase, None)) + work.round_trip_s
        start_s = flows.starts(start_s, phase_s)
        critical_s = float((start_s + phase_s).max())
    # Phases and jobs may overlap on a cable, so no step is shorter than all that one cable must carry.
    arrival_s, batch = np.unique(start_s, return_inverse=True)
    cleared_s = np.maximum(start_s + sending_s, _cleared_s(cuts, flows, work, batch, arrival_s))
    step_s = max(critical_s, float((cleared_s + work.round_trip_s).max())) - float(start_s.min())
    return Ideal(step_s, sending_s + work.round_trip_s)


def _work(topology: Topology, flows: Flows, payload_bytes: int, count_packets: bool) -> _Work:
    full, rest = np.divmod(flows.size_bytes, payload_bytes)
    frames = full + (rest > 0)
    delay_s, s_per_bit = Distances(topology).between(flows.src, flows.dst)
    if count_packets:
        # Such a queue gives every frame the same time, and adds none when it is idle.
        return _Work(np.concatenate([FULL_FRAME_BITS * frames, np.zeros(len(flows))]), 2 * delay_s)
    data_bits = 8.0 * (full * wire_bytes(payload_bytes) + (rest > 0) * wire_bytes(rest))
    first_bits = 8.0 * wire_bytes(np.minimum(flows.size_bytes, payload_bytes))
    round_trip_s = 2 * delay_s + (first_bits + 8 * ACK_WIRE_BYTES) * s_per_bit
    return _Work(np.concatenate([data_bits, 8.0 * ACK_WIRE_BYTES * frames]), round_trip_s)


def _tightest_bps(levels: list[Cuts], flows: Flows) -> Floats:
    rate_bps = np.full(len(flows), np.inf)
    for cuts in levels:
        src, dst = cuts.of_host[flows.src], cuts.of_host[flows.dst]
        through = np.minimum(cuts.fastest_bps[src], cuts.fastest_bps[dst])
        rate_bps = np.minimum(rate_bps, np.where(src != dst, through, np.inf))
    return rate_bps


def _cleared_s(
    levels: list[Cuts], flows: Flows, work: _Work, batch: Ints, arrival_s: Floats | None
) -> Floats:
    """For each flow, when the tightest cut on its way has carried the flow's batch.

    Batches queue for a cut as they arrive, in the order of their numbers. With no times, each is alone.
    """
    cleared_s = np.zeros(len(flows))
    for cuts in levels:
        src, dst = cuts.of_host[flows.src], cuts.of_host[flows.dst]
        for data_cut, ack_cut in ((src, dst), (dst, src)):
            for pieces in _in_blocks(_pieces(data_cut, ack_cut, batch)):
                order = pieces & (1 << _PIECE_BITS) - 1
                done_s = _served_s(pieces >> _PIECE_BITS, work.bits[order], cuts.capacity_bps, arrival_s)
                flow = order[is_data := order < len(flows)]
                cleared_s[flow] = np.maximum(cleared_s[flow], done_s[is_data])
    return cleared_s


def _pieces(data_cut: Ints, ack_cut: Ints, batch: Ints) -> Ints:
    """Each piece of work that crosses a cut, sorted, as one number: the cut, the batch, its index in `bits`.

    Sorting numbers is several times faster than sorting indexes by them.
    """
    pieces = np.stack([data_cut, ack_cut])
    pieces <<= _BATCH_BITS
    pieces |= batch
    pieces <<= _PIECE_BITS
    pieces |= np.arange(pieces.size, dtype=np.int32).reshape(2, -1)
    is_inside = data_cut == ack_cut
    pieces[:, is_inside] = -1
    pieces = pieces.ravel()
    pieces.sort()
    return pieces[2 * np.count_nonzero(is_inside) :]


def _in_blocks(pieces: Ints) -> list[Ints]:
    """Blocks of whole cuts."""
    shift = _BATCH_BITS + _PIECE_BITS
    firsts = np.searchsorted(pieces, pieces[::_BLOCK_PIECES] >> shift << shift)
    return np.split(pieces, np.unique(firsts))[1:]


def _served_s(keys: Ints, bits: Floats, capacity_bps: Floats, arrival_s: Floats | None) -> Floats:
    """When each piece of work is done. Pieces with one key, a cut and a batch, end together."""
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    done_s = np.add.reduceat(bits / capacity_bps[keys >> _BATCH_BITS], firsts)
    if arrival_s is not None:
        done_s = _queued_s(
            keys[firsts] >> _BATCH_BITS, arrival_s[keys[firsts] & (1 << _BATCH_BITS) - 1], done_s
        )
    return np.repeat(done_s, np.diff(firsts, append=len(keys)))


def _queued_s(cut: Ints, arrival_s: Floats, busy_s: Floats) -> Floats:
    """When each batch is done, at cuts that never idle while they have work."""
    done_s = arrival_s + busy_s
    edges = np.flatnonzero(np.diff(cut, prepend=-1, append=-1))
    is_shared = np.diff(edges) > 1
    for begin, end in zip(edges[:-1][is_shared], edges[1:][is_shared], strict=True):
        worked_s = np.cumsum(busy_s[begin:end])
        done_s[begin:end] = worked_s + np.maximum.accumulate(done_s[begin:end] - worked_s)
    return done_s
