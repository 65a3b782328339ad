"""HPCC and DCQCN over PFC, here and in the HPCC authors' simulator, on the same flows.

python -m benchmarks.rivals_hpcc PATH/third FOLDER

`third` is their ns-3 program, and FOLDER holds their topologies, flows and sizes, at any depth. It gets
the parameters that their run.py gives it at 100 Gb/s. With --keep, a second run reuses its results.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.rivals_htsim import row
from ttp_lab import api
from ttp_lab.results.measurements import Sample
from ttp_lab.scenario.model import Scenario
from ttpoe.wire import HEADER_BYTES

PAYLOAD_BYTES = 1000
SHORT_BYTES, LONG_BYTES = 120_000, 1_000_000
#: Their program writes its queue lengths only at multiples of 0.1 s, so the arrivals end at one.
END_S = 2.1
SHARED = {
    "ENABLE_QCN": 1,
    "USE_DYNAMIC_PFC_THRESHOLD": 1,
    "PACKET_PAYLOAD_SIZE": PAYLOAD_BYTES,
    "SIMULATOR_STOP_TIME": END_S + 1,
    "BUFFER_SIZE": 32,
    "KMIN_MAP": "2 100000000000 400 400000000000 1600",
    "KMAX_MAP": "2 100000000000 1600 400000000000 6400",
    "PMAX_MAP": "2 100000000000 0.2 400000000000 0.2",
    "L2_CHUNK_SIZE": 4000,
    "L2_ACK_INTERVAL": 1,
    "MIN_RATE": "1000Mb/s",
    "EWMA_GAIN": 1 / 256,
    "FAST_RECOVERY_TIMES": 1,
    "ALPHA_RESUME_INTERVAL": 1,
    "RATE_DECREASE_INTERVAL": 4,
    "RP_TIMER": 300,
    "MI_THRESH": 0,
    "MULTI_RATE": 0,
    "ENABLE_TRACE": 0,
}
_DCQCN = {"CC_MODE": 1, "RATE_AI": "20Mb/s", "RATE_HAI": "200Mb/s", "FAST_REACT": 0}
_WINDOW = {"HAS_WIN": 1, "VAR_WIN": 1}
#: By their name for it: their program's settings, and our congestion control.
CONTROLS: dict[str, tuple[dict[str, Any], str]] = {
    "hp": ({"CC_MODE": 3, "RATE_AI": "40Mb/s", "RATE_HAI": "40Mb/s", "INT_MULTI": 4, **_WINDOW}, "hpcc"),
    "dcqcn": ({**_DCQCN, "HAS_WIN": 0, "ACK_HIGH_PRIO": 1}, "dcqcn_nic:window=0"),
    "dcqcn_vwin": ({**_DCQCN, **_WINDOW}, "dcqcn_nic"),
}
OURS = {
    "routing": "ecmp",
    "flow_control": "pfc",
    "shared_buffer": "32MiB",
    "ecn_delay": "32us,512us",
    "payload": PAYLOAD_BYTES,
}


class Figures(NamedTuple):
    sizes_bytes: np.ndarray
    slowdowns: np.ndarray
    #: How many samples of a switch's port found each whole number of KB queued.
    queue_counts: np.ndarray
    longest_s: float = 0

    def cells(self) -> list[str]:
        short, long = (
            self.slowdowns[chosen]
            for chosen in (self.sizes_bytes < SHORT_BYTES, self.sizes_bytes > LONG_BYTES)
        )
        slowdowns = [*np.percentile(short, [50, 95, 99]), np.median(long), self.slowdowns.mean()]
        queues_kb = np.searchsorted(np.cumsum(self.queue_counts) / self.queue_counts.sum(), [0.95, 0.99])
        return [*(f"{each:.2f}" for each in slowdowns), *(f"{each} KB" for each in queues_kb)]


def write_flows(path: Path, scenario: Scenario, duration_s: float) -> None:
    flows, ids = scenario.flows, scenario.topology.file_ids or range(scenario.topology.host_count)
    rows = sorted(zip(flows.delay_ps // 1000, flows.src, flows.dst, flows.size_bytes, strict=True))
    lines = [
        f"{ids[src]} {ids[dst]} 3 100 {size} {END_S - duration_s + ns / 1e9:.9f}"
        for ns, src, dst, size in rows
    ]
    path.write_text("\n".join([str(len(lines)), *lines, ""]))


def theirs(program: Path, topology: Path, flows: Path, name: str, duration_s: float) -> Figures:
    files = {key: flows.with_suffix(f".{name}.{key.lower()}") for key in ("FCT", "PFC", "TRACE", "QLEN")}
    if not files["QLEN"].exists():
        settings = (
            SHARED | CONTROLS[name][0] | {f"{key}_OUTPUT_FILE": files[key] for key in ("FCT", "PFC", "TRACE")}
        )
        settings |= {"TOPOLOGY_FILE": topology, "FLOW_FILE": flows, "TRACE_FILE": flows.with_name("no-nodes")}
        settings |= {"QLEN_MON_START": round((END_S - duration_s) * 1e9), "QLEN_MON_END": round(END_S * 1e9)}
        settings["QLEN_MON_FILE"] = draft = files["QLEN"].with_suffix(".draft")
        settings["TRACE_FILE"].write_text("0\n")
        (config := flows.with_name("config")).write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        subprocess.run([program, config], check=True, stdout=subprocess.DEVNULL)
        draft.rename(files["QLEN"])
    sizes, _, times, alone = np.loadtxt(files["FCT"], usecols=range(4, 8)).T
    ports = [np.array(line.split()[2:], int) for line in files["QLEN"].read_text().splitlines()[1:]]
    counts = np.sum([np.pad(port, (0, max(map(len, ports)) - len(port))) for port in ports], axis=0)
    return Figures(sizes, np.maximum(times / alone, 1), counts, times.max() / 1e9)


class QueueWatcher(api.Observer):
    interval_s = 2e-6

    def __init__(self, at_switch: np.ndarray, duration_s: float) -> None:
        self.at_switch, self.duration_s, self.depths = at_switch, duration_s, []

    def sample(self, sample: Sample) -> None:
        if sample.time_s > self.duration_s:
            self.interval_s = None
        else:
            self.depths.append(sample.queue_frames[self.at_switch])


def ours(scenario: Scenario, topology: Path, flows: Path, cc: str, duration_s: float) -> Figures:
    hosts = scenario.topology.host_index
    watcher = QueueWatcher(np.array([(c.a not in hosts, True) for c in scenario.topology.cables]), duration_s)
    result = api.run(flows, topology=topology, cc=cc, seed=scenario.seed, observer=watcher, **OURS)
    if result.errors or result.measured.frames.dropped:
        raise SystemExit(f"with {cc}: {result.errors}, {result.measured.frames}")
    counts = np.bincount(np.concatenate(watcher.depths) * (PAYLOAD_BYTES + HEADER_BYTES) // 1000)
    return Figures(result.scenario.flows.size_bytes, result.slowdown[0], counts)


def print_example(program: Path, topology: Path, flows: Path) -> None:
    print(row(["control", "last flow's end, theirs", "ours"]), row(["---"] * 3), sep="\n")
    for name, (_, cc) in CONTROLS.items():
        their_s = theirs(program, topology, flows, name, 1e-6).longest_s
        our_s = api.run(flows, topology=topology, cc=cc, **OURS).steps[0].completion_s
        print(
            row(
                [
                    f"{name}, {cc}",
                    f"{1e3 * their_s:.1f} ms",
                    f"{1e3 * our_s:.1f} ms, {our_s / their_s - 1:+.1%}",
                ]
            ),
            flush=True,
        )


def print_mixed(program: Path, topology: Path, flows: Path, scenario: Scenario, duration_s: float) -> None:
    write_flows(flows, scenario, duration_s)
    heads = [
        "control",
        "simulator",
        "short, median",
        "95th",
        "99th",
        "long, median",
        "all, mean",
        "queue, 95th",
        "99th",
    ]
    print(f"\nSlowdowns of {len(scenario.flows):,} flows\n", row(heads), row(["---"] * len(heads)), sep="\n")
    for name, (_, cc) in CONTROLS.items():
        print(row([name, "theirs", *theirs(program, topology, flows, name, duration_s).cells()]))
        print(row([cc, "ours", *ours(scenario, topology, flows, cc, duration_s).cells()]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("program", "files"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--sizes", default="FbHdp_distribution", help="the name of a file of sizes")
    parser.add_argument("--load", type=float, default=0.5)
    parser.add_argument("--duration", type=float, default=0.002, help="of the arrivals, in seconds")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for their results")
    given = parser.parse_args()

    def file(name: str) -> Path:
        return next(given.files.rglob(f"{name}.txt"), None) or sys.exit(f"{given.files} holds no {name}.txt")

    asked = {"load": given.load, "duration": f"{given.duration}s", "seed": given.seed}
    scenario = api.prepare("poisson", topology=file("fat"), sizes=file(given.sizes), **asked)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (given.keep or Path(temporary)).resolve()
        print_example(
            given.program, file("topology"), Path(shutil.copyfile(file("flow"), folder / "flow.txt"))
        )
        flows = folder / f"{given.sizes}-{given.load}-{given.duration}-{given.seed}.txt"
        print_mixed(given.program, file("fat"), flows, scenario, given.duration)


if __name__ == "__main__":
    main()
