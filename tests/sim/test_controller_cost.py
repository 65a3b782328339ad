"""The simulated controller pays for its computing."""

from tests.controller.fabrics import booted, cause, now_ns
from ttp_lab import api
from ttp_lab.faults import FaultKind
from ttp_lab.sim.cost import COST_NS
from ttp_topologies.graph import host_mac

PHASE = [(host_mac(host), host_mac(15 - host), 2, 10**6) for host in range(16)]


def test_a_plan_that_outlasts_the_pause_comes_too_late_for_the_next_step(monkeypatch):
    def over_ideal():
        return [step.over_ideal for step in api.run("permutation", size="1MB", steps=4, lanes=1).steps]

    quick = over_ideal()
    assert quick == over_ideal()
    monkeypatch.setitem(COST_NS, "plans", 24e6)
    slow = over_ideal()
    assert max(quick[1], slow[3]) < 1.1 < slow[1]


def test_a_busy_controller_answers_later_events_late(monkeypatch):
    monkeypatch.setitem(COST_NS, "plans", 50e6)
    fabric = booted()
    plane, began_s = fabric.planes[0], fabric.now_s
    writes = plane.writes
    fabric.controller.declare("job", [PHASE], now_ns(fabric))
    cause(fabric, FaultKind.SWITCH_DRAIN, node="spine0")
    assert fabric.run_until(lambda: plane.writes > writes, 1)
    assert fabric.now_s - began_s > 0.05


def test_a_controller_that_is_killed_while_it_computes_writes_nothing(monkeypatch):
    monkeypatch.setitem(COST_NS, "updates", 1e6)
    fabric = booted()
    writes = fabric.planes[0].writes
    cause(fabric, FaultKind.SWITCH_DRAIN, node="spine0")
    fabric.run_for(0.005)
    assert fabric.controller.reconciler.under_way.total()
    cause(fabric, FaultKind.CONTROLLER_KILL)
    fabric.run_for(1)
    assert fabric.planes[0].writes == writes
