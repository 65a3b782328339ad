"""Table entries between their messages and plain values, with every rule that needs no switch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ttp_p4runtime import p4i, p4r
from ttp_switch.externs import MeterRates
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid
from ttp_switch.p4runtime.matches import Key, MatchFormat
from ttp_switch.p4runtime.resources import counter_value, meter_rates
from ttp_switch.p4runtime.values import checked_bits, from_bytes, port_number, to_bytes

_MAX_REMEMBERED_BYTES = 4 << 20


class ActionInfo:
    def __init__(self, info: p4i.Action) -> None:
        self.id, self.name = info.preamble.id, info.preamble.name
        self.widths = [checked_bits(param.bitwidth, param.name) for param in info.params]
        self.params = {p.id: (position, p.bitwidth, p.name) for position, p in enumerate(info.params)}
        if len(self.params) < len(self.widths):
            raise invalid(f"P4Info: two parameters of {self.name} have one id")


class Call(NamedTuple):
    action: ActionInfo
    params: tuple[int, ...]

    def encode(self, message: p4r.Action) -> None:
        message.action_id = self.action.id
        for number, value in zip(self.action.params, self.params, strict=True):
            message.params.add(param_id=number, value=to_bytes(value))


def decode_call(message: p4r.Action, allowed: Mapping[int, ActionInfo], owner: str) -> Call:
    action = allowed.get(message.action_id)
    if not action:
        raise invalid(f"{owner} has no action with id {message.action_id}")
    values: list[Any] = [None] * len(action.widths)
    for param in message.params:
        position, bits, name = action.params.get(param.param_id, (-1, 0, ""))
        if position < 0 or values[position] is not None:
            raise invalid(f"parameter {param.param_id} of {action.name} is unknown or repeated")
        values[position] = from_bytes(param.value, bits, name)
    if None in values:
        raise invalid(f"{action.name} needs all of its {len(values)} parameters")
    return Call(action, tuple(values))


class Share(NamedTuple):
    """A member's part in a group. `watch_field` is the one of the two that the client used."""

    weight: int
    watch_field: str | None
    watch_port: int | None

    def encode(self, message: p4r.ActionProfileAction | p4r.ActionProfileGroup.Member) -> None:
        message.weight = self.weight
        if self.watch_port is not None and self.watch_field == "watch":
            message.watch = self.watch_port
        elif self.watch_field:
            message.watch_port = b"" if self.watch_port is None else to_bytes(self.watch_port)


def decode_share(message: p4r.ActionProfileAction | p4r.ActionProfileGroup.Member) -> Share:
    if message.weight <= 0:
        raise invalid("a member's weight must be positive")
    field = message.WhichOneof("watch_kind")
    port = message.watch if field == "watch" else int.from_bytes(message.watch_port)
    watching = field == "watch" or message.watch_port
    return Share(message.weight, field, port_number(port) if watching else None)


class MemberId(NamedTuple):
    id: int


class GroupId(NamedTuple):
    id: int


class OneShot(NamedTuple):
    members: tuple[tuple[Call, Share], ...]


Choice = Call | MemberId | GroupId | OneShot


class TableInfo:
    def __init__(self, info: p4i.Table, actions: Mapping[int, ActionInfo], p4info: p4i.P4Info) -> None:
        self.id, self.name = info.preamble.id, info.preamble.name
        self.match = MatchFormat(info.match_fields)
        if not all(ref.id in actions for ref in info.action_refs):
            raise invalid(f"P4Info: {self.name} has an action that is not defined")
        self.actions = {ref.id: actions[ref.id] for ref in info.action_refs}
        self.scopes = {ref.id: ref.scope for ref in info.action_refs}
        self.profile_id = info.implementation_id
        self.is_constant = info.is_const_table
        self.has_constant_default = bool(info.const_default_action_id)
        self.has_timeout = info.idle_timeout_behavior == p4i.Table.NOTIFY_CONTROL
        self.counter = next((c for c in p4info.direct_counters if c.direct_table_id == self.id), None)
        self.has_meter = any(meter.direct_table_id == self.id for meter in p4info.direct_meters)

    def identify(self, message: p4r.TableEntry) -> tuple[Key, int]:
        """The key and the priority, which together name an entry."""
        if message.priority < 0 or (message.priority > 0) != self.match.needs_priority:
            need = "a positive priority" if self.match.needs_priority else "priority 0"
            raise invalid(f"entries of {self.name} have {need}")
        return self.match.decode(message.match), message.priority


class Entry(NamedTuple):
    """`identity` is None for the default entry."""

    table_id: int
    identity: tuple[Key, int] | None
    choice: Choice | None = None
    metadata: bytes = b""
    controller_metadata: int = 0
    idle_timeout_ns: int = 0
    meter: MeterRates | None = None
    counter: tuple[int, int] | None = None


