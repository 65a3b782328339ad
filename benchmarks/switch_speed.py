"""The embedded switch beside BMv2, on ttpfabric's program: from pcap files, and between veths.

python -m benchmarks.switch_speed [files] [veths] [idle]

Both switches get the tables of a leaf of a simulated k=4 fat-tree, and the frames that came to that leaf
during a permutation: 1,024-byte PAYLOADs and their ACKs, from hosts and from the fabric. It needs root,
and simple_switch_grpc built optimised and without logging.
"""

import argparse
import contextlib
import itertools
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from finsy.proto import p4r

import ttp_p4
from benchmarks.switch_load import BareRelay, offer
from tests.differential import bmv2
from tests.differential.recording import Recording, recorded_leaf
from tests.p4runtime.client import Client
from ttp_lab.live.fabric.owner import started
from ttp_lab.live.network.lone import LoneSwitch, lone_switch
from ttp_lab.live.switches.plan import CPU_PORT, PRIORITY_QUEUES
from ttp_lab.live.system import needs, state
from ttp_lab.runner.targets import prepare

PROGRAM = ttp_p4.load()
TTPFABRIC = [sys.executable, "-m", "ttp_lab.cli"]
COMMANDS = {"bmv2": [bmv2.PROGRAM], "embedded": [*TTPFABRIC, "switch"]}
PORTS = (1, 2, 3, 4)


def program(client: Client, leaf: Recording) -> None:
    client.set_pipeline(PROGRAM)
    if any(client.write(leaf.updates)):
        sys.exit("a switch refused the leaf's tables")


def counted(client: Client, counter: str) -> int:
    number = next(c.preamble.id for c in PROGRAM.p4info.counters if c.preamble.alias == counter)
    cells = client.read([p4r.Entity(counter_entry={"counter_id": number})])
    return sum(cell.counter_entry.data.packet_count for cell in cells)


def write_inputs(folder: Path, leaf: Recording, count: int) -> None:
    with contextlib.ExitStack() as stack:
        files = {port: stack.enter_context((folder / f"p{port}_in.pcap").open("wb")) for port in PORTS}
        for file in files.values():
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for time_us, (port, frame) in zip(range(count), itertools.cycle(leaf.arrivals)):
            files[port].write(struct.pack("<IIII", *divmod(time_us, 10**6), len(frame), len(frame)) + frame)


def from_files(target: str, leaf: Recording, folder: Path, count: int, wait_s: int) -> float:
    """Frames read for each second of processor time, from when it is programmed until its output stops."""

    def written_bytes() -> int:
        return sum((folder / f"p{port}_out.pcap").stat().st_size for port in PORTS)

    address = f"unix:{folder}/{target}.sock"
    flags = [
        "--no-p4",
        f"--use-files={wait_s}",
        "--device-id=1",
        *(f"-i{port}@p{port}" for port in PORTS),
        "--",
    ]
    flags += ["--grpc-server-addr", address, "--cpu-port", str(CPU_PORT)]
    flags += ["--priority-queues", str(PRIORITY_QUEUES)]
    process = subprocess.Popen(
        [*bmv2.ISOLATED, *COMMANDS[target], *flags], cwd=folder, stdout=subprocess.DEVNULL
    )
    try:
        with Client(address) as client:
            program(client, leaf)
            if counted(client, "port_received"):
                sys.exit(f"{target} began to read before it was programmed; give it a longer --wait")
        first, size = cpu_s(process.pid), written_bytes()
        last, last_change_s = first, time.monotonic() + wait_s
        while time.monotonic() < last_change_s + 3:
            time.sleep(0.1)
            if size != (size := written_bytes()):
                last, last_change_s = cpu_s(process.pid), time.monotonic()
        with Client(address) as client:
            received, sent = counted(client, "port_received"), counted(client, "port_sent")
    finally:
        process.kill()
        process.wait()
    if received != count:
        sys.exit(f"{target} read {received:,} of {count:,} frames")
    print(f"  {target}: {count / (last - first):,.0f} frames/s of processor time; {sent:,} frames out")
    return count / (last - first)


