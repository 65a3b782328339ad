"""Running scenarios so that they leave their files in a folder: all of them, or none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ttp_lab.dashboard.page import write_replay
from ttp_lab.dashboard.recorder import Recorder
from ttp_lab.dashboard.replay import Replay
from ttp_lab.results.measurements import Event, Observer
from ttp_lab.results.recording import QueueRecorder, Several
from ttp_lab.results.result import Result
from ttp_lab.results.tables import write_columns_csv, write_csv, write_json
from ttp_lab.runner import earlier, targets
from ttp_lab.runner.staging import Draft, drafting
from ttp_lab.scenario.model import Scenario


@contextmanager
def results_in(folder: Path, names: Sequence[str], run_folders: Sequence[str] = ()) -> Iterator[Draft]:
    """A draft of these files and folders of runs, which replace an earlier command's results on leaving."""
    with drafting(folder, partial(earlier.earlier_results, run_folders=run_folders)) as draft:
        earlier.check_free(folder, names, run_folders)
        yield draft


def run_into(folder: Path | None, scenario: Scenario, observer: Observer) -> Result:
    """Run the scenario, and write its files if there is a folder. The result's errors tell of a failure."""
    if folder is not None:
        with results_in(folder, [*earlier.RUN_FILES, *_further_files(scenario)]) as draft:
            result = run_drafted(draft, "", scenario, observer)
    elif scenario.captures:
        with drafting(Path.cwd(), lambda _: ()) as draft:
            result = _run_capturing(draft, "", scenario, observer)
    else:
        return targets.run(scenario, observer)
    if draft.has_failed:
        return replace(
            result, measured=replace(result.measured, errors=[*result.measured.errors, *draft.errors])
        )
    return result


def run_drafted(draft: Draft, name: str, scenario: Scenario, observer: Observer) -> Result:
    """Run the scenario, and write its files to the draft's subfolder of that name."""
    draft.write(partial((draft.path / name).mkdir, exist_ok=True))
    recorder = Recorder(scenario)
    queues = QueueRecorder(scenario, recorder.interval_s)  # which keeps the cost of sampling small
    result = _run_capturing(draft, name, scenario, Several([observer, queues, recorder]))
    draft.write(_write_files, draft.path / name, result, recorder, queues)
    return result


def _run_capturing(draft: Draft, name: str, scenario: Scenario, observer: Observer) -> Result:
    if not scenario.captures:
        return targets.run(scenario, observer)

    def capturing_to(folder: Path) -> Scenario:
        wanted = () if draft.has_failed else scenario.captures
        return replace(scenario, captures=tuple((cable, folder / name / path) for cable, path in wanted))

    measured = targets.run(capturing_to(draft.path), observer).measured
    if measured.capture_failure:
        draft.fail(measured.capture_failure)
    return Result(capturing_to(draft.folder), measured)


def _further_files(scenario: Scenario) -> dict[str, Callable[[Path, Result], None]]:
    """Those of `earlier.FURTHER_FILES` that it leaves, each with what writes it."""
    files: dict[str, Callable[[Path, Result], None]] = {}
    if scenario.jobs:
        files["jobs.csv"] = lambda path, result: write_csv(path, result.job_table())
        files["timeline.csv"] = _write_timelines
    if scenario.watched_flows:
        files["flow_series.csv"] = lambda path, result: write_columns_csv(path, result.flow_series())
    if scenario.watched_cables:
        files["cable_series.csv"] = lambda path, result: write_columns_csv(path, result.cable_series())
    return files


def _write_timelines(path: Path, result: Result) -> None:
    """Each job's last iteration."""
    tables = [result.timeline(job.name) for job in result.scenario.jobs if result.measured.turns]
    columns = {key: np.concatenate([table[key] for table in tables]) for key in (tables[0] if tables else ())}
    write_columns_csv(path, columns)


def _write_files(folder: Path, result: Result, recorder: Recorder, queues: QueueRecorder) -> None:
    whole = result.contents()
    further = _further_files(result.scenario)
    write_json(folder / "result.json", whole | ({"further_files": list(further)} if further else {}))
    for name, write in further.items():
        write(folder / name, result)
    for table in ("steps", "labels"):
        write_csv(folder / f"{table}.csv", whole[table])
    write_columns_csv(folder / "flows.csv", whole["flows"])
    write_csv(folder / "events.csv", result.event_table(), Event._fields)
    write_csv(folder / "queues.csv", queues.rows)
    write_replay(folder, [Replay(recorder, result).to_json(Path(result.scenario.routing).name)])
