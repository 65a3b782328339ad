"""Link-level retry."""

import pytest

from ttp_lab import api

BOTH = pytest.mark.parametrize("replay", ["selective", "go-back-n"])
SMALL = "leaf-spine:leaves=2,spines=2,hosts=2"


def run(topology, **settings):
    result = api.run("permutation", topology=topology, **{"link_retry": True} | settings)
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
    return result


@BOTH
@pytest.mark.parametrize("flow_control", ["none", "pfc", "credit"])
@pytest.mark.parametrize("loss", [0.001, 0.03])
def test_endpoints_see_none_of_the_cables_loss(replay, flow_control, loss):
    measured = run(f"{SMALL},loss={loss}", size="1MB", link_replay=replay, flow_control=flow_control).measured
    assert (measured.frames.dropped, measured.frames.replayed) == (0, 0)
    assert measured.link_layer.link_replays > 0


def test_on_short_cables_a_loss_in_a_thousand_costs_under_two_percent():
    whole, lossy = (run(f"fat-tree:k=4,delay=100ns,loss={loss}").steps[0].completion_s for loss in (0, 0.001))
    assert whole < lossy < 1.02 * whole


def test_going_back_replays_far_more_than_selection():
    selective, going_back = (
        run(f"{SMALL},loss=0.001", link_replay=replay).measured for replay in ("selective", "go-back-n")
    )
    assert going_back.link_layer.link_replays > 4 * selective.link_layer.link_replays


def test_a_cable_that_loses_nothing_replays_nothing():
    assert (
        run("fat-tree:k=4,fabric_rate=25G", size="300KB", payload=8192).measured.link_layer.link_replays == 0
    )


@BOTH
@pytest.mark.parametrize("fault", [{"kind": "cable_down"}, {"kind": "cable_lossy", "loss": 1}])
def test_a_dead_cable_is_flushed_and_protected_again_once_it_works(replay, fault):
    faults = [fault | {"cable": "leaf0-spine0", "at": "20us", "duration": "300us"}]
    settings = {"link_replay": replay, "faults": faults, "lanes": 1, "routing": "ecmp"}
    measured = run(
        "leaf-spine:leaves=2,spines=1,hosts=1,loss=0.001", size="8MB", hosts="h0-h1", **settings
    ).measured
    assert measured.frames.dropped > 0
    assert measured.frames.replayed < 2000  # a few windows; unprotected, each loss would cost another
