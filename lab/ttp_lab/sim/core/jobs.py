"""Driving jobs' ranks in the simulator.

A message is a Flow of its sender's pool, which takes it back once it is acknowledged. Its `whole` is the
scenario's flow that sums it up.
"""

from ttp_lab.jobs import ranks
from ttp_lab.jobs.records import FINISHED, MESSAGE, NOTHING, Rank, job_at, op_at, rank_at
from ttp_lab.sim.core import starts
from ttp_lab.sim.core.records import (
    BEGIN,
    COMPUTED,
    MESSAGE_ACKED,
    MESSAGE_RECEIVED,
    RANK_FINISHED,
    Flow,
    Node,
    World,
    flow_at,
    placement_at,
    seat_at,
)
from ttp_native.jit import inline, kernel
from ttp_native.memory import record_address


@inline
def _new_message(world: World, number: int, rank: Rank, now_ps: int) -> int:
    placement = placement_at(world.placements, number)
    seat, whole = (
        seat_at(placement.seats, rank.number),
        flow_at(world.flows, placement.first_flow + rank.flow),
    )
    index = seat.spare
    if index:
        seat.spare = flow_at(world.flows, index).next_spare
    else:
        index, seat.fresh = seat.fresh, seat.fresh + 1
    flow = flow_at(world.flows, index)
    flow.whole, flow.job, flow.round = record_address(whole), number, rank.round
    flow.op, flow.peer_op, flow.is_inside, flow.is_summed = rank.op, rank.peer_op, whole.is_inside, False
    flow.link, flow.vc, flow.latency = whole.link, whole.vc, whole.latency
    flow.source, flow.destination = whole.source, whole.destination
    flow.size_bytes, flow.received_bytes, flow.offset_sum = rank.size_bytes, 0, 0
    flow.message.size, flow.message.tag, flow.message.note = rank.size_bytes, index, index
    flow.message.failure, flow.message.longest_stall_ps = 0, 0
    if whole.message.start_ps < 0:
        whole.message.start_ps = now_ps
    if whole.under_way == 0:
        whole.since_ps, whole.message.end_ps = now_ps, 0
    whole.under_way += 1
    return index


@inline
def _sum_up(whole: Flow, flow: Flow, now_ps: int) -> None:
    whole.message.longest_stall_ps = max(whole.message.longest_stall_ps, flow.message.longest_stall_ps)
    whole.under_way -= 1
    if whole.under_way == 0:
        whole.busy_ps += now_ps - whole.since_ps
        whole.message.end_ps = now_ps


@kernel
def _serve(world: World, node: Node, number: int, rank: Rank, now_ps: int) -> None:
    while True:
        wish = ranks.take(rank, now_ps)
        if wish == NOTHING:
            return
        if wish == MESSAGE:
            starts.push(world, node, now_ps, 2 * _new_message(world, number, rank, now_ps) + 1)
        elif wish != FINISHED:
            starts.push(world, node, rank.due_ps, starts.notice(COMPUTED, number, op_at(rank.op).index + 0))
        elif rank.iteration < job_at(rank.job).iterations:
            first = seat_at(placement_at(world.placements, number).seats)
            starts.tell(
                world, first.node, now_ps + world.lookahead_ps, starts.notice(RANK_FINISHED, number, 0)
            )


@kernel
def _on_message(world: World, node: Node, kind: int, index: int, now_ps: int) -> None:
    flow = flow_at(world.flows, index)
    placement, whole = placement_at(world.placements, flow.job), flow_at(flow.whole)
    op, own_index = (
        op_at(flow.op if kind == MESSAGE_ACKED else flow.peer_op),
        whole.message.tag - placement.first_flow,
    )
    if kind == MESSAGE_ACKED:
        _sum_up(whole, flow, now_ps)
        seat = seat_at(placement.seats, rank_at(op.rank).number)
        flow.next_spare, seat.spare = seat.spare, index
        ranks.on_acked(op, own_index)
    else:
        whole.received_bytes, flow.is_summed = whole.received_bytes + flow.size_bytes, True
        ranks.on_received(op, flow.round + 0, own_index)
    _serve(world, node, flow.job + 0, rank_at(op.rank), now_ps)


@kernel
def on_notice(world: World, node: Node, kind: int, number: int, index: int, now_ps: int) -> None:
    """The first rank's host counts those that have finished, and has all begin again together."""
    if kind in (MESSAGE_ACKED, MESSAGE_RECEIVED):
        _on_message(world, node, kind, index, now_ps)
        return
    placement = placement_at(world.placements, number)
    job = job_at(placement.job)
    if kind == COMPUTED:
        ranks.end(op_at(job.ops, index), now_ps)
        _serve(world, node, number, rank_at(op_at(job.ops, index).rank), now_ps)
    elif kind == BEGIN:
        ranks.begin(rank_at(job.ranks, index))
        _serve(world, node, number, rank_at(job.ranks, index), now_ps)
    else:
        placement.finished = (placement.finished + 1) % job.rank_count
        for rank in range(0 if placement.finished else job.rank_count):
            host = seat_at(placement.seats, rank).node
            starts.tell(world, host, now_ps + world.lookahead_ps, starts.notice(BEGIN, number, rank))
