"""The demo's last table."""

import math
from collections.abc import Callable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ttp_input.units import format_rate, format_time
from ttp_lab.results.result import Result


def bystander_share(result: Result) -> float:
    """In the last step: the bystanders' mean goodput over that of a flow that has the fabric to itself."""
    flows = result.scenario.flows
    return float((1 / result.slowdown[-1, flows.label == flows.labels.index("bystander")]).mean())


def _p99(label: str) -> Callable[[Result], str]:
    return lambda result: format_time(result.labels()[label].p99_round_trip_s or float("nan"))


_LAST_STEP: dict[str, Callable[[Result], str]] = {
    "bystander goodput, each": lambda result: format_rate(result.labels()["bystander"].goodput_bps or 0),
    "  of what a lone flow gets": lambda result: f"{bystander_share(result):.0%}",
    "incast goodput, together": lambda result: format_rate(result.labels()["incast"].total_goodput_bps or 0),
    "p99 latency, bystanders": _p99("bystander"),
    "p99 latency, incast": _p99("incast"),
}
_FRAMES = {"drops": "dropped", "ECN marks": "marked", "replays": "replayed", "reordered frames": "reordered"}


def print_summary(out: Console, results: Mapping[str, Result]) -> None:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for routing in results:
        table.add_column(routing, justify="right", min_width=12)
    table.add_row(Text("Last step", "dim"))
    for name, figure in _LAST_STEP.items():
        table.add_row(
            f"  {name}", *map(figure, results.values()), style="bold" if "bystander g" in name else ""
        )
    table.add_row(Text("All steps", "dim"))
    for name, count in _FRAMES.items():
        table.add_row(f"  {name}", *(f"{getattr(r.measured.frames, count):,}" for r in results.values()))
    table.add_row("  moves", *(f"{result.measured.moves:,}" for result in results.values()))
    ecmp, adaptive = (result.labels()["bystander"].goodput_bps or math.nan for result in results.values())
    out.print("", table, "")
    out.print(
        f"Adaptive routing gave the bystanders {adaptive / ecmp:.2f} times the goodput that ECMP did.\n"
        "No routing speeds up the incast itself, which its last cable limits.\n"
        "Latency is a frame's round trip."
    )