class EntryDecoder:
    """A fabric's switches are mostly sent the same entries, or at least actions, so each is decoded once."""

    def __init__(self, tables: Mapping[int, TableInfo]) -> None:
        self._tables = tables
        self._remembered: dict[bytes, Entry] = {}
        self._choices: dict[tuple[int, bool, bytes], Choice] = {}
        self._remembered_bytes = 0

    def decode(self, message: p4r.TableEntry) -> Entry:
        serialized = message.SerializeToString()
        entry = self._remembered.get(serialized)
        if entry is None:
            entry = self._decode_entry(message, find(self._tables, message.table_id, "table"))
            if self._remembered_bytes > _MAX_REMEMBERED_BYTES:
                self._remembered, self._choices, self._remembered_bytes = {}, {}, 0
            self._remembered_bytes += len(serialized)
            self._remembered[serialized] = entry
        return entry

    def _decode_entry(self, message: p4r.TableEntry, table: TableInfo) -> Entry:
        present = {field.name for field, _ in message.ListFields()}
        is_default = "is_default_action" in present
        if not present <= {"table_id", "match", "action", "priority"}:
            _check_extras(present, table)
        if not is_default and not table.match.fields:
            raise invalid(f"{table.name} has no key, so it has only a default entry")
        if message.idle_timeout_ns < 0:
            raise invalid("an idle timeout cannot be negative")
        return Entry(
            table.id,
            None if is_default else table.identify(message),
            self._choice(message.action, table, is_default) if "action" in present else None,
            message.metadata,
            message.controller_metadata,
            message.idle_timeout_ns,
            meter_rates(message.meter_config) if "meter_config" in present else None,
            counter_value(message.counter_data, table.counter.spec)
            if table.counter and "counter_data" in present
            else None,
        )

    def _choice(self, message: p4r.TableAction, table: TableInfo, is_default: bool) -> Choice:
        key = table.id, is_default, message.SerializeToString()
        if key not in self._choices:
            self._choices[key] = _decode_choice(message, table, is_default)
        return self._choices[key]


def _check_extras(present: set[str], table: TableInfo) -> None:
    refused = {"is_const", "time_since_last_hit"}
    if not table.has_timeout:
        refused.add("idle_timeout_ns")
    if not table.has_meter:
        refused.add("meter_config")
    if not table.counter:
        refused.add("counter_data")
    if "is_default_action" in present:
        refused |= {"match", "priority", "idle_timeout_ns"}
    if present & refused:
        raise invalid(f"this write to {table.name} cannot set {', '.join(sorted(present & refused))}")
    if "meter_counter_data" in present:
        raise P4RuntimeError(Code.UNIMPLEMENTED, "meters do not count frames by colour")
    if "is_default_action" in present and present & {"meter_config", "counter_data"}:
        raise P4RuntimeError(Code.UNIMPLEMENTED, "a default entry has no direct counter or meter")


def _decode_choice(message: p4r.TableAction, table: TableInfo, is_default: bool) -> Choice:
    kind = message.WhichOneof("type")
    if kind is None or (kind == "action") == bool(table.profile_id):
        need = "a member, a group or a set of actions" if table.profile_id else "an action"
        raise invalid(f"an entry of {table.name} needs {need}")
    if kind == "action_profile_member_id":
        return MemberId(message.action_profile_member_id)
    if kind == "action_profile_group_id":
        return GroupId(message.action_profile_group_id)
    if kind == "action":
        return _scoped_call(message.action, table, is_default)
    members: Sequence[p4r.ActionProfileAction] = message.action_profile_action_set.action_profile_actions
    return OneShot(tuple((_scoped_call(m.action, table, is_default), decode_share(m)) for m in members))


def _scoped_call(message: p4r.Action, table: TableInfo, is_default: bool) -> Call:
    call = decode_call(message, table.actions, table.name)
    if table.scopes[call.action.id] == (
        p4i.ActionRef.TABLE_ONLY if is_default else p4i.ActionRef.DEFAULT_ONLY
    ):
        rule = "cannot be" if is_default else "can only be"
        raise P4RuntimeError(Code.PERMISSION_DENIED, f"{call.action.name} {rule} the default of {table.name}")
    return call


def encode_entry(entry: Entry, table: TableInfo, message: p4r.TableEntry) -> None:
    """All but the direct resources, which are the switch's to say."""
    encode_identity(entry, table, message)
    message.metadata, message.controller_metadata = entry.metadata, entry.controller_metadata
    message.idle_timeout_ns = entry.idle_timeout_ns
    message.is_const = table.is_constant if entry.identity else table.has_constant_default
    if isinstance(entry.choice, Call):
        entry.choice.encode(message.action.action)
    elif isinstance(entry.choice, MemberId):
        message.action.action_profile_member_id = entry.choice.id
    elif isinstance(entry.choice, GroupId):
        message.action.action_profile_group_id = entry.choice.id
    elif entry.choice:
        message.action.action_profile_action_set.SetInParent()
        for call, share in entry.choice.members:
            member = message.action.action_profile_action_set.action_profile_actions.add()
            call.encode(member.action)
            share.encode(member)


def encode_identity(entry: Entry, table: TableInfo, message: p4r.TableEntry) -> None:
    message.table_id = table.id
    if entry.identity:
        key, message.priority = entry.identity
        table.match.encode(key, message.match)
    else:
        message.is_default_action = True
