"""The cheapest path for one flow, given all the others."""

import numpy as np

from ttp_controller.placement.board import (
    DETOUR_COST,
    Board,
    Cable,
    Flow,
    Label,
    cable_of,
    draw,
    penalty,
    utilisation,
)
from ttp_controller.placement.fabric import ACK_SHARE, MAX_CABLES, NONE
from ttp_native.jit import inline, kernel
from ttp_native.memory import load8, load64

LABELS_PER_SWITCH = MAX_CABLES + 2
"""One for each number of cables from the source, up to half the path, and as many from the destination."""

_FROM_DESTINATION = LABELS_PER_SWITCH // 2

# These only break ties: the less loaded cable first, and then chance.
_LOAD_COST = 2e-3
_NOISE = 1e-5

_label_at = Label.accessor()


@kernel
def find_path(board: Board, flow: Flow, barred: int) -> None:
    """Put the cheapest path that avoids cable `barred` in `board.found`. The flow must be lifted."""
    board.found.length = 0
    best = np.inf
    for length in range(flow.shortest, min(flow.shortest + board.detour_cables, MAX_CABLES) + 1):
        toll = DETOUR_COST * flow.size * (length - flow.shortest)
        if toll >= best:
            return
        # Spreading from both ends never scans the cables of the middle tier, which has the most switches.
        board.search += 1
        ahead, behind = length - length // 2, length // 2
        _spread(board, flow, barred, length, False, best - toll)
        switch = _spread(board, flow, barred, length, True, best - toll)
        while switch != NONE:
            first, second = _label(board, switch, ahead), _label(board, switch, _FROM_DESTINATION + behind)
            if first.search == board.search and first.cost + second.cost + toll < best:
                best = first.cost + second.cost + toll
                _trace(board, switch, ahead, behind)
            switch = second.next_switch


@inline
def _label(board: Board, switch: int, layer: int) -> Label:
    return _label_at(board.labels, layer * board.switch_count + switch)


@kernel
def _spread(board: Board, flow: Flow, barred: int, length: int, backwards: bool, limit: float) -> int:
    """Label the switches on one half of the paths of `length` cables. Gives the list of the farthest."""
    base = _FROM_DESTINATION * backwards
    origin, goal = (flow.destination, flow.source) if backwards else (flow.source, flow.destination)
    distances = board.distances + goal * board.switch_count
    start = _label(board, origin, base)
    start.cost, start.next_switch = 0.0, NONE
    reached = origin
    for hop in range(1, (length + 1 - backwards) // 2 + 1):
        switch, reached = reached, NONE
        while switch != NONE:
            here = _label(board, switch, base + hop - 1)
            first, end = load64(board.first_cables + 8 * switch), load64(board.first_cables + 8 * switch + 8)
            board.work += (end - first) // 2
            for leaving in range(first, end):
                head = cable_of(board, leaving).head
                if load8(distances + head) > length - hop:
                    continue
                number = cable_of(board, leaving).reverse if backwards else leaving
                cost = here.cost + _cost_of(board, flow, cable_of(board, number))
                if number == barred or cost >= limit:
                    continue
                there = _label(board, head, base + hop)
                if there.search != board.search:
                    there.search, there.next_switch, there.cost = board.search, reached, np.inf
                    reached = head
                if cost < there.cost:
                    there.cost, there.cable = cost, number
            switch = here.next_switch
    return reached


@inline
def _cost_of(board: Board, flow: Flow, cable: Cable) -> float:
    """About what the flow and its ACKs would add to the board's cost on this cable."""
    reverse = cable_of(board, cable.reverse)
    data_bps = cable.data_bps + flow.rate_bps
    used = utilisation(cable, data_bps, reverse.data_bps)
    load = (data_bps + 2 * ACK_SHARE * reverse.data_bps) * cable.per_bps
    cost = flow.size * (_LOAD_COST * min(load, 2.0) + _NOISE * draw(board))
    board.work += 1
    if used > board.level:
        # The flow itself is slowed only once, however many cables do it, so each is charged a part.
        cost += penalty(board, used) - cable.penalty + board.slowed_weight * (cable.unslowed + flow.size / 2)
    return cost + penalty(board, utilisation(reverse, reverse.data_bps, data_bps)) - reverse.penalty


@kernel
def _trace(board: Board, middle: int, ahead: int, behind: int) -> None:
    board.found.length = ahead + behind
    switch = middle
    for hop in range(ahead, 0, -1):
        number = _label(board, switch, hop).cable
        board.found.cables[hop - 1] = number
        switch = cable_of(board, cable_of(board, number).reverse).head
    switch = middle
    for hop in range(behind):
        number = _label(board, switch, _FROM_DESTINATION + behind - hop).cable
        board.found.cables[ahead + hop] = number
        switch = cable_of(board, number).head
