"""Tables, as the control plane sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ttp_switch.errors import (
    ConstantError,
    DuplicateEntryError,
    EntryError,
    TableFullError,
    UnknownHandleError,
)
from ttp_switch.externs import Meters
from ttp_switch.profiles import Profile
from ttp_switch.program import tables
from ttp_switch.program.actions import GROUP as GROUP
from ttp_switch.program.actions import MEMBER as MEMBER
from ttp_switch.program.actions import Call as Call
from ttp_switch.program.keys import KeyValues
from ttp_switch.program.tables import Entry as Entry
from ttp_switch.records import Counter
from ttp_switch.state import Handles, State
from ttp_switch.stores import SharingStore, make_store


class Contents(NamedTuple):
    """A table's entries at one time. Any number of switches may hold them, and none changes them."""

    entries: dict[int, Entry]
    identities: dict[int, Any]
    taken: set[Any]
    handles: Handles
    stored: Any


class Table:
    """A table with an action profile takes MEMBER or GROUP as its action, and a handle as the parameter.

    `counters`, `meters` and `last_hit_ps` go by an entry's handle. Each is empty if the table lacks it.
    """

    def __init__(self, state: State, table: tables.Table, profile: Profile | None) -> None:
        self._table, self._profile = table, profile
        self._store = make_store(table, state)
        self._default_call = state.bytes_of(table.default_call)
        self._entries: dict[int, Entry] = {}
        self._identities: dict[int, Any] = {}
        self._taken: set[Any] = set()
        self._handles = Handles()
        self._is_shared = False
        self.counters = state.column(Counter, table.counters) if table.counters else np.zeros(0, Counter)
        self.last_hit_ps = (
            state.column(np.int64, table.last_hit_ps) if table.last_hit_ps else np.zeros(0, np.int64)
        )
        self.meters = Meters(state, table.meters)
        self.default = table.calls.wrap(table.default) if table.default else None
        if not table.has_constant_default:
            self.reset_default()
        for entry in table.entries:
            self._insert(entry.key, *table.calls.wrap(Call(entry.action, entry.params)), entry.priority)
        #: Tables with the same version have the same entries. None after a change, until `share`.
        self.version: object = table

    def __len__(self) -> int:
        return len(self._entries)

    def entries(self) -> dict[int, Entry]:
        """By handle."""
        return dict(self._entries)

    @property
    def can_share(self) -> bool:
        table = self._table
        is_exact = table.structure in (tables.Structure.ARRAY, tables.Structure.HASH)
        return is_exact and not (table.profile or table.calls.has_handle)

    def share(self) -> Contents:
        """For the same table of other switches. A table copies its entries before it next changes them."""
        stored = cast(SharingStore, self._store).share()
        self.version = contents = Contents(
            self._entries, self._identities, self._taken, self._handles, stored
        )
        self._is_shared = True
        return contents

    def adopt(self, contents: Contents) -> None:
        self._entries, self._identities, self._taken, self._handles, stored = self.version = contents
        cast(SharingStore, self._store).adopt(stored)
        self._is_shared = True

    def _begin_change(self) -> None:
        self.version = None
        if self._is_shared:
            self._entries, self._identities = self._entries.copy(), self._identities.copy()
            self._taken, self._handles, self._is_shared = self._taken.copy(), self._handles.copy(), False

    def add(self, key: KeyValues, action: str, params: Sequence[int] = (), priority: int = 0) -> int:
        """Gives the entry's handle. Among ternary and range entries that match, the lowest priority wins."""
        if self._table.is_constant or not self._table.keys:
            self._refuse_changes()
        return self._insert(key, action, params, priority)

    def modify(self, handle: int, action: str, params: Sequence[int] = ()) -> None:
        old = self._changeable(handle)
        self._store.put(self._identities[handle], self._pack(action, params, handle))
        self._entries[handle] = Entry(old.key, action, tuple(params), old.priority)
        self._exchange(Call(old.action, old.params), Call(action, tuple(params)))

    def delete(self, handle: int) -> None:
        old = self._changeable(handle)
        identity = self._identities.pop(handle)
        self._store.remove(identity)
        self._taken.remove(identity)
        del self._entries[handle]
        self._handles.give(handle)
        self._exchange(Call(old.action, old.params), None)

    def set_default(self, action: str, params: Sequence[int] = ()) -> None:
        table = self._table
        keeps_action = table.default is not None and action == table.default.action
        if table.has_constant_default or (table.has_constant_default_action and not keeps_action):
            raise ConstantError(f"the default action of {table.name} is constant")
        self._put_default(Call(action, tuple(params)), self._pack(action, params, 0))

    def reset_default(self) -> None:
        """Go back to the program's default action."""
        table = self._table
        if table.has_constant_default:
            raise ConstantError(f"the default action of {table.name} is constant")
        call = table.calls.wrap(table.default) if table.default else None
        self._put_default(call, table.calls.pack(*call) if call else bytes(table.calls.size_bytes))

    def _put_default(self, call: Call | None, packed: bytes) -> None:
        self._default_call[:] = packed
        self._exchange(self.default, call)
        self.default = call

    def _insert(self, key: KeyValues, action: str, params: Sequence[int], priority: int) -> int:
        table = self._table
        identity = self._store.identify(key, priority)
        if identity in self._taken:
            raise DuplicateEntryError(f"{table.name} has an entry with that key")
        if len(self._entries) >= table.size:
            raise TableFullError(f"{table.name} is full, with {table.size} entries")
        self._begin_change()
        self._store.put(identity, self._pack(action, params, self._handles.peek()))
        handle = self._handles.take()
        self._taken.add(identity)
        self._identities[handle] = identity
        self._entries[handle] = Entry(tuple(key), action, tuple(params), priority)
        if self._profile:
            self._exchange(None, Call(action, tuple(params)))
        if table.calls.has_handle:
            self._clear_resources(handle)
        return handle

    def _clear_resources(self, handle: int) -> None:
        self.counters[handle : handle + 1] = 0
        self.last_hit_ps[handle : handle + 1] = 0
        if self._table.meter:
            self.meters.set(handle, None)

    def _pack(self, action: str, params: Sequence[int], handle: int) -> bytes:
        packed = self._table.calls.pack(action, params, handle)
        if self._profile:
            if action not in (MEMBER, GROUP):
                raise EntryError(f"{self._table.name} takes members and groups, not actions")
            self._profile.check(action, params[0])
        return packed

    def _exchange(self, old: Call | None, new: Call | None) -> None:
        if self._profile:
            self._profile.count_use(old, -1)
            self._profile.count_use(new, +1)

    def _changeable(self, handle: int) -> Entry:
        if self._table.is_constant:
            self._refuse_changes()
        if handle not in self._entries:
            raise UnknownHandleError(f"{self._table.name} has no entry {handle}")
        self._begin_change()
        return self._entries[handle]

    def _refuse_changes(self) -> None:
        if self._table.is_constant:
            raise ConstantError(f"the entries of {self._table.name} are constant")
        raise EntryError(f"{self._table.name} has no key, so no entries")
