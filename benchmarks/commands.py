"""Each command that needs no root, on a small and a large input, timed as a user starts it.

python -m benchmarks.commands [WORD ...]

It prints a Markdown table of the rows whose first cell has one of the words, or of all rows. Processor time
includes a command's child processes; memory is the peak of the largest. Compiled code is cached beforehand.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import command_inputs as inputs

ROOT = Path(__file__).resolve().parents[1]
TTPFABRIC = [sys.executable, "-m", "ttp_lab.cli"]
TSHARK = ["tshark", "-n", "-X", f"lua_script:{ROOT / 'wireshark/ttpoe.lua'}", "-r"]
#: It sends a frame of zeros to port 0, and needs no table entries.
SWITCH_PROGRAM = ROOT / "tests/switch/programs/paths/fabric.json"
PYTHON_RUN = (
    "import sys; from ttp_lab import api; api.run('alltoall', topology=sys.argv[1], size=2000).to_json()"
)
#: A user's Python keeps bytecode, and buffers what it writes to a file.
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
}


class Cost(NamedTuple):
    wall_s: float
    processor_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s | {self.processor_s:.2f} s | {self.peak_mb:.0f} MB"


class Row(NamedTuple):
    title: str
    time_one: Callable[[int], Cost]
    #: Small, then large, and the words for one.
    sizes: tuple[int, ...] = (1,)
    form: str = ""


def timed(command: list[str], status: int = 0, is_done: Callable[[], bool] | None = None) -> Cost:
    """A command that never ends by itself is stopped when it `is_done`."""
    began_s = time.perf_counter()
    with Path("errors").open("w") as errors:
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        process = subprocess.Popen(command, env=ENVIRONMENT, stderr=errors, **quiet)
    if is_done:
        while not is_done() and not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGTERM)
    _, ending, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode != status:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{Path('errors').read_text()}")
    return Cost(time.perf_counter() - began_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)


def ttpfabric(words: str, status: int = 0) -> Callable[[int], Cost]:
    """`{}` stands for the size."""
    return lambda size: timed(TTPFABRIC + words.replace("{}", str(size)).split(), status)


def on_file(words: str, name: str, lines: Callable, status: int = 0) -> Callable[[int], Cost]:
    def time_one(size: int) -> Cost:
        inputs.write_lines(Path(name), lines(size))
        return ttpfabric(f"{words} {name}", status)(size)

    return time_one


def on_capture(command: list[str]) -> Callable[[int], Cost]:
    """Of a fabric cable with a flow each way: half are PAYLOADs of 100 bytes, and half their ACKs."""

    def time_one(frames: int) -> Cost:
        if not (capture := Path(f"{frames}/leaf0-spine0.pcap")).exists():
            flows = f"alltoall:size={frames // 4 * 100} --set payload=100"
            fabric = "--topology leaf-spine:leaves=2,spines=1,hosts=1"
            ttpfabric(f"run {flows} {fabric} --capture leaf0-spine0 --out {frames}")(frames)
        return timed([*command, str(capture)])

    return time_one


def switch(frames: int) -> Cost:
    def is_done() -> bool:
        if not output.exists() or (size := output.stat().st_size) < 40:
            return False
        with output.open("rb") as file:
            return size == 24 + frames * (16 + int.from_bytes(file.read(36)[32:], "little"))

    inputs.write_zero_frames(Path("p_in.pcap"), frames)
    (output := Path("p_out.pcap")).unlink(missing_ok=True)
    flags = ["--use-files", "0", "-i", "0@p", "--grpc-server-addr", "unix:switch.sock"]
    return timed([*TTPFABRIC, "switch", str(SWITCH_PROGRAM), *flags], is_done=is_done)


def python(k: int) -> Cost:
    return timed([sys.executable, "-c", PYTHON_RUN, f"fat-tree:k={k}"])


def sweep(seeds: int, resume: bool = False) -> Cost:
    command = ttpfabric("sweep permutation --size 10KB --seeds {} --out sweep{}")
    if not resume:
        shutil.rmtree(f"sweep{seeds}", ignore_errors=True)
    elif not Path(f"sweep{seeds}").exists():
        command(seeds)
    return command(seeds)


FAT_TREE = "--topology fat-tree:k={}"
LEAF_SPINE = "--topology leaf-spine:leaves={},spines=8,hosts=32"
FRAMES = (20, 1_000_000), "{:,} frames"
ROWS = [
    Row("`--help`", ttpfabric("--help")),
    Row("`doctor`", ttpfabric("doctor")),
    Row("`clean`, with nothing left behind", ttpfabric("clean")),
    Row("`demo`, into a pipe", ttpfabric("demo")),
    Row("`run permutation`, 100 KB", ttpfabric(f"run permutation --size 100KB {FAT_TREE}"), (4, 12), "k={}"),
    Row(
        "`run permutation`, 20 KB, 32 hosts a leaf, 4:1",
        ttpfabric(f"run permutation --size 20KB {LEAF_SPINE}"),
        (6, 64),
        "{} leaves",
    ),
    Row(
        "`run permutation`, 20 KB, a random graph",
        on_file("run permutation --size 20KB --topology", "graph.toml", inputs.random_graph),
        (20, 200),
        "{} switches",
    ),
    Row(
        "`run permutation --out`, 2 KB, many steps",
        ttpfabric("run permutation --size 2KB --steps {} --out steps"),
        (100, 1000),
        "{:,} steps",
    ),
    Row("`run allreduce`, 1 MB", ttpfabric(f"run allreduce --size 1MB {FAT_TREE}"), (4, 12), "k={}"),
    Row(
        "`run alltoall --json`, 2 KB",
        ttpfabric(f"run alltoall --size 2KB --json {FAT_TREE}"),
        (4, 12),
        "k={}",
    ),
    Row("the same by `api.run` and `to_json`", python, (4, 12), "k={}"),
    Row(
        "`run --out`, ns-3 flows",
        on_file("run --out ns3", "flows.txt", inputs.ns3_flows),
        (30_000, 300_000),
        "{:,} flows",
    ),
    Row(
        "`run`, htsim all-to-all by triggers",
        on_file("run", "matrix.cm", inputs.htsim_matrix),
        (128, 432),
        "{} hosts",
    ),
    Row(
        "`run`, a scenario's `[[flows]]`",
        on_file("run", "flows.toml", inputs.listed_flows),
        (5000, 50_000),
        "{:,} flows",
    ),
    Row(
        "refusing a key on its last line",
        on_file("run", "bad.toml", inputs.mistyped_flows, 2),
        (5000, 50_000),
        "{:,} flows",
    ),
    Row(
        "refusing a chain of switches",
        on_file("run permutation --topology", "chain.toml", inputs.chain, 2),
        (100, 1000),
        "{:,} switches",
    ),
    Row("refusing too many flows", ttpfabric(f"run alltoall {FAT_TREE}", 2), (22, 32), "k={}"),
    Row(
        "`compare`, three routings, 10 KB",
        ttpfabric("compare permutation --size 10KB --seeds {}"),
        (3, 30),
        "{} seeds",
    ),
    Row("`sweep`, 10 KB", sweep, (2, 200), "{} runs"),
    Row("`sweep` again: tables and plots", lambda seeds: sweep(seeds, resume=True), (2, 200), "{} runs"),
    Row("`decode`", on_capture([*TTPFABRIC, "decode"]), *FRAMES),
    Row("`decode --json`", on_capture([*TTPFABRIC, "decode", "--json"]), *FRAMES),
    Row("tshark with `ttpoe.lua`, beside `decode`", on_capture(TSHARK), *FRAMES),
    Row("`switch --use-files`", switch, *FRAMES),
    Row(
        "`shell --target sim`, and leaving it",
        ttpfabric(f"shell leaf0 --target sim {FAT_TREE}"),
        (4, 8),
        "k={}",
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words or [""]
    print(
        "| command | small | wall | processor | memory | large | wall | processor | memory |",
        "|---" * 9 + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ENVIRONMENT["TTPFABRIC_STATE"] = f"{folder}/state"  # so that `clean` sees no real fabric
        for row in (row for row in ROWS if any(word in row.title for word in words)):
            if "tshark" in row.title and not shutil.which("tshark"):
                print("tshark is not installed", file=sys.stderr)
                continue
            row.time_one(row.sizes[0])  # compiles, and fills the caches
            cells = [f"{row.form.format(size)} | {row.time_one(size)}" for size in row.sizes]
            print(f"| {row.title} | {' | '.join(cells)} |{' |' * 4 * (2 - len(cells))}", flush=True)


if __name__ == "__main__":
    main()
