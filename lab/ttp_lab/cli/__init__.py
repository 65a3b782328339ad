"""The `ttpfabric` command. Each subcommand has a module here, which imports what is heavy only when run."""

# ruff: noqa: E402
import atexit
import gc
import sys

from ttp_lab.garbage import YOUNG_OBJECTS

gc.set_threshold(YOUNG_OBJECTS)  # first, since the imports below make many objects and no garbage

import typer

from ttp_lab.cli import (
    attach,
    build,
    capture,
    clean,
    compare,
    controller,
    controller_commands,
    decode,
    demo,
    doctor,
    execute,
    fault,
    launch,
    perf,
    ptf,
    run,
    shell,
    status,
    sweep,
    switch,
    traffic,
    up,
)
from ttp_lab.errors import LiveError, is_bad_input

app = typer.Typer(
    help="An open P4 fabric for TTPoE, with telemetry-driven routing that never reorders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(demo.demo)
app.command()(run.run)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(build.build)
app.command()(decode.decode)
app.command(context_settings=launch.SETTINGS)(launch.launch)
app.command()(up.up)
app.command()(controller.controller)
app.command()(status.status)
app.command()(status.trace)
app.command()(status.blame)
app.command()(controller_commands.declare)
app.command()(controller_commands.drain)
app.command()(controller_commands.routing)
app.command()(traffic.traffic)
app.command()(perf.perf)
app.command()(fault.fault)
app.command()(capture.capture)
app.command()(attach.attach)
app.command("exec", context_settings=execute.SETTINGS)(execute.execute)
app.command()(doctor.doctor)
app.command()(clean.clean)
app.command()(ptf.ptf)
app.command(context_settings=switch.SETTINGS)(switch.switch)
app.command(context_settings=shell.SETTINGS)(shell.shell)


def main() -> None:
    atexit.register(gc.freeze)  # Python would search every object for garbage before it ends
    try:
        app()
    except ValueError as error:
        if not is_bad_input(error):
            raise
        _fail(error, 2)
    except LiveError as error:
        _fail(error, 1)


def _fail(error: Exception, code: int) -> None:
    print(f"ttpfabric: {error}", file=sys.stderr)
    sys.exit(code)
