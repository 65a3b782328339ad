"""The P4 program's tables, counters and CPU port, between plain tuples and P4Runtime messages.

finsy's entries take three times as long to encode (15 us against 5), and a large fabric boots with millions.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ttp_controller.placement import MAX_CABLES
from ttp_p4 import Program, ProgramError
from ttp_p4runtime import p4r

Key = tuple[int, ...]
Value = tuple[str, tuple[int, ...]]
"""An action's name and its parameters. One more number after those is the entry's metadata."""
Entries = Mapping[Key, Value]
Tables = Mapping[str, Entries]

# Multicast groups, clone sessions and meters are handled as tables too.
GROUPS = "multicast groups"
SESSIONS = "clone sessions"
REPLICAS = "replicas"
RATE = "rate"
METERS = ("learning_rate", "punt_rate", "tenant_rate")
COUNTERS = ("port_received", "port_queued", "port_sent", "port_slow", "drops", "events")

# The order of keys and of parameters in this package, whatever their order in the P4.
TABLES = {
    "leaf_settings": (),
    "ingress_ports": ("port",),
    "egress_ports": ("port",),
    "thresholds": ("port",),
    "own_hosts": ("mac",),
    "hosts": ("mac",),
    "leaves": ("leaf",),
    "paths": ("index",),
    "placements": ("src", "dst", "vc"),
}


class PathListEntry(NamedTuple):
    first: int
    count: int  # type: ignore[assignment]  # the P4's name, which hides a tuple's method
    uplinks: int
    shared: int
    spare: int
    other_spare: int
    lanes_first: int
    lanes: int
    list_number: int


class Settings(NamedTuple):
    routing: int
    leaf: int
    seed: int
    epoch_shift: int
    first_path_number: int
    quiet_us: int
    check_us: int
    evict_us: int
    flowlet_gap_us: int
    sample_us: int
    probe_us: int
    dwell_us: int
    sideways_chance: int


ACTIONS = {
    "configure": Settings._fields,
    "host_port": (),
    "switch_port": ("on_tree",),
    "output": (
        "to_switch",
        "tenant",
        "node",
        "epoch_shift",
        "load_per_byte",
        "frame_ps",
        "queued_frames",
        "slowness",
    ),
    "ramp": ("low_frames", "high_frames", "trim_frames"),
    "attached": ("port", "number", "tenant"),
    "located": ("leaf", "port", "number", "tenant"),
    "path_list": PathListEntry._fields,
    "path": ("route", "alternate"),
    "place": ("route",),
}


def with_metadata(action: str, params: tuple[int, ...], metadata: bytes) -> Value:
    """A switch only keeps metadata and gives it back. It must not begin with a zero."""
    return (action, (*params, int.from_bytes(metadata)) if metadata else params)


def metadata_of(value: Value) -> bytes:
    action, numbers = value
    return _bytes(numbers[-1]) if len(numbers) > len(ACTIONS.get(action, numbers)) else b""


def update_type(is_permanent: bool, old: bool, new: bool) -> "p4r.Update.Type.ValueType":
    """A default entry or a meter's cell always exists, and is reset rather than deleted."""
    if is_permanent or (old and new):
        return p4r.Update.MODIFY
    return p4r.Update.INSERT if new else p4r.Update.DELETE


class Punted(NamedTuple):
    reason: str
    port: int
    frames_received: int
    frame: bytes


class Reading(NamedTuple):
    """One cell of a counter."""

    counter: str
    cell: int
    frames: int
    bytes: int


class _Object(NamedTuple):
    id: int
    member_ids: tuple[int, ...]
    size: int
    bits: Mapping[str, int]


