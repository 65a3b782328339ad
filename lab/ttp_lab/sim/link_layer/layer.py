"""A network's link layer, laid out for the engine."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import PS_PER_S, Floats
from ttp_lab.results.measurements import LinkLayerCounts
from ttp_lab.scenario.link_layer import has_link_layer, room
from ttp_lab.sim.link_layer import nodes
from ttp_lab.sim.link_layer.records import DATA_QUEUES, NUMBER_MASK, Mac, Station
from ttp_lab.sim.link_layer.wire import CONTROL_FRAME_BYTES
from ttp_lab.sim.network import Network
from ttp_lab.sim.worlds import addresses
from ttp_native.jit import callback
from ttp_native.memory import allocate
from ttp_switch.records import NEVER
from ttp_topologies.graph import MAX_BUFFER_FRAMES

_compiled = functools.cache(callback)


class LinkLayer:
    """Making it takes the nodes over from the engine's own loops. `macs` is in the order of the ends.

    Hosts run `transport` (see `records.Call`), each with its own record of `states`, if given.
    """

    def __init__(
        self, network: Network, transport: Callable[..., int], states: NDArray[Any] | None = None
    ) -> None:
        self._network, self._scenario, hosts = network, network.scenario, network.topology.host_count
        self.macs, self._stations = allocate(Mac, len(network.ends)), allocate(Station, len(network.nodes))
        self._room = room(self._scenario)
        self.is_lossless = self._scenario.flow_control != "none"
        self._has_buffer = self.is_lossless or bool(self._scenario.shared_buffer_bytes)
        self._lay_out_macs()
        if self._scenario.link_retry:
            self._lay_out_retry()
        stations = self._stations
        stations["macs"] = addresses(self.macs, network.first_end)
        stations["transport"][:hosts] = _compiled(transport).address
        if states is not None:
            stations["transport_state"][:hosts] = addresses(states, np.arange(hosts))
        stations["is_lossless"], stations["is_shared"] = self.is_lossless, self._has_buffer
        taken_over = slice(None if has_link_layer(self._scenario) else hosts)
        network.nodes["station"] = addresses(stations, np.arange(len(stations)))
        network.nodes["run"][taken_over] = _compiled(nodes.run).address
        for name in network.switches:
            self._empty_buffer(name)

    def _lay_out_macs(self) -> None:
        macs, sizes, ends = self.macs, self._room, self._network.cable_ends
        macs["end"] = addresses(self._network.ends, np.arange(len(macs)))
        macs["longest_bytes"], macs["has_signal"] = sizes.longest_bytes, True
        for timer in ("pause_ps", "expiry_ps", "update_ps", "sync_ps"):
            macs[timer] = NEVER
        macs["has_pfc"][ends] = self._scenario.flow_control == "pfc"
        macs["alpha"][ends], macs["headroom_bytes"][ends] = sizes.alpha, sizes.headroom_bytes
        macs["room_bytes"][ends], macs["credit_bytes"][ends] = sizes.credit_bytes, sizes.credit_bytes[:, ::-1]

    def _lay_out_retry(self) -> None:
        retry, ends = self.macs["retry"], self._network.cable_ends.ravel()
        window_bytes = np.repeat(self._room.replay_bytes, 2)
        frames = np.minimum(window_bytes / CONTROL_FRAME_BYTES, NUMBER_MASK // 4)
        sizes = 1 << np.ceil(np.log2(frames)).astype(np.int64)
        self._rings, firsts = allocate(np.int64, 2 * int(sizes.sum())), 2 * (np.cumsum(sizes) - sizes)
        retry["kept"][ends], retry["mask"][ends] = addresses(self._rings, firsts), sizes - 1
        retry["window_bytes"][ends], retry["ack_ps"] = window_bytes, NEVER
        if self._scenario.link_replay == "selective":
            retry["early"][ends] = addresses(self._rings, firsts + sizes)

    def _macs_of(self, node: str) -> NDArray[Any]:
        first = self._network.end(node, 0)
        return self.macs[first : first + self._network.nodes["end_count"][self._network.node_index[node]]]

    def _empty_buffer(self, name: str) -> None:
        """The buffer's accounts take the place of the queues' own limits."""
        network, index = self._network, self._network.node_index[name]
        self._stations["free_bytes"][index] = self._room.shared_bytes[index - network.topology.host_count]
        self._stations["held_bytes"][index] = 0
        ports = network.topology.ports[name]
        for number, port in ports.items():
            if self._has_buffer:
                for priority in [None] if self.is_lossless else range(DATA_QUEUES):
                    network.switches[name].set_port(number, depth=MAX_BUFFER_FRAMES, priority=priority)
            elif self._scenario.receiver == "any-order":
                # The P4 learns that a queue is full only as a frame leaves it. Until then it can't trim.
                depth = network.topology.cables[port.cable].buffer_frames + 2 * len(ports)
                network.switches[name].set_port(number, depth=depth, priority=0)

    @contextlib.contextmanager
    def rebooting(self, name: str) -> Iterator[None]:
        macs = self._macs_of(name)
        self._network.switches[name].ports["waiting"][: len(macs)] |= macs["hidden"]
        yield
        for field in ("hidden", "pausing", "resuming"):
            macs[field] = 0
        macs["channels"]["held_bytes"] = macs["channels"]["headroom_bytes"] = 0
        self._empty_buffer(name)

    def set_signal(self, end: int, has_signal: bool) -> None:
        """Without one, a port forgets its pauses and its unacknowledged frames, and needs no credits."""
        mac, network = self.macs[end], self._network
        if mac["has_signal"] != has_signal and network.nodes["run"][self.owners[end]]:
            mac["has_signal"], mac["unanswered_syncs"] = has_signal, 0
            mac["channels"]["paused_until_ps"] = 0
            mac["sync_ps"] = network.now_ps if has_signal and mac["credit_bytes"] else NEVER
            nodes.wake(int(mac["end"]), network.now_ps)

    @functools.cached_property
    def owners(self) -> NDArray[np.int64]:
        """The index of each end's node."""
        return np.repeat(np.arange(len(self._stations)), self._network.nodes["end_count"])

    def paused_s(self) -> Floats:
        """Shaped (cables, 2): how long each end has been paused or out of credits, on any VC."""
        macs = self.macs
        lasting_ps = (self._network.now_ps - macs["blocked_since_ps"]) * (macs["blocked"] != 0)
        paused_s: Floats = (macs["blocked_ps"] + lasting_ps)[self._network.cable_ends] / PS_PER_S
        return paused_s

    def counts(self) -> LinkLayerCounts | None:
        if not has_link_layer(self._scenario):
            return None
        return LinkLayerCounts(
            pauses=int(self.macs["pauses"].sum()),
            paused_s=float(self.paused_s().sum()),
            link_replays=int(self.macs["retry"]["replayed_frames"].sum()),
            most_buffer_bytes=int(self._stations["most_bytes"].max()),
        )
