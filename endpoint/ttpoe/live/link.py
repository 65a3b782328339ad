"""One TTP link, as an asyncio stream of bytes in each direction."""

import asyncio
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import address_of
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, Message, State
from ttpoe.latency import Histogram
from ttpoe.live.driver import Driver, Port
from ttpoe.nic import Counters, Nic
from ttpoe.wire import format_mac

_CAUSES = {
    Failure.UNREACHABLE: "the peer did not answer for {give_up_s:.3g} s",
    Failure.REFUSED: "the peer refused to open it",
    Failure.RESET: "the peer has restarted or dropped it",
    Failure.CLOSED: "it is closed",
    Failure.ABORTED: "it was aborted at this end",
}


class LinkError(ConnectionError):
    """Data that was not acknowledged may or may not have arrived."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.failure = failure


class Transfer(NamedTuple):
    """One `send`, up to the acknowledgement of its last byte. Times are those of `time.monotonic()`."""

    start_s: float
    end_s: float
    longest_stall_s: float


class _Sending(NamedTuple):
    message: NDArray[Any]
    data: NDArray[np.uint8]
    future: asyncio.Future[Transfer]


class Link:
    """Made by `Endpoint.connect` or `Endpoint.accept`. `async with link:` closes it."""

    def __init__(self, nic: Nic, address: int, port: Port, driver: Driver) -> None:
        self._nic, self._address, self._port, self._driver = nic, address, port, driver
        self._records = nic.link(address)
        self._record = self._records[0]
        self.peer_mac, self.vc = int(self._record["peer_mac"]), int(self._record["vc"])
        #: The round trips of this link's frames.
        self.latency = nic.latency(address)
        self._sending: dict[int, _Sending] = {}
        self._changed = asyncio.Event()
        self._reading = asyncio.Lock()
        self._was_open = False
        self._ended = False
        #: Taken from the inbox, and not yet given to the application.
        self._unread = bytearray()

    def __str__(self) -> str:
        return f"TTP link to {format_mac(self.peer_mac)} on VC {self.vc}"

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
    def progress_s(self) -> float:
        """When a frame was last acknowledged or sending began, on `time.monotonic()`."""
        return self._driver.monotonic_s(int(self._record["progress_ps"]))

    def counters(self) -> Counters:
        return Counters.of(self._records)

    def send(self, data: bytes | bytearray | memoryview | NDArray[Any]) -> asyncio.Future[Transfer]:
        """Queue bytes. They are not copied: leave them unchanged until the future is done.

        Cancelling the future does not take them back.
        """
        view = np.frombuffer(data, np.uint8)
        future: asyncio.Future[Transfer] = asyncio.get_running_loop().create_future()
        if self._ended:
            future.set_exception(self._error(self._record["failure"]))
            return future
        message = np.zeros(1, Message)
        message["size"], message["data"] = view.size, address_of(view)
        self._sending[address_of(message)] = _Sending(message, view, future)
        self._call(Call.SEND, address_of(message))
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

    async def receive_into(self, buffer: bytearray | memoryview | NDArray[Any]) -> None:
        """Fill a buffer. If this is cancelled or fails, what it had taken is left for the next read."""
        view = np.frombuffer(buffer, np.uint8)
        if not view.flags.writeable:
            raise ValueError("the buffer is read-only")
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

    async def close(self) -> None:
        """Close in both directions, once all that either end has queued is through."""
        if not self._ended:
            self._call(Call.CLOSE_LINK)
        while not self._ended:
            await self._change()
        if self._record["acked_frames"] < self._record["queued_frames"]:
            raise self._error(self._record["failure"])

    def abort(self) -> None:
        """Close at once. What is under way fails."""
        if not self._ended:
            self._call(Call.ABORT_LINK)

    async def opened(self) -> None:
        while not self._was_open:
            if self._ended:
                raise self._error(self._record["failure"])
            await self._change()

    def on_finished(self, address: int) -> None:
        """For the endpoint: one of our messages is done."""
        sending = self._sending.pop(address)
        message = sending.message[0]
        if sending.future.cancelled():
            return
        if message["failure"]:
            sending.future.set_exception(self._error(message["failure"]))
        else:
            start_s, end_s = (self._driver.monotonic_s(int(message[key])) for key in ("start_ps", "end_ps"))
            sending.future.set_result(Transfer(start_s, end_s, int(message["longest_stall_ps"]) * 1e-12))

    def on_changed(self) -> bool:
        """For the endpoint, which holds the port. Tells whether the link ended and gave up its record."""
        self._changed.set()
        self._was_open |= self._record["heard_ps"] != 0
        if self.state != State.CLOSED:
            return False
        rest = np.empty(self._record["delivered_bytes"] - self._record["read_bytes"], np.uint8)
        invoke(Call.READ, self._address, address_of(rest), rest.size)
        self._unread += rest.tobytes()
        self._records = self._records.copy()
        self._record = self._records[0]
        self.latency = Histogram(self.latency.counts.copy())
        self._ended = True
        invoke(Call.RELEASE_LINK, self._address)
        return True

    def _call(self, call: Call, *arguments: int) -> None:
        with self._port:
            invoke(call, self._address, *arguments, self._driver.now_ps())
        self._driver.wake()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _read_some(self, view: NDArray[np.uint8], wanted: int) -> int:
        """Take what has arrived. If nothing has, wait for `wanted` bytes or the end."""
        while not self._unread and not self._ended:
            with self._port:
                refused = self._record["refused"]
                taken = invoke(Call.READ, self._address, address_of(view), view.size)
                if taken == 0:
                    invoke(Call.WATCH, self._address, wanted, self._driver.now_ps())
            if refused or taken == 0:
                self._driver.wake()
            if taken:
                return taken
            await self._change()
        taken = min(len(self._unread), view.size)
        if taken == 0 and self._record["failure"]:
            raise self._error(self._record["failure"])
        view[:taken] = np.frombuffer(self._unread[:taken], np.uint8)
        del self._unread[:taken]
        return taken

    def _error(self, code: int) -> LinkError:
        failure = Failure(code) or Failure.CLOSED
        cause = _CAUSES[failure].format(give_up_s=self._nic.settings.give_up_ps * 1e-12)
        return LinkError(f"{self}: {cause}", failure)
