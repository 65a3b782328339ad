"""How fast TTP links and cables run. `status`, `trace` and the dashboard all take their rates from here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ttp_controller.config import End
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import Link
from ttp_controller.timing import HEARTBEAT_NS, SECOND
from ttp_controller.view.network import View
from ttp_lab.observe import ports
from ttp_lab.observe.ledger import Ledger

#: A busy machine hands reports over in bunches, so a rate is the mean over this many, or over a second.
AVERAGED_SAMPLES = 10
#: Counters are read about this often where there is traffic.
COUNTED_NS = 3 * HEARTBEAT_NS // 2


def link_rates_bps(view: View, ledger: Ledger, links: Sequence[Link], now_ns: int) -> dict[LinkKey, float]:
    """What gets through.

    A report counts the bytes that entered the fabric, of which a full queue drops some. So the TTP links that
    offer a cable more than it carries share its rate, in proportion.
    """
    offered = _offered_bps(view, ledger, links, now_ns)
    # A port has the same rate both ways, so the sender's own cable goes by the port that it leads to.
    cables = {
        link.key: [(ports.entrance_of(view, link), "in"), *((end, "out") for end in _sure_ends(view, link))]
        for link in links
    }
    totals: defaultdict[tuple[End, str], float] = defaultdict(float)
    for key, crossed in cables.items():
        for cable in crossed:
            totals[cable] += offered[key]
    passing = {
        cable: min(1, port.rate_bps / total)
        for cable, total in totals.items()
        if total and (port := view.cabling.ports.get(cable[0]))
    }
    return {key: offered[key] * min(passing.get(cable, 1) for cable in cables[key]) for key in cables}


def _offered_bps(view: View, ledger: Ledger, links: Sequence[Link], now_ns: int) -> dict[LinkKey, float]:
    sample_ns, by_key = view.traffic.sample_ns, {link.key: link for link in links}
    window_ns = max(min(AVERAGED_SAMPLES * sample_ns, SECOND), ports.FRESH_SAMPLES * sample_ns)
    first_ns, sent_bytes = dict[LinkKey, int](), Counter[LinkKey]()
    for heard in ledger.since(now_ns - window_ns):
        if heard.link in first_ns:
            sent_bytes[heard.link] += heard.sent_bytes
        elif heard.link in by_key and heard.time_ns >= by_key[heard.link].burst_start_ns:
            first_ns[heard.link] = heard.time_ns
    return {
        key: 8 * SECOND * sent_bytes[key] / max(link.seen_ns - first_ns.get(key, now_ns), sample_ns)
        for key, link in by_key.items()
    }


def _sure_ends(view: View, link: Link) -> list[End]:
    """The ports that all its frames leave by. Samples can't tell how lanes share a pair's rate."""
    return [ports.end_of(view, hop) for hop in (link.hops[-1:] if link.lanes else link.hops)]


def counted_rates_bps(view: View, now_ns: int) -> dict[End, float]:
    """Counters lag behind reports, but see all traffic. A late answer can make one seem too fast."""
    return {
        (switch, number): min(port.rate_bps, view.switches[switch].ports[number].rate_bps)
        for switch, counts in view.counters.of.items()
        if now_ns - counts.read_ns < COUNTED_NS
        for number, port in counts.ports.items()
    }


def port_rates_bps(
    view: View, links: Sequence[Link], rates_bps: Mapping[LinkKey, float], now_ns: int
) -> dict[End, float]:
    """Of the ports that these TTP links leave by. Counters stand in for the lanes between switches."""
    rates: defaultdict[End, float] = defaultdict(float)
    for link in links:
        for end in _sure_ends(view, link):
            rates[end] += rates_bps[link.key]
    if any(link.lanes for link in links):
        for end, rate_bps in counted_rates_bps(view, now_ns).items():
            if rate_bps and ports.far_port(view, end):
                rates[end] = max(rates[end], rate_bps)
    return dict(rates)
