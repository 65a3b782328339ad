"""A user's table on live switches, filled by a policy file."""

import pytest

from tests.controller import own_program
from tests.controller.test_own_tables import EVERY_KIND, HEAD
from tests.live.support import TARGETS, up
from tests.support import eventually
from ttp_lab.live.controller import control


@pytest.mark.parametrize("target", TARGETS)
def test_a_new_controller_writes_only_what_its_policy_changes(target, tmp_path):
    policy = tmp_path / "policy.py"
    policy.write_text(HEAD + EVERY_KIND)
    options = "--program", own_program.patched(tmp_path), "--routing", policy

    with up(target, "leaf-spine:leaves=2,spines=1,hosts=1", *options) as fabric:

        def settled():
            now = control.progress(fabric.layout.claim)
            return now if now.ready and (now.switches, now.cable_ends) == (3, 4) else None

        def writes_of_a_restart():
            fabric("fault", "controller_kill")
            fabric("fault", "controller_start")
            return eventually(settled).updates_written

        assert writes_of_a_restart() == 0
        policy.write_text(HEAD + EVERY_KIND.splitlines()[0].replace("deny", "permit"))
        assert writes_of_a_restart() == 3 * 3  # at each switch, one each: modify, delete, reset
        assert writes_of_a_restart() == 0
