"""`ttpfabric exec`."""

import os
from typing import Annotated

from typer import Argument

from ttp_lab.cli import live_options

# Options after the node's name are the command's own.
SETTINGS = {"allow_interspersed_args": False}


def execute(
    node: Annotated[str, Argument(metavar="NODE", help="A host such as h0, or a switch.")],
    command: Annotated[list[str] | None, Argument(metavar="[COMMAND]...", help="Default: bash.")] = None,
    fabric: live_options.Fabric = None,
) -> None:
    """Run a command, or a shell, on a host of a running fabric. It ends with the fabric."""
    from ttp_lab.live.fabric.running import find

    layout = find(fabric).layout
    arguments = layout.namespace(node).command(command or ["bash"])
    os.execvpe(arguments[0], arguments, layout.claim.environment())
