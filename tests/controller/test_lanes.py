"""Pairs on lanes are watched, and never placed."""

import pytest

from tests.controller.fabrics import booted, cause, ends_of, permutation, said, step_s
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import route_of
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.observe.ledger import Ledger
from ttp_topologies.graph import host_mac


@pytest.mark.parametrize("settings", [{}, {"routing": "ecmp", "lanes": 4}], ids=["spread", "hashed"])
def test_the_reports_of_all_lanes_count_for_their_pair(settings):
    fabric = booted(**settings)
    ledger, traffic = Ledger(fabric.controller), fabric.controller.view.traffic
    fabric.connect(Flows.of([0], [15], 100_000_000)).start_step()
    fabric.run_for(0.006)
    key = LinkKey(host_mac(0), host_mac(15), 2)
    assert (list(traffic.links), list(traffic.spread), traffic.active) == ([key], [key], {})
    link = traffic.links[key]
    assert set(link.lanes) == {1, 2, 3, 4}
    assert 94e9 < link.rate_bps < 100e9
    if not settings:
        assert len({route_of(hops) for hops in link.paths}) == 4
    fabric.run_for(0.01)
    (totals,) = ledger.totals.values()
    assert totals.sent_bytes == pytest.approx(100_000_000 * 1084 / 1016, rel=0.03)


def test_a_pair_on_lanes_is_never_placed_and_its_changing_path_raises_no_doubt(monkeypatch):
    fabric, moves = booted(), []
    monkeypatch.setattr(fabric.controller.discovery.doubts, "failed_over", lambda *move: moves.append(move))
    traffic = permutation(fabric, 4_000_000)
    for _ in range(3):
        step_s(fabric, traffic)
    assert sum(len(link.lanes) > 1 for link in fabric.controller.view.traffic.links.values()) > 8
    assert (fabric.controller.placements, moves) == ({}, [])
    assert not any(said(fabric, kind) for kind in ("plan", "move", "doubt", "cable"))


def test_hosts_with_one_lane_are_placed_beside_hosts_with_lanes():
    fabric = booted()
    for host in range(4):
        fabric.network.nics[f"h{host}", 1].record["lanes"] = 0
    traffic = fabric.connect(Flows.of(range(16), [(host + 8) % 16 for host in range(16)], 4_000_000))
    step_s(fabric, traffic)
    pairs = [(host, host + 8) for host in range(4)]
    expected = {LinkKey(host_mac(a), host_mac(b), 2) for pair in pairs for a, b in (pair, pair[::-1])}
    assert set(fabric.controller.placements) == expected


@pytest.mark.parametrize(
    ("kind", "details", "state"),
    [
        (FaultKind.CABLE_SLOW, {"rate_bps": 25 * 10**9}, "slow"),
        (FaultKind.CABLE_SLOW, {"rate_bps": 5 * 10**9}, "slow"),
        (FaultKind.CABLE_LOSSY, {"loss": 0.01}, "lossy"),
    ],
)
def test_a_bad_cable_is_found_and_lanes_leave_it(kind, details, state):
    fabric = booted("leaf-spine:leaves=2,spines=3,hosts=3")
    cable, view = fabric.topology.cable_between("leaf0", "spine1"), fabric.controller.view
    traffic = fabric.connect(Flows.of([0, 1, 2], [3, 4, 5], 10**9))
    cause(fabric, kind, cable=cable, **details)
    traffic.start_step()
    while fabric.now_s < 0.2 and not said(fabric, "cable"):
        fabric.run_for(0.001)
    blamed = {port for port in view.cabling.ports.values() if port.peer and port.state != "up"}
    assert blamed and blamed <= set(ends_of(fabric, cable))
    assert {port.state for port in blamed} == {state}
    fabric.run_for(0.008)
    switches = set()
    fabric.controller.on_report = lambda report, *_: switches.add(view.name_of[report.hops[1].node])
    fabric.run_for(0.002)
    assert (switches, fabric.frame_counts().reordered) == ({"spine0", "spine2"}, 0)


def test_lanes_that_wait_behind_a_higher_queue_find_no_cable_slow():
    fabric = booted("leaf-spine:leaves=2,spines=2,hosts=6")
    urgent = Flows.of([0, 1], [6, 7], 40_000_000, vc=1)
    traffic = fabric.connect(Flows.joined([urgent, Flows.of([2, 3, 4, 5], [8, 9, 10, 11], 20_000_000)]))
    for _ in range(2):
        step_s(fabric, traffic)
    assert not said(fabric, "cable")
