"""Match keys between their messages and plain values."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ttp_p4runtime import p4i, p4r
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.p4runtime.values import checked_bits, from_bytes, to_bytes

# For each field, as the switch takes it: a value, or a value and its prefix length, mask or upper bound.
Key = tuple[Any, ...]

_KINDS = {
    p4i.MatchField.EXACT: "exact",
    p4i.MatchField.LPM: "lpm",
    p4i.MatchField.TERNARY: "ternary",
    p4i.MatchField.RANGE: "range",
    p4i.MatchField.OPTIONAL: "optional",
}


class Field(NamedTuple):
    id: int
    name: str
    kind: str
    bits: int
    position: int

    @property
    def anything(self) -> tuple[int, int] | None:
        return None if self.kind == "exact" else (0, (1 << self.bits) - 1 if self.kind == "range" else 0)


class MatchFormat:
    def __init__(self, fields: Iterable[p4i.MatchField]) -> None:
        self.fields: list[Field] = []
        for position, field in enumerate(fields):
            if field.match_type not in _KINDS:
                raise invalid(f"P4Info: {field.name} has the unknown match kind {field.other_match_type!r}")
            bits = checked_bits(field.bitwidth, field.name)
            self.fields.append(Field(field.id, field.name, _KINDS[field.match_type], bits, position))
        self.needs_priority = any(field.kind not in ("exact", "lpm") for field in self.fields)
        self._by_id = {field.id: field for field in self.fields}
        self._anything: list[Any] = [field.anything for field in self.fields]

    def decode(self, matches: Iterable[p4r.FieldMatch]) -> Key:
        key = self._anything.copy()
        for match in matches:
            field = self._by_id.get(match.field_id)
            if not field:
                raise invalid(f"there is no match field with id {match.field_id}")
            if key[field.position] is not self._anything[field.position]:
                raise invalid(f"{field.name} is matched twice")
            if not match.HasField(field.kind):  # type: ignore[arg-type]
                raise invalid(f"the match kind of {field.name} is {field.kind}")
            if field.kind == "exact":
                key[field.position] = from_bytes(match.exact.value, field.bits, field.name)
            else:
                key[field.position] = _decode_inexact(match, field)
        if None in key:
            raise invalid(f"{self.fields[key.index(None)].name} is an exact match, and cannot be left out")
        return tuple(key)

    def encode(self, key: Key, matches: Any) -> None:
        """Append to a message's `match`."""
        for field, item in zip(self.fields, key, strict=True):
            if item == field.anything:
                continue
            match = matches.add(field_id=field.id)
            if field.kind == "exact":
                match.exact.value = to_bytes(item)
            elif field.kind == "optional":
                match.optional.value = to_bytes(item[0])
            elif field.kind == "lpm":
                match.lpm.value, match.lpm.prefix_len = to_bytes(item[0]), item[1]
            elif field.kind == "ternary":
                match.ternary.value, match.ternary.mask = map(to_bytes, item)
            else:
                match.range.low, match.range.high = map(to_bytes, item)


def _decode_inexact(match: p4r.FieldMatch, field: Field) -> tuple[int, int]:
    def number(string: bytes) -> int:
        return from_bytes(string, field.bits, field.name)

    if field.kind == "optional":
        return number(match.optional.value), (1 << field.bits) - 1
    if field.kind == "lpm":
        item = value, length = number(match.lpm.value), match.lpm.prefix_len
        if not 0 <= length <= field.bits:
            raise invalid(f"{field.name} has {field.bits} bits, so its prefix cannot have {length}")
        if value & ((1 << field.bits - length) - 1):
            raise invalid(f"the value of {field.name} has bits set beyond its prefix")
    elif field.kind == "ternary":
        item = value, mask = number(match.ternary.value), number(match.ternary.mask)
        if value & ~mask:
            raise invalid(f"the value of {field.name} has bits set outside its mask")
    else:
        item = low, high = number(match.range.low), number(match.range.high)
        if low > high:
            raise invalid(f"the range of {field.name} ends before it starts")
    if item == field.anything:
        raise invalid(f"to match any {field.name}, leave the field out")
    return item
