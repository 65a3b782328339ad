"""Starting a whole live fabric, as its owner."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from aiohttp.web import RouteDef

from ttp_lab.errors import LiveError
from ttp_lab.faults import Fault, FaultKind, describe_fault
from ttp_lab.live.controller import control, control_plans
from ttp_lab.live.controller.control import ControllerProcess, Progress
from ttp_lab.live.fabric.incast import Incast, Mode
from ttp_lab.live.fabric.injector import Injector
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.network import nodes, wiring
from ttp_lab.live.network.launch import empty_network
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import LiveTarget, Switches
from ttp_lab.live.system.children import START_TIMEOUT_S, Child
from ttp_lab.live.system.state import STAYS_UP_FILE
from ttp_lab.observe import serving
from ttp_lab.observe.injected import Injected
from ttp_lab.observe.outlets import Outlets
from ttp_lab.scenario.controller_config import check_program
from ttp_lab.scenario.model import Scenario

# Once all switches are connected, discovery takes a few round trips.
DISCOVERY_TIMEOUT_S = 60.0
ANNOUNCE_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Owner(Running):
    """A fabric in the process that made it."""

    net: nodes.Network
    switches: Switches
    controller: ControllerProcess
    injector: Injector
    own_incast: Incast

    def routes(self) -> list[RouteDef]:
        """What other processes may ask of it."""
        queries: list[serving.Function] = [self.describe, self.planes, self.pids, self.deaths, self.faults]
        return serving.routes(queries, [self.apply, self.start_counting, self.cable, self.incast])

    def describe(self) -> Running:
        return Running(self.layout, self.control_plans)

    def planes(self) -> Mapping[str, int]:
        return self.layout.topology.plane_of

    def apply(self, fault: Fault) -> Fault:
        return self.injector.apply(fault)

    def start_counting(self) -> None:
        self.injector.busiest.start_counting()

    def cable(self, cable: str, cut: bool) -> dict[str, str]:
        """Cuts or mends a cable, by the name that a controller gives it."""
        topology, kind = self.layout.topology, FaultKind.CABLE_DOWN if cut else FaultKind.CABLE_UP
        # A plane's controller takes each host's port for its first.
        index = topology.cable_named(re.sub(r"^(h\d+):1-", r"\1-", cable))
        return {"text": describe_fault(self.apply(Fault(kind, 0, cable=index)), topology)}

    def incast(self, mode: Mode | None) -> dict[str, str]:
        """Starts or stops the fabric's own incast, or with None only asks after it."""
        if mode:
            self.own_incast.set(mode)
        return self.own_incast.state()

    def pids(self) -> list[int]:
        return [child.pid for child in self.children()]

    def deaths(self) -> list[str]:
        return self.injector.deaths()

    def faults(self) -> Injected:
        return self.injector.injected

    def children(self) -> list[Child]:
        return [*self.switches.children(), *filter(None, [self.controller.child])]


@contextlib.contextmanager
def started(
    scenario: Scenario,
    name: str,
    stage: Callable[[str], None],
    with_controller: bool = True,
    outlets: Outlets | None = None,
    stays_up: bool = False,
) -> Iterator[Owner]:
    """The scenario's fabric, without its flows and faults. With a controller, it is ready to carry them.

    Unless it `stays_up`, other commands join it only by its name.
    """
    topology, target = scenario.topology, cast(LiveTarget, scenario.target)
    wiring.check(topology)
    if with_controller:  # a program that the controller can't use is refused before anything starts
        check_program(scenario)
    with empty_network(target, name) as (claim, net, switches), contextlib.ExitStack() as stack:
        stage("making the Mininet network")
        layout = wiring.build(net, claim, topology, target, scenario.counting)
        plans = control_plans.of_scenario(scenario, lambda switch: layout.switches[switch].address)
        controller = ControllerProcess(claim, control_plans.with_outlets(plans, outlets or Outlets()))
        stack.callback(controller.kill)
        if with_controller:
            controller.start()
        stage("starting the switches")
        switches.start(list(layout.switches.values()))
        injector = Injector(layout, switches, controller)
        owner = Owner(layout, controller.plans, net, switches, controller, injector, Incast(layout))
        stack.callback(owner.incast, "off")
        if with_controller:
            stage("discovering and programming the fabric")
            _discover(owner)
        if stays_up:
            (claim.folder / STAYS_UP_FILE).touch()
        stack.enter_context(serving.in_thread(claim.owner_socket, owner.routes()))
        yield owner


def _discover(owner: Owner) -> None:
    topology = owner.layout.topology
    switches, ends, hosts = len(topology.switches), 2 * len(topology.fabric_cables), topology.host_count
    _await(owner, lambda now: now.switches == switches, START_TIMEOUT_S)
    _await(owner, lambda now: now.ready and now.cable_ends == ends, DISCOVERY_TIMEOUT_S)
    _await(owner, lambda now: now.ready and now.hosts >= hosts, DISCOVERY_TIMEOUT_S, _announce)


def _await(
    owner: Owner,
    reached: Callable[[Progress], bool],
    timeout_s: float,
    prompt: Callable[[Layout], None] = lambda _: None,
) -> None:
    start_s = next_prompt_s = time.monotonic()
    while not reached(now := control.progress(owner.layout.claim)):
        for child in owner.children():
            child.check()
        if time.monotonic() > start_s + timeout_s:
            found = f"{now.switches} switches, {now.cable_ends // 2} cables and {now.hosts} hosts"
            last_words = owner.controller.child.last_words() if owner.controller.child else []
            raise LiveError("\n  ".join([f"in {timeout_s:.0f} s the controller found {found}", *last_words]))
        if time.monotonic() >= next_prompt_s:
            prompt(owner.layout)
            next_prompt_s += ANNOUNCE_INTERVAL_S
        time.sleep(0.03)


def _announce(layout: Layout) -> None:
    for name in layout.topology.hosts:
        for plane in layout.topology.planes:
            layout.end(name, plane).announce()
