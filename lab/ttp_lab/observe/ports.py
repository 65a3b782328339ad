"""What the controller's view says of ports, cables and hosts, in the words that users know them by."""

import re

from ttp_controller.config import End
from ttp_controller.names import end_name, host_name
from ttp_controller.telemetry.reports import Hop
from ttp_controller.telemetry.traffic import Link
from ttp_controller.view.network import View
from ttp_controller.view.port import FAULTS, Port
from ttp_input.errors import InputError, shown, unknown
from ttp_topologies.graph import MAX_HOSTS, host_mac
from ttpoe.wire import parse_mac

#: A report stands for its TTP link, and for the queues that it met, until this many should have followed it.
FRESH_SAMPLES = 3
#: A cable is unchecked while a controller that has just reached its switches probes it.
UNTROUBLED = ("up", "unchecked")


def sending_links(view: View, now_ns: int) -> list[Link]:
    """The latest heard of comes last."""
    oldest_ns = now_ns - FRESH_SAMPLES * view.traffic.sample_ns
    fresh = [link for link in view.traffic.sending.values() if link.seen_ns > oldest_ns]
    return sorted(fresh, key=lambda link: link.seen_ns)


def end_of(view: View, hop: Hop) -> End:
    return view.name_of.get(hop.node, ""), hop.egress_port


def entrance_of(view: View, link: Link) -> End:
    """The port that its sender is on."""
    return view.name_of.get(link.hops[0].node, ""), link.hops[0].ingress_port


def queue_frames(view: View, now_ns: int) -> dict[End, int]:
    """By the latest report that passed each port."""
    return {end_of(view, hop): hop.queue_frames for link in sending_links(view, now_ns) for hop in link.hops}


def ends_crossed(view: View, link: Link) -> list[End]:
    """By its path, or by any lane that was seen."""
    return list(dict.fromkeys(end_of(view, hop) for hops in link.paths for hop in hops))


def unsent_frames(view: View) -> dict[End, int]:
    """Since each switch started: those that were dropped at a port, and those that wait there."""
    return {
        (name, number): port.waiting_or_dropped_frames
        for name, counts in view.counters.of.items()
        for number, port in counts.ports.items()
    }


def dropped_frames(view: View) -> dict[End, int]:
    """Counters can't tell a dropped frame from a waiting one, so while links send, this is the least."""
    is_busy, ports = bool(view.traffic.sending), view.cabling.ports
    least = (
        (end, frames - is_busy * ports[end].buffer_frames) for end, frames in unsent_frames(view).items()
    )
    return {end: frames for end, frames in least if frames > 0}


def trimmed_frames(view: View) -> dict[str, int]:
    """Since each switch started: the PAYLOADs that it dropped for a full queue, and told their senders of."""
    return {name: counts.events["TRIMMED"] for name, counts in view.counters.of.items() if counts.events}


def far_port(view: View, end: End) -> Port | None:
    """At another switch. If the cable was cut before this controller started, an earlier one told it."""
    port = view.cabling.ports.get(end)
    if not port or not port.far_end or any(view.hosts.at.get(each) for each in (end, port.far_end)):
        return None
    return view.cabling.ports[port.far_end]


def peer_name(view: View, end: End) -> str:
    """The switch or the first host behind a port. Empty if none is known."""
    if far := far_port(view, end):
        return far.end[0]
    return host_name(macs[0]) if (macs := view.hosts.at.get(end)) else ""


def cable_name(view: View, end: End) -> str:
    far = far_port(view, end)
    return f"{end_name(end)} -> {end_name(far.end) if far else peer_name(view, end) or '?'}"


def cable_state(view: View, end: End) -> str:
    """Up only if both directions are. A host's cable is not watched."""
    far = far_port(view, end)
    states = [
        port.state if port.settled else "unchecked" for port in (far and (far, view.cabling.ports[end])) or ()
    ]
    return next((state for state in (*FAULTS, "drained", "unchecked") if state in states), "up")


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
        for end in view.cabling.ports
        if _is_named(end, near) and (port := far_port(view, end)) and (not far or _is_named(port.end, far))
    ]
    if not ends:
        raise InputError(f"the controller knows no cable between switches at {shown(name)}")
    return ends


def _is_named(end: End, name: str) -> bool:
    return name in (end[0], f"{end[0]}:{end[1]}")
