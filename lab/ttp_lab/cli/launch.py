"""`ttpfabric launch`."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from ttp_input.errors import InputError
from ttp_input.units import format_time
from ttp_lab.cli import live_options, options
from ttp_lab.errors import LiveError
from ttp_lab.scenario.settings import OF_FABRIC

if TYPE_CHECKING:
    from ttp_lab.live.fabric.running import Running
    from ttp_lab.observe.outlets import Outlets
    from ttp_lab.runner.launch.job import Job
    from ttp_lab.scenario.model import Scenario

# Options after the script's name are its own.
SETTINGS = {"allow_interspersed_args": False}
MAX_RANKS = 256
Target = Annotated[
    Literal["embedded", "bmv2", "sim"] | None,
    Option(help="With sim, the ranks run on this machine. Default: embedded, or without root sim."),
]


@options.takes([*OF_FABRIC, "payload", "cc", "lanes"], target=Target)
def launch(
    command: Annotated[list[str], Argument(metavar="SCRIPT [ARGUMENT]...", help="What each rank runs.")],
    ranks: Annotated[int, Option(metavar="N", min=1, max=MAX_RANKS, help="How many ranks to run.")],
    given: dict[str, Any],
    hosts: Annotated[
        str | None, Option(metavar="A,B", help="A host for each rank, as in h4-h7,h12. Default: from h0 on.")
    ] = None,
    record: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write a Chakra trace of each rank's iteration there.")
    ] = None,
    job: Annotated[
        str | None, Option(metavar="NAME", help="For status and the dashboard. Default: the script's name.")
    ] = None,
    is_module: Annotated[
        bool, Option("--module", "-m", help="SCRIPT is a module, as for python -m.")
    ] = False,
    fabric: live_options.Fabric = None,
    dashboard: live_options.Dashboard = None,
    token_file: live_options.TokenFile = None,
) -> None:
    """Run a PyTorch program as torchrun does, with a rank on each host of a fabric."""
    if sys.platform != "linux":
        raise LiveError("launch needs Linux")
    from ttp_lab.live.system import needs, state
    from ttp_lab.observe.outlets import Outlets
    from ttp_lab.runner.launch.job import Job

    name = job or (command[0] if is_module else Path(command[0]).stem)
    wanted = Job(command, is_module, ranks, name, hosts, record)
    outlets = Outlets.of(dashboard, None, token_file)
    of_new = [key for key in given if key.partition(".")[0] in OF_FABRIC]
    of_new += [
        option for option, value in (("--dashboard", dashboard), ("--token-file", token_file)) if value
    ]
    running = _to_join(fabric, of_new)
    with state.unwinding():
        if running or given.get("target", "sim" if needs.lacks("embedded") else "embedded") != "sim":
            _run_live(wanted, running, given, outlets)
        else:
            _simulate(wanted, given)


def _run_live(wanted: "Job", running: "Running | None", given: dict[str, Any], outlets: "Outlets") -> None:
    from ttp_lab.runner.launch import on_fabric, traces

    with (
        traces.recording(wanted) as recorded,
        _fabric(wanted, running, given, outlets) as (running, scenario),
    ):
        _succeed(on_fabric.run(recorded, running, scenario))
    if record := wanted.record:
        with contextlib.redirect_stdout(sys.stderr):
            _predict(wanted, record, on_fabric.replay_options(running, scenario, given), "on the live fabric")


def _to_join(name: str | None, of_new: list[str]) -> "Running | None":
    """The fabric that is up, unless options were given that only a new one can take."""
    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.system import needs, state

    if name and of_new:
        raise InputError(f"{of_new[0]} is the fabric's own: give it to `ttpfabric up`")
    may_join = not of_new and not needs.lacks("embedded")
    return find(name) if name or (may_join and state.staying_up()) else None


@contextlib.contextmanager
def _fabric(
    job: "Job", running: "Running | None", given: dict[str, Any], outlets: "Outlets"
) -> Iterator[tuple["Running", "Scenario"]]:
    from ttp_lab.cli.up import started_aloud
    from ttp_lab.live.run import joined
    from ttp_lab.live.system import state
    from ttp_lab.runner.targets import prepare_fabric

    if running:
        yield running, joined.prepare_settings(running, given)
        return
    given = {"topology": job.usual_topology, **given}
    job.hosts_in(prepare_fabric(None, "sim", **given | {"target": "sim"}).topology)  # before calibrating
    scenario = prepare_fabric(None, "embedded", **given)
    with started_aloud(scenario, state.private_name("launch"), outlets, sys.stderr) as owner:
        yield owner, scenario


def _simulate(job: "Job", given: dict[str, Any]) -> None:
    from ttp_lab.runner.launch import traces
    from ttp_lab.runner.launch.job import run_here
    from ttp_lab.runner.targets import prepare_fabric

    given = {"topology": job.usual_topology, **given, "target": "sim"}
    job.hosts_in(prepare_fabric(None, "sim", **given).topology)  # bad input is refused before the ranks run
    if job.record:
        with traces.recording(job) as recorded:
            _succeed(run_here(recorded))
        _predict(job, job.record, given, "on this machine")
        return
    with tempfile.TemporaryDirectory(prefix="ttpfabric-") as folder:
        _succeed(run_here(replace(job, record=Path(folder))))
        with contextlib.suppress(LiveError):  # the prediction tells of it
            traces.choose_iteration(Path(folder), job.ranks)
        _predict(job, Path(folder), given, "on this machine")


def _succeed(status: int) -> None:
    if status:
        raise Exit(status)


def _predict(job: "Job", folder: Path, given: dict[str, Any], where: str) -> None:
    """The ranks have succeeded, so a trace that can't be replayed gets only a note."""
    from ttp_lab.cli import report
    from ttp_lab.runner.launch import traces

    try:
        count, iteration_s = traces.measured(folder, job.ranks)
        print(
            f"recorded {count} iteration{'s' * (count > 1)}: {format_time(iteration_s)} each {where}",
            flush=True,
        )
        result = traces.replay(folder, {**given, "hosts": job.hosts})
    except (InputError, LiveError) as error:
        report.print_remarks([f"there is no prediction: {error}"])
        return
    ((*_, last),) = result.jobs.values()
    print(
        f"sim predicts an iteration time of {format_time(last.time_s or 0)} on "
        f"{result.scenario.topology.name}: {format_time(last.compute_s)} of computation, and "
        f"{format_time(last.exposed_communication_s or 0)} of waiting for communication"
    )
    report.print_remarks(result.scenario.flows.notes)
