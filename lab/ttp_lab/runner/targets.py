"""The three places where a scenario can run. Each is imported only when it is used."""

from ttp_input.errors import InputError
from ttp_input.units import format_size
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.scenario.model import Scenario
from ttp_lab.scenario.workloads.stage import HARDWARE_BPS
from ttp_topologies.graph import Topology

TARGETS = ("sim", "embedded", "bmv2")
#: A step with more than these needs `until`. `sim` carries under a million frames a second on most fabrics.
LONG_STEP_FRAMES, LONG_STEP_S = 900_000_000, 3600


def fit(topology: Topology, target: str) -> Topology:
    """The topology with cables that the target can really fill. Slow cables are taken as they are."""
    if target == "sim" or max(cable.rate_bps for cable in topology.cables) < HARDWARE_BPS:
        return topology
    from ttp_lab.live.system import needs

    needs.require(target)  # before the imports that only Linux has
    from ttp_lab.live.run import target as live

    return live.fit(topology, target)


def check_length(scenario: Scenario) -> None:
    """Ask for a stop time now, rather than leave the user waiting for hours."""
    size_bytes = scenario.flows.size_bytes.sum(dtype=float)
    if scenario.until_s is not None:
        return
    if size_bytes / scenario.payload_bytes > LONG_STEP_FRAMES:
        cause = f"a step sends {format_size(size_bytes)} in {size_bytes / scenario.payload_bytes:,.0f} frames"
    elif scenario.target != "sim" and scenario.ideal.step_s > LONG_STEP_S:
        cause = f"a step takes at least {scenario.ideal.step_s / 3600:.1f} hours on these cables"
    else:
        return
    raise InputError(f"{cause}, which could run for hours; say when to stop it with --until TIME")


def run(scenario: Scenario, observer: Observer | None = None) -> Result:
    check_length(scenario)
    if scenario.target == "sim":
        from ttp_lab.sim import target as sim

        return Result(scenario, sim.run(scenario, observer or Observer()))
    from ttp_lab.live.run import target as live

    return Result(scenario, live.run(scenario, observer or Observer()))
