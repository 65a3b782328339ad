import json
import re
import shutil
from pathlib import Path

import pytest

import ttp_p4
from tests.support import ttpfabric
from ttp_controller.pipeline import Pipeline
from ttp_p4 import build
from ttp_p4.program import BUILT_IN, JSON_NAME, P4INFO_NAME

needs_p4c = pytest.mark.skipif(not shutil.which(build.COMPILER), reason="p4c is not installed")


@pytest.fixture
def sources(tmp_path):
    for file in build.OWN_SOURCE.parent.glob("*.p4"):
        shutil.copy(file, tmp_path)
    return tmp_path


def test_the_committed_program_was_compiled_from_these_sources():
    compiled_from = json.loads(ttp_p4.load().json)["__meta__"]["source_sha256"]
    assert compiled_from == build.source_hash(build.OWN_SOURCE), "it is stale: run `ttpfabric build`"


def test_the_committed_program_names_no_folder():
    for name in (JSON_NAME, P4INFO_NAME):
        assert not re.search(r'"/\w+/', (BUILT_IN / name).read_text())


def test_an_edit_changes_the_hash_and_line_endings_do_not(sources):
    included = sources / "marking.p4"
    included.write_bytes(included.read_bytes().replace(b"\n", b"\r\n"))
    assert build.source_hash(sources / "fabric.p4") == build.source_hash(build.OWN_SOURCE)
    included.write_bytes(included.read_bytes().replace(b"high - 1", b"high"))
    assert build.source_hash(sources / "fabric.p4") != build.source_hash(build.OWN_SOURCE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('placements"', 'pins"', "lacks the table placements"),
        ('name: "low_frames"', 'name: "low"', "action ramp lacks low_frames"),
        ('key: "Drop"', 'key: "Loss"', "lacks the enum Drop"),
    ],
)
def test_a_program_that_lacks_what_the_controller_needs_is_refused_by_name(tmp_path, old, new, message):
    shutil.copy(BUILT_IN / JSON_NAME, tmp_path)
    (tmp_path / P4INFO_NAME).write_text((BUILT_IN / P4INFO_NAME).read_text().replace(old, new))
    with pytest.raises(ttp_p4.ProgramError, match=message):
        Pipeline(ttp_p4.load(tmp_path))


@pytest.mark.parametrize("command", [["run", "incast"], ["ptf"]])
def test_a_copy_of_the_released_program_is_refused_by_the_name_of_what_it_lacks(tmp_path, command):
    shutil.copy(BUILT_IN / JSON_NAME, tmp_path)
    shutil.copy(Path(__file__).with_name("released.p4info.txtpb"), tmp_path / P4INFO_NAME)
    done = ttpfabric(*command, "--program", tmp_path)
    assert done.returncode == 2
    assert re.search(r"action configure lacks .*first_path_number", done.stderr)


def test_a_route_of_another_length_than_the_planners_is_refused():
    program = ttp_p4.load()
    (place,) = (action for action in program.p4info.actions if action.preamble.alias == "place")
    place.params[0].bitwidth = 40
    with pytest.raises(ttp_p4.ProgramError, match="has 5 cables, but the controller plans for 6"):
        Pipeline(program)


def test_a_folder_with_no_program_says_how_to_make_one(tmp_path):
    with pytest.raises(ttp_p4.ProgramError, match="ttpfabric build"):
        ttp_p4.load(tmp_path)


def test_building_with_no_compiler_says_what_is_needed(sources):
    done = ttpfabric("build", sources / "fabric.p4", env={"PATH": ""})
    assert done.returncode == 2
    assert "needs p4c-bm2-ss or docker" in done.stderr


@needs_p4c
def test_a_syntax_error_is_shown_and_leaves_the_last_build(sources):
    (sources / "build").mkdir()
    (sources / "build" / JSON_NAME).write_text("earlier")
    (sources / "tag.p4").write_text("control Broken(")
    done = ttpfabric("build", sources / "fabric.p4")
    assert done.returncode == 2
    assert "syntax error" in done.stderr
    assert (sources / "build" / JSON_NAME).read_text() == "earlier"


@needs_p4c
def test_edited_p4_is_one_command_away(sources):
    constants = Path(sources / "constants.p4")
    constants.write_text(constants.read_text().replace("PLACEMENTS = 16384", "PLACEMENTS = 7"))
    assert ttpfabric("build", sources / "fabric.p4", timeout_s=None).returncode == 0
    assert Pipeline(ttp_p4.load(sources / "build")).size("placements") == 7
