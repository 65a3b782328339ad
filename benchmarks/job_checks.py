"""Jobs against what others say: closed forms, AICB's bytes, LogGOPSim and ASTRA-sim.

python -m benchmarks.job_checks
python -m benchmarks.job_checks --aicb FOLDER --loggopsim FOLDER --goal FILE...
python -m benchmarks.job_checks --astra-sim PROGRAM --chakra FOLDER...
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.training import row
from ttp_input.units import format_time
from ttp_lab import api
from ttp_lab.jobs.graph import NONE
from ttp_lab.scenario.formats.detect import read_workload_file
from ttpoe.wire import ACK_BITS, frame_bits

PAYLOAD_BYTES, DELAY_S = 4096, 1e-6
RANKS, GPUS, RATE_BPS, SCALE_UP_BPS = 8, 4, 100e9, 900e9
COLLECTIVES = [
    *(("allreduce", each) for each in ("ring", "halving-doubling", "tree", "hierarchical")),
    *((kind, each) for kind in ("reducescatter", "allgather") for each in ("ring", "halving-doubling")),
    *(("broadcast", each) for each in ("ring", "tree")),
    *(("alltoall", each) for each in ("direct", "pairwise")),
]
#: Files of AICB's, with the shapes that its table of workloads gives.
AICB_MODELS = {
    "G13B-M1-C01": "layers=40,hidden=5120,ffn=20480,heads=40,kv_heads=40,tp=8",
    "L7B-M1-C04": "layers=32,hidden=4096,ffn=16384,heads=32,kv_heads=32,tp=2",
}


def one_switch(hosts: int, rate_bps: float) -> str:
    return f"leaf-spine:leaves=1,spines=1,hosts={hosts},rate={rate_bps:.0f}"


def closed_form_s(kind: str, algorithm: str, size_bytes: int) -> float:
    """Rounds times latency, bytes over the rate, and the last ACK's trip. A receiver has to send ACKs."""
    n, levels = RANKS, math.log2(RANKS)
    latency_s = 2 * DELAY_S + frame_bits(PAYLOAD_BYTES) / RATE_BPS
    ack_s = 2 * DELAY_S
    one_way_s = size_bytes / PAYLOAD_BYTES * frame_bits(PAYLOAD_BYTES) / RATE_BPS
    both_ways_s = one_way_s + size_bytes / PAYLOAD_BYTES * ACK_BITS / RATE_BPS
    pass_s = {"halving-doubling": levels, "direct": 1}.get(algorithm, n - 1) * latency_s + (
        n - 1
    ) / n * both_ways_s
    if algorithm == "tree":
        return levels * (one_way_s + latency_s + ack_s) + levels * (one_way_s + latency_s) * (
            kind == "allreduce"
        )
    if algorithm == "hierarchical":
        inside_s = (GPUS - 1) * (DELAY_S + 8 * size_bytes / GPUS / SCALE_UP_BPS)
        return 2 * inside_s + 2 * (n // GPUS - 1) * (latency_s + both_ways_s / n) + DELAY_S
    if kind == "broadcast":  # a scatter, and then an all-gather
        return (n - 1) / n * one_way_s + latency_s + pass_s + ack_s
    return pass_s * (2 if kind == "allreduce" else 1) + ack_s


def measured_s(kind: str, algorithm: str, size_bytes: int) -> float:
    job = api.Job(kind, RANKS)
    job.collective(kind, size_bytes, algorithm=algorithm)
    servers = f",gpus={GPUS},scale_up_rate={SCALE_UP_BPS:.0f}" * (algorithm == "hierarchical")
    return (
        api.run(job, topology=one_switch(RANKS, RATE_BPS) + servers, payload=PAYLOAD_BYTES)
        .jobs[kind][0]
        .time_s
    )


def closed_forms() -> None:
    for case in COLLECTIVES:
        errors = (
            measured_s(*case, size) / closed_form_s(*case, size) - 1 for size in (1 << 20, 1 << 23, 1 << 26)
        )
        row(*case, *(f"{error:+.1%}" for error in errors))


def collective_bytes(scenario: object, label: str, kind: str) -> int:
    """The sizes of rank 0's collectives, added up."""
    graph = scenario.jobs[0].program.graph
    ops = np.flatnonzero((graph.rank == 0) & (graph.form != NONE))
    chosen = [
        op for op in ops if (graph.names[graph.label[op]], graph.forms[graph.form[op]].kind) == (label, kind)
    ]
    return int(graph.size_bytes[chosen].sum())


def aicb(folder: Path) -> None:
    """AICB has a sharded optimizer with gradients of 4 bytes."""
    for prefix, shape in AICB_MODELS.items():
        layers = read_workload_file(next(folder.glob(f"{prefix}*"))).layers
        ours = api.prepare(
            f"training:{shape},dp=2,seq=2048,vocab=32000,gated=false,sharded_optimizer=true,gradient_bytes=4"
        )
        blocks = [
            layer for layer in layers if layer.name in ("attention_layer", "mlp_layer", "embedding_layer")
        ]
        (update,) = (layer for layer in layers if layer.name == "grad_norm")
        theirs = {
            ("tp", "allreduce"): sum(
                each.forward.size_bytes + each.input_gradient.size_bytes for each in blocks
            ),
            ("dp", "reducescatter"): update.weight_gradient.size_bytes,
            ("dp", "allgather"): update.forward.size_bytes,
        }
        for key, size_bytes in theirs.items():
            own_bytes = collective_bytes(ours, *key)
            row(
                prefix,
                " ".join(key),
                f"{size_bytes:,}",
                f"{own_bytes:,}",
                f"{own_bytes / size_bytes - 1:+.1%}",
            )


def _ours(path: Path, rate_bps: float) -> tuple[int, float]:
    ranks = read_workload_file(path).ranks
    result = api.run(path, topology=one_switch(ranks, rate_bps), payload=PAYLOAD_BYTES)
    return ranks, result.jobs["trace"][0].time_s


def _compared(name: str, ours_s: float, *others_s: float) -> None:
    row(name, format_time(ours_s), *(f"{format_time(each)} ({ours_s / each - 1:+.1%})" for each in others_s))


def _output(*words: object, folder: str) -> str:
    return subprocess.run(
        list(map(str, words)), cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def loggopsim(programs: Path, schedule: Path) -> None:
    """It takes whole nanoseconds for a byte, so cables have 8 Gb/s."""
    with tempfile.TemporaryDirectory() as folder:
        _output(programs / "txt2bin", "-i", schedule, "-o", "schedule", folder=folder)
        options = "-L", round(2e9 * DELAY_S), "-g", 0, "-o", 0, "-G", 1, "-b"
        text = _output(programs / "LogGOPSim", "-f", "schedule", *options, folder=folder)
    _compared(
        schedule.name, _ours(schedule, 8e9)[1], int(re.search(r"time at host \d+: (\d+)", text)[1]) / 1e9
    )


def astra_sim(program: Path, traces: Path) -> None:
    """With a cable between each pair, since its switch stores whole messages. Then less our headers."""
    ranks, ours_s = _ours(traces, RATE_BPS)
    prefix = str(next(traces.glob("*.0.et"))).removesuffix(".0.et")
    system = {
        f"{kind}-implementation": ["ring"]
        for kind in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
    }
    system |= {"endpoint-delay": 1, "active-chunks-per-dimension": 1, "preferred-dataset-splits": 1}
    system |= {"scheduling-policy": "FIFO", "collective-optimization": "baseline", "local-mem-bw": 10**6}
    times_s = []
    for share in (1, 8 * PAYLOAD_BYTES / (frame_bits(PAYLOAD_BYTES) + ACK_BITS)):
        network = {"topology": ["FullyConnected"], "npus_count": [ranks], "latency": [2e9 * DELAY_S]}
        network["bandwidth"] = [share * RATE_BPS / 8 / 2**30]
        files = {
            "system": system,
            "network": network,
            "remote-memory": {"memory-type": "NO_MEMORY_EXPANSION"},
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, values in files.items():
                Path(folder, name).write_text(json.dumps(values))
            options = (f"--{name}-configuration={name}" for name in files)
            text = _output(program, f"--workload-configuration={prefix}", *options, folder=folder)
        times_s.append(max(map(int, re.findall(r"finished, (\d+) cycles", text))) / 1e9)
    _compared(traces.name, ours_s, *times_s)


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--aicb", type=path, help="its workload/simAI/model_workload")
    parser.add_argument("--loggopsim", type=path, help="the folder with LogGOPSim and txt2bin")
    parser.add_argument("--goal", type=path, nargs="+", default=[])
    parser.add_argument("--astra-sim", type=path, help="its analytical, congestion-aware program")
    parser.add_argument("--chakra", type=path, nargs="+", default=[])
    arguments = parser.parse_args()
    closed_forms()
    if arguments.aicb:
        aicb(arguments.aicb)
    for schedule in arguments.goal:
        loggopsim(arguments.loggopsim, schedule)
    for traces in arguments.chakra:
        astra_sim(arguments.astra_sim, traces)


if __name__ == "__main__":
    main()
