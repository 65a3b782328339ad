"""`ttpfabric shell`."""

from typing import Annotated

import typer
from typer import Argument, Option

from ttp_input.errors import InputError, unknown
from ttp_lab.cli import live_options, options
from ttp_lab.scenario.settings import TARGETS

SETTINGS = {"allow_extra_args": True}
# The first is below any controller's bid, and the second above it.
_MODEST_BID, _WINNING_BID = 1, 1 << 64


def shell(
    context: typer.Context,
    switch: Annotated[
        str,
        Argument(metavar="SWITCH", help="A switch's name, or any P4Runtime server's HOST:PORT or unix:PATH."),
    ],
    fabric: live_options.Fabric = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="sim: simulate a fabric. Default: join the one that is up.")
    ] = None,
    workload: Annotated[
        str | None, Option(metavar="NAME", help="What sim runs before the shell opens. Default: permutation.")
    ] = None,
    topology: options.Topology = None,
    device_id: Annotated[int, Option(metavar="ID", min=0, help="Of a server that is given by address.")] = 0,
    take_over: Annotated[
        bool,
        Option("--take-over", help="Outbid a running controller. Otherwise the shell only reads beside one."),
    ] = False,
) -> None:
    """Open p4runtime-shell on a switch. What follows -- goes to that shell."""
    from ttp_lab.cli.shell.program import interrupts_left_to_shell, run_shell, shell_python

    def client(address: str, device: int) -> int:
        return run_shell(address, device, _WINNING_BID if take_over else _MODEST_BID, context.args)

    if target is not None and target not in TARGETS:
        raise InputError(unknown("target", target, TARGETS))
    if target != "sim" and (workload or topology):
        raise InputError("--workload and --topology are for --target sim")

    shell_python()  # installs it now, while Ctrl-C still stops that
    if target == "sim":
        from ttp_lab.cli.shell.simulated import serve_after
        from ttp_lab.runner.targets import prepare

        scenario = prepare(workload or "permutation", topology=topology, target=target)
        raise typer.Exit(serve_after(scenario, switch, client))
    place = (switch, device_id) if ":" in switch else _locate(switch, fabric, target)
    with interrupts_left_to_shell():
        raise typer.Exit(client(*place))


def _locate(switch: str, fabric: str | None, target: str | None) -> tuple[str, int]:
    from ttp_lab.live.fabric.running import find

    layout = find(fabric).layout
    if target not in (None, layout.target):
        raise InputError(f"the fabric that is up is on {layout.target}, not {target}")
    plan = layout.switch(switch)
    return plan.address, plan.device_id
