import re

import pytest

from tests.pytorch import worlds

QUICK = {"TTPOE_SETTINGS": '{"give_up_s": 1}'}


def test_ranks_that_call_different_collectives_all_get_an_error_that_names_both_calls():
    for outcomes in worlds.succeed("failures.mismatches", 4):
        split = outcomes.pop("split")
        assert "rank 1 sends 8 bytes to rank 0, which expects 4" in split.message
        for name, error in outcomes.items():
            assert error.kind == "DistBackendError", name
            assert re.search(r"disagree .* number 1: .*rank 1 called", error.message), name


@pytest.mark.parametrize("during", ["backward", "all_reduce", "recv"])
def test_a_rank_that_is_killed_is_named_by_all_others(during):
    outcomes = worlds.run("failures.killed", 4, during, environment=QUICK)
    assert outcomes.pop(2) is None
    assert all("rank 2 has not answered for 1 s" in error.message for error in outcomes), outcomes


def test_a_rank_that_leaves_early_is_named():
    outcomes = worlds.run("failures.left", 4)
    assert outcomes.pop(2) is None
    assert all(re.search("rank 2 has (left|destroyed)", error.message) for error in outcomes), outcomes


def test_a_timeout_names_the_late_rank_and_spares_other_groups():
    for error, count in worlds.succeed("failures.late", 4):
        assert "timeout of 0.3 s in all_reduce(SUM) of 1 float32: rank 2 never called it" in error.message
        assert count == 4


def test_a_rank_that_never_joins_is_named():
    assert all("rank 2 did not join" in error.message for error in worlds.run("failures.absent", 3)[:2])


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("TTPOE_SOCKET_IFNAME", "absent0", "'absent0': this host has only lo"),
        ("TTPOE_SETTINGS", "fast", "must be a JSON object"),
        ("TTPOE_SETTINGS", '{"rate": 1}', "unexpected keyword argument 'rate'"),
        ("TTPOE_SETTINGS", '{"lanes": 99}', "lanes must be from 1 to 64"),
    ],
)
def test_a_bad_variable_is_named_with_its_cause(variable, value, cause):
    (error,) = worlds.run("failures.joins", 1, environment={variable: value})
    assert error.message.startswith(variable) and cause in error.message
