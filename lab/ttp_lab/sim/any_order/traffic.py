"""The transport's hosts and connections, laid out for the engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Flows
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.scenario.controller_config import options
from ttp_lab.sim.any_order.nscc import REFERENCE_BYTES
from ttp_lab.sim.any_order.records import MOST_LISTED, Connection, Fate, Host, Sent
from ttp_lab.sim.network import Network
from ttp_lab.sim.traffic import Traffic
from ttp_lab.sim.worlds import addresses
from ttp_native.memory import allocate
from ttpoe.core.records import NEVER
from ttpoe.nic import Counters
from ttpoe.settings import Settings
from ttpoe.wire import DATA_VC, MAX_LANES

_BYTES_PER_ACK = 16384
_QUEUES = 6  # on a path
_LEAST_RING, _LARGEST_RING = 16, 1 << 20


def _timeout_ps(settings: Settings, is_trimmed: bool) -> int:
    """The switches trim a queue at one round trip, but only that of the last VC."""
    trimmed_ps = round(_QUEUES * 1000 * settings.base_rtt_ns) + settings.overdue_ps
    return min(settings.timeout_ps, trimmed_ps) if is_trimmed else settings.timeout_ps


class AnyOrderHosts:
    def __init__(self, network: Network) -> None:
        scenario, names = network.scenario, network.topology.hosts
        hosts, ports = allocate(Host, len(names)), len(network.topology.ports[names[0]])
        settings = [network.nics[name, 1].settings for name in names]
        is_trimmed = options(scenario).trimming and set(np.unique(scenario.flows.vc)) <= {DATA_VC}
        hosts["tick_ps"], hosts["payload_bytes"] = NEVER, scenario.payload_bytes
        hosts["frames_per_ack"] = min(max(_BYTES_PER_ACK // scenario.payload_bytes, 1), MOST_LISTED)
        entropies = scenario.lanes or (1 if scenario.routing in ("spray", "flowlet") else MAX_LANES)
        hosts["entropies"] = entropies if entropies > 1 else 0
        hosts["frame_ps"] = [each.frame_ps / ports for each in settings]
        hosts["base_rtt_ps"] = [1000 * each.base_rtt_ns for each in settings]
        hosts["timeout_ps"] = [_timeout_ps(each, is_trimmed) for each in settings]
        hosts["give_up_ps"] = [each.give_up_ps for each in settings]
        hosts["bdp_scale"] = [
            ports * each.rate_bps * each.base_rtt_ns / 8e9 / REFERENCE_BYTES for each in settings
        ]
        self.records = hosts

    def totals(self) -> Counters:
        names = "delivered_frames", "replayed_frames", "reordered_frames", "marked_frames"
        return Counters(**{name: int(self.records[name].sum()) for name in names})

    def traffic(self, network: Network, flows: Flows, jobs: Sequence[PlacedJob]) -> Traffic:
        return _Traffic(network, self.records, flows, jobs)


class _Traffic(Traffic):
    """Its connections need no opening."""

    def __init__(
        self, network: Network, hosts: NDArray[Any], flows: Flows, jobs: Sequence[PlacedJob]
    ) -> None:
        super().__init__(network, flows, jobs)
        links = flows.links
        self._connections = connections = allocate(Connection, len(links.src))
        connections["vc"], connections["rank"] = (
            links.vc,
            np.where(links.vc == DATA_VC, DATA_VC, 1 - links.vc),
        )
        connections["entropy"] = np.random.default_rng(network.scenario.seed).integers(
            MAX_LANES, size=len(links.src)
        )
        self._records["link"] = addresses(connections, links.of_flow)

        # A ring has room for what leaves while a lost frame waits for its timeout, and for its replay.
        frames = np.where(
            self._is_plain, flows.size_bytes // network.scenario.payload_bytes + 1, _LARGEST_RING
        )
        spans = 2 * hosts["timeout_ps"] / hosts["frame_ps"]
        wanted = np.minimum(np.bincount(links.of_flow, frames, len(connections)), spans[links.src])
        sizes = 1 << np.ceil(np.log2(np.clip(wanted, _LEAST_RING, _LARGEST_RING))).astype(np.int64)
        self._sent, self._arrived = allocate(Sent, int(sizes.sum())), allocate(np.uint8, int(sizes.sum()))
        self._firsts, connections["mask"] = np.cumsum(sizes) - sizes, sizes - 1
        connections["sent"] = addresses(self._sent, self._firsts)
        connections["sink"]["arrived"] = addresses(self._arrived, self._firsts)

    def open_links(self) -> None:
        pass

    @property
    def is_opening(self) -> bool:
        return False

    def _abort_flows(self) -> None:
        """Both ends skip what is under way, so frames that still arrive are duplicates."""
        connections = self._connections
        for index in np.flatnonzero(connections["acked"] < connections["next"]).tolist():
            acked, end, mask = (connections[name][index] for name in ("acked", "next", "mask"))
            places = self._firsts[index] + (np.arange(acked, end) & mask)
            self._sent["fate"][places], self._arrived[places] = Fate.ACKED, 0
        connections["acked"] = connections["sink"]["expected"] = connections["next"]
        connections["in_flight"] = connections["lost"] = connections["messages"]["first"] = 0
