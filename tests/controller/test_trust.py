"""Only a switch's tags are believed."""

from dataclasses import replace

import pytest

from tests.controller.fabrics import SMALL, booted, cause, cut_off, frame, relay, restart, said
from ttp_controller.config import ConfigError
from ttp_controller.core import Controller
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.live.controller import control_plans
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.graph import host_mac
from ttp_topologies.load import load


def trusted(fabric):
    return {end for end, port in fabric.controller.view.cabling.ports.items() if port.trusted}


def cabled(fabric):
    cables = [fabric.topology.cables[index] for index in fabric.topology.fabric_cables]
    return {end for cable in cables for end in ((cable.a, cable.a_port), (cable.b, cable.b_port))}


def restart_with(fabric, **changes):
    plane, view = fabric.planes[0], fabric.controller.view
    options = replace(view.options, **changes)
    plane._make_controller = lambda: Controller(list(view.switches.values()), fabric.program, options)
    restart(fabric)


def test_two_silent_hosts_that_relay_lldp_are_reported_and_not_trusted():
    fabric = SimFabric(Scenario(load(SMALL), Flows.of([], [], [])))
    relay(fabric, "h0", "h3")
    fabric.run_for(7)
    assert trusted(fabric) == cabled(fabric)
    (report,) = said(fabric, "wiring")
    assert all(words in report for words in ("leaf0:1", "leaf1:2", "is for hosts, so the cable is not used"))
    assert fabric.controller.ready


def test_a_cable_at_hosts_ports_is_used_once_a_controller_is_told_that_they_are_free():
    fabric = booted(SMALL)
    relay(fabric, "h0", "h3")
    fabric.run_for(3)
    assert trusted(fabric) == cabled(fabric)
    restart_with(fabric, host_ports=(("leaf0", 2), ("leaf1", 1)))
    fabric.run_for(3)
    assert trusted(fabric) == cabled(fabric) | {("leaf0", 1), ("leaf1", 2)}


def test_a_cable_that_takes_a_known_hosts_place_is_reported_in_seconds():
    reserved = (("leaf0", 1),)
    fabric = booted(SMALL, controller={"host_ports": reserved, "wiring": {("leaf0", 3): ("spine0", 1)}})
    relay(fabric, "h0", "h3")
    fabric.run_for(2.1)
    assert said(fabric, "wiring")[-1] == (
        "leaf0:1 is miswired: it leads to leaf1:2, but leaf0:1 is for hosts, so the cable is not used"
    )
    assert trusted(fabric) == cabled(fabric)


def test_trust_that_an_earlier_controller_gave_to_a_hosts_port_is_withdrawn():
    fabric = booted(SMALL)
    restart_with(fabric, host_ports=(("leaf0", 3),))
    fabric.run_for(1)
    assert (3,) not in fabric.controller.reconciler.installed["leaf0"]["ingress_ports"]
    assert len(said(fabric, "wiring")) == 1


def test_a_topology_file_gives_its_hosts_ports_to_the_controller():
    (plan,) = control_plans.of_own_switches(Scenario(load(SMALL), Flows.of([], [], [])), None)
    assert sorted(plan.options.host_ports) == [("leaf0", 1), ("leaf0", 2), ("leaf1", 1), ("leaf1", 2)]
    with pytest.raises(ConfigError, match="port 9 of leaf0"):
        booted(SMALL, controller={"host_ports": (("leaf0", 9),)})


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("spec", [SMALL, "leaf-spine:leaves=2,spines=1,hosts=2"])
def test_ports_that_face_a_disconnected_switch_are_trusted_only_while_it_forwards(spec, restarts):
    fabric = booted(spec)
    facing = {end for end in cabled(fabric) if end[0].startswith("spine") and end[1] == 1}
    device = fabric.devices["leaf0"]
    cut_off(fabric, "leaf0")
    if restarts:
        restart(fabric)
    fabric.run_for(15)
    assert facing <= trusted(fabric)
    fabric.planes[0].devices["leaf0"] = device
    cause(fabric, FaultKind.SWITCH_STOP, node="leaf0")
    fabric.run_for(11)
    assert not facing & trusted(fabric)


def test_a_host_in_a_disconnected_switchs_place_gains_nothing_by_sending_probes_back():
    fabric = booted("leaf-spine:leaves=2,spines=3,hosts=2")
    cause(fabric, FaultKind.CABLE_ONE_WAY, cable=fabric.topology.ports["leaf0"][3].cable, node="leaf0")
    cut_off(fabric, "leaf0")
    overheard = fabric.watch("leaf0", 3, absorb=True)
    pipeline, sent_back = fabric.controller.view.pipeline, 0
    for _ in range(60):
        fabric.run_for(0.2)
        for data in {tapped.data for tapped in overheard[-3:] if tapped.data[12:14] == b"\x88\xb5"}:
            # As leaf0 would have turned it round; and round by leaf1 and another spine into leaf0 itself.
            for route in (bytes([3, 0, 0, 0, 0, 0]), bytes([3, 0, 5, 1, 4, 2])):
                packet = pipeline.packet_out(data[:17] + route + data[23:], 1, as_received=True)
                fabric.network.send_to_cpu_port("spine0", fabric.devices["spine0"].packet_out(packet))
                sent_back += 1
        overheard.clear()
    assert sent_back > 50
    assert cabled(fabric) - trusted(fabric) == {("spine0", 1)}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("leaf", ["leaf0", "leaf5"])
def test_broadcasts_reach_and_leave_a_leaf_that_has_lost_only_its_controller(leaf, restarts):
    fabric = booted()
    cut_off(fabric, leaf)
    if restarts:
        restart(fabric)
    fabric.run_for(3)
    seen = [fabric.watch(host, 1, absorb=True) for host in fabric.topology.hosts]
    for sender in (0, 7, 10):
        fabric.send(f"h{sender}", frame(host_mac(sender)))
    fabric.run_for(0.001)
    assert [len(frames) for frames in seen] == [2 if host in (0, 7, 10) else 3 for host in range(16)]
