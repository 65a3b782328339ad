"""`ttpfabric compare`."""

import json
import re

from typer import Exit

from ttp_lab.cli import options

DEFAULT_ROUTINGS = ["ecmp", "flowlet", "adaptive"]


def compare(
    workload: options.Workload,
    topology: options.Topology = None,
    routings: options.Routings = None,
    controls: options.Controls = None,
    vary: options.Vary = None,
    target: options.Target = None,
    steps: options.Steps = None,
    pause: options.Pause = None,
    size: options.Size = None,
    declare: options.Declare = None,
    seeds: options.Seeds = 3,
    first_seed: options.FirstSeed = 1,
    assigned: options.Set = None,
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Run several routings or congestion controls side by side.

    With nothing else to compare, it compares ecmp, flowlet and adaptive routing.
    """
    from ttp_lab import grid, report
    from ttp_lab.dashboard.page import join_replays
    from ttp_lab.output import run_into
    from ttp_lab.tables import write_csv

    fixed = options.given(
        assigned, topology=topology, target=target, steps=steps, pause=pause, size=size, declare=declare
    )
    axes = options.varied(vary, routing=routings, cc=controls)
    if all(len(values) == 1 for values in axes.values()) and "routing" not in fixed:
        axes.setdefault("routing", DEFAULT_ROUTINGS)
    points = grid.points(workload, axes, range(first_seed, first_seed + seeds), fixed)
    grid.check(points)

    rows, notes, errors, folders = [], [], [], {}
    for number, point in enumerate(points, 1):
        scenario = point.scenario()
        folder = out and out / f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', point.title)[:100]}"
        with report.run_progress(scenario, f"{number} of {len(points)}, {point.title}") as observer:
            result = run_into(folder, scenario, observer)
        rows.append(point.row(grid.figures_of(result)))
        if folder:
            folders[point.title if seeds > 1 else point.title.rpartition(" ")[0]] = folder
        notes += result.notes
        errors += [f"{point.title}: {error}" for error in result.errors]

    summary = grid.spread(rows, list(axes))
    if out:
        write_csv(out / "runs.csv", rows)
        write_csv(out / "summary.csv", summary)
        join_replays(out, folders)
    if as_json:
        print(json.dumps({"runs": rows, "summary": summary}, allow_nan=False))
    else:
        report.print_spread(summary, list(axes))
    report.print_remarks(notes, errors)
    raise Exit(1 if errors else 0)
