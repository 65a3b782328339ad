"""All that routing has decided."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ttp_controller.config import End
from ttp_controller.placement import Route
from ttp_controller.routing.twins import PathLists
from ttp_controller.telemetry.reports import LinkKey


class Plan(NamedTuple):
    placements: Mapping[LinkKey, Route]
    path_lists: PathLists
    flooded: Collection[End]
    """The ports between switches that floods take."""
    first_path_numbers: Mapping[str, int]
    recablings: int
    """How often the usable cables have changed. A new list of paths is numbered from the sum of these two."""
    fastest_bps: int
    """Of the cables between switches."""
