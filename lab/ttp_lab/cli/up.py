"""`ttpfabric up`."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

from typer import Argument, Option

from ttp_lab.cli import live_options, options
from ttp_lab.scenario.settings import OF_FABRIC

if TYPE_CHECKING:
    from ttp_lab.live.fabric.owner import Owner
    from ttp_lab.observe.outlets import Outlets
    from ttp_lab.scenario.model import Scenario

CHECK_INTERVAL_S = 1.0
Target = Annotated[
    Literal["embedded", "bmv2"] | None, Option(help="The switches. Default: the scenario's, or embedded.")
]


@options.takes([*OF_FABRIC, "payload"], target=Target)
def up(
    given: dict[str, Any],
    scenario: Annotated[
        str | None,
        Argument(metavar="[SCENARIO]", help="Take the topology, tenants and settings from this .toml."),
    ] = None,
    name: Annotated[str, Option(help="What other commands call this fabric.")] = "default",
    controller: Annotated[
        bool, Option(help="Without it, the switches wait empty for `ttpfabric controller`, or for yours.")
    ] = True,
    prompt: Annotated[bool, Option(help="Offer Mininet's prompt, if this is a terminal.")] = True,
    incast: Annotated[
        bool, Option("--incast", help="Run an incast on and off, for as long as it is up.")
    ] = False,
    dashboard: live_options.Dashboard = None,
    collector: live_options.Collector = None,
    token_file: live_options.TokenFile = None,
) -> None:
    """Start a Mininet fabric that stays up. Needs root."""
    from ttp_lab.observe.outlets import Outlets
    from ttp_lab.runner.targets import prepare_fabric

    outlets = Outlets.of(dashboard, collector, token_file)
    wanted = prepare_fabric(scenario, "embedded", **given)
    with started_aloud(wanted, name, outlets, sys.stdout, controller, stays_up=True) as owner:
        if incast:
            owner.incast("repeat")
        if prompt and sys.stdin.isatty():
            from ttp_lab.cli.prompt import interact

            interact(owner)
            return
        print("Ctrl-C or SIGTERM takes it down.", flush=True)
        told = 0
        while True:
            time.sleep(CHECK_INTERVAL_S)
            owner.own_incast.keep_repeating()
            for death in owner.deaths()[told:]:
                print(death, file=sys.stderr, flush=True)
                told += 1


@contextlib.contextmanager
def started_aloud(
    wanted: "Scenario",
    name: str,
    outlets: "Outlets",
    out: TextIO,
    controller: bool = True,
    stays_up: bool = False,
) -> Iterator["Owner"]:
    """Starts a fabric, and says on `out` where it is."""
    from ttp_lab.cli import report
    from ttp_lab.live.system import needs

    needs.require(wanted.target)  # before the imports that only Linux has
    from ttp_lab.live.controller.control import dashboard_line, in_charge, token_line
    from ttp_lab.live.fabric.owner import started

    report.print_remarks(wanted.topology.notes)
    with started(
        wanted, name, lambda text: print(f"{text}...", file=sys.stderr), controller, outlets, stays_up
    ) as owner:
        print(owner.layout.summary(), file=out, flush=True)
        planes = wanted.topology.planes
        for plane in planes if controller and outlets.dashboard else ():
            url = in_charge(owner.layout.claim, plane).query("status")["dashboard"]
            print(dashboard_line(url, plane, len(planes)), file=out, flush=True)
        if controller and outlets.dashboard:
            print(token_line(outlets), file=out, flush=True)
        yield owner
