"""The schema of settings, by every way that leads to it.

`python -m tests.scenario.test_settings` writes the reference page's table anew.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scenario.command import ttpfabric
from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.scenario.settings import MAX_LANES, SCHEMA
from ttpoe.wire import MAX_PAYLOAD_BYTES

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"
TABLE = re.compile(r"(<!-- settings: generated from .*? -->\n).*(<!-- end of settings -->)", re.DOTALL)
SMALL = "permutation:size=2KB", "--topology", "leaf-spine:leaves=2,spines=2,hosts=1", "--json"


def renewed(page):
    rows = ["| key | option | default | meaning |", "|---|---|---|---|"]
    for name, setting in SCHEMA.items():
        option = ", ".join(f"`{flag}`" for flag in re.findall(r"--[\w-]+", setting.option))
        rows.append(f"| `{name}` | {option} | {setting.shown_default} | {setting.meaning} |")
    text, found = TABLE.subn(lambda match: "\n".join([match[1], *rows, "", match[2]]), page)
    assert found == 1, "the page has lost the two comments that mark its table"
    return text


def test_the_reference_page_is_up_to_date():
    page = PAGE.read_text(encoding="utf-8")
    assert page == renewed(page), "run `python -m tests.scenario.test_settings`"


@pytest.mark.parametrize(
    "name", [name for name, each in SCHEMA.items() if each.shown_default.startswith("`")]
)
def test_a_default_as_the_page_writes_it_is_the_default(name):
    setting = SCHEMA[name]
    scenario = api.prepare("incast", **{name: setting.shown_default.strip("`")})
    values = vars(scenario) | {"random_faults": len(scenario.faults), **scenario.controller}
    assert values[setting.field] == setting.default


def test_help_does_not_wait_for_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "ttp_lab.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ttp_lab.scenario.settings" in done.stderr
    assert "pydantic" not in done.stderr


@pytest.mark.parametrize(("given", "lanes"), [(None, 4), ("auto", None), ("AUTO", None), (1, 1), ("64", 64)])
def test_an_option_overrides_the_files_lanes_even_with_auto(tmp_path, given, lanes):
    (tmp_path / "s.toml").write_text('lanes = 4\n[[workloads]]\nkind = "incast"')
    assert api.prepare(tmp_path / "s.toml", lanes=given).lanes == lanes


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lanes = 0", "lanes: .*at least 1"),
        (f"lanes = {MAX_LANES + 1}", "lanes: .*at most 64"),
        ("lanes = 2.5", "lanes: .*auto must be a whole number"),
        ("lanes = true", "lanes: .*auto must be a whole number"),
        ("Lanes = [2]", "lanes: .*auto must be a whole number"),
        ("lane = 2", "unknown key 'lane'; did you mean 'lanes'"),
        ("pause_s = 2", "unknown key 'pause_s'; did you mean 'pause'"),
        (f"payload = {MAX_PAYLOAD_BYTES + 1}", f"payload: .*at most {MAX_PAYLOAD_BYTES:,}"),
        ('cc = "mine.py"', "cc: there is no file"),
    ],
)
def test_a_bad_setting_is_refused_with_its_file_and_line(tmp_path, line, cause):
    (tmp_path / "s.toml").write_text(f'seed = 2\n{line}\n[[workloads]]\nkind = "incast"')
    with pytest.raises(InputError, match=f"s.toml, line 2: {cause}"):
        api.prepare(tmp_path / "s.toml")


@pytest.mark.parametrize("way", [("--lanes", "2"), ("--set", "lanes=2")])
def test_a_result_shows_its_lanes_so_that_it_repeats(capsys, way):
    settings = json.loads(ttpfabric(capsys, "run", *SMALL, *way).out)["settings"]
    assert api.prepare(**settings).lanes == 2


def test_compare_varies_lanes(capsys):
    done = ttpfabric(capsys, "compare", *SMALL, "--vary", "lanes=auto,2", "--seeds", 1)
    assert [row["lanes"] for row in json.loads(done.out)["summary"]] == ["auto", "2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run incast --lanes 0", "lanes: a value other than auto must be at least 1"),
        ("run incast --ecn 1,2 --set ecn_frames=1,2", "ecn_frames is given twice"),
        ("compare incast --lanes 2 --vary lanes=1,2", "lanes is both fixed and varied"),
        ("traffic incast --set buffer=9", "buffer is the fabric's own"),
    ],
)
def test_a_bad_option_exits_2(capsys, arguments, cause):
    done = ttpfabric(capsys, *arguments.split())
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


if __name__ == "__main__":
    PAGE.write_text(renewed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
