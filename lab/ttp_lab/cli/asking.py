"""A command's call to the controllers of a fabric, of which each plane has one."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from ttp_input.errors import InputError, unknown
from ttp_lab.errors import LiveError
from ttp_lab.live.controller.control import in_charge
from ttp_lab.live.system import state
from ttp_lab.observe.client import COMMANDS, Client

Answer = dict[str, Any]


def ask(
    name: str,
    show: Callable[[Answer], None],
    *,
    fabric: str | None,
    url: str | None,
    plane: int | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Prints the answer of each plane that the call concerns. It fails if a command was not carried out."""
    if url and plane:
        raise InputError("give either --plane or --url; each plane has its own address")
    if fabric and url:
        raise InputError("give either --fabric or --url")
    claim = None if url is not None else state.find(fabric)
    planes = _planes_concerned(claim, plane, arguments.get("what")) if claim else [1]

    def call(plane: int) -> Answer:
        answer = (in_charge(claim, plane) if claim else Client.at(url or "")).call(name, **arguments)
        if name in COMMANDS and not answer["written"]:
            raise LiveError(
                "the controller has the command, but not every switch has it yet; see `ttpfabric status`"
            )
        return answer

    if len(planes) == 1:
        answer = call(planes[0])
        print(json.dumps(answer, allow_nan=False)) if as_json else show(answer)
        return
    answers, errors = [], []
    for each in planes:
        try:
            answers.append({"plane": each, **call(each)})
        except (InputError, LiveError) as error:
            answers.append({"plane": each, "error": str(error)})
            errors.append(error)
    if len(errors) == len(planes):
        raise errors[0]
    print(json.dumps({"planes": answers}, allow_nan=False)) if as_json else _show_each(answers, show)
    if errors and name in COMMANDS:
        raise LiveError(f"{len(errors)} of {len(planes)} planes did not carry out the command")


def _planes_concerned(claim: state.Claim, plane: int | None, part: str | None) -> list[int]:
    """All, unless one is chosen, or the call is about one switch, port or cable."""
    plane_of: dict[str, int] = Client(claim.owner_socket).query("planes")
    planes = sorted(set(plane_of.values()))
    if plane and plane not in planes:
        raise InputError(f"choose a plane from 1 to {len(planes)} of the fabric {claim.name!r}")
    if plane or part is None:
        return [plane] if plane else planes
    switch = part.lower().partition("-")[0].partition(":")[0]
    if switch not in plane_of:
        raise InputError(unknown("switch", switch, plane_of))
    return [plane_of[switch]]


def _show_each(answers: Sequence[Answer], show: Callable[[Answer], None]) -> None:
    for number, answer in enumerate(answers):
        print(*[""] * bool(number), f"plane {answer['plane']}", sep="\n", flush=True)
        print(answer["error"]) if "error" in answer else show(answer)
