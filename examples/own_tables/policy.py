"""Fills the table of acl.p4, so that only h0, h2, h4, ... may send data on the urgent VCs 0 and 1.

Copy the P4 files of p4src and acl.p4 into a folder `mine`, and add two lines to mine/fabric.p4:

    #include "acl.p4"                       after the other includes
    Acl.apply(hdr, meta, std, arrival);     after Bridging.apply

Then:

    ttpfabric build mine/fabric.p4
    ttpfabric run permutation --program mine/build --routing examples/own_tables/policy.py
"""

from collections.abc import Iterator

from finsy import Action, Match, P4TableEntry

from ttp_controller.routing.policy import Network
from ttpoe.wire import Opcode

TTPOE_NODES = "98:ed:5c:00:00:00/24"
ODD = (1, 1)
"""A value and a mask. The address of h0 ends in 1, that of h1 in 2, and so on."""


def entries(network: Network, switch: str) -> Iterator[P4TableEntry]:
    for port in {host.port for host in network.hosts if host.switch == switch}:
        urgent = Match(port=port, dst=TTPOE_NODES, vc=(0, 1), opcode=Opcode.PAYLOAD)
        yield P4TableEntry("acl", match=Match(urgent, src=ODD), action=Action("permit"), priority=2)
        yield P4TableEntry("acl", match=urgent, action=Action("deny"), priority=1)
