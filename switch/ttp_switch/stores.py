"""A table's entries in the forms that `codegen.lookup` searches."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ttp_switch.program.keys import HASH_MULTIPLIER, KeyValues, Match
from ttp_switch.program.tables import Index, Structure, Table
from ttp_switch.state import Buffer, State

_WORD = 2**64 - 1
_FIRST_SLOTS = 8


class Store(Protocol):
    def identify(self, key: KeyValues, priority: int) -> Any:
        """Check a key, and give what two entries may not have in common."""

    def put(self, identity: Any, call: bytes) -> None:
        """Add an entry, or replace its call."""

    def remove(self, identity: Any) -> None: ...


class SharingStore(Store, Protocol):
    def share(self) -> Any:
        """Its entries as they are now, which later changes leave alone."""

    def adopt(self, shared: Any) -> None:
        """Have the entries that the same table of another switch has shared, and no others."""


class _Code:
    """The entries are part of the machine code."""

    def __init__(self, table: Table, _state: State) -> None:
        self._keys = table.key_format

    def identify(self, key: KeyValues, priority: int) -> tuple[Match, int]:
        return self._keys.match(key), priority

    def put(self, identity: Any, call: bytes) -> None:
        pass

    def remove(self, identity: Any) -> None:
        pass


class _Array:
    def __init__(self, table: Table, state: State) -> None:
        self._keys, self._slot_bytes = table.key_format, table.slot_bytes
        self._slots = state.bytes_of(table.slots)

    def identify(self, key: KeyValues, priority: int) -> int:
        return self._keys.pack_exact(key)

    def put(self, identity: int, call: bytes) -> None:
        start = identity * self._slot_bytes
        self._slots[start : start + len(call)] = call

    def remove(self, identity: int) -> None:
        self.put(identity, bytes(self._slot_bytes))

    def share(self) -> bytes:
        return bytes(self._slots).rstrip(b"\0")

    def adopt(self, shared: bytes) -> None:
        used = max(len(shared), len(self.share()))  # pages that were never written stay untouched
        self._slots[:used] = shared.ljust(used, b"\0")


class _HashTable:
    """Linear probing, at most half full. It grows with its entries, so a sparse table stays in the cache."""

    def __init__(self, table: Table, state: State) -> None:
        self._keys, self._key_bytes, self._slot_bytes = table.key_format, table.key_bytes, table.slot_bytes
        self._word_shifts = range(0, table.stored_key_bits, 64)
        self._index = state.array(Index, table.slots.offset)
        self._count = 0
        self._allocate(_FIRST_SLOTS)

    def _allocate(self, slots: int) -> None:
        self._use_slots([None] * slots, Buffer(slots * self._slot_bytes), is_shared=False)

    def _use_slots(self, owners: list[int | None], buffer: Buffer, is_shared: bool) -> None:
        self._last, self._shift = len(owners) - 1, 65 - len(owners).bit_length()
        self._index[0] = buffer.address, self._last, self._shift
        self._owners, self._buffer, self._is_shared = owners, buffer, is_shared

    def share(self) -> tuple[list[int | None], Buffer, int]:
        self._is_shared = True
        return self._owners, self._buffer, self._count

    def adopt(self, shared: tuple[list[int | None], Buffer, int]) -> None:
        owners, buffer, self._count = shared
        self._use_slots(owners, buffer, is_shared=True)

    def _make_own(self) -> None:
        self._use_slots(self._owners.copy(), Buffer.holding(bytes(self._buffer.bytes)), is_shared=False)

    def _home(self, identity: int) -> int:
        mixed = 0
        for shift in self._word_shifts:
            mixed = (mixed ^ identity >> shift) * HASH_MULTIPLIER & _WORD
        return mixed >> self._shift

    def _find(self, identity: int) -> int:
        """The key's slot, or the unused one where it would go."""
        position, owners = self._home(identity), self._owners
        while owners[position] is not None and owners[position] != identity:
            position = position + 1 & self._last
        return position

    def _slot(self, position: int) -> slice:
        return slice(position * self._slot_bytes, (position + 1) * self._slot_bytes)

    def _grow(self) -> None:
        owners, old = self._owners, self._buffer
        self._allocate(2 * len(owners))
        sources = [position for position, owner in enumerate(owners) if owner is not None]
        targets = []
        for owner in owners:
            if owner is not None:
                targets.append(self._find(owner))
                self._owners[targets[-1]] = owner
        slot = np.dtype((np.void, self._slot_bytes))
        np.frombuffer(self._buffer.bytes, slot)[targets] = np.frombuffer(old.bytes, slot)[sources]

    def identify(self, key: KeyValues, priority: int) -> int:
        return self._keys.pack_exact(key)

    def put(self, identity: int, call: bytes) -> None:
        if self._is_shared:
            self._make_own()
        position = self._find(identity)
        if self._owners[position] is None:
            self._count += 1
            if 2 * self._count > len(self._owners):
                self._grow()
                position = self._find(identity)
            self._owners[position] = identity
        content = identity.to_bytes(self._key_bytes, "little") + call
        start = position * self._slot_bytes
        self._buffer.bytes[start : start + len(content)] = content

    def remove(self, identity: int) -> None:
        """Later entries move back into the gap, so that no probe ends early."""
        if self._is_shared:
            self._make_own()
        owners, slots = self._owners, self._buffer.bytes
        gap = position = self._find(identity)
        while (owner := owners[position := position + 1 & self._last]) is not None:
            if position - self._home(owner) & self._last >= position - gap & self._last:
                owners[gap], slots[self._slot(gap)] = owner, slots[self._slot(position)]
                gap = position
        owners[gap], slots[self._slot(gap)] = None, bytes(self._slot_bytes)
        self._count -= 1


