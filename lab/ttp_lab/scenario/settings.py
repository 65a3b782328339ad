"""The settings of a run that are not its workload's: their names, and how each is read."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ttp_controller.config import ROUTINGS
from ttp_input import units
from ttp_input.errors import InputError, shown
from ttp_input.table import Parser, Relative, choice, count, flag
from ttp_lab.flows import PS_PER_S
from ttp_lab.scenario.model import TARGETS
from ttp_topologies.described import MAX_SEED
from ttp_topologies.graph import MAX_BUFFER_FRAMES
from ttpoe import congestion
from ttpoe.wire import MAX_PAYLOAD_BYTES

MAX_STEPS = 100_000


def _built_in_or_file(what: str, names: Sequence[str]) -> Relative:
    def parse(value: object, folder: Path) -> str:
        if not str(value).endswith(".py"):
            return choice(what, *names)(value)
        if not (path := folder / str(value)).is_file():
            raise InputError(f"there is no file {shown(str(path))}")
        return str(path)

    return Relative(parse)


def _seconds(value: object) -> float:
    return units.time_ps(value) / PS_PER_S


def _duration_s(value: object) -> float:
    return units.duration_ps(value) / PS_PER_S


def _thresholds(value: object) -> tuple[int, int]:
    parts = value if isinstance(value, list | tuple) else re.split("[-,]", str(value))
    frames = [units.whole(part, "a threshold", most=MAX_BUFFER_FRAMES) for part in parts]
    if len(frames) != 2 or frames[0] > frames[1]:
        raise InputError(f"{shown(value)} is not a low and a high count of frames, such as 20-80")
    return frames[0], frames[1]


#: Each setting's field of Scenario, and its parser.
_OF_SCENARIO: dict[str, tuple[str, Parser | Relative]] = {
    "target": ("target", choice("target", *TARGETS)),
    "routing": ("routing", _built_in_or_file("routing", ROUTINGS)),
    "cc": ("cc", _built_in_or_file("congestion control", congestion.BUILT_IN)),
    "seed": ("seed", count(0, MAX_SEED)),
    "steps": ("steps", count(1, MAX_STEPS)),
    "pause": ("pause_s", _seconds),
    "until": ("until_s", _duration_s),
    "declare": ("declare", flag),
    "counting": ("counting", choice("way of counting", "wire", "packets")),
    "payload": ("payload_bytes", count(1, MAX_PAYLOAD_BYTES)),
    "control_delay": ("control_delay_s", _seconds),
    "program": ("program", Relative(lambda value, folder: str(folder / str(value)))),
}
#: These are fields of the controller's Options, under the same names.
_OF_CONTROLLER: dict[str, Parser] = {
    "trimming": flag,
    "ecn_frames": _thresholds,
    "flowlet_gap_frames": count(),
}

PARSERS: dict[str, Parser | Relative] = {
    **{key: parser for key, (_, parser) in _OF_SCENARIO.items()},
    **_OF_CONTROLLER,
    "buffer": count(1, MAX_BUFFER_FRAMES),
    "random_faults": count(0, 1000),
}


def scenario_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed settings as keyword arguments of Scenario."""
    fields = {field: values[key] for key, (field, _) in _OF_SCENARIO.items() if key in values}
    if fields.get("target") == "bmv2" and fields.setdefault("counting", "packets") != "packets":
        raise InputError("BMv2's queues count packets, so counting=wire needs another target")
    return fields | {"controller": {key: values[key] for key in _OF_CONTROLLER if key in values}}
