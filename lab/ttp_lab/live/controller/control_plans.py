"""What the controllers are told: of a fabric of ours, or of the user's own switches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ttp_input.errors import InputError, shown
from ttp_lab.live.controller.control import ControlPlan
from ttp_lab.observe.outlets import Outlets
from ttp_lab.scenario import controller_config
from ttp_lab.scenario.model import Scenario

FIRST_GRPC_PORT = 9559
LAST_PORT = 65535
DEFAULT_ADDRESS = "127.0.0.1:{port}"


def of_scenario(scenario: Scenario, address_of: Callable[[str], str]) -> list[ControlPlan]:
    """One for each plane."""
    topology, program = scenario.topology, Path(scenario.program).absolute() if scenario.program else None
    return [
        ControlPlan(
            controller_config.switch_specs(topology, address_of, plane),
            controller_config.options(scenario, plane),
            program,
        )
        for plane in topology.planes
    ]


def of_own_switches(scenario: Scenario, pattern: str | None) -> list[ControlPlan]:
    """The cables are still discovered. The topology's serve to report those that are miswired."""
    topology, pattern = scenario.topology, pattern or DEFAULT_ADDRESS
    addresses = {name: _address(pattern, name, index) for index, name in enumerate(topology.switches)}
    if len(set(addresses.values())) < len(addresses):
        raise InputError(f"{shown(pattern)} gives two switches one address; use {{name}}, {{id}} or {{port}}")
    cables = [topology.cables[index] for index in topology.fabric_cables]
    plans = []
    for plane, plan in enumerate(of_scenario(scenario, addresses.__getitem__), 1):
        wiring = {(c.a, c.a_port): (c.b, c.b_port) for c in cables if topology.plane_of[c.a] == plane}
        plans.append(replace(plan, options=replace(plan.options, wiring=wiring)))
    return plans


def changed(plan: ControlPlan, routing: str | None, program: Path | None) -> ControlPlan:
    options = replace(plan.options, routing=routing or plan.options.routing)
    return replace(plan, options=options, program=program or plan.program)


def with_outlets(plans: Sequence[ControlPlan], outlets: Outlets) -> list[ControlPlan]:
    """Each plane's dashboard takes the port after that of the plane before."""

    def shifted(by: int) -> Outlets:
        places = [place._replace(port=place.port and place.port + by) for place in outlets.dashboard]
        if any(place.port > LAST_PORT for place in places):
            raise InputError(f"the dashboards of {len(plans)} planes need as many ports, up to {LAST_PORT}")
        return replace(outlets, dashboard=tuple(places))

    return [replace(plan, outlets=shifted(index)) for index, plan in enumerate(plans)]


def _address(pattern: str, name: str, index: int) -> str:
    try:
        return pattern.format(name=name, id=index + 1, port=FIRST_GRPC_PORT + index)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{shown(pattern)} may hold only {{name}}, {{id}} and {{port}}") from None
