"""The start of every live network, of one switch or many."""

import contextlib
from collections.abc import Iterator

from ttp_lab.live.network import nodes
from ttp_lab.live.switches.bmv2 import Bmv2Switches
from ttp_lab.live.switches.embedded import EmbeddedSwitches
from ttp_lab.live.switches.plan import LiveTarget, Switches
from ttp_lab.live.system import needs, state


@contextlib.contextmanager
def empty_network(target: LiveTarget, name: str) -> Iterator[tuple[state.Claim, nodes.Network, Switches]]:
    """A claimed name, a namespace for switches, and the means to start them there."""
    needs.require(target)
    kind = Bmv2Switches if target == "bmv2" else EmbeddedSwitches
    with (
        state.claim(name) as claim,
        nodes.network(claim) as net,
        contextlib.closing(kind(claim, net.switch_namespace)) as switches,
    ):
        yield claim, net, switches
