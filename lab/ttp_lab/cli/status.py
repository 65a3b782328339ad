"""`ttpfabric status`, `trace` and `blame`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ttp_input.errors import InputError
from ttp_lab.cli import live_options, options

Host = Annotated[str, Argument(help="A host, as h3 or by its MAC address.")]


def status(
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    plane: live_options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Show a running fabric: its cables, jobs, queues, drops and latest decisions."""
    _ask("status", fabric=fabric, url=url, plane=plane, as_json=as_json)


def trace(
    src: Host,
    dst: Host,
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    plane: live_options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Show the path from one host to another: each hop's queue and latency, and the drops on it."""
    _ask("trace", fabric=fabric, url=url, plane=plane, as_json=as_json, src=src, dst=dst)


def blame(
    job: Annotated[str | None, Argument(metavar="[JOB]", help="Default: every job.")] = None,
    step: Annotated[
        int, Option(metavar="INDEX", help="The step's index, as in JSON: 0 is step 1, and -1 the latest.")
    ] = -1,
    run: Annotated[
        Path | None, Option(metavar="DIR", help="Ask the recording of `--out`, not a running fabric.")
    ] = None,
    fabric: live_options.Fabric = None,
    url: live_options.Url = None,
    plane: live_options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Say which cable slowed a job's step."""
    from ttp_lab.cli import printing
    from ttp_lab.dashboard.page import recorded_blame

    if run and (fabric or url or plane):
        raise InputError("give only one of --run, --fabric and --url; --plane is for a running fabric")
    if run:
        printing.show(recorded_blame(run, job, step), printing.print_blame, as_json)
    else:
        _ask("blame", fabric=fabric, url=url, plane=plane, as_json=as_json, job=job, step=step)


def _ask(name: str, **arguments: Any) -> None:
    from ttp_lab.cli import printing
    from ttp_lab.cli.asking import ask

    printer = {"status": printing.print_status, "trace": printing.print_trace, "blame": printing.print_blame}
    ask(name, lambda answer: printing.show(answer, printer[name], as_json=False), **arguments)
