"""Starting a whole live fabric, as its owner."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import ttp_p4
from ttp_controller.pipeline import Pipeline
from ttp_lab.errors import LiveError
from ttp_lab.faults import Fault
from ttp_lab.live.controller import control, control_plans
from ttp_lab.live.controller.control import ControllerProcess, Progress
from ttp_lab.live.fabric.incast import Incast, Mode
from ttp_lab.live.fabric.injector import Injector
from ttp_lab.live.fabric.running import STAYS_UP_FILE, Running, owner_socket
from ttp_lab.live.network import nodes, wiring
from ttp_lab.live.network.launch import empty_network
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import LiveTarget, Switches
from ttp_lab.live.system import rpc
from ttp_lab.live.system.children import START_TIMEOUT_S, Child
from ttp_lab.observe.outlets import Outlets
from ttp_lab.scenario.model import Scenario

# Once all switches are connected, discovery takes a few round trips.
DISCOVERY_TIMEOUT_S = 60.0
ANNOUNCE_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Owner:
    """Its methods are also what other processes may ask of the fabric."""

    layout: Layout
    net: nodes.Network
    switches: Switches
    controller: ControllerProcess
    injector: Injector
    own_incast: Incast

    def running(self) -> Running:
        return Running(self.layout, self.controller.plans)

    def apply(self, fault: Fault) -> Fault:
        return self.injector.apply(fault)

    def start_counting(self) -> None:
        self.injector.busiest.start_counting()

    def incast(self, mode: Mode | None) -> dict[str, str]:
        if mode:
            self.own_incast.set(mode)
        return self.own_incast.state()

    def pids(self) -> list[int]:
        return [child.pid for child in self.children()]

    def deaths(self) -> list[str]:
        return self.injector.deaths()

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
        Pipeline(ttp_p4.load(Path(scenario.program) if scenario.program else None))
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
        owner = Owner(
            layout, net, switches, controller, Injector(layout, switches, controller), Incast(layout)
        )
        stack.callback(owner.incast, "off")
        if with_controller:
            stage("discovering and programming the fabric")
            _discover(owner)
        if stays_up:
            (claim.folder / STAYS_UP_FILE).touch()
        stack.enter_context(rpc.serving(owner, owner_socket(claim)))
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
