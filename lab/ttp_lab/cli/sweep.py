"""`ttpfabric sweep`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ttp_lab.cli import options


@options.takes(but=("routing", "cc", "stack", "seed", "target"), size=options.Size)
def sweep(
    workload: options.Workload,
    given: dict[str, Any],
    routings: options.Routings = None,
    controls: options.Controls = None,
    stacks: options.Stacks = None,
    vary: options.Vary = None,
    seeds: options.Seeds = 3,
    first_seed: options.FirstSeed = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A running Dask scheduler, as in tcp://HOST:8786.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Local processes, without --scheduler. Default: one a core."),
    ] = None,
    as_json: options.Json = False,
    out: Annotated[Path, Option(metavar="DIR", help="Where results are kept.")] = Path("out/sweep"),
) -> None:
    """Simulate a grid of settings and seeds in parallel, and write tables and plots.

    Run it again to resume: a run whose result is in the folder is not repeated.
    """
    from ttp_lab.cli import report
    from ttp_lab.cli.terminal import progress_bar
    from ttp_lab.runner import grid
    from ttp_lab.runner.earlier import SWEEP_FILES
    from ttp_lab.runner.output import results_in
    from ttp_lab.runner.sweep.runner import Sweep

    axes = options.varied(vary, routing=routings, cc=controls, stack=stacks)
    plan = Sweep(grid.points(workload, axes, range(first_seed, first_seed + seeds), given), out)
    report.print_remarks(plan.notes)
    total, done = len(plan.points), len(plan.points) - len(plan.pending)
    with results_in(out, SWEEP_FILES) as draft:
        try:
            with progress_bar() as bar, closing(plan.run(scheduler, workers)) as finished:
                task = bar.add_task("sweep", total=total, completed=done)
                bar.console.print(f"{total} runs, of which {done} are already in {out}", soft_wrap=True)
                for number, point in enumerate(finished, done + 1):
                    bar.advance(task)
                    if bar.disable:
                        bar.console.print(f"{number} of {total}: {point.title}", soft_wrap=True)
        except KeyboardInterrupt:
            report.print_remarks(
                [f"interrupted; the same command goes on from the runs kept in {out}"], plan.errors
            )
            raise
        rows, summary = plan.write_tables_and_plots(draft)
    if as_json:
        print(json.dumps({"runs": rows, "summary": summary}, allow_nan=False))
    else:
        report.print_spread(summary, list(axes))
    errors = [
        f"{point.title}: {row['error']}" for point, row in zip(plan.points, rows, strict=True) if row["error"]
    ]
    errors += plan.errors + draft.errors
    report.print_remarks([], errors)
    raise Exit(1 if errors else 0)
