"""The demo's second part: traffic that nobody foresaw, on one lane and on many."""

from rich.console import Console
from rich.text import Text

from ttp_input.units import format_size, format_time
from ttp_lab.cli import report
from ttp_lab.cli.progress import run_progress
from ttp_lab.runner.output import run_drafted
from ttp_lab.runner.staging import Draft
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.model import Scenario

#: By the folder of each run: its name in the terminal, and its lanes.
RUNS = {"one-lane": ("one lane", 1), "lanes": ("lanes", "auto")}


def show_lanes(out: Console, incast: Scenario, draft: Draft) -> list[str]:
    """On the incast's fabric. Gives what went wrong."""
    common = {"topology": incast.topology, "seed": incast.seed, "target": incast.target}
    scenarios = {name: prepare("permutation", lanes=lanes, **common) for name, (_, lanes) in RUNS.items()}
    out.print("", Text("Lanes: every path at once, with no warning", "bold"), sep="\n")
    out.print(
        "Those hosts had one lane, like Tesla's, so the controller had to learn first.\n"
        "Ours can spread a message over many lanes, each in order on its own path.\n"
        f"Here every host sends {format_size(scenarios['lanes'].flows.size_bytes[0])} to another, "
        "only once, under adaptive routing."
    )
    for name, scenario in scenarios.items():
        title, _ = RUNS[name]
        with run_progress(scenario, title) as progress:
            result = run_drafted(draft, name, scenario, progress)
        report.print_remarks(result.measured.notes)
        (step,) = result.steps
        if result.errors or step.completion_s is None:
            return result.errors
        out.print(
            f"{title:>10}  took {format_time(step.completion_s)}, {step.over_ideal:.2f} times the ideal; "
            f"{result.measured.frames.reordered:,} reordered"
        )
    return []
