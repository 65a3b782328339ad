"""`ttpfabric ptf`, as a user runs it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import ttpfabric
from ttp_lab.live.system import needs
from ttp_p4.program import BUILT_IN, JSON_NAME, P4INFO_NAME

CAPTURES = Path(__file__).parents[1] / "endpoint" / "captures"


def ptf(*arguments, cwd=None):
    return ttpfabric("ptf", *arguments, cwd=cwd, timeout_s=900)


def require(target):
    if lacks := needs.lacks(target):
        pytest.skip(f"the {target} target needs {'; '.join(map(str, lacks))}")


@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_every_listed_test_passes_and_no_file_is_left(target, tmp_path):
    require(target)
    listed = ptf("--list").stdout.split()
    done = ptf("--target", target, "--captures", CAPTURES, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines() == [
        *(f"{name} ... ok" for name in listed),
        f"{len(listed)} of {len(listed)} tests passed on {target}",
    ]
    assert list(tmp_path.iterdir()) == []


def test_a_program_that_counts_no_drops_fails_the_tests_that_need_them(tmp_path):
    require("embedded")
    program = json.loads((BUILT_IN / JSON_NAME).read_text())
    for action in program["actions"]:
        action["primitives"] = [
            step
            for step in action["primitives"]
            if step["op"] != "count" or step["parameters"][0]["value"] != "drops"
        ]
    folder = tmp_path / "it's; mine"
    folder.mkdir()
    (folder / JSON_NAME).write_text(json.dumps(program))
    shutil.copy(BUILT_IN / P4INFO_NAME, folder)

    done = ptf(
        "--program", folder.name, "FloodOutOfHopsIsDropped", "marking.TransitSwitchMarks", cwd=tmp_path
    )
    assert done.returncode == 1
    assert "flooding.FloodOutOfHopsIsDropped ... FAIL" in done.stdout
    assert done.stdout.endswith("1 of 2 tests passed on embedded\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["floding"], "no test or topic is called 'floding'"),
        (["^all"], "no test or topic is called '^all'"),
        (["captures"], "needs --captures"),
        (["--captures", "."], "no .pcap files"),
        (["--program", "."], P4INFO_NAME),
    ],
)
def test_bad_input_is_refused_before_a_switch_starts(arguments, message, tmp_path):
    done = ptf(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
