"""`ttpfabric clean`."""

from typing import Annotated

from typer import Option


def clean(
    calibrations: Annotated[
        bool, Option("--calibrations", help="Also forget the cable rates that were measured on this machine.")
    ] = False,
) -> None:
    """Remove what a killed command left. Running fabrics, and all that isn't ours, stay."""
    from ttp_lab.live.system import state

    removed = state.clean()
    for each in removed:
        print(f"removed {each.name}, and ended {each.processes} of its processes")
    if not removed:
        print("nothing was left behind")
    if calibrations:
        from ttp_lab.live.run import calibration

        calibration.forget()
