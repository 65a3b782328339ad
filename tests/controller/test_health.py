"""Slow cables are named. Late switches, a late controller and long queues are not taken for faults."""

import pytest

from tests.controller.fabrics import SMALL, booted, cause, ends_of, now_ns, permutation, said, step_s
from ttp_controller.telemetry import traffic as traffic_module
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.observe import queries
from ttp_lab.observe.ledger import Ledger
from ttp_topologies.graph import host_mac
from ttpoe.wire import announcement


def stall(fabric, switches, seconds):
    """What the controller sends to these switches waits, as it would for a process that is descheduled."""
    plane, waiting = fabric.planes[0], []
    serve = plane._serve

    def serve_others(controller, batch):
        waiting.extend(each for each in batch if each[0].switch in switches)
        serve(controller, [each for each in batch if each[0].switch not in switches])

    plane._serve = serve_others
    fabric.run_for(seconds)
    del plane._serve
    serve(fabric.controller, waiting)
    return waiting


def until_next_lldp(fabric):
    fabric.run_for(1.99 - fabric.now_s % 2)


@pytest.mark.parametrize(("switches", "seconds"), [(None, 0.1), (None, 7), (["spine0"], 0.8)])
def test_switches_that_are_late_are_no_evidence_against_their_cables(switches, seconds):
    fabric = booted(SMALL)
    until_next_lldp(fabric)
    writes = fabric.planes[0].writes
    waiting = stall(fabric, switches or list(fabric.devices), seconds)
    fabric.run_for(3)
    assert (said(fabric, "cable"), fabric.planes[0].writes) == ([], writes)
    assert len(waiting) < 50 * len(fabric.devices) + 40 * seconds


def test_a_switch_that_alone_answers_nothing_loses_its_cables_within_two_seconds():
    fabric = booted(SMALL)
    until_next_lldp(fabric)
    stall(fabric, ["spine0"], 2)
    assert len(said(fabric, "cable")) == 2
    assert all("spine0" in text and "is down" in text for text in said(fabric, "cable"))


def test_timers_that_run_before_a_backlog_of_packets_is_read_blame_no_cable():
    fabric = booted(SMALL)
    controller, unread = fabric.controller, []
    packet_in, controller.discovery.hear = (
        controller.discovery.hear,
        lambda *arguments: unread.append(arguments),
    )
    until_next_lldp(fabric)
    fabric.run_for(0.5)
    del controller.discovery.hear
    for *arguments, _ in unread:
        packet_in(*arguments, now_ns(fabric))
    fabric.run_for(3)
    assert unread
    assert not said(fabric, "cable")


def test_lldp_that_is_stuck_behind_frames_that_still_arrive_is_not_lost():
    fabric = booted("leaf-spine:leaves=2,spines=1,hosts=1,rate=1G")
    discovery = fabric.controller.discovery
    hear = discovery.hear
    fabric.connect(Flows.of([0], [1], 100_000_000)).start_step()
    discovery.hear = lambda end, *rest: None if end[1] else hear(end, *rest)  # only the echoes get through
    fabric.run_for(0.5)
    assert not said(fabric, "cable")
    fabric.run_for(5)
    assert "is down" in said(fabric, "cable")[0]


def test_a_late_leaf_gives_no_hosts_address_away():
    fabric = booted(SMALL)
    fabric.send("h3", announcement(host_mac(0)))
    stall(fabric, ["leaf0"], 0.5)
    fabric.run_for(0.2)
    assert "still alive" in said(fabric, "host")[-1]


@pytest.mark.parametrize("share", [0.25, 0.05])
def test_a_slow_cable_is_named_avoided_and_used_again(share):
    fabric = booted(lanes=1)
    cable = fabric.topology.fabric_cables[3]
    traffic = permutation(fabric, 4_000_000)
    step_s(fabric, traffic)
    healthy_s = step_s(fabric, traffic)
    cause(fabric, FaultKind.CABLE_SLOW, cable=cable, rate_bps=round(share * 100e9))
    step_s(fabric, traffic)
    fabric.run_for(0.01)  # the leaves left it at once, so it is found by two readings of counters
    view = fabric.controller.view
    blamed = {port for port in view.cabling.ports.values() if port.peer and port.state != "up"}
    assert blamed and blamed <= set(ends_of(fabric, cable))
    assert {port.state for port in blamed} == {"slow"}
    assert step_s(fabric, traffic) < 2.5 * healthy_s  # two flows now share an uplink
    cause(fabric, FaultKind.CABLE_UP, cable=cable)
    fabric.run_for(1)
    assert {port.state for port in blamed} == {"up"}


@pytest.mark.parametrize("share", [0.25, 0.05])
def test_blame_names_a_slow_cable_that_traffic_stays_on(share):
    fabric = booted(lanes=1, routing="ecmp")
    ledger, cable = Ledger(fabric.controller), fabric.topology.fabric_cables[3]
    traffic = permutation(fabric, 4_000_000)
    cause(fabric, FaultKind.CABLE_SLOW, cable=cable, rate_bps=round(share * 100e9))
    step_s(fabric, traffic)
    (job,) = queries.blame_jobs(fabric.controller, ledger, None, -1, now_ns(fabric))["jobs"]
    assert job["cables"][0]["cable"] in [port.name for port in ends_of(fabric, cable)]


@pytest.mark.parametrize("avoided", ["drained", "lossy"])
@pytest.mark.parametrize("cut", [("leaf0", "spine1"), ("spine1", "leaf1"), ("leaf1", "spine1")])
def test_an_avoided_cable_soon_stands_in_for_the_last_good_path(avoided, cut):
    fabric = booted(SMALL)
    cables = {frozenset([cable.a, cable.b]): index for index, cable in enumerate(fabric.topology.cables)}
    spare = cables[frozenset(["leaf0", "spine0"])]
    traffic = fabric.connect(Flows.of([0], [2], 100_000))
    if avoided == "drained":
        cause(fabric, FaultKind.CABLE_DRAIN, cable=spare)
    else:
        fabric.controller.discovery.health.counted(ends_of(fabric, spare)[0], 100, 90, now_ns(fabric))
        fabric.controller.tick(now_ns(fabric))
    fabric.run_for(0.05)
    cause(fabric, FaultKind.CABLE_ONE_WAY, cable=cables[frozenset(cut)], node=cut[0])
    assert 0.001 < step_s(fabric, traffic) < 0.05


@pytest.mark.parametrize("lanes", [1, None])
def test_waiting_behind_a_higher_queue_is_not_slowness(lanes):
    fabric = booted("leaf-spine:leaves=2,spines=1,hosts=4", cc="fixed", lanes=lanes)
    flows = Flows.joined([Flows.of([0], [4], 20_000_000, vc=1), Flows.of([1, 2], [5, 6], 2_000_000)])
    step_s(fabric, fabric.connect(flows))
    assert not said(fabric, "cable")


def test_too_many_ttp_links_push_out_the_silent_ones(monkeypatch):
    monkeypatch.setattr(traffic_module, "MOST_LINKS", 10)
    fabric = booted()
    links = fabric.controller.view.traffic.links
    step_s(fabric, permutation(fabric, 50_000))
    step_s(fabric, fabric.connect(Flows.of([0], [8], 50_000, vc=1)))
    assert len(links) <= 10
    assert (host_mac(0), host_mac(8), 1) in links
