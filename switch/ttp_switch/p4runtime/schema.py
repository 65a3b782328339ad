"""A P4Info, indexed by id, and checked against the program that it claims to describe."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ttp_p4runtime import p4i
from ttp_switch.p4runtime.entries import ActionInfo, EntryDecoder, TableInfo
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.p4runtime.matches import MatchFormat
from ttp_switch.p4runtime.packet_io import ControllerHeader
from ttp_switch.p4runtime.precedents import Precedents
from ttp_switch.p4runtime.values import DataType, data_type
from ttp_switch.pipeline import Pipeline

T = TypeVar("T")


class Typed(NamedTuple):
    """A register or a digest."""

    id: int
    name: str
    type: DataType


class ValueSetInfo(NamedTuple):
    id: int
    name: str
    size: int
    match: MatchFormat


class Schema:
    """Make one for a program, and share it between switches: they then share work and memory too."""

    def __init__(self, p4info: p4i.P4Info) -> None:
        self.p4info = p4info
        self.profiles = _by_id(p4info.action_profiles)
        self.counters = _by_id(p4info.counters)
        self.meters = _by_id(p4info.meters)
        self.registers = {n: self._typed(info) for n, info in _by_id(p4info.registers).items()}
        self.digests = {n: self._typed(info) for n, info in _by_id(p4info.digests).items()}
        self.value_sets = {
            number: ValueSetInfo(number, info.preamble.name, info.size, MatchFormat(info.match))
            for number, info in _by_id(p4info.value_sets).items()
        }
        actions = {number: ActionInfo(info) for number, info in _by_id(p4info.actions).items()}
        self.tables = {n: TableInfo(info, actions, p4info) for n, info in _by_id(p4info.tables).items()}
        self.entries = EntryDecoder(self.tables)
        self.precedents = Precedents()
        self.packet_in = ControllerHeader(p4info, "packet_in")
        self.packet_out = ControllerHeader(p4info, "packet_out")
        self._checked: Pipeline | None = None

    def _typed(self, info: p4i.Register | p4i.Digest) -> Typed:
        name = info.preamble.name
        return Typed(info.preamble.id, name, data_type(info.type_spec, self.p4info.type_info, name))

    def check(self, pipeline: Pipeline) -> None:
        """Refuse a program that lacks anything in the P4Info, or has it in another shape."""
        if pipeline is self._checked:
            return
        program = pipeline.program
        for table in self.tables.values():
            self._check_table(table, _named(program.tables, table.name, "table"))
        for profile in self.profiles.values():
            _named(program.profiles, profile.preamble.name, "action profile")
        for counter in self.counters.values():
            _named(program.counters, counter.preamble.name, "counter")
        for meter in self.meters.values():
            _named(program.meters, meter.preamble.name, "meter")
        for register in self.registers.values():
            _named(program.registers, register.name, "register")
        digests = {digest.name: digest for digest in program.digests.values()}
        for digest in self.digests.values():
            _named(digests, digest.name, "digest")
        for value_set in self.value_sets.values():
            _named(program.value_sets, value_set.name, "value set")
        self._checked = pipeline

    def _check_table(self, table: TableInfo, actual: Any) -> None:
        profile = self.profiles.get(table.profile_id)
        keys = [(field.kind.replace("optional", "ternary"), field.bits) for field in table.match.fields]
        agreements = {
            "key": keys == [(key.kind, key.bits) for key in actual.keys],
            "action profile": (profile and profile.preamble.name) == (actual.profile and actual.profile.name)
            and bool(profile) == bool(table.profile_id),
            "direct counter": not table.counter or actual.has_counters,
            "direct meter": not table.has_meter or actual.meter is not None,
            "idle timeout": not table.has_timeout or actual.has_timeout,
        }
        for action in table.actions.values():
            params = _named(actual.actions, action.name, f"action in {table.name} named").params
            agreements[f"action {action.name}"] = action.widths == [param.bits for param in params]
        for what, agrees in agreements.items():
            if not agrees:
                raise invalid(f"the P4Info and the program differ on the {what} of table {table.name}")


def _by_id(objects: Iterable[T]) -> dict[int, T]:
    found: dict[int, T] = {}
    names = set()
    for item in objects:
        preamble: p4i.Preamble = item.preamble  # type: ignore[attr-defined]
        if not preamble.id or preamble.id in found or preamble.name in names:
            raise invalid(f"P4Info: {preamble.name} has no id, or not a name and an id of its own")
        found[preamble.id] = item
        names.add(preamble.name)
    return found


def _named(known: Mapping[str, T], name: str, what: str) -> T:
    if name not in known:
        raise invalid(f"the P4Info is not this program's, which has no {what} {name}")
    return known[name]
