"""What all groups of a process share: its endpoint, the thread that serves it, and the ranks' addresses."""

import asyncio
import atexit
import contextlib
import hashlib
import json
import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from torch import distributed

from ttp_native import cache
from ttpoe.torch import declaring, interfaces, recording
from ttpoe.torch.channel import Channel, Members
from ttpoe.torch.peers import Peers
from ttpoe.variables import INTERFACES
from ttpoe.wire import format_mac

T = TypeVar("T")

#: For closing the links. All that calls sent has arrived by then.
_LEAVING_S = 2.0
#: Ahead of computation, since all other ranks wait while a message lies unread.
_NICENESS = -10


class Node:
    """It lasts from the process's first group to the end of its last."""

    def __init__(self, store: distributed.Store, rank: int, ranks: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ttpoe-calls", daemon=True)
        self._stack, self._running = contextlib.ExitStack(), contextlib.AsyncExitStack()
        self._channels: set[Channel] = set()
        self._uses: Counter[str] = Counter()
        self._world: Members | None = None
        self._pid = os.getpid()
        with contextlib.ExitStack() as stack, cache.taking_turns("endpoint"):
            self._thread.start()
            stack.callback(self._stop_thread)
            self.recorder = recording.from_environment(rank, is_shared=not interfaces.names())
            self._peers = self._run(self._start(ranks, stack))
            self._declarer = declaring.from_environment(store)
            self._stack = stack.pop_all()
        atexit.register(self._at_exit)

    def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def soon(self, function: Callable[..., object], *arguments: object) -> bool:
        """Have the event loop call it. False if the node has closed."""
        with contextlib.suppress(RuntimeError):
            return bool(self._loop.call_soon_threadsafe(function, *arguments))
        return False

    def join(
        self, store: distributed.Store, name: str, rank: int, names: Sequence[int], timeout: timedelta
    ) -> Channel:
        """`names` are the members' ranks in the world."""
        try:
            if world := self._world:
                members = world._replace(macs=[world.macs[each] for each in names])
            else:
                members = self._meet(store, rank, names, timeout)
        except BaseException:
            if not self._channels:
                self._close("")
            raise
        if not distributed.is_initialized():
            self._world = members
        identity = f"{name} {list(names)}"
        self._uses[identity] += 1
        digest = hashlib.blake2b(f"{identity} {self._uses[identity]}".encode(), digest_size=8).digest()
        channel = Channel(self._peers, int.from_bytes(digest), rank, members, names)
        self._channels.add(channel)
        self.soon(self._peers.listen, channel.group, members.macs, channel)
        if self.recorder:
            self.recorder.add_group(name, names)
        if self._declarer and rank == 0 and len(names) > 1:
            self._declarer.add_group(members.macs, withdraws=len(self._channels) == 1)
        return channel

    def leave(self, channel: Channel) -> None:
        if channel in self._channels:
            self._run(channel.close())
            self._channels.remove(channel)
            if not self._channels:
                self._close("")

    async def _start(self, ranks: int, stack: contextlib.ExitStack) -> Peers:
        with contextlib.suppress(PermissionError):  # for this thread, and the pump that it starts
            os.setpriority(os.PRIO_PROCESS, 0, min(os.getpriority(os.PRIO_PROCESS, 0), _NICENESS))
        adapter, self._reach, self._own_rate_bps = interfaces.open_adapter(ranks, stack)
        await self._running.enter_async_context(adapter)
        return Peers(adapter)

    def _meet(self, store: distributed.Store, rank: int, names: Sequence[int], timeout: timedelta) -> Members:
        # A store may outlive a group, and then serve its successor.
        turn = store.add(f"ttpoe/turns/{rank}", 1)
        keys = [f"ttpoe/{turn}/{member}" for member in range(len(names))]
        store.set(keys[rank], json.dumps([self._peers.adapter.mac, self._reach, self._own_rate_bps]))
        try:
            store.wait(keys, timeout)
        except RuntimeError:
            absent = [f"rank {name}" for name, key in zip(names, keys, strict=True) if not store.check([key])]
            cause = f"did not join the group within the timeout of {timeout.total_seconds():g} s"
            raise distributed.DistBackendError(f"ttpoe: {', '.join(absent)} {cause}") from None
        macs, reaches, rates_bps = zip(*map(json.loads, store.multi_get(keys)), strict=True)
        first_with: dict[int, int] = {}
        for name, mac, reach in zip(names, macs, reaches, strict=True):
            if reach != reaches[0]:
                raise ValueError(
                    f"ttpoe: rank {names[0]} {reaches[0]}, but rank {name} {reach}; set "
                    f"{INTERFACES} on every host to its interface, as eth0 or udp:eth0"
                )
            if first_with.setdefault(mac, name) != name:
                raise ValueError(
                    f"ttpoe: ranks {first_with[mac]} and {name} share the address {format_mac(mac)}"
                )
        return Members(list(macs), min(rates_bps))

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            error = getattr(sys, "last_value", None)
            last_line = traceback.format_exception_only(error)[0].splitlines()[0] if error else ""
            self._close(last_line and f"has ended with {last_line}")

    def _close(self, last_words: str) -> None:
        atexit.unregister(self._at_exit)
        _nodes.clear()
        with self._stack:
            self._run(self._stop(last_words))
        if self._declarer:
            self._declarer.close()
        if self.recorder:
            self.recorder.close()

    async def _stop(self, last_words: str) -> None:
        async with self._running:
            await self._peers.leave(last_words, _LEAVING_S)
            for channel in self._channels:
                channel.fail("this process is ending", is_own=False)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def _stop_thread(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


_nodes: list[Node] = []


def shared_node(store: distributed.Store, rank: int, ranks: int) -> Node:
    """The arguments serve if there is none yet. `rank` and `ranks` are the world's."""
    if not _nodes:
        _nodes.append(Node(store, rank, ranks))
    return _nodes[0]


os.register_at_fork(after_in_child=_nodes.clear)
