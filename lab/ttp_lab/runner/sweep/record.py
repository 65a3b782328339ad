"""What a sweep keeps of one run, and the name that it keeps it under."""

import hashlib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ttp_input.parameters import Spec
from ttp_lab.results.recording import QueueRecorder
from ttp_lab.results.result import Result, provenance
from ttp_lab.results.tables import json_value
from ttp_lab.runner import targets
from ttp_lab.runner.grid import figures_of
from ttp_lab.scenario.model import Scenario

Record = dict[str, Any]

#: The points of a CDF.
SHARES = np.array([*np.arange(100) / 100, 0.995, 0.999, 1])


def portable(scenario: Scenario) -> Scenario:
    """The same with absolute paths, since a cluster's workers start in folders of their own."""
    routing, cc = (
        str(spec._replace(name=str(Path(spec.name).resolve())) if spec.is_file else spec)
        for spec in map(Spec.of, (scenario.routing, scenario.cc))
    )
    program = scenario.program and str(Path(scenario.program).resolve())
    return replace(scenario, routing=routing, cc=cc, program=program)


def fingerprint(scenario: Scenario) -> str:
    """Differs if anything that decides the result does, the contents of the user's files included."""
    digest = hashlib.sha256()
    source = provenance(scenario)
    code = [
        Path(each.name).read_bytes() for each in map(Spec.of, (scenario.routing, scenario.cc)) if each.is_file
    ]
    parts = [source["version"], source["p4_hash"], code, scenario.topology.cables]
    wholes: list[tuple[Any, tuple[str, ...]]] = [(scenario.flows, ("notes", "names"))]
    wholes += [(scenario, ("topology", "flows", "settings", "jobs"))]
    for job in scenario.jobs:
        wholes += [(job, ("program",)), (job.program.graph, ("notes", "paths"))]
    parts += [scenario.topology.servers, scenario.topology.scale_up] * bool(scenario.topology.servers)
    for whole, skipped in wholes:
        parts += [getattr(whole, field.name) for field in fields(whole) if field.name not in skipped]
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:20]


def simulate(scenario: Scenario, expected_fingerprint: str) -> Record:
    """Runs on a worker."""
    if fingerprint(scenario) != expected_fingerprint:
        raise RuntimeError(
            "the worker has another ttpfabric, P4 program or policy file than the sweep began with"
        )
    queues = QueueRecorder(scenario)
    result = targets.run(scenario, queues)
    record = {
        "row": {"seed": scenario.seed, **figures_of(result)},
        "steps": result.step_table(),
        "labels": result.label_table(),
        "jobs": result.job_list(),
        "slowdown_by_size": slowdown_by_size(result),
        "quantiles": quantiles(result),
        "queues": queues.rows,
        "notes": result.notes,
        **result.provenance(),
    }
    return dict(json_value(record))


def gist(record: Record) -> Record:
    """What the tables and plots need. A sweep holds this of every run, so it must not grow with the steps."""
    last = [row for row in record["queues"] if row["step"] == record["queues"][-1]["step"]]
    queue = np.array([(row["time_s"] - last[0]["time_s"], row["deepest_queue_frames"]) for row in last])
    kept = {key: record[key] for key in ("row", "slowdown_by_size", "version", "p4_hash", "settings")}
    curves = {key: np.array(values, np.float32) for key, values in record.get("quantiles", {}).items()}
    return kept | {"deepest_queue": queue.reshape(-1, 2), "quantiles": curves}


def quantiles(result: Result) -> dict[str, Any]:
    """Of the last step's flows that ended, at each of the `SHARES`."""
    columns = {"time_s": result.flow_time_s[-1], "slowdown": result.slowdown[-1]}
    ended = {key: values[np.isfinite(values)] for key, values in columns.items()}
    return {key: np.quantile(values, SHARES) for key, values in ended.items() if len(values)}


def slowdown_by_size(result: Result) -> list[dict[str, Any]]:
    """The last step's flows in groups whose sizes are within a factor of two."""
    size_bytes, slowdown = result.scenario.flows.size_bytes, result.slowdown[-1]
    bound_bytes = 2 ** np.ceil(np.log2(size_bytes)).astype(np.int64)
    groups = {bound: slowdown[bound_bytes == bound] for bound in np.unique(bound_bytes).tolist()}
    return [
        {"up_to_bytes": bound, "flows": len(group), "p50": np.median(group), "p99": np.percentile(group, 99)}
        for bound, group in groups.items()
    ]
