"""`ttpfabric declare`, `drain` and `routing`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ttp_input import units
from ttp_input.errors import InputError, shown
from ttp_input.text import read_text
from ttp_lab.cli import live_options, options

Answer = dict[str, Any]

MAX_FILE_BYTES = 16_000_000


def declare(
    job: Annotated[str, Argument(help="The name that telemetry will give its traffic.")],
    transfers: Annotated[
        list[str] | None, Argument(metavar="[SRC,DST,SIZE[,VC]]...", help="One phase, as in h0,h5,16MB.")
    ] = None,
    phases: Annotated[
        Path | None, Option(metavar="FILE", help="JSON: a list of phases, each of {src, dst, bytes, vc}.")
    ] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="The job has ended.")] = False,
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    plane: live_options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Tell the controller a job's traffic, so that it is placed before it starts."""
    if [bool(transfers), bool(phases), withdraw].count(True) != 1:
        raise InputError("give one of: transfers such as h0,h5,16MB; --phases FILE; --withdraw")
    listed = _read_phases(phases) if phases else [[_transfer(text) for text in transfers or ()]]

    def lines(answer: Answer) -> list[str]:
        return [f"job {job} is withdrawn"] if withdraw else _placement_lines(answer)

    _command("declare", lines, fabric=fabric, url=url, plane=plane, as_json=as_json, job=job, phases=listed)


def _placement_lines(answer: Answer) -> list[str]:
    lines = [f"job {answer['job']}: {answer['placed_links']} of {answer['links']} TTP links are placed"]
    if answer["unknown_hosts"]:
        lines.append(f"these hosts are not known yet: {', '.join(answer['unknown_hosts'])}")
    if answer["routing"] != "adaptive" and not answer["routing"].endswith(".py"):
        lines.append(f"the routing is {answer['routing']}, which follows no placement")
    return lines


def drain(
    what: Annotated[str, Argument(help="A switch (spine1), a port (spine1:3) or a cable (leaf0-spine1).")],
    undo: Annotated[bool, Option("--undo", help="Put it back in service.")] = False,
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Move traffic off a cable or a switch. Only adaptive routing does so without reordering."""

    def lines(answer: Answer) -> list[str]:
        return [f"{cable} is {'in service' if undo else 'drained'}" for cable in answer["cables"]]

    _command("drain", lines, fabric=fabric, url=url, plane=None, as_json=as_json, what=what, drained=not undo)


def routing(
    name: Annotated[str, Argument(help="adaptive, ecmp, wcmp, flowlet or spray.")],
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    plane: live_options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Switch a running fabric's routing."""

    def lines(answer: Answer) -> list[str]:
        return [f"routing is {answer['routing']}"]

    _command("routing", lines, fabric=fabric, url=url, plane=plane, as_json=as_json, routing=name)


def _command(name: str, lines: Callable[[Answer], list[str]], **arguments: Any) -> None:
    from ttp_lab.cli.asking import ask

    ask(name, lambda answer: print(*lines(answer), sep="\n"), **arguments)


def _transfer(text: str) -> dict[str, Any]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (3, 4):
        raise InputError(f"{shown(text)} is not a transfer such as h0,h5,16MB")
    vc = {"vc": units.whole(parts[3], "a VC", 0, 255)} if parts[3:] else {}
    return {"src": parts[0], "dst": parts[1], "bytes": units.size_bytes(parts[2]), **vc}


def _read_phases(path: Path) -> object:
    try:
        phases = json.loads(read_text(path, MAX_FILE_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", path, error.lineno) from None
    except RecursionError:
        raise InputError("its lists are nested too deeply", path) from None
    if not isinstance(phases, list) or not any(phases):
        raise InputError("it must hold a list of phases, each a list of transfers", path)
    return phases
