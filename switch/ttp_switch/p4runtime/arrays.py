"""Counters, meters, registers and value sets: state that always exists, and can only be modified."""

from collections.abc import Iterator

from ttp_p4runtime import p4r
from ttp_switch.p4runtime import resources
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid, select
from ttp_switch.p4runtime.matches import Key
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.switch import Switch


class Arrays:
    def __init__(self, switch: Switch, schema: Schema) -> None:
        self._switch = switch
        self._schema = schema
        self._value_sets: dict[str, list[Key]] = {}

    def write_counter(self, message: p4r.CounterEntry) -> None:
        info = find(self._schema.counters, message.counter_id, "counter")
        counters = self._switch.counters[info.preamble.name]
        cells = _cells(message, len(counters))
        if message.HasField("data"):
            counters[cells.start : cells.stop] = resources.counter_value(message.data, info.spec)

    def read_counters(self, query: p4r.CounterEntry) -> Iterator[p4r.Entity]:
        for info in select(self._schema.counters, query.counter_id, "counter"):
            counters = self._switch.counters[info.preamble.name]
            cells = _cells(query, len(counters))
            for index, value in zip(cells, counters[cells.start : cells.stop].tolist(), strict=True):
                entity = p4r.Entity()
                answer = entity.counter_entry
                answer.counter_id, answer.index.index = info.preamble.id, index
                resources.fill_counter(answer.data, value)
                yield entity

    def write_meter(self, message: p4r.MeterEntry) -> None:
        resources.refuse_colour_counts(message)
        name = find(self._schema.meters, message.meter_id, "meter").preamble.name
        rates = resources.meter_rates(message.config) if message.HasField("config") else None
        for index in _cells(message, len(self._switch.meters[name])):
            self._switch.meters[name].set(index, rates)

    def read_meters(self, query: p4r.MeterEntry) -> Iterator[p4r.Entity]:
        resources.refuse_colour_counts(query)
        for info in select(self._schema.meters, query.meter_id, "meter"):
            name = info.preamble.name
            for index in _cells(query, len(self._switch.meters[name])):
                config = resources.meter_config(self._switch.meters[name].get(index))
                answer = p4r.MeterEntry(
                    meter_id=info.preamble.id, index=p4r.Index(index=index), config=config
                )
                yield p4r.Entity(meter_entry=answer)

    def write_register(self, message: p4r.RegisterEntry) -> None:
        info = find(self._schema.registers, message.register_id, "register")
        register = self._switch.registers[info.name]
        value = info.type.decode(message.data, info.name)
        for index in _cells(message, len(register)):
            register[index] = value

    def read_registers(self, query: p4r.RegisterEntry) -> Iterator[p4r.Entity]:
        for info in select(self._schema.registers, query.register_id, "register"):
            register = self._switch.registers[info.name]
            for index in _cells(query, len(register)):
                data = info.type.encode(iter([register[index]]))
                answer = p4r.RegisterEntry(register_id=info.id, index=p4r.Index(index=index), data=data)
                yield p4r.Entity(register_entry=answer)

    def write_value_set(self, message: p4r.ValueSetEntry) -> None:
        info = find(self._schema.value_sets, message.value_set_id, "value set")
        if any(field.kind != "exact" for field in info.match.fields):
            raise P4RuntimeError(Code.UNIMPLEMENTED, "as on BMv2, a value set matches only exactly")
        if len(message.members) > info.size:
            raise P4RuntimeError(Code.RESOURCE_EXHAUSTED, f"{info.name} holds at most {info.size} values")
        keys = [info.match.decode(member.match) for member in message.members]
        if len(set(keys)) < len(keys):
            raise P4RuntimeError(Code.ALREADY_EXISTS, "a value is listed twice")
        widths = [field.bits for field in info.match.fields]
        self._switch.value_sets[info.name].set([_concatenate(key, widths) for key in keys])
        self._value_sets[info.name] = keys

    def read_value_sets(self, query: p4r.ValueSetEntry) -> Iterator[p4r.Entity]:
        for info in select(self._schema.value_sets, query.value_set_id, "value set"):
            answer = p4r.ValueSetEntry(value_set_id=info.id)
            for key in self._value_sets.get(info.name, []):
                info.match.encode(key, answer.members.add().match)
            yield p4r.Entity(value_set_entry=answer)


def _cells(message: p4r.CounterEntry | p4r.MeterEntry | p4r.RegisterEntry, size: int) -> range:
    """No index means every index."""
    if not message.HasField("index"):
        return range(size)
    index = message.index.index
    if index < 0:
        raise invalid("an index cannot be negative")
    if index >= size:
        raise P4RuntimeError(Code.OUT_OF_RANGE, f"index {index} is past the end of an array of {size}")
    return range(index, index + 1)


def _concatenate(key: Key, widths: list[int]) -> int:
    whole = 0
    for value, bits in zip(key, widths, strict=True):
        whole = whole << bits | value
    return whole
