"""Real payloads of 8 KB through live switches."""

import pytest

from tests.live.support import ON_EMBEDDED, SMALL, TARGETS, up
from ttp_input.errors import InputError
from ttp_lab.live.run import joined
from ttp_lab.results.measurements import Observer


@pytest.mark.parametrize("target", TARGETS)
def test_a_fabric_for_large_frames_carries_them_and_smaller_ones(target):
    with up(target, SMALL, "--payload", "8192") as fabric:
        for options, frames in (({"lanes": 1}, 3), ({}, 3), ({"payload": 4096}, 6)):
            scenario = joined.prepare(fabric.running, "permutation", {"size": 3 * 8192, **options})
            result = joined.run(fabric.running, scenario, Observer())
            assert list(result.errors) == []
            assert (result.measured.delivered_bytes == 3 * 8192).all()
            assert result.measured.frames.delivered == 4 * frames


@ON_EMBEDDED
def test_a_workload_may_not_exceed_a_running_fabrics_frames():
    with (
        up("embedded", SMALL, "--no-controller") as fabric,
        pytest.raises(InputError, match="--payload 4096"),
    ):
        joined.prepare(fabric.running, "permutation", {"payload": 4096})
