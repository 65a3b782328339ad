"""Which of several controllers runs the fabric. By P4Runtime arbitration each switch elects its own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import finsy

SPLIT_S = 1.0
"""How long the switches may be divided between two controllers, as they are during a takeover."""
HEARTBEAT_S, MISSED_HEARTBEATS = 1.0, 5
"""The primary shows each switch that it is alive this often, and is replaced after missing so many."""
HEARTBEATS_A_READING = 4
"""The primary reads only to see that the switch is alive, and readings add to an idle fabric's work."""


class Election:
    """The controller that is primary on most switches is in charge. The first switch breaks a tie."""

    def __init__(self, switches: Sequence[str], hang_up: Callable[[str, str], None]) -> None:
        """`hang_up(switch, why)` ends a connection, which is then made anew."""
        self._switches, self._hang_up = switches, hang_up
        self.votes: dict[str, bool] = {}
        """Whether this controller is primary, at each switch that is connected."""
        self._in_charge = asyncio.Event()
        self._bids: dict[str, int] = {}

    def vote(self, switch: str, is_primary: bool) -> None:
        self.votes[switch] = is_primary
        self._count()

    def leave(self, switch: str) -> None:
        self.votes.pop(switch, None)
        self._count()

    async def won(self) -> None:
        await self._in_charge.wait()

    def take_bid(self, switch: str) -> int | None:
        """The election id with which to connect next, if a primary that hangs is to be replaced."""
        return self._bids.pop(switch, None)

    async def give_way(self) -> None:
        """A switch that reboots may elect the standby, which can't run it, and so hands it back."""
        held: set[str] = set()
        while True:
            await asyncio.sleep(SPLIT_S)
            earlier = held
            held = {name for name, ours in self.votes.items() if ours and not self._in_charge.is_set()}
            for name in held & earlier:
                self._hang_up(name, "another controller has most of the switches")

    async def keep_watch(
        self,
        switch: finsy.Switch,
        send: Callable[[], Awaitable[None]],
        count: Callable[[], Awaitable[object]],
    ) -> None:
        """The primary sends heartbeats. A standby counts them, and bids for the switch when they stop.

        It goes by its readings, not by time, so that its own lateness is no evidence.
        """
        earlier, missed, sent = None, 0, 0
        while switch.is_primary or missed < MISSED_HEARTBEATS:
            await asyncio.sleep(HEARTBEAT_S)
            try:
                if switch.is_primary:
                    await send()
                    if (sent := sent + 1) % HEARTBEATS_A_READING:
                        continue
                heartbeats = await count()
            except finsy.P4ClientError:  # it may have no pipeline yet
                continue
            earlier, missed = heartbeats, missed + 1 if heartbeats == earlier else 0
        self._bids[switch.name] = switch.primary_id + 1
        self._hang_up(switch.name, "its controller shows no sign of life, so this one bids for it")

    def _count(self) -> None:
        votes = [self.votes[name] for name in self._switches if name in self.votes]
        if votes and 2 * sum(votes) + votes[0] > len(votes):
            self._in_charge.set()
        else:
            self._in_charge.clear()
