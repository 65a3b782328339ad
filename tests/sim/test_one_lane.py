"""With one lane, `adaptive` loses neither to the baselines nor to its own controller."""

import numpy as np
import pytest

from ttp_lab import api

K8 = "fat-tree:k=8"

MIXED_SPEEDS = """
version = 1
rate = "400G"
cables = [
    {a = "h0-h7", b = "leaf0"}, {a = "h8-h15", b = "leaf1"}, {a = "h16-h23", b = "leaf2"},
    {a = "leaf0-leaf2", b = "spine0-spine5"}, {a = "leaf0-leaf2", b = "spine6-spine9", rate = "100G"},
]
"""


def over_ideal(workload, seeds, **settings):
    """The mean of each step."""
    results = [api.run(workload, lanes=1, seed=seed, **settings) for seed in seeds]
    assert not any(result.errors or result.measured.frames.reordered for result in results)
    return np.mean([[step.over_ideal for step in result.steps] for result in results], axis=0)


@pytest.mark.parametrize("fabric", ["rate=100G", "rate=400G", "rate=800G", "delay=5us"])
def test_a_permutation_is_placed_within_the_default_pause(fabric):
    assert over_ideal("permutation", [31], topology=f"{K8},{fabric}", steps=2)[1] <= 1.05


def test_steps_too_close_for_the_controller_gain_from_the_paths_found_before():
    first, *later = over_ideal("permutation", range(8), topology="fat-tree:k=4", steps=3, pause="1ms")
    assert np.mean(later) < 0.95 * first


def test_a_short_incast_loses_its_last_frames_without_a_timeout_and_beats_ecmp():
    adaptive, ecmp = (
        over_ideal("incast", range(1, 9), size="200KB", steps=3, routing=routing)
        for routing in ("adaptive", "ecmp")
    )
    assert (adaptive < ecmp).all() and adaptive.max() < 2.2


def test_a_rare_loss_on_a_free_path_costs_a_round_trip_and_no_window():
    topology = "leaf-spine:leaves=2,spines=1,hosts=1,loss=0.0001"
    result = api.run("incast:fan_in=1,bystanders=0", topology=topology, size="32MB", lanes=1)
    losses, (step,) = result.measured.frames.dropped, result.steps
    assert losses > 5 and (step.completion_s - 1.01 * step.ideal_s) / losses < 1.4 * 8.4e-6


def test_cables_of_mixed_speeds_are_used_as_well_as_by_wcmp(tmp_path):
    (path := tmp_path / "mixed.toml").write_text(MIXED_SPEEDS)
    traffic = {"topology": str(path), "load": 0.5, "duration": "300us", "sizes": "200KB", "lanes": 1}
    adaptive, wcmp = (
        np.mean(
            [api.run("poisson", routing=routing, seed=seed, **traffic).slowdown.mean() for seed in (1, 2)]
        )
        for routing in ("adaptive", "wcmp")
    )
    assert adaptive <= wcmp


@pytest.mark.parametrize("declare", [True, False])
def test_a_placement_yields_to_a_slow_cable(declare):
    topology = "leaf-spine:leaves=4,spines=8,hosts=4,rate=400G"
    faults = [{"kind": "cable_slow", "cable": "leaf0-spine0", "rate": "25%", "at": "0"}]
    settings = {"topology": topology, "size": "8MB", "steps": 3, "faults": faults, "declare": declare}
    first, second, third = over_ideal("permutation", (1, 2), **settings)
    assert first < 1.5
    assert max(second, third) < 1.05


def test_jobs_that_take_turns_each_get_the_whole_fabric(tmp_path):
    """Job A leaves only two spines free, but it is over before B begins."""
    flows = [(0, 8, "A", 0), (1, 9, "A", 0)] + [(4 + n, 12 + n, "B", 1) for n in range(4)]
    lines = ["version = 1", 'topology = "leaf-spine:leaves=2,spines=4,hosts=8"']
    for src, dst, job, start_ms in flows:
        lines += ["[[flows]]", f'src = "h{src}"', f'dst = "h{dst}"', 'size = "200KB"']
        lines += [f'job = "{job}"', f'start = "{start_ms}ms"']
    (path := tmp_path / "jobs.toml").write_text("\n".join(lines))
    assert api.run(path, declare=True, lanes=1).slowdown.max() < 1.1


def test_undeclared_phases_are_placed_one_by_one():
    settings = {"algorithm": "halving-doubling", "size": "4MB", "rendezvous": True, "steps": 2}
    first, second = over_ideal("allreduce", (1, 2, 3), topology="fat-tree:k=4", **settings)
    assert second < 1.25 < 1.6 < first
