"""Shared buffers, PFC and credits."""

import json

import numpy as np
import pytest

from benchmarks import envelope
from tests.scenario.command import ttpfabric
from ttp_input.errors import InputError
from ttp_input.table import Table
from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.described import describe
from ttp_topologies.load import load

BOTH = pytest.mark.parametrize("flow_control", ["pfc", "credit"])
#: Every path between leaves crosses the one spine. It is fast, so only the hosts' cables can be crowded.
LINE = "leaf-spine:leaves=2,spines=1,hosts=8,fabric_rate=400G"
UNCONTROLLED = {"cc": "fixed", "routing": "ecmp", "buffer": 64}


def run(tmp_path, flows, **settings):
    """`flows` are (source, destination, size, VC)."""
    tables = [
        f'[[flows]]\nsrc = "h{a}"\ndst = "h{b}"\nsize = "{size}"\nvc = {vc}\n' for a, b, size, vc in flows
    ]
    (tmp_path / "s.toml").write_text("".join(tables))
    result = api.run(tmp_path / "s.toml", **settings)
    assert result.errors == []
    return result


CROWD = [(src, 8, "1MB", 2) for src in range(7)]


@BOTH
def test_an_incast_that_overflows_its_queue_loses_nothing_and_keeps_the_cable_busy(tmp_path, flow_control):
    assert run(tmp_path, CROWD, topology=LINE, **UNCONTROLLED).measured.frames.dropped > 1000
    result = run(tmp_path, CROWD, topology=LINE, flow_control=flow_control, **UNCONTROLLED)
    frames, counts = result.measured.frames, result.measured.link_layer
    assert (frames.dropped, frames.replayed) == (0, 0)
    assert result.steps[0].over_ideal < 1.1
    assert counts.pauses > 10 and counts.paused_s > result.steps[0].completion_s


@BOTH
def test_a_victim_waits_behind_anothers_congestion_unless_it_has_a_vc_of_its_own(tmp_path, flow_control):
    def slowdown(vc):
        flows = [*CROWD, (7, 9, "500KB", vc)]
        return run(tmp_path, flows, topology=LINE, flow_control=flow_control, **UNCONTROLLED).slowdown[0, -1]

    assert slowdown(2) > 4
    assert slowdown(0) < 1.1


class Pauses(api.Observer):
    interval_s = 0.5e-6

    def __init__(self):
        self.samples = []

    def sample(self, sample):
        self.samples.append(sample.paused_s)


def test_pauses_spread_upstream_one_cable_after_another(tmp_path):
    pauses = Pauses()
    result = run(tmp_path, CROWD, topology=LINE, flow_control="pfc", observer=pauses, **UNCONTROLLED)
    topology, is_paused = result.scenario.topology, np.array(pauses.samples) > 0

    def paused(sender, receiver):
        cable = topology.cable_between(sender, receiver)
        return is_paused[:, cable, int(topology.cables[cable].b == sender)]

    assert 0 < paused("spine0", "leaf1").argmax() < paused("leaf0", "spine0").argmax()
    assert paused("h0", "leaf0")[-1]
    assert not (paused("h7", "leaf0")[-1] or paused("leaf1", "h8")[-1] or paused("spine0", "leaf0")[-1])


def test_the_cable_carries_real_pfc_frames():
    fabric = SimFabric.booted(load(LINE).with_buffer(64), flow_control="pfc", cc="fixed", routing="ecmp")
    seen = fabric.watch("h0", 1)
    assert fabric.run_step(fabric.connect(Flows.of(range(7), 8, 1_000_000)))
    pauses = [frame.data for frame in seen if frame.data[12:14] == b"\x88\x08"]
    assert {(len(each), each[:6].hex(), each[14:18].hex()) for each in pauses} == {
        (60, "0180c2000001", "01010001")
    }
    assert (pauses[0][18:20], pauses[-1][18:20]) == (b"\xff\xff", b"\0\0")


def test_credits_keep_a_cable_busy_with_less_buffer_than_pfc_needs(tmp_path):
    slow_end = "leaf-spine:leaves=2,spines=1,hosts=1,fabric_rate=400G,delay=4us"

    def over_ideal(flow_control, size):
        settings = {"flow_control": flow_control, "shared_buffer": size, "cc": "fixed", "lanes": 1}
        return run(tmp_path, [(0, 1, "2MB", 2)], topology=slow_end, **settings).steps[0].over_ideal

    assert over_ideal("credit", "900KB") < 1.02
    assert over_ideal("credit", "200KB") > 1.5
    with pytest.raises(InputError, match=r"spine0 needs 1.2\d* MB for PFC's headroom"):
        over_ideal("pfc", "900KB")
    assert over_ideal("pfc", "1.5MB") < 1.02


