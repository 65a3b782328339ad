"""The schema of a run's settings.

A field here is at once a key of scenario files, of `--set`, `--vary` and the Python API, a row of
docs/reference/settings.md and, if it names one, an option of the commands. Every command imports this
module, so it imports nothing heavy.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ttp_controller.config import ROUTINGS, Options
from ttp_input import units
from ttp_input.errors import InputError, shown
from ttp_input.parameters import Spec, with_values
from ttp_input.table import Parser, Relative, Table, choice, count, flag
from ttp_lab.scenario.stacks import STACKS
from ttp_topologies.graph import MAX_BUFFER_FRAMES, MAX_SEED
from ttpoe import CONGESTION_CONTROLS, control_path
from ttpoe.settings import Settings as Endpoint
from ttpoe.wire import MAX_LANES, MAX_PAYLOAD_BYTES

TARGETS = ("sim", "embedded", "bmv2")
MAX_STEPS = 100_000
_ONLY_SIMULATED = ("flow_control", "shared_buffer", "link_retry", "receiver")
_WITH_VALUES = "with `:KEY=VALUE,...` for its parameters"


class Setting(NamedTuple):
    group: type
    field: str
    type: Any
    default: Any
    parse: Parser | Relative
    #: As help shows it: `--steps N`, or `--trimming` for one with no value. Empty if there is no option.
    option: str
    #: In Markdown, like `unset`, which says what a default of None stands for.
    meaning: str
    unset: str = "none"
    #: A running fabric keeps what `ttpfabric up` was given, so `ttpfabric traffic` refuses the key.
    of_fabric: bool = False

    @property
    def shown_default(self) -> str:
        if self.default in (None, ()):
            return self.unset
        text = units.format_time(self.default) if self.field.endswith("_s") else str(self.default)
        return f"`{text.replace(' ', '').lower()}`"


def _setting(default: Any, parse: Parser | Relative, option: str, meaning: str, **further: Any) -> Any:
    return field(default=default, metadata={"parse": parse, "option": option, "meaning": meaning, **further})


def _name_or_file(what: str, names: Sequence[str], source_of: Callable[[str], bytes]) -> Relative:
    """`source_of` gives the program whose constants are a built-in name's parameters."""

    def parse(value: object, folder: Path) -> str:
        name, values = spec = Spec.of(str(value))
        name = str(folder / name) if spec.is_file else choice(what, *names)(name)
        if spec.is_file and not Path(name).is_file():
            raise InputError(f"there is no file {shown(name)}")
        if values:
            with suppress(SyntaxError, OSError):  # whoever runs the file tells more about those
                with_values(Path(name).read_bytes() if spec.is_file else source_of(name), name, values)
        return str(Spec(name, values))

    return Relative(parse)


def _control_source(name: str) -> bytes:
    return control_path(name).read_bytes()


def _routing_source(name: str) -> bytes:
    return f"GAP = {Options.flowlet_gap_frames}".encode() * (name == "flowlet")


def _seconds(parse_ps: Parser) -> Parser:
    return lambda value: parse_ps(value) / units.PICOSECONDS["s"]


def _thresholds(value: object) -> tuple[int, int]:
    parts = value if isinstance(value, list | tuple) else re.split("[-,]", str(value))
    frames = [units.whole(part, "a threshold", most=MAX_BUFFER_FRAMES) for part in parts]
    if len(frames) != 2 or frames[0] > frames[1]:
        raise InputError(f"{shown(value)} is not a low and a high count of frames, such as 20-80")
    return frames[0], frames[1]


def _delays(value: object) -> tuple[float, float]:
    parts = value if isinstance(value, list | tuple) else re.split("(?<![eE])-|,", str(value))
    times_s = [_seconds(units.time_ps)(part) for part in parts]
    if len(times_s) != 2 or times_s[0] > times_s[1]:
        raise InputError(f"{shown(value)} is not a low and a high time, such as 2us-10us")
    return times_s[0], times_s[1]


def _alpha(value: object) -> float:
    if not (alpha := units.number(value, "alpha")):
        raise InputError("alpha must be over 0")
    return alpha


def _lanes(value: object) -> int | None:
    is_auto = str(value).strip().lower() == "auto"
    return None if is_auto else units.whole(value, "a value other than auto", 1, MAX_LANES)


