"""A stream of bytes in each direction between two bonds, which outlives the TTP links that carry it."""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttpoe import planes
from ttpoe.core.records import Failure
from ttpoe.latency import Histogram
from ttpoe.live.endpoint import Endpoint
from ttpoe.live.link import Link, LinkError, Transfer
from ttpoe.live.strand import Greeting, Mark, Strand
from ttpoe.nic import Counters
from ttpoe.settings import Settings
from ttpoe.wire import format_mac


@dataclass(eq=False)
class _Message:
    offset: int
    data: NDArray[np.uint8]
    future: asyncio.Future[Transfer]
    start_s: float
    #: Of its waits for another plane.
    longest_stall_s: float = 0.0


class Stream:
    """Made by `Bond.connect`. Its calls work as a Link's do.

    Each direction uses one strand at a time. When that fails, the sender repeats on the next one all that
    was not acknowledged, and the receiver skips what it has.
    """

    def __init__(self, endpoints: Sequence[Endpoint], peer_mac: int, vc: int, settings: Settings) -> None:
        self._endpoints, self._settings = endpoints, settings
        self.peer_mac, self.vc = peer_mac, vc
        #: The plane in which this end sends, or will try next.
        self.plane: int = planes.first_plane(endpoints[0].mac, peer_mac, vc, len(endpoints))
        self._ids = Greeting(secrets.randbits(63) + 1, 0)
        self._error: LinkError | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._changed = asyncio.Event()
        self._greetings: dict[Link, asyncio.Task[Strand]] = {}
        #: Those that are greeted, and may yet give bytes.
        self._strands: list[Strand] = []
        self._past_counters, self._past_latency = Counters(), Histogram()
        self._searching = asyncio.Lock()
        self._failures, self._failing_since_s = 0, 0.0

        self._messages: deque[_Message] = deque()
        self._sending_on: Strand | None = None
        self._is_moving = False
        self._turns = self._queued_offset = self._acked_offset = 0
        self._progress_s = 0.0

        self._reading = asyncio.Lock()
        self._is_read = False
        self._read_offset = self._arrived_offset = 0
        self._unread = bytearray()

    def __str__(self) -> str:
        return f"stream to {format_mac(self.peer_mac)} on VC {self.vc}"

    @property
    def is_spent(self) -> bool:
        """It has failed, or nothing came of the TTP link that it was made for."""
        return self._error is not None or not (self._ids.peer_id or self._tasks)

    @property
    def latency(self) -> Histogram:
        return sum((link.latency for link in self._greetings), self._past_latency)

    def counters(self) -> Counters:
        """Frames are those of all its TTP links. Bytes are the application's, each counted once."""
        acked = self._sending_on.acked_offset if self._sending_on else self._acked_offset
        arrived = max([self._arrived_offset, *(strand.arrived_offset for strand in self._strands)])
        frames = sum((link.counters() for link in self._greetings), self._past_counters)
        return replace(frames, acked_bytes=acked, delivered_bytes=arrived)

    def send(self, data: bytes | bytearray | memoryview | NDArray[Any]) -> asyncio.Future[Transfer]:
        future: asyncio.Future[Transfer] = asyncio.get_running_loop().create_future()
        if self._error:
            future.set_exception(self._error)
            return future
        message = _Message(self._queued_offset, np.frombuffer(data, np.uint8), future, time.monotonic())
        self._queued_offset += message.data.size
        self._messages.append(message)
        if self._sending_on:
            self._hand_over(self._sending_on, message)
        else:
            self._move()
        return future

    async def receive_exactly(self, size: int) -> bytes:
        buffer = np.empty(size, np.uint8)
        await self.receive_into(buffer)
        return buffer.tobytes()

    async def receive_into(self, buffer: bytearray | memoryview | NDArray[Any]) -> None:
        view = np.frombuffer(buffer, np.uint8)
        if not self._is_read:
            self._is_read = True
            self._changed.set()
        async with self._reading:
            done = min(len(self._unread), view.size)
            view[:done] = np.frombuffer(self._unread[:done], np.uint8)
            del self._unread[:done]
            try:
                while done < view.size:
                    done += await self._read_some(view[done:])
            except BaseException:
                self._unread[:0] = view[:done].tobytes()
                raise

    def abort(self) -> None:
        self._fail(LinkError(f"{self}: it was aborted at this end", Failure.ABORTED))

    async def opened(self) -> None:
        if not self._sending_on:
            self._move()
        while not self._sending_on:
            await self._change()

    def adopt(self, link: Link, plane: int) -> asyncio.Task[Strand]:
        """For the bond: a TTP link with the peer, whichever end opened it."""
        if link not in self._greetings:
            self._greetings[link] = self._start(self._greet(Strand(link, plane)))
        return self._greetings[link]

    async def _greet(self, strand: Strand) -> Strand:
        try:
            theirs = await strand.greet(self._ids, self._settings.give_up_ps * 1e-12)
            if self._ids.peer_id not in (0, theirs.own_id):
                self._fail(LinkError(f"{self}: the peer has restarted or dropped it", Failure.RESET))
            if self._error or theirs.peer_id not in (0, self._ids.own_id):
                raise LinkError(f"{strand.link}: it belongs to an earlier stream", Failure.RESET)
        except LinkError:
            self._retire(strand)
            raise
        self._ids = self._ids._replace(peer_id=theirs.own_id)
        self._strands.append(strand)
        self._start(self._await_mark(strand))
        return strand

    async def _working_strand(self) -> Strand:
        """One that has not failed, as far as is known."""
        async with self._searching:
            while not (strand := next((each for each in self._strands if not each.has_ended), None)):
                if self._error:
                    raise self._error
                plane = self.plane
                try:
                    link = await self._endpoints[plane - 1].connect(self.peer_mac, self.vc)
                    await asyncio.shield(self.adopt(link, plane))
                except LinkError as error:
                    self._leave(plane)
                    if error.failure != Failure.UNREACHABLE:  # it failed at once, and so may the next
                        await asyncio.sleep(self._settings.timeout_ps * 1e-12)
            if not self._messages:
                self._failures = 0
            return strand

    def _leave(self, plane: int) -> None:
        count, now_s = len(self._endpoints), time.monotonic()
        self.plane = planes.next_plane(plane, count)
        self._failures += 1
        if self._failures == 1:
            self._failing_since_s = now_s
        failing_s = now_s - self._failing_since_s
        if planes.has_tried_all(self._failures, count) and failing_s >= self._settings.give_up_ps * 1e-12:
            cause = f"the peer did not answer in any of {count} planes for {failing_s:.3g} s"
            self._fail(LinkError(f"{self}: {cause}", Failure.UNREACHABLE))

    def _move(self) -> None:
        if not self._is_moving:
            self._is_moving = True
            self._start(self._resume_sending())

    async def _resume_sending(self) -> None:
        while not self._sending_on:
            strand = await self._working_strand()
            self._turns += 1
            try:
                await strand.send_mark(Mark(self._turns, self._acked_offset))
            except LinkError:
                self._leave(strand.plane)
            else:
                self._sending_on, self.plane, self._is_moving = strand, strand.plane, False
        for message in self._messages:
            stall_s = time.monotonic() - max(self._progress_s, message.start_s)
            message.longest_stall_s = max(message.longest_stall_s, stall_s)
            self._hand_over(strand, message)
        self._changed.set()

    def _hand_over(self, strand: Strand, message: _Message) -> None:
        rest = message.data[max(0, self._acked_offset - message.offset) :]
        strand.link.send(rest).add_done_callback(partial(self._on_sent, strand, message))

    def _on_sent(self, strand: Strand, message: _Message, sending: asyncio.Future[Transfer]) -> None:
        has_failed = sending.exception() is not None
        if strand is not self._sending_on:
            return
        if strand.acked_offset > self._acked_offset:
            self._acked_offset, self._failures = strand.acked_offset, 0
            self._progress_s = strand.link.progress_s
        if has_failed:
            self._sending_on = None
            self._leave(strand.plane)
            self._move()
            return
        self._messages.remove(message)
        if not message.future.cancelled():
            _, end_s, stall_s = sending.result()
            message.future.set_result(Transfer(message.start_s, end_s, max(stall_s, message.longest_stall_s)))

    async def _await_mark(self, strand: Strand) -> None:
        while not (self._is_read or self._error):  # a link that waits for bytes keeps probing its peer
            if strand.is_spent:
                self._retire(strand)
                return
            await self._change()
        try:
            mark = await strand.receive_mark()
        except LinkError:
            self._retire(strand)
            return
        marks = {each: each.received_mark for each in self._strands if each.received_mark}
        latest = max(mark, *marks.values())
        for each in marks:
            if marks[each] < latest:  # its sender has left it. What it holds can still be read.
                each.link.abort()
        self._changed.set()

    async def _read_some(self, view: NDArray[np.uint8]) -> int:
        marked = [strand for strand in self._strands if strand.received_mark]
        strand = min(marked, key=lambda each: each.received_mark or (), default=None)
        if strand is None or strand.read_offset > self._read_offset:
            if len(marked) < len(self._strands) or len(self._strands) < len(self._greetings):
                await self._change(even_if_failed=True)  # a greeting or a mark is on its way
            elif strand:
                self._fail(LinkError(f"{self}: the peer has skipped bytes", Failure.RESET))
                await self._change()
            else:
                await self._working_strand()
            return 0
        repeated = self._read_offset - strand.read_offset
        taken = await strand.read(view[:repeated] if repeated else view)
        if taken == 0:
            self._retire(strand)
        self._read_offset = max(self._read_offset, strand.read_offset)
        return 0 if repeated else taken

    def _retire(self, strand: Strand) -> None:
        link = strand.link
        link.abort()
        if strand in self._strands:
            self._strands.remove(strand)
            if not self._sending_on or self._sending_on is strand:
                self.plane = planes.next_plane(strand.plane, len(self._endpoints))
        del self._greetings[link]
        self._arrived_offset = max(self._arrived_offset, strand.arrived_offset)
        self._past_counters += link.counters()
        self._past_latency += link.latency
        self._changed.set()

    def _fail(self, error: LinkError) -> None:
        """What has arrived can still be read."""
        self._error = self._error or error
        self._acked_offset, self._sending_on = self.counters().acked_bytes, None
        for link in self._greetings:
            link.abort()
        while self._messages:
            if not (future := self._messages.popleft().future).cancelled():
                future.set_exception(self._error)
        self._changed.set()

    async def _change(self, even_if_failed: bool = False) -> None:
        if self._error and not even_if_failed:
            raise self._error
        self._changed.clear()
        await self._changed.wait()

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        with contextlib.suppress(asyncio.CancelledError, LinkError):  # any other error is logged
            task.result()
