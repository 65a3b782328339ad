"""The transport whose receiver takes any order, and the comparison of whole stacks."""

import json

import pytest

from benchmarks import envelope
from tests.scenario.command import ttpfabric
from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.scenario.stacks import STACKS


def run(workload, **settings):
    result = api.run(workload, **{"receiver": "any-order", "routing": "spray"} | settings)
    assert result.errors == []
    return result


@pytest.mark.parametrize("routing", ["spray", "ecmp"])
def test_sprayed_frames_arrive_out_of_order_and_none_is_sent_again(routing):
    result = run("permutation", routing=routing, size="1MB")
    frames = result.measured.frames
    assert (frames.replayed, frames.delivered) == (0, 16 * 977)
    assert frames.reordered > 1000 and result.steps[0].over_ideal < 1.15
    assert result.to_json()["cc"] == "nscc"


def test_an_incast_repeats_only_its_trimmed_frames_and_keeps_the_cable_busy():
    result = run("incast", topology="fat-tree:k=8", fan_in=100, size="200KB", bystanders=0, payload=4096)
    assert result.measured.frames.replayed == result.measured.frames.dropped > 1000
    assert result.steps[0].over_ideal < 1.05


def test_the_window_settles_so_that_a_long_incast_is_trimmed_only_at_first():
    short, long = (run("incast", size=size, bystanders=0).measured.frames.dropped for size in ("1MB", "4MB"))
    assert 0 < long < 1.2 * short


def test_frames_that_cables_lose_are_found_by_the_timer():
    frames = run("permutation", topology="fat-tree:k=4,loss=0.002", size="500KB").measured.frames
    assert 50 < frames.dropped <= frames.replayed < 2 * frames.dropped


def test_entropies_step_round_a_cut_cable_better_than_a_leafs_own_draws():
    faults = [{"kind": "controller_kill", "at": "0s"}]
    steered, drawn = (run("failover", routing=each, size="4MB", faults=faults) for each in ("ecmp", "spray"))
    assert 0 < steered.measured.frames.dropped < drawn.measured.frames.dropped / 2
    assert steered.steps[0].completion_s < drawn.steps[0].completion_s / 2


def test_a_host_that_is_cut_off_fails_its_flows():
    faults = [{"kind": "cable_down", "cable": "h1-leaf1", "at": "10us"}]
    result = api.run(
        "permutation", topology="leaf-spine:leaves=2,spines=1,hosts=1", stack="spray", faults=faults
    )
    assert "h1 is unreachable from h0" in "".join(result.errors)


def test_a_stopped_step_leaves_nothing_for_the_next():
    first, second = run("permutation", until="60us", steps=2).measured.delivered_bytes.sum(axis=1)
    assert first > 0 and second == pytest.approx(first, rel=0.05)


def test_it_carries_a_jobs_messages_over_two_planes():
    job = "training:layers=1,tp=2,dp=4,hidden=256,ffn=512,heads=8,kv_heads=8,vocab=1024,seq=256"
    result = run(job, topology="leaf-spine:leaves=4,spines=2,hosts=2,planes=2", shrink=1)
    assert 1 <= result.steps[0].over_ideal < 1.5


@pytest.mark.parametrize("number", [1002, 1012, 1021, 1032])
def test_it_delivers_every_byte_across_the_envelope(number):
    assert envelope.check(number, settings={"stack": "spray", "receiver": "any-order"}).problems == []


def test_it_takes_no_other_congestion_control():
    with pytest.raises(InputError, match="can't use cc=hpcc"):
        api.prepare("incast", receiver="any-order", cc="hpcc")


def test_one_command_compares_all_stacks(capsys):
    done = ttpfabric(capsys, "compare", "permutation:size=500KB", "--stack", "all", "--seeds", 1, "--json")
    rows = {row["stack"]: row for row in json.loads(done.out)["summary"]}
    assert done.status == 0 and list(rows) == list(STACKS)
    assert (rows["roce"]["dropped"], rows["lanes"]["pauses"]) == (0, None)
    assert max(rows[name]["completion_s"] for name in ("spray", "lanes")) < 0.7 * rows["roce"]["completion_s"]


def test_a_stack_replaces_a_files_settings_and_an_option_replaces_the_stacks(tmp_path):
    (tmp_path / "s.toml").write_text('stack = "roce-qps"\ncc = "hpcc"\n[[workloads]]\nkind = "incast"')

    def chosen(**options):
        scenario = api.prepare(tmp_path / "s.toml", **options)
        return scenario.flow_control, scenario.cc, scenario.lanes

    assert chosen() == ("pfc", "hpcc", 16)
    assert chosen(stack="lanes") == ("none", "ecn", None)
    assert chosen(stack="roce", lanes=4) == ("pfc", "dcqcn_nic", 4)