def cpu_s(pid: int) -> float:
    """Of all its threads, those that have ended too."""
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid gives


def files(leaf: Recording, flags: argparse.Namespace) -> None:
    print(f"{flags.frames:,} frames from pcap files")
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name), leaf, flags.frames)
        rates = {
            target: from_files(target, leaf, Path(name), flags.frames, flags.wait) for target in COMMANDS
        }
    print(f"  ratio {rates['embedded'] / rates['bmv2']:.0f} x (target: 50 x)")


def best_rate(
    name: str, switch: LoneSwitch, frames: list[bytes], seconds: float, entry: str, exits: list[str]
) -> float:
    """The most frames a second that come out. Overload wastes time, so gentler loads are tried too."""

    def delivered(offered_fps: float) -> float:
        def count() -> int:
            lines = Path(f"/proc/{switch.namespace.pid}/net/dev").read_text().splitlines()[2:]
            rows = [line.replace(":", " ").split() for line in lines]
            return sum(int(row[2]) for row in rows if row[0] in exits)

        time.sleep(0.5)  # the last trial's backlog is not this one's work
        before, began_s = count(), time.monotonic()
        with switch.namespace.entered():
            offer(entry, frames, offered_fps, seconds)
        return (count() - before) / (time.monotonic() - began_s)

    flooded = delivered(float("inf"))
    best = max(flooded, *(delivered(flooded * factor) for factor in (1.2, 1.5, 2, 4)))
    print(f"  {name}: {best:,.0f} frames/s")
    return best


def veths(leaf: Recording, flags: argparse.Namespace) -> None:
    print("One switch between veths, given what one host sent; the sender shares the machine")
    frames = [frame for port, frame in leaf.arrivals if port == 1]
    rates = {}
    for target in COMMANDS:
        with lone_switch(target, PORTS) as switch:
            with Client(switch.address, switch.device_id) as client:
                program(client, leaf)
            entry, *exits = switch.interfaces.values()
            rates[target] = best_rate(target, switch, frames, flags.seconds, entry, exits)
    with lone_switch("bmv2", []) as switch:  # only for its namespace
        with switch.namespace.entered():
            relay = BareRelay()
        with relay:
            rates["relay"] = best_rate("bare relay", switch, frames, flags.seconds, relay.entry, [relay.exit])
    to_bmv2, to_relay = rates["embedded"] / rates["bmv2"], rates["embedded"] / rates["relay"]
    print(f"  {to_bmv2:.1f} x BMv2, {to_relay:.0%} of the relay (target: 5 x, or 70% if that is lower)")


def idle(_leaf: Recording, flags: argparse.Namespace) -> None:
    with started(
        prepare("permutation", target="embedded"), state.private_name("idle"), lambda _: None
    ) as owner:
        time.sleep(3)
        pids = owner.pids()
        before, began_s = [cpu_s(pid) for pid in pids], time.monotonic()
        time.sleep(10 * flags.seconds)
        shares = [
            (cpu_s(pid) - then) / (time.monotonic() - began_s) for pid, then in zip(pids, before, strict=True)
        ]
    switches, controller = shares
    print("An idle embedded k=4 fat-tree, in shares of a core")
    print(f"  switches {switches:.1%} + controller {controller:.1%} = {sum(shares):.1%} (target: under 5%)")


def main() -> None:
    parts = {part.__name__: part for part in (files, veths, idle)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; default all")
    parser.add_argument("--frames", type=int, default=200_000, help="in the pcap files")
    parser.add_argument("--wait", type=int, default=5, help="seconds to program a switch before it reads")
    parser.add_argument("--seconds", type=float, default=2, help="of each trial between veths")
    flags = parser.parse_args()
    if not set(flags.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if lacks := needs.lacks("bmv2"):
        parser.error(f"it needs {lacks[0]}")
    leaf = recorded_leaf("permutation")
    for name in flags.parts or parts:
        parts[name](leaf, flags)


if __name__ == "__main__":
    main()
