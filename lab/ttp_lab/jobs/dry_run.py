"""One iteration with no frames, in which each message takes the least time that it could.

With ways that cost nothing, it gives the job's compute time and its bytes, and finds any deadlock. With a
fabric's ways, it gives a lower bound, because no event can then happen sooner on that fabric:

1. A message takes at least as long as it would alone.
2. An operation's messages share its host's cable, and so do those that it receives in one round.
3. A cut carries each message, and a stream runs each compute, no sooner than that could start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Floats, Ints
from ttp_lab.jobs import ranks
from ttp_lab.jobs.records import MESSAGE, NOTHING, TIMER, Rank, job_at, op_at, rank_at
from ttp_lab.jobs.state import State, Turns
from ttp_lab.waits import pop_event, push_event
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import allocate

Records = NDArray[Any]

#: A flow's quickest path. `least_delay_ps` is over all the job's flows that use the same `port` of a host:
#: 0 for its NIC, and 1 for its link inside its server.
WAY = np.dtype(
    [
        (name, float)
        for name in ("delay_ps", "least_delay_ps", "path_ps_per_bit", "out_ps_per_bit", "in_ps_per_bit")
    ]
    + [("port", np.int64)]
)
#: One direction of a cut. Number n ^ 1 is the other. `spare_ps` is the work that it can do in no time.
CUT = np.dtype([(name, float) for name in ("ps_per_bit", "spare_ps", "busy_until_ps")] + [("has_acks", bool)])
_PORT = np.dtype([("out_until_ps", float), ("in_until_ps", float), ("round", np.int64)])
_EVENT = np.dtype([(name, np.int64) for name in ("op", "round", "flow")])
#: In place of an event's round.
_TIMER, _ACK = -1, -2


class Framing(NamedTuple):
    """What frames take of a cable. Where queues count packets, `spare_bits` is a frame's, and else 0."""

    payload_bytes: int = 1
    overhead_bits: int = 0
    least_bits: int = 0
    ack_bits: int = 0
    spare_bits: int = 0
    host_ports: int = 1


class Fabric(NamedTuple):
    ways: Records
    #: Shaped (flows, most): the cuts that each flow crosses, then -1.
    crossed: Ints
    cuts: Records
    framing: Framing = Framing()

    @staticmethod
    def free(flows: int) -> "Fabric":
        return Fabric(np.zeros(flows, WAY), np.full((flows, 1), -1), np.zeros(0, CUT))


class _Events(NamedTuple):
    """A heap of slots. The spare ones are listed through their `op`."""

    slots: Records
    time_ps: Floats
    heap: Ints
    #: The heap's size, the first spare slot or -1, and the slots ever used.
    counts: Ints


class Outcome(NamedTuple):
    #: Of the one iteration. An operation that is deadlocked has no end.
    turns: Turns
    flow_bytes: Ints
    #: When the busiest cut would have carried all.
    cuts_ps: float


def dry_run(state: State, messages: int, fabric: Fabric) -> Outcome:
    """`state` is reset for one iteration."""
    room = len(state.ops) + 2 * messages
    events = _Events(
        allocate(_EVENT, room), allocate(float, room), allocate(np.int64, room), np.array([0, -1, 0])
    )
    cuts, flow_bytes = fabric.cuts.copy(), np.zeros(len(fabric.ways), np.int64)
    ports = allocate(_PORT, 2 * len(state.ops))
    _run(state.address, fabric._replace(cuts=cuts), events, ports, flow_bytes)
    return Outcome(
        state.turns[0], flow_bytes, float((cuts["busy_until_ps"] - cuts["spare_ps"]).max(initial=0))
    )


@kernel
def _plan(events: _Events, time_ps: float, op: int, round_number: int, flow: int) -> None:
    slots, counts = events.slots, events.counts
    slot = counts[1]
    if slot < 0:
        slot, counts[2] = counts[2], counts[2] + 1
    else:
        counts[1] = slots[slot].op
    slots[slot].op, slots[slot].round, slots[slot].flow = op, round_number, flow
    events.time_ps[slot] = np.floor(time_ps)
    push_event(events.heap, counts[0], slot, events.time_ps)
    counts[0] += 1


