"""The demo, as a pipe and as a terminal see it."""

import re

import pytest
from typer.testing import CliRunner

from ttp_input.units import format_rate
from ttp_lab import api
from ttp_lab.cli import app
from ttp_lab.cli.demo import screen
from ttp_lab.dashboard.page import read_replay


def demo(folder, *arguments):
    return CliRunner().invoke(app, ["demo", "--out", str(folder), *arguments])


def row(output, name):
    return re.split(r"\s{2,}", next(line for line in output.splitlines() if name in line).strip())[1:]


def test_piped_output_is_plain_and_ends_with_the_figures_that_run_gives(tmp_path):
    shown = demo(tmp_path, "--seed", "4")
    assert shown.exit_code == 0
    assert "\x1b" not in shown.output
    assert len(re.findall(r"step \d took", shown.output)) == 6
    assert re.search(r"controller: h\d+ -> h\d+ .* moves to", shown.output.partition("Adaptive:")[2])
    results = [api.run("incast", steps=3, seed=4, routing=name, lanes=1) for name in ("ecmp", "adaptive")]
    goodputs = [format_rate(result.labels()["bystander"].goodput_bps) for result in results]
    assert row(shown.output, "bystander goodput") == goodputs
    assert row(shown.output, "ECN marks") == [f"{result.measured.frames.marked:,}" for result in results]
    assert row(shown.output, "reordered frames") == ["0", "0"]
    one, many = (api.run("permutation", seed=4, lanes=lanes).steps[0].over_ideal for lanes in (1, "auto"))
    assert re.findall(r"([\d.]+) times the ideal; 0 reordered", shown.output) == [f"{one:.2f}", f"{many:.2f}"]
    assert many < one
    assert [bool(run["summary"]["lanes_used"]) for run in read_replay(tmp_path)] == [
        False,
        False,
        False,
        True,
    ]


def test_a_terminal_also_gets_progress_and_queues(tmp_path, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(screen, "_LONGEST_SHOWN_STEP_S", 0)
    shown = demo(tmp_path)
    assert shown.exit_code == 0
    for text in ("step 2 of 3", "incast 8 hosts > h", "deepest queues", "━"):
        assert text in shown.output


@pytest.mark.parametrize("arguments", [("--target", "simm"), ("--seed", "-1")])
def test_a_bad_option_is_refused_before_anything_is_shown(tmp_path, arguments):
    shown = demo(tmp_path, *arguments)
    assert arguments[1] in str(shown.exception)
    assert shown.output == ""
