"""The files that each command leaves in its folder, and how to tell them from the user's own."""

import csv
import json
import mmap
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ttp_input.errors import InputError
from ttp_lab.dashboard.page import REPLAY_FILE, read_replay
from ttp_lab.scenario.prepare import capture_path

RUN_FILES = ("result.json", "steps.csv", "labels.csv", "flows.csv", "events.csv", "queues.csv", REPLAY_FILE)
#: A run leaves these only if it has something to put in them. Its result.json lists which.
FURTHER_FILES = ("jobs.csv", "timeline.csv", "flow_series.csv", "cable_series.csv")
COMPARISON_FILES = ("runs.csv", "summary.csv", REPLAY_FILE)
#: Its runs/ is not among them. That is a store, which later sweeps add to.
SWEEP_FILES = ("runs.csv", "summary.csv", "completion.png", "slowdown.png", "queues.png", "cdf.png")
#: The titles in the demo's replay, and the folders of their runs.
DEMO_RUNS = {
    "ECMP": "ecmp",
    "adaptive routing": "adaptive",
    "one lane (permutation)": "one-lane",
    "lanes (permutation)": "lanes",
}


def run_folder(number: int, title: str) -> str:
    """Of a comparison's run."""
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', title)[:100]}"


def earlier_results(folder: Path, run_folders: Iterable[str] = ()) -> set[Path]:
    """What an earlier `run`, `compare`, `sweep` or `demo` wrote there, or a `run` in these subfolders."""
    found = _of_run(folder) | _of_grid(folder) or _of_demo(folder)
    return found.union(*(_of_run(folder / name) for name in run_folders))


def check_free(folder: Path, names: Iterable[str], run_folders: Iterable[str] = ()) -> None:
    """Refuse, before anything runs, to write over a file of the user's."""
    run_folders = list(run_folders)
    wanted = [folder / name for name in names] + [
        folder / run / name for run in run_folders for name in (*RUN_FILES, *FURTHER_FILES)
    ]
    ours = earlier_results(folder, run_folders)
    for path in wanted:
        if os.path.lexists(path) and path not in ours and not (path.is_file() and path.stat().st_size == 0):
            cause = "this is not one of an earlier run's results; move it away, or choose another folder"
            raise InputError(cause, path)


def _of_run(folder: Path) -> set[Path]:
    try:
        with (
            (folder / "result.json").open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text,
        ):
            # The settings come last, after what may be gigabytes of flows.
            tail = json.loads(b"{" + text[text.rfind(b'"p4_hash":') :])
        further = [name for name in FURTHER_FILES if name in tail.get("further_files", ())]
        cables = tail["settings"].get("capture", [])
        captures = [capture_path(name).name for name in ([cables] if isinstance(cables, str) else cables)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return set()
    return {folder / name for name in (*RUN_FILES, *further, *captures)}


def _of_grid(folder: Path) -> set[Path]:
    try:
        with (folder / "runs.csv").open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
    except (OSError, ValueError, csv.Error):
        return set()
    if {"seed", "error", "p4_hash", "file"} <= set(header):
        has_cdf = "lanes_used" in header  # the first release had neither
        return {folder / name for name in SWEEP_FILES if has_cdf or name != "cdf.png"}
    if not {"seed", "error", "over_ideal", "moves"} <= set(header):
        return set()
    keys = header[: header.index("seed") + 1]
    titles = (" ".join(map("{}={}".format, keys, row)) for row in rows)
    runs = (_of_run(folder / run_folder(number, title)) for number, title in enumerate(titles, 1))
    return {folder / name for name in COMPARISON_FILES}.union(*runs)


def _of_demo(folder: Path) -> set[Path]:
    try:
        titles = [run.get("title") for run in read_replay(folder / REPLAY_FILE)]
    except InputError:
        return set()
    if len(titles) < 2 or titles != list(DEMO_RUNS)[: len(titles)]:  # the first release had two
        return set()
    return {folder / REPLAY_FILE}.union(*(_of_run(folder / DEMO_RUNS[title]) for title in titles))
