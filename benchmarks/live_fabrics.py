"""Figures of the live targets. Needs root, and an otherwise idle machine.

python benchmarks/live_fabrics.py [TRIAL ...] [--target embedded --target bmv2] [--seeds N]

A figure marked * comes from a run that was limited by the processor, and means little.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_lab.live.controller import control
from ttp_lab.live.fabric.owner import started
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.run import calibration, hosts, joined
from ttp_lab.live.system import needs, processor, state
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.runner import targets
from ttp_topologies.clos import fat_tree
from ttp_topologies.graph import Topology
from ttp_topologies.load import load

K4 = fat_tree(4)
# A step this close to its ideal was limited by its cables.
CABLE_LIMITED = 1.10
RATE_FACTOR = 1.25
IDLE_S = 10.0


def run(workload: str, **options: Any) -> Result:
    return checked(api.run(workload, **options))


def checked(result: Result) -> Result:
    if result.errors:
        raise SystemExit("\n".join(result.errors))
    return result


def star(*results: Result) -> str:
    return "*" if any(result.measured.details.get("processor_limited") for result in results) else ""


def pps(topology: Topology) -> str:
    return f"{topology.host_rate_bps / topology.frame_bits:,.0f} frames/s"


def last_s(result: Result) -> float:
    return float(np.ptp([result.measured.start_s[-1], result.measured.end_s[-1]]))


@contextmanager
def fabric_up(target: str, topology: Topology = K4) -> Iterator[Running]:
    scenario = api.prepare("permutation", target=target, topology=topology)
    with started(scenario, state.private_name("benchmark"), lambda _: None) as owner:
        yield owner


def run_on(running: Running, workload: str, **options: Any) -> Result:
    return checked(joined.run(running, joined.prepare(running, workload, options), Observer()))


def incast(args: argparse.Namespace) -> None:
    """With one lane, the last of three steps, as shares of a lone flow's goodput between two pods."""
    for target in args.target:
        lone_bps = _lone_goodput_bps(target)
        shares = []
        for seed in range(1, args.seeds + 1):
            result = run("incast", target=target, topology=K4, steps=3, seed=seed, lanes=1)
            labels = result.labels()
            rates = labels["bystander"].goodput_bps, labels["incast"].total_goodput_bps
            shares.append([(rate_bps or 0) / lone_bps for rate_bps in rates])
            frames = result.measured.frames
            print(
                f"  {target}, seed {seed}: bystanders {shares[-1][0]:.0%}, incast {shares[-1][1]:.0%}, "
                f"{frames.reordered} reordered, {frames.dropped} dropped{star(result)}"
            )
        bystanders, filled = np.mean(shares, axis=0)
        print(
            f"{target} at {pps(result.scenario.topology)}: bystanders {bystanders:.1%}, incast {filled:.1%}"
        )


def _lone_goodput_bps(target: str) -> float:
    scenario = api.prepare("incast", target=target, topology=K4, routing="ecmp")
    alone = replace(scenario, flows=Flows.of(0, 15, scenario.flows.size_bytes.max()))
    return checked(targets.run(alone)).labels()["flow"].goodput_bps or 0


def lanes(args: argparse.Namespace) -> None:
    """A permutation's first step, with nothing declared, against ECMP and `sim` with the same cables."""
    _compare_permutations(args, steps=1)


def permutation(args: argparse.Namespace) -> None:
    """With one lane, the last of three steps, against ECMP and `sim` with the same cables."""
    _compare_permutations(args, steps=3, lanes=1)


def _compare_permutations(args: argparse.Namespace, **options: Any) -> None:
    """A live run checks every byte that arrives."""
    for target in args.target:
        times: dict[tuple[str, str], list[float]] = {}
        for seed in range(1, args.seeds + 1):
            for routing in ("ecmp", "adaptive"):
                chosen = {"seed": seed, "routing": routing, **options}
                live = run("permutation", target=target, topology=K4, **chosen)
                same = {"topology": live.scenario.topology, "counting": live.scenario.counting}
                simulated = run("permutation", **chosen, **same)
                times.setdefault((routing, target), []).append(last_s(live))
                times.setdefault((routing, "sim"), []).append(last_s(simulated))
                print(
                    f"  seed {seed}, {routing}: {target} {last_s(live):.2f} s{star(live)}, "
                    f"sim {last_s(simulated):.2f} s, ideal {live.scenario.ideal.step_s:.2f} s, "
                    f"{live.measured.frames.reordered} reordered"
                )
        mean = {key: statistics.mean(values) for key, values in times.items()}
        gaps = [f"{r} {mean[r, 'sim'] / mean[r, target] - 1:+.1%}" for r in ("ecmp", "adaptive")]
        print(
            f"{target} at {pps(live.scenario.topology)}: adaptive is "
            f"{mean['ecmp', target] / mean['adaptive', target]:.2f} x as fast as ecmp; "
            f"sim differs by {', '.join(gaps)}"
        )


