"""What the controller's view says of ports, cables and hosts, in the words that users know them by."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ttp_controller.config import End
from ttp_controller.names import host_name
from ttp_controller.telemetry.reports import Hop
from ttp_controller.telemetry.traffic import Link
from ttp_controller.timing import HEARTBEAT_NS
from ttp_controller.view.network import View
from ttp_controller.view.port import FAULTS
from ttp_input.errors import InputError, shown, unknown
from ttp_topologies.graph import MAX_HOSTS, host_mac
from ttpoe.wire import parse_mac

#: A report stands for its TTP link, and for the queues that it met, until this many should have followed it.
FRESH_SAMPLES = 3
#: Counters are read about this often where there is traffic.
COUNTED_NS = 3 * HEARTBEAT_NS // 2


def sending_links(view: View, now_ns: int) -> list[Link]:
    """The latest heard of comes last."""
    oldest_ns = now_ns - FRESH_SAMPLES * view.traffic.sample_ns
    fresh = [link for link in view.traffic.sending.values() if link.seen_ns > oldest_ns]
    return sorted(fresh, key=lambda link: link.seen_ns)


def end_of(view: View, hop: Hop) -> End:
    return view.name_of.get(hop.node, ""), hop.egress_port


def queue_frames(view: View, now_ns: int) -> dict[End, int]:
    """By the latest report that passed each port."""
    return {end_of(view, hop): hop.queue_frames for link in sending_links(view, now_ns) for hop in link.hops}


def ends_crossed(view: View, link: Link) -> list[End]:
    """By its path, or by any lane that was seen."""
    return list(dict.fromkeys(end_of(view, hop) for hops in link.paths for hop in hops))


def counted_rates_bps(view: View, now_ns: int) -> dict[End, float]:
    """Counters lag behind reports, but see all traffic."""
    return {
        (switch, number): port.rate_bps
        for switch, counts in view.counters.of.items()
        if now_ns - counts.read_ns < COUNTED_NS
        for number, port in counts.ports.items()
    }


def rates_bps(view: View, links: Sequence[Link], now_ns: int) -> dict[End, float]:
    """Of the ports that these cross. Samples can't tell how a pair's lanes share its rate, so counters do."""
    rates: defaultdict[End, float] = defaultdict(float)
    for link in links:
        for hop in link.hops[-1:] if link.lanes else link.hops:
            rates[end_of(view, hop)] += link.rate_bps
    if any(link.lanes for link in links):
        for end, rate_bps in counted_rates_bps(view, now_ns).items():
            if rate_bps and (port := view.cabling.ports.get(end)) and port.peer:
                rates[end] = max(rates[end], rate_bps)
    return dict(rates)


def dropped_frames(view: View) -> dict[End, int]:
    """Counters can't tell a dropped frame from a waiting one, so while links send, this is the least."""
    dropped = {}
    for name, counts in view.counters.of.items():
        for number, port in counts.ports.items():
            waiting = view.switches[name].ports[number].buffer_frames if view.traffic.sending else 0
            if port.waiting_or_dropped_frames > waiting:
                dropped[name, number] = port.waiting_or_dropped_frames - waiting
    return dropped


def peer_name(view: View, end: End) -> str:
    """The switch or the first host behind a port. Empty if none is known."""
    port, macs = view.cabling.ports.get(end), view.hosts.at.get(end)
    if port and port.peer:
        return port.peer.end[0]
    return host_name(macs[0]) if macs else ""


def cable_name(view: View, end: End) -> str:
    port = view.cabling.ports.get(end)
    return port.name if port and port.peer else f"{end[0]}:{end[1]} -> {peer_name(view, end) or '?'}"


def cable_state(view: View, end: End) -> str:
    """Up only if both directions are. A host's cable is not watched."""
    port = view.cabling.ports.get(end)
    states = [port.state, port.peer.state] if port and port.peer else []
    return next((state for state in (*FAULTS, "drained") if state in states), "up")


def fault_at(view: View, end: End) -> str:
    state = cable_state(view, end)
    return state if state in FAULTS else ""


def mac_of(host: str) -> int:
    if (match := re.fullmatch(r"[hH]([0-9]{1,5})", host)) and int(match[1]) < MAX_HOSTS:
        return host_mac(int(match[1]))
    try:
        return parse_mac(host)
    except ValueError:
        raise InputError(f"{shown(host)} is not a host; name one as h3, or by its MAC address") from None


def cables_named(view: View, name: str) -> list[End]:
    """The near ends of the cables to other switches that `A`, `A:PORT` or `A-B` stands for."""
    near, _, far = name.lower().partition("-")
    for switch in (side.partition(":")[0] for side in (near, far or near)):
        if switch not in view.switches:
            raise InputError(unknown("switch", switch, view.switches))
    ends = [
        end
        for end, port in view.cabling.ports.items()
        if port.peer and _is_named(end, near) and (not far or _is_named(port.peer.end, far))
    ]
    if not ends:
        raise InputError(f"the controller knows no cable between switches at {shown(name)}")
    return ends


def _is_named(end: End, name: str) -> bool:
    return name in (end[0], f"{end[0]}:{end[1]}")
