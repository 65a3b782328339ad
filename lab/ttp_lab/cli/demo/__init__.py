"""`ttpfabric demo`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ttp_lab.cli import options

DEFAULT_OUT = Path("out/demo")
#: Nearest the medians in benchmarks/demo_seeds.py.
TYPICAL_SEED = 1


def demo(
    seed: Annotated[int, Option(metavar="N", help="Picks the hosts and ECMP's hash.")] = TYPICAL_SEED,
    target: options.Target = None,
    out: Annotated[Path, Option(metavar="DIR", help="Write the replay and results here.")] = DEFAULT_OUT,
) -> None:
    """Watch an incast under ECMP, then under adaptive routing, and then what lanes do."""
    from ttp_lab.cli import report
    from ttp_lab.cli.demo.story import tell

    errors = tell(seed, target or "sim", out)
    report.print_remarks((), errors)
    raise Exit(1 if errors else 0)
