"""The hosts' NICs: one for each plane."""

from dataclasses import replace

import numpy as np

from ttp_lab.scenario.endpoint_config import common_settings
from ttp_lab.scenario.model import Scenario
from ttp_topologies.graph import host_mac
from ttpoe.nic import Nic
from ttpoe.planes import ROUNDS, in_one_plane

#: For links that the scenario's flows don't name. Those that stay unused cost nothing.
_SPARE_LINKS = 1024
_MOST_LINKS = 1 << 20


def make_nics(scenario: Scenario) -> dict[tuple[str, int], Nic]:
    """By host and port."""
    topology, links = scenario.topology, scenario.flows.links
    planes = len(topology.planes)
    link_counts = np.bincount(np.concatenate([links.src, links.dst]), minlength=topology.host_count)
    attempts = 1 if planes == 1 else 2 * ROUNDS
    if scenario.until_s is not None:
        attempts *= scenario.steps  # each step that is stopped leaves closed links behind
    common = common_settings(
        topology, cc=scenario.cc, counting=scenario.counting, payload_bytes=scenario.payload_bytes
    )
    nics = {}
    for index, host in enumerate(topology.hosts):
        for number, port in topology.ports[host].items():
            settings = replace(
                common,
                rate_bps=topology.cables[port.cable].rate_bps,
                max_links=min(int(link_counts[index]) * attempts + _SPARE_LINKS, _MOST_LINKS),
                seed=scenario.seed * planes + number,
            )
            nics[host, number] = Nic(in_one_plane(settings, planes), host_mac(index))
    return nics


def set_nic_rate(nic: Nic, rate_bps: int) -> None:
    """Change the cable's rate under a NIC, which keeps the timers that it had."""
    slowdown = nic.settings.rate_bps / rate_bps
    if nic.settings.counting == "wire":
        nic.record["byte_ps"] = 8e12 / rate_bps
    else:
        nic.record["frame_ps"] = round(nic.settings.frame_ps * slowdown)
