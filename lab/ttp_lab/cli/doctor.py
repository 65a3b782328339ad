"""`ttpfabric doctor`."""

import shutil
from typing import Annotated, Literal

from typer import Exit, Option

from ttp_lab.live.system import needs

# Program: what it is for, and how to get it.
OPTIONAL = {
    "tcpdump": ("capturing a live cable", "apt-get install tcpdump"),
    "ping": ("`pingall` at the prompt", "apt-get install iputils-ping"),
    "iperf3": ("`iperf` at the prompt", "apt-get install iperf3"),
}


def doctor(
    target: Annotated[
        Literal["sim", "embedded", "bmv2"], Option(help="Exit with status 1 if this one can't run.")
    ] = "sim",
) -> None:
    """Say what each target lacks on this machine, and how to get it."""
    lacking = {"sim": [], "embedded": needs.lacks("embedded"), "bmv2": needs.lacks("bmv2")}
    for name, lacks in lacking.items():
        print(f"{name}: {'lacks' if lacks else 'ready'}", *lacks, sep="\n  ")
    for program, (purpose, remedy) in OPTIONAL.items():
        if shutil.which(program) is None:
            print(f"optional: {program}, for {purpose}: {remedy}")
    if not lacking["embedded"]:
        _report_fabrics()
    raise Exit(1 if lacking[target] else 0)


def _report_fabrics() -> None:
    from ttp_lab.live.system import state

    if running := [claim.name for claim in state.running()]:
        print(f"running: {', '.join(running)}")
    if abandoned := [claim.name for claim in state.abandoned()]:
        print(f"left by a killed command: {', '.join(abandoned)}; remove with `ttpfabric clean`")
