"""`ttpfabric traffic`."""

import json
import time
from typing import Annotated, Any

from typer import Exit, Option

from ttp_input.errors import InputError
from ttp_input.units import time_ps
from ttp_lab.cli import live_options, options
from ttp_lab.scenario.settings import OF_FABRIC


@options.takes(but=OF_FABRIC, size=options.Size)
def traffic(
    workload: options.Workload,
    given: dict[str, Any],
    again_after: Annotated[
        str | None, Option(metavar="TIME", help="Rest this long and run it again, until Ctrl-C.")
    ] = None,
    fabric: live_options.Fabric = None,
    as_json: options.Json = False,
) -> None:
    """Run a workload on a running fabric."""
    from ttp_lab.cli import report
    from ttp_lab.cli.progress import run_progress
    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.run import joined

    for key in given.keys() & OF_FABRIC:
        raise InputError(f"{key} is the fabric's own: give it to `ttpfabric up`")
    rest_s = None if again_after is None else time_ps(again_after) / 1e12
    running = find(fabric)
    scenario = joined.prepare(running, workload, given)
    report.print_remarks(joined.ignored(running, scenario))
    while True:
        with run_progress(scenario, scenario.name) as observer:
            result = joined.run(running, scenario, observer)
        if as_json:
            print(json.dumps(result.to_json(), allow_nan=False), flush=True)
        else:
            report.print_result(result)
        report.print_remarks(result.measured.notes, result.errors)
        if rest_s is None:
            raise Exit(1 if result.errors else 0)
        time.sleep(rest_s)
