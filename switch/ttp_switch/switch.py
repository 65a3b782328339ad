"""One switch: a compiled program with state of its own."""

import functools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ttp_native import memory
from ttp_switch import driver, records
from ttp_switch.errors import EntryError
from ttp_switch.externs import Meters, Registers, ValueSet
from ttp_switch.frames import LINE_BYTES, FramePool, SlotPool
from ttp_switch.pipeline import Pipeline
from ttp_switch.profiles import Profile
from ttp_switch.program.document import round_up, storage_bytes
from ttp_switch.program.model import LIST_ID_BYTES
from ttp_switch.records import PORT_COUNT, Counter, Pacing, Port, Queue, SwitchRecord
from ttp_switch.state import Buffer, State
from ttp_switch.tables import Table

Discipline = Literal["wire", "packets"]
Replicas = Sequence[tuple[int, int]]  # each a port and a replica id

DEFAULT_DEPTH_FRAMES = 64  # BMv2's
_OWN_POOL_FRAMES = 4096
_OWN_POOL_MAX_HELD = 16384
_PS_PER_S = 10**12

# Switches that share frames and a program share contexts too, and so keep few of them in the cache.
_context_pools: "weakref.WeakValueDictionary[tuple[FramePool, Pipeline], SlotPool]" = (
    weakref.WeakValueDictionary()
)


