"""Tables and action profiles, and the form in which their entries are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ttp_native.memory import I32, Record
from ttp_switch.errors import ProgramError
from ttp_switch.program.actions import INDIRECTIONS, Action, Call, CallFormat, read_call
from ttp_switch.program.document import Json, find, number, round_up, unsupported
from ttp_switch.program.headers import Field, Headers
from ttp_switch.program.keys import KeyFormat
from ttp_switch.program.layout import MAX_ARRAY_SIZE, Column, Layout, Region
from ttp_switch.records import METER_BYTES, Counter

_MAX_INLINED_ENTRIES = 32
_MAX_ARRAY_KEY_BITS = 10
PREFIX_BITS = 16


class Index(Record):
    """Where a table that grows has its slots."""

    slots: int
    limit: I32  # the last slot of a hash table, or the length of a list
    shift: I32


class ProfileRecord(Record):
    members: int
    groups: int


class Structure(Enum):
    CODE = auto()  # no entries, or a few constant ones
    ARRAY = auto()  # the key is the slot's number
    HASH = auto()  # open addressing
    PREFIXES = auto()  # a hash table, tried for each prefix length in use
    LIST = auto()  # in order of priority


class Entry(NamedTuple):
    key: tuple[Any, ...]
    action: str
    params: tuple[int, ...]
    priority: int  # the lowest wins


@dataclass(eq=False)
class Meter:
    name: str
    size: int
    counts_bytes: bool
    region: Region
    result: Field | None  # only a direct meter has one


@dataclass(eq=False)
class Profile:
    name: str
    size: int
    selector: Json  # its hash, if it has groups
    region: Region
    calls: CallFormat = field(default_factory=lambda: CallFormat([]))


class Table:
    """A slot holds the stored key (`key_bytes`) and then a call."""

    def __init__(
        self,
        item: Json,
        headers: Headers,
        actions: Mapping[int, Action],
        profiles: Mapping[str, Profile],
        meters: Mapping[str, Meter],
        layout: Layout,
    ) -> None:
        self.name: str = item["name"]
        self.key_format = KeyFormat(item["key"], headers)
        self.keys = self.key_format.keys
        listed = [find(actions, identity, "action with id") for identity in item["action_ids"]]
        self.actions = {action.name: action for action in listed}
        self._read_successors(item)
        self._read_entries(item, actions)
        self.profile = self._join_profile(item, profiles)
        self.has_counters = bool(item.get("with_counters"))
        self.has_timeout = bool(item.get("support_timeout"))
        self.meter = (
            find(meters, item["direct_meters"], "direct meter") if item.get("direct_meters") else None
        )
        has_handle = self.has_counters or self.has_timeout or self.meter is not None
        self.calls = CallFormat([*self.actions.values(), *(INDIRECTIONS if self.profile else ())], has_handle)
        self.structure = self._choose_structure()
        self._reserve(layout)

    def _read_successors(self, item: Json) -> None:
        following = item["next_tables"]
        self.branches_on_hit = "__HIT__" in following
        outcomes = ("__HIT__", "__MISS__") if self.branches_on_hit else self.actions
        self.successors: dict[str, str | None] = {outcome: following[outcome] for outcome in outcomes}
        self.without_action: str | None = item.get("base_default_next")

    def _read_entries(self, item: Json, actions: Mapping[int, Action]) -> None:
        def call_of(entry: Json) -> Call:
            action = find(actions, entry["action_id"], "action with id")
            return read_call(find(self.actions, action.name, "action of this table"), entry["action_data"])

        default = item.get("default_entry")
        self.default = call_of(default) if default else None
        self.has_constant_default = bool(default and default.get("action_entry_const"))
        self.has_constant_default_action = bool(default and default.get("action_const"))
        self.is_constant = "entries" in item  # BMv2 fixes them even if the P4 does not say const
        self.entries = [
            Entry(
                self.key_format.read_values(entry["match_key"]),
                *call_of(entry["action_entry"]),
                number(entry.get("priority", 0), "a priority", 2**31 - 1, low=-(2**31)),
            )
            for entry in item.get("entries", ())
        ]
        self.size = (
            len(self.entries) if self.is_constant else number(item["max_size"], "size", MAX_ARRAY_SIZE)
        )
        has_priorities = self.key_format.has_priorities
        distinct = {
            (self.key_format.match(entry.key), entry.priority * has_priorities) for entry in self.entries
        }
        if len(distinct) < len(self.entries) or (self.entries and not self.keys):
            raise ProgramError("two of its entries have the same key, or it has entries and no key")

    def _join_profile(self, item: Json, profiles: Mapping[str, Profile]) -> Profile | None:
        if item["type"] == "simple":
            return None
        if item["type"] not in ("indirect", "indirect_ws") or self.is_constant:
            raise unsupported(f"this table of type {item['type']}")
        profile = find(profiles, item["action_profile"], "action profile")
        for name, action in self.actions.items():
            if profile.calls.actions.get(name, action).params != action.params:
                raise ProgramError(f"{name} has other parameters elsewhere in {profile.name}")
        profile.calls = CallFormat([*profile.calls.actions.values(), *self.actions.values()])
        return profile

    def _choose_structure(self) -> Structure:
        if not self.keys or (self.is_constant and len(self.entries) <= _MAX_INLINED_ENTRIES):
            return Structure.CODE
        if self.key_format.has_priorities:
            return Structure.LIST
        if self.key_format.has_prefix:
            return Structure.PREFIXES
        return Structure.ARRAY if self.key_format.bits <= _MAX_ARRAY_KEY_BITS else Structure.HASH

    def _reserve(self, layout: Layout) -> None:
        def region(size_bytes: int, is_needed: bool) -> Region:
            return layout.region(size_bytes) if is_needed else Region(0)

        def column(item_bytes: int, is_needed: bool) -> Column | None:
            return layout.column(self.size, item_bytes) if is_needed else None

        has_prefixes = self.structure is Structure.PREFIXES
        self.stored_key_bits = self.key_format.bits + PREFIX_BITS * has_prefixes
        self.part_bytes = round_up(self.stored_key_bits, 8) // 8
        parts = {Structure.ARRAY: 0, Structure.LIST: 4 if self.key_format.has_ranges else 2}
        self.key_bytes = self.part_bytes * parts.get(self.structure, 1)
        self.slot_bytes = round_up(self.key_bytes + self.calls.size_bytes, 4)
        if self.structure is Structure.ARRAY:
            self.slots = layout.region(self.slot_bytes << self.key_format.bits)
        else:
            self.slots = region(Index.itemsize, self.structure is not Structure.CODE)
        # A count, and then for each prefix length in use, longest first, how many bits it ignores.
        self.prefixes = region(2 * (self.key_format.bits + 2), has_prefixes)
        self.default_call = region(self.calls.size_bytes, not self.has_constant_default)
        self.meters = region(METER_BYTES * self.size, self.meter is not None)
        self.counters = column(Counter.itemsize, self.has_counters)
        self.last_hit_ps = column(8, self.has_timeout)
