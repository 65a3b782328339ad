"""Every kind of workload by name, with the parameters that it takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.table import Parser, Relative, Table, choice, count, flag, name
from ttp_lab.flows import Flows, Ints
from ttp_lab.jobs.builder import Job
from ttp_lab.jobs.graph import Graph
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.scenario.formats.detect import TraceFile, read_workload_file
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_lab.scenario.formats.sizes import Sizes, fixed, web_search
from ttp_lab.scenario.workloads import arrivals, collectives, patterns, placement, training
from ttp_lab.scenario.workloads.operations import listed_job
from ttp_lab.scenario.workloads.stage import Stage
from ttp_topologies.described import expand_names
from ttp_topologies.graph import MAX_HOSTS, Topology
from ttpoe.collectives import ALGORITHMS
from ttpoe.wire import VC_COUNT


class Kind(NamedTuple):
    """It makes flows or a job's graph. A few collectives can be either."""

    flows: Callable[..., Flows] | None
    parameters: Mapping[str, Parser | Relative]
    graph: Callable[..., Graph] | None = None


def _sizes(value: object, folder: Path) -> Sizes:
    if isinstance(value, Sizes):
        return value
    if str(value).lower() == "web-search":
        return web_search()
    path = folder / str(value)
    if str(value)[:1].isdigit() and not path.exists():
        return fixed(units.size_bytes(value))
    if not isinstance(read := read_workload_file(path), Sizes):
        raise InputError("this is a file of flows, not a distribution of sizes: run it as the workload", path)
    return read


def _flow_file(value: object, folder: Path) -> FlowFile:
    read = value if isinstance(value, FlowFile) else read_workload_file(folder / str(value))
    if isinstance(read, TraceFile):
        raise InputError('this is a trace: give it to a workload of the kind "trace"')
    if not isinstance(read, FlowFile):
        raise InputError("this is a distribution of sizes: give it to a poisson workload as `sizes`")
    return read


def _from_file(
    stage: Stage, path: FlowFile | None = None, start_unit: str | None = None, size_unit: str | None = None
) -> Flows:
    if path is None:
        raise InputError("'path' is missing")
    file = path.read_as(size_unit)
    if not stage.has_stop_time:
        file.require_end()
    return file.on(stage.topology, start_unit)


def _trace_file(value: object, folder: Path) -> TraceFile:
    read = value if isinstance(value, TraceFile) else read_workload_file(folder / str(value))
    if not isinstance(read, TraceFile):
        raise InputError("this is no Chakra, GOAL or SimAI trace")
    return read


def _from_trace(stage: Stage, path: TraceFile | None = None, ranks: int | None = None) -> Graph:
    if path is None:
        raise InputError("'path' is missing")
    if not isinstance(path, Graph):
        return path.graph(ranks or len(stage.hosts))
    if ranks not in (None, path.ranks):
        raise InputError(f"the trace has {path.ranks:,} ranks; only a SimAI file can run on another number")
    return path


def _collective(kind: str, flows: Callable[..., Flows] | None = None, **further: Parser) -> Kind:
    parameters = {"algorithm": choice("algorithm", *ALGORITHMS[kind]), "shuffle": flag, **further}
    return Kind(flows, _SIZED | parameters, partial(collectives.as_job, kind))


def _failover(stage: Stage, size: int | None = None) -> Flows:
    return patterns.permutation(stage, size or stage.default_size(8_000_000))


_SIZED: dict[str, Parser] = {"size": units.size_bytes, "hosts": expand_names}
_RANKS = count(2, MAX_HOSTS)
KINDS = {
    "incast": Kind(
        patterns.incast,
        _SIZED
        | {
            "fan_in": count(),
            "bystanders": count(0),
            "bystander_size": units.size_bytes,
            "requests": count(0),
        },
    ),
    "permutation": Kind(patterns.permutation, _SIZED),
    "failover": Kind(_failover, _SIZED),
    "allreduce": _collective("allreduce", collectives.allreduce, rendezvous=flag),
    "allgather": _collective("allgather", collectives.allgather),
    "alltoall": _collective("alltoall", collectives.alltoall, parallel=count(), skew=training.skew),
    "reducescatter": _collective("reducescatter"),
    "broadcast": _collective("broadcast"),
    "training": Kind(None, {"hosts": expand_names, **training.PARAMETERS}, training.training),
    "kvcache": Kind(
        arrivals.kvcache, _SIZED | {"cache_size": units.size_bytes, "layers": count(), "requests": count()}
    ),
    "poisson": Kind(
        arrivals.poisson,
        {
            "hosts": expand_names,
            "sizes": Relative(_sizes),
            "load": units.share,
            "flows": count(),
            "duration": units.duration_ps,
        },
    ),
    "file": Kind(
        _from_file,
        {
            "path": Relative(_flow_file),
            "start_unit": choice("unit", "ps", "ns", "us", "ms", "s"),
            "size_unit": choice("unit", "bytes", "packets"),
        },
    ),
    "trace": Kind(None, {"hosts": expand_names, "path": Relative(_trace_file), "ranks": _RANKS}, _from_trace),
    "job": Kind(
        None, {"hosts": expand_names, "operations": lambda value: value, "ranks": _RANKS}, listed_job
    ),
}
#: What every workload takes, and a scenario file's single flows too.
COMMON: dict[str, Parser] = {"start": units.time_ps, "vc": count(0, VC_COUNT - 1), "label": name, "job": name}
_SHARED: dict[str, Parser] = COMMON | {"declare": flag, "background": flag}


