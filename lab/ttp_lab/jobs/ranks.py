"""How a rank follows its graph. The simulator, the live targets and the ideal each drive this same code.

A driver tells a rank what has happened, and then calls `take` until the rank asks for nothing more. So a
collective's messages are made one at a time, when they are due. A rank changes only its own operations.

A member starts its next round when this round's messages have arrived. If it gets none in this round, it
waits for its own to be acknowledged. It ends when all are. No sender waits for its receiver to be ready.
"""

from ttp_lab.jobs.graph import ENDED, NONE, STARTED
from ttp_lab.jobs.records import (
    FINISHED,
    KEY_BITS,
    MESSAGE,
    NOTHING,
    TIMER,
    TURN_BYTES,
    Op,
    Queue,
    Rank,
    Send,
    Turn,
    cell_at,
    job_at,
    op_at,
    plan_at,
    rank_at,
    send_at,
    stream_at,
    turn_at,
)
from ttp_native.jit import inline, kernel
from ttp_native.memory import load64, load_be16, record_address, store_be16


@inline
def _append(queue: Queue, op: Op) -> None:
    op.next = 0
    if queue.first:
        op_at(queue.last).next = record_address(op)
    else:
        queue.first = record_address(op)
    queue.last = record_address(op)


@inline
def _turn(op: Op) -> Turn:
    return turn_at(rank_at(op.rank).turns, op.index)


@kernel
def _wake(op: Op) -> None:
    if not op.is_queued:
        op.is_queued = True
        _append(rank_at(op.rank).ready, op)


@kernel
def _free(op: Op, cause: int) -> None:
    """It waits for no other operation now, but perhaps for its stream."""
    _turn(op).cause = cause
    if op.stream and not job_at(rank_at(op.rank).job).ignores_streams:
        if stream_at(op.stream).is_busy:
            _append(stream_at(op.stream).waiting, op)
            return
        stream_at(op.stream).is_busy = True
    _wake(op)


@kernel
def _tell_waiters(op: Op, kind: int) -> None:
    job = job_at(rank_at(op.rank).job)
    event = job.first_waiter + 8 * (2 * op.index + kind)
    for place in range(load64(event), load64(event + 8)):
        waiter = op_at(job.ops, load64(job.waiters + 8 * place))
        waiter.met_needs += 1
        if waiter.met_needs == waiter.all_needs:
            _free(waiter, op.index + 0)


@kernel
def end(op: Op, now_ps: int) -> None:
    """A driver calls this when the operation's TIMER is due."""
    _turn(op).end_ps = now_ps
    op.met_needs, op.round, op.has_begun = 0, 0, False
    rank_at(op.rank).left -= 1
    if op.stream:
        stream = stream_at(op.stream)
        stream.is_busy = stream.waiting.first != 0
        if stream.is_busy:
            following = op_at(stream.waiting.first)
            stream.waiting.first, _turn(following).cause = following.next, op.index
            _wake(following)
    _tell_waiters(op, ENDED)


@kernel
def begin(rank: Rank) -> None:
    """Start the next iteration. All ranks must have ended the last."""
    job = job_at(rank.job)
    rank.turns = job.turns + rank.iteration * job.op_count * TURN_BYTES
    rank.iteration, rank.left = rank.iteration + 1, rank.op_count
    for place in range(rank.root_count):
        _free(op_at(job.ops, load64(rank.roots + 8 * place)), NONE)


@kernel
def on_received(op: Op, round_number: int, flow: int) -> None:
    """`op` is the MESSAGE's `peer_op`, which need not have begun."""
    count = op.arrived + 2 * round_number
    store_be16(count, load_be16(count) + 1)
    if op.has_begun:
        _turn(op).flow = flow
        _wake(op)


@kernel
def on_acked(op: Op, flow: int) -> None:
    op.unacked -= 1
    _turn(op).flow = flow
    _wake(op)


@inline
def _flow_of(rank: Rank, label: int, peer: int) -> int:
    keys, key = job_at(rank.job).flow_keys, (rank.number << KEY_BITS | label) << KEY_BITS | peer
    low, high = rank.first_flow, rank.first_flow + rank.flow_count - 1
    while low < high:
        middle = (low + high) >> 1
        if load64(keys + 8 * middle) < key:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _ask_to_send(rank: Rank, op: Op, send: Send) -> None:
    job, parts = job_at(rank.job), plan_at(op.plan).parts
    if op.edges:
        size = load64(op.edges + 8 * send.stop) - load64(op.edges + 8 * send.first)
    else:
        size = op.size_bytes * send.stop // parts - op.size_bytes * send.first // parts
    peer = op_at(job.ops, load64(op.members + 8 * send.peer))
    rank.op, rank.peer_op, rank.round = record_address(op), record_address(peer), op.round
    rank.flow = _flow_of(rank, op.label, rank_at(peer.rank).number)
    rank.size_bytes = max((size + job.shrink // 2) // job.shrink, 1)
    op.sent += 1
    op.unacked += 1


@inline
def _has_message(rank: Rank, op: Op) -> bool:
    """Go through the exchange's rounds as far as its next message, or a wait."""
    plan = plan_at(op.plan)
    while op.round < plan.rounds:
        place = op.member * plan.rounds + op.round
        cell, count = cell_at(plan.cells, place), op.arrived + 2 * op.round
        if cell.first_send + op.sent < cell_at(plan.cells, place + 1).first_send:
            _ask_to_send(rank, op, send_at(plan.sends, cell.first_send + op.sent))
            return True
        if load_be16(count) < cell.receives or (cell.receives == 0 and op.sent != 0 and op.unacked != 0):
            break
        store_be16(count, 0)
        op.round, op.sent = op.round + 1, 0
    return False


@kernel
def take(rank: Rank, now_ps: int) -> int:
    """What the rank needs next: NOTHING, a TIMER, a MESSAGE, or word to the others that it has FINISHED."""
    while rank.ready.first:
        op = op_at(rank.ready.first)
        if not op.has_begun:
            op.has_begun, _turn(op).start_ps = True, now_ps
            op.longest_wait_ps = 0
            _tell_waiters(op, STARTED)
        elif now_ps - op.woken_ps > op.longest_wait_ps:
            op.longest_wait_ps, _turn(op).slowest_flow = now_ps - op.woken_ps, _turn(op).flow
        op.woken_ps = now_ps
        if op.plan and _has_message(rank, op):
            return MESSAGE
        rank.ready.first, op.is_queued = op.next, False
        if _turn(op).duration_ps:
            rank.op, rank.due_ps = record_address(op), now_ps + _turn(op).duration_ps
            return TIMER
        if op.plan == 0 or (op.round == plan_at(op.plan).rounds and op.unacked == 0):
            end(op, now_ps)
    if rank.left == 0:
        rank.left = -1
        return FINISHED
    return NOTHING
