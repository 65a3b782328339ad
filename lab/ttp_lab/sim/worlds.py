"""The memory that each of the engine's partitions has to itself."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Ints
from ttp_lab.sim.core import event_queue
from ttp_lab.sim.core.records import Mailbox, World
from ttp_lab.sim.partitions import partition, thread_count
from ttp_native import libc
from ttp_native.memory import address_of, allocate
from ttp_switch.frames import FramePool

MAX_FRAME_BYTES = 9216
SHORT_FRAME_BYTES = 128
_MAX_FRAMES = 1 << 24
_LONG_FRAMES = 1 << 15
#: For the frames of one window. A round of LLDP has one for each port.
_TAPPED_BYTES, _TAPPED_BYTES_AN_END = 16 << 20, 256


class Worlds:
    """A World for each partition. Making it shares out the nodes, of which the hosts come first."""

    def __init__(
        self, nodes: NDArray[Any], ends: NDArray[Any], cable_ends: Ints, hosts: int, room: int, headroom: int
    ) -> None:
        """`room` is how many frames the fabric's queues and cables can hold. `headroom` is a frame's."""
        count = thread_count(hosts)
        numbers = np.arange(count)
        self.records = allocate(World, count)
        frames = min(room + _LONG_FRAMES, _MAX_FRAMES)
        self.short_frames = [FramePool(frames, SHORT_FRAME_BYTES, headroom) for _ in numbers]
        self._long_frames = [FramePool(_LONG_FRAMES, MAX_FRAME_BYTES) for _ in numbers]
        tapped_room = _TAPPED_BYTES + _TAPPED_BYTES_AN_END * len(ends)
        self._tapped = [allocate(np.uint8, tapped_room) for _ in numbers]
        self._scratch = allocate(np.uint8, count * SHORT_FRAME_BYTES)
        self._mailboxes = allocate(Mailbox, count * count)
        weakref.finalize(self, _free_letters, self._mailboxes)

        cabled = np.repeat(np.arange(len(nodes)), nodes["end_count"])[cable_ends]
        nodes["partition"] = partitions = partition(cabled, hosts, len(nodes), count)
        ends["peer_partition"][cable_ends] = partitions[cabled[:, ::-1]]
        order, sizes = np.argsort(partitions, kind="stable"), np.bincount(partitions, minlength=count)
        self._members, self._due = addresses(nodes, order), filled(len(nodes), event_queue.EMPTY)
        nodes["due"][order] = addresses(self._due, np.arange(len(nodes)))
        values = {
            "partition": numbers,
            "mailboxes": addresses(self._mailboxes, numbers * count),
            "members": addresses(self._members, np.cumsum(sizes) - sizes),
            "member_count": sizes,
            "due": addresses(self._due, np.cumsum(sizes) - sizes),
            "pool": [pool.address for pool in self.short_frames],
            "long_pool": [pool.address for pool in self._long_frames],
            "scratch": addresses(self._scratch, numbers * SHORT_FRAME_BYTES),
            "tapped": [address_of(each) for each in self._tapped],
            "tapped_room": tapped_room,
            "partitions": address_of(self.records),
            "partition_count": count,
            "data_offset": self.short_frames[0].data_offset,
            "nodes": address_of(nodes),
            "node_count": len(nodes),
        }
        for name, value in values.items():
            self.records[name] = value
        self._tapped_bytes = self.records["tapped_bytes"]

    def take_tapped(self) -> bytes:
        sizes = self._tapped_bytes.tolist()
        self._tapped_bytes[:] = 0
        return b"".join(room.data[:size] for room, size in zip(self._tapped, sizes, strict=True))

    @property
    def most_frames(self) -> int:
        """The most short frames that each partition has had at once, added up."""
        return sum(pool.most_used for pool in self.short_frames)

    @property
    def lost_frames(self) -> int:
        """For want of memory."""
        pools = self.short_frames + self._long_frames
        return int(sum(pool.record["exhausted"] for pool in pools) + self.records["lost_letters"].sum())


def _free_letters(mailboxes: NDArray[Any]) -> None:
    for letters in mailboxes["letters"].tolist():
        libc.free_from_python(letters)


def addresses(array: NDArray[Any], indexes: NDArray[Any]) -> NDArray[np.int64]:
    return address_of(array) + indexes.astype(np.int64) * array.itemsize


def filled(count: int, value: int) -> NDArray[np.int64]:
    array = allocate(np.int64, count)
    array[:] = value
    return array
