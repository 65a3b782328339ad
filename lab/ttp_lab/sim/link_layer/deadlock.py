"""Finding a deadlock: blocked queues, each of which waits for frames that are all in such queues.

No timer is guessed. A port lets its peer go on only when one of the frames that came in by it leaves. So if
all of those frames are in queues that are themselves blocked for good, nothing can ever move.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ttp_lab.scenario.link_layer import CREDIT_BYTES
from ttp_lab.sim.link_layer import switch
from ttp_lab.sim.link_layer.layer import LinkLayer
from ttp_lab.sim.link_layer.records import DATA_QUEUES
from ttp_lab.sim.network import Network
from ttp_lab.sim.timeline import Timeline
from ttp_native.memory import address_of
from ttp_switch.records import PORT_COUNT

_VC_OF_QUEUE = (2, 0, 1)
_FIRST_ROUND_TRIPS = 8


class Channel(NamedTuple):
    switch: str
    port: int
    queue: int


def _name(channel: Channel) -> str:
    return f"{channel.switch}:{channel.port}"


class DeadlockWatch:
    def __init__(self, network: Network, timeline: Timeline, layer: LinkLayer) -> None:
        self._network, self._timeline, self._layer = network, timeline, layer
        self._settings = next(iter(network.nics.values())).settings
        self._began_ps = 0
        #: What to tell the user, once there is a deadlock.
        self.found: str | None = None

    def start(self, is_running: Callable[[], bool]) -> None:
        """Look now and then while traffic runs: soon at first, and always before an endpoint gives up."""
        self._began_ps = self._network.now_ps
        self._look(self._began_ps, is_running)

    def _look(self, began_ps: int, is_running: Callable[[], bool]) -> None:
        if began_ps != self._began_ps or not is_running():
            return
        if cycle := self._cycle():
            cables = ", ".join(f"{_name(each)}-{_name(self._far(each))}" for each in cycle)
            self.found = f"deadlock on VC {_VC_OF_QUEUE[cycle[0].queue]}: {cables} each wait for the next"
            return
        now_ps, least_ps = self._network.now_ps, round(_FIRST_ROUND_TRIPS * 1000 * self._settings.base_rtt_ns)
        wait_ps = min(max(least_ps, (now_ps - began_ps) // 4), self._settings.give_up_ps // 4)
        self._timeline.at_fabric(now_ps + wait_ps, self._look, began_ps, is_running)

    def _far(self, channel: Channel) -> Channel:
        port = self._network.topology.ports[channel.switch][channel.port]
        return Channel(port.peer, port.peer_port, channel.queue)

    def _held_bytes(self, entry: Channel) -> int:
        state = self._layer.macs[self._network.end(entry.switch, entry.port)]["channels"][entry.queue]
        return int(state["held_bytes"] + state["headroom_bytes"])

    def _is_shut(self, entry: Channel) -> bool:
        """Whether it lets no more in, and no word to the contrary can be on its way."""
        network = self._network
        end = network.end(entry.switch, entry.port)
        mac, cable = self._layer.macs[end], network.topology.ports[entry.switch][entry.port].cable
        if mac["room_bytes"]:
            frame_bytes = -(-mac["longest_bytes"] // CREDIT_BYTES) * CREDIT_BYTES
            return bool(self._held_bytes(entry) + frame_bytes > mac["room_bytes"])
        trip_ps = 2 * network.ends["delay_ps"][end] + 32e12 * mac["longest_bytes"] / network.rates_bps[cable]
        since_ps = mac["channels"][entry.queue]["pausing_since_ps"]
        return bool(mac["pausing"] >> entry.queue & 1 and network.now_ps - since_ps > trip_ps)

    def _charges(self, exit: Channel) -> Counter[Channel]:
        """The bytes in a queue, by where they came in."""
        sums = np.zeros((PORT_COUNT, DATA_QUEUES), np.int64)
        switch.sum_charges(
            self._network.switches[exit.switch].address, exit.port, exit.queue, address_of(sums)
        )
        return Counter({Channel(exit.switch, *at): int(sums[tuple(at)]) for at in np.argwhere(sums).tolist()})

    def _blocked(self) -> list[Channel]:
        network, macs, topology = self._network, self._layer.macs, self._network.topology
        return [
            Channel(
                topology.switches[self._layer.owners[end] - topology.host_count],
                int(network.ends["number"][end]),
                queue,
            )
            for end in np.flatnonzero(macs["hidden"]).tolist()
            for queue in range(DATA_QUEUES)
            if macs["hidden"][end] >> queue & 1
        ]

    def _cycle(self) -> list[Channel]:
        stuck = {exit: self._charges(exit) for exit in self._blocked() if self._is_shut(self._far(exit))}
        stuck_bytes: Counter[Channel] = Counter()
        for charges in stuck.values():
            stuck_bytes.update(charges)
        while loose := [
            each for each in stuck if stuck_bytes[self._far(each)] < self._held_bytes(self._far(each))
        ]:
            for exit in loose:
                stuck_bytes.subtract(stuck.pop(exit))
        if not stuck:
            return []
        path = [next(iter(stuck))]
        while path[-1] not in path[:-1]:
            path.append(max(stuck, key=lambda exit: stuck[exit][self._far(path[-1])]))
        return path[path.index(path[-1]) : -1]
