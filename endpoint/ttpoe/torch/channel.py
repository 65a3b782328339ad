"""One group's calls on one rank: their order, the messages that they wait for, and how they fail.

A failure ends the group on all its ranks, and each gives the reason that the first one found.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttpoe.torch.peers import Kind, Message, Peers

#: A call that has waited this long asks its peers what they called, which also shows whether they live.
_ASKING_S = 1.0
_KEPT_LABELS = 1024
_MOST_NAMED = 8

Handler = Callable[[Message], None]


@dataclass(eq=False)
class Call:
    #: All ranks of a collective must give the same.
    label: str
    run: Callable[["Channel", "Call"], Awaitable[None]]
    #: It gets the reason for a failure, or nothing.
    on_end: Callable[[str], None]
    is_collective: bool = True
    #: From its turn on.
    timeout_s: float | None = None
    number: int = -1
    #: How many things it still needs of each rank.
    needs: Counter[int] = field(default_factory=Counter)
    task: asyncio.Task[None] | None = None
    timer: asyncio.TimerHandle | None = None


class Members(NamedTuple):
    macs: Sequence[int]
    #: Of the slowest. All ranks know the same, so they can cut their arrays by it.
    rate_bps: float


class _Receive(NamedTuple):
    call: Call
    source: int | None
    tag: int
    match: asyncio.Future[tuple[int, Message]]

    def takes(self, rank: int, offer: Message) -> bool:
        return self.source in (None, rank) and self.tag == offer.step


class Channel:
    """Ranks count within the group, but messages for users name the world's. It runs in the event loop."""

    def __init__(self, peers: Peers, group: int, rank: int, members: Members, names: Sequence[int]) -> None:
        self.peers, self.group, self.rank, self.names = peers, group, rank, names
        self.macs, self.rate_bps = members
        self.failure = ""
        self._rank_of = {mac: rank for rank, mac in enumerate(self.macs)}
        self._others = [other for other in range(len(names)) if other != rank]
        self._calls: set[Call] = set()
        self._turn = asyncio.Lock()
        self._collectives = self._sends = 0
        self._labels: dict[int, str] = {}
        #: What others called for collectives that this rank has not reached, and who did.
        self._claims: dict[int, dict[str, int]] = {}
        self._arrived: dict[tuple[int, int, int, int], Message] = {}
        self._awaited: dict[tuple[int, int, int, int], Handler] = {}
        self._offers: list[tuple[int, Message]] = []
        self._receives: list[_Receive] = []
        self._answers: dict[int, int] = {}
        self._told: set[int] = set()
        self._is_closed = False

    def start(self, call: Call) -> None:
        """Collectives take turns. Sends and receives start at once."""
        if call.is_collective:
            call.number, self._collectives = self._collectives, self._collectives + 1
            self._labels[call.number] = call.label
            self._labels.pop(call.number - _KEPT_LABELS, None)
            for label, rank in self._claims.pop(call.number, {}).items():
                self._compare(rank, call.number, label)
        if self.failure:
            call.on_end(self.failure)
        else:
            self._calls.add(call)
            call.task = asyncio.create_task(self._run(call))

    def post(self, rank: int, message: Message, on_delivery: Callable[[], None] | None = None) -> None:
        self.peers.post(self.macs[rank], message, on_delivery)

    def expect(self, kind: Kind, rank: int, number: int, step: int, handler: Handler) -> None:
        if message := self._arrived.pop((kind, rank, number, step), None):
            handler(message)
        else:
            self._awaited[kind, rank, number, step] = handler

    def need(self, call: Call, rank: int) -> None:
        call.needs[rank] += 1
        if self.peers[self.macs[rank]].loss:
            self.on_lost(self.macs[rank])

    def offer(self, call: Call, rank: int, tag: int, size: int) -> None:
        self._sends += 1
        call.number = -self._sends
        self.post(rank, Message(Kind.OFFER, self.group, call.number, tag, size))

    async def match(self, call: Call, source: int | None, tag: int) -> tuple[int, Message]:
        """The oldest offer that fits, and its sender."""
        receive = _Receive(call, source, tag, asyncio.get_running_loop().create_future())
        for index, (rank, offer) in enumerate(self._offers):
            if receive.takes(rank, offer):
                return self._offers.pop(index)
        self._receives.append(receive)
        if source is not None:
            self.need(call, source)
        found = await receive.match
        call.needs.clear()
        return found

    def fail(self, reason: str, *, is_own: bool = True) -> None:
        """One that is only passed on goes to the ranks that have a link, ahead of the end of that link."""
        if self.failure:
            return
        self.failure = reason
        for rank in self._others:
            if is_own or self.macs[rank] in self.peers:
                self._tell_failure(rank)
        self.peers.flush()
        for waiting in (self._arrived, self._awaited, self._offers, self._receives):
            waiting.clear()
        for call in list(self._calls):
            if call.task:
                call.task.cancel()
                call.task.add_done_callback(lambda _, call=call: self._end(call, reason))  # type: ignore[misc]

    def time_out(self, call: Call, waited_s: float) -> None:
        """Fail, once all ranks have had the time to say how far they are."""
        if call in self._calls:
            self._answers.clear()
            self._ask(call, self._others)
            self._schedule(call, _ASKING_S, lambda: self.fail(self._lateness(call, waited_s)))

    async def close(self) -> None:
        """After the collectives that have been called."""
        if tasks := [call.task for call in self._calls if call.is_collective and call.task]:
            await asyncio.wait(tasks)
        self._is_closed = True
        if self._calls:
            self.fail(self._destroyed)
        self.failure = self.failure or self._destroyed

    def on_message(self, mac: int, message: Message) -> None:
        rank, kind, number = self._rank_of[mac], message.kind, message.number
        if kind == Kind.FAIL:
            self._told.add(rank)
            self.fail(message.label, is_own=False)
        elif self.failure:
            if not self._is_closed or kind == Kind.OFFER or number >= self._collectives:
                self._tell_failure(rank)
        elif kind == Kind.ANSWER:
            self._answers[rank] = message.size
        elif kind == Kind.OFFER:
            self._on_offer(rank, message)
        else:
            if number >= 0:
                self._compare(rank, number, message.label)
            if kind == Kind.ASK:
                self.post(rank, Message(Kind.ANSWER, self.group, -1, size=self._collectives))
            elif handler := self._awaited.pop((kind, rank, number, message.step), None):
                handler(message)
            elif not self.failure:
                self._arrived[kind, rank, number, message.step] = message

    def on_lost(self, mac: int) -> None:
        if (rank := self._rank_of.get(mac)) is None:
            return
        peer = self.peers[mac]
        stuck = [call for call in self._calls if call.needs[rank]]
        if peer.has_failed or all(self._is_lost(other) for other in self._others):
            stuck += [receive.call for receive in self._receives if receive.source is None]
        if stuck:
            self.fail(f"rank {self.names[rank]} {peer.loss}; {self._me} needed it for {stuck[0].label}")

    @property
    def _me(self) -> str:
        return f"rank {self.names[self.rank]}"

    @property
    def _destroyed(self) -> str:
        return f"{self._me} has destroyed the group"

    async def _run(self, call: Call) -> None:
        try:
            if call.is_collective:
                async with self._turn:
                    await self._watched(call)
            else:
                await self._watched(call)
        except Exception as error:
            self.fail(f"{call.label} failed on {self._me}: {error}")
        else:
            if not self.failure:
                self._end(call, "")

    def _watched(self, call: Call) -> Awaitable[None]:
        self._watch(call, 0.0)
        return call.run(self, call)

    def _end(self, call: Call, reason: str) -> None:
        self._calls.remove(call)
        if call.timer:
            call.timer.cancel()
        call.on_end(reason)
        call.task = call.timer = None  # they refer to the call, and so would keep its tensors

    def _schedule(self, call: Call, delay_s: float, action: Callable[[], None]) -> None:
        if call.timer:
            call.timer.cancel()
        call.timer = asyncio.get_running_loop().call_later(delay_s, action)

    def _watch(self, call: Call, waited_s: float) -> None:
        if waited_s:
            self._ask(call, list(+call.needs) or self._others)
        if (timeout_s := call.timeout_s) is not None and timeout_s <= waited_s + _ASKING_S:
            self._schedule(call, timeout_s - waited_s, lambda: self.time_out(call, timeout_s))
        else:
            self._schedule(call, _ASKING_S, lambda: self._watch(call, waited_s + _ASKING_S))

    def _ask(self, call: Call, ranks: Sequence[int]) -> None:
        for rank in ranks:
            self.post(rank, Message(Kind.ASK, self.group, call.number, label=call.label))
        self.peers.flush()

    def _lateness(self, call: Call, waited_s: float) -> str:
        silent = [rank for rank in self._others if rank not in self._answers]
        behind = sorted(rank for rank, count in self._answers.items() if count <= call.number)
        causes = {"never called it": behind, "did not answer": silent}
        if not (call.is_collective and (behind or silent)):
            causes = {"had not done its part": sorted(+call.needs) or self._others}
        culprits = ", and ".join(f"{self._named(ranks)} {cause}" for cause, ranks in causes.items() if ranks)
        return f"{self._me} reached the timeout of {waited_s:g} s in {call.label}: {culprits}"

    def _named(self, ranks: Sequence[int]) -> str:
        names = [f"rank {self.names[rank]}" for rank in ranks[:_MOST_NAMED]]
        return ", ".join(names) + f" and {len(ranks) - _MOST_NAMED} more" * (len(ranks) > _MOST_NAMED)

    def _compare(self, rank: int, number: int, label: str) -> None:
        if number >= self._collectives:
            self._claims.setdefault(number, {})[label] = rank
        elif (own := self._labels.get(number, label)) != label:
            self.fail(
                f"the ranks disagree on their group's collective number {number + 1}: {self._me} called "
                f"{own}, but rank {self.names[rank]} called {label}"
            )

    def _on_offer(self, rank: int, offer: Message) -> None:
        for index, receive in enumerate(self._receives):
            if receive.takes(rank, offer):
                self._receives.pop(index).match.set_result((rank, offer))
                return
        self._offers.append((rank, offer))

    def _tell_failure(self, rank: int) -> None:
        if rank not in self._told:
            self._told.add(rank)
            self.post(rank, Message(Kind.FAIL, self.group, label=self.failure))

    def _is_lost(self, rank: int) -> bool:
        return self.macs[rank] in self.peers and bool(self.peers[self.macs[rank]].loss)
