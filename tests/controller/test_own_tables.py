"""Tables that a user adds to the P4, and fills from a policy file."""

import shutil
from dataclasses import replace

import pytest
from finsy.proto import p4r

from tests.controller import own_program
from tests.controller.fabrics import SMALL, booted, cause, now_ns, restart, said
from tests.controller.own_program import POLICY, TABLE_ID
from ttp_controller.config import ConfigError
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.scenario.controller_config import check_program
from ttp_lab.scenario.model import Scenario
from ttp_p4.build import COMPILER
from ttp_topologies.graph import host_mac
from ttp_topologies.load import load
from ttpoe.layers import ttp_frame
from ttpoe.wire import Opcode, announcement

HEAD = "from finsy import Action, Match, P4TableEntry as Entry\ndef entries(network, switch):\n"
DENY = "action=Action('deny'), priority=1"
#: One field of each kind, in another order than the table's, a range that matches anything, and a default.
EVERY_KIND = f"""\
    yield Entry('acl', match=Match(opcode=6, vc=(0, 255), dst=(1 << 47, 1), src=(2, 6), port=9), {DENY})
    yield Entry('Acl.acl', match=Match(port=9, vc='3...4'), metadata=b'mine', {DENY})
    yield Entry('acl', is_default_action=True, action=Action('permit'))
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return own_program.patched(tmp_path_factory.mktemp("program"), size=6)


@pytest.fixture
def policy(tmp_path):
    def write(body):
        (tmp_path / "policy.py").write_text(HEAD + body)
        return str(tmp_path / "policy.py")

    return write


def held(fabric, switch):
    entities = fabric.devices[switch].read([p4r.Entity(table_entry={"table_id": TABLE_ID})])
    return sorted(entity.SerializeToString() for entity in entities)


def passes(fabric, src, vc, opcode=Opcode.PAYLOAD):
    heard = fabric.watch("h3", 1, absorb=True)
    fabric.send(f"h{src}", bytes(ttp_frame(src + 1, 4, opcode, b"data", vc=vc)))
    fabric.run_for(0.001)
    return any(int.from_bytes(frame.data[6:12]) == host_mac(src) for frame in heard)


def check_the_example(fabric):
    assert [passes(fabric, src, vc) for src in (0, 1) for vc in (0, 1, 2)] == [True] * 3 + [
        False,
        False,
        True,
    ]
    assert passes(fabric, 1, 0, Opcode.OPEN)
    assert not fabric.planes[0].refusals


@pytest.mark.skipif(not shutil.which(COMPILER), reason="p4c is not installed")
def test_the_example_builds_and_filters_as_it_says(tmp_path):
    check_the_example(booted(SMALL, program=own_program.compiled(tmp_path), routing=POLICY))


def test_entries_are_restored_after_a_reboot_and_outlast_a_change_of_routing(program):
    fabric = booted(SMALL, program=program, routing=POLICY)
    before = held(fabric, "leaf0")
    assert (len(before), held(fabric, "spine0")) == (4, [])
    fabric.controller.set_routing("ecmp", now_ns(fabric))
    cause(fabric, FaultKind.SWITCH_STOP, node="leaf0")
    fabric.run_for(0.1)
    cause(fabric, FaultKind.SWITCH_START, node="leaf0")
    fabric.run_for(3)
    assert held(fabric, "leaf0") == before
    check_the_example(fabric)


def test_a_new_controller_writes_only_what_its_policy_changes(program, policy):
    fabric = booted(SMALL, program=program, routing=policy(EVERY_KIND))
    plane = fabric.planes[0]

    def writes_of_a_restart():
        before = plane.writes
        restart(fabric)
        fabric.run_for(0.1)
        assert fabric.controller.ready and not plane.refusals
        return (plane.writes - before) / len(fabric.devices)

    assert writes_of_a_restart() == 0
    policy(EVERY_KIND.splitlines()[0].replace("deny", "permit"))
    assert (writes_of_a_restart(), len(held(fabric, "spine1"))) == (3, 1)  # one each: modify, delete, reset
    assert writes_of_a_restart() == 0


def test_a_full_table_follows_the_hosts_and_cables(program, policy):
    body = f"""\
    first = len(network.hosts) + 20 * sum(cable.state == 'drained' for cable in network.cables)
    return [Entry('acl', match=Match(port=100 + first + n), {DENY}) for n in range(6)]
