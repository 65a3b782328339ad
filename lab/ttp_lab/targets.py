"""The three places where a scenario can run. Each is imported only when it is used."""

from ttp_lab.measurements import Observer
from ttp_lab.result import Result
from ttp_lab.scenario import Scenario
from ttp_lab.workloads.stage import HARDWARE_BPS
from ttp_topologies.graph import Topology

TARGETS = ("sim", "embedded", "bmv2")


def fit(topology: Topology, target: str) -> Topology:
    """The topology with cables that the target can really fill. Slow cables are taken as they are."""
    if target == "sim" or max(cable.rate_bps for cable in topology.cables) < HARDWARE_BPS:
        return topology
    from ttp_lab.live import needs

    needs.require(target)  # before the imports that only Linux has
    from ttp_lab.live import target as live

    return live.fit(topology, target)


def run(scenario: Scenario, observer: Observer | None = None) -> Result:
    if scenario.target == "sim":
        from ttp_lab.sim import target as sim

        return Result(scenario, sim.run(scenario, observer or Observer()))
    from ttp_lab.live import target as live

    return Result(scenario, live.run(scenario, observer or Observer()))
