"""The answers of `status`, `trace` and `blame`, for a terminal."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ttp_input.units import format_rate, format_time
from ttp_lab.cli.terminal import console

Answer = Mapping[str, Any]

MOST_DROPS = 12
_NUMBERS = {"declared", "sending", "rate", "queue", "frames", "latency", "in", "out", "wait", "share", "ago"}


def show(answer: Answer, printer: Callable[[Console, Answer], None], as_json: bool) -> None:
    if as_json:
        print(json.dumps(answer, allow_nan=False))
    else:
        printer(console(), answer)


def print_status(out: Console, status: Answer) -> None:
    offline = status["offline"]
    on_lanes = f" ({status['links_on_lanes']} on lanes)" if status["links_on_lanes"] else ""
    out.print(
        f"{'ready' if status['ready'] else 'not ready'}, routing {status['routing']}: "
        f"{status['switches'] - len(offline)} of {status['switches']} switches, {status['cables']} cables "
        f"between them, {status['hosts']} hosts\n"
        f"{status['sending_links']} TTP links are sending{on_lanes}, and {status['placed_links']} are placed"
    )
    if status["dashboard"]:
        out.print(f"dashboard: {status['dashboard']}")
    if offline:
        out.print(f"not connected: {', '.join(offline)}")
    troubled = [(each["cable"], each["state"], each["links"]) for each in status["troubled_cables"]]
    _table(out, ["cable out of service", "state", "sending"], troubled)
    _table(
        out,
        ["injected fault", "state"],
        [(each["cable"], each["state"]) for each in status["injected_faults"]],
    )
    jobs = [
        (job["job"], job["declared_links"], job["sending_links"], format_rate(job["rate_bps"]))
        for job in status["jobs"]
    ]
    _table(out, ["job", "declared", "sending", "rate"], jobs)
    busiest = [(c["cable"], format_rate(c["rate_bps"]), c["queue_frames"]) for c in status["busiest"]]
    _table(out, ["busiest cable", "rate", "queue"], busiest)
    _drops(out, status["drops"])
    decisions = [(format_time(d["age_s"]), f"{d['what']}: {d['why']}") for d in status["decisions"]]
    _table(out, ["ago", "decision"], decisions)


def print_trace(out: Console, trace: Answer) -> None:
    for link in trace["links"]:
        hops, placed_on = link["hops"], link["placed_on"]
        title = f"{trace['src']} -> {trace['dst']}, VC {link['vc']}, job {link['job']}"
        rate = format_rate(link["rate_bps"]) if link["rate_bps"] else "idle"
        out.print(Text(title, "bold"), f"({rate}; reported {format_time(link['age_s'])} ago)")
        if link["lanes"]:
            _lanes(out, link["lanes"])
            continue
        if placed_on is None:
            out.print("The controller leaves its path to its leaf.")
        elif placed_on == [hop["switch"] for hop in hops]:
            out.print("The controller placed it on this path.")
        else:
            out.print(f"The controller wants it on {' '.join(placed_on)}.")
        rows = [
            (
                *(hop[key] for key in ("switch", "in_port", "out_port", "next", "state", "queue_frames")),
                format_time(hop["latency_s"]),
            )
            for hop in hops
        ]
        total = ("all", *[""] * 5, format_time(sum(hop["latency_s"] for hop in hops)))
        _table(out, ["switch", "in", "out", "next", "cable", "queue", "latency"], [*rows, total])
    for note in trace["notes"]:
        out.print(f"{trace['src']} -> {trace['dst']}: {note}")
    _drops(out, trace["drops"])
    if trace["drops"]:
        out.print("Drops count all traffic at these ports and switches, since each switch started.")


def _lanes(out: Console, lanes: Sequence[Answer]) -> None:
    out.print("Its leaf spreads it over lanes. These were sampled in its latest burst.")
    rows = [
        (
            lane["lane"],
            " ".join(hop["switch"] for hop in hops),
            ", ".join(f"{h['switch']}:{h['out_port']} {h['state']}" for h in hops if h["state"] != "up")
            or "up",
            max(hop["queue_frames"] for hop in hops),
            format_time(sum(hop["latency_s"] for hop in hops)),
        )
        for lane in lanes
        for hops in [lane["hops"]]
    ]
    _table(out, ["lane", "path", "cables", "queue", "latency"], rows)


def print_blame(out: Console, answer: Answer) -> None:
    for number, job in enumerate(answer["jobs"]):
        so_far = " so far" if job.get("running") else ""
        step = f"step {job['step'] + 1} (index {job['step']})"
        title = f"job {job['job']}, {step}: {format_time(job['length_s'])}{so_far}"
        out.print(*[""] * bool(number), Text(title, "bold"), job["verdict"], sep="\n")
        for trouble in job["troubles"]:
            out.print(f"During the step, {trouble}")
        rows = [
            (
                f"{each['cable']} {each['fault']}".rstrip(),
                format_time(each["mean_wait_s"]),
                f"{each['share_of_wait']:.0%}",
                f"{each['mean_queue_frames']:.0f}",
                ", ".join(f"{count} of {other}" for other, count in each["shared_with"].items()),
            )
            for each in job["cables"]
        ]
        _table(out, ["cable", "wait", "share", "queue", "other TTP links there"], rows)


def _drops(out: Console, drops: Sequence[Answer]) -> None:
    rows = [(drop["where"], f"{drop['frames']:,}", drop["why"]) for drop in drops[:MOST_DROPS]]
    _table(out, ["dropped at", "frames", "why"], rows)
    if len(drops) > MOST_DROPS:
        out.print(f"and {len(drops) - MOST_DROPS} more, which --json lists")


def _table(out: Console, headers: Iterable[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right" if header in _NUMBERS else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    if rows:
        out.print("", table)
