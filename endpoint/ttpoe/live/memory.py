"""The buffers that a host lets its peers write to and read from."""

import asyncio
import secrets
from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import address_of
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Outcome
from ttpoe.core.regions import REGION_MASK
from ttpoe.live.driver import Port
from ttpoe.nic import Host

if TYPE_CHECKING:
    from ttpoe.live.connection import Connection, RemoteWrite

Buffer = bytes | bytearray | memoryview | NDArray[Any]

MAX_REGIONS = REGION_MASK + 1
#: A key is a secret above a ticket. The ticket is a generation above the region's number, and fits in a note.
TICKET_MASK = 0xFFFFFFFF
_SECRETS = 1 << 31


def key_of(secret: int, ticket: int) -> int:
    return secret << 32 | ticket


def secret_of(key: int) -> int:
    return key >> 32


class Arrival(NamedTuple):
    """A peer's write, all of which is in the buffer."""

    link: "Connection"
    offset: int
    size: int
    note: int


class Region:
    """A registered buffer. Any peer that has its `key` can reach it. `with region:` revokes it."""

    def __init__(
        self,
        memory: "Memory",
        key: int,
        view: NDArray[np.uint8],
        on_write: Callable[[Arrival], object] | None,
    ) -> None:
        self.key = key
        self._memory, self._view, self._on_write = memory, view, on_write
        self._untold: deque[Arrival] = deque()
        self._answers: set[RemoteWrite] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.revoke()

    def revoke(self) -> None:
        """Once this returns, no peer can change or read the buffer, and `on_write` is called no more."""
        self._memory.remove(self)
        for answer in self._answers:
            answer.abort()
        self._view = np.empty(0, np.uint8)
        while self._untold:
            self._tell()

    def on_committed(self, arrival: Arrival) -> None:
        """For the memory, which holds the port. The application's code must not run until it lets go."""
        if self._on_write:
            self._untold.append(arrival)
            asyncio.get_running_loop().call_soon(self._tell)

    def on_read(self, request: Arrival) -> None:
        """For the memory."""
        data = self._view[request.offset : request.offset + request.size]
        answer = request.link.answer_read(key_of(secret_of(self.key), request.note), data)
        self._answers.add(answer)
        answer.add_done_callback(lambda _: self._answers.discard(answer))

    def _tell(self) -> None:
        if self._untold and self._on_write:
            self._on_write(self._untold.popleft())


class Memory:
    """A host's regions. `link_at` gives the connection of one of its leaders."""

    def __init__(self, host: Host, port: Port, link_at: Callable[[int], "Connection"]) -> None:
        self._host, self._port, self._link_at = host, port, link_at
        self._regions: dict[int, Region] = {}
        self._spare_numbers: list[int] = []
        self._generations: Counter[int] = Counter()

    def add(
        self, buffer: Buffer, on_write: Callable[[Arrival], object] | None, secret: int | None = None
    ) -> Region:
        view = np.frombuffer(buffer, np.uint8)
        if len(self._regions) == MAX_REGIONS:
            raise ValueError(f"a host can have at most {MAX_REGIONS} registered buffers: revoke some")
        number = self._spare_numbers.pop() if self._spare_numbers else len(self._regions)
        self._generations[number] += 1
        ticket = (self._generations[number] * MAX_REGIONS + number) & TICKET_MASK
        key = key_of(1 + secrets.randbelow(_SECRETS - 1) if secret is None else secret, ticket)
        with self._port:
            self._host.regions[number] = key, address_of(view), view.size, view.flags.writeable
        region = self._regions[key] = Region(self, key, view, on_write)
        return region

    def remove(self, region: Region) -> None:
        if self._regions.get(region.key) is region:
            with self._port:
                self.take_arrivals()
                self._host.regions["key"][region.key & REGION_MASK] = 0
            del self._regions[region.key]
            self._spare_numbers.append(region.key & REGION_MASK)

    def take_arrivals(self) -> None:
        """Call with the port held, and before any link is released, since they name their links."""
        while address := invoke(Call.TAKE_ARRIVAL, int(self._host.record["nics"][0])):
            link, outcome, key, start, size, note, _ = self._host.arrival(address).item()
            if (region := self._regions.get(key)) and outcome != Outcome.ABORTED:
                handle = region.on_read if outcome == Outcome.READ else region.on_committed
                handle(Arrival(self._link_at(link), start, size, note))
