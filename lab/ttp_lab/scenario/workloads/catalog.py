"""Every kind of workload by name, with the parameters that it takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.table import Parser, Relative, Table, choice, count, flag, name
from ttp_lab.flows import Flows
from ttp_lab.scenario.formats.detect import read_workload_file
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_lab.scenario.formats.sizes import Sizes, fixed, web_search
from ttp_lab.scenario.workloads import arrivals, collectives, patterns
from ttp_lab.scenario.workloads.stage import Stage
from ttp_topologies.described import expand_names
from ttp_topologies.graph import Topology
from ttpoe.wire import VC_COUNT


class Kind(NamedTuple):
    make: Callable[..., Flows]
    parameters: Mapping[str, Parser | Relative]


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


def _failover(stage: Stage, size: int | None = None) -> Flows:
    return patterns.permutation(stage, size or stage.default_size(8_000_000))


_SIZED: dict[str, Parser] = {"size": units.size_bytes, "hosts": expand_names}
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
    "allreduce": Kind(
        collectives.allreduce,
        _SIZED
        | {"algorithm": choice("algorithm", *collectives.ALGORITHMS), "shuffle": flag, "rendezvous": flag},
    ),
    "allgather": Kind(collectives.allgather, _SIZED | {"shuffle": flag}),
    "alltoall": Kind(collectives.alltoall, _SIZED | {"parallel": count(), "shuffle": flag}),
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
}
#: What every workload takes, and a scenario file's single flows too.
COMMON: dict[str, Parser] = {"start": units.time_ps, "vc": count(0, VC_COUNT - 1), "label": name, "job": name}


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
        parameters = {**KINDS[kind].parameters, **COMMON}
        table.allow(["kind", *parameters])
        return Workload(kind, table.read(parameters) | overrides.read(parameters), table)

    @property
    def parameters(self) -> list[str]:
        return [*KINDS[self.kind].parameters, *COMMON]

    @property
    def least_hosts(self) -> int:
        """How many hosts a default topology needs for this."""
        return int(
            self.values["path"].host_count if "path" in self.values else self.values.get("fan_in", 0) + 1
        )

    def flows(self, topology: Topology, rng: np.random.Generator, has_stop_time: bool) -> Flows:
        own = {key: value for key, value in self.values.items() if key not in COMMON and key != "hosts"}
        with self.table.blamed("hosts"):
            hosts = [topology.host(host) for host in self.values.get("hosts", topology.hosts)]
            if not 2 <= len(hosts) == len(set(hosts)):
                raise InputError("at least two are needed, each named once")
        with self.table.blamed():
            flows = KINDS[self.kind].make(Stage(topology, np.array(hosts), rng, has_stop_time), **own)
        job = self.values.get("job", self.kind)
        if flows.jobs == ("job",) or "job" in self.values:
            flows = replace(
                flows, jobs=(job,) if len(flows.jobs) == 1 else tuple(f"{job}-{j}" for j in flows.jobs)
            )
        if "label" in self.values:
            flows = replace(flows, labels=(self.values["label"],), label=np.zeros_like(flows.label))
        if "vc" in self.values:
            flows = replace(flows, vc=np.full_like(flows.vc, self.values["vc"]))
        return replace(flows, delay_ps=flows.delay_ps + self.values.get("start", 0) * (flows.needs == 0))
