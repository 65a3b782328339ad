"""Multicast groups and clone sessions."""

from collections.abc import Iterable, Iterator

from ttp_p4runtime import p4r
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid, select
from ttp_switch.p4runtime.values import port_number, to_bytes
from ttp_switch.switch import Switch

# BMv2 keeps the upper half of the groups' numbers for its clone sessions.
MAX_ID = (1 << 15) - 1
MAX_INSTANCE = (1 << 16) - 1
MAX_REPLICAS = 4096


class Replication:
    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self._groups: dict[int, p4r.Entity] = {}
        self._sessions: dict[int, p4r.Entity] = {}

    def write(self, change: int, message: p4r.PacketReplicationEngineEntry) -> None:
        kept = p4r.Entity(packet_replication_engine_entry=message)
        known, number, what = self._locate(message)
        if not 0 < number <= MAX_ID:
            raise invalid(f"{what}s are numbered from 1 to {MAX_ID}")
        if change != p4r.Update.INSERT:
            find(known, number, what, Code.NOT_FOUND)
        elif number in known:
            raise P4RuntimeError(Code.ALREADY_EXISTS, f"{what} {number} exists already")
        is_group = known is self._groups
        install = self._switch.set_multicast_group if is_group else self._switch.set_clone_session
        if change == p4r.Update.DELETE:
            install(number, None)
            del known[number]
            return
        entry = kept.packet_replication_engine_entry
        session = entry.clone_session_entry
        if session.class_of_service or session.packet_length_bytes:
            raise P4RuntimeError(Code.UNIMPLEMENTED, "as on BMv2, a session sets no class and no length")
        install(number, _replicas(entry.multicast_group_entry.replicas if is_group else session.replicas))
        known[number] = kept

    def read(self, query: p4r.PacketReplicationEngineEntry) -> Iterator[p4r.Entity]:
        for kept in select(*self._locate(query), Code.NOT_FOUND):
            yield p4r.Entity(packet_replication_engine_entry=kept.packet_replication_engine_entry)

    def _locate(self, message: p4r.PacketReplicationEngineEntry) -> tuple[dict[int, p4r.Entity], int, str]:
        if message.HasField("multicast_group_entry"):
            return self._groups, message.multicast_group_entry.multicast_group_id, "multicast group"
        if message.HasField("clone_session_entry"):
            return self._sessions, message.clone_session_entry.session_id, "clone session"
        raise invalid("a replication entry is a multicast group or a clone session")


def _replicas(messages: Iterable[p4r.Replica]) -> list[tuple[int, int]]:
    """Ports and instances, in the order in which BMv2 makes the copies. The messages are made canonical."""
    replicas = []
    for message in messages:
        if message.HasField("egress_port"):
            port = port_number(message.egress_port)
        elif message.port:
            port = port_number(int.from_bytes(message.port))
            message.port = to_bytes(port)
        else:
            raise invalid("a replica needs a port")
        if message.instance > MAX_INSTANCE:
            raise invalid(f"a replica's instance is at most {MAX_INSTANCE}")
        replicas.append((port, message.instance))
    if len(set(replicas)) < len(replicas):
        raise invalid("two replicas have the same port and instance")
    if len(replicas) > MAX_REPLICAS:
        raise P4RuntimeError(Code.RESOURCE_EXHAUSTED, f"there can be at most {MAX_REPLICAS} replicas")
    return sorted(replicas, key=lambda replica: replica[::-1])
