"""A command's call to the controllers of a fabric, of which each plane has one."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from ttp_input.errors import InputError, unknown
from ttp_lab.errors import LiveError
from ttp_lab.observe import client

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
    """Prints the answer of each plane that the call concerns. It fails if an order was not carried out."""
    if url and plane:
        raise InputError("give either --plane or --url; each plane has its own address")
    planes = [plane] if url or plane else _planes_concerned(fabric, arguments.get("what"))
    if len(planes) == 1:
        answer = _call(name, fabric, url, planes[0], arguments)
        print(json.dumps(answer, allow_nan=False)) if as_json else show(answer)
        return
    answers, errors = [], []
    for each in planes:
        try:
            answers.append({"plane": each, **_call(name, fabric, url, each, arguments)})
        except (InputError, LiveError) as error:
            answers.append({"plane": each, "error": str(error)})
            errors.append(error)
    if len(errors) == len(planes):
        raise errors[0]
    print(json.dumps({"planes": answers}, allow_nan=False)) if as_json else _show_each(answers, show)
    if errors and name in client.ORDERS:
        raise LiveError(f"{len(errors)} of {len(planes)} planes did not carry out the order")


def _planes_concerned(fabric: str | None, part: str | None) -> Sequence[int | None]:
    """All, unless the call is about one switch, port or cable."""
    from ttp_lab.live.fabric.running import find

    topology = find(fabric).layout.topology
    if part is None:
        return topology.planes
    switch = part.lower().partition("-")[0].partition(":")[0]
    if switch not in topology.plane_of:
        raise InputError(unknown("switch", switch, topology.switches))
    return [topology.plane_of[switch]]


def _call(name: str, fabric: str | None, url: str | None, plane: int | None, arguments: Answer) -> Answer:
    answer = client.call(name, fabric=fabric, url=url, plane=plane, **arguments)
    if name in client.ORDERS and not answer["written"]:
        raise LiveError(
            "the controller has the order, but not every switch has it yet; see `ttpfabric status`"
        )
    return answer


def _show_each(answers: Sequence[Answer], show: Callable[[Answer], None]) -> None:
    for number, answer in enumerate(answers):
        print(*[""] * bool(number), f"plane {answer['plane']}", sep="\n", flush=True)
        print(answer["error"]) if "error" in answer else show(answer)
