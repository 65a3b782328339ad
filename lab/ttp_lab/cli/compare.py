"""`ttpfabric compare`."""

import json
from contextlib import nullcontext
from functools import partial
from typing import Any

from typer import Exit

from ttp_lab.cli import options

DEFAULT_ROUTINGS = ["ecmp", "flowlet", "adaptive"]


@options.takes(but=("routing", "cc", "stack", "seed"), size=options.Size)
def compare(
    workload: options.Workload,
    given: dict[str, Any],
    routings: options.Routings = None,
    controls: options.Controls = None,
    stacks: options.Stacks = None,
    vary: options.Vary = None,
    seeds: options.Seeds = 3,
    first_seed: options.FirstSeed = 1,
    as_json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Run several routings, congestion controls or whole stacks side by side.

    With nothing else to compare, it compares ecmp, flowlet and adaptive routing.
    """
    from ttp_lab.cli import report
    from ttp_lab.cli.progress import run_progress
    from ttp_lab.dashboard.page import MOST_RUNS, join_replays
    from ttp_lab.results.tables import write_csv
    from ttp_lab.runner import earlier, grid, ranking
    from ttp_lab.runner.output import results_in, run_drafted, run_into

    axes = options.varied(vary, routing=routings, cc=controls, stack=stacks)
    if all(len(values) == 1 for values in axes.values()) and "routing" not in given and "stack" not in axes:
        axes.setdefault("routing", DEFAULT_ROUTINGS)
    points = grid.points(workload, axes, range(first_seed, first_seed + seeds), given)
    grid.check(points)

    folders = [earlier.run_folder(number, point.title) for number, point in enumerate(points, 1)]
    rows, notes, errors = [], [], []
    with results_in(out, earlier.COMPARISON_FILES, folders) if out else nullcontext() as draft:
        for number, (point, folder) in enumerate(zip(points, folders, strict=True), 1):
            scenario = point.scenario()
            run = partial(run_drafted, draft, folder) if draft else partial(run_into, None)
            with run_progress(scenario, f"{number} of {len(points)}, {point.title}") as observer:
                result = run(scenario, observer)
            rows.append(point.row(grid.figures_of(result)))
            notes += result.notes
            errors += [f"{point.title}: {error}" for error in result.errors]
        summary = grid.spread(rows, list(axes))
        if draft:
            titles = [point.title if seeds > 1 else point.title.rpartition(" ")[0] for point in points]
            draft.write(write_csv, draft.path / "runs.csv", rows)
            draft.write(write_csv, draft.path / "summary.csv", summary)
            ranked = ranking.ranked(summary, list(axes))
            order = sorted(range(len(rows)), key=lambda n: (rows[n]["seed"], ranked.place_of(rows[n])))
            draft.write(
                join_replays,
                draft.path,
                {titles[n]: draft.path / folders[n] for n in order},
                ranked.to_json(),
            )
            if len(rows) > MOST_RUNS:
                notes.append(
                    f"replay.html holds {MOST_RUNS} of the {len(rows):,} runs; each has one in its own folder"
                )
    errors += draft.errors if draft else []
    if as_json:
        print(json.dumps({"runs": rows, "summary": summary}, allow_nan=False))
    else:
        report.print_spread(summary, list(axes))
    report.print_remarks(notes, errors)
    raise Exit(1 if errors else 0)
