"""The search's state: flows laid on cables, and the cost that the search lowers.

A flow is a demand that may move. The cost is the sum of every cable's penalty for overload, a charge for
each flow that is slowed, and small charges for long paths and for leaving the present route.
"""

from typing import Annotated

import numpy as np

from ttp_controller.placement.fabric import ACK_SHARE, MAX_CABLES, NONE
from ttp_native.jit import inline, kernel
from ttp_native.memory import U64, Array, Record

# Both are charged in proportion to the flow's size. A detour costs more than a move, so that a flow comes
# back from one when its cable is repaired.
MOVE_COST = 0.02
DETOUR_COST = 0.03
CEILING_COST = 1e4


class Path(Record):
    """`length` is 0 for no path."""

    length: int
    cables: Annotated[Array[int], MAX_CABLES]


class Flow(Record):
    source: int
    destination: int
    shortest: int
    rate_bps: float
    size: float  # its rate over that of the fastest cable
    path: Path
    home: Path  # the path that it has in the switches
    saved: Path  # the path that it had before the present chain
    overloads: int  # how many of its cables are overloaded
    moved_at: int
    next_moved: int


class Cable(Record):
    head: int
    reverse: int
    per_bps: float
    data_bps: float  # whole numbers, so that adding and taking away is exact
    utilisation: float
    penalty: float
    unslowed: float  # total size of its flows that cross no overloaded cable
    first_seat: int
    flows: int
    chain: int  # the chain before which it had `utilisation_before`
    utilisation_before: float
    waiting: int  # the chain in whose list of crowded cables it is
    next_waiting: int


class Seat(Record):
    """A flow's place in a cable's list. Seat `flow * MAX_CABLES + hop`."""

    next: int
    previous: int


class Label(Record):
    """The cheapest way found to one switch in a given number of cables from one end."""

    cost: float
    cable: int
    search: int
    next_switch: int


class Board(Record):
    flows: int
    cables: int
    seats: int
    labels: int
    first_cables: int
    distances: int
    flow_count: int
    cable_count: int
    switch_count: int
    level: float
    ceiling: float
    overload_weight: float
    slowed_weight: float
    detour_cables: int
    patience: int
    cost: float
    work: int
    random: U64
    search: int
    moves: int
    chain: int
    first_moved: int
    first_waiting: int
    found: Path


board_at = Board.accessor()
_flow_at, _cable_at, _seat_at = Flow.accessor(), Cable.accessor(), Seat.accessor()


@inline
def flow_of(board: Board, number: int) -> Flow:
    return _flow_at(board.flows, number)


@inline
def cable_of(board: Board, number: int) -> Cable:
    return _cable_at(board.cables, number)


@inline
def seat_of(board: Board, number: int) -> Seat:
    return _seat_at(board.seats, number)


@inline
def draw(board: Board) -> float:
    """A repeatable random number in [0, 1), from Knuth's 64-bit linear congruential generator."""
    board.random = int(board.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407))
    return np.int64(board.random >> np.uint64(11)) * 2.0**-53


@inline
def utilisation(cable: Cable, data_bps: float, reverse_bps: float) -> float:
    with_acks = (data_bps + ACK_SHARE * reverse_bps) * (1 / (1 + ACK_SHARE))
    return (data_bps if data_bps > with_acks else with_acks) * cable.per_bps


@inline
def penalty(board: Board, used: float) -> float:
    """Convex, so that overload that can't be avoided is spread, even where it isn't the worst."""
    excess = used - board.level
    if excess <= 0:
        return 0.0
    barrier = CEILING_COST * (1 + used - board.ceiling) if used > board.ceiling else 0.0
    return board.overload_weight * excess * (1 + 2 * excess) + barrier


@kernel
def copy_path(target: Path, path: Path) -> None:
    target.length = path.length
    for hop in range(MAX_CABLES):
        target.cables[hop] = path.cables[hop]


@kernel
def same_path(one: Path, other: Path) -> bool:
    same = one.length == other.length
    for hop in range(one.length):
        same &= one.cables[hop] == other.cables[hop]
    return same


@kernel
def lay(board: Board, number: int) -> None:
    """Put a flow on the cables of its path."""
    flow = flow_of(board, number)
    _load(board, flow, 1.0)
    flow.overloads = 0
    for hop in range(flow.path.length):
        cable = cable_of(board, flow.path.cables[hop])
        seat = seat_of(board, number * MAX_CABLES + hop)
        seat.next, seat.previous = cable.first_seat, NONE
        if cable.first_seat != NONE:
            seat_of(board, cable.first_seat).previous = number * MAX_CABLES + hop
        cable.first_seat = number * MAX_CABLES + hop
        cable.flows += 1
        flow.overloads += cable.utilisation > board.level
    _count_slowed(board, flow, 1.0)


@kernel
def lift(board: Board, number: int) -> None:
    """Undo `lay`."""
    flow = flow_of(board, number)
    _count_slowed(board, flow, -1.0)
    for hop in range(flow.path.length):
        cable = cable_of(board, flow.path.cables[hop])
        seat = seat_of(board, number * MAX_CABLES + hop)
        if seat.previous == NONE:
            cable.first_seat = seat.next
        else:
            seat_of(board, seat.previous).next = seat.next
        if seat.next != NONE:
            seat_of(board, seat.next).previous = seat.previous
        cable.flows -= 1
    _load(board, flow, -1.0)


@kernel
def refresh(board: Board, cable: Cable) -> None:
    """Bring all that depends on a cable's load up to date."""
    before = cable.utilisation
    if cable.chain != board.chain:
        cable.chain, cable.utilisation_before = board.chain, before
    cable.utilisation = utilisation(cable, cable.data_bps, cable_of(board, cable.reverse).data_bps)
    charge = penalty(board, cable.utilisation)
    board.cost += charge - cable.penalty
    cable.penalty = charge
    overloaded = cable.utilisation > board.level
    if board.slowed_weight == 0 or overloaded == (before > board.level):
        return
    seat = cable.first_seat
    while seat != NONE:
        flow = flow_of(board, seat // MAX_CABLES)
        _count_slowed(board, flow, -1.0)
        flow.overloads += 1 if overloaded else -1
        _count_slowed(board, flow, 1.0)
        seat = seat_of(board, seat).next
        board.work += 4


@kernel
def _load(board: Board, flow: Flow, sign: float) -> None:
    for hop in range(flow.path.length):
        cable = cable_of(board, flow.path.cables[hop])
        cable.data_bps += sign * flow.rate_bps
        refresh(board, cable)
        refresh(board, cable_of(board, cable.reverse))
    charge = DETOUR_COST * (flow.path.length - flow.shortest)
    if flow.home.length and not same_path(flow.path, flow.home):
        charge += MOVE_COST
    board.cost += sign * flow.size * charge
    board.work += 4 * flow.path.length


@kernel
def _count_slowed(board: Board, flow: Flow, sign: float) -> None:
    if flow.overloads or board.slowed_weight == 0:
        board.cost += sign * flow.size * board.slowed_weight
        return
    for hop in range(flow.path.length):
        cable_of(board, flow.path.cables[hop]).unslowed += sign * flow.size
