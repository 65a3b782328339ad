"""A TTPoE endpoint."""

from pathlib import Path

#: The modules of `ttpoe.congestion`, named here because importing that loads the compiler.
CONGESTION_CONTROLS = ("ecn", "fixed", "dcqcn", "dcqcn_nic", "timely", "hpcc")


def control_path(name: str) -> Path:
    """The source of a built-in congestion control."""
    return Path(__file__).parent / "congestion" / f"{name}.py"
