"""Hosts come, go and move."""

import pytest
from scapy.layers.inet import IP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Ether

from tests.controller.fabrics import (
    SMALL,
    booted,
    cause,
    cut_off,
    frame,
    now_ns,
    permutation,
    relay,
    restart,
    said,
    stand_in,
    step_s,
)
from tests.endpoint.module import recorded
from ttp_controller.discovery.hosts import PER_PORT, TURN_NS
from ttp_controller.pipeline import Pipeline
from ttp_lab.faults import FaultKind
from ttp_topologies.graph import host_mac
from ttpoe.wire import ETHERTYPE, announcement, format_mac, node_mac

LINE = "leaf-spine:leaves=2,spines=1,hosts=2"
AGE_S = PER_PORT * TURN_NS / 1e9
GUEST = 0x020000000001


def known(fabric):
    return {mac: host.end for mac, host in fabric.controller.view.hosts.by_mac.items()}


def held(fabric, leaf):
    pipeline = Pipeline(fabric.program)
    return {mac for (mac,) in pipeline.decode_all(fabric.devices[leaf].read(pipeline.read_all({})))["hosts"]}


def answer_arp(fabric, host, macs):
    """The host has these addresses for as long as they are in `macs`, and speaks only when ARP asks."""

    def react(data):
        mac, question = int.from_bytes(data[:6]), Ether(data)
        if mac in macs and ARP in question and question[ARP].pdst == f"10.1.0.{mac & 0xFF}":
            fabric.send(
                host, bytes(Ether(src=question.dst, dst=question[ARP].hwsrc) / ARP(op=2, **_arp(mac)))
            )

    stand_in(fabric, host, react)


def _arp(mac):
    return {"hwsrc": format_mac(mac), "psrc": f"10.1.0.{mac & 0xFF}"}


def introduce(fabric, host, mac, by_arp=True):
    inner = ARP(**_arp(mac)) if by_arp else IP(src=_arp(mac)["psrc"], dst="10.1.0.255")
    fabric.send(host, bytes(Ether(src=format_mac(mac), dst="ff:ff:ff:ff:ff:ff") / inner).ljust(64, b"\0"))
    fabric.run_for(0.02)


def run_modules(fabric, host, macs):
    """The host has Tesla's module at each of `macs`, which answers the controller as it was recorded to."""
    answer = recorded("answers-miss-the-controller")[5]

    def react(data):
        if int.from_bytes(data[:6]) in macs and int.from_bytes(data[12:14]) == ETHERTYPE:
            fabric.send(host, answer[:6] + data[:6] + answer[12:])

    stand_in(fabric, host, react)


def test_the_modules_answers_reach_the_controller_and_no_host():
    fabric = booted(LINE)
    run_modules(fabric, "h0", {host_mac(0)})
    overheard = fabric.watch("h1", 1)
    fabric.send("h3", announcement(host_mac(0)))
    fabric.run_for(0.2)
    assert "still alive" in said(fabric, "host")[-1]
    assert overheard == []


def test_a_module_that_moves_away_from_a_busy_port_is_followed_in_seconds():
    fabric = booted(LINE)
    moving, staying = node_mac(0x21), node_mac(0x22)
    modules = {moving, staying}
    run_modules(fabric, "h0", modules)
    for mac in (moving, staying):
        fabric.send("h0", frame(mac))
        fabric.run_for(0.02)
    fabric.run_for(3 * TURN_NS / 1e9)
    modules.remove(moving)
    for tick in range(800):
        fabric.send("h0", frame(staying, host_mac(1)))
        if tick % 50 == 0:
            fabric.send("h3", frame(moving))
            fabric.send("h2", frame(staying))
        fabric.run_for(0.005)
    assert (known(fabric)[moving], known(fabric)[staying]) == (("leaf1", 2), ("leaf0", 1))


def test_a_host_that_has_gone_is_forgotten_and_silent_ones_are_kept_at_no_cost():
    fabric = booted(LINE, lanes=1)
    traffic = permutation(fabric, 50_000)
    step_s(fabric, traffic)
    overheard = fabric.watch("h1", 1)
    cause(fabric, FaultKind.HOST_DOWN, node="h0")
    fabric.run_for(AGE_S + 10)
    assert host_mac(0) in known(fabric)
    fabric.run_for(AGE_S)
    assert known(fabric).keys() == held(fabric, "leaf1") == {host_mac(host) for host in (1, 2, 3)}
    assert [text for text in said(fabric, "host") if "left" in text] == [
        "h0 has left leaf0:1: it has been silent, and doesn't answer"
    ]
    assert not any(host_mac(0) in key[:2] for key in fabric.controller.planner.placements)
    assert len(overheard) == 1  # its own question, and nobody's answer
    cause(fabric, FaultKind.HOST_UP, node="h0")
    fabric.run_for(0.02)
    step_s(fabric, traffic)
    assert fabric.frame_counts().replayed == 0