class Switch:
    """Compiled code takes `address` (see `datapath`). Nothing here may run at the same time as that.

    Frames may come from any pool, but no more can be queued at once than `pool` has. `depth_frames` is
    that of every queue at first. With 0, a port takes no memory until it is set.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        pool: FramePool | None = None,
        *,
        queues: int = 1,
        discipline: Discipline = "wire",
        seed: int = 0,
        drop_port: int = PORT_COUNT - 1,
        boot_ps: int = 0,
        depth_frames: int = DEFAULT_DEPTH_FRAMES,
    ) -> None:
        if not 1 <= queues <= records.MAX_QUEUES:
            raise ValueError(f"a port has 1 to {records.MAX_QUEUES} queues, not {queues}")
        if discipline not in ("wire", "packets"):
            raise ValueError(f"the queue discipline is wire or packets, not {discipline}")
        self.pipeline, self.queues, self.discipline = pipeline, queues, discipline
        self.pool = pool or FramePool(_OWN_POOL_FRAMES, _OWN_POOL_MAX_HELD)
        self._contexts = _context_pool(self.pool, pipeline)
        self._port_stride = round_up(Port.itemsize + queues * (Queue.itemsize + Pacing.itemsize), LINE_BYTES)
        self._state = State(PORT_COUNT * self._port_stride, pipeline.program.state_bytes)
        self.address = self._state.address
        self.record = self._state.array(SwitchRecord, 0)[0]
        self._fill_record(seed, _checked_port(drop_port), boot_ps)
        self.ports = self._by_port(Port, 0)
        # By priority, and then by port.
        self._limits = [
            self._by_port(Queue, Port.itemsize + n * Queue.itemsize)["limit"] for n in range(queues)
        ]
        for limits in self._limits if depth_frames else ():
            limits[:] = depth_frames
        self._replica_lists: dict[tuple[str, int], Buffer] = {}
        self._replica_index = dict.fromkeys(("group", "session"), Buffer(0))
        self._open_program_state()

    def _fill_record(self, seed: int, drop_port: int, boot_ps: int) -> None:
        values = self.pipeline.functions | {
            "contexts": self._contexts.address,
            "context_bytes": self.pipeline.context_bytes,
            "boot_ps": boot_ps,
            "random": np.random.SeedSequence(seed % 2**128).generate_state(1, np.uint64)[0],
            "port_stride": self._port_stride,
            "woken": -1,
            "drop_port": drop_port,
            "queue_count": self.queues,
            "counts_packets": self.discipline == "packets",
        }
        for name, value in values.items():
            self.record[name] = value

    def _open_program_state(self) -> None:
        state, program = self._state, self.pipeline.program
        self.profiles = {name: Profile(state, profile) for name, profile in program.profiles.items()}
        self.tables: Mapping[str, Table] = _Tables(self._state, self.pipeline, self.profiles)
        self.counters = {name: state.column(Counter, column) for name, column in program.counters.items()}
        self.meters = {name: Meters(state, meter.region) for name, meter in program.meters.items()}
        self.value_sets = {name: ValueSet(state, each) for name, each in program.value_sets.items()}

    @functools.cached_property
    def registers(self) -> dict[str, Registers]:
        declared = self.pipeline.program.registers
        return {name: Registers(self._state, register) for name, register in declared.items()}

    # Ports

    def _by_port(self, kind: type[memory.Record], offset: int) -> NDArray[Any]:
        lowest = offset - PORT_COUNT * self._port_stride
        return self._state.array(kind, lowest, PORT_COUNT, self._port_stride)[::-1]

    def _pacing(self, priority: int) -> NDArray[Any]:
        return self._by_port(
            Pacing, Port.itemsize + self.queues * Queue.itemsize + priority * Pacing.itemsize
        )

    def set_port(
        self, port: int, rate: float | None = None, depth: int | None = None, priority: int | None = None
    ) -> None:
        """Set the rate (bits or packets a second; 0 for no limit) or depth of a port's queues, or of one."""
        _checked_port(port)
        if rate is not None and not (rate == 0 or 1 <= rate < 2**63):
            raise EntryError(f"a rate is 0 or at least 1, not {rate}")
        if depth is not None and not 0 <= depth < 2**31:
            raise EntryError(f"a queue cannot hold {depth} frames")
        if priority is not None and not 0 <= priority < self.queues:
            raise EntryError(f"there is no queue {priority}")
        if rate is not None and self.discipline == "wire":
            if priority is not None:
                raise EntryError("under the wire discipline a port's queues share one rate")
            self.ports["byte_ps"][port] = rate and 8 * _PS_PER_S / rate
        for each in range(self.queues) if priority is None else [priority]:
            if depth is not None:
                self._limits[each][port] = depth
            if rate is not None and self.discipline == "packets":
                self._pacing(each)["gap_ps"][port] = rate and round(_PS_PER_S / rate)

    def flush(self) -> None:
        """Drop all queued frames. Do this before discarding a switch whose pool lives on."""
        driver.flush(self.address)

    # Replication and digests

    def set_multicast_group(self, group: int, replicas: Replicas | None) -> None:
        if not 0 < group < records.GROUP_COUNT:
            raise EntryError(f"multicast groups run from 1 to {records.GROUP_COUNT - 1}, not {group}")
        self._set_replicas("group", group, replicas)

    def set_clone_session(self, session: int, replicas: Replicas | None) -> None:
        if not 0 <= session < records.SESSION_COUNT:
            raise EntryError(f"clone sessions run from 0 to {records.SESSION_COUNT - 1}, not {session}")
        self._set_replicas("session", session, replicas)

    def _set_replicas(self, kind: str, index: int, replicas: Replicas | None) -> None:
        words = [len(replicas or ())]
        for port, replica_id in replicas or ():
            if replica_id >> 16:
                raise EntryError(f"a replica's id has 16 bits, unlike {replica_id}")
            words += [_checked_port(port), replica_id]
        own = self._replica_lists[kind, index] = Buffer.of_words(words)
        lists = self._replica_index[kind] = self._replica_index[kind].with_room(8 * (index + 1))
        lists.bytes.cast("q")[index] = own.address if replicas else 0
        self.record[f"{kind}s"], self.record[f"{kind}_count"] = lists.address, len(lists.bytes) // 8

    def take_digests(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each digest's name and values. Past DIGEST_SLOTS waiting, more only count in `digests_lost`."""
        program = self.pipeline.program
        ring, taken = self._state.bytes_of(program.digest_ring), []
        for count in range(self.record["digests_taken"], self.record["digests_made"]):
            slot = ring[count % records.DIGEST_SLOTS * program.digest_bytes :]
            digest = program.digests[int.from_bytes(slot[:LIST_ID_BYTES], "little")]
            values = (slot[at : at + storage_bytes(field.bits)] for field, at in digest.places)
            taken.append((digest.name, tuple(int.from_bytes(value, "little") for value in values)))
        self.record["digests_taken"] += len(taken)
        return taken

    # Frames, one at a time

    @functools.cached_property
    def _spare(self) -> NDArray[np.uint8]:
        return memory.allocate(np.uint8, self.pool.stride)

    def receive(self, data: bytes, port: int, now_ps: int = 0) -> None:
        if len(data) > self.pool.max_held:
            raise ValueError(f"the pool's frames hold {self.pool.max_held} bytes, not {len(data)}")
        self._spare.data[: len(data)] = data
        source = memory.address_of(self._spare)
        if not driver.inject(self.address, self.pool.address, source, len(data), _checked_port(port), now_ps):
            raise MemoryError("every frame of the pool is in use")

    def transmit(self, now_ps: int = 0) -> list[tuple[int, bytes]]:
        """The frames that can start by `now_ps`, each with its port. All must be from this switch's pool."""
        sent, target = [], memory.address_of(self._spare)
        while (found := driver.extract(self.address, target, now_ps))[0] >= 0:
            sent.append((found[0], self._spare[: found[1]].tobytes()))
        return sent

    def process(self, data: bytes, port: int, now_ps: int = 0) -> list[tuple[int, bytes]]:
        self.receive(data, port, now_ps)
        return self.transmit(now_ps)


class _Tables(Mapping[str, Table]):
    """p4c makes a keyless, constant table of every run of statements. Those are opened only on demand."""

    def __init__(self, state: State, pipeline: Pipeline, profiles: dict[str, Profile]) -> None:
        self._state, self._declared, self._profiles = state, pipeline.program.tables, profiles
        self._opened = {
            name: self._open(name)
            for name, table in self._declared.items()
            if table.keys or not table.has_constant_default
        }

    def _open(self, name: str) -> Table:
        table = self._declared[name]
        return Table(self._state, table, self._profiles[table.profile.name] if table.profile else None)

    def __getitem__(self, name: str) -> Table:
        return self._opened[name] if name in self._opened else self._open(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)


def _checked_port(port: int) -> int:
    if not 0 <= port < PORT_COUNT:
        raise EntryError(f"ports run from 0 to {PORT_COUNT - 1}, not {port}")
    return port


def _context_pool(pool: FramePool, pipeline: Pipeline) -> SlotPool:
    contexts = _context_pools.get((pool, pipeline)) or SlotPool(pool.count, pipeline.context_bytes)
    return _context_pools.setdefault((pool, pipeline), contexts)
