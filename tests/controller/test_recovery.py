"""What the controller makes of lost connections, refusals, restarts and hosts that move."""

from dataclasses import replace

from finsy.proto import p4r

from tests.controller.fabrics import SMALL, booted, cause, cut_off, now_ns, permutation, said, step_s
from ttp_controller.core import Controller
from ttp_controller.pipeline import GROUPS
from ttp_controller.transport import Transport
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.scenario.model import Scenario, Tenant
from ttp_lab.sim.fabric import SimFabric
from ttp_switch.p4runtime.errors import P4RuntimeError
from ttp_topologies.graph import host_mac
from ttp_topologies.load import load
from ttpoe.wire import announcement


def hear(fabric, end, mac):
    """As if a frame from this address had just been sent up from the port."""
    fabric.controller.discovery.hosts.seen(end, announcement(mac), now_ns(fabric))


def test_a_leaf_that_has_lost_only_its_controller_keeps_forwarding():
    fabric = booted(SMALL)
    cut_off(fabric, "leaf0")
    fabric.run_for(13)
    step_s(fabric, fabric.connect(Flows.of([0, 3], [2, 1], 100_000)))
    assert fabric.frame_counts().dropped == 0


def test_a_cut_cable_between_connected_switches_is_no_longer_trusted():
    fabric = booted(SMALL)
    index = fabric.topology.fabric_cables[0]
    cable = fabric.topology.cables[index]
    cause(fabric, FaultKind.CABLE_DOWN, cable=index)
    fabric.run_for(13)
    assert not fabric.controller.view.cabling.ports[cable.a, cable.a_port].trusted


def test_leaves_that_connect_late_after_a_restart_keep_their_hosts():
    fabric = booted(SMALL)
    hosts = dict(fabric.controller.view.hosts.by_mac)
    cause(fabric, FaultKind.CONTROLLER_KILL)
    mends = [cut_off(fabric, leaf) for leaf in ("leaf0", "leaf1")]
    cause(fabric, FaultKind.CONTROLLER_START)
    fabric.run_for(1.5)
    for mend in mends:
        mend()
    fabric.run_for(0.1)
    assert fabric.controller.view.hosts.by_mac == hosts
    step_s(fabric, permutation(fabric, 100_000))


def test_the_port_that_a_host_has_left_is_explored_again():
    fabric = booted(SMALL)
    cause(fabric, FaultKind.CONTROLLER_KILL)
    cause(fabric, FaultKind.CONTROLLER_START)
    fabric.run_for(0.1)
    cause(fabric, FaultKind.HOST_DOWN, node="h0")
    fabric.send("h3", announcement(host_mac(0)))
    fabric.run_for(0.2)
    assert "h0 has left" in said(fabric, "host")[0]
    assert fabric.controller.ready
    assert 1 in fabric.controller.reconciler.installed["leaf0"][GROUPS][1,][1]


def test_an_address_never_moves_to_a_port_that_turns_out_to_lead_to_a_switch():
    fabric = booted(SMALL)
    cause(fabric, FaultKind.HOST_DOWN, node="h0")
    hear(fabric, ("spine0", 1), host_mac(0))
    fabric.run_for(5)
    assert fabric.controller.view.hosts.by_mac[host_mac(0)].end == ("leaf0", 1)
    assert fabric.controller.view.cabling.ports["leaf0", 3].state == "up"


def test_an_address_stays_while_its_leaf_is_connected_but_does_not_answer():
    fabric = booted(SMALL)
    del fabric.planes[0].devices["leaf0"]
    fabric.send("h3", announcement(host_mac(0)))
    fabric.run_for(0.1)
    assert fabric.controller.view.hosts.by_mac[host_mac(0)].end == ("leaf0", 1)


def test_a_switch_that_keeps_refusing_is_asked_less_and_less_often_and_then_repaired():
    fabric = booted(SMALL)
    device = fabric.devices["leaf0"]
    write = device.write

    def refuse(_updates):
        raise P4RuntimeError(8, "no room")

    device.write = refuse
    fabric.controller.declare("job", [[(host_mac(0), host_mac(2), 2, 1000)]], now_ns(fabric))
    fabric.run_for(1)
    assert 3 < len(said(fabric, "switch")) < 12
    device.write = write
    fabric.run_for(2.1)
    assert fabric.controller.ready
    assert len(device.switch.tables["FabricIngress.Leaf.Steer.placements"].entries()) == 1


def test_only_the_latest_reading_of_a_switch_is_believed():
    fabric = booted(SMALL)
    controller = fabric.controller
    controller.connected("leaf0", now_ns(fabric))
    controller.connected("leaf0", now_ns(fabric))
    earlier, later = controller.take_requests()
    controller.answered(later, fabric.devices["leaf0"].read(later.entities), now_ns(fabric))
    controller.answered(earlier, [], now_ns(fabric))
    fabric.run_for(0.1)
    assert not fabric.planes[0].refusals


def test_a_tenants_limit_holds_until_a_controller_starts_without_it():
    fabric = booted(SMALL, tenants=(Tenant("blue", (0, 2), 2 * 10**9),))
    seen = fabric.watch("h2", 1, absorb=True)

    def passed_of_1000():
        seen.clear()
        for _ in range(1000):
            fabric.send("h0", (host_mac(2).to_bytes(6) + host_mac(0).to_bytes(6)).ljust(1000, b"\x12"))
            fabric.run_for(2e-6)
        fabric.run_for(0.001)
        return len(seen)

    assert 245 < passed_of_1000() < 280  # this leaf's half of the limit is a quarter of what is sent
    plane, view = fabric.planes[0], fabric.controller.view
    options = replace(view.options, tenants=(replace(view.options.tenants[0], rate_bps=0),))
    plane._make_controller = lambda: Controller(list(view.switches.values()), fabric.program, options)
    plane.start()
    fabric.run_for(0.1)
    assert passed_of_1000() == 1000


def test_a_switch_floods_only_once_it_knows_the_tenants_of_its_ports():
    fabric = SimFabric(Scenario(load(SMALL), Flows.of([], [], []), tenants=(Tenant("blue", (0, 2)),)))
    device, ports_known = fabric.devices["leaf0"], []
    write = device.write

    def noting(updates):
        groups = [
            u for u in updates if u.entity.packet_replication_engine_entry.HasField("multicast_group_entry")
        ]
        if any(update.type == p4r.Update.INSERT for update in groups):
            ports_known.append(len(device.switch.tables["FabricEgress.FindCable.egress_ports"].entries()))
        return write(updates)

    device.write = noting
    assert fabric.boot()
    assert ports_known == [4]


def test_withdrawing_a_job_keeps_the_links_that_another_declared_too():
    fabric = booted(SMALL)
    phases = [[(host_mac(0), host_mac(2), 2, 1000)]]
    for job, declared in (("first", phases), ("second", phases), ("second", [])):
        fabric.controller.declare(job, declared, now_ns(fabric))
    assert len(fabric.controller.planner.placements) == 1


def test_a_live_controller_outlives_a_policy_that_fails(tmp_path):
    (tmp_path / "policy.py").write_text("def place(fabric, demands):\n    return 1 / 0")
    fabric = booted(SMALL, routing=str(tmp_path / "policy.py"))
    Transport(fabric.controller)
    fabric.controller.declare("job", [[(host_mac(0), host_mac(2), 2, 1000)]], now_ns(fabric))
    assert "policy.py:2: ZeroDivisionError" in said(fabric, "routing")[0]
    assert len(fabric.controller.planner.placements) == 1
