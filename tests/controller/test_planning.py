import pytest

from tests.controller.fabrics import booted, permutation, said, step_s
from ttp_controller.config import ConfigError
from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_topologies.graph import host_mac

EXAMPLE = "examples/least_loaded.py"


def now_ns(fabric):
    return round(fabric.now_s * 1e9)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_repeated_permutation_reaches_the_ideal_and_then_stays_put(seed):
    fabric = booted(lanes=1)
    traffic = permutation(fabric, 2_000_000, seed)
    step_s(fabric, traffic)
    step_s(fabric, traffic)
    moves, writes = fabric.moves(), fabric.planes[0].writes
    assert step_s(fabric, traffic) < 210e-6
    assert (fabric.moves(), fabric.planes[0].writes, fabric.frame_counts().reordered) == (moves, writes, 0)


@pytest.mark.parametrize(
    ("workload", "options"),
    [("permutation", {}), ("allreduce", {"algorithm": "halving-doubling"}), ("alltoall", {"size": "64KB"})],
)
def test_declared_traffic_starts_on_its_final_paths(workload, options):
    result = api.run(workload, declare=True, lanes=1, seed=4, **options)
    assert result.steps[0].over_ideal < 1.1
    assert result.measured.moves == 0


def test_the_switches_alone_beat_ecmp_on_a_step_shorter_than_the_control_delay():
    def first_steps(routing):
        return [api.run("permutation", routing=routing, seed=seed, size="4MB", lanes=1) for seed in (1, 2, 3)]

    adaptive, ecmp = first_steps("adaptive"), first_steps("ecmp")
    assert sum(r.steps[0].completion_s for r in adaptive) < 0.8 * sum(r.steps[0].completion_s for r in ecmp)
    assert not any(result.measured.frames.reordered for result in adaptive)


@pytest.mark.parametrize("cc", ["ecn", "fixed"])
def test_busy_links_are_drained_and_moved_off_a_cable_for_maintenance(cc):
    fabric = booted("leaf-spine:leaves=2,spines=2,hosts=2,rate=10G", cc=cc, lanes=1)
    traffic = fabric.connect(Flows.of([0, 1], [2, 3], 40_000_000))
    traffic.start_step()
    fabric.run_for(0.012)
    fabric.controller.drain("spine0", None, True, now_ns(fabric))
    fabric.run_for(0.008)
    through = fabric.watch("spine0", 1)
    assert traffic.is_running
    assert fabric.run_until(lambda: not traffic.is_running, 1)
    assert not [tapped for tapped in through if len(tapped.data) > 64]
    assert (fabric.frame_counts().reordered, fabric.frame_counts().dropped, traffic.problems()) == (0, 0, [])


def test_routing_changes_while_traffic_runs():
    fabric = booted(routing="ecmp", lanes=1)
    traffic = permutation(fabric, 2_000_000)
    hashed_s = step_s(fabric, traffic)
    fabric.controller.set_routing("adaptive", now_ns(fabric))
    fabric.run_for(0.01)
    step_s(fabric, traffic)
    assert step_s(fabric, traffic) < 210e-6 < 0.7 * hashed_s
    fabric.controller.set_routing("ecmp", now_ns(fabric))
    fabric.run_for(0.01)
    assert step_s(fabric, traffic) == pytest.approx(hashed_s, rel=0.15)


def test_each_move_is_logged_with_the_cable_that_caused_it():
    result = api.run("incast", steps=2, size="200KB", lanes=1)
    moves = [event.text for event in result.measured.events if event.kind == "move"]
    assert any("of its rate" in text and " -> " in text for text in moves)


def test_withdrawing_a_job_removes_its_placements():
    fabric = booted(lanes=1)
    controller = fabric.controller
    controller.declare("job", [[(host_mac(0), host_mac(9), 2, 1000)]], now_ns(fabric))
    fabric.run_for(0.01)
    assert len(fabric.devices["leaf0"].switch.tables["FabricIngress.Leaf.Steer.placements"].entries()) == 1
    controller.declare("job", [], now_ns(fabric))
    fabric.run_for(0.01)
    assert not fabric.devices["leaf0"].switch.tables["FabricIngress.Leaf.Steer.placements"].entries()
    with pytest.raises(ConfigError, match="two hosts, a VC and a size"):
        controller.declare("job", [[(1, 1, 2, 1000)]], now_ns(fabric))


def test_thresholds_fall_when_transfers_start_behind_queues_unless_they_are_fixed():
    def changes(**options):
        result = api.run("poisson", load=0.8, duration="6ms", steps=2, pause="500ms", **options)
        return [event.text for event in result.measured.events if event.kind == "threshold"]

    assert "lowered" in changes()[0]
    assert not changes(ecn_frames="32-128")


def test_the_example_policy_places_links():
    fabric = booted(routing=EXAMPLE)
    traffic = permutation(fabric, 500_000)
    step_s(fabric, traffic)
    step_s(fabric, traffic)
    assert said(fabric, "plan")
    assert fabric.frame_counts().reordered == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "must define a function place"),
        ("def place(:", r"SyntaxError.*line 1"),
        ("def place(fabric, demands):\n    return 1 / 0", r"policy.py:2: ZeroDivisionError"),
        ("def place(fabric, demands):\n    return []", "gave 0 routes"),
        ("def place(fabric, demands):\n    return [(9,)] * len(demands)", r"the ports \(9,\) don't lead"),
    ],
)
def test_a_faulty_policy_is_named_with_its_line(tmp_path, source, message):
    (tmp_path / "policy.py").write_text(source)
    with pytest.raises(ConfigError, match=message):
        api.run("permutation", routing=str(tmp_path / "policy.py"), size="10KB", declare=True)
