"""`ttpfabric controller`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_lab.cli import live_options, options


def _pem(what: str) -> object:
    return Option(metavar="PEM", exists=True, dir_okay=False, help=what)


def controller(
    scenario: Annotated[
        str | None,
        Argument(
            metavar="[SCENARIO]",
            help="For switches of your own: take the topology, tenants and settings from this .toml.",
        ),
    ] = None,
    fabric: live_options.Fabric = None,
    topology: Annotated[
        str | None,
        Option(metavar="SPEC", help="For switches of your own: their ports, and the cables to expect."),
    ] = None,
    address: Annotated[
        str | None,
        Option(
            metavar="PATTERN",
            help="For switches of your own: each switch's P4Runtime address. It may hold {name}, {id} "
            "(from 1) and {port} (from 9559). Default: 127.0.0.1:{port}.",
        ),
    ] = None,
    payload: Annotated[
        int | None,
        Option(
            metavar="BYTES",
            help="For switches of your own: the largest payload that hosts send. Default: 1024.",
        ),
    ] = None,
    routing: Annotated[str | None, Option(metavar="NAME", help=f"{options.ROUTINGS}.")] = None,
    program: Annotated[
        Path | None, Option(metavar="DIR", help="Load the P4 program that `build` left in this folder.")
    ] = None,
    tls_ca: Annotated[Path | None, _pem("Use TLS, and trust switches that this signed.")] = None,
    tls_cert: Annotated[Path | None, _pem("The controller's own certificate.")] = None,
    tls_key: Annotated[Path | None, _pem("That certificate's key.")] = None,
    dashboard: live_options.Dashboard = None,
    collector: live_options.Collector = None,
    token_file: live_options.TokenFile = None,
) -> None:
    """Run the controller against running switches. A second one waits as a standby."""
    import asyncio
    import sys
    from dataclasses import replace

    from ttp_lab.live.controller import control_plans
    from ttp_lab.live.controller.control import token_line
    from ttp_lab.live.controller.main import serve
    from ttp_lab.live.controller.tls import credentials
    from ttp_lab.observe.outlets import Outlets
    from ttp_lab.runner.targets import prepare_fabric

    if (fabric is not None) if scenario or topology else (address or tls_ca or payload):
        raise InputError(
            "give either --fabric, or a scenario or --topology with its --address, --payload and TLS options"
        )
    if (tls_cert is None) != (tls_key is None) or (tls_cert and not tls_ca):
        raise InputError("--tls-cert and --tls-key go together, and need --tls-ca")
    outlets = Outlets.of(dashboard, collector, token_file)
    if scenario or topology:
        wanted = prepare_fabric(scenario, "sim", topology=topology, payload=payload, target="sim")
        plans, folder = control_plans.of_own_switches(wanted, address), None
    else:
        from ttp_lab.live.fabric.running import find

        running = find(fabric)
        plans, folder = list(running.control_plans), running.layout.claim.folder
        outlets = replace(outlets, token=outlets.token or plans[0].outlets.token)
    tls = credentials(tls_ca, tls_cert, tls_key) if tls_ca else None
    plans = [control_plans.changed(plan, routing, program) for plan in plans]
    plans = control_plans.with_outlets(plans, outlets)
    if outlets.dashboard:
        print(token_line(outlets), file=sys.stderr, flush=True)
    asyncio.run(serve(plans, folder, tls))
