"""`ttpfabric run`."""

import sys
from typing import Annotated

from typer import Exit, Option

from ttp_lab.cli import options


def run(
    workload: options.Workload,
    topology: options.Topology = None,
    routing: options.Routing = None,
    cc: options.Control = None,
    target: options.Target = None,
    steps: options.Steps = None,
    pause: options.Pause = None,
    until: options.Until = None,
    size: options.Size = None,
    declare: options.Declare = None,
    seed: options.Seed = None,
    start_unit: Annotated[
        str | None, Option(metavar="UNIT", help="Of a flow file's start times: ps, ns, us, ms or s.")
    ] = None,
    program: options.Program = None,
    trimming: Annotated[
        bool | None, Option("--trimming", help="Answer a frame that meets a full queue with a NACK.")
    ] = None,
    ecn: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Fixed ECN thresholds, in frames. Default: tuned.")
    ] = None,
    flowlet_gap: Annotated[
        int | None, Option(metavar="FRAMES", help="The gap that starts a flowlet, in frame times.")
    ] = None,
    capture: Annotated[
        list[str] | None,
        Option(metavar="A-B", help="Record a cable, such as h0-leaf0, to A-B.pcap. Repeatable."),
    ] = None,
    assigned: options.Set = None,
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Run one experiment."""
    from ttp_lab.cli import report
    from ttp_lab.results.tables import json_line
    from ttp_lab.runner.output import run_into
    from ttp_lab.runner.targets import prepare

    given = options.given(
        assigned,
        topology=topology,
        routing=routing,
        cc=cc,
        target=target,
        steps=steps,
        pause=pause,
        until=until,
        size=size,
        declare=declare,
        seed=seed,
        start_unit=start_unit,
        program=program,
        trimming=trimming,
        ecn_frames=ecn,
        flowlet_gap_frames=flowlet_gap,
        capture=capture or None,
    )
    scenario = prepare(workload, **given)
    report.print_remarks(scenario.topology.notes + scenario.flows.notes)
    with report.run_progress(scenario, scenario.name) as observer:
        result = run_into(out, scenario, observer)
    if as_json:
        sys.stdout.writelines(json_line(result.contents()))
    else:
        report.print_result(result)
    report.print_remarks(result.measured.notes, result.errors)
    raise Exit(1 if result.errors else 0)
