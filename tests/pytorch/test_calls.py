import pytest

from tests.pytorch import worlds


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_every_call_gives_the_exact_result_for_any_size_type_and_layout(ranks):
    assert [failure.trace for own in worlds.succeed("calls.check_all", ranks) for failure in own] == []


def test_ranks_that_share_an_interface_use_a_tunnel_on_it():
    environment = {"TTPOE_SOCKET_IFNAME": "lo", "LOCAL_WORLD_SIZE": "2"}
    worlds.succeed("calls.check_one", 2, "all_reduce", environment=environment)


def test_a_group_can_use_ttpoe_in_a_world_that_uses_gloo():
    worlds.succeed("calls.beside_gloo", 3, environment={"GLOO_SOCKET_IFNAME": "lo"})