class _Prefixes(_HashTable):
    """Above a stored key stands the number of low bits that it ignores."""

    def __init__(self, table: Table, state: State) -> None:
        super().__init__(table, state)
        self._listed = state.array(np.uint16, table.prefixes.offset, table.prefixes.size_bytes // 2)
        self._uses: Counter[int] = Counter()

    def identify(self, key: KeyValues, priority: int) -> int:
        match = self._keys.match(key)
        return match.value | (match.mask ^ self._keys.all_ones).bit_length() << self._keys.bits

    def put(self, identity: int, call: bytes) -> None:
        before = self._count
        super().put(identity, call)
        self._use(identity, self._count - before)

    def remove(self, identity: int) -> None:
        super().remove(identity)
        self._use(identity, -1)

    def _use(self, identity: int, change: int) -> None:
        ignored = identity >> self._keys.bits
        self._uses[ignored] += change
        if self._uses[ignored] <= 1:
            in_use = sorted(+self._uses)
            self._listed[: len(in_use) + 1] = [len(in_use), *in_use]


class _List:
    """Lowest priority number first, and among equals the oldest."""

    def __init__(self, table: Table, state: State) -> None:
        self._table = table
        self._index = state.array(Index, table.slots.offset)
        self._buffer = Buffer(0)
        self._ranks: dict[tuple[Match, int], tuple[int, int]] = {}
        self._order: list[tuple[int, int]] = []
        self._ages = itertools.count()

    def identify(self, key: KeyValues, priority: int) -> tuple[Match, int]:
        return self._table.key_format.match(key), priority

    def put(self, identity: tuple[Match, int], call: bytes) -> None:
        table, (match, priority) = self._table, identity
        is_new = identity not in self._ranks
        rank = self._ranks.setdefault(identity, (priority, next(self._ages)))
        position = bisect.bisect_left(self._order, rank)
        if is_new:
            self._move_tail(position, position + 1)
            self._order.insert(position, rank)
        parts = b"".join(part.to_bytes(table.part_bytes, "little") for part in match)
        content = parts[: table.key_bytes] + call
        start = position * table.slot_bytes
        self._buffer.bytes[start : start + len(content)] = content

    def remove(self, identity: tuple[Match, int]) -> None:
        position = bisect.bisect_left(self._order, self._ranks.pop(identity))
        self._move_tail(position + 1, position)
        del self._order[position]

    def _move_tail(self, source: int, target: int) -> None:
        size, count = self._table.slot_bytes, len(self._order) + target - source
        self._buffer = self._buffer.with_room(count * size)
        slots = self._buffer.bytes
        slots[target * size : count * size] = slots[source * size : len(self._order) * size]
        self._index[0] = self._buffer.address, count, 0


def make_store(table: Table, state: State) -> Store:
    kinds: dict[Structure, Callable[[Table, State], Store]] = {
        Structure.CODE: _Code,
        Structure.ARRAY: _Array,
        Structure.HASH: _HashTable,
        Structure.PREFIXES: _Prefixes,
        Structure.LIST: _List,
    }
    return kinds[table.structure](table, state)
