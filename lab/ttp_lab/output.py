"""The files that a run leaves in its folder."""

from dataclasses import replace
from pathlib import Path

from ttp_lab import targets
from ttp_lab.dashboard.page import write_replay
from ttp_lab.dashboard.recorder import Recorder
from ttp_lab.dashboard.replay import Replay
from ttp_lab.measurements import Event, Observer
from ttp_lab.recording import QueueRecorder, Several
from ttp_lab.result import Result
from ttp_lab.scenario import Scenario
from ttp_lab.tables import write_columns_csv, write_csv, write_json
from ttp_topologies.errors import InputError


def make_folder(folder: Path) -> None:
    """Call this before running anything, so that no run is lost for want of a place to put it."""
    probe = folder / ".writable"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write results there: {error.strerror}", folder) from None


def run_into(folder: Path | None, scenario: Scenario, observer: Observer) -> Result:
    """Run the scenario, and write its files if there is a folder."""
    if folder is None:
        return targets.run(scenario, observer)
    make_folder(folder)
    captures = tuple((cable, folder / path) for cable, path in scenario.captures)
    scenario = replace(scenario, captures=captures)
    recorder = Recorder(scenario)
    queues = QueueRecorder(scenario, recorder.interval_s)  # which keeps the cost of sampling small
    result = targets.run(scenario, Several([observer, queues, recorder]))
    whole = result.contents()
    write_json(folder / "result.json", whole)
    for table in ("steps", "labels"):
        write_csv(folder / f"{table}.csv", whole[table])
    write_columns_csv(folder / "flows.csv", whole["flows"])
    write_csv(folder / "events.csv", result.event_table(), Event._fields)
    write_csv(folder / "queues.csv", queues.rows)
    write_replay(folder, [Replay(recorder, result).to_json(Path(scenario.routing).name)])
    return result
