"""The answers of `status`, `trace` and `blame`, as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from ttp_controller.config import End
from ttp_controller.core import Controller
from ttp_controller.names import host_name
from ttp_controller.telemetry.reports import Hop, LinkKey
from ttp_controller.telemetry.traffic import Link, link_name
from ttp_controller.timing import SECOND
from ttp_controller.view.network import View
from ttp_controller.view.port import FAULTS
from ttp_input.errors import InputError, unknown
from ttp_lab.observe import ports, rates
from ttp_lab.observe.blame import blame
from ttp_lab.observe.ledger import Heard, Ledger

Answer = dict[str, Any]

LISTED = 8
#: By the names of the enum Drop in constants.p4.
DISCARD_REASONS = {
    "MALFORMED": "cut off inside a header, or from a group address",
    "FORGED_TAG": "a host sent a frame with the fabric's tag",
    "FORGED_LLDP": "a host sent a discovery frame",
    "UNTAGGED": "a switch sent a frame with no tag",
    "UNKNOWN_SOURCE": "the sender was not yet learned at that port",
    "UNKNOWN_HOST": "the leaf did not have the destination",
    "SAME_PORT": "the destination is on the port that the frame came by",
    "OTHER_TENANT": "the destination belongs to another tenant",
    "TENANT_RATE": "the tenant sent more than its rate",
    "NO_PATH": "no path led to the destination's leaf",
    "STALE_PATH": "the route led out of the fabric",
    "OFF_TREE": "a flood left its tree",
    "PUNT_RATE": "too many frames went to the controller",
    "OVERTAKEN": "its TTP link had moved to another path, and later frames came first",
}


def status(controller: Controller, ledger: Ledger, now_ns: int) -> Answer:
    view = controller.view
    links = ports.sending_links(view, now_ns)
    cables = [end for end in view.cabling.ports if (far := ports.far_port(view, end)) and end < far.end]
    link_rates_bps = rates.link_rates_bps(view, ledger, links, now_ns)
    rates_bps = rates.port_rates_bps(view, links, link_rates_bps, now_ns)
    queues, sharers = Counter(ports.queue_frames(view, now_ns)), _sharers(view, links)
    busiest = sorted(rates_bps, key=lambda end: (-queues[end], -rates_bps[end]))[:LISTED]
    return {
        "ready": controller.ready,
        "routing": view.options.routing,
        "switches": len(view.switches),
        "offline": sorted(view.switches.keys() - controller.online),
        "hosts": len(view.hosts.by_mac),
        "cables": len(cables),
        "troubled_cables": [
            {"cable": ports.cable_name(view, end), "state": state, "links": sharers[end]}
            for end in cables
            if (state := ports.cable_state(view, end)) not in ports.UNTROUBLED
        ],
        "sending_links": len(links),
        "links_on_lanes": sum(bool(link.lanes) for link in links),
        "placed_links": len(controller.placements),
        "jobs": _jobs(controller, ledger, link_rates_bps),
        "busiest": [
            {"cable": ports.cable_name(view, end), "rate_bps": rates_bps[end], "queue_frames": queues[end]}
            for end in busiest
        ],
        "drops": _drops(view, view.cabling.ports, view.switches),
        "decisions": [
            {"age_s": (now_ns - each.time_ns) / SECOND, "kind": each.kind, "what": each.what, "why": each.why}
            for each in view.decisions.since(max(0, view.decisions.total - LISTED))
        ],
    }


def _sharers(view: View, links: Iterable[Link]) -> Counter[End]:
    """The TTP links on each cable, either way, by the lesser of its ends."""
    crossed = (view.cabling.ports.get(end) for link in links for end in ports.ends_crossed(view, link))
    return Counter(min(port.end, port.peer.end) for port in crossed if port and port.peer)


def _jobs(controller: Controller, ledger: Ledger, rates_bps: Mapping[LinkKey, float]) -> list[Answer]:
    declared = Counter(controller.planner.job_of.values())
    sending: dict[str, list[float]] = {job: [] for job in declared}
    for link, rate_bps in rates_bps.items():
        sending.setdefault(ledger.job_of(link), []).append(rate_bps)
    return [
        {"job": job, "declared_links": declared[job], "sending_links": len(own), "rate_bps": sum(own)}
        for job, own in sending.items()
    ]


def _drops(view: View, ends: Iterable[End], switches: Iterable[str]) -> list[Answer]:
    """At these ports and these switches, since each switch started. The most come first."""
    tail_drops, found = ports.dropped_frames(view), []
    for end in ends:
        name, port = ports.cable_name(view, end), view.cabling.ports.get(end)
        found.append((name, tail_drops.get(end, 0), "QUEUE_FULL", "the queue was full"))
        found.append((name, port.lost_frames if port else 0, "CABLE_LOSS", "lost on the cable"))
    learned = Counter(host.end[0] for host in view.hosts.by_mac.values())
    for switch in switches:
        discards = Counter(view.counters.of[switch].drops if switch in view.counters.of else {})
        # The frame that a host is learned from is let in afterwards.
        discards["UNKNOWN_SOURCE"] -= learned[switch]
        found += [(switch, count, name, DISCARD_REASONS.get(name, name)) for name, count in discards.items()]
    return [
        {"where": where, "frames": frames, "reason": reason.lower(), "why": why}
        for where, frames, reason, why in sorted(found, key=lambda drop: -drop[1])
        if frames > 0
    ]


def trace(controller: Controller, ledger: Ledger, src: str, dst: str, now_ns: int) -> Answer:
    view = controller.view
    macs = ports.mac_of(src), ports.mac_of(dst)
    if macs[0] == macs[1]:
        raise InputError("a trace needs two different hosts")
    for mac in macs:
        if mac not in view.hosts.by_mac:
            raise InputError(f"the controller has not heard from {host_name(mac)}")
    leaves = [view.hosts.by_mac[mac].end[0] for mac in macs]
    links = [link for vc in range(256) if (link := view.traffic.links.get(LinkKey(*macs, vc)))]
    ends = dict.fromkeys(end for link in links for end in ports.ends_crossed(view, link))
    notes = []
    if len(tenants := {ledger.tenant_of(mac) for mac in macs}) > 1:
        notes.append(f"they belong to different tenants ({', '.join(sorted(tenants))}), so nothing passes")
    elif controller.planner.fabric.shortest_routes(*leaves) == []:
        notes.append(f"no path in service joins {leaves[0]} to {leaves[1]}")
    if not links:
        notes.append("no report tells of TTP data between them; `ttpfabric perf` sends some")
    return {
        "src": host_name(macs[0]),
        "dst": host_name(macs[1]),
        "links": [_link(controller, ledger, link, now_ns) for link in links],
        "drops": _drops(view, ends, dict.fromkeys([*leaves, *(switch for switch, _ in ends)])),
        "notes": notes,
    }


def _link(controller: Controller, ledger: Ledger, link: Link, now_ns: int) -> Answer:
    view = controller.view
    placement = None if link.lanes else controller.placements.get(link.key)
    leaf, _ = ports.entrance_of(view, link)
    rates_bps = rates.link_rates_bps(view, ledger, ports.sending_links(view, now_ns), now_ns)
    return {
        "vc": link.key.vc,
        "job": ledger.job_of(link.key),
        "age_s": (now_ns - link.seen_ns) / SECOND,
        "rate_bps": rates_bps.get(link.key, 0.0),
        "placed_on": None if placement is None else view.cabling.switches_on(leaf, placement),
        "hops": [_hop(view, hop) for hop in link.hops],
        "lanes": [
            {"lane": lane, "hops": [_hop(view, hop) for hop in hops]}
            for lane, hops in sorted(link.lanes.items())
        ],
    }


def _hop(view: View, hop: Hop) -> Answer:
    end = ports.end_of(view, hop)
    return {
        "switch": end[0],
        "in_port": hop.ingress_port,
        "out_port": hop.egress_port,
        "next": ports.peer_name(view, end),
        "state": ports.cable_state(view, end),
        "queue": hop.queue,
        "queue_frames": hop.queue_frames,
        "latency_s": hop.latency_us / 1e6,
    }


def blame_jobs(controller: Controller, ledger: Ledger, job: str | None, step: int, now_ns: int) -> Answer:
    """One answer for each job, or only for `job`. Steps are those that the kept reports cover."""
    by_job: dict[str, list[Heard]] = {}
    for heard in ledger.recent:
        by_job.setdefault(ledger.job_of(heard.link), []).append(heard)
    if not by_job:
        raise InputError("no report tells of any TTP data yet")
    if job is not None and job not in by_job:
        raise InputError(f"no report tells of that job: {unknown('job', job, by_job)}")
    answers = []
    for name in by_job if job is None else [job]:
        steps = list(_steps(by_job[name], controller.view.traffic.silence_ns))
        if -len(steps) <= step < len(steps):
            answers.append(_blame_step(controller, ledger, steps[step], now_ns) | {"step": step % len(steps)})
    if not answers:
        raise InputError(f"the kept reports hold no step of index {step}")
    return {"jobs": answers}


def _steps(reports: Sequence[Heard], silence_ns: int) -> Iterator[Sequence[Heard]]:
    first = 0
    for after in range(1, len(reports) + 1):
        if after == len(reports) or reports[after].time_ns - reports[after - 1].time_ns > silence_ns:
            yield reports[first:after]
            first = after


def _most_delayed(step: Sequence[Heard]) -> LinkKey:
    latencies_us: dict[LinkKey, list[int]] = {}
    for heard in step:
        latencies_us.setdefault(heard.link, []).append(heard.latency_us)
    return max(latencies_us, key=lambda link: fmean(latencies_us[link]))


def _blame_step(controller: Controller, ledger: Ledger, step: Sequence[Heard], now_ns: int) -> Answer:
    view, start_ns, end_ns = controller.view, step[0].time_ns, step[-1].time_ns
    is_running = now_ns - end_ns <= view.traffic.silence_ns
    slowest = _most_delayed(step) if is_running else step[-1].link
    own = [ledger.path_record(heard) for heard in step if heard.link == slowest]
    # Of the others, it is enough to know where they ran last.
    latest = {(each.link, each.lane): each for each in ledger.since(start_ns - 1) if each.time_ns <= end_ns}
    troubles = [d for d in view.decisions if d.kind == "cable" and start_ns <= d.time_ns <= end_ns]

    def fault_at(end: End) -> str:
        """The log tells of a cable that was mended since, and the view of one that failed earlier."""
        port = view.cabling.ports.get(end)
        found = {d.fault for d in troubles if port and d.port in (end, port.far_end)}
        for fault in FAULTS:
            if fault in found:
                return fault
        return ports.fault_at(view, end) if is_running else ""

    def others_on(end: End) -> list[str]:
        there = {h.link for h in latest.values() if any(ports.end_of(view, hop) == end for hop in h.hops)}
        return [ledger.job_of(link) for link in sorted(there - {slowest})]

    crossed = dict.fromkeys(end for report in own for end, _, _ in report.hops)
    answer = blame(
        link_name(slowest),
        "is the most delayed so far" if is_running else "was the last to be reported",
        [(report.lane, report.hops) for report in own],
        {end: fault for end in crossed if (fault := fault_at(end))},
        lambda end: ports.cable_name(view, end),
        others_on,
        [trouble.text for trouble in troubles],
    )
    length_s = (end_ns - start_ns) / SECOND
    return {"job": ledger.job_of(slowest), **answer, "length_s": length_s, "running": is_running}
