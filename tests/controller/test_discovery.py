import pytest

from tests.controller.fabrics import booted, cause, ends_of, frame, permutation, said, step_s
from ttp_controller.discovery.hosts import PER_PORT
from ttp_lab.faults import FaultKind
from ttp_lab.scenario.model import Tenant
from ttp_topologies.graph import host_mac
from ttpoe.wire import announcement


def place_of(fabric, host):
    return fabric.controller.view.hosts.by_mac[host_mac(host)].end


@pytest.mark.parametrize(
    "spec", ["fat-tree:k=4", "leaf-spine:leaves=3,spines=2,hosts=2", "fat-tree:k=6,missing=10%"]
)
def test_every_cable_and_host_is_found(spec):
    fabric = booted(spec)
    view, topology = fabric.controller.view, fabric.topology
    found = {end: port.peer.end for end, port in view.cabling.ports.items() if port.state == "up"}
    found |= {host.end: (f"h{(mac & 0xFFFFFF) - 1}", 1) for mac, host in view.hosts.by_mac.items()}
    assert found == {
        (switch, number): (port.peer, port.peer_port)
        for switch in topology.switches
        for number, port in topology.ports[switch].items()
    }
    assert not fabric.planes[0].refusals


def test_a_broadcast_from_a_new_address_reaches_each_other_host_of_its_tenant_once():
    fabric = booted(tenants=(Tenant("blue", (0, 5, 15)),))
    seen = {host: fabric.watch(host, 1, absorb=True) for host in fabric.topology.hosts}
    fabric.send("h5", frame(0x020000000001))
    fabric.run_for(0.02)
    assert {host: len(frames) for host, frames in seen.items() if frames} == {"h0": 1, "h15": 1}


def test_an_idle_fabric_is_not_written_to():
    fabric = booted()
    step_s(fabric, permutation(fabric, 200_000))
    writes = fabric.planes[0].writes
    fabric.run_for(30)
    assert fabric.planes[0].writes == writes


@pytest.mark.parametrize(("lanes", "steps_to_settle"), [(1, 0), (None, 1)])
@pytest.mark.parametrize("kind", [FaultKind.CABLE_DOWN, FaultKind.CABLE_ONE_WAY])
def test_a_dead_cable_is_avoided_and_used_again_once_mended(kind, lanes, steps_to_settle):
    fabric = booted(lanes=lanes)
    cable = fabric.topology.fabric_cables[0]
    traffic = permutation(fabric, 200_000)
    step_s(fabric, traffic)
    cause(fabric, kind, cable=cable, node=fabric.topology.cables[cable].a)
    for _ in range(4):
        step_s(fabric, traffic)
    assert ends_of(fabric, cable)[0].state == "down"
    dropped = fabric.frame_counts().dropped
    step_s(fabric, traffic)
    assert fabric.frame_counts().dropped == dropped
    cause(fabric, FaultKind.CABLE_UP, cable=cable)
    fabric.run_for(3)
    assert [port.state for port in ends_of(fabric, cable)] == ["up", "up"]
    for _ in range(steps_to_settle):
        step_s(fabric, traffic)
    assert step_s(fabric, traffic) < 1.1 * 32e-6


def test_a_lossy_cable_is_named_and_returns_after_a_hold_down():
    fabric = booted()
    cable = fabric.topology.fabric_cables[3]
    traffic = permutation(fabric, 2_000_000)
    step_s(fabric, traffic)
    cause(fabric, FaultKind.CABLE_LOSSY, cable=cable, loss=0.01)
    step_s(fabric, traffic)
    blamed = [
        port for port in fabric.controller.view.cabling.ports.values() if port.peer and port.state != "up"
    ]
    assert blamed
    assert set(blamed) <= set(ends_of(fabric, cable))
    assert any(blamed[0].name in text and "lost" in text for text in said(fabric, "cable"))
    fabric.run_for(0.02)  # for the new plan
    replayed = fabric.frame_counts().replayed
    step_s(fabric, traffic)
    assert fabric.frame_counts().replayed == replayed
    fabric.run_for(1)
    assert blamed[0].state == "up"


def test_congestion_blames_no_cable():
    fabric = booted("fat-tree:k=4,buffer=32", routing="ecmp", cc="fixed")
    step_s(fabric, permutation(fabric, 500_000))
    assert fabric.frame_counts().dropped > 100
    assert not said(fabric, "cable")


def test_a_cable_that_differs_from_the_wiring_is_reported():
    right = booted("leaf-spine:leaves=2,spines=2,hosts=1").controller.view.cabling.ports
    wiring = {end: port.peer.end for end, port in right.items() if port.peer and end[0].startswith("leaf")}
    assert not said(booted("leaf-spine:leaves=2,spines=2,hosts=1", controller={"wiring": wiring}), "wiring")
    wiring["leaf0", 2], wiring["leaf0", 3] = wiring["leaf0", 3], wiring["leaf0", 2]
    reports = said(booted("leaf-spine:leaves=2,spines=2,hosts=1", controller={"wiring": wiring}), "wiring")
    assert sorted(reports) == [
        "spine0:1 is miswired: it leads to leaf0:2, and should lead to leaf0:3",
        "spine1:1 is miswired: it leads to leaf0:3, and should lead to leaf0:2",
    ]


def test_a_host_cannot_take_the_address_of_a_silent_one_that_is_alive():
    fabric = booted()
    home = place_of(fabric, 0)
    fabric.send("h9", announcement(host_mac(0)))
    fabric.run_for(0.1)
    assert place_of(fabric, 0) == home
    assert "still alive" in said(fabric, "host")[-1]


def test_a_host_that_has_left_its_port_can_turn_up_at_another():
    fabric = booted()
    cause(fabric, FaultKind.HOST_DOWN, node="h0")
    fabric.send("h9", announcement(host_mac(0)))
    fabric.run_for(0.1)
    seen = fabric.watch("h9", 1, absorb=True)
    fabric.send("h5", frame(host_mac(5), host_mac(0)))
    fabric.run_for(0.001)
    assert place_of(fabric, 0) == place_of(fabric, 9)
    assert [tapped.data for tapped in seen] == [frame(host_mac(5), host_mac(0))]


def test_a_port_that_makes_up_addresses_displaces_only_its_own():
    fabric = booted()
    for number in range(3 * PER_PORT):
        fabric.send("h3", announcement(0x020000000001 + number))
        fabric.run_for(0.011)
    hosts = fabric.controller.view.hosts.by_mac
    assert len(hosts) == 15 + PER_PORT
    assert all(host_mac(host) in hosts for host in range(16) if host != 3)


def test_a_host_that_replays_a_discovery_frame_does_not_become_a_switch():
    fabric = booted()
    cable = fabric.topology.cables[fabric.topology.fabric_cables[0]]
    overheard = fabric.watch(cable.a, cable.a_port)
    fabric.run_until(lambda: bool(overheard), 3)
    fabric.send("h7", overheard[0].data)
    fabric.run_for(0.02)
    assert not fabric.controller.view.cabling.ports[place_of(fabric, 7)].trusted
    fabric.controller.poll(["leaf3"])
    fabric.run_for(0.02)
    assert fabric.controller.view.counters.of["leaf3"].drops["FORGED_LLDP"] == 1