def test_an_address_that_has_left_a_busy_port_is_forgotten_and_its_neighbours_are_kept():
    fabric = booted(LINE)
    guests = set(range(GUEST, GUEST + 3))
    answer_arp(fabric, "h0", guests)
    for mac in guests:
        introduce(fabric, "h0", mac)
    fabric.run_for(AGE_S)
    guests.remove(GUEST + 1)
    for _ in range(20):
        fabric.send("h0", frame(host_mac(0), host_mac(1)))
        fabric.run_for(AGE_S / 16)
    assert {mac for mac, end in known(fabric).items() if end == ("leaf0", 1)} == {host_mac(0), *guests}


@pytest.mark.parametrize("by_arp", [True, False])
def test_a_host_that_only_answers_arp_keeps_its_address_even_after_a_restart(by_arp):
    fabric = booted(LINE)
    answer_arp(fabric, "h0", {GUEST})
    introduce(fabric, "h0", GUEST, by_arp)
    writes = fabric.planes[0].writes
    restart(fabric)
    fabric.run_for(0.1)
    fabric.send("h3", announcement(GUEST))
    fabric.run_for(0.2)
    assert "still alive" in said(fabric, "host")[-1]
    assert fabric.planes[0].writes == writes


def test_a_host_that_answers_nothing_else_is_sent_a_valid_ipv6_ping():
    fabric = booted(LINE)
    asked = fabric.watch("h0", 1, absorb=True)
    fabric.send("h3", announcement(host_mac(0)))
    fabric.run_for(0.2)
    ping = next(packet for tapped in asked if IPv6 in (packet := Ether(tapped.data)))[IPv6]
    assert bytes(ping).startswith(bytes(IPv6(src=ping.src, dst="ff02::1", hlim=255) / ICMPv6EchoRequest()))


@pytest.mark.parametrize(("forwards", "home"), [(True, ("leaf0", 1)), (False, ("leaf1", 2))])
def test_an_address_leaves_a_disconnected_leaf_only_if_that_has_stopped_forwarding(forwards, home):
    fabric = booted(SMALL)
    cut_off(fabric, "leaf0") if forwards else cause(fabric, FaultKind.SWITCH_STOP, node="leaf0")
    fabric.send("h3", announcement(host_mac(0)))
    fabric.run_for(0.1)
    assert known(fabric)[host_mac(0)] == home


def test_ports_whose_hosts_have_made_way_for_a_cable_are_found_in_seconds():
    fabric = booted(SMALL, controller={"host_ports": ()})
    relay(fabric, "h0", "h3")
    fabric.run_for(3)
    port = fabric.controller.view.cabling.ports["leaf0", 1]
    assert (port.name, port.state, port.peer.state) == ("leaf0:1 -> leaf1:2", "up", "up")
    assert known(fabric).keys() == {host_mac(1), host_mac(2)}


def test_hosts_that_answer_are_no_cable_though_they_pass_lldp_on():
    fabric = booted(SMALL, controller={"host_ports": ()})
    hosts, overheard = known(fabric), fabric.watch("h0", 1)
    for _ in range(2):
        overheard.clear()
        assert fabric.run_until(lambda: bool(overheard), 3)
        fabric.send("h3", overheard[0].data)
        fabric.run_for(0.2)
    assert known(fabric) == hosts
    assert not fabric.controller.view.cabling.ports["leaf0", 1].trusted


def test_new_addresses_cost_one_entry_a_leaf_and_no_new_plan(tmp_path):
    calls, policy = tmp_path / "calls", tmp_path / "policy.py"
    policy.write_text(
        "from ttp_controller import placement\n"
        "def place(fabric, demands):\n"
        f"    with open({str(calls)!r}, 'a') as calls: calls.write('.')\n"
        "    return placement.place(fabric, demands)\n"
    )
    fabric = booted(routing=str(policy))
    fabric.controller.declare("job", [[(host_mac(0), host_mac(9), 2, 1000)]], now_ns(fabric))
    fabric.run_for(0.02)
    writes, plans = fabric.planes[0].writes, calls.read_text()
    for number in range(PER_PORT + 9):
        fabric.send("h3", announcement(GUEST + number))
        fabric.run_for(0.011)
    fabric.run_for(0.02)
    assert calls.read_text() == plans
    assert fabric.planes[0].writes - writes == (PER_PORT + 9 + 10) * (8 + 1)
    assert held(fabric, "leaf0") == held(fabric, "leaf7") == known(fabric).keys()


def test_a_job_is_placed_when_its_last_host_turns_up():
    fabric = booted(SMALL)
    fabric.controller.declare("job", [[(GUEST, host_mac(3), 2, 1000)]], now_ns(fabric))
    fabric.run_for(0.02)
    assert not fabric.controller.planner.placements
    fabric.send("h0", announcement(GUEST))
    fabric.run_for(0.02)
    assert list(fabric.controller.reconciler.installed["leaf0"]["placements"]) == [(GUEST, host_mac(3), 2)]


def test_a_known_hosts_announcement_is_no_drop_and_reaches_no_other_host():
    fabric = booted(SMALL)
    counters, heard = fabric.controller.view.counters, fabric.watch("h1", 1)

    def drops():
        fabric.controller.poll(["leaf0"])
        fabric.run_for(0.01)
        return dict(counters.of["leaf0"].drops)

    before = drops()
    fabric.send("h0", announcement(host_mac(0)))
    assert (drops(), heard) == (before, [])
