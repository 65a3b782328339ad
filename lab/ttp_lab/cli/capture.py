"""`ttpfabric capture`."""

import contextlib
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_input.units import time_ps
from ttp_lab.cli import live_options
from ttp_lab.errors import LiveError


def capture(
    cable: Annotated[str, Argument(metavar="CABLE", help="Its two ends, as in leaf0-spine1 or h0-leaf0.")],
    out: Annotated[
        Path | None, Option("--out", "-w", metavar="FILE", help="Default: CABLE.pcap. - is standard output.")
    ] = None,
    time: Annotated[
        str | None, Option("--time", "-t", metavar="TIME", help="How long. Default: until Ctrl-C.")
    ] = None,
    fabric: live_options.Fabric = None,
) -> None:
    """Write both directions of a running fabric's cable to a pcap."""
    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.network.capture import capturing, open_capture

    layout, ends = find(fabric).layout, cable.lower().split("-")
    if len(ends) != 2:
        raise InputError("write a cable's two ends, as in leaf0-spine1")
    index = layout.topology.cable_between(*ends)
    duration_s = None if time is None else time_ps(time) / 1e12
    path = out or Path(f"{cable.replace(':', '_')}.pcap")
    with (
        sys.stdout.buffer if str(path) == "-" else open_capture(path) as output,
        capturing(layout, index, output) as running,
        contextlib.suppress(KeyboardInterrupt, subprocess.TimeoutExpired),
    ):
        print(f"capturing {layout.topology.cables[index].name} to {path}", file=sys.stderr, flush=True)
        running.writer.wait(duration_s)
    if running.failure:
        raise LiveError(f"the capture in {path} is not whole: {running.failure}")