@pytest.mark.parametrize(("alpha", "crowded", "share"), [(1, 1, 1 / 2), (1, 2, 2 / 3), (0.25, 1, 1 / 5)])
def test_crowded_ports_share_a_buffer_by_dynamic_thresholds(tmp_path, alpha, crowded, share):
    star = {"cables": [{"a": f"h{host}", "b": "s"} for host in range(34)]}
    flows = [(src, 32 + src % crowded, "100KB", 2) for src in range(32)]
    settings = {"shared_buffer": "400KB", "buffer_alpha": alpha, "cc": "fixed"}
    measured = run(tmp_path, flows, topology=describe(Table(star), "a star", 1), **settings).measured
    assert measured.frames.dropped > 0
    expected = share * (400_000 - 34 * 4096) + crowded * 4096
    assert measured.link_layer.most_buffer_bytes == pytest.approx(expected, rel=0.05)


def ring_scenario(path):
    """Each flow takes two cables round a ring of five switches, all the same way."""
    cables = [(f"h{n}", f"s{n}") for n in range(5)] + [(f"s{n}", f"s{(n + 1) % 5}") for n in range(5)]
    listed = ", ".join(f'{{a = "{a}", b = "{b}"}}' for a, b in cables)
    flows = "".join(f'[[flows]]\nsrc = "h{n}"\ndst = "h{(n + 2) % 5}"\nsize = "5MB"\n' for n in range(5))
    path.write_text(
        f'cc = "fixed"\nrouting = "ecmp"\nbuffer = 4\ntopology = {{cables = [{listed}]}}\n{flows}'
    )
    return path


@BOTH
def test_a_deadlock_ends_the_run_soon_and_names_its_cycle(tmp_path, capsys, flow_control):
    done = ttpfabric(
        capsys,
        "run",
        ring_scenario(tmp_path / "ring.toml"),
        "--set",
        f"flow_control={flow_control}",
        "--json",
    )
    result = json.loads(done.out)
    (error,) = result["errors"]
    assert done.status == 1 and error.startswith("deadlock on VC 2: ")
    hops = [
        [end.split(":")[0] for end in cable.split("-")] for cable in error[18:].split(" each")[0].split(", ")
    ]
    assert sorted(hops) == [[f"s{n}", f"s{(n + 1) % 5}"] for n in range(5)]
    assert result["link_layer"]["paused_s"] < 0.02


@BOTH
@pytest.mark.parametrize(
    "fault", [{"kind": "cable_down", "cable": "busiest"}, {"kind": "switch_reboot", "switch": "spine0"}]
)
def test_a_fault_among_paused_cables_blocks_nothing_for_good(flow_control, fault):
    settings = {"topology": "leaf-spine:leaves=4,spines=2,hosts=4", "buffer": 32, "cc": "fixed", "steps": 2}
    result = api.run(
        "permutation", size="500KB", flow_control=flow_control, faults=[fault | {"at": "30us"}], **settings
    )
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
    assert result.measured.link_layer.pauses > 0
    assert max(step.completion_s for step in result.steps) < 2e-3


def test_credits_that_a_cable_loses_are_recovered():
    lossy = "leaf-spine:leaves=2,spines=1,hosts=1,loss=0.01"
    result = api.run("permutation", topology=lossy, size="4MB", flow_control="credit", buffer=32)
    assert result.errors == []
    assert result.measured.frames.dropped > 4 * 32  # more than all the credits that there are


@BOTH
@pytest.mark.parametrize("number", [1001, 1006, 1007, 1012])
def test_adaptive_keeps_its_promises_over_paused_cables(flow_control, number):
    assert envelope.check(number, settings={"flow_control": flow_control, "buffer": 24}).problems == []


@pytest.mark.parametrize(
    "setting",
    ["flow_control=pfc", "link_retry=true", "receiver=any-order", "shared_buffer=1MB", "stack=roce"],
)
def test_a_live_target_refuses_by_name(capsys, setting):
    done = ttpfabric(capsys, "run", "incast", "--target", "embedded", "--set", setting)
    key = setting.partition("=")[0].replace("stack", "flow_control")
    assert done.status == 2 and f"{key} is only simulated" in done.err


def test_a_run_without_a_link_layer_leaves_its_nodes_to_the_engine():
    fabric = SimFabric.booted(load("fat-tree:k=4"))
    assert fabric.link_layer is None and not fabric.network.nodes["run"].any()
