"""The passes over all flows that the ideal needs. They are compiled, since a step may have millions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_lab.dependencies import ACKED
from ttp_lab.waits import flow_event, waiter_places
from ttp_native.jit import entry_point, inline

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Records = NDArray[Any]

#: Some work for one queue: the earliest that any of it can begin, all of it, and the least that follows any.
_WORK = np.dtype([("batch", np.int64), ("head_s", float), ("busy_s", float), ("tail_s", float)])
_OUT, _IN = 0, 1
_DATA, _WITH_ACKS = 0, 1


class Rules(NamedTuple):
    ack_bits: float
    #: An ACK's length over a full frame's.
    ack_share: float
    #: What each cable can send in no time.
    spare_bits: int
    may_lose_acks: bool


@entry_point
def look_ahead(
    order: Ints,
    first: Ints,
    waiters: Ints,
    needs_all: NDArray[np.bool_],
    delay_s: Floats,
    acked_s: Floats,
    received_s: Floats,
    after_s: Floats,
) -> None:
    """Fill in how long the step lasts after each flow is ACKED, and after it is RECEIVED."""
    for flow in order[::-1]:
        for kind in range(2):
            for place in waiter_places(first, flow_event(flow, kind)):
                then = waiters[place]
                if needs_all[then]:
                    rest_s = max(acked_s[then] + after_s[then, 0], received_s[then] + after_s[then, 1])
                    after_s[flow, kind] = max(after_s[flow, kind], delay_s[then] + rest_s)


@entry_point
def follow_senders(
    order: Ints,
    first: Ints,
    waiters: Ints,
    follows_host: Ints,
    src: Ints,
    sending_s: Floats,
    flight_s: Floats,
    delay_s: Floats,
    time_s: Floats,
) -> None:
    """Turn each flow's start into when it has been sent, after the host's own flows whose ACKs it needs."""
    for flow in order:
        time_s[flow] += sending_s[flow]
        for place in waiter_places(first, flow_event(flow, ACKED)):
            then = waiters[place]
            if follows_host[then] == src[flow]:
                time_s[then] = max(time_s[then], time_s[flow] + flight_s[flow] + delay_s[then])


def tightest_cut_s(rows: Records, sides: Records, answering_s: Floats, rules: Rules) -> float:
    """Any set of flows gives a bound. Try the last to start, those with most to follow, and phases."""
    orders = [(-(rows["after_data_s"] + rows["delay_s"]), False)]
    if rows["start_s"].any():
        orders.append((-rows["start_s"], False))
    if rows["batch"].any():
        orders.append((rows["batch"], True))
    shape = (sides["cut"].max() + 1, 2, rows["queue"].max() + 1, 2)
    return max(
        _sweep(np.argsort(key, kind="stable"), rows, apart, sides, answering_s, rules, np.zeros(shape, _WORK))
        for key, apart in orders
    )


@inline
def _add(work: Any, batch: int, head_s: float, busy_s: float, tail_s: float) -> float:
    """Gives the least time for all the work so far."""
    if work.batch != batch:
        work.batch, work.head_s, work.busy_s, work.tail_s = batch, head_s, 0.0, tail_s
    work.head_s, work.tail_s = min(work.head_s, head_s), min(work.tail_s, tail_s)
    work.busy_s += busy_s
    total_s: float = work.head_s + work.busy_s + work.tail_s
    return total_s


@inline
def _around(row: Any, side: Any, bits: float, way: int) -> tuple[float, float]:
    """The least time of a frame's trip before it crosses a cut, and after."""
    inside_s = side.near_s + bits * side.near_s_per_bit
    outside_s = max(row.delay_s - side.far_s, 0.0) + bits * max(row.s_per_bit - side.far_s_per_bit, 0.0)
    return (inside_s, outside_s) if way == _OUT else (outside_s, inside_s)


@entry_point
def _sweep(
    order: Ints, rows: Records, apart: bool, sides: Records, answering_s: Floats, rules: Rules, works: Records
) -> float:
    """Add flow after flow to the cuts that it crosses. With `apart`, each batch begins anew."""
    most_s = 0.0
    for flow in order:
        row = rows[flow]
        batch = 1 + (row.batch if apart else 0)
        arrival_s = row.start_s + row.delay_s + row.least_bits * row.s_per_bit
        for level in range(len(sides)):
            if sides[level, row.src].cut == sides[level, row.dst].cut:
                break
            for way in (_OUT, _IN):
                side = sides[level, row.src if way == _OUT else row.dst]
                is_nic = level == 0 and way == _OUT
                queue, s_per_bit = 0 if is_nic else row.queue, 1 / side.capacity_bps
                spare_s = rules.spare_bits * side.cables * s_per_bit
                head_s, tail_s = _around(row, side, row.least_bits, way)
                head_s, tail_s = row.start_s + head_s, tail_s + row.after_data_s - spare_s
                data, both = works[side.cut, way, queue, _DATA], works[side.cut, way, queue, _WITH_ACKS]
                busy_s = row.data_bits * s_per_bit
                most_s = max(most_s, _add(data, batch, head_s, busy_s, tail_s))
                most_s = max(most_s, _add(both, batch, head_s, busy_s, tail_s))
                if not rules.ack_bits:
                    continue
                if is_nic:
                    idle_s = (1 - rules.ack_share) * (data.head_s + data.tail_s)
                    most_s = max(most_s, idle_s + data.busy_s + answering_s[row.src])
                if not rules.may_lose_acks or (level == 0 and way == _IN):
                    head_s, tail_s = _around(row, side, rules.ack_bits, 1 - way)
                    head_s, tail_s = arrival_s + head_s, tail_s + row.after_ack_s
                    against = works[side.cut, 1 - way, 0, _WITH_ACKS]
                    most_s = max(most_s, _add(against, batch, head_s, row.ack_bits * s_per_bit, tail_s))
    return most_s