@inline
def _frames(framing: Framing, size_bytes: int) -> tuple[int, int, int, int]:
    """How many, the bits of all, and those that the first and the last are stored with at each hop."""
    count = (size_bytes + framing.payload_bytes - 1) // framing.payload_bytes
    if framing.spare_bits:
        return count, count * framing.spare_bits, 0, 0
    first = max(8 * min(size_bytes, framing.payload_bytes) + framing.overhead_bits, framing.least_bits)
    last = max(
        8 * (size_bytes - (count - 1) * framing.payload_bytes) + framing.overhead_bits, framing.least_bits
    )
    return count, (count - 1) * first + last, first, last


@kernel
def _carry(rank: Rank, fabric: Fabric, events: _Events, ports: Records, now_ps: int) -> None:
    way, framing = fabric.ways[rank.flow], fabric.framing
    count, bits, first, last, spare = 0, 8 * rank.size_bytes, 0, 0, 0
    if way.port == 0:
        count, bits, first, last = _frames(framing, rank.size_bytes)
        spare = framing.spare_bits * framing.host_ports
    ack_bits, narrow = framing.ack_bits * (count > 0), max(way.out_ps_per_bit, way.in_ps_per_bit)
    alone_ps = last * way.path_ps_per_bit + max(bits - framing.host_ports * last - spare, 0) * narrow
    if count > 1:  # the last of the full frames may arrive after a short one
        ahead = max(bits - last - framing.host_ports * first - spare, 0)
        alone_ps = max(alone_ps, first * way.path_ps_per_bit + ahead * narrow)
    alone_ps += now_ps + way.delay_ps

    own, far = ports[2 * op_at(rank.op).index + way.port], ports[2 * op_at(rank.peer_op).index + way.port]
    own.out_until_ps = max(own.out_until_ps, now_ps) + bits * way.out_ps_per_bit
    far.in_until_ps = max(far.in_until_ps * (far.round == rank.round), now_ps) + bits * way.in_ps_per_bit
    far.round = rank.round
    received_ps = max(alone_ps, far.in_until_ps - spare * way.in_ps_per_bit + way.least_delay_ps)
    sent_ps = own.out_until_ps - spare * way.out_ps_per_bit
    acked_ps = max(alone_ps + way.delay_ps + ack_bits * way.path_ps_per_bit, sent_ps + 2 * way.least_delay_ps)
    _plan(events, received_ps, rank.peer_op, rank.round, rank.flow)
    _plan(events, acked_ps, rank.op, _ACK, rank.flow)

    for place in range(fabric.crossed.shape[1]):
        number = fabric.crossed[rank.flow, place]
        if number < 0:
            break
        cut, back = fabric.cuts[number], fabric.cuts[number ^ 1]
        cut.busy_until_ps = max(cut.busy_until_ps, now_ps) + bits * cut.ps_per_bit
        if back.has_acks:
            back.busy_until_ps = max(back.busy_until_ps, now_ps) + count * ack_bits * back.ps_per_bit


@kernel
def _serve(
    rank: Rank, fabric: Fabric, events: _Events, ports: Records, flow_bytes: Ints, now_ps: int
) -> None:
    while True:
        wish = ranks.take(rank, now_ps)
        if wish == NOTHING:
            return
        if wish == TIMER:
            _plan(events, float(rank.due_ps), rank.op, _TIMER, rank.flow)
        elif wish == MESSAGE:
            flow_bytes[rank.flow] += rank.size_bytes
            _carry(rank, fabric, events, ports, now_ps)


@entry_point
def _run(address: int, fabric: Fabric, events: _Events, ports: Records, flow_bytes: Ints) -> None:
    job, (slots, time_ps, heap, counts) = job_at(address), events
    for number in range(job.rank_count):
        ranks.begin(rank_at(job.ranks, number))
    for number in range(job.rank_count):
        _serve(rank_at(job.ranks, number), fabric, events, ports, flow_bytes, 0)
    while counts[0]:
        slot = pop_event(heap, counts[0], time_ps)
        event, now_ps = slots[slot], int(time_ps[slot])
        op = op_at(event.op)
        counts[0], counts[1], event.op = counts[0] - 1, slot, counts[1]
        if event.round == _TIMER:
            ranks.end(op, now_ps)
        elif event.round == _ACK:
            ranks.on_acked(op, event.flow)
        else:
            ranks.on_received(op, event.round, event.flow)
        _serve(rank_at(op.rank), fabric, events, ports, flow_bytes, now_ps)
