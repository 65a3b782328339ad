"""The options that describe an experiment. Those of settings are made from the schema."""

import functools
import inspect
import re
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_input.table import assignments
from ttp_lab.scenario.settings import SCHEMA
from ttp_lab.scenario.stacks import STACKS

Command = Callable[..., None]


def _option(key: str) -> Any:
    setting = SCHEMA[key]
    flag, _, metavar = setting.option.partition(" ")
    text = f"{setting.meaning} Default: {setting.shown_default}.".replace("`", "")
    return Option(flag, metavar=metavar or None, help=text, show_default=False)


ROUTINGS, CONTROLS = (SCHEMA[key].meaning.replace("`", "").rstrip(".") for key in ("routing", "cc"))

Workload = Annotated[
    str,
    Argument(
        metavar="WORKLOAD",
        help="training, incast, permutation, failover, allreduce, allgather, reducescatter, alltoall, "
        "broadcast, kvcache or poisson, with :KEY=VALUE,... if wanted; or a scenario .toml, a folder of "
        "Chakra traces, a GOAL or SimAI file, an htsim .cm, an ns-3 flow file or a file of sizes.",
    ),
]
Topology = Annotated[str | None, _option("topology")]
Target = Annotated[str | None, _option("target")]
Routings = Annotated[list[str] | None, Option("--routing", metavar="A,B", help=f"{ROUTINGS}.")]
Controls = Annotated[list[str] | None, Option("--cc", metavar="A,B", help=f"{CONTROLS}.")]
Stacks = Annotated[
    list[str] | None, Option("--stack", metavar="A,B", help=f"Whole stacks: {', '.join(STACKS)}; or all.")
]
Vary = Annotated[
    list[str] | None, Option(metavar="KEY=A,B", help="Try each value of a setting or parameter. Repeatable.")
]
Size = Annotated[
    str | None, Option(metavar="BYTES", help="Of each flow, or of a collective's array, as in 16MB.")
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


def takes(
    keys: Iterable[str] = SCHEMA, but: Container[str] = (), **further: Any
) -> Callable[[Command], Command]:
    """Gives a command the options of settings, the `further` ones and `--set`.

    They stand in for its parameter `given`, which receives their values by key. An option that is left
    out is not among them, so that a file's value holds.
    """
    named = {key: _annotation(key) for key in keys if SCHEMA[key].option and key not in but} | further
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (named | {"assigned": Set}).items()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(assigned: list[str] | None, **values: Any) -> None:
            present = {key: value for key in named if (value := values.pop(key)) not in (None, [])}
            others = assignments(assigned or ())
            for key in others.keys() & {"workload", *present}:
                raise InputError(f"{key} is given twice")
            command(given=present | others, **values)

        own = inspect.signature(command).parameters.values()
        every = [new for each in own for new in (added if each.name == "given" else [each])]
        vars(gathered)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in every])
        return gathered

    return decorate


def _annotation(key: str) -> Any:
    kind = SCHEMA[key].type
    return Annotated[(kind if kind in (int, bool) else str) | None, _option(key)]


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
