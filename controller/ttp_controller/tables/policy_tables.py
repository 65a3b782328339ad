"""The entries that a policy file gives for the user's own tables, checked against the program."""

from collections.abc import Iterable, Mapping

import finsy
from finsy.p4schema import P4ActionScope, P4MatchType, P4Table
from finsy.proto import p4r

from ttp_controller.config import ConfigError
from ttp_controller.pipeline import TABLES
from ttp_controller.routing.policy import Network, Policy
from ttp_controller.tables.own import OwnEntries, OwnTables
from ttp_controller.view.network import View
from ttp_input.errors import unknown
from ttp_p4 import Program

_KEY, _VALUE = ("table_id", "match", "priority", "is_default_action"), ("action", "metadata")
_NO_TABLES = "the P4 program has no tables of its own; name the one that does with --program"
_SET_DEFAULT = b"policy"
"""As metadata, it tells a default action that a policy has set from that of the P4."""


class PolicyTables(OwnTables):
    def __init__(self, program: Program, policy: Policy) -> None:
        self._policy = policy
        self._schema = finsy.P4Schema(program.p4info)
        self.tables: Mapping[str, P4Table] = {
            table.name: table for table in self._schema.tables if not _why_not_own(table)
        }
        self.sizes = {name: table.size for name, table in self.tables.items()}
        self._ids = {table.id for table in self.tables.values()}

    def desired(self, view: View) -> dict[str, OwnEntries]:
        network = Network.of(view)
        return {switch: self._desired_at(network, switch) for switch in network.switches}

    def reads(self) -> list[p4r.Entity]:
        tables = self.tables.values()
        entries = [p4r.TableEntry(table_id=table.id) for table in tables]
        entries += [
            p4r.TableEntry(table_id=t.id, is_default_action=True) for t in tables if _has_open_default(t)
        ]
        return [p4r.Entity(table_entry=entry) for entry in entries]

    def decode(self, entities: Iterable[p4r.Entity]) -> OwnEntries:
        installed: OwnEntries = {name: {} for name in self.tables}
        for entry in (entity.table_entry for entity in entities if entity.table_entry.table_id in self._ids):
            if entry.metadata or not entry.is_default_action:
                key, value = _split(
                    finsy.P4TableEntry.decode_entry(entry, self._schema).encode_entry(self._schema)
                )
                installed[self._schema.tables[entry.table_id].name][key] = value
        return installed

    def _desired_at(self, network: Network, switch: str) -> OwnEntries:
        desired: OwnEntries = {name: {} for name in self.tables}
        for where, entry in self._policy.entries(network, switch):
            if not isinstance(entry, finsy.P4TableEntry):
                raise ConfigError(
                    f"{where}: entries must give finsy.P4TableEntry, not {type(entry).__name__}"
                )
            try:
                self._add(desired, entry)
            except (ValueError, TypeError, AttributeError) as error:
                raise ConfigError(f"{where}: table {entry.table_id} of {switch}: {error}") from error
        return desired

    def _add(self, desired: OwnEntries, given: finsy.P4TableEntry) -> None:
        table = self._schema.tables.get(given.table_id)
        if table is None:
            own = [each.alias for each in self.tables.values()]
            raise ValueError(unknown("table", given.table_id, own) if own else _NO_TABLES)
        if why := _why_not_own(table):
            raise ValueError(why)
        entry = given.encode_entry(self._schema)
        _check_action(table, given, entry)
        if entry.is_default_action:
            entry.metadata = entry.metadata or _SET_DEFAULT
        else:
            _check_match(table, entry)
        entries, (key, value) = desired[table.name], _split(entry)
        if entries.setdefault(key, value) != value:
            raise ValueError("an earlier entry has the same match and priority, and another action")
        if len(entries) - (_default_key(table) in entries) > table.size:
            raise ValueError(f"it holds only {table.size} entries")


def _why_not_own(table: P4Table) -> str:
    if table.name.rpartition(".")[2] in TABLES:
        return "the controller fills it"
    return "the P4 gives its entries" if table.is_const or table.has_initial_entries else ""


def _has_open_default(table: P4Table) -> bool:
    return not (table.const_default_action or table.action_profile)


def _default_key(table: P4Table) -> bytes:
    return p4r.TableEntry(table_id=table.id, is_default_action=True).SerializeToString()


def _check_action(table: P4Table, given: finsy.P4TableEntry, entry: p4r.TableEntry) -> None:
    """finsy lets these through, since it also makes queries of them."""
    if extra := [field.name for field, _ in entry.ListFields() if field.name not in _KEY + _VALUE]:
        raise ValueError(f"a policy cannot set {', '.join(extra)}")
    if entry.is_default_action and (entry.match or entry.priority or not _has_open_default(table)):
        raise ValueError("a default action takes no match or priority, and must not be const in the P4")
    if given.action is None:
        raise ValueError("the entry has no action")
    if isinstance(given.action, finsy.P4TableAction):
        action = table.actions[given.action.name]
        if lacking := [param.name for param in action.params if param.name not in given.action.args]:
            raise ValueError(f"the action {action.alias} needs {', '.join(lacking)}")
        if action.scope == (
            P4ActionScope.TABLE_ONLY if entry.is_default_action else P4ActionScope.DEFAULT_ONLY
        ):
            raise ValueError(f"the action {action.alias} is {action.scope.name.lower().replace('_', ' ')}")


def _check_match(table: P4Table, entry: p4r.TableEntry) -> None:
    """It also leaves out a range that matches anything, as P4Runtime demands."""
    matches = {match.field_id: match for match in entry.match}
    if not table.match_fields:
        raise ValueError("it has no key, so it takes only an entry with is_default_action=True")
    for field in table.match_fields:
        match = matches.get(field.id, p4r.FieldMatch())
        low, high = int.from_bytes(match.range.low), int.from_bytes(match.range.high)
        if field.match_type is P4MatchType.EXACT and field.id not in matches:
            raise ValueError(f"{field.alias} is an exact match, and cannot be left out")
        if int.from_bytes(match.ternary.value) & ~int.from_bytes(match.ternary.mask):
            raise ValueError(f"the value of {field.alias} has bits set outside its mask")
        if low > high:
            raise ValueError(f"the range of {field.alias} ends before it starts")
        if (low, high) == (0, (1 << field.bitwidth) - 1):
            entry.match.remove(match)
    if any(field.match_type not in (P4MatchType.EXACT, P4MatchType.LPM) for field in table.match_fields):
        if entry.priority < 1:
            raise ValueError("it has a ternary, range or optional key, so an entry needs a priority from 1")
    elif entry.priority:
        raise ValueError("it has only exact and lpm keys, so an entry takes no priority")


def _split(entry: p4r.TableEntry) -> tuple[bytes, bytes]:
    entry.match.sort(key=lambda match: match.field_id)
    members = entry.action.action_profile_action_set.action_profile_actions
    for action in (entry.action.action, *(member.action for member in members)):
        if action.params:
            action.params.sort(key=lambda param: param.param_id)
    key, value = (
        p4r.TableEntry(**{name: getattr(entry, name) for name in names}) for names in (_KEY, _VALUE)
    )
    return key.SerializeToString(), value.SerializeToString()
