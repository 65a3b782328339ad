"""The three places where a scenario can run. Each is imported only when it is used."""

from functools import partial
from typing import Any

from ttp_lab.results.measurements import Observer
from ttp_lab.results.observed import observed
from ttp_lab.results.result import Result
from ttp_lab.scenario.model import Scenario, check_length
from ttp_lab.scenario.prepare import Source, prepare_described, prepare_idle, read_workload
from ttp_lab.scenario.workloads.stage import HARDWARE_BPS
from ttp_topologies.graph import Topology


def fit(topology: Topology, target: str) -> Topology:
    """The topology with cables that the target can really fill. Slow cables are taken as they are."""
    if target == "sim" or max(cable.rate_bps for cable in topology.cables) < HARDWARE_BPS:
        return topology
    from ttp_lab.live.system import needs

    needs.require(target)  # before the imports that only Linux has
    from ttp_lab.live.run import target as live

    return live.fit(topology, target)


def prepare(workload: Source, **options: Any) -> Scenario:
    """Work out a scenario without running it. Cables for a live target are calibrated first.

    `workload` is a built-in name, with `:key=value,...` if wanted; a file; a `Job`; or a list of jobs and
    built-in names. `options` are a scenario file's
    settings and the workload's parameters, and override the file. None means not given.
    """
    return prepare_described(read_workload(workload), options, fit)


def prepare_fabric(path: str | None, usual_target: str, **options: Any) -> Scenario:
    """A scenario without traffic, with cables that its target can fill."""
    return prepare_idle(path, usual_target, options, fit)


def run(scenario: Scenario, observer: Observer | None = None) -> Result:
    check_length(scenario)
    if scenario.target == "sim":
        from ttp_lab.sim import target as sim

        return observed(scenario, observer or Observer(), partial(sim.run, scenario))
    from ttp_lab.live.run import target as live

    return observed(scenario, observer or Observer(), partial(live.run, scenario))
