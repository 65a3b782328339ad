"""Random fault schedules in the simulator: no loop, no leak, no wrong byte, no hang, and tables settle.

python -m benchmarks.sim_faults --schedules 1000
"""

import argparse
import random
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttp_lab.faults import Fault, FaultKind
from ttp_lab.flows import PS_PER_S, Flows
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.scenario.fault_schedule import random_faults
from ttp_lab.scenario.model import Scenario, Tenant
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment
from ttp_topologies.graph import host_mac
from ttp_topologies.load import load
from ttpoe.wire import MIN_FRAME_BYTES

SHAPES = ["fat-tree:k=4", "leaf-spine:leaves=4,spines=3,hosts=3", "leaf-spine:leaves=3,spines=2,hosts=4"]
# On the slower cables a step, and so a fault, lasts long enough for the controller to take part.
CABLES = ["rate=100G", "rate=1G,buffer=64", "rate=100M,buffer=32"]
ROUTINGS = ["adaptive", "adaptive", "adaptive", "ecmp", "wcmp", "flowlet"]
#: None is `auto`.
LANES = (None, None, 1, 1, 4)
#: An ACK crosses at most 7 cables to its last leaf, and a probe made of it 6 more each way. A flood that
#: loops goes on for 32.
MOST_HOPS = 7 + 2 * 6
SETTLING_S = 5
STRAY_FRAMES = 60


def draw_scenario(seed: int, lanes: Sequence[int | None] = LANES) -> Scenario:
    """Two tenants, each with a ring of flows, and up to six faults that are all mended."""
    rng = random.Random(seed)
    topology = load(f"{rng.choice(SHAPES)},{rng.choice(CABLES)}", seed)
    hosts = rng.sample(range(topology.host_count), topology.host_count)
    halves = hosts[::2], hosts[1::2]
    flows = Flows.joined([Flows.of(half, half[1:] + half[:1], 150_000) for half in halves])
    tenants = (Tenant("blue", tuple(halves[0])),)
    scenario = Scenario(topology, flows, routing=rng.choice(ROUTINGS), seed=seed, steps=4, tenants=tenants)
    stretch = rng.choice([1, 1, 4, 16])
    faults = random_faults(scenario, rng.randint(1, 6), np.random.default_rng(seed))
    stretched = tuple(replace(fault, at_s=stretch * fault.at_s) for fault in faults)
    return replace(scenario, faults=stretched, lanes=rng.choice(lanes))


def plan_strays(fabric: SimFabric, span_s: float) -> None:
    """Broadcasts, and frames for any host of either tenant or for none."""
    rng, topology = random.Random(fabric.scenario.seed), fabric.topology
    for _ in range(STRAY_FRAMES):
        source = rng.randrange(topology.host_count)
        target = rng.choice([2**48 - 1, host_mac(rng.randrange(topology.host_count + 2))])
        frame = (target.to_bytes(6) + host_mac(source).to_bytes(6) + b"\x88\xb6").ljust(
            MIN_FRAME_BYTES, b"\0"
        )
        at_ps = fabric.network.now_ps + round(rng.uniform(0, span_s) * PS_PER_S)
        fabric.timeline.at_fabric(at_ps, fabric.send, topology.hosts[source], frame)


def unsettled(fabric: SimFabric) -> list[str]:
    """Once all is mended, every cable is in use, and neither this controller nor a new one writes."""
    ports = fabric.controller.view.cabling.ports.values()
    cables = len(fabric.topology.fabric_cables)
    fabric.run_for(SETTLING_S)
    if not fabric.run_until(lambda: sum(port.state == "up" for port in ports) == 2 * cables, 120):
        return ["a mended cable is not used again"]
    fabric.run_for(1)
    problems, plane = [], fabric.planes[0]
    for restart in (False, True):
        writes = plane.writes
        if restart:
            fabric.apply(Fault(FaultKind.CONTROLLER_KILL, 0))
            fabric.apply(Fault(FaultKind.CONTROLLER_START, 0))
        fabric.run_for(SETTLING_S / 2)
        if plane.writes > writes or not fabric.is_settled:
            problems.append(
                f"{'a new' if restart else 'the'} controller makes {plane.writes - writes} more writes"
            )
    return problems


def check(seed: int, lanes: Sequence[int | None] = LANES) -> list[str]:
    """What went wrong under one schedule."""
    scenario = draw_scenario(seed, lanes)
    fabric = SimFabric(scenario)
    experiment = Experiment(fabric, Observer())
    plan_strays(fabric, scenario.steps * (scenario.pause_s + scenario.ideal.step_s))
    experiment.run()
    fabric.run_for(max(fault.at_s for fault in scenario.faults))
    problems = unsettled(fabric)

    dropped = fabric.frame_counts().dropped
    members = [np.array(scenario.tenants[0].hosts)]
    members.append(np.setdiff1d(np.arange(scenario.topology.host_count), members[0]))
    pairs = np.array([(a, b) for tenant in members for a in tenant for b in tenant if a != b])
    result = Result(scenario, experiment.measurements(0, 0))
    traffic = fabric.connect(Flows.of(pairs[:, 0], pairs[:, 1], 100))
    if not fabric.run_step(traffic) or traffic.problems() or fabric.frame_counts().dropped > dropped:
        problems.append("the mended fabric loses frames")
    if (hops := fabric.network.worlds.records["most_hops"].max()) > MOST_HOPS:
        problems.append(f"a frame crossed {hops} cables")
    return result.errors + problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="the first schedule's")
    arguments = parser.parse_args()
    failed = 0
    for seed in range(arguments.seed, arguments.seed + arguments.schedules):
        if problems := check(seed):
            failed += 1
            print(f"seed {seed}: {'; '.join(problems)}", flush=True)
    print(f"{arguments.schedules - failed} of {arguments.schedules} schedules passed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
