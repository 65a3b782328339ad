"""Local search by ejection chains.

A chain takes a flow off an overloaded cable and gives it the cheapest other path. If that overloads more
cables, their flows are moved in turn. The chain ends as soon as the cost is lower than at its start, and is
undone if it ends higher. So only moves that pay are made, and short chains are tried first.
"""

from ttp_controller.placement.board import (
    Board,
    Cable,
    board_at,
    cable_of,
    copy_path,
    draw,
    flow_of,
    lay,
    lift,
    penalty,
    refresh,
    same_path,
    seat_of,
)
from ttp_controller.placement.cheapest import find_path
from ttp_controller.placement.fabric import MAX_CABLES, NONE
from ttp_native.jit import entry_point, kernel

_GAIN = 1e-7  # less is rounding error
_SHORTEST_CHAIN = 2
_WORK_IN_PATIENCES = 3


@entry_point
def improve(address: int) -> None:
    """Lay the flows on empty cables, give a path to those with none, and lower the cost."""
    board = board_at(address)
    for number in range(board.cable_count):
        refresh(board, cable_of(board, number))
    for number in range(board.flow_count):
        if flow_of(board, number).path.length:
            lay(board, number)
    for number in range(board.flow_count):
        flow = flow_of(board, number)
        if not flow.path.length:
            find_path(board, flow, NONE)
            copy_path(flow.path, board.found)
            lay(board, number)
    if board.patience:
        _sweep_until_stuck(board)
        _tidy(board)


@kernel
def _sweep_until_stuck(board: Board) -> None:
    limit = board.work + _WORK_IN_PATIENCES * board.patience
    deadline = board.work + board.patience
    sweep, overloaded = 0, True
    while overloaded and board.work < deadline:
        sweep, overloaded = sweep + 1, False
        # Lengths 1 2 1 4 1 2 1 8 ... give each scale the same work, since none is known to be the right one.
        longest = _SHORTEST_CHAIN * (sweep & -sweep)
        board.work += board.cable_count // 4
        for number in range(board.cable_count):
            cable = cable_of(board, number)
            while cable.flows and cable.utilisation > board.level and board.work < deadline:
                overloaded = True
                if not _try_chain(board, number, longest, deadline):
                    break
                deadline = min(board.work + board.patience, limit)


@kernel
def _try_chain(board: Board, crowded: int, longest: int, deadline: int) -> bool:
    start, cost = _begin(board), board.cost
    for _ in range(longest):
        _evict(board, crowded, start)
        if board.cost < cost - _GAIN:
            return True
        crowded = _next_crowded(board)
        if crowded == NONE or board.work > deadline:
            break
    if board.cost > cost + _GAIN:
        _undo(board, cost)
    return False


@kernel
def _begin(board: Board) -> int:
    """Start a chain. A flow is part of it if it `moved_at` later than the result."""
    board.chain += 1
    board.first_moved = board.first_waiting = NONE
    return board.moves


@kernel
def _evict(board: Board, crowded: int, start: int) -> None:
    number = _victim(board, cable_of(board, crowded))
    flow = flow_of(board, number)
    _take_up(board, number, start)
    find_path(board, flow, crowded)
    if board.found.length:
        copy_path(flow.path, board.found)
    lay(board, number)
    for hop in range(flow.path.length):
        _wait(board, flow.path.cables[hop])


@kernel
def _victim(board: Board, cable: Cable) -> int:
    """Any of the cable's flows, but not the newcomer that has just crowded it."""
    seat = cable.first_seat  # the last to be laid
    spared = cable.flows > 1 and cable.waiting == board.chain
    skip = spared + int(draw(board) * (cable.flows - spared))
    board.work += skip
    for _ in range(skip):
        seat = seat_of(board, seat).next
    return seat // MAX_CABLES


@kernel
def _take_up(board: Board, number: int, start: int) -> None:
    flow = flow_of(board, number)
    if flow.moved_at <= start:
        copy_path(flow.saved, flow.path)
        flow.next_moved, board.first_moved = board.first_moved, number
    board.moves += 1
    flow.moved_at = board.moves
    lift(board, number)


@kernel
def _undo(board: Board, cost: float) -> None:
    number = board.first_moved
    while number != NONE:
        flow = flow_of(board, number)
        lift(board, number)
        copy_path(flow.path, flow.saved)
        lay(board, number)
        number = flow.next_moved
    board.cost = cost


@kernel
def _is_crowded(board: Board, cable: Cable) -> bool:
    """Overloaded, and more so than when the chain began."""
    return cable.flows > 0 and cable.utilisation > max(board.level, cable.utilisation_before)


@kernel
def _wait(board: Board, number: int) -> None:
    cable = cable_of(board, number)
    if cable.waiting != board.chain and _is_crowded(board, cable):
        cable.waiting, cable.next_waiting, board.first_waiting = board.chain, board.first_waiting, number


@kernel
def _next_crowded(board: Board) -> int:
    """The cable that the chain has harmed most. Relieving it often relieves the others for nothing."""
    worst, most = NONE, 0.0
    number, board.first_waiting = board.first_waiting, NONE
    while number != NONE:
        cable = cable_of(board, number)
        following, cable.waiting = cable.next_waiting, 0
        _wait(board, number)
        harm = (cable.penalty - penalty(board, cable.utilisation_before)) * (1 + draw(board) / 8)
        if cable.waiting and harm > most:
            worst, most = number, harm
        number = following
        board.work += 2
    return worst


@kernel
def _tidy(board: Board) -> None:
    """Take back the moves and the detours that turned out not to be needed."""
    changed = True
    while changed:
        changed = False
        for number in range(board.flow_count):
            flow = flow_of(board, number)
            if flow.home.length and not same_path(flow.path, flow.home):
                changed |= _try_return(board, number, True)
            if flow.path.length > flow.shortest:
                changed |= _try_return(board, number, False)


@kernel
def _try_return(board: Board, number: int, go_home: bool) -> bool:
    flow, cost = flow_of(board, number), board.cost
    _take_up(board, number, _begin(board))
    if not go_home:
        find_path(board, flow, NONE)
    copy_path(flow.path, flow.home if go_home else board.found)
    lay(board, number)
    if board.cost < cost - _GAIN and not same_path(flow.path, flow.saved):
        return True
    _undo(board, cost)
    return False
