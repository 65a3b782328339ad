"""Scenario files: settings, listed flows, faults and tenants."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings

from tests.topologies.saved import WAYS, damaged
from ttp_input.errors import InputError
from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.faults import COMMANDS, FaultKind
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.model import Tenant

SCENARIO = """version = 1
routing = "ecmp"
steps = 2
pause = "1ms"
ecn_frames = [ 10, 40 ]

[topology]
kind = "leaf-spine"
leaves = 2

[[workloads]]
kind = "permutation"
hosts = "h0-h3"
size = "10KB"
start = "1us"

[[flows]]
name = "a"
src = "h4"
dst = "h5"
size = 100

[[flows]]
src = "h5"
dst = "h6"
size = 200
vc = 1
after = "a"
after_received = [ "a" ]

[[faults]]
kind = "cable_flap"
cable = "leaf0-spine1"
step = 1
at = "10us"
duration = "2us"
times = 2

[[faults]]
kind = "cable_one_way"
cable = "spine2-leaf1"
at = "50%"

[[tenants]]
name = "1"
hosts = "h0-h3"
rate = "10G"
"""


def read(tmp_path, text, **options):
    (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return prepare(tmp_path / "s.toml", **options)


def test_a_file_gives_settings_flows_and_tenants(tmp_path):
    scenario = read(tmp_path, SCENARIO)
    flows = scenario.flows
    assert (scenario.routing, scenario.steps, scenario.pause_s) == ("ecmp", 2, 0.001)
    assert scenario.controller == {"ecn_frames": (10, 40)}
    assert scenario.tenants == (Tenant("1", (0, 1, 2, 3), 10**10),)
    assert flows.size_bytes.tolist() == [10_000] * 4 + [100, 200]
    assert flows.delay_ps.tolist() == [10**6] * 4 + [0, 0]
    assert (flows.wait_flow.tolist(), flows.wait_event.tolist()) == ([5, 5], [8 + ACKED, 8 + RECEIVED])


def test_options_override_the_file(tmp_path):
    scenario = read(tmp_path, SCENARIO, routing="SPRAY", size=64, cc=None)
    assert (scenario.routing, scenario.cc, scenario.steps) == ("spray", "ecn", 2)
    assert scenario.flows.size_bytes.tolist() == [64] * 4 + [100, 200]


def test_faults_become_single_changes_in_order_of_time(tmp_path):
    scenario = read(tmp_path, SCENARIO)
    one_way, *flaps = scenario.faults
    assert (one_way.node, scenario.topology.cables[one_way.cable].name) == ("spine2", "leaf1:7-spine2:2")
    assert one_way.at_s == pytest.approx(scenario.ideal.step_s / 2)
    assert [fault.kind for fault in flaps] == [FaultKind.CABLE_DOWN, FaultKind.CABLE_UP] * 2
    assert [fault.at_s for fault in flaps] == pytest.approx([10e-6, 12e-6, 14e-6, 16e-6])


def test_a_reboot_stops_a_switch_and_then_starts_it():
    faults = prepare("incast", faults=[{"kind": "switch_reboot", "switch": "core0", "at": 0}]).faults
    assert [(f.kind, f.node) for f in faults] == [("switch_stop", "core0"), ("switch_start", "core0")]


def test_random_faults_follow_the_seed_cover_every_fault_of_one_part_and_are_all_mended():
    repairs, seen = ("cable_up", "switch_start", "controller_start", "host_up"), Counter()
    for seed in range(15):
        faults = prepare("permutation", random_faults=6, steps=2, seed=seed).faults
        assert faults == prepare("permutation", random_faults=6, steps=2, seed=seed).faults
        last = {fault.node if fault.cable is None else fault.cable: fault.kind for fault in faults}
        assert len(last) == 6
        assert all(kind in repairs for kind in last.values())
        seen.update(fault.kind for fault in faults)
    assert set(seen) == set(FaultKind) - {*COMMANDS, FaultKind.PLANE_DOWN, FaultKind.PLANE_UP}


def test_paths_start_at_the_files_own_folder(tmp_path):
    (tmp_path / "t.toml").write_text('kind = "leaf-spine"\nleaves = 3')
    (tmp_path / "sizes").write_text("7 0\n7 1")
    (tmp_path / "m.cm").write_text("Nodes 2\nConnections 1\n0->1 start 0 size 5")
    (tmp_path / "p.py").touch()
    workloads = '[{ kind = "poisson", sizes = "sizes", flows = 2 }, { kind = "file", path = "m.cm" }]'
    scenario = read(tmp_path, f'topology = "t.toml"\nrouting = "p.py"\nworkloads = {workloads}')
    assert (scenario.topology.host_count, Path(scenario.routing)) == (12, tmp_path / "p.py")
    assert scenario.flows.size_bytes.tolist() == [7, 7, 5]


def test_two_collectives_are_two_jobs(tmp_path):
    assert read(tmp_path, '[[workloads]]\nkind = "allreduce"\n' * 2).flows.jobs == (
        "allreduce",
        "allreduce-2",
    )
    with pytest.raises(InputError, match="line 6: a collective needs a job of its own"):
        read(tmp_path, '[[workloads]]\nkind = "allreduce"\njob = "x"\n' * 2)


@pytest.mark.parametrize("way", WAYS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, way):
    saved, clean = read(tmp_path, WAYS[way](SCENARIO)), read(tmp_path, SCENARIO)
    assert (saved.routing, saved.faults, saved.tenants) == (clean.routing, clean.faults, clean.tenants)
    assert saved.flows.dst.tolist() == clean.flows.dst.tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stpes", "line 3: unknown key 'stpes'; did you mean 'steps'"),
        ('"ecmp"', '"ecpm"', "line 2: routing: .*did you mean 'ecmp'"),
        ('"1ms"', "1", "line 4: pause: 1 is not a time with its unit"),
        ("leaves", "leafs", "line 9: .*did you mean 'leaves'"),
        ("[[workloads]]", "[[workload]]", "line 11: .*did you mean 'workloads'"),
        ("[[workloads]]", "[workloads]", r"line 11: .*\[\[workloads\]\]"),
        ('"h0-h3"\nsize', '"h0-h9"\nsize', "line 13: hosts: no host 'h8'"),
        ("size = 200", "sizes = 200", "line 26: .*did you mean 'size'"),
        ("vc = 1", "vc = 3", "line 27: vc: .*at most 2"),
        ('after = "a"', 'after = "aa"', "line 28: unknown flow 'aa'; did you mean 'a'"),
        ("size = 100", 'size = 100\nafter = "a"', "line 17: this flow can never start"),
        ("leaf0-spine1", "leaf0-spin1", "line 33: cable: .*did you mean 'spine1'"),
        ("step = 1", "step = 2", "line 34: step: .*at most 1"),
        ("times = 2", "", "line 31: 'times' is missing"),
        ('"h0-h3"\nrate', '"h0-h4"\nrate', "line 44: h4 sends to h5, in another tenant"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"s.toml, {message}"):
        read(tmp_path, SCENARIO.replace(old, new))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(damaged(SCENARIO))
def test_a_damaged_file_can_run_or_is_refused_by_name(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    try:
        assert read(folder, text).ideal.step_s > 0
    except InputError as error:
        assert error.path == folder / "s.toml"