"""
    fabric = booted(SMALL, program=program, routing=policy(body))

    def first_port():
        entries = [p4r.Entity.FromString(each).table_entry for each in held(fabric, "spine0")]
        return min(int.from_bytes(entry.match[0].exact.value) for entry in entries)

    assert first_port() == 104
    fabric.send("h0", announcement(0x020000000001))
    fabric.run_for(0.02)
    assert first_port() == 105
    fabric.controller.drain("spine1", 1, True, now_ns(fabric))
    fabric.run_for(0.02)
    assert (first_port(), fabric.planes[0].refusals) == (125, [])


def test_a_live_controller_keeps_the_entries_of_a_policy_that_fails_later(program, policy):
    fabric = booted(
        SMALL, program=program, routing=policy("    assert len(network.hosts) < 5\n" + EVERY_KIND)
    )
    fabric.controller.outlives_policy, before = True, held(fabric, "leaf0")
    for mac in (0x020000000001, 0x020000000002):
        fabric.send("h0", announcement(mac))
        fabric.run_for(0.02)
    (complaint,) = said(fabric, "routing")
    assert "policy.py:3: AssertionError" in complaint
    assert held(fabric, "leaf0") == before


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (f"Entry('acls', {DENY})", "table acls of leaf0: unknown table 'acls'; did you mean 'acl'"),
        (f"Entry('hosts', {DENY})", "table hosts of leaf0: the controller fills it"),
        (f"Entry('acl', match=Match(prot=1), {DENY})", "table acl .*prot"),
        (f"Entry('acl', match=Match(port=512), {DENY})", "table acl .*port.*512"),
        (f"Entry('acl', match=Match(port=None), {DENY})", "table acl .*port"),
        (f"Entry('acl', match=Match(vc=(1, 2)), {DENY})", "table acl .*port is an exact match"),
        (f"Entry('acl', match=Match(port=2, vc=(2, 1)), {DENY})", "table acl .*ends before it starts"),
        (f"Entry('acl', match=Match(port=2, src=(3, 1)), {DENY})", "table acl .*outside its mask"),
        (f"Entry('acl', match=Match(port=2), idle_timeout_ns=5, {DENY})", "table acl .*cannot set idle"),
        (f"Entry('acl', is_default_action=True, {DENY})", "table acl .*takes no match or priority"),
        (f"from (Entry('acl', match=Match(port=n), {DENY}) for n in range(7))", "table acl .*only 6"),
        ("Entry('acl', match=Match(port=2), action=Action('deny'))", "table acl .*needs a priority"),
        ("Entry('acl', match=Match(port=2), action=Action('deny'), priority=1.5)", "table acl "),
        ("Entry('acl', match=Match(port=2), priority=1)", "table acl .*has no action"),
        ("Entry('acl', match=Match(port=2), action=Action('drop'), priority=1)", "table acl .*drop"),
        ("Entry('acl', match=Match(port=1), action=Action('permit'), priority=1)", "table acl .*same match"),
        ("'acl'", "entries must give finsy.P4TableEntry, not str"),
        ("network.hosts[4]", "IndexError"),
        ("network.switches[switch].clear()", "AttributeError"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_a_live_fabric_starts(program, policy, entry, message):
    routing = policy(f"    yield Entry('acl', match=Match(port=1), {DENY})\n    yield {entry}\n")
    with pytest.raises(ConfigError, match=rf"policy\.py:4: {message}"):
        check_program(Scenario(load(SMALL), Flows.of([], [], []), program=program, routing=routing))


def test_a_policy_for_another_program_is_refused(program):
    scenario = Scenario(load(SMALL), Flows.of([], [], []), routing=POLICY)
    check_program(replace(scenario, program=program))
    for attempt in (lambda: check_program(scenario), lambda: booted(SMALL, routing=POLICY)):
        with pytest.raises(ConfigError, match=r"policy\.py:\d+: table acl of leaf\d: .* --program"):
            attempt()
