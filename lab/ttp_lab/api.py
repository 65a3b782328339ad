"""Experiments from Python.

result = run("permutation", topology="fat-tree:k=8", steps=3)
pandas.DataFrame(result.flow_table())
"""

from pathlib import Path
from typing import Any

from ttp_input.errors import InputError
from ttp_lab.jobs.builder import Job
from ttp_lab.results.measurements import Observer, Sample
from ttp_lab.results.result import Result
from ttp_lab.runner.grid import compare
from ttp_lab.runner.output import run_into
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.prepare import Source

__all__ = ["InputError", "Job", "Observer", "Result", "Sample", "compare", "prepare", "run"]


def run(
    workload: Source, *, out: str | Path | None = None, observer: Observer | None = None, **options: Any
) -> Result:
    """Do what `ttpfabric run` does. `options` are the settings and parameters that `--set` takes."""
    return run_into(None if out is None else Path(out), prepare(workload, **options), observer or Observer())
