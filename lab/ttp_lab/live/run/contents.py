"""The real bytes of one step's flows on a live target, and the check that the right ones arrived."""

import zlib

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Flows, Merge

Array = NDArray[np.float32]


class Contents:
    """A collective's ranks hold real arrays, which its flows add and copy. Other flows carry random bytes."""

    def __init__(self, flows: Flows, seed: int, step: int) -> None:
        self._flows, self._entropy = flows, [seed, step]
        self._checksums: dict[int, int] = {}
        self._problems: list[str] = []
        self._arrays: dict[int, dict[int, Array]] = {}
        self._sums: dict[int, Array] = {}
        for job in np.unique(flows.job[flows.merge != Merge.DISCARD]).tolist():
            own = (flows.job == job) & (flows.merge != Merge.DISCARD)
            elements = (flows.offset_bytes + flows.size_bytes)[own].max() // 4
            rng = np.random.default_rng([*self._entropy, 0, job])
            # Small whole numbers, so that a sum is exact in any order.
            self._arrays[job] = {
                host: rng.integers(-1000, 1000, elements, dtype=np.int16).astype(np.float32)
                for host in np.union1d(flows.src[own], flows.dst[own]).tolist()
            }
            if (flows.merge[own] == Merge.ADD).any():
                self._sums[job] = np.sum(list(self._arrays[job].values()), axis=0)

    def outgoing(self, flow: int) -> bytes:
        """What the flow carries. Ask when it starts, since that depends on what its sender has received."""
        flows = self._flows
        if flows.merge[flow] == Merge.DISCARD:
            data = np.random.default_rng([*self._entropy, 1, flow]).bytes(int(flows.size_bytes[flow]))
        else:
            data = self._part(flow, flows.src[flow]).tobytes()
        self._checksums[flow] = zlib.crc32(data)
        return data

    def incoming(self, flow: int, data: bytes | bytearray) -> None:
        """Hand over what the flow's receiver got, before any flow that waits for it starts."""
        flows = self._flows
        if len(data) != flows.size_bytes[flow] or zlib.crc32(data) != self._checksums.get(flow):
            self._note_wrong(flow)
        elif flows.merge[flow] == Merge.ADD:
            self._part(flow, flows.dst[flow])[:] += np.frombuffer(data, np.float32)
        elif flows.merge[flow] == Merge.COPY:
            self._part(flow, flows.dst[flow])[:] = np.frombuffer(data, np.float32)

    def message(self, key: int, size_bytes: int) -> bytes:
        """For one of a job's messages."""
        return np.random.default_rng([*self._entropy, 2, key]).bytes(size_bytes)

    def incoming_part(self, flow: int, data: bytes | bytearray, sent: bytes) -> None:
        """Hand over what the receiver had got when the flow was stopped, or all of one of its messages."""
        if not sent.startswith(data):
            self._note_wrong(flow)

    def incoming_pieces(self, flow: int, buffer: bytearray, sent: bytes, acked_bytes: int) -> None:
        """Likewise for a remote write, whose chunks land in any order, in a buffer that was all zeros."""
        got = np.frombuffer(buffer, np.uint8)
        is_right = got == np.frombuffer(sent, np.uint8)
        if got[~is_right].any() or is_right.sum() < acked_bytes:
            self._note_wrong(flow)

    def _note_wrong(self, flow: int) -> None:
        self._problems.append(
            f"h{self._flows.dst[flow]} received other bytes than h{self._flows.src[flow]} sent"
        )

    def problems(self, is_complete: bool = True) -> list[str]:
        """Every wrong flow and, if all flows have arrived, every job whose ranks lack the right array."""
        problems = list(self._problems)
        for job, arrays in self._arrays.items() if is_complete else ():
            expected = self._sums.get(job, next(iter(arrays.values())))
            if wrong := sum(not np.array_equal(array, expected) for array in arrays.values()):
                problems.append(f"{wrong} ranks of job {self._flows.jobs[job]!r} ended with a wrong array")
        return problems

    def _part(self, flow: int, host: int) -> Array:
        first = self._flows.offset_bytes[flow] // 4
        return self._arrays[self._flows.job[flow]][host][first : first + self._flows.size_bytes[flow] // 4]
