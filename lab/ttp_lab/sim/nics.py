"""The hosts' NICs: one for each port."""

import functools
import sys
from dataclasses import replace

import numpy as np

from ttp_lab.scenario.endpoint_config import common_settings, lanes_offered, peer_counts, uses_writes
from ttp_lab.scenario.link_layer import has_link_layer, with_patience
from ttp_lab.scenario.model import Scenario
from ttpoe.core.records import WRITE_SLOTS
from ttpoe.nic import Host, Nic
from ttpoe.settings import Settings

#: For links that the scenario's flows don't name.
_SPARE_LINKS, _LINKS_FOR_OTHER_FLOWS = 1, 1024
_MOST_LINKS = 1 << 20
#: The engine takes each as soon as it is there.
_ARRIVALS = 4


def make_nics(scenario: Scenario, only_own_flows: bool) -> dict[tuple[str, int], Nic]:
    """By host and port."""
    topology, planes = scenario.topology, len(scenario.topology.host_ports)
    # Each step that is stopped leaves closed links behind.
    attempts = 1 if scenario.until_s is None and not scenario.background else scenario.steps
    common = common_settings(
        topology,
        cc=scenario.cc,
        counting=scenario.counting,
        payload_bytes=scenario.payload_bytes,
        lanes=lanes_offered(scenario),
    )
    if has_link_layer(scenario):
        common = with_patience(common, scenario)
    flows, nics = scenario.flows, {}
    frames = np.bincount(flows.src, flows.size_bytes // scenario.payload_bytes + 1, topology.host_count)
    spare_links = _SPARE_LINKS if only_own_flows else _LINKS_FOR_OTHER_FLOWS

    @functools.cache
    def settings_of(peers: int, rate_bps: float, seed: int) -> Settings:
        max_links = min(peers * attempts + spare_links, _MOST_LINKS)
        return replace(common, max_links=max_links, peers=max(peers, 1), rate_bps=rate_bps, seed=seed)

    for index, (name, peers) in enumerate(zip(topology.hosts, peer_counts(scenario), strict=True)):
        host = None
        if uses_writes(scenario):
            # A job's flow stands for any number of messages, each with a short frame.
            most_frames = (
                int(frames[index]) + WRITE_SLOTS * peers * bool(scenario.jobs)
                if only_own_flows
                else sys.maxsize
            )
            settings = settings_of(peers, common.rate_bps, 0)
            host = Host(settings, planes, most_frames=most_frames, arrivals=_ARRIVALS)
        for number, port in topology.ports[name].items():
            settings = settings_of(
                peers, topology.cables[port.cable].rate_bps, scenario.seed * planes + number
            )
            nics[name, number] = Nic(settings, topology.mac_of(index, number), host=host)
    return nics


def set_nic_rate(nic: Nic, rate_bps: int) -> None:
    """Change the cable's rate under a NIC, which keeps the timers that it had."""
    slowdown = nic.settings.rate_bps / rate_bps
    if nic.settings.counting == "wire":
        nic.record["byte_ps"] = 8e12 / rate_bps
    else:
        nic.record["frame_ps"] = round(nic.settings.frame_ps * slowdown)
