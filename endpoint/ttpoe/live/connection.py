"""All that joins this host to one peer on a VC, and the remote writes and reads that it carries."""

import asyncio
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import address_of
from ttpoe.core.chunks import MAX_START
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, State, Write
from ttpoe.latency import Histogram
from ttpoe.live.driver import Port
from ttpoe.live.memory import TICKET_MASK, Arrival, Buffer, Memory, secret_of
from ttpoe.nic import Counters, Nic, Sending
from ttpoe.wire import format_mac

_CAUSES = {
    Failure.UNREACHABLE: "the peer did not answer for {give_up_s:.3g} s",
    Failure.REFUSED: "the peer refused to open it",
    Failure.RESET: "the peer has restarted or dropped it",
    Failure.CLOSED: "it is closed",
    Failure.ABORTED: "it was aborted at this end",
}
_LIMITS = {"key": (1 << 64) - 1, "offset": MAX_START, "note": TICKET_MASK}
#: The note of an empty answer to a read whose key was revoked on the way.
_REVOKED = 1
_ENDLESS_BYTES = 1 << 60


class LinkError(ConnectionError):
    """Data that was not acknowledged may or may not have arrived."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.failure = failure


class Transfer(NamedTuple):
    """A `send` or `write`, up to the acknowledgement of its last byte. Times are of `time.monotonic()`."""

    start_s: float
    end_s: float
    longest_stall_s: float


class WriteState(Enum):
    POSTED = "posted"
    IN_FLIGHT = "in flight"
    COMMITTED = "committed"
    ABORTED = "aborted"


class RemoteWrite(asyncio.Future[Transfer]):
    """Done when the write is committed, or with a LinkError when it is aborted. Cancelling aborts it."""

    def __init__(self, message: NDArray[Any], port: Port) -> None:
        super().__init__()
        self._message, self._port = message, port

    @property
    def state(self) -> WriteState:
        with self._port:
            record = self._message.copy()[0]
        if record["end_ps"]:
            return WriteState.ABORTED if record["failure"] else WriteState.COMMITTED
        return WriteState.IN_FLIGHT if record["stride"] else WriteState.POSTED

    @property
    def acked_bytes(self) -> int:
        return int(self._message["done_bytes"][0])

    def abort(self) -> None:
        """It then fails, unless all of it had landed. No more of its bytes are read from here on."""
        if not self._message["end_ps"][0]:
            self._port.call(Call.ABORT_WRITE, address_of(self._message))

    def cancel(self, msg: Any = None) -> bool:
        self.abort()
        return super().cancel(msg)


class _Pending(NamedTuple):
    message: NDArray[Any]
    data: NDArray[np.uint8]
    future: asyncio.Future[Transfer]


class _Leader(NamedTuple):
    nic: Nic
    address: int
    #: A copy, once the link has ended.
    record: Any


class Connection:
    """What a Link and a Stream share. It has a leader in each plane, and they all end together."""

    _KIND = "TTP link"

    def __init__(self, nic: Nic, address: int, port: Port, memory: Memory) -> None:
        self._nic, self._address, self._port, self._memory = nic, address, port, memory
        self._record = nic.link(address)[0]
        self._leaders = [_Leader(nic, address, self._record)]
        self.peer_mac, self.vc = int(self._record["peer_mac"]), int(self._record["vc"])
        self._pending: dict[int, _Pending] = {}
        self._reads = 0
        self._changed = asyncio.Event()
        self._was_open = self._has_lost_data = False
        #: What it had counted when it ended.
        self._final: tuple[Counters, Histogram] | None = None

    def __str__(self) -> str:
        return f"{self._KIND} to {format_mac(self.peer_mac)} on VC {self.vc}"

    @property
    def latency(self) -> Histogram:
        """The round trips of its frames so far."""
        if self._final:
            return self._final[1]
        return Histogram(np.sum([each.nic.latency(each.address).counts for each in self._leaders], axis=0))

    @property
    def is_spent(self) -> bool:
        """It has ended, and has no bytes left to receive."""
        return self._ended

    def sending(self) -> Sending:
        """Its window, its pace and its latest round trip. With several planes, the first one's."""
        return self._nic.sending(self.peer_mac, self.vc)

    def counters(self) -> Counters:
        if self._final:
            return self._final[0]
        return sum((each.nic.counters(each.address) for each in self._leaders), Counters())

    def write(self, key: int, data: Buffer, offset: int = 0, *, note: int = 0) -> RemoteWrite:
        """Write into the peer's buffer with this key. Writes may commit in any order.

        The bytes are not copied: leave them unchanged until it is done. The peer's Arrival has the `note`.
        """
        return self._post(np.frombuffer(data, np.uint8), _place(key, offset, note))

    async def read(self, key: int, size: int, offset: int = 0) -> bytes:
        """Bytes of the peer's buffer with this key."""
        buffer = np.empty(size, np.uint8)
        await self.read_into(key, buffer, offset)
        return buffer.tobytes()

    async def read_into(self, key: int, buffer: Buffer, offset: int = 0) -> None:
        """Fill a buffer from the peer's. Once this has ended, in whatever way, no more bytes land in it."""
        view, place = writable(buffer), _place(key, offset, 0)
        answers: list[Arrival] = []

        def on_answer(answer: Arrival) -> None:
            answers.append(answer)
            self._changed.set()

        if view.size == 0:
            return
        self._reads += 1
        try:
            with self._memory.add(view, on_answer, secret_of(place["key"])) as region:
                await self._post(
                    view[:0], place | {"note": region.key & TICKET_MASK, "read_bytes": view.size}
                )
                await self._until(lambda: bool(answers))
        finally:
            self._reads -= 1
            self._changed.set()
        if answers[0].note == _REVOKED:
            raise LinkError(f"{self}: the peer revoked the key during the read", Failure.DENIED)

    async def close(self) -> None:
        """Close in both directions, once all that either end has queued is through."""
        while self._reads:
            await self._change()
        if not self._ended:
            self._port.call(Call.CLOSE_LINK, self._address)
        while not self._ended:
            await self._change()
        if self._has_lost_data or self._record["acked_frames"] < self._record["queued_frames"]:
            raise self._error()

    def abort(self) -> None:
        """Close at once. What is under way fails."""
        if not self._ended:
            self._port.call(Call.ABORT_LINK, self._address)

    async def opened(self) -> None:
        while not self._was_open:
            if self._ended:
                raise self._error()
            await self._change()

    def answer_read(self, key: int, data: NDArray[np.uint8]) -> RemoteWrite:
        """For a region, which aborts the answer if it is revoked."""
        answer = self.write(key, data)
        answer.add_done_callback(partial(self._on_answered, key))
        return answer

    def adopt(self, nic: Nic, address: int) -> None:
        """For the adapter: its leader in a further plane."""
        self._leaders.append(_Leader(nic, address, nic.link(address)[0]))

    def on_finished(self, address: int) -> None:
        """For the adapter: one of our messages is done."""
        pending = self._pending.pop(address)
        message = pending.message[0]
        self._has_lost_data |= bool(message["failure"] and self._record["failure"])
        if pending.future.cancelled():
            return
        if message["failure"]:
            pending.future.set_exception(self._error_of(message))
        else:
            start_s, end_s = (self._port.driver.monotonic_s(int(message[k])) for k in ("start_ps", "end_ps"))
            pending.future.set_result(Transfer(start_s, end_s, int(message["longest_stall_ps"]) * 1e-12))

    def on_changed(self) -> list[int]:
        """For the adapter, which holds the port. Gives the leaders that it released, if it has ended."""
        self._changed.set()
        self._was_open |= any(each.record["heard_ps"] for each in self._leaders)
        if self._record["state"] != State.CLOSED:
            return []
        self._final = Connection.counters(self), self.latency
        self._leaders = [each._replace(record=each.record.copy()) for each in self._leaders]
        self._record = self._leaders[0].record
        for each in self._leaders:
            invoke(Call.RELEASE_LINK, each.address)
        return [each.address for each in self._leaders]

    @property
    def _ended(self) -> bool:
        return self._final is not None

    def _post(self, view: NDArray[np.uint8], fields: dict[str, int]) -> RemoteWrite:
        message = np.zeros(1, Write)
        for name, value in fields.items():
            message[name] = value
        write = RemoteWrite(message, self._port)
        self._start(Call.WRITE, message, view, write)
        return write

    def _start(
        self, call: Call, message: NDArray[Any], view: NDArray[np.uint8], future: asyncio.Future[Transfer]
    ) -> None:
        if self._ended:
            message["end_ps"], message["failure"] = 1, self._error().failure
            future.set_exception(self._error())
            return
        message["size"], message["data"] = view.size, address_of(view)
        self._pending[address_of(message)] = _Pending(message, view, future)
        self._port.call(call, self._address, address_of(message))

    def _on_answered(self, key: int, answer: asyncio.Future[Transfer]) -> None:
        error = answer.exception()
        if isinstance(error, LinkError) and error.failure == Failure.ABORTED:
            self._notify(key, _REVOKED)

    def _notify(self, key: int, note: int) -> None:
        """An empty write that nobody waits for."""
        self.write(key, b"", note=note).add_done_callback(asyncio.Future.exception)

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _until(self, is_so: Callable[[], bool]) -> None:
        """Wait for something that the peer must do."""
        while not is_so():
            if self._ended:
                raise self._error()
            self._watch_peer()
            await self._change()

    def _watch_peer(self) -> None:
        """Have it fail if the peer is gone, though we have nothing to send."""
        for each in self._leaders:
            if not each.record["wake_at_bytes"]:
                self._port.call(Call.WATCH, each.address, _ENDLESS_BYTES)

    def _error(self) -> LinkError:
        failure = Failure(self._record["failure"]) or Failure.CLOSED
        cause = _CAUSES[failure].format(give_up_s=self._nic.settings.give_up_ps * 1e-12)
        return LinkError(f"{self}: {cause}", failure)

    def _error_of(self, message: Any) -> LinkError:
        failure = Failure(message["failure"])
        if failure in (self._record["failure"], Failure.CLOSED):
            return self._error()
        if failure == Failure.REFUSED:
            return LinkError(f"{self}: the peer takes no remote writes or reads; use `send`", failure)
        if failure != Failure.DENIED:
            return LinkError(f"{self}: the write was aborted at this end", failure)
        verb, size = ("read", message["read_bytes"]) if message["read_bytes"] else ("write", message["size"])
        return LinkError(
            f"{self}: the peer refused to let us {verb} {size} bytes at offset {message['start']}: the key "
            f"is wrong or revoked, or its buffer is too short{' or read-only' * (verb == 'write')}",
            failure,
        )


def writable(buffer: Buffer) -> NDArray[np.uint8]:
    view = np.frombuffer(buffer, np.uint8)
    if not view.flags.writeable:
        raise ValueError("the buffer is read-only")
    return view


def _place(key: int, offset: int, note: int) -> dict[str, int]:
    """As a Write record has them, which is with a sign."""
    key, offset, note = map(operator.index, (key, offset, note))
    for (name, limit), value in zip(_LIMITS.items(), (key, offset, note), strict=True):
        if not 0 <= value <= limit:
            raise ValueError(f"{name} must be from 0 to {limit}, not {value}")
    return {"key": key - (key >> 63 << 64), "start": offset, "note": note}
