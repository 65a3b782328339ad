"""Putting a job's ranks on hosts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.table import Parser, choice, count
from ttp_lab.flows import Ints
from ttp_lab.jobs.graph import Graph
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.jobs.program import check_message_count, compiled
from ttp_lab.scenario.workloads.stage import Stage
from ttp_topologies.graph import Topology
from ttpoe.collectives import ALGORITHMS
from ttpoe.wire import DATA_VC

_USUAL_SLOWDOWN = 1.5


def _slowdown(value: object) -> float:
    if not 1 <= (times := units.number(value, "the value")) <= 1000:
        raise InputError("the value is a factor from 1 to 1000, such as 1.5")
    return times


#: What every job takes.
PARAMETERS: dict[str, Parser] = {
    "iterations": count(1, 100_000),
    "placement": choice("placement", "packed", "scattered"),
    "jitter": units.share,
    "stragglers": count(0),
    "straggler_slowdown": _slowdown,
    "algorithm": choice("algorithm", *dict.fromkeys(name for names in ALGORITHMS.values() for name in names)),
}


def free_hosts(topology: Topology, taken: set[int]) -> Ints:
    """In order, but those of servers that are wholly free come first."""
    servers, is_taken = np.array(topology.server_of), np.isin(np.arange(topology.host_count), list(taken))
    free = np.flatnonzero(~is_taken)
    return free[np.argsort(np.isin(servers[free], servers[is_taken]), kind="stable")]


def place(graph: Graph, stage: Stage, name: str, values: Mapping[str, Any]) -> PlacedJob:
    stage.require(graph.ranks)
    hosts, servers = stage.hosts, np.array(stage.topology.server_of)
    if values.get("placement") == "scattered":
        hosts = hosts[np.argsort(stage.rng.permutation(len(servers))[servers[hosts]], kind="stable")]
    hosts = hosts[: graph.ranks]
    if (stragglers := values.get("stragglers", 0)) > graph.ranks:
        raise InputError(f"the job has only {graph.ranks} ranks, so it can't have {stragglers} stragglers")
    slowdown = np.ones(graph.ranks)
    slowdown[stage.rng.permutation(graph.ranks)[:stragglers]] = values.get(
        "straggler_slowdown", _USUAL_SLOWDOWN
    )
    job = PlacedJob(
        name,
        compiled(replace(graph, algorithm=values.get("algorithm", graph.algorithm)), servers[hosts]),
        hosts,
        iterations=values.get("iterations", 1),
        start_ps=values.get("start", 0),
        vc=values.get("vc", DATA_VC),
        jitter=values.get("jitter", 0.0),
        slowdown=tuple(slowdown.tolist()) if stragglers else (),
        seed=int(stage.rng.integers(2**63)),
    )
    check_message_count(job.messages * job.iterations)
    return job