@dataclass(frozen=True)
class Workload:
    """A kind with its parsed parameters, and the table to blame if they do not fit the topology."""

    kind: str
    values: Mapping[str, Any]
    table: Table

    @staticmethod
    def read(table: Table, overrides: Table) -> "Workload":
        table.require("kind")
        kind = table.get("kind", choice("workload", *KINDS))
        parameters = _parameters(kind)
        table.allow(["kind", *parameters])
        # Given for the whole run, `declare` is the setting, which holds for the jobs that don't say.
        values = table.read(parameters) | overrides.read(
            {k: v for k, v in parameters.items() if k != "declare"}
        )
        if kind == "job" and not isinstance(values.get("operations"), Job):
            values["operations"] = table.tables("operations")
        return Workload(kind, values, table)

    @property
    def parameters(self) -> list[str]:
        return list(_parameters(self.kind))

    @property
    def is_job(self) -> bool:
        """Whether it becomes a graph. A collective does if it asks for what flows can't do."""
        kind, algorithms = KINDS[self.kind], collectives.FLOW_ALGORITHMS.get(self.kind, ())
        if kind.flows is None or kind.graph is None:
            return kind.graph is not None
        has_keys = any(key in self.values for key in ("skew", *placement.PARAMETERS) if key != "algorithm")
        return has_keys or self.values.get("algorithm", algorithms[0]) not in algorithms

    @property
    def least_hosts(self) -> int:
        """How many hosts a default topology needs for this."""
        values = self.values
        if self.kind == "training":
            return training.least_ranks(values)
        if self.kind == "file":
            return int(values["path"].host_count) if "path" in values else 0
        sized = values.get("path", values.get("operations"))
        return int(values.get("ranks") or getattr(sized, "ranks", 0) or values.get("fan_in", 0) + 1)

    def hosts(self, topology: Topology) -> Ints | None:
        """Those that it names."""
        if "hosts" not in self.values:
            return None
        with self.table.blamed("hosts"):
            hosts = [topology.host(host) for host in self.values["hosts"]]
            if not 2 <= len(hosts) == len(set(hosts)):
                raise InputError("at least two are needed, each named once")
        return np.array(hosts)

    def job(self, stage: Stage, name: str) -> PlacedJob:
        make, own = KINDS[self.kind].graph, self._own(*placement.PARAMETERS)
        assert make is not None
        for key in own.keys() & {"rendezvous", "parallel"}:
            raise self.table.error(
                f"{key} doesn't go with this algorithm, with skew, or with a job's parameters", key
            )
        with self.table.blamed():
            return placement.place(make(stage, **own), stage, name, self.values)

    def flows(self, stage: Stage) -> Flows:
        make, own = KINDS[self.kind].flows, self._own(*["algorithm"] * (self.kind != "allreduce"))
        assert make is not None
        with self.table.blamed():
            flows = make(stage, **own)
        job = self.values.get("job", self.kind)
        if flows.jobs == ("job",) or "job" in self.values:
            flows = replace(
                flows, jobs=(job,) if len(flows.jobs) == 1 else tuple(f"{job}-{j}" for j in flows.jobs)
            )
        if "vc" in self.values:
            flows = replace(flows, vc=np.full_like(flows.vc, self.values["vc"]))
        delay_ps = flows.delay_ps + self.values.get("start", 0) * (flows.needs == 0)
        return self.labelled(replace(flows, delay_ps=delay_ps))

    def labelled(self, flows: Flows) -> Flows:
        if "label" not in self.values:
            return flows
        return replace(flows, labels=(self.values["label"],), label=np.zeros_like(flows.label))

    def _own(self, *others: str) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key not in (*_SHARED, "hosts", *others)}


def _parameters(kind: str) -> dict[str, Parser | Relative]:
    return {**(placement.PARAMETERS if KINDS[kind].graph else {}), **KINDS[kind].parameters, **_SHARED}
