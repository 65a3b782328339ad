"""Table entries and their direct counters, meters and idle timers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ttp_p4runtime import p4r
from ttp_switch.p4runtime import resources
from ttp_switch.p4runtime.entries import (
    ActionInfo,
    Call,
    Entry,
    TableInfo,
    encode_entry,
    encode_identity,
)
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid, select
from ttp_switch.p4runtime.matches import Key
from ttp_switch.p4runtime.profiles import Binding, Profile
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.switch import Switch

# The switch prefers low numbers and P4Runtime high ones. BMv2 turns them round at the same point.
_TOP_PRIORITY = 2**31 - 1
_INSERT, _MODIFY, _DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE


class _Row(NamedTuple):
    entry: Entry
    handle: int
    binding: Binding | None
    added_ps: int


class _Table:
    def __init__(
        self, info: TableInfo, target: Any, profile: Profile | None, clock: Callable[[], int]
    ) -> None:
        self.info = info
        self.target = target
        self._profile = profile
        self._clock = clock
        self._actions = {action.name: action for action in info.actions.values()}
        self.rows: dict[tuple[Key, int], _Row] = {}
        self._are_rows_shared = False
        self.timers_ps: dict[tuple[Key, int], int] = {}  # when each was last started
        self._default = self._first_default = Entry(
            info.id, None, target.default and self._call(*target.default)
        )
        for handle, given in target.entries().items():
            identity = tuple(given.key), _TOP_PRIORITY - given.priority if info.match.needs_priority else 0
            entry = Entry(info.id, identity, self._call(given.action, given.params))
            self.rows[identity] = _Row(entry, handle, None, 0)

    def _call(self, name: str, params: tuple[int, ...]) -> Call | None:
        action: ActionInfo | None = self._actions.get(name)
        if not action:
            return None
        return Call(action, tuple(v & (1 << bits) - 1 for v, bits in zip(params, action.widths, strict=True)))

    def share(self) -> tuple[Any, ...]:
        self._are_rows_shared = True
        return self.rows, self.target.share()

    def adopt(self, shared: tuple[Any, ...]) -> None:
        self.rows, contents = shared
        self._are_rows_shared = True
        self.target.adopt(contents)

    def _begin_change(self) -> None:
        self.target.version = None
        if self._are_rows_shared:
            self.rows, self._are_rows_shared = self.rows.copy(), False

    def row(self, identity: tuple[Key, int]) -> _Row:
        if identity not in self.rows:
            raise P4RuntimeError(Code.NOT_FOUND, f"{self.info.name} has no such entry")
        return self.rows[identity]

    def insert(self, entry: Entry, identity: tuple[Key, int]) -> None:
        if self.info.is_constant:
            raise self._constant("entries")
        if entry.choice is None:
            raise invalid("a new entry needs an action")
        if identity in self.rows:
            raise P4RuntimeError(Code.ALREADY_EXISTS, f"{self.info.name} has that entry already")
        self._begin_change()
        key, priority = identity
        priority = priority and _TOP_PRIORITY - priority
        if isinstance(entry.choice, Call):
            binding = None
            handle = self.target.add(key, entry.choice.action.name, entry.choice.params, priority)
        else:
            assert self._profile
            with self._profile.bound(entry.choice) as binding:
                handle = self.target.add(key, binding.kind, (binding.handle,), priority)
        row = self.rows[identity] = _Row(
            entry, handle, binding, self._clock() if self.info.has_timeout else 0
        )
        if entry.meter or entry.counter or entry.idle_timeout_ns:
            self._set_resources(row, identity)

    def modify(self, entry: Entry, identity: tuple[Key, int]) -> None:
        if self.info.is_constant and entry.choice:
            raise self._constant("entries")
        old = self.row(identity)
        self._begin_change()
        binding = None
        if entry.choice is None:
            entry, binding = entry._replace(choice=old.entry.choice), old.binding
        elif isinstance(entry.choice, Call):
            self.target.modify(old.handle, entry.choice.action.name, entry.choice.params)
        else:
            assert self._profile
            with self._profile.bound(entry.choice) as binding:
                self.target.modify(old.handle, binding.kind, (binding.handle,))
            self._unbind(old)
        row = self.rows[identity] = _Row(entry, old.handle, binding, old.added_ps)
        self._set_resources(row, identity)

    def delete(self, identity: tuple[Key, int]) -> None:
        if self.info.is_constant:
            raise self._constant("entries")
        self.target.delete(self.row(identity).handle)
        self._begin_change()
        self._unbind(self.rows.pop(identity))
        self.timers_ps.pop(identity, None)

    def set_default(self, entry: Entry) -> None:
        if self.info.has_constant_default or self._profile:
            raise self._constant("default action")
        if isinstance(entry.choice, Call):
            self.target.set_default(entry.choice.action.name, entry.choice.params)
            self._default = entry
        else:
            self.target.reset_default()
            self._default = self._first_default

    def _constant(self, what: str) -> P4RuntimeError:
        return P4RuntimeError(Code.PERMISSION_DENIED, f"the program fixes the {what} of {self.info.name}")

    def _unbind(self, row: _Row) -> None:
        if self._profile and row.binding:
            self._profile.unbind(row.binding)

    def _set_resources(self, row: _Row, identity: tuple[Key, int]) -> None:
        if self.info.has_meter:
            self.target.meters.set(row.handle, row.entry.meter)
        if row.entry.counter:
            self.target.counters[row.handle] = row.entry.counter
        if row.entry.idle_timeout_ns:
            self.timers_ps[identity] = self._clock()
        else:
            self.timers_ps.pop(identity, None)

    def matching(self, query: p4r.TableEntry) -> list[_Row]:
        """Each field that the query sets is a filter."""
        if query.match:
            row = self.rows.get(self.info.identify(query))
            rows = [row] if row else []
        else:
            rows = list(self.rows.values())
        if query.priority:
            rows = [r for r in rows if r.entry.identity and r.entry.identity[1] == query.priority]
        if action_id := query.action.action.action_id:
            rows = [
                r for r in rows if isinstance(r.entry.choice, Call) and r.entry.choice.action.id == action_id
            ]
        if query.metadata:
            rows = [r for r in rows if r.entry.metadata == query.metadata]
        if query.controller_metadata:
            rows = [r for r in rows if r.entry.controller_metadata == query.controller_metadata]
        return rows

    def read(self, query: p4r.TableEntry) -> Iterator[p4r.Entity]:
        if query.is_default_action:
            if query.match or query.priority:
                raise invalid("a default entry has no match and no priority")
            entity = p4r.Entity()
            encode_entry(self._default, self.info, entity.table_entry)
            yield entity
            return
        with_counter = self.info.counter and query.HasField("counter_data")
        with_meter = self.info.has_meter and query.HasField("meter_config")
        with_age = self.info.has_timeout and query.HasField("time_since_last_hit")
        for row in self.matching(query):
            entity = p4r.Entity()
            message = entity.table_entry
            encode_entry(row.entry, self.info, message)
            if with_counter:
                self.fill_counter(message.counter_data, row)
            if with_meter and (config := self.meter_config(row)):
                message.meter_config.CopyFrom(config)
            if with_age:
                message.time_since_last_hit.elapsed_ns = max(0, self._clock() - self.last_hit_ps(row)) // 1000
            yield entity

    def fill_counter(self, data: p4r.CounterData, row: _Row) -> None:
        resources.fill_counter(data, self.target.counters[row.handle].item())

    def meter_config(self, row: _Row) -> p4r.MeterConfig | None:
        return resources.meter_config(self.target.meters.get(row.handle))

    def last_hit_ps(self, row: _Row) -> int:
        return max(row.added_ps, int(self.target.last_hit_ps[row.handle]))


class Tables:
    def __init__(
        self, switch: Switch, schema: Schema, profiles: Mapping[int, Profile], clock: Callable[[], int]
    ) -> None:
        self._decode = schema.entries.decode
        self._clock = clock
        self._tables = {
            number: _Table(info, switch.tables[info.name], profiles.get(info.profile_id), clock)
            for number, info in schema.tables.items()
        }

    def write(self, change: int, message: p4r.TableEntry) -> None:
        if change != _MODIFY and message.is_default_action:
            raise invalid("a default entry can be modified, but not inserted or deleted")
        if change == _DELETE:
            table = find(self._tables, message.table_id, "table")
            if message.is_const:
                raise invalid(f"this write to {table.info.name} cannot set is_const")
            table.delete(table.info.identify(message))
            return
        entry = self._decode(message)
        table = self._tables[entry.table_id]
        if entry.identity is None:
            table.set_default(entry)
        elif change == _INSERT:
            table.insert(entry, entry.identity)
        else:
            table.modify(entry, entry.identity)

    def sharing(self, update: p4r.Update) -> _Table | None:
        """The table of this update, if it is to an entry that switches can share."""
        entry = update.entity.table_entry
        table = self._tables.get(entry.table_id)
        return table if table and table.target.can_share and not entry.is_default_action else None

    def read(self, query: p4r.TableEntry) -> Iterator[p4r.Entity]:
        tables = self._queried(query)
        if query.table_id and query.HasField("time_since_last_hit") and not tables[0].info.has_timeout:
            raise invalid(f"{tables[0].info.name} does not time its entries")
        for table in tables:
            yield from table.read(query)

    def write_counter(self, message: p4r.DirectCounterEntry) -> None:
        table, row = self._owner(message.table_entry, "counter")
        assert table.info.counter
        if message.HasField("data"):
            table.target.counters[row.handle] = resources.counter_value(message.data, table.info.counter.spec)

    def write_meter(self, message: p4r.DirectMeterEntry) -> None:
        resources.refuse_colour_counts(message)
        table, row = self._owner(message.table_entry, "meter")
        rates = resources.meter_rates(message.config) if message.HasField("config") else None
        table.target.meters.set(row.handle, rates)

    def read_counters(self, query: p4r.DirectCounterEntry) -> Iterator[p4r.Entity]:
        for table, row in self._owners(query.table_entry, "counter"):
            answer = p4r.DirectCounterEntry()
            table.fill_counter(answer.data, row)
            encode_identity(row.entry, table.info, answer.table_entry)
            yield p4r.Entity(direct_counter_entry=answer)

    def read_meters(self, query: p4r.DirectMeterEntry) -> Iterator[p4r.Entity]:
        resources.refuse_colour_counts(query)
        for table, row in self._owners(query.table_entry, "meter"):
            answer = p4r.DirectMeterEntry(config=table.meter_config(row))
            encode_identity(row.entry, table.info, answer.table_entry)
            yield p4r.Entity(direct_meter_entry=answer)

    @property
    def has_timers(self) -> bool:
        return any(table.timers_ps for table in self._tables.values())

    def take_idle(self) -> list[p4r.TableEntry]:
        """The entries that nothing has hit for their timeout. Their timers start again."""
        idle = []
        now_ps = self._clock()
        for table in self._tables.values():
            for identity, started_ps in table.timers_ps.items():
                row = table.rows[identity]
                if now_ps - max(started_ps, table.last_hit_ps(row)) >= row.entry.idle_timeout_ns * 1000:
                    table.timers_ps[identity] = now_ps
                    idle.append(p4r.TableEntry())
                    encode_entry(row.entry._replace(choice=None), table.info, idle[-1])
        return idle

    def _queried(self, query: p4r.TableEntry) -> list[_Table]:
        if query.match and not query.table_id:
            raise invalid("a match needs a table")
        return select(self._tables, query.table_id, "table")

    def _owner(self, message: p4r.TableEntry, resource: str) -> tuple[_Table, _Row]:
        table = find(self._tables, message.table_id, "table")
        _require(table, resource, message)
        return table, table.row(table.info.identify(message))

    def _owners(self, query: p4r.TableEntry, resource: str) -> list[tuple[_Table, _Row]]:
        tables = self._queried(query)
        if query.match:
            return [self._owner(query, resource)]
        if query.table_id:
            _require(tables[0], resource, query)
        return [(table, row) for table in tables if _has(table, resource) for row in table.matching(query)]


def _has(table: _Table, resource: str) -> bool:
    return table.info.has_meter if resource == "meter" else table.info.counter is not None


def _require(table: _Table, resource: str, message: p4r.TableEntry) -> None:
    if not _has(table, resource):
        raise invalid(f"{table.info.name} has no direct {resource}")
    if message.is_default_action:
        raise P4RuntimeError(Code.UNIMPLEMENTED, "a default entry has no direct counter or meter")
