"""How soon the controller acts: `python -m benchmarks.controller loss slow blame addresses reaction`.

`reaction` needs root and an idle machine. The others run in `sim`.
"""

import argparse
import asyncio
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from finsy.proto import p4r

from benchmarks import live_fabrics
from ttp_controller.core import Controller
from ttp_controller.requests import Read, Request, Write
from ttp_controller.telemetry.reports import Report
from ttp_controller.transport import Transport
from ttp_lab import api
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.live.fabric import owner as live_fabric
from ttp_lab.live.system import state
from ttp_lab.sim.fabric import SimFabric
from ttp_p4 import load
from ttp_topologies.graph import host_mac
from ttpoe.wire import announcement

FIRST_SEED = 101


def loss() -> None:
    """From when a busy cable starts to lose 1% until the switches no longer use it, over 20 seeds."""
    _time_to_avoid(Fault(FaultKind.CABLE_LOSSY, 0, loss=0.01), "lossy")


def slow() -> None:
    """From when a busy cable slows to a quarter until the switches no longer use it, over 20 seeds."""
    _time_to_avoid(Fault(FaultKind.CABLE_SLOW, 0, rate_bps=2_500_000_000), "slow")


def _time_to_avoid(fault: Fault, state: str) -> None:
    for lanes in (1, "auto"):
        times_ms = _times_to_avoid_ms(fault, state, lanes)
        mean_ms = statistics.mean(times_ms)
        print(f"lanes={lanes}: named and avoided in {mean_ms:.1f} ms; at most {max(times_ms):.1f} ms")


def _times_to_avoid_ms(fault: Fault, state: str, lanes: int | str) -> list[float]:
    times_ms = []
    for seed in range(FIRST_SEED, FIRST_SEED + 20):
        scenario = api.prepare(
            "permutation", topology="fat-tree:k=4,rate=10G", size="100MB", seed=seed, lanes=lanes
        )
        fabric = SimFabric(scenario)
        fabric.boot()
        fabric.connect(scenario.flows).start_step()
        chance = random.Random(seed)
        fabric.run_for(chance.uniform(0.015, 0.025))
        sent = fabric.network.read_ports()["sent_bytes"].max(axis=1)
        index = max(scenario.topology.fabric_cables, key=lambda cable: sent[cable])
        fabric.apply(replace(fault, cable=index))
        cable, start_s = scenario.topology.cables[index], fabric.now_s
        ports = fabric.controller.view.cabling.ports
        ends = ports[cable.a, cable.a_port], ports[cable.b, cable.b_port]
        while not (any(end.state == state for end in ends) and fabric.is_settled):
            if fabric.now_s > start_s + 1:
                raise RuntimeError(f"seed {seed}: {cable.name} was never named")
            fabric.run_for(0.0005)
        times_ms.append(1e3 * (fabric.now_s - start_s))
    return times_ms


def blame() -> None:
    """Decisions about cables in 100 runs that overflow their queues, with no cable at fault."""
    dropped, blamed = [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        workload, cc = ("incast", "permutation", "alltoall")[seed % 3], ("ecn", "fixed")[seed % 2]
        chosen = {"cc": cc, "seed": seed, "lanes": (1, "auto")[seed // 6 % 2]}
        result = api.run(workload, topology="fat-tree:k=4,buffer=32", size="200KB", steps=3, **chosen)
        dropped.append(result.measured.frames.dropped)
        blamed += sum(event.kind == "cable" for event in result.measured.events)
    print(f"{blamed} cables blamed; {sum(map(bool, dropped))} runs dropped frames, {sum(dropped):,} in all")


def addresses() -> None:
    """Processor time for each address that a host makes up, while a permutation is declared."""
    for k in (8, 16):
        scenario = api.prepare("permutation", topology=f"fat-tree:k={k}")
        fabric = SimFabric(scenario)
        fabric.boot()
        hosts = scenario.topology.host_count
        phase = [(host_mac(host), host_mac((host + hosts // 2) % hosts), 2, 10**6) for host in range(hosts)]
        fabric.controller.declare("job", [phase], round(fabric.now_s * 1e9))
        fabric.run_for(0.05)
        writes, start_s, count = fabric.planes[0].writes, time.process_time(), 100
        for number in range(count):
            fabric.send("h3", announcement(0x020000000001 + number))
            fabric.run_for(0.01)
        each_ms, updates = 1e3 * (time.process_time() - start_s) / count, fabric.planes[0].writes - writes
        print(f"k={k}: {each_ms:.1f} ms and {updates / count:.0f} updates, the switches' own work included")


class Timed(Controller):
    """Times each batch of writes from the report that told of a new TTP link to the switches' answer."""

    def start_timing(self) -> None:
        self.delays_ms: list[float] = []
        self.reported_ns = 0
        self.waiting: dict[Request, int] = {}
        self.on_report = self._note_report

    def _note_report(self, report: Report, _frame: bytes, now_ns: int) -> None:
        if report.link not in self.view.traffic.active:
            self.reported_ns = self.reported_ns or now_ns

    def tick(self, now_ns: int) -> None:
        super().tick(now_ns)
        if self.reported_ns and now_ns - self.reported_ns >= 1_000_000:
            self.waiting |= {r: self.reported_ns for r in self._outbox._requests if isinstance(r, Write)}
            self.reported_ns = 0

    def answered(self, request: Write | Read, entities: Sequence[p4r.Entity], now_ns: int) -> None:
        super().answered(request, entities, now_ns)
        if request in self.waiting:
            self.delays_ms.append((now_ns - self.waiting.pop(request)) / 1e6)


def reaction() -> None:
    """On `embedded`, k=4, over gRPC: from a report reaching the controller to its write's answer."""
    scenario = api.prepare("permutation", target="embedded", topology=live_fabrics.K4)
    name = state.private_name("benchmark")
    with live_fabric.started(scenario, name, lambda _: None) as owner:
        owner.controller.kill()
        (plan,) = owner.controller.plans
        controller = Timed(plan.switches, load(), plan.options)
        controller.start_timing()
        asyncio.run(_under_traffic(controller, name))
    delays = sorted(controller.delays_ms)
    print(f"{len(delays)} writes: median {statistics.median(delays):.1f} ms", end="")
    print(f", 95% within {delays[len(delays) * 95 // 100]:.1f} ms, slowest {delays[-1]:.1f} ms")


async def _under_traffic(controller: Controller, name: str) -> None:
    running = asyncio.create_task(Transport(controller).run())
    while not controller.ready:
        await asyncio.sleep(0.1)
    for seed in range(FIRST_SEED, FIRST_SEED + 5):
        command = f"-m ttp_lab.cli traffic permutation --fabric {name} --seed {seed} --size 200KB --lanes 1"
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command.split(), "--json", stdout=asyncio.subprocess.DEVNULL
        )
        if await process.wait():
            raise RuntimeError("the traffic failed")
    running.cancel()


TRIALS: dict[str, Callable[[], None]] = {
    trial.__name__: trial for trial in (loss, slow, blame, addresses, reaction)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=TRIALS)
    for name in parser.parse_args().trials:
        print(f"{name}: {TRIALS[name].__doc__}", flush=True)
        TRIALS[name]()


if __name__ == "__main__":
    main()
