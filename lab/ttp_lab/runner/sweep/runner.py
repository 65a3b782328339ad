"""Running the points of a grid that have no result yet, and gathering all results."""

import json
from collections.abc import Generator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from ttp_input.errors import InputError
from ttp_lab.results.tables import write_csv, write_json
from ttp_lab.runner.grid import Point, spread
from ttp_lab.runner.staging import Draft
from ttp_lab.runner.sweep import plots
from ttp_lab.runner.sweep.cluster import connect
from ttp_lab.runner.sweep.record import Record, fingerprint, gist, portable, simulate
from ttp_lab.scenario.model import check_length

Rows = list[dict[str, Any]]

#: Submitted runs hold their scenarios in memory, so only a few more than are running wait their turn.
RUNS_PER_THREAD = 3


class Sweep:
    """Checks every point before anything runs. A result is kept in `folder`/runs under its fingerprint."""

    def __init__(self, points: Sequence[Point], folder: Path) -> None:
        self.points, self._folder = points, folder
        self.notes: list[str] = []
        self._names = [self._checked_name(point) for point in points]
        #: Why results that this sweep holds are not in the folder.
        self.errors: list[str] = []
        self._records = {name: record for name in self._names if (record := self._stored(name))}
        self._crashes: dict[str, str] = {}
        #: Points that come to the same scenario share one run.
        self.pending = {n: p for n, p in zip(self._names, points, strict=True) if n not in self._records}

    def _checked_name(self, point: Point) -> str:
        scenario = portable(point.scenario())
        if scenario.target != "sim":
            raise InputError(
                "a sweep runs only in sim: live runs side by side would slow each other; use compare"
            )
        check_length(scenario)
        if scenario.captures:
            raise InputError("a sweep captures no cables; use run")
        self.notes = list(dict.fromkeys([*self.notes, *scenario.topology.notes, *scenario.flows.notes]))
        return fingerprint(scenario)

    def _path(self, name: str) -> Path:
        return self._folder / "runs" / f"{name}.json"

    def _stored(self, name: str) -> Record | None:
        try:
            return gist(json.loads(self._path(name).read_bytes()))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def run(self, scheduler: str | None = None, workers: int | None = None) -> Generator[Point, None, None]:
        """Yields each point once its result is on disk, or once it has crashed."""
        if not self.pending:
            return
        with connect(scheduler, workers, len(self.pending)) as client:
            waiting, running = iter(self.pending), as_completed(loop=client.loop)
            names: dict[Future[Record], str] = {}
            while True:
                room = RUNS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(names)
                for name in islice(waiting, max(0, room)):
                    future = self._submit(client, name)
                    names[future] = name
                    running.add(future)
                if not names:
                    return
                future = next(running)
                name = names.pop(future)
                self._keep(name, future)
                yield self.pending[name]

    def _submit(self, client: Client, name: str) -> "Future[Record]":
        # Sent as one closure, so that Dask does not take our records apart in search of futures.
        job = partial(simulate, portable(self.pending[name].scenario()), name)
        return client.submit(job, key=f"ttpfabric-{name}-{client.id}")

    def _keep(self, name: str, future: "Future[Record]") -> None:
        """A crash is not stored, so that the next sweep tries that run again."""
        try:
            record = future.result()
        except KilledWorker:
            self._crashes[name] = "every worker that tried this run died"
        except Exception as error:
            self._crashes[name] = f"{type(error).__name__}: {error}"
        else:
            self._records[name] = gist(record)
            try:
                self._path(name).parent.mkdir(exist_ok=True)
                write_json(self._path(name), record)
            except OSError as error:
                cause = f"some runs were not saved in {self._folder}, so the next sweep repeats them"
                self.errors = [f"{cause}: {error.strerror}"]

    def write_tables_and_plots(self, draft: Draft) -> tuple[Rows, Rows]:
        """Gives a row for each point, and one for each combination with the spread over its seeds."""
        keys, rows, sourced, finished = list(self.points[0].varied), [], [], []
        for point, name in zip(self.points, self._names, strict=True):
            record = self._records.get(name, {"row": {"error": self._crashes.get(name)}})
            rows.append(point.row(record["row"]))
            sourced.append(rows[-1] | {key: record.get(key) for key in ("version", "p4_hash")})
            sourced[-1] |= {"settings": json.dumps(record.get("settings")), "file": f"runs/{name}.json"}
            if name in self._records:
                finished.append((" ".join(f"{k}={v}" for k, v in point.varied.items()) or "all", record))
        summary = spread(rows, keys)
        draft.write(write_csv, draft.path / "runs.csv", sourced)
        draft.write(write_csv, draft.path / "summary.csv", summary)
        draft.write(plots.write, draft.path, finished)
        return sourced, summary