def rate(args: argparse.Namespace) -> None:
    """The highest cable rate at which a declared permutation on one lane keeps within 10% of its ideal."""
    highest = {}
    for target in args.target:
        saturated_pps = calibration.capacity(K4, target).saturated_pps
        rate_pps, highest[target] = 0.4 * saturated_pps, 0.0
        while _is_cable_limited(target, rate_pps):
            highest[target], rate_pps = rate_pps, rate_pps * RATE_FACTOR
        print(
            f"{target}: cables limit up to {highest[target]:,.0f} frames/s; saturated at {saturated_pps:,.0f}"
        )
    if len(highest) == 2 and highest["bmv2"]:
        print(f"embedded over bmv2: {highest['embedded'] / highest['bmv2']:.1f} x")


def _is_cable_limited(target: str, rate_pps: float) -> bool:
    topology = calibration.at_rate(K4, target, rate_pps)
    result = run("permutation", target=target, topology=topology, counting="packets", declare=True, lanes=1)
    over_ideal = last_s(result) / result.scenario.ideal.step_s
    print(f"  {target} at {pps(topology)}: {over_ideal:.2f} x ideal{star(result)}")
    return over_ideal <= CABLE_LIMITED and not star(result)


def idle(args: argparse.Namespace) -> None:
    """The processor time of a k=4 fabric, its controller and its owner, with no traffic."""
    for target in args.target:
        with fabric_up(target) as running:
            time.sleep(2)
            pids = [os.getpid(), *running.pids()]
            first = processor.read(pids)
            time.sleep(IDLE_S)
            use = processor.between(first, processor.read(pids))
        print(f"{target}: {use.ran_s / use.wall_s:.1%} of a core")


def failover(args: argparse.Namespace) -> None:
    """With one lane, the longest stall when the busiest cable is cut, with the controller alive and dead."""
    for target in args.target:
        for controller, faults in (
            ("alive", []),
            ("dead", [{"kind": "controller_kill", "at": "0"}]),
        ):
            results = [
                run("failover", target=target, topology=K4, seed=seed, lanes=1, faults=faults)
                for seed in range(1, args.seeds + 1)
            ]
            scenario = results[0].scenario
            stalls_s = [float(result.measured.longest_stall_s.max()) for result in results]
            timeout_s = hosts.settings(scenario.topology, scenario.counting, "ecn").timeout_ps * 1e-12
            print(
                f"{target} at {pps(scenario.topology)}, controller {controller}: "
                f"median {statistics.median(stalls_s) * 1e3:,.0f} ms, most {max(stalls_s) * 1e3:,.0f} ms, "
                f"{max(stalls_s) / timeout_s:.2f} timeouts, "
                f"{sum(result.measured.frames.reordered for result in results)} reordered{star(*results)}"
            )


def restart(args: argparse.Namespace) -> None:
    """The controller is killed, and another started, under a permutation that it has placed."""
    faults = [{"kind": "controller_kill", "step": 2, "at": "10%", "duration": "1s"}]
    for target in args.target:
        with fabric_up(target) as running:
            result = run_on(running, "permutation", steps=6, lanes=1, declare=True, faults=faults)
            after = control.progress(running.layout.claim)
        frames = result.measured.frames
        print(
            f"{target}: {frames.dropped} of {frames.delivered:,} frames lost, {frames.reordered} reordered; "
            f"the next controller has {after.switches} switches and wrote {after.updates_written} updates"
            f"{star(result)}"
        )


def soak(args: argparse.Namespace) -> None:
    """Resident memory under changing workloads, for --minutes on each target. It runs only when named."""
    for target in args.target:
        with fabric_up(target, args.soak_topology) as running:
            start_s = shown_s = time.monotonic()
            seed = 0
            while time.monotonic() < start_s + 60 * args.minutes:
                seed += 1
                run_on(running, ("permutation", "incast", "alltoall")[seed % 3], seed=seed)
                if time.monotonic() >= shown_s:
                    shown_s += 6 * args.minutes
                    *switches, controller = map(_resident_mb, running.pids())
                    print(
                        f"  {target}, {(time.monotonic() - start_s) / 60:4.1f} min: "
                        f"switches {sum(switches):.0f} MB, controller {controller:.0f} MB, "
                        f"hosts {_resident_mb(os.getpid()):.0f} MB"
                    )


def _resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


TRIALS: dict[str, Callable[[argparse.Namespace], None]] = {
    trial.__name__: trial for trial in (lanes, incast, permutation, rate, idle, failover, restart, soak)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(TRIALS))
    parser.add_argument("--target", action="append", choices=["embedded", "bmv2"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--soak-topology", type=load, default=K4, metavar="SPEC")
    args = parser.parse_args()
    if unknown := set(args.trials) - set(TRIALS):
        parser.error(f"no trial {unknown.pop()!r}")
    args.target = args.target or ["embedded", "bmv2"]
    for target in args.target:
        needs.require(target)
    for name in args.trials or [name for name in TRIALS if name != "soak"]:
        print(f"\n{name}: {TRIALS[name].__doc__}", flush=True)
        TRIALS[name](args)


if __name__ == "__main__":
    main()
