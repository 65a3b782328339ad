"""From what a user asks for to a checked Scenario. The command line, scenario files and Python share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttp_controller.placement.fabric import MAX_CABLES
from ttp_input import units
from ttp_input.errors import InputError, unknown
from ttp_input.table import Table, choice, name, read_toml, split_spec
from ttp_lab.faults import Fault
from ttp_lab.flows import Flows, check_flow_count
from ttp_lab.jobs.builder import Job
from ttp_lab.scenario import settings, shrink
from ttp_lab.scenario.endpoint_config import common_settings
from ttp_lab.scenario.fault_schedule import random_faults, read_fault
from ttp_lab.scenario.formats.detect import read_workload_file
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_lab.scenario.formats.sizes import Sizes
from ttp_lab.scenario.model import Scenario, Tenant
from ttp_lab.scenario.watched import with_watched
from ttp_lab.scenario.workloads.catalog import KINDS, Workload
from ttp_lab.scenario.workloads.together import with_traffic
from ttp_topologies.described import GPUS_A_SERVER, describe, expand_names
from ttp_topologies.distances import Distances
from ttp_topologies.graph import Topology
from ttp_topologies.load import load, named_file

BUILT_IN = tuple(kind for kind in KINDS if kind not in ("file", "trace", "job"))
MAX_TENANTS = 255
_FILE_KEYS = ("version", "workloads", "flows", "faults", "tenants")
_FAILOVER = {"kind": "cable_down", "cable": "busiest", "at": "50%"}
_setting_with_parts = choice("setting with parameters", "cc", "routing", "topology")

#: Gives a topology the cables that a target can fill. Flows and faults are then sized for those.
Fit = Callable[[Topology, str], Topology]
#: A built-in name or a file; or jobs built in Python, with built-in names beside them if wanted.
Source = str | Path | Job | Sequence[Job | str]


class Description(NamedTuple):
    workload: Source
    title: str
    #: The workload as a scenario file would give it.
    file: Table


def prepare_described(
    description: Description, options: Mapping[str, Any], fit: Fit | None = None
) -> Scenario:
    """`options` override the description. Without `fit`, the cables are taken as they are."""
    workload, title, file = description
    options = {key: value for key, value in options.items() if value is not None}
    given, dotted = _parted(options)
    workloads = _workloads(file, given, "faults", "capture")
    values = settings.with_parameters(settings.read(file) | settings.read(given), dotted)
    fields = settings.scenario_fields(values)
    seed = fields.get("seed", Scenario.seed)

    asked = _topology(given if "topology" in given else file, workloads, seed, dotted.get("topology", {}))
    _check_reach(asked)
    topology = _fitted(asked, fields.get("target", Scenario.target), values, fit)
    fields.setdefault("payload_bytes", topology.payload_bytes)
    scenario = Scenario(
        topology,
        Flows.of([], [], []),
        title,
        captures=given.get("capture", lambda names: _captures(names, topology), ()),
        settings={"workload": workload, **options},
        **fields,
    )
    scenario = with_traffic(scenario, file, workloads)
    with file.blamed():
        check_flow_count(scenario.steps * len(scenario.flows))
        scenario = shrink.fitted(scenario, asked.host_rate_bps)
    with (given if "watch" in given else file).blamed():
        scenario = with_watched(scenario) if scenario.watch else scenario
    faults = _faults(scenario, file.tables("faults") + given.tables("faults"), values.get("random_faults", 0))
    if any(part.kind == "failover" for part in workloads):
        faults += read_fault(Table(_FAILOVER), scenario)
    faults.sort(key=lambda fault: (fault.step, fault.at_s))
    tenants = _tenants(file, scenario)
    return replace(scenario, faults=tuple(faults), tenants=tenants) if faults or tenants else scenario


def prepare_idle(path: str | None, usual_target: str, options: Mapping[str, Any], fit: Fit) -> Scenario:
    """The topology, tenants and settings of a scenario file, without its traffic."""
    _, title, file = read_workload(path) if path else Description("", "fabric", Table({}))
    given, dotted = _parted({key: value for key, value in options.items() if value is not None})
    workloads = _workloads(file, given)
    values = settings.read(file)
    if values.get("target", "sim") == "sim":
        values["target"] = usual_target
    values = settings.with_parameters(values | settings.read(given), dotted)
    fields = settings.scenario_fields(values)
    seed = fields.get("seed", Scenario.seed)
    topology = _topology(given if "topology" in given else file, workloads, seed, dotted.get("topology", {}))
    _check_reach(topology)
    scenario = Scenario(topology, Flows.of([], [], []), title, **fields)
    tenants = _tenants(file, scenario)
    return replace(scenario, topology=_fitted(topology, scenario.target, values, fit), tenants=tenants)


def _parted(options: Mapping[str, Any]) -> tuple[Table, dict[str, dict[str, Any]]]:
    """The plain keys; and those such as `topology.spines`, by the setting that they change a part of."""
    dotted: dict[str, dict[str, Any]] = {}
    for key, value in Table(options).values.items():
        if "." in key:
            setting, _, part = key.partition(".")
            dotted.setdefault(_setting_with_parts(setting), {})[part] = value
    return Table({key: value for key, value in options.items() if "." not in key}), dotted


def _workloads(file: Table, given: Table, *further_keys: str) -> list[Workload]:
    """Also refuses unknown keys, since which are known depends on the workloads."""
    file.allow([*_FILE_KEYS, *settings.SCHEMA])
    workloads = [Workload.read(table, given) for table in file.tables("workloads")]
    given.allow([*further_keys, *settings.SCHEMA, *(key for part in workloads for key in part.parameters)])
    return workloads


def _part(workload: Job | str) -> dict[str, Any]:
    """As a table of a scenario file."""
    if isinstance(workload, Job):
        return {**workload.options, "kind": "job", "job": workload.name, "operations": workload}
    kind, values = split_spec(str(workload))
    if kind not in BUILT_IN:
        raise InputError(unknown("workload", kind, BUILT_IN))
    return {**values, "kind": kind}


def read_workload(workload: Source) -> Description:
    if not isinstance(workload, str | Path):
        parts = [_part(each) for each in ([workload] if isinstance(workload, Job) else workload)]
        title = "+".join(part.get("job", part["kind"]) for part in parts)
        return Description(workload, title, Table({"workloads": parts}))
    if (path := named_file(workload, BUILT_IN)) is None:
        part = _part(str(workload))
        return Description(workload, part["kind"], Table({"workloads": [part]}))
    if path.suffix.lower() == ".toml":
        file = read_toml(path)
        if "kind" in file or "cables" in file:
            raise file.error("this is a topology, not a scenario: pass it to --topology", "kind")
        return Description(workload, path.stem, file)
    read = read_workload_file(path)
    kind = "file" if isinstance(read, FlowFile) else "trace"
    part = {"kind": "poisson", "sizes": read} if isinstance(read, Sizes) else {"kind": kind, "path": read}
    return Description(
        workload, path.resolve().name if path.is_dir() else path.stem, Table({"workloads": [part]})
    )


def _topology(table: Table, workloads: Sequence[Workload], seed: int, changes: Mapping[str, Any]) -> Topology:
    value = table.values.get("topology")
    if isinstance(value, Topology):
        if changes:
            raise InputError(f"{value.name} is already built, so its keys can't be changed")
        return value
    if isinstance(value, Mapping):
        return describe(table.table("topology").changed(changes), "the scenario's topology", seed)
    if value is None:
        value = _default_topology(workloads)
    with table.blamed("topology"):
        return load(value if isinstance(value, Path) else str(value), seed, table.folder, changes)


def _default_topology(workloads: Sequence[Workload]) -> str:
    """Jobs that name no hosts each get their own."""
    apart = sum(part.least_hosts for part in workloads if part.is_job and "hosts" not in part.values)
    hosts = max([apart, *(part.least_hosts for part in workloads)])
    if any(part.kind == "training" for part in workloads):
        return f"rail:servers={max(-(-hosts // GPUS_A_SERVER), 2)},gpus={GPUS_A_SERVER},rate=400G"
    return usual_topology(hosts)


def usual_topology(hosts: int) -> str:
    k = 4
    while k**3 // 4 < hosts:
        k += 2
    return f"fat-tree:k={k}"


def _fitted(topology: Topology, target: str, values: Mapping[str, Any], fit: Fit | None) -> Topology:
    """The setting `buffer` comes last, because fitting cables to a live target also sets their buffers."""
    topology = topology.with_room_for(values.get("payload", 0))
    topology = fit(topology, target) if fit else topology
    topology = topology.with_buffer(values["buffer"]) if "buffer" in values else topology
    _check_timers(topology)
    notes = _threshold_notes(topology, *values["ecn_frames"]) if "ecn_frames" in values else ()
    return replace(topology, notes=topology.notes + notes) if notes else topology


def _threshold_notes(topology: Topology, low_frames: int, high_frames: int) -> tuple[str, ...]:
    buffers = {cable.buffer_frames for cable in topology.cables}
    named = f"the ECN thresholds are {low_frames} and {high_frames} frames"
    if low_frames >= max(buffers):
        raise InputError(
            f"ecn_frames: {named}, but no buffer holds more than {max(buffers)}, so no frame would ever be "
            "marked; lower them, or raise the setting `buffer`"
        )
    note = f"{named}, so a buffer of {min(buffers)} drops frames before it marks them all"
    return (note,) * (high_frames > min(buffers))


def _check_reach(topology: Topology) -> None:
    Distances(topology, limit=MAX_CABLES + 1)


def _check_timers(topology: Topology) -> None:
    try:
        common_settings(topology)
    except ValueError as error:
        rate = units.format_rate(min(cable.rate_bps for cable in topology.cables))
        hint = "a rate with no unit is in bits a second, so write 100G for 100 Gb/s"
        raise InputError(f"endpoints can't work on {topology.name} at {rate}: {error}; {hint}") from None


def capture_path(cable_name: str) -> Path:
    return Path(f"{cable_name.lower().replace(':', '_')}.pcap")


def _captures(names: str | Sequence[str], topology: Topology) -> tuple[tuple[int, Path], ...]:
    listed = [names] if isinstance(names, str) else names
    files = {topology.cable_named(name): capture_path(name) for name in listed}
    return tuple(files.items())


def _faults(scenario: Scenario, tables: Sequence[Table], random_count: int) -> list[Fault]:
    faults = [fault for table in tables for fault in read_fault(table, scenario)]
    if random_count:
        stream = np.random.SeedSequence(scenario.seed, spawn_key=(1,))
        faults += random_faults(scenario, random_count, np.random.default_rng(stream))
    return faults


def _tenants(file: Table, scenario: Scenario) -> tuple[Tenant, ...]:
    topology, flows, tables = scenario.topology, scenario.flows, file.tables("tenants")
    if len(tables) > MAX_TENANTS:
        raise file.error(f"there are {len(tables)} tenants; the limit is {MAX_TENANTS}", "tenants")
    tenants: list[Tenant] = []
    tenant_of = np.full(topology.host_count, -1)
    for table in tables:
        table.allow(["name", "hosts", "rate"])
        table.require("name", "hosts")
        members = table.get("hosts", lambda value: sorted(set(map(topology.host, expand_names(value)))))
        rate_bps = -(-table.get("rate", units.rate_bps, 0) // topology.slowed_by)
        tenant = Tenant(table.get("name", name), tuple(members), rate_bps)
        if (tenant_of[members] >= 0).any() or any(tenant.name == other.name for other in tenants):
            raise table.error("an earlier tenant has this name, or one of these hosts")
        tenant_of[members] = len(tenants)
        tenants.append(tenant)
    if (crosses := tenant_of[flows.src] != tenant_of[flows.dst]).any():
        src, dst = flows.src[crosses.argmax()], flows.dst[crosses.argmax()]
        cause = f"h{src} sends to h{dst}, in another tenant; give each workload the `hosts` of one tenant"
        raise file.error(cause, "tenants")
    return tuple(tenants)
