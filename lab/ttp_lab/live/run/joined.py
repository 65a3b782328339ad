"""Workloads on a fabric that somebody else brought up."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ttp_controller.config import Options
from ttp_input.errors import InputError
from ttp_lab.faults import REPAIRS
from ttp_lab.flows import Flows, Ints
from ttp_lab.live.controller import control
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.run import measure
from ttp_lab.results.measurements import Observer
from ttp_lab.results.observed import observed
from ttp_lab.results.result import Result
from ttp_lab.scenario import controller_config
from ttp_lab.scenario.model import Scenario, check_length
from ttp_lab.scenario.prepare import prepare_described, prepare_idle, read_workload


def prepare(fabric: Running, workload: str, options: Mapping[str, object]) -> Scenario:
    """The fabric's topology and target hold, whatever a scenario file says."""
    scenario = prepare_described(read_workload(workload), dict(**options, **_fixed(fabric)))
    _check_payload(fabric, scenario)
    _check_tenants(fabric, scenario.flows)
    return replace(scenario, settings={**scenario.settings, "topology": fabric.layout.topology.name})


def prepare_settings(fabric: Running, options: Mapping[str, object]) -> Scenario:
    """For a program that brings its own traffic. It has the routing that the fabric has now."""
    scenario = prepare_idle(None, "", dict(**options, **_fixed(fabric)), lambda topology, _: topology)
    _check_payload(fabric, scenario)
    routing = control.progress(fabric.layout.claim).routing or fabric.control_plans[0].options.routing
    payload_bytes = scenario.payload_bytes if "payload" in options else fabric.layout.topology.payload_bytes
    return replace(scenario, routing=routing, payload_bytes=payload_bytes)


def _fixed(fabric: Running) -> dict[str, object]:
    layout = fabric.layout
    return {"topology": layout.topology, "target": layout.target, "counting": layout.counting}


def _check_payload(fabric: Running, scenario: Scenario) -> None:
    layout = fabric.layout
    if scenario.payload_bytes > layout.topology.payload_bytes:
        raise InputError(
            f"this fabric carries payloads of up to {layout.topology.payload_bytes} bytes; start it with "
            f"`ttpfabric up --payload {scenario.payload_bytes}`"
        )


def run(fabric: Running, scenario: Scenario, observer: Observer) -> Result:
    """What the scenario breaks for a while is mended by the end, even if that comes first."""
    check_length(scenario)
    measure.check(scenario)
    scenario = replace(scenario, routing=control.progress(fabric.layout.claim).routing or "unknown")
    try:
        return observed(
            scenario,
            observer,
            lambda each: asyncio.run(measure.measure(fabric, scenario, each, time.monotonic())),
        )
    finally:
        for repair in [fault for fault in scenario.faults if fault.kind in REPAIRS]:
            fabric.apply(repair)


def ignored(fabric: Running, scenario: Scenario) -> list[str]:
    """A note if the scenario asks for what only `ttpfabric up` can set, and the fabric has not."""
    wanted, own = controller_config.options(scenario), fabric.control_plans[0].options
    names = [
        name
        for name in ("routing", "tenants", *scenario.controller)
        if getattr(wanted, name) not in (getattr(own, name), getattr(Options(), name))
    ]
    return [f"the fabric keeps its own {' and '.join(names)}; give the file to `ttpfabric up`"] * bool(names)


def tenants_of_hosts(fabric: Running) -> Ints:
    """A number for each host. Only hosts with the same can reach each other."""
    topology, tenants = fabric.layout.topology, fabric.control_plans[0].options.tenants
    tenant_of = np.zeros(topology.host_count, int)
    for number, tenant in enumerate(tenants, 1):
        tenant_of[[topology.host(topology.ports[leaf][port].peer) for leaf, port in tenant.ports]] = number
    return tenant_of


def _check_tenants(fabric: Running, flows: Flows) -> None:
    tenant_of = tenants_of_hosts(fabric)
    for flow in np.flatnonzero(tenant_of[flows.src] != tenant_of[flows.dst]):
        raise InputError(
            f"h{flows.src[flow]} sends to h{flows.dst[flow]}, in another of this fabric's tenants; name the "
            "hosts of one, as in `--set hosts=h0-h3`"
        )
