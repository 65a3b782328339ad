"""What every target tells its hosts' endpoints about the fabric."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ttp_controller.placement.fabric import MAX_CABLES
from ttp_lab.scenario.model import Scenario
from ttp_topologies.distances import Distances
from ttp_topologies.graph import Topology
from ttpoe.settings import Settings
from ttpoe.wire import VC_COUNT

#: What a placement or a failover adds to a shortest path.
_DETOUR_CABLES = 2
_known_distances = WeakKeyDictionary[Topology, Distances]()


def lanes_offered(scenario: Scenario) -> int | None:
    """As `Settings.lanes` takes it. A policy file gets one lane, or it would have nothing to place."""
    return scenario.lanes or (None if scenario.routing == "adaptive" else 1)


def uses_writes(scenario: Scenario) -> bool:
    """Whether flows are remote writes. If not, they are bytes on one TTP link, as Tesla's endpoints send."""
    return lanes_offered(scenario) != 1 or len(scenario.topology.host_ports) > 1


def peer_counts(scenario: Scenario) -> list[int]:
    """How many links each host will open or accept in a plane. An application knows that of itself."""
    links, hosts = scenario.flows.links, scenario.topology.host_count
    low, high = np.minimum(links.src, links.dst), np.maximum(links.src, links.dst)
    keys = (low * hosts + high) * VC_COUNT + links.vc
    pairs = np.unique(keys[~scenario.topology.share_server(low, high)]) // VC_COUNT
    counts: list[int] = np.bincount(np.concatenate(np.divmod(pairs, hosts)), minlength=hosts).tolist()
    return counts


def common_settings(topology: Topology, **chosen: Any) -> Settings:
    """For all hosts; each then replaces `rate_bps` with its own cable's. `chosen` are further fields."""
    distances = _distances(topology)
    common = Settings(
        rate_bps=topology.host_rate_bps,
        base_rtt_ns=distances.longest_round_trip_s * 1e9,
        buffer_frames=max(cable.buffer_frames for cable in topology.cables),
        detour_rtt_ns=_detour_round_trip_s(topology, distances) * 1e9,
        fabric_payload_bytes=topology.payload_bytes,
        **chosen,
    )
    # A frame may have to wait in the fabric's slowest queue, however fast its own host is.
    slowest = max(topology.cables, key=lambda cable: cable.buffer_frames / cable.rate_bps)
    timeout_ps = replace(common, rate_bps=slowest.rate_bps, buffer_frames=slowest.buffer_frames).timeout_ps
    return replace(common, min_timeout_s=timeout_ps * 1e-12)


def _distances(topology: Topology) -> Distances:
    """A run asks twice: to check its timers, and to set them."""
    if topology not in _known_distances:
        _known_distances[topology] = Distances(topology)
    return _known_distances[topology]


def _detour_round_trip_s(topology: Topology, distances: Distances) -> float:
    """From leaf to leaf, for a frame that waits behind a full one on each cable, both ways."""
    cables = (topology.cables[index] for index in topology.fabric_cables)
    trips_s = sorted(
        (2 * (c.delay_ns / 1e9 + topology.frame_bits / c.rate_bps) for c in cables), reverse=True
    )
    count = min(distances.most_switches - 1 + _DETOUR_CABLES, MAX_CABLES)
    return min(sum(trips_s[:count]), distances.longest_round_trip_s + sum(trips_s[:_DETOUR_CABLES]))
