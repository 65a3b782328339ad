"""The demo from its first line to its last."""

from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ttp_input.units import format_rate, format_size, format_time
from ttp_lab.cli import report
from ttp_lab.cli.demo.lanes import show_lanes
from ttp_lab.cli.demo.screen import Screen
from ttp_lab.cli.demo.summary import print_summary
from ttp_lab.cli.terminal import console
from ttp_lab.dashboard.page import REPLAY_FILE, join_replays
from ttp_lab.results.result import Result
from ttp_lab.runner.earlier import DEMO_RUNS
from ttp_lab.runner.output import results_in, run_drafted
from ttp_lab.runner.staging import Draft
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.model import Scenario

ROUTINGS = {
    "ecmp": "ECMP: each TTP link is hashed onto a path, and stays there",
    "adaptive": "Adaptive: TTP links move to better paths, only when that can reorder nothing",
}
STEPS = 3
_PLACES = {
    "sim": "in the simulator",
    "embedded": "under Mininet, on embedded switches",
    "bmv2": "under Mininet, on BMv2",
}


def tell(seed: int, target: str, folder: Path) -> list[str]:
    """Run and show both routings, and then lanes. Gives what went wrong."""
    out = console()
    with results_in(folder, [REPLAY_FILE], list(DEMO_RUNS.values())) as draft:
        errors = _run_all(out, seed, target, draft)
    if not (errors := errors + draft.errors):
        address = (folder / REPLAY_FILE).absolute().as_uri()
        out.print("", f"Watch the runs side by side in a browser: {address}", sep="\n", soft_wrap=True)
    return errors


def _run_all(out: Console, seed: int, target: str, draft: Draft) -> list[str]:
    first = prepare("incast", topology="fat-tree:k=4", seed=seed, target=target, steps=STEPS)
    _introduce(out, first)
    results: dict[str, Result] = {}
    for routing, title in ROUTINGS.items():
        # A live target has measured the machine for the first scenario; both get its cables.
        scenario = prepare(
            "incast", topology=first.topology, seed=seed, target=target, steps=STEPS, routing=routing, lanes=1
        )
        out.print("", Text(title, "bold"), sep="\n")
        with Live(console=out, auto_refresh=False, transient=True) as live:
            screen = Screen(scenario, live)
            result = results[routing] = run_drafted(draft, routing, scenario, screen)
            screen.end_step()
        report.print_remarks(result.measured.notes)
        if result.errors:
            return result.errors
    print_summary(out, results)
    if errors := show_lanes(out, first, draft):
        return errors
    draft.write(join_replays, draft.path, {title: draft.path / name for title, name in DEMO_RUNS.items()})
    return []


def _introduce(out: Console, scenario: Scenario) -> None:
    flows, topology = scenario.flows, scenario.topology
    incast = flows.label == flows.labels.index("incast")
    out.print(Text("Incast, and the flows that are only passing by", "bold"))
    sizes = [format_size(flows.size_bytes[chosen][0]) for chosen in (incast, ~incast)]
    out.print(
        f"A k=4 fat-tree {_PLACES[scenario.target]}, with seed {scenario.seed}:\n"
        f"{topology.host_count} hosts, {len(topology.switches)} P4 switches, "
        f"cables of {format_rate(topology.host_rate_bps)}.\n"
        f"{incast.sum()} hosts send {sizes[0]} each to h{flows.dst[incast][0]}.\n"
        f"{(~incast).sum()} bystanders send {sizes[1]} each to the other hosts of its pod.\n"
        f"That is one training step. There are {scenario.steps}, {format_time(scenario.pause_s)} apart."
    )
