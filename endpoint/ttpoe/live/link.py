"""One TTP link, as an asyncio stream of bytes in each direction."""

import asyncio
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import address_of
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, Message, State
from ttpoe.live.connection import Connection, LinkError, Transfer, writable
from ttpoe.live.driver import Port
from ttpoe.live.memory import Buffer, Memory
from ttpoe.nic import Nic


class Link(Connection):
    """Made by `Endpoint.connect` or `Endpoint.accept`. `async with link:` closes it."""

    def __init__(self, nic: Nic, address: int, port: Port, memory: Memory) -> None:
        super().__init__(nic, address, port, memory)
        self._reading = asyncio.Lock()
        #: Taken from the inbox, and not yet given to the application.
        self._unread = bytearray()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            await self.close()
        else:
            self.abort()

    @property
    def state(self) -> State:
        return State(self._record["state"])

    @property
    def is_spent(self) -> bool:
        return self._ended and not self._unread

    def send(self, data: Buffer) -> asyncio.Future[Transfer]:
        """Queue bytes. They are not copied: leave them unchanged until the future is done.

        Cancelling the future does not take them back.
        """
        future: asyncio.Future[Transfer] = asyncio.get_running_loop().create_future()
        self._start(Call.SEND, np.zeros(1, Message), np.frombuffer(data, np.uint8), future)
        return future

    async def receive(self, limit: int = 1 << 16) -> bytes:
        """At least one byte and at most `limit`, or none once the link is closed and all has been read."""
        if limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        buffer = np.empty(min(limit, self._nic.record["inbox_bytes"]), np.uint8)
        async with self._reading:
            return buffer[: await self._read_some(buffer, 1)].tobytes()

    async def receive_exactly(self, size: int) -> bytes:
        buffer = np.empty(size, np.uint8)
        await self.receive_into(buffer)
        return buffer.tobytes()

    async def receive_into(self, buffer: Buffer) -> None:
        """Fill a buffer. If this is cancelled or fails, what it had taken is left for the next read."""
        view = writable(buffer)
        # Waking long before the inbox is full keeps the sender going while we read.
        batch = int(self._nic.record["inbox_bytes"]) // 8
        done = 0
        async with self._reading:
            try:
                while done < view.size:
                    taken = await self._read_some(view[done:], min(view.size - done, batch))
                    if taken == 0:
                        raise LinkError(f"{self}: closed after {done} of {view.size} bytes", Failure.CLOSED)
                    done += taken
            except BaseException:
                self._unread[:0] = view[:done].tobytes()
                raise

    def on_changed(self) -> list[int]:
        if self.state == State.CLOSED:
            rest = np.empty(self._record["delivered_bytes"] - self._record["read_bytes"], np.uint8)
            invoke(Call.READ, self._address, address_of(rest), rest.size)
            self._unread += rest.tobytes()
        return super().on_changed()

    async def _read_some(self, view: NDArray[np.uint8], wanted: int) -> int:
        """Take what has arrived. If nothing has, wait for `wanted` bytes or the end."""
        while not self._unread and not self._ended:
            with self._port:
                refused = self._record["refused"]
                taken = invoke(Call.READ, self._address, address_of(view), view.size)
                if taken == 0:
                    self._port.call(Call.WATCH, self._address, wanted)
            if refused:
                self._port.driver.wake()
            if taken:
                return taken
            await self._change()
        taken = min(len(self._unread), view.size)
        if taken == 0 and self._record["failure"]:
            raise self._error()
        view[:taken] = np.frombuffer(self._unread[:taken], np.uint8)
        del self._unread[:taken]
        return taken
