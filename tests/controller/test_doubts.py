"""The controller places nothing on a switch or cable that the leaves have left."""

import pytest

from tests.controller.fabrics import booted, cause, cut_off, permutation, said, step_s
from ttp_lab.faults import BUSIEST, FaultKind


def placed_cables(fabric):
    view = fabric.controller.view
    return {
        fabric.topology.ports[switch][port].cable
        for key, route in fabric.controller.planner.placements.items()
        for switch, port in zip(
            view.cabling.switches_on(view.hosts.by_mac[key.src].end[0], route), route, strict=False
        )
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [FaultKind.SWITCH_STOP, FaultKind.CABLE_DOWN, FaultKind.CABLE_ONE_WAY])
def test_no_placement_ever_crosses_what_died_under_traffic(kind, seed):
    fabric = booted(seed=seed, lanes=1)
    traffic = permutation(fabric, 4_000_000, seed)
    traffic.start_step()
    fabric.run_for(150e-6)
    if kind == FaultKind.SWITCH_STOP:
        cause(fabric, kind, node="spine0")
        dead = {port.cable for port in fabric.topology.ports["spine0"].values()}
    else:
        cause(fabric, kind, cable=BUSIEST)
        dead = {fabric.applied[-1].cable}
    for _ in range(120):
        fabric.run_for(250e-6)
        assert not dead & placed_cables(fabric)
    assert not traffic.is_running
    assert not fabric.controller.planner.withheld
    assert len(fabric.controller.planner.placements) >= 12


def test_placements_leave_a_switch_that_stops_between_steps_and_return_to_it():
    fabric = booted(lanes=1)
    traffic = permutation(fabric, 1_000_000)
    first_s, placed_s = step_s(fabric, traffic), step_s(fabric, traffic)
    own = {port.cable for port in fabric.topology.ports["spine0"].values()}
    assert own & placed_cables(fabric)
    cause(fabric, FaultKind.SWITCH_STOP, node="spine0")
    fabric.run_for(0.02)
    assert not own & placed_cables(fabric)
    cause(fabric, FaultKind.SWITCH_START, node="spine0")
    fabric.run_for(0.2)
    assert step_s(fabric, traffic) == pytest.approx(placed_s, rel=0.02) != first_s


def test_a_switch_that_lost_only_its_controller_keeps_its_placements():
    fabric = booted(lanes=1)
    step_s(fabric, permutation(fabric, 1_000_000))
    before = dict(fabric.controller.planner.placements)
    cut_off(fabric, "spine0")
    fabric.run_for(0.02)
    assert fabric.controller.planner.placements == before
    assert not said(fabric, "doubt")


@pytest.mark.parametrize("spec", ["fat-tree:k=4", "fat-tree:k=8", "fat-tree:k=4,delay=5us"])
def test_moves_away_from_load_cost_no_cable_its_place_in_plans(spec):
    fabric = booted(spec, lanes=1)
    step_s(fabric, permutation(fabric, 1_000_000))
    fabric.run_for(0.1)
    assert fabric.moves() and fabric.is_settled
    assert not said(fabric, "doubt") + said(fabric, "cable")
