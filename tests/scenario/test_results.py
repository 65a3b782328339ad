"""Scoring measurements, the spread over seeds, and the files that results go to."""

import csv
import json

import numpy as np
import pytest

from ttp_input.errors import InputError
from ttp_lab.cli.options import varied
from ttp_lab.flows import Flows
from ttp_lab.results.measurements import FrameCounts, Measurements
from ttp_lab.results.result import Result
from ttp_lab.results.tables import ROWS_AT_ONCE, records, write_columns_csv, write_csv, write_json
from ttp_lab.runner import grid
from ttp_lab.scenario.model import Scenario
from ttp_topologies.clos import fat_tree

FLOWS = Flows.joined([Flows.of([4, 5], 0, 1000, label="a"), Flows.of(6, 1, 500, label="b")])


def scored(end_s, delivered_bytes=(1000, 1000, 500)):
    measured = Measurements(
        start_s=np.array([[1.0, 1.0, 2.0]]),
        end_s=np.array([end_s]),
        delivered_bytes=np.array([delivered_bytes]),
        longest_stall_s=np.array([[0.1, 0.3, 0.2]]),
        frames=FrameCounts(delivered=np.int64(3)),
        moves=0,
        setup_wall_s=0.0,
        run_wall_s=0.0,
    )
    return Result(Scenario(fat_tree(4), FLOWS), measured)


def test_a_step_runs_from_its_first_start_to_its_last_end_and_labels_are_scored_apart():
    result = scored([2.0, 5.0, 7.0])
    score = result.labels()["a"]
    assert (result.steps[0].completion_s, result.errors) == (6, [])
    assert (score.flows, score.goodput_bps, score.total_goodput_bps) == (2, (8000 + 2000) / 2, 4000)
    assert score.fairness == pytest.approx(10**2 / (2 * (8**2 + 2**2)))
    assert score.longest_stall_s == 0.3
    assert result.labels()["b"].mean_slowdown == pytest.approx(5 / result.scenario.ideal.alone_s[2])


def test_a_flow_that_did_not_finish_is_an_error_and_null_in_the_json():
    whole = json.loads(json.dumps(scored([2.0, np.nan, 7.0], (1000, 10, 500)).to_json(), allow_nan=False))
    assert whole["errors"] == ["1 of 3 flows did not finish"]
    assert whole["steps"][0]["completion_s"] is None
    assert [flow["end_s"] for flow in whole["flows"]] == [2, None, 7]
    assert [label["goodput_bps"] for label in whole["labels"]] == [None, 800]


def test_a_flow_that_ended_short_of_its_bytes_is_an_error():
    assert scored([2.0, 5.0, 7.0], (1000, 999, 500)).errors == ["1 of 3 flows did not finish"]


def test_the_spread_never_averages_only_the_runs_that_finished():
    runs = [("x", 1.0, ""), ("x", 3.0, ""), ("y", 1.0, ""), ("y", None, "stuck")]
    good, bad = grid.spread([{"cc": cc, "seed": 1, "t": t, "error": error} for cc, t, error in runs], ["cc"])
    assert (good["t"], good["t_min"], good["t_max"], good["t_sd"]) == (2, 1, 3, pytest.approx(2**0.5))
    assert (bad["t"], bad["failed"], bad["runs"]) == (None, 1, 2)


def test_a_spreadsheet_takes_names_as_text_and_numbers_as_numbers(tmp_path):
    names = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", 'a,"b"\nc']
    write_csv(tmp_path / "t.csv", [{"=name": name, "n": -1.5} for name in names])
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n"]
    assert rows == [[f"'{name}", "-1.5"] for name in names[:-1]] + [[names[-1], "-1.5"]]


@pytest.mark.parametrize("count", [1, ROWS_AT_ONCE, ROWS_AT_ONCE + 1])
def test_columns_are_written_as_their_rows_would_be(tmp_path, count):
    columns = {
        "name": np.resize(np.array(['=a, "b"', "%s\u00e9\n"], dtype=object), count),
        "time_s": np.resize([1e-7, np.nan, np.inf, 0.1], count),
        "bytes": np.arange(count),
    }
    write_json(tmp_path / "json", {"empty": {}, "flows": columns, "seed": 1})
    expected = json.dumps({"empty": {}, "flows": records(columns), "seed": 1})
    assert (tmp_path / "json").read_text() == expected + "\n"
    write_columns_csv(tmp_path / "columns", columns)
    write_csv(tmp_path / "rows", records(columns))
    assert (tmp_path / "columns").read_bytes() == (tmp_path / "rows").read_bytes()


def test_a_list_of_values_may_hold_specs_with_commas():
    axes = varied(
        ["topology=fat-tree:k=4,rate=10G,fat-tree:k=8", "topology=t.toml"], cc=["ecn, hpcc", "fixed"]
    )
    assert axes == {
        "cc": ["ecn", "hpcc", "fixed"],
        "topology": ["fat-tree:k=4,rate=10G", "fat-tree:k=8", "t.toml"],
    }


@pytest.mark.parametrize(
    ("vary", "seeds", "message"),
    [
        ({"size": ["1KB"]}, [1], "both fixed and varied"),
        ({"cc": "ecn"}, [1], "needs a list"),
        ({"cc": ["ecn", "fixed"]}, range(10**9), "the limit is 100,000"),
    ],
)
def test_a_bad_grid_is_refused(vary, seeds, message):
    with pytest.raises(InputError, match=message):
        grid.points("incast", vary, seeds, {"size": "2KB"})