def _watched(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else re.split("[,+]", str(value))
    return tuple(filter(None, (str(part).strip() for part in parts)))


def _shrink(value: object) -> int | None:
    is_auto = str(value).strip().lower() == "auto"
    return None if is_auto else units.whole(value, "a value other than auto", 1, 10**9)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


# fmt: off
@dataclass(init=False, eq=False, repr=False)
class Inputs:
    """What `prepare` makes a Scenario's topology and faults from. It reads the topology itself."""

    topology: object = _setting(None, lambda value: value, "--topology SPEC",
        "The fabric: `fat-tree:k=8`, `leaf-spine:leaves=8,spines=4,hosts=4` or `rail:servers=16,gpus=8`, "
        "with `,rate=100G,delay=1us` if wanted; or a `.toml`, an htsim `.topo` or an ns-3 topology.",
        unset="the smallest fat-tree that fits, from k=4; for `training`, rails at 400G", of_fabric=True)
    buffer: int | None = _setting(None, count(1, MAX_BUFFER_FRAMES), "",
        "How many frames each queue of every switch port holds.", unset="the topology's", of_fabric=True)
    stack: str | None = _setting(None, choice("stack", *STACKS), "--stack NAME",
        f"A whole stack, which stands for several other settings: {_listed(list(STACKS))}.")
    random_faults: int = _setting(0, count(0, 1000), "",
        "How many faults to draw from the seed. Each hits a different part of the fabric, and all are "
        "repaired within two ideal step times.")


@dataclass(frozen=True, init=False, eq=False, repr=False, kw_only=True)
class Settings:
    """Scenario inherits these. A key is its field's name without `_s` or `_bytes`."""

    target: str = _setting("sim", choice("target", *TARGETS), "--target NAME",
        f"Where to run: {_listed(TARGETS)}.", of_fabric=True)
    routing: str = _setting(Options.routing, _name_or_file("routing", ROUTINGS, _routing_source),
        "--routing NAME", f"How paths are chosen: {_listed(ROUTINGS)}, or a `.py` file, {_WITH_VALUES}.",
        of_fabric=True)
    cc: str = _setting(Endpoint.cc, _name_or_file("congestion control", CONGESTION_CONTROLS, _control_source),
        "--cc NAME",
        f"The congestion control: {_listed(CONGESTION_CONTROLS)}, or a `.py` file, {_WITH_VALUES}.")
    lanes: int | None = _setting(None, _lanes, "--lanes auto|N",
        f"The number of TTP links between two hosts on a VC, from 1 to {MAX_LANES}. `auto` gives adaptive "
        "routing as many as help, and the other routings one.", unset="`auto`")
    seed: int = _setting(1, count(0, MAX_SEED), "--seed N", "The seed of everything random.")
    steps: int = _setting(1, count(1, MAX_STEPS), "--steps N",
        "How often the workload runs, on the same TTP links.")
    pause_s: float = _setting(0.020, _seconds(units.time_ps), "--pause TIME", "The pause between steps.")
    until_s: float | None = _setting(None, _seconds(units.duration_ps), "--until TIME",
        "Stop each step after this long, and report what each flow delivered.")
    shrink: int | None = _setting(None, _shrink, "--shrink auto|N",
        "Divide every size and every cable's rate by this, which makes a run that much cheaper and keeps its "
        "times. `auto` shrinks only large training jobs and traces.", unset="`auto`")
    watch: tuple[str, ...] = _setting((), _watched, "--watch A,B",
        "Record these over time: flows by name, by label or as in `h0-h5`, and cables as in `leaf0-spine1`.")
    watch_interval_s: float | None = _setting(None, _seconds(units.duration_ps), "",
        "The time between their samples.", unset="1/200 of a step's ideal")
    declare: bool = _setting(False, flag, "--declare/--no-declare",
        "Tell the controller each job's traffic beforehand.")
    payload_bytes: int = _setting(Endpoint.payload_bytes, count(1, MAX_PAYLOAD_BYTES), "--payload BYTES",
        f"The bytes of data in a full frame, up to {MAX_PAYLOAD_BYTES}. With larger frames, the default "
        "buffer holds fewer of them.")
    counting: Literal["wire", "packets"] = _setting("wire", choice("way of counting", "wire", "packets"), "",
        "With `wire`, a frame takes the time of its bits. With `packets`, cables count frames as BMv2 does; "
        "that is the only choice on `bmv2`.", of_fabric=True)
    control_delay_s: float = _setting(0.005, _seconds(units.time_ps), "",
        "In `sim`, the time from a switch's report until the controller's answer takes effect.")
    program: str | None = _setting(None, Relative(lambda path, top: str(top / str(path))), "--program DIR",
        "The folder where `ttpfabric build` left a P4 program.", unset="the built-in one", of_fabric=True)
    flow_control: str = _setting("none", choice("flow control", "none", "pfc", "credit"), "",
        "In `sim`, how ports hold each other back so that no frame is dropped: `none`, `pfc` or `credit`.")
    shared_buffer_bytes: int | None = _setting(None, units.size_bytes, "",
        "In `sim`, the size of one buffer that all ports of a switch share, as in `12MiB`.",
        unset="none; with flow control, the ports' own buffers together, and the headroom")
    buffer_alpha: float | None = _setting(None, _alpha, "",
        "How much of a shared buffer a port at the hosts' rate may hold, as a multiple of what is free.",
        unset="0.125 with `pfc`, else 1")
    link_retry: bool = _setting(False, flag, "", "In `sim`, have each port send again what its cable loses.")
    link_replay: str = _setting("selective", choice("kind of replay", "selective", "go-back-n"), "",
        "What `link_retry` sends again: the lost frames with `selective`, or all since with `go-back-n`.")
    receiver: str = _setting("in-order", choice("receiver", "in-order", "any-order"), "",
        "TTPoE's is `in-order`. In `sim`, `any-order` gives the hosts a transport like Ultra Ethernet's, "
        "with its own congestion control.")

    @property
    def cc_in_use(self) -> str:
        return "nscc" if self.receiver == "any-order" else self.cc


@dataclass(init=False, eq=False, repr=False)
class ControllerSettings:
    """Each goes to the field of the controller's Options that has its name."""

    trimming: bool = _setting(Options.trimming, flag, "--trimming",
        "Answer a frame that meets a full queue with a NACK. `receiver=any-order` turns it on.",
        of_fabric=True)
    ecn_frames: tuple[int, int] | None = _setting(Options.ecn_frames, _thresholds, "--ecn LOW,HIGH",
        "Fixed ECN thresholds in frames, as in `20,80`. The low one must be below the buffer's size.",
        unset="tuned by the controller", of_fabric=True)
    ecn_delay_s: tuple[float, float] | None = _setting(Options.ecn_delay_s, _delays, "",
        "Fixed ECN thresholds as the time that a queue takes to drain, as in `2us,10us`.",
        of_fabric=True)
    flowlet_gap_frames: int = _setting(Options.flowlet_gap_frames, count(), "--flowlet-gap FRAMES",
        "The gap that starts a flowlet, in frame times.", of_fabric=True)
# fmt: on


SCHEMA = {
    re.sub("_(s|bytes)$", "", each.name): Setting(group, each.name, each.type, each.default, **each.metadata)
    for group in (Inputs, Settings, ControllerSettings)
    for each in fields(group)
}
OF_FABRIC = [key for key, setting in SCHEMA.items() if setting.of_fabric]


def read(table: Table) -> dict[str, Any]:
    """The checked values of the settings that the table gives, by key. They go before its stack's."""
    values = table.read({key: setting.parse for key, setting in SCHEMA.items()})
    return STACKS.get(values.get("stack", ""), {}) | values


def with_parameters(values: Mapping[str, Any], dotted: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """`dotted` has the values of keys such as `cc.g`, by setting and by parameter."""
    specs = {key: Spec.of(values.get(key, SCHEMA[key].default)) for key in ("routing", "cc") if key in dotted}
    merged = {
        key: str(Spec(spec.name, {**spec.values, **{name: str(each) for name, each in dotted[key].items()}}))
        for key, spec in specs.items()
    }
    return {**values, **read(Table(merged))}


def scenario_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Checked settings as keyword arguments of Scenario."""
    own, controller = (
        {SCHEMA[key].field: value for key, value in values.items() if SCHEMA[key].group is group}
        for group in (Settings, ControllerSettings)
    )
    if gap := (routing := Spec.of(own.get("routing", ""))).name == "flowlet" and routing.values.get("gap"):
        own["routing"], controller["flowlet_gap_frames"] = "flowlet", units.whole(gap, "gap", 1, 10**9)
    if own.get("target") == "bmv2" and own.setdefault("counting", "packets") != "packets":
        raise InputError("BMv2's queues count packets, so counting=wire needs another target")
    _check_simulated(values)
    return own | {"controller": controller}


def _check_simulated(values: Mapping[str, Any]) -> None:
    def differs(key: str) -> bool:
        return bool(values.get(key, SCHEMA[key].default) != SCHEMA[key].default)

    for key in filter(differs, _ONLY_SIMULATED):
        if differs("target"):
            raise InputError(f"{key} is only simulated: the target {values['target']} can't do it; use `sim`")
        if differs("counting"):
            raise InputError(f"{key} counts bytes, so it needs counting=wire")
    if differs("receiver") and differs("cc"):
        raise InputError(
            f"receiver=any-order has a congestion control of its own, so it can't use cc={values['cc']}"
        )
