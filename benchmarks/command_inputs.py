"""Input files of any size, for `benchmarks.commands`. The same size gives the same file."""

import random
import struct
from collections.abc import Iterator
from pathlib import Path


def _pairs(hosts: int, count: int) -> Iterator[tuple[int, list[int]]]:
    rng = random.Random(count)
    return enumerate(rng.sample(range(hosts), 2) for _ in range(count))


def ns3_flows(count: int) -> Iterator[str]:
    yield str(count)
    for number, (src, dst) in _pairs(54, count):
        yield f"{src} {dst} 3 100 {100 + number % 2900} {2 + number * 5e-8:.9f}"


def htsim_matrix(hosts: int) -> Iterator[str]:
    """An all-to-all in which each flow's end triggers its host's next."""
    yield f"Nodes {hosts}\nConnections {hosts * (hosts - 1)}\nTriggers {hosts * (hosts - 2)}"
    for src in range(hosts):
        for turn in range(hosts - 1):
            trigger = src * (hosts - 2) + turn
            start = f"trigger {trigger}" if turn else "start 0"
            done = f" send_done_trigger {trigger + 1}" * (turn < hosts - 2)
            yield f"{src}->{(src + turn + 1) % hosts} {start} size 2000{done}"
    yield from (f"trigger id {trigger + 1} oneshot" for trigger in range(hosts * (hosts - 2)))


def listed_flows(count: int) -> Iterator[str]:
    """A scenario of ten chains."""
    for number, (src, dst) in _pairs(16, count):
        yield f'[[flows]]\nname = "f{number}"\nsrc = "h{src}"\ndst = "h{dst}"\nsize = "2KB"'
        yield f'after = "f{number - 10}"' * (number >= 10)


def mistyped_flows(count: int) -> Iterator[str]:
    yield from listed_flows(count)
    yield "sise = 1"


def random_graph(switches: int) -> Iterator[str]:
    """Four random rings over the switches, each of which has two hosts."""
    rng = random.Random(switches)
    yield "cables = ["
    yield from (f'{{ a = "h{2 * n}-h{2 * n + 1}", b = "s{n}" }},' for n in range(switches))
    for ring in (rng.sample(range(switches), switches) for _ in range(4)):
        yield from (f'{{ a = "s{ring[n - 1]}", b = "s{ring[n]}" }},' for n in range(switches))
    yield "]"


def chain(switches: int) -> Iterator[str]:
    """A topology that is too wide for a route."""
    yield "cables = ["
    for n in range(switches):
        yield f'{{ a = "h{n}", b = "s{n}" }}, {{ a = "s{n}", b = "s{n + 1}" }},'
    yield "]"


def write_lines(path: Path, lines: Iterator[str]) -> None:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_zero_frames(path: Path, count: int) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        file.writelines(struct.pack("<IIII64x", *divmod(number, 10**6), 64, 64) for number in range(count))
