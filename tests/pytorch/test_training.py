import pytest

from tests.pytorch import worlds


def test_each_way_to_train_in_parallel_gives_gloos_losses():
    for losses in worlds.succeed("training.by_both_back_ends", 4, environment={"GLOO_SOCKET_IFNAME": "lo"}):
        assert len(losses) == 5
        for way, (gloo, ttpoe) in losses.items():
            assert ttpoe == pytest.approx(gloo, rel=1e-5), way
            assert len(set(ttpoe)) == len(ttpoe), way
