"""Integers as P4Runtime's byte strings, and as its `P4Data` trees."""

from collections.abc import Iterator
from typing import NamedTuple

from ttp_p4runtime import p4d, p4t
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.records import PORT_COUNT


def to_bytes(value: int) -> bytes:
    """The canonical, that is shortest, string."""
    return value.to_bytes((value.bit_length() + 7) // 8 or 1)


def from_bytes(string: bytes, bits: int, name: str) -> int:
    """Any number of leading zeros is accepted."""
    value = int.from_bytes(string)
    if value >> bits or not string:
        problem = f"does not fit in {bits} bits" if string else "is empty"
        raise invalid(f"the value of {name} {problem}")
    return value


class DataType(NamedTuple):
    """The type of a register or a digest. The switch holds its leaves as unsigned integers."""

    kind: str  # bit, int, bool, struct or tuple
    bits: int = 0
    members: tuple["DataType", ...] = ()

    @property
    def leaves(self) -> int:
        return sum(member.leaves for member in self.members) if self.kind in ("struct", "tuple") else 1

    def encode(self, leaves: Iterator[int]) -> p4d.P4Data:
        if self.kind in ("struct", "tuple"):
            members = p4d.P4StructLike(members=[member.encode(leaves) for member in self.members])
            return p4d.P4Data(struct=members) if self.kind == "struct" else p4d.P4Data(tuple=members)
        value = next(leaves) & ((1 << self.bits) - 1)
        if self.kind == "bool":
            return p4d.P4Data(bool=bool(value))
        if self.kind == "bit":
            return p4d.P4Data(bitstring=to_bytes(value))
        value -= (value >> (self.bits - 1)) << self.bits
        size = max(value, ~value).bit_length() // 8 + 1
        return p4d.P4Data(bitstring=value.to_bytes(size, signed=True))

    def decode(self, data: p4d.P4Data, name: str) -> int:
        """The value of a type with no members."""
        expected = "bool" if self.kind == "bool" else "bitstring"
        if data.WhichOneof("data") != expected:
            raise invalid(f"{name} holds a {expected}")
        if self.kind == "bool":
            return int(data.bool)
        if self.kind == "bit":
            return from_bytes(data.bitstring, self.bits, name)
        value = int.from_bytes(data.bitstring, signed=True)
        if not data.bitstring or max(value, ~value) >> (self.bits - 1):
            raise invalid(f"the value of {name} is not an int<{self.bits}>")
        return value & ((1 << self.bits) - 1)


MAX_BITS = 1 << 16
_MAX_TYPE_NODES = 4096


def checked_bits(bits: int, name: str) -> int:
    if not 0 < bits <= MAX_BITS:
        raise invalid(f"P4Info: {name} is {bits} bits wide; the switch takes 1 to {MAX_BITS}")
    return bits


def translated_bits(translation: p4t.P4NewTypeTranslation, name: str) -> int:
    if translation.HasField("sdn_string"):
        raise invalid(f"P4Info: {name} is translated to a string, and the switch takes only numbers")
    return checked_bits(translation.sdn_bitwidth, name)


def data_type(spec: p4t.P4DataTypeSpec, types: p4t.P4TypeInfo, name: str) -> DataType:
    """Resolve a P4Info type, or refuse it."""
    nodes = 0

    def resolve(spec: p4t.P4DataTypeSpec, depth: int) -> DataType:
        nonlocal nodes
        nodes += 1
        if nodes > _MAX_TYPE_NODES or depth > 32:
            raise invalid(f"P4Info: the type of {name} is too large, or contains itself")
        kind = spec.WhichOneof("type_spec")
        if kind == "bool":
            return DataType("bool", 1)
        if kind == "bitstring" and spec.bitstring.HasField("bit"):
            return DataType("bit", checked_bits(spec.bitstring.bit.bitwidth, name))
        if kind == "bitstring" and spec.bitstring.HasField("int"):
            return DataType("int", checked_bits(spec.bitstring.int.bitwidth, name))
        if kind == "tuple":
            return DataType("tuple", members=tuple(resolve(m, depth + 1) for m in spec.tuple.members))
        if kind == "struct" and spec.struct.name in types.structs:
            members = types.structs[spec.struct.name].members
            return DataType("struct", members=tuple(resolve(m.type_spec, depth + 1) for m in members))
        if kind == "serializable_enum" and spec.serializable_enum.name in types.serializable_enums:
            underlying = types.serializable_enums[spec.serializable_enum.name].underlying_type
            return DataType("bit", checked_bits(underlying.bitwidth, name))
        if kind == "new_type" and spec.new_type.name in types.new_types:
            new_type = types.new_types[spec.new_type.name]
            if new_type.HasField("translated_type"):
                return DataType("bit", translated_bits(new_type.translated_type, name))
            return resolve(new_type.original_type, depth + 1)
        raise invalid(f"P4Info: the switch does not support the type of {name} ({kind})")

    return resolve(spec, 0)


def port_number(port: int) -> int:
    if not 0 <= port < PORT_COUNT:
        raise invalid(f"ports are numbered from 0 to {PORT_COUNT - 1}")
    return port
