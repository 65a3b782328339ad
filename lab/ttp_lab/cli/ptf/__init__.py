"""`ttpfabric ptf`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def ptf(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[TEST]...", help="Topics or tests; by default, all.")
    ] = None,
    target: Annotated[Literal["embedded", "bmv2"], typer.Option(help="The switch to test.")] = "embedded",
    program: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your own P4, as `ttpfabric build` left it.")
    ] = None,
    captures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also send the TTPoE frames of these .pcap files.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Name the tests, and run none.")] = False,
) -> None:
    """Run the data-plane tests on one live switch. Needs root."""
    from ttp_lab.cli.ptf import suite

    if only_list:
        print(*suite.known_tests(), sep="\n")
        return
    outcome = suite.run(target, names or [], program, captures)
    print(f"{outcome.passed} of {outcome.ran} tests passed on {target}")
    if not outcome.is_success:
        raise typer.Exit(1)
