"""`ttpfabric run`."""

import sys
from typing import Annotated, Any

from typer import Exit, Option

from ttp_lab.cli import options
from ttp_lab.garbage import lasting, leave_to_exit

StartUnit = Annotated[
    str | None, Option(metavar="UNIT", help="Of a flow file's start times: ps, ns, us, ms or s.")
]
Capture = Annotated[
    list[str] | None, Option(metavar="A-B", help="Record a cable, such as h0-leaf0, to A-B.pcap. Repeatable.")
]


@options.takes(size=options.Size, start_unit=StartUnit, capture=Capture)
def run(
    workload: options.Workload,
    given: dict[str, Any],
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Run one experiment."""
    with lasting():
        from ttp_lab.cli import report
        from ttp_lab.cli.progress import run_progress
        from ttp_lab.results.tables import json_line
        from ttp_lab.runner.output import run_into
        from ttp_lab.runner.targets import prepare

    leave_to_exit()
    scenario = prepare(workload, **given)
    report.print_remarks(scenario.topology.notes + scenario.flows.notes)
    if scenario.watch and out is None:
        report.print_remarks(["what `watch` records is kept only with --out DIR"])
    with run_progress(scenario, scenario.name) as observer:
        result = run_into(out, scenario, observer)
    if as_json:
        sys.stdout.writelines(json_line(result.contents()))
    else:
        report.print_result(result)
    report.print_remarks(result.measured.notes, result.errors)
    raise Exit(1 if result.errors else 0)
