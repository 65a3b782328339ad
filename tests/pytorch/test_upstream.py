from collections import Counter

from tests.pytorch import worlds

#: PyTorch refuses `monitored_barrier` for every back end but Gloo.
ONLY_FOR_GLOO = {
    "test_monitored_barrier_gloo",
    "test_monitored_barrier_gloo_rank_0_timeout",
    "test_monitored_barrier_gloo_subgroup",
}


def test_pytorchs_own_tests_pass():
    outcomes = worlds.succeed("upstream.run_all", 3)
    failed = {name: each.trace for own in outcomes for name, each in own.items() if hasattr(each, "trace")}
    assert failed.keys() == ONLY_FOR_GLOO, "\n".join(failed[name] for name in failed.keys() - ONLY_FOR_GLOO)
    assert Counter(each is None for each in outcomes[0].values())[True] >= 88
