"""The hosts' NICs: one for each plane."""

from dataclasses import replace

from ttp_lab.scenario.endpoint_config import common_settings, lanes_offered, peer_counts, uses_writes
from ttp_lab.scenario.model import Scenario
from ttp_topologies.graph import host_mac
from ttpoe.nic import Host, Nic

#: For links that the scenario's flows don't name. Those that stay unused cost nothing.
_SPARE_LINKS = 1024
_MOST_LINKS = 1 << 20


def make_nics(scenario: Scenario) -> dict[tuple[str, int], Nic]:
    """By host and port."""
    topology, planes = scenario.topology, len(scenario.topology.planes)
    # Each step that is stopped leaves closed links behind.
    attempts = 1 if scenario.until_s is None else scenario.steps
    common = common_settings(
        topology,
        cc=scenario.cc,
        counting=scenario.counting,
        payload_bytes=scenario.payload_bytes,
        lanes=lanes_offered(scenario),
    )
    nics = {}
    for index, (name, peers) in enumerate(zip(topology.hosts, peer_counts(scenario), strict=True)):
        own = replace(
            common, max_links=min(peers * attempts + _SPARE_LINKS, _MOST_LINKS), peers=max(peers, 1)
        )
        host = Host(own, planes) if uses_writes(scenario) else None
        for number, port in topology.ports[name].items():
            settings = replace(
                own, rate_bps=topology.cables[port.cable].rate_bps, seed=scenario.seed * planes + number
            )
            nics[name, number] = Nic(settings, host_mac(index), host=host)
    return nics


def set_nic_rate(nic: Nic, rate_bps: int) -> None:
    """Change the cable's rate under a NIC, which keeps the timers that it had."""
    slowdown = nic.settings.rate_bps / rate_bps
    if nic.settings.counting == "wire":
        nic.record["byte_ps"] = 8e12 / rate_bps
    else:
        nic.record["frame_ps"] = round(nic.settings.frame_ps * slowdown)
