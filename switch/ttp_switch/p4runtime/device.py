"""One switch as P4Runtime sees it, free of transport: the simulator calls this, and so does the server."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ttp_p4runtime import p4r
from ttp_switch import errors as switch_errors
from ttp_switch.p4runtime.arrays import Arrays
from ttp_switch.p4runtime.digests import Digests
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, UpdateError, find, invalid, select
from ttp_switch.p4runtime.profiles import Profile
from ttp_switch.p4runtime.replication import Replication
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.p4runtime.tables import Tables
from ttp_switch.switch import Switch

IDLE_SWEEP_PS = 100 * 10**9
_MAX_IDLE_ENTRIES = 1000  # in one notification
_CHANGES = (p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE)
_CODES: dict[type[Exception], Code] = {
    switch_errors.DuplicateEntryError: Code.ALREADY_EXISTS,
    switch_errors.UnknownHandleError: Code.NOT_FOUND,
    switch_errors.TableFullError: Code.RESOURCE_EXHAUSTED,
    switch_errors.ConstantError: Code.PERMISSION_DENIED,
    switch_errors.InUseError: Code.FAILED_PRECONDITION,
}


class Device:
    """Changes are made inside `guard`, which keeps frames out meanwhile. `clock` is the switch's, in ps."""

    def __init__(
        self,
        switch: Switch,
        schema: Schema,
        guard: contextlib.AbstractContextManager[Any] = contextlib.nullcontext(),  # noqa: B008
        clock: Callable[[], int] = lambda: 0,
    ) -> None:
        schema.check(switch.pipeline)
        self.switch, self.schema, self.clock = switch, schema, clock
        self.digests = Digests(schema)
        self._guard = guard
        self._next_sweep_ps = 0
        self._down_ports: set[int] = set()
        self._profiles = {
            number: Profile(
                info, schema.tables.values(), switch.profiles[info.preamble.name], self._down_ports
            )
            for number, info in schema.profiles.items()
        }
        self._tables = Tables(switch, schema, self._profiles, clock)
        arrays, replication = Arrays(switch, schema), Replication(switch)
        self._writers: dict[str | None, Callable[[int, Any], None]] = {
            "table_entry": self._tables.write,
            "action_profile_member": lambda change, m: self._profile(m).write_member(change, m),
            "action_profile_group": lambda change, m: self._profile(m).write_group(change, m),
            "packet_replication_engine_entry": replication.write,
            "digest_entry": self.digests.write,
            "direct_counter_entry": _modify_only(self._tables.write_counter),
            "direct_meter_entry": _modify_only(self._tables.write_meter),
            "counter_entry": _modify_only(arrays.write_counter),
            "meter_entry": _modify_only(arrays.write_meter),
            "register_entry": _modify_only(arrays.write_register),
            "value_set_entry": _modify_only(arrays.write_value_set),
        }
        self._readers: dict[str | None, Callable[[Any], Iterator[p4r.Entity]]] = {
            "table_entry": self._tables.read,
            "action_profile_member": self._read_members,
            "action_profile_group": self._read_groups,
            "packet_replication_engine_entry": replication.read,
            "digest_entry": self.digests.read,
            "direct_counter_entry": self._tables.read_counters,
            "direct_meter_entry": self._tables.read_meters,
            "counter_entry": arrays.read_counters,
            "meter_entry": arrays.read_meters,
            "register_entry": arrays.read_registers,
            "value_set_entry": arrays.read_value_sets,
        }

    def write(self, updates: Iterable[p4r.Update]) -> list[UpdateError]:
        """Apply each update in turn, whatever became of the one before. Gives those that were refused.

        A tuple of updates to one table is quick to write to many switches. It must never change.
        """
        table = self._tables.sharing(updates[0]) if isinstance(updates, tuple) and updates else None
        if table is None or table.target.version is None:
            return self._write_each(updates)
        precedents, version = self.schema.precedents, table.target.version
        if shared := precedents.outcome(updates, version):
            with self._guard:
                table.adopt(shared)
            return []
        refused = self._write_each(updates)
        if not refused and all(self._tables.sharing(update) is table for update in updates):
            precedents.add(updates, version, table.share())
        return refused

    def _write_each(self, updates: Iterable[p4r.Update]) -> list[UpdateError]:
        refused = []
        for index, update in enumerate(updates):
            try:
                entity, change = update.entity, update.type
                kind = entity.WhichOneof("entity")
                if change not in _CHANGES:
                    raise invalid("an update is an INSERT, a MODIFY or a DELETE")
                if kind is None or kind not in self._writers:
                    raise _unknown_entity(kind)
                with self._guard:
                    self._writers[kind](change, getattr(entity, kind))
            except P4RuntimeError as error:
                refused.append(UpdateError(index, error.code, str(error)))
            except switch_errors.EntryError as error:
                refused.append(UpdateError(index, _CODES.get(type(error), Code.INVALID_ARGUMENT), str(error)))
        return refused

    def read(self, entities: Iterable[p4r.Entity]) -> list[p4r.Entity]:
        """All that the queries match, or a `P4RuntimeError`. Frames go on meanwhile."""
        found: list[p4r.Entity] = []
        for entity in entities:
            kind = entity.WhichOneof("entity")
            if kind is not None and kind in self._readers:
                found += self._readers[kind](getattr(entity, kind))
            elif kind is None or entity.extern_entry.extern_type_id:
                raise _unknown_entity(kind)
        return found

    def packet_out(self, packet: p4r.PacketOut) -> bytes:
        """The frame for the switch to receive on its CPU port."""
        return self.schema.packet_out.frame(packet)

    def packet_in(self, frame: bytes) -> p4r.PacketIn:
        """The message for a frame that the switch has sent to its CPU port."""
        return self.schema.packet_in.packet(frame)

    def set_port_up(self, port: int, up: bool) -> None:
        """Selectors pass over members that watch a port that is down. All ports start up."""
        if up != (port not in self._down_ports):
            self._down_ports ^= {port}
            with self._guard:
                for profile in self._profiles.values():
                    profile.port_changed(port)

    def take_notifications(self) -> list[p4r.StreamMessageResponse]:
        """Digest lists and idle timeouts. Call it when digests were made, and at `next_notification_ps`."""
        now_ps = self.clock()
        with self._guard:
            made = self.switch.take_digests()
        messages = [
            p4r.StreamMessageResponse(digest=digest) for digest in self.digests.take_lists(made, now_ps)
        ]
        if now_ps >= self._next_sweep_ps:
            self._next_sweep_ps = now_ps + IDLE_SWEEP_PS
            idle = self._tables.take_idle()
            for start in range(0, len(idle), _MAX_IDLE_ENTRIES):
                entries = idle[start : start + _MAX_IDLE_ENTRIES]
                notice = p4r.IdleTimeoutNotification(table_entry=entries, timestamp=time.time_ns())
                messages.append(p4r.StreamMessageResponse(idle_timeout_notification=notice))
        return messages

    @property
    def next_notification_ps(self) -> int | None:
        times = [self.digests.next_due_ps, self._next_sweep_ps if self._tables.has_timers else None]
        return min((time_ps for time_ps in times if time_ps is not None), default=None)

    def _profile(self, message: p4r.ActionProfileMember | p4r.ActionProfileGroup) -> Profile:
        return find(self._profiles, message.action_profile_id, "action profile")

    def _read_members(self, query: p4r.ActionProfileMember) -> Iterator[p4r.Entity]:
        for profile in select(self._profiles, query.action_profile_id, "action profile"):
            yield from profile.read_members(query.member_id)

    def _read_groups(self, query: p4r.ActionProfileGroup) -> Iterator[p4r.Entity]:
        for profile in select(self._profiles, query.action_profile_id, "action profile"):
            yield from profile.read_groups(query.group_id)


def _modify_only(write: Callable[[Any], None]) -> Callable[[int, Any], None]:
    def checked(change: int, message: Any) -> None:
        if change != p4r.Update.MODIFY:
            raise invalid(f"a {message.DESCRIPTOR.name} can be modified, but not inserted or deleted")
        write(message)

    return checked


def _unknown_entity(kind: str | None) -> P4RuntimeError:
    if kind is None:
        return invalid("the entity is empty")
    return P4RuntimeError(Code.UNIMPLEMENTED, "v1model has no other externs")
