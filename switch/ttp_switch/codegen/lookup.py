"""Searching a table's entries. `stores` keeps them in the forms that this code expects."""

from ttp_switch.codegen.externs import load_packed
from ttp_switch.codegen.ir import Label, Pointer, Struct, Value, Variable, constant
from ttp_switch.codegen.packet import field_ref
from ttp_switch.codegen.stage import Stage
from ttp_switch.program.actions import TAG_BYTES
from ttp_switch.program.headers import VALID
from ttp_switch.program.keys import HASH_MULTIPLIER
from ttp_switch.program.tables import PREFIX_BITS, Index, Structure, Table


def build_key(stage: Stage, table: Table) -> Value:
    packed = constant(0)
    for key in table.keys:
        reference = field_ref(stage, key.field)
        value = stage.bitwise("and", reference.read(), key.mask)
        if key.field.name != VALID:
            value = stage.select(reference.owner.is_valid(), value, 0)
        packed = stage.bitwise("or", packed, stage.shift_left(value, key.shift))
    return packed


def matches(stage: Stage, table: Table, key: Value, match: list[Value]) -> Value:
    """Whether a key fits the parts of a `Match`."""
    value, mask, *bounds = match
    conditions = [stage.compare("==", stage.bitwise("and", key, mask), value)]
    for field in table.keys:
        if field.kind == "range":
            actual, low, high = (stage.slice(each, field.shift, field.bits) for each in (key, *bounds))
            conditions += [stage.compare(">=", actual, low), stage.compare("<=", actual, high)]
    return stage.all_of(*conditions)


class Search:
    """Leaves for `missed`, or goes on with the matching entry's call."""

    def __init__(self, stage: Stage, table: Table, missed: Label) -> None:
        self._stage, self._table, self._missed = stage, table, missed
        self._index = Struct(stage, stage.state(table.slots), Index)
        self._found, self._slot = stage.new_label(), stage.local(8)

    def run(self) -> Pointer:
        stage, table = self._stage, self._table
        search = {
            Structure.ARRAY: self._in_array,
            Structure.HASH: self._in_hash_table,
            Structure.PREFIXES: self._by_prefixes,
            Structure.LIST: self._in_list,
        }
        search[table.structure](build_key(stage, table))
        stage.jump(self._missed)
        stage.start(self._found)
        return stage.offset(stage.load_pointer(self._slot), table.key_bytes)

    def _take_if(self, condition: Value, slot: Pointer) -> None:
        self._stage.store_pointer(self._slot, slot)
        self._stage.leave_if(condition, self._found)

    def _is_used(self, slot: Pointer) -> Value:
        stage = self._stage
        return stage.truth(stage.load(stage.offset(slot, self._table.key_bytes), 8 * TAG_BYTES))

    def _in_array(self, key: Value) -> None:
        slot = self._stage.offset(self._index.pointer, key, self._table.slot_bytes)
        self._take_if(self._is_used(slot), slot)

    def _in_hash_table(self, key: Value) -> None:
        """It is never full, so an unused slot ends the probing."""
        stage, table = self._stage, self._table
        mixed = constant(0)
        for shift in range(0, table.stored_key_bits, 64):
            mixed = stage.times(stage.bitwise("xor", mixed, stage.slice(key, shift, 64)), HASH_MULTIPLIER, 64)
        position = Variable(
            stage, 64, stage.shift_right(stage.wrap(mixed, 64), self._index.get("shift", high=63))
        )
        probe, absent = stage.new_label(), stage.new_label()
        stage.jump(probe)
        stage.start(probe)
        slot = stage.offset(self._index.follow("slots"), position.get(), table.slot_bytes)
        stage.leave_if(stage.negate(self._is_used(slot)), absent)
        self._take_if(stage.compare("==", load_packed(stage, slot, table.stored_key_bits), key), slot)
        position.set(stage.bitwise("and", stage.plus(position.get(), 1, 64), self._index.get("limit")))
        stage.jump(probe)
        stage.start(absent)

    def _by_prefixes(self, key: Value) -> None:
        stage, bits = self._stage, self._table.key_format.bits
        prefixes = stage.state(self._table.prefixes)
        with stage.count(stage.load(prefixes, PREFIX_BITS)) as position:
            place = stage.offset(prefixes, stage.plus(position, 1), PREFIX_BITS // 8)
            ignored = stage.load(place, PREFIX_BITS, high=bits)
            shortened = stage.bitwise("and", key, stage.shift_left(-1, ignored, needed=bits))
            self._in_hash_table(stage.bitwise("or", shortened, stage.shift_left(ignored, bits)))

    def _in_list(self, key: Value) -> None:
        stage, table = self._stage, self._table
        with stage.count(self._index.get("limit")) as position:
            slot = stage.offset(self._index.follow("slots"), position, table.slot_bytes)
            parts = [
                load_packed(stage, stage.offset(slot, part * table.part_bytes), table.stored_key_bits)
                for part in range(4 if table.key_format.has_ranges else 2)
            ]
            self._take_if(matches(stage, table, key, parts), slot)
