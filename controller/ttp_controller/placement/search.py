"""Python's side of the compiled search: it owns the memory, and runs the search towards a goal."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_controller.placement.board import Board, Cable, Flow, Label, Seat
from ttp_controller.placement.chains import improve
from ttp_controller.placement.cheapest import LABELS_PER_SWITCH
from ttp_controller.placement.fabric import MAX_CABLES, NONE, Floats, Indexes, Wiring
from ttp_controller.placement.loads import FULL
from ttp_native.memory import address_of

Paths = NDArray[Any]
"""A `Path` record for each flow."""

STRICT = 50.0
"""An `overload_weight` that makes a slight overload outweigh many moves."""


class Flows(NamedTuple):
    """The demands that may move, largest first."""

    sources: Indexes
    destinations: Indexes
    rates_bps: Floats
    homes: Paths


class Goal(NamedTuple):
    level: float = FULL
    """The utilisation to bring every cable down to."""
    ceiling: float = np.inf
    """The utilisation that no cable may be raised above."""
    overload_weight: float = 1.0
    slowed_weight: float = 0.0
    detour_cables: int = 0
    patience: int = 0
    """Work without a gain before giving up, in cables looked at. With 0, only missing paths are added."""


class Placement(NamedTuple):
    paths: Paths
    worst: float
    """The highest utilisation of a cable that a flow could be moved off."""
    cost: float
    unevenness: float


class Search:
    def __init__(self, wiring: Wiring, flows: Flows, fixed_bps: Floats) -> None:
        self._wiring = wiring  # keeps alive the arrays that the board points to
        self._flows = np.zeros(len(flows.sources), Flow)
        self._flows["source"], self._flows["destination"] = flows.sources, flows.destinations
        self._flows["shortest"] = wiring.distance[flows.sources, flows.destinations]
        self._flows["rate_bps"] = flows.rates_bps
        self._flows["size"] = flows.rates_bps / wiring.rate_bps.max()
        self._flows["home"] = flows.homes
        self._empty_cables = np.zeros(len(wiring.head), Cable)
        self._empty_cables["head"], self._empty_cables["reverse"] = wiring.head, wiring.reverse
        self._empty_cables["per_bps"] = 1 / wiring.rate_bps
        self._empty_cables["data_bps"] = fixed_bps
        self._empty_cables["first_seat"] = NONE
        self._cables = self._empty_cables.copy()
        self._seats = np.zeros(len(self._flows) * MAX_CABLES, Seat)
        self._labels = np.zeros(wiring.switches * LABELS_PER_SWITCH, Label)
        self._board = np.zeros(1, Board)
        self._set(
            flows=address_of(self._flows),
            cables=address_of(self._cables),
            seats=address_of(self._seats),
            labels=address_of(self._labels),
            first_cables=address_of(wiring.first_cable),
            distances=address_of(wiring.distance),
            flow_count=len(self._flows),
            cable_count=len(self._cables),
            switch_count=wiring.switches,
        )

    def run(self, paths: Paths, goal: Goal) -> Placement:
        """Search from `paths`."""
        self._flows["path"] = paths
        self._cables.view(np.uint8)[:] = self._empty_cables.view(np.uint8)
        self._set(cost=0, work=0, **goal._asdict())
        improve(address_of(self._board))
        self._wiring.search_steps += int(self._board["work"][0])
        used = self._cables["utilisation"]
        return Placement(
            paths=self._flows["path"].copy(),
            worst=float(used[self._cables["flows"] > 0].max()),
            cost=float(self._board["cost"][0]),
            unevenness=float(np.square(used).sum()),
        )

    def _set(self, **fields: float) -> None:
        for name, value in fields.items():
            self._board[name] = value
