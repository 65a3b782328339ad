"""Flows and cables over time."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.scenario.command import read_csv, ttpfabric
from ttp_lab import api

SCENARIO = """topology = "leaf-spine:leaves=1,spines=1,hosts=3"
flows = [
    { name = "early", src = "h0", dst = "h2", size = "8MB" },
    { name = "=late", src = "h1", dst = "h2", size = "2MB", start = "200us" },
]
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path / "s.toml"


def mean(table, column, from_s, to_s, rows=slice(None)):
    chosen = (from_s < table["time_s"][rows]) & (table["time_s"][rows] < to_s)
    return table[column][rows][chosen].mean()


def test_a_flow_that_joins_shows_in_the_others_rate_window_round_trip_and_queue(scenario):
    result = api.run(scenario, watch="early,h2-leaf0", watch_interval="5us")
    flow, cable, alone, shared = (
        result.flow_series(),
        result.cable_series(),
        (50e-6, 190e-6),
        (300e-6, 450e-6),
    )
    assert set(flow["name"]) == {"early"}
    assert mean(flow, "rate_bps", *alone) == pytest.approx(100e9 * 1024 / 1116, rel=0.01)
    assert mean(flow, "rate_bps", *shared) == pytest.approx(46e9, rel=0.15)
    assert mean(flow, "window_frames", *shared) < 0.9 * mean(flow, "window_frames", *alone)
    assert (
        mean(flow, "round_trip_s", *shared)
        > mean(flow, "round_trip_s", *alone)
        == pytest.approx(4.2e-6, rel=0.02)
    )
    down = cable["from"] == "leaf0"
    assert mean(cable, "queue_frames", *alone, down) <= 1 < mean(cable, "queue_frames", *shared, down)
    assert mean(cable, "load", *alone, down) == pytest.approx(1092 / 1116, rel=0.01)
    assert result.steps == api.run(scenario).steps


def test_each_steps_rates_add_up_to_its_bytes(scenario):
    result = api.run(scenario, watch=["h0-h2"], steps=2)
    flow = result.flow_series()
    for step, began_s in enumerate(result.spans_s[0]):
        own = flow["step"] == step
        assert flow["rate_bps"][own] @ np.diff(flow["time_s"][own], prepend=began_s) == pytest.approx(64e6)


def test_series_are_saved_and_leave_with_their_run_but_a_users_file_stays(scenario, tmp_path, capsys):
    out = tmp_path / "out"
    assert ttpfabric(capsys, "run", scenario, "--watch", "flow", "--out", out).status == 0
    assert {row["name"] for row in read_csv(out / "flow_series.csv")} == {"early", "'=late"}
    assert [row["name"] for row in read_csv(out / "flows.csv")] == ["early", "'=late"]
    (out / "cable_series.csv").write_text("mine")
    assert ttpfabric(capsys, "run", scenario, "--watch", "h0-leaf0", "--out", out).status == 2
    assert ttpfabric(capsys, "run", scenario, "--out", out).status == 0
    assert [path.name for path in out.glob("*series*")] == ["cable_series.csv"]


def test_watching_without_a_folder_says_that_nothing_is_kept(scenario, tmp_path, capsys):
    watching = "run", scenario, "--watch", "early"
    assert "only with --out" in ttpfabric(capsys, *watching).err
    assert "only with --out" not in ttpfabric(capsys, *watching, "--out", tmp_path / "out").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"watch": "erly"}, "did you mean 'early'"),
        ({"watch": "h2-h0"}, "no flow goes from h2 to h0"),
        ({"watch": "h0-spine0"}, "no cable joins"),
        ({"watch": "early", "watch_interval": "1ps"}, "the limit is 5,000,000"),
    ],
)
def test_what_cannot_be_watched_is_refused(scenario, options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.prepare(scenario, **options)


def test_the_manuals_observer_finds_the_incasts_queue(capsys):
    page = (Path(__file__).parents[2] / "docs" / "reference" / "results.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page.partition("### Observers")[2], re.S)[1], {})
    assert 50 < int(capsys.readouterr().out) <= 512
