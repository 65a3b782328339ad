"""`ttpfabric fault`."""

import signal
import time
from typing import Annotated

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_lab.cli import live_options
from ttp_lab.faults import NAMED_FAULTS

EXAMPLES = {"cable": "leaf0-spine1", "switch": "spine1", "host": "h3", "plane": "1"}


def fault(
    kind: Annotated[str, Argument(metavar="KIND", help=f"One of {', '.join(NAMED_FAULTS)}.")],
    subject: Annotated[
        str | None,
        Argument(
            metavar="[WHAT]", help="A cable (leaf0-spine1, or busiest), switch, host or plane (from 1)."
        ),
    ] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Wait this long, then mend it.")] = None,
    times: Annotated[int | None, Option(metavar="N", help="How often a cable flaps.")] = None,
    loss: Annotated[str | None, Option(metavar="SHARE", help="Of a lossy cable, as in 1%.")] = None,
    rate: Annotated[str | None, Option(metavar="BPS", help="Of a slow cable, as in 2M or 50%.")] = None,
    fabric: live_options.Fabric = None,
) -> None:
    """Break or mend a part of a running fabric."""
    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.run import single_fault

    kind = kind.lower().replace("-", "_")
    if duration is not None and duration.endswith("%"):
        raise InputError("--duration is a time, such as 2s")
    part = kind.partition("_")[0]
    if part == "controller" and subject:
        raise InputError(f"{kind} takes no name")
    if part in EXAMPLES and subject is None:
        raise InputError(f"name the {part}, as in `ttpfabric fault {kind} {EXAMPLES[part]}`")
    given = {
        part: subject,
        "duration": duration,
        "times": times,
        "loss": loss,
        "rate": rate,
    }
    values = {key: value for key, value in given.items() if value is not None}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    single_fault.play(find(fabric), {"kind": kind, **values}, _tell)


def _tell(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", flush=True)