class Pipeline:
    """Refuses, by name, a program that lacks something the controller needs."""

    def __init__(self, program: Program) -> None:
        info = program.p4info
        self._tables = _find("table", info.tables, TABLES, "match_fields")
        self._actions = _find("action", info.actions, ACTIONS, "params")
        self._meters = _find("meter", info.meters, dict.fromkeys(METERS, ()))
        self._counters = _find("counter", info.counters, dict.fromkeys(COUNTERS, ()))
        headers = {"packet_in": ("reason", "port", "frames_received"), "packet_out": ("port", "as_received")}
        self._headers = _find("controller header", info.controller_packet_metadata, headers, "metadata")
        found = self._tables | self._actions | self._meters | self._counters
        self._names = {item.id: name for name, item in found.items()}

        self.cpu_port = program.constants("Port")["CPU"]
        self.routings = program.constants("Routing")
        self.replication = program.constants("Replication")
        self.punts = program.constants("Punt")
        self.drops = program.constants("Drop")
        self.events = program.constants("Event")
        self.controller_mac = program.constants("Mac")["CONTROLLER"].to_bytes(6)
        self.controller_macs = tuple(mac.to_bytes(6) for mac in program.constants("Mac").values())
        """A frame for one of these is an answer to the controller."""
        units = program.constants("Unit")
        self.full_load = 1 << units["FULL_LOAD_BITS"] + units["LOAD_FRACTION_BITS"]
        """A full cable, in the unit of `load_per_byte`."""
        self.path_numbers = 1 << self._actions["configure"].bits["first_path_number"]
        if (cables := self._actions["place"].bits["route"] // 8) != MAX_CABLES:
            raise ProgramError(
                f"a route of the P4 program has {cables} cables, but the controller plans for {MAX_CABLES}"
            )
        self._reasons = {number: name for name, number in self.punts.items()}
        # Most keys and actions come again and again, and joining two is far quicker than filling a message.
        self._key_part = functools.lru_cache(1 << 14)(self._encode_key)
        self._action_part = functools.lru_cache(1 << 14)(self._encode_action)
        self._meter_cell = functools.cache(lambda name, key: self.update(name, key, True, None).entity)
        self._packet_part = functools.cache(self._encode_packet)
        self.counter = functools.cache(self._counter)
        """The entity that reads a counter's cell, by its name and index. Don't change it."""

    def size(self, table: str) -> int:
        return self._tables[table].size

    def update(self, table: str, key: Key, old: bool, value: Value | None) -> p4r.Update:
        """The update that gives a key its value, or takes it away. `old` says that it has one now."""
        kind = update_type(table in self._meters or not key, old, value is not None)
        if table in self._tables:
            return self._entry_update(kind, table, key, value)
        update, numbers = p4r.Update(type=kind), value[1] if value else ()
        if table in self._meters:
            meter = update.entity.meter_entry
            meter.meter_id, meter.index.index = self._meters[table].id, key[0]
            if numbers:
                meter.config.cir, meter.config.cburst = meter.config.pir, meter.config.pburst = numbers
        else:
            engine = update.entity.packet_replication_engine_entry
            replicas = [p4r.Replica(egress_port=port, instance=1) for port in numbers]
            if table == GROUPS:
                engine.multicast_group_entry.MergeFrom(
                    p4r.MulticastGroupEntry(multicast_group_id=key[0], replicas=replicas)
                )
            else:
                engine.clone_session_entry.MergeFrom(
                    p4r.CloneSessionEntry(session_id=key[0], replicas=replicas)
                )
        return update

    def _entry_update(self, kind: int, table: str, key: Key, value: Value | None) -> p4r.Update:
        """Protobuf reads two messages in a row as one."""
        if value is None:
            return p4r.Update.FromString(self._key_part(kind, table, key))
        action, numbers = value
        count = len(ACTIONS[action])
        update = p4r.Update.FromString(
            self._key_part(kind, table, key) + self._action_part(action, numbers[:count])
        )
        if len(numbers) > count:
            update.entity.table_entry.metadata = metadata_of(value)
        return update

    def _encode_key(self, kind: "p4r.Update.Type.ValueType", table: str, key: Key) -> bytes:
        update = p4r.Update(type=kind)
        entry = update.entity.table_entry
        entry.table_id, field_ids, _, _ = self._tables[table]
        entry.is_default_action = not key
        for field_id, number in zip(field_ids, key, strict=True):
            entry.match.add(field_id=field_id).exact.value = _bytes(number)
        return update.SerializeToString()

    def _encode_action(self, name: str, numbers: tuple[int, ...]) -> bytes:
        update = p4r.Update()
        action = update.entity.table_entry.action.action
        action.action_id, param_ids, _, _ = self._actions[name]
        for param_id, number in zip(param_ids, numbers, strict=True):
            action.params.add(param_id=param_id, value=_bytes(number))
        return update.SerializeToString()

    def read_all(self, meters: Mapping[str, Iterable[Key]]) -> list[p4r.Entity]:
        """The entities that read every table, and these cells of the meters."""
        entities = [
            p4r.Entity(table_entry=p4r.TableEntry(table_id=table.id, is_default_action=not table.member_ids))
            for table in self._tables.values()
        ]
        entities += self.read_replicas()
        return entities + [self._meter_cell(name, key) for name in meters for key in meters[name]]

    def read_replicas(self) -> list[p4r.Entity]:
        return [self.update(table, (0,), True, None).entity for table in (GROUPS, SESSIONS)]

    def wipe_replicas(self, ports: Iterable[int]) -> list[list[p4r.Update]]:
        """Two batches that make, and then delete, each group and session that the controller may use."""
        keys = [(GROUPS, self.replication["FLOOD_GROUP"]), (SESSIONS, self.replication["REPORT_SESSION"])]
        keys += [(SESSIONS, port) for port in ports]
        return [
            [self.update(table, (number,), value is None, value) for table, number in keys]
            for value in ((REPLICAS, ()), None)
        ]

    def decode_all(self, entities: Iterable[p4r.Entity]) -> dict[str, dict[Key, Value]]:
        tables: dict[str, dict[Key, Value]] = {name: {} for name in (*TABLES, *METERS, GROUPS, SESSIONS)}
        for entity in entities:
            if entity.HasField("table_entry"):
                if not (name := self._names.get(entity.table_entry.table_id)):
                    continue  # a user's table
                fields = {match.field_id: match.exact.value for match in entity.table_entry.match}
                tables[name][_numbers(fields, self._tables[name])] = self._value(entity.table_entry)
            elif entity.HasField("meter_entry"):
                meter = entity.meter_entry
                if meter.HasField("config"):
                    rate = (meter.config.pir, meter.config.pburst)
                    tables[self._names[meter.meter_id]][meter.index.index,] = (RATE, rate)
            elif entity.packet_replication_engine_entry.HasField("multicast_group_entry"):
                group = entity.packet_replication_engine_entry.multicast_group_entry
                tables[GROUPS][group.multicast_group_id,] = _replicas(group.replicas)
            else:
                session = entity.packet_replication_engine_entry.clone_session_entry
                tables[SESSIONS][session.session_id,] = _replicas(session.replicas)
        return tables

    def _value(self, entry: p4r.TableEntry) -> Value:
        action = entry.action.action
        name = self._names.get(action.action_id)
        if name is None:
            return (f"action {action.action_id}", ())
        params = {param.param_id: param.value for param in action.params}
        return with_metadata(name, _numbers(params, self._actions[name]), entry.metadata)

    def _counter(self, name: str, index: int) -> p4r.Entity:
        entry = p4r.CounterEntry(counter_id=self._counters[name].id, index=p4r.Index(index=index))
        return p4r.Entity(counter_entry=entry)

    def readings(self, entities: Iterable[p4r.Entity]) -> list[Reading]:
        return [
            Reading(self._names[cell.counter_id], cell.index.index, data.packet_count, data.byte_count)
            for entity in entities
            for cell in [entity.counter_entry]
            for data in [cell.data]
        ]

    def packet_out(self, frame: bytes, port: int, as_received: bool = False) -> p4r.PacketOut:
        packet = p4r.PacketOut.FromString(self._packet_part(port, as_received))
        packet.payload = frame
        return packet

    def _encode_packet(self, port: int, as_received: bool) -> bytes:
        packet = p4r.PacketOut()
        for field_id, number in zip(self._headers["packet_out"].member_ids, (port, as_received), strict=True):
            packet.metadata.add(metadata_id=field_id, value=_bytes(number))
        return packet.SerializeToString()

    def punted(self, packet: p4r.PacketIn) -> Punted:
        fields = {field.metadata_id: field.value for field in packet.metadata}
        reason, port, frames_received = _numbers(fields, self._headers["packet_in"])
        return Punted(self._reasons.get(reason, ""), port, frames_received, packet.payload)


def _find(
    kind: str, offered: Sequence[Any], needed: Mapping[str, Sequence[str]], members: str = ""
) -> dict[str, _Object]:
    found = {}
    for name, member_names in needed.items():
        items = [item for item in offered if item.preamble.name.rpartition(".")[2] == name]
        if not items:
            raise ProgramError(f"the P4 program lacks the {kind} {name}, which the controller needs")
        if len(items) > 1:
            raise ProgramError(f"the P4 program has {len(items)} {kind}s named {name}: rename yours")
        has = {member.name: member for member in getattr(items[0], members, ())}
        if lacking := [member for member in member_names if member not in has]:
            raise ProgramError(
                f"the P4 program's {kind} {name} lacks {', '.join(lacking)}, which the controller needs"
            )
        if unknown := [member for member in has if member not in member_names]:
            raise ProgramError(f"the controller has no value for {', '.join(unknown)} of the {kind} {name}")
        found[name] = _Object(
            items[0].preamble.id,
            tuple(has[member].id for member in member_names),
            getattr(items[0], "size", 0),
            {member: has[member].bitwidth for member in member_names},
        )
    return found


def _bytes(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8 or 1)


def _numbers(fields: Mapping[int, bytes], owner: _Object) -> tuple[int, ...]:
    return tuple([int.from_bytes(fields.get(member_id, b"")) for member_id in owner.member_ids])


def _replicas(replicas: Iterable[p4r.Replica]) -> Value:
    return (
        REPLICAS,
        tuple(sorted(replica.egress_port or int.from_bytes(replica.port) for replica in replicas)),
    )
