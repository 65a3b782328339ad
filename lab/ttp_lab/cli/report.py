"""Results for a terminal."""

from collections.abc import Sequence
from itertools import islice, zip_longest

from rich import box
from rich.table import Table

from ttp_input.units import format_rate, format_size, format_time
from ttp_lab.cli.terminal import console
from ttp_lab.results.jobs import Iteration
from ttp_lab.results.result import Result
from ttp_lab.results.tables import Row
from ttp_lab.runner.ranking import ranked, shown
from ttp_lab.scenario.model import Scenario

MOST_STEPS_SHOWN = 12
MOST_FLOWS_SHOWN = 16
MOST_PATHS_SHOWN = 5


def _table(*headers: str, names: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, header in enumerate(headers):
        table.add_column(header, justify="left" if number < names else "right", overflow="fold")
    return table


def describe(scenario: Scenario) -> str:
    topology, flows = scenario.topology, scenario.flows
    hosts = f"{topology.host_count} hosts at {format_rate(topology.host_rate_bps)}"
    counted = "1 flow" if len(flows) == 1 else f"{len(flows):,} flows"
    return (
        f"{scenario.name} on {topology.name} ({hosts}), "
        f"{scenario.target}: {counted}, {format_size(flows.size_bytes.sum())} a step"
    )


def print_result(result: Result) -> None:
    out, scenario, frames = console(), result.scenario, result.measured.frames
    out.print(
        describe(scenario),
        f"routing {scenario.routing}, cc {scenario.cc_in_use}, seed {scenario.seed}\n",
        sep="\n",
    )
    steps = _table("step", "completion", "ideal", "over ideal")
    for number, step in enumerate(result.steps):
        if number < MOST_STEPS_SHOWN - 1 or number == scenario.steps - 1:
            completion = "stopped" if result.was_stopped(number) else shown(step.completion_s, format_time)
            steps.add_row(str(number + 1), completion, format_time(step.ideal_s), shown(step.over_ideal))
    labels = _table(
        "last step", "flows", "goodput each", "together", "p99 slowdown", "p99 RTT", "longest stall"
    )
    for label, score in result.labels().items():
        rates = [shown(rate, format_rate) for rate in (score.goodput_bps, score.total_goodput_bps)]
        waits = [shown(time, format_time) for time in (score.p99_round_trip_s, score.longest_stall_s)]
        labels.add_row(label, f"{score.flows:,}", *rates, shown(score.p99_slowdown), *waits)
    out.print(steps, "")
    if scenario.jobs:
        out.print(_iterations(result), "")
        for job in scenario.jobs[:MOST_PATHS_SHOWN]:
            ended = [each for each in result.jobs.get(job.name, ()) if each.time_s is not None]
            if ended and (ended[-1].critical_path or {}).get("collectives"):
                out.print(_critical_path(job.name, ended[-1]), "")
    out.print(labels, "")
    if result.was_stopped(scenario.steps - 1):
        out.print(_deliveries(result), "")
    out.print(
        f"frames: {frames.delivered:,} delivered, {frames.dropped:,} dropped, {frames.replayed:,} replayed, "
        f"{frames.reordered:,} reordered, {frames.marked:,} marked; {result.measured.moves:,} moves"
    )
    if (lanes := result.measured.lanes).used:
        out.print(f"lanes: {lanes.used:,} used, {lanes.given_up:,} given up")
    if layer := result.measured.link_layer:
        paused = f" of {format_time(layer.paused_s)} in all" if layer.pauses else ""
        out.print(
            f"link layer: {layer.pauses:,} pauses{paused}, {layer.link_replays:,} replays, "
            f"{format_size(layer.most_buffer_bytes)} in the fullest buffer"
        )
    out.print(
        f"wall time: {result.measured.setup_wall_s:.1f} s set-up, {result.measured.run_wall_s:.1f} s run"
    )


def _iterations(result: Result) -> Table:
    table = _table("job", "iteration", "time", "compute", "exposed communication", "ideal", "over ideal")
    for job, iterations in islice(result.jobs.items(), MOST_FLOWS_SHOWN):
        for number, each in enumerate(iterations, 1):
            if number < MOST_STEPS_SHOWN or number == len(iterations):
                times_s = each.time_s, each.compute_s, each.exposed_communication_s, each.ideal_s
                cells = (shown(time_s, format_time) for time_s in times_s)
                table.add_row(job, str(number), *cells, shown(each.over_ideal))
    return table


def _critical_path(job: str, iteration: Iteration) -> Table:
    path = iteration.critical_path or {}
    table = _table(f"critical path of {job}", "time", "by cable", "time")
    table.columns[2].justify = "left"
    collectives = [
        (
            f"{each['count']:,} x {' '.join(dict.fromkeys([each['label'], each['kind']]))}",
            format_time(each["time_s"]),
        )
        for each in path["collectives"][:MOST_PATHS_SHOWN]
    ]
    cables = [(each["cable"], format_time(each["time_s"])) for each in path["cables"][:MOST_PATHS_SHOWN]]
    for collective, cable in zip_longest(collectives, cables, fillvalue=("", "")):
        table.add_row(*collective, *cable)
    return table


def _deliveries(result: Result) -> Table:
    """What each flow had delivered when the last step was stopped."""
    flows, delivered_bytes = result.scenario.flows, result.measured.delivered_bytes[-1]
    table = _table("flow", "delivered", "of")
    for flow in range(min(len(flows), MOST_FLOWS_SHOWN)):
        sizes = format_size(delivered_bytes[flow]), format_size(flows.size_bytes[flow])
        table.add_row(f"h{flows.src[flow]} to h{flows.dst[flow]}", *sizes)
    if len(flows) > MOST_FLOWS_SHOWN:
        rest = (column[MOST_FLOWS_SHOWN:].sum() for column in (delivered_bytes, flows.size_bytes))
        table.add_row(f"{len(flows) - MOST_FLOWS_SHOWN:,} more (see --json)", *map(format_size, rest))
    return table


def print_spread(rows: Sequence[Row], keys: Sequence[str]) -> None:
    """`rows` are those of `grid.spread`."""
    heading = "Means over seeds. Times are the last step's; counts are of the whole run.\n"
    ranking = ranked(rows, keys)
    completions = _table(*ranking.headers, names=len(keys))
    for cells in ranking.cells:
        completions.add_row(*cells)
    console().print(heading, completions, "", _effects(ranking.rows, keys), "")
    console().print(*ranking.verdicts, sep="\n")


def _effects(rows: Sequence[Row], keys: Sequence[str]) -> Table:
    counts = ["dropped", "replayed", "reordered", "moves"]
    counts += ["pauses"] * any(row.get("pauses") is not None for row in rows)
    labels = [key.removesuffix("_total_goodput_bps") for key in rows[0] if key.endswith("_total_goodput_bps")]
    table = _table(*keys, "p99 slowdown", *counts, *(f"{label} each" for label in labels), names=len(keys))
    if is_stopped := any("delivered_bytes" in row for row in rows):
        table.add_column("delivered", justify="right")
    for row in rows:
        table.add_row(
            *(str(row[key]) for key in keys),
            shown(row.get("p99_slowdown")),
            *(shown(row.get(key), "{:,.0f}".format) for key in counts),
            *(shown(row[f"{label}_goodput_bps"], format_rate) for label in labels),
            *[shown(row.get("delivered_bytes"), format_size)] * is_stopped,
        )
    return table


def print_remarks(notes: Sequence[str], errors: Sequence[str] = ()) -> None:
    out = console(stderr=True)
    for kind, texts in (("note", notes), ("ttpfabric", errors)):
        for text in dict.fromkeys(texts):
            out.print(f"{kind}: {text}", soft_wrap=True)
