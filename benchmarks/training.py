"""Training jobs in `sim`: what a run costs, what shrinking changes, and what routing gains.

python -m benchmarks.training cost shrinking routing
sudo .venv/bin/python -m benchmarks.training live
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

from ttp_lab import api
from ttp_lab.results.result import Result

LLAMA = "training:model=llama3-8b,tp=8,pp=2,dp=8"
RAILS = "rail:servers=16,gpus=8,rate=400G"
PAYLOAD_BYTES = 4096
FIRST_SEED = 301
#: Each has 64 GPUs.
JOBS = {
    "dense": "training:model=llama3-8b,tp=8,pp=2,dp=4",
    "experts": "training:model=mixtral-8x7b,tp=2,pp=2,dp=16,ep=8",
}
#: Two servers on each leaf.
LEAVES = "leaf-spine:leaves=8,hosts=16,gpus=8,rate=400G"
UPLINKS = {"1:1": 16, "2:1": 8}
ROUTINGS: dict[str, dict[str, Any]] = {"ecmp": {"routing": "ecmp"}, "one lane": {"lanes": 1}, "lanes": {}}
LIVE_JOB = (
    "training:layers=4,hidden=64,ffn=128,heads=4,kv_heads=4,vocab=256,seq=64,tp=2,pp=2,dp=2,tflops=0.0004"
)
LIVE_FABRIC = "leaf-spine:leaves=4,spines=2,hosts=2,gpus=2,rate=2M,scale_up_rate=18M,delay=100us,buffer=32"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def time_s(result: Result) -> float:
    assert not result.errors, result.errors
    return result.summary()["iteration_s"]


def cost(_: argparse.Namespace) -> None:
    """Whole processes, as a user starts them."""
    for further in ([], ["--shrink", "1"]):
        words = ["run", LLAMA, "--topology", RAILS, "--payload", str(PAYLOAD_BYTES), "--json", *further]
        began_s = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "ttp_lab.cli", *words], stdout=subprocess.PIPE
        ) as process:
            whole = json.load(process.stdout)
            peak_mb = os.wait4(process.pid, 0)[2].ru_maxrss / 1000
        took_s, (iteration,) = time.perf_counter() - began_s, whole["jobs"][0]["iterations"]
        times = (f"{iteration[key] * 1e3:.2f} ms" for key in ("time_s", "exposed_communication_s"))
        row(
            whole["shrink"],
            f"{whole['frames']['delivered']:,}",
            f"{took_s:.1f} s",
            f"{peak_mb:.0f} MB",
            *times,
        )


def shrinking(_: argparse.Namespace) -> None:
    """On congested uplinks, with few enough layers to run at full size too."""
    jobs = {
        "experts": f"{JOBS['experts']},layers=2,microbatches=2",
        "FSDP": "training:model=llama3-8b,tp=2,dp=16,fsdp=true,layers=1,vocab=32000",
    }
    for (name, job), (routing, settings) in itertools.product(jobs.items(), ROUTINGS.items()):
        fixed = {
            "topology": f"{LEAVES},spines=4",
            "placement": "scattered",
            "payload": PAYLOAD_BYTES,
            **settings,
        }
        full_s, *others_s = (
            time_s(api.run(job, shrink=n, seed=FIRST_SEED, **fixed)) for n in (1, 4, 16, 64, 256)
        )
        row(name, routing, f"{full_s * 1e3:.1f} ms", *(f"{each / full_s - 1:+.1%}" for each in others_s))


def routing(arguments: argparse.Namespace) -> None:
    """The last column has one spine with all the uplinks' rate, so every load is balanced perfectly."""
    for job, placement, count, ratio in itertools.product(
        arguments.jobs, ("packed", "scattered"), (1, 2), UPLINKS
    ):
        workload, uplinks = [f"{JOBS[job]},placement={placement}"] * count, UPLINKS[ratio]
        columns = [{"topology": f"{LEAVES},spines={uplinks}", **settings} for settings in ROUTINGS.values()]
        columns.append({"topology": f"{LEAVES},spines=1,fabric_rate={400 * uplinks}G"})
        seeds = range(FIRST_SEED, FIRST_SEED + (arguments.seeds if placement == "scattered" else 1))
        cells, fixed = [], {"payload": PAYLOAD_BYTES, "shrink": arguments.shrink}
        for settings in columns:
            results = [api.run(workload, seed=seed, **fixed, **settings) for seed in seeds]
            assert not any(result.errors or result.measured.frames.reordered for result in results)
            iterations = [own[0] for result in results for own in result.jobs.values()]
            ratios = [each.over_ideal for each in iterations]
            cells.append(f"{statistics.fmean(ratios):.3f}" + f" ({max(ratios):.3f})" * (len(ratios) > 1))
        ideal_ms = 1e3 * statistics.fmean(each.ideal_s for each in iterations)
        row(job, placement, count, ratio, f"{ideal_ms:,.0f} ms", *cells)


def live(_: argparse.Namespace) -> None:
    for lanes in ("auto", 1):
        fixed = {"topology": LIVE_FABRIC, "lanes": lanes, "iterations": 3}
        simulated, real = (api.run(LIVE_JOB, target=target, **fixed) for target in ("sim", "embedded"))
        times = (
            f"{each:.3f} s" for each in (simulated.summary()["compute_s"], time_s(simulated), time_s(real))
        )
        row(lanes, *times, f"{time_s(real) / time_s(simulated) - 1:+.1%}", *real.measured.notes)


def main() -> None:
    parts = {part.__name__: part for part in (cost, shrinking, routing, live)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="for `routing`")
    parser.add_argument("--seeds", type=int, default=2, help="for scattered ranks")
    parser.add_argument("--shrink", type=int, default=64, help="for `routing`")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
