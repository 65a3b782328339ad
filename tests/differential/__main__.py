"""python -m tests.differential: many frames through real BMv2 and the embedded switch, which must agree."""

import argparse
import sys
import time
from pathlib import Path

import ttp_p4
from tests.differential import bmv2
from tests.differential.compare import Difference, compare
from tests.differential.programs import compiled, tutorial_sources
from tests.differential.recording import recorded_leaf


def show_progress(tally):
    print(f"  {tally.frames_in:,} frames agree so far", file=sys.stderr, flush=True)


def agrees(name, program, flags, recordings=()):
    began_s = time.monotonic()
    try:
        tally = compare(program, flags.frames, flags.seed, recordings, show_progress)
    except Difference as difference:
        print(f"{name}: DIFFERS at {difference}", flush=True)
        return False
    print(
        f"{name}: agrees on {tally.frames_in:,} frames in, {tally.frames_out:,} out,"
        f" {tally.updates:,} updates; copies raced for {tally.raced} ({time.monotonic() - began_s:.0f} s)",
        flush=True,
    )
    for counter, cells in tally.counted.items():
        print(f"  {counter}:", ", ".join(f"{index}={count:,}" for index, count in sorted(cells.items())[:16]))
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, metavar="P4", help="default: ttpfabric's program")
    parser.add_argument("--tutorials", type=Path, metavar="FOLDER", help="a checkout of p4lang/tutorials")
    parser.add_argument("--frames", type=int, default=20_000, help="for each program; default %(default)s")
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    if reason := bmv2.why_unavailable():
        parser.error(reason)
    tutorials = list(tutorial_sources(flags.tutorials)) if flags.tutorials else []
    if flags.tutorials and not tutorials:
        parser.error(f"{flags.tutorials} has no exercises")
    try:
        results = [agrees(source.name, compiled(source), flags) for source in flags.sources + tutorials]
    except ttp_p4.ProgramError as error:
        parser.error(str(error))
    if not results:
        recordings = [
            recorded_leaf("permutation"),
            recorded_leaf("permutation", lanes=1, steps=2),
            recorded_leaf("alltoall", cc="hpcc", lanes=1),
            recorded_leaf("incast", lanes=1),
        ]
        results = [agrees("ttpfabric", ttp_p4.load(), flags, recordings)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
