"""The PyTorch back end beside Gloo. Needs root, PyTorch and an otherwise idle machine.

python -m benchmarks.pytorch [TRIAL ...] [--seed N]... [--rate 16M]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ttp_input.units import time_ps
from ttp_lab.faults import BUSIEST, Fault, FaultKind
from ttp_lab.live.fabric.owner import Owner, started
from ttp_lab.live.network import nodes
from ttp_lab.live.system import state
from ttp_lab.live.system.children import python_command
from ttp_lab.runner.targets import prepare_fabric

EXAMPLES = Path(__file__).parents[1] / "examples"
TRAIN, ALLREDUCE = EXAMPLES / "train.py", EXAMPLES / "allreduce.py"
SIZES = [1 << power for power in (10, 14, 17, 20, 22, 24, 26)]
#: What ttpoe sends, the MTU, and whether TCP may leave its segmentation to the interface.
CABLES = [("", 1500, True), ("udp:", 1500, True), ("", 1500, False), ("", 9000, True), ("udp:", 9000, True)]
STEPS = 50


def launch(*arguments: object) -> list[str]:
    return python_command("ttp_lab.cli", "launch", *arguments)


def output(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout + done.stderr


def rows(text: str) -> list[dict[str, float]]:
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


@contextmanager
def fabric(options: argparse.Namespace, **settings: object) -> Iterator[Owner]:
    topology = f"fat-tree:k=4,rate={options.rate},buffer=64,delay=50us"
    scenario = prepare_fabric(None, "embedded", topology=topology, **settings)
    with started(scenario, state.private_name("pytorch"), lambda _: None) as owner:
        yield owner


def on(owner: Owner, ranks: int, seed: int) -> list[object]:
    hosts = random.Random(seed).sample(owner.layout.topology.hosts, ranks)
    return ["--fabric", owner.layout.claim.name, "--ranks", ranks, "--hosts", ",".join(hosts)]


def veth(_: argparse.Namespace) -> None:
    """Two namespaces and nothing between them. Both back ends take turns in one job."""
    for prefix, mtu, has_offloads in CABLES:
        with state.claim(state.private_name("veth")) as claim, nodes.network(claim) as net:
            hosts = [net.add_host(f"h{rank}", f"10.0.0.{rank + 1}/24") for rank in range(2)]
            net.addLink(*hosts)
            net.build()
            ranks = []
            for rank, host in enumerate(hosts):
                nodes.bring_up(host.namespace, [interface := f"h{rank}-eth0"], mtu)
                if not has_offloads:
                    host.namespace.run("ethtool", "--offload", interface, "tso", "off", "gso", "off")
                own = {
                    "RANK": str(rank),
                    "WORLD_SIZE": "2",
                    "MASTER_ADDR": "10.0.0.1",
                    "MASTER_PORT": "29500",
                }
                own |= {"GLOO_SOCKET_IFNAME": interface, "TTPOE_SOCKET_IFNAME": prefix + interface}
                own |= {"OMP_NUM_THREADS": "1", "RES_OPTIONS": "attempts:0", "TORCH_CPP_LOG_LEVEL": "ERROR"}
                command = host.namespace.command(
                    [sys.executable, str(ALLREDUCE), "--repeats=40", *map(str, SIZES)]
                )
                ranks.append(subprocess.Popen(command, env=claim.environment() | own, stdout=subprocess.PIPE))
            text = "".join(rank.communicate()[0].decode() for rank in ranks)
        print(f"{'tunnel' if prefix else 'raw'}, MTU {mtu}, TSO {'on' if has_offloads else 'off'}")
        for row in rows(text):
            each = (
                f"{n} {row[n] * 1e3:.3f} ms {8e-9 * row['bytes'] / row[n]:.2f} Gb/s"
                for n in ("gloo", "ttpoe")
            )
            print(
                f"  {row['bytes']:>9} bytes: {', '.join(each)}; {row['gloo'] / row['ttpoe']:.2f} x",
                flush=True,
            )


def shuffled(options: argparse.Namespace) -> None:
    """One fabric for both. It hashes all IP traffic, and so gives Gloo ECMP."""
    with fabric(options) as owner:
        for seed in options.seed:
            command = launch(
                *on(owner, 16, seed), ALLREDUCE, options.size, "--turns=1", f"--warm-ups={options.warm_ups}"
            )
            ((_, gloo_s, ttpoe_s),) = (row.values() for row in rows(output(command)))
            ideal_s = 2 * 15 / 16 * options.size * 8 / owner.layout.topology.host_rate_bps
            times = f"gloo {gloo_s:.2f} s, ttpoe {ttpoe_s:.2f} s, the bare bytes {ideal_s:.2f} s"
            print(f"seed {seed}: {times}; {gloo_s / ttpoe_s:.2f} x", flush=True)


def losses(options: argparse.Namespace) -> None:
    """Gloo runs on this machine. In the faulty run, step 10 ends the controller and the busiest cable."""
    for ranks in (4, 8):
        for way in ((), ("--fsdp",)):
            script = [TRAIN, f"--steps={STEPS}", "--width=16", *way]
            gloo = _losses(output(launch("--target", "sim", "--ranks", ranks, *script, "--backend=gloo")))
            with fabric(options) as owner:
                command = launch(*on(owner, ranks, options.seed[0]), *script)
                for name, text in (("healthy", output(command)), ("faulty", _with_faults(owner, command))):
                    worst = max(
                        abs(ours / theirs - 1) for ours, theirs in zip(_losses(text), gloo, strict=True)
                    )
                    course = f"{len(gloo)} losses from {gloo[0]:.2f} to {gloo[-1]:.2f}"
                    print(
                        f"{ranks} ranks, {'FSDP2' if way else 'DDP'}, {name}: {course}, within {worst:.1e}",
                        flush=True,
                    )


def _losses(text: str) -> list[float]:
    return list(map(float, re.findall(r"loss (\S+)", text)))


def _with_faults(owner: Owner, command: list[str]) -> str:
    lines = []
    owner.start_counting()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        for line in job.stdout:
            lines.append(line)
            if line.startswith("step 10:"):
                owner.apply(Fault(FaultKind.CONTROLLER_KILL, 0))
                owner.apply(Fault(FaultKind.CABLE_DOWN, 0, cable=BUSIEST))
    return "".join(lines)


def prediction(options: argparse.Namespace) -> None:
    with fabric(options) as owner, tempfile.TemporaryDirectory() as folder:
        for ranks, width, *way in (
            (4, 32),
            (4, 32, "--fsdp"),
            (8, 32),
            (8, 32, "--fsdp"),
            (4, 96),
            (4, 96, "--fsdp"),
        ):
            script = [TRAIN, "--steps=10", f"--width={width}", *way]
            text = output(launch(*on(owner, ranks, options.seed[0]), "--record", folder, *script))
            live_s, sim_s = (
                time_ps(re.search(pattern, text)[1]) / 1e12
                for pattern in (r"iterations: (.*) each", r"iteration time of (.*?) on")
            )
            times = f"live {live_s * 1e3:.0f} ms, sim {sim_s * 1e3:.0f} ms, {sim_s / live_s - 1:+.1%}"
            print(f"{ranks} ranks, width {width}, {'FSDP2' if way else 'DDP'}: {times}", flush=True)


def start(_: argparse.Namespace) -> None:
    """The whole command, for one step on this machine."""
    for ranks in (2, 8):
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--master-addr=127.0.0.1",
            f"--nproc-per-node={ranks}",
        ]
        commands = {
            "torchrun with Gloo": [
                "env",
                "GLOO_SOCKET_IFNAME=lo",
                *torchrun,
                str(TRAIN),
                "--steps=1",
                "--backend=gloo",
            ],
            "launch": launch("--target", "sim", "--ranks", ranks, TRAIN, "--steps=1"),
        }
        for name, command in commands.items():
            start_s = time.perf_counter()
            output(command)
            print(f"{ranks} ranks, {name}: {time.perf_counter() - start_s:.1f} s", flush=True)


TRIALS = {trial.__name__: trial for trial in (veth, shuffled, losses, prediction, start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}")
    parser.add_argument("--seed", type=int, action="append", help="for the order of the hosts")
    parser.add_argument("--rate", default="16M", help="of the fabric's cables")
    parser.add_argument("--size", type=int, default=1 << 21, help="of the shuffled all-reduce, in bytes")
    parser.add_argument("--warm-ups", type=int, default=1, help="before the shuffled all-reduce")
    options = parser.parse_args()
    options.seed = options.seed or [1, 2, 3]
    for name in options.trials or TRIALS:
        TRIALS[name](options)


if __name__ == "__main__":
    main()
