"""The options that describe an experiment. One that is left out is None, so a file's value holds."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_input.table import assignments

ROUTINGS = "adaptive, ecmp, wcmp, flowlet, spray, or a .py file"
CONTROLS = "ecn, fixed, dcqcn, timely, hpcc, or a .py file"

Workload = Annotated[
    str,
    Argument(
        metavar="WORKLOAD",
        help="incast, permutation, failover, allreduce, allgather, alltoall, kvcache or poisson, with "
        ":KEY=VALUE,... if wanted; or a scenario .toml, an htsim .cm, an ns-3 flow file or a file of sizes.",
    ),
]
Topology = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="fat-tree:k=8 or leaf-spine:leaves=8,spines=4,hosts=4, with ,rate=100G,delay=1us if wanted; or "
        "a .toml, an htsim .topo or an ns-3 topology. Default: the smallest fat-tree that fits, from k=4.",
    ),
]
Target = Annotated[str | None, Option(metavar="NAME", help="sim (default), embedded or bmv2.")]
Routing = Annotated[str | None, Option(metavar="NAME", help=f"{ROUTINGS}. Default: adaptive.")]
Control = Annotated[str | None, Option(metavar="NAME", help=f"{CONTROLS}. Default: ecn.")]
Program = Annotated[
    str | None, Option(metavar="DIR", help="Run the P4 program that `build` left in this folder.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Of everything random. Default: 1.")]
Routings = Annotated[list[str] | None, Option("--routing", metavar="A,B", help=f"Of: {ROUTINGS}.")]
Controls = Annotated[list[str] | None, Option("--cc", metavar="A,B", help=f"Of: {CONTROLS}.")]
Vary = Annotated[
    list[str] | None, Option(metavar="KEY=A,B", help="Try each value of a setting or parameter. Repeatable.")
]
Steps = Annotated[int | None, Option(metavar="N", help="Repeat the workload on the same TTP links.")]
Pause = Annotated[str | None, Option(metavar="TIME", help="The pause between steps. Default: 20ms.")]
Until = Annotated[
    str | None,
    Option(metavar="TIME", help="Stop each step after this long, and report what each flow delivered."),
]
Size = Annotated[
    str | None, Option(metavar="BYTES", help="Of each flow, or of a collective's array, as in 16MB.")
]
Declare = Annotated[
    bool | None,
    Option("--declare/--no-declare", help="Tell the controller the traffic beforehand.", show_default=False),
]
Seeds = Annotated[int, Option(metavar="N", min=1, help="How many seeds to run.")]
FirstSeed = Annotated[int, Option("--seed", metavar="N", min=0, help="The first seed.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Any setting or workload parameter, as in fan_in=127. Repeatable."
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write the results to this folder.")]


def given(assigned: list[str] | None, **named: Any) -> dict[str, Any]:
    """The values of `--set` and of the named options that are there."""
    values = assignments(assigned or ())
    present = {key: value for key, value in named.items() if value is not None}
    for key in values.keys() & {"workload", *present}:
        raise InputError(f"{key} is given twice")
    return present | values


def varied(vary: list[str] | None, **named: list[str] | None) -> dict[str, list[str]]:
    """The values of `--vary` and of named options, all of which take lists."""
    axes: dict[str, list[str]] = {}
    named_pairs = [(key, text) for key, texts in named.items() for text in texts or ()]
    for key, text in named_pairs + [pair for each in vary or () for pair in assignments([each]).items()]:
        values = axes.setdefault(key, [])
        for number, piece in enumerate(filter(None, map(str.strip, text.split(",")))):
            # In `fat-tree:k=4,rate=10G,fat-tree:k=8`, the second piece goes on with the first.
            if number and re.match(r"[\w-]+=", piece):
                values[-1] += f",{piece}"
            else:
                values.append(piece)
    return axes
