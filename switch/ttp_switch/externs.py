"""Meters, registers and value sets, as the control plane sees them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ttp_switch.errors import EntryError, TableFullError
from ttp_switch.program import model
from ttp_switch.program.document import storage_bytes
from ttp_switch.program.layout import Region
from ttp_switch.program.tables import Index
from ttp_switch.records import METER_BYTES, Bucket
from ttp_switch.state import Buffer, State


class MeterRates(NamedTuple):
    """In the meter's unit, bytes or packets; rates are per second."""

    committed_rate: float
    committed_burst: int
    peak_rate: float
    peak_burst: int


def _check_index(index: int, size: int) -> None:
    if not 0 <= index < size:
        raise EntryError(f"index {index} is outside an array of {size}")


def _encode(value: int, bits: int) -> bytes:
    if value >> bits:
        raise EntryError(f"{value} does not fit {bits} bits")
    return value.to_bytes(storage_bytes(bits), "little")


class Meters:
    def __init__(self, state: State, region: Region) -> None:
        self._size = region.size_bytes // METER_BYTES
        self._buckets = state.array(Bucket, region.offset, 2 * self._size)
        self._rates: dict[int, MeterRates] = {}

    def __len__(self) -> int:
        return self._size

    def get(self, index: int) -> MeterRates | None:
        _check_index(index, self._size)
        return self._rates.get(index)

    def set(self, index: int, rates: MeterRates | None) -> None:
        """Both buckets start full. Without rates, a meter marks everything green."""
        _check_index(index, self._size)
        if rates is None:
            if self._rates.pop(index, None):
                self._buckets["configured"][2 * index] = 0
            return
        if not all(0 <= number < 2**63 for number in rates) or rates.committed_rate > rates.peak_rate:
            raise EntryError("a meter's rates and bursts cannot be negative, nor its peak rate the lower")
        self._rates[index] = rates
        for position, (rate, burst) in enumerate((rates[2:], rates[:2])):
            self._buckets[2 * index + position] = rate / 1e6, burst, burst, 0, 1


class Registers:
    def __init__(self, state: State, register: model.Register) -> None:
        self._bits = register.bits
        self._items = state.column(np.dtype((np.void, register.column.item_bytes)), register.column)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> int:
        _check_index(index, len(self._items))
        return int.from_bytes(self._items[index].tobytes(), "little")

    def __setitem__(self, index: int, value: int) -> None:
        _check_index(index, len(self._items))
        self._items[index] = _encode(value, self._bits)


class ValueSet:
    def __init__(self, state: State, value_set: model.ValueSet) -> None:
        self._value_set = value_set
        self._index = state.array(Index, value_set.region.offset)
        self.values: list[int] = []

    def set(self, values: Iterable[int]) -> None:
        """Replace the members. A member of several fields has them joined, the first highest."""
        members = list(dict.fromkeys(values))
        if len(members) > self._value_set.size:
            raise TableFullError(f"the value set holds {self._value_set.size} values")
        self._buffer = Buffer.holding(b"".join(_encode(value, self._value_set.bits) for value in members))
        self._index[0] = self._buffer.address, len(members), 0
        self.values = members
