"""The controller's view as Prometheus metrics. docs/reference/operations.md lists them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ttp_controller.core import Controller
from ttp_controller.view.port import STATES
from ttp_lab.observe import ports
from ttp_lab.observe.ledger import LATENCY_BOUNDS_US, Ledger

Values = Mapping[tuple[object, ...], float]

PORT = ("switch", "port", "peer")
QUEUE = (*PORT, "queue")
# Prometheus gives every series a `job` label of its own.
ACCOUNT = ("job_name", "tenant", "vc")


class Metrics(Collector):
    """A snapshot: making it reads the controller, and writing it out no longer does."""

    def __init__(self, controller: Controller, ledger: Ledger, now_ns: int) -> None:
        self._controller, self._view, self._ledger = controller, controller.view, ledger
        self._links = ports.sending_links(controller.view, now_ns)
        self._label = {end: (*end, ports.peer_name(self._view, end)) for end in self._view.cabling.ports}
        self._families = [*self._ports(), *self._queues(), *self._traffic(), *self._switches()]

    def collect(self) -> Iterable[Metric]:
        return self._families

    def _ports(self) -> Iterator[Metric]:
        view, label = self._view, self._label
        counts = {label[n, p]: each for n, of in view.counters.of.items() for p, each in of.ports.items()}
        for field, what in [
            ("sent_bytes", "Bytes that left a port."),
            ("sent_frames", "Frames that left a port."),
            ("received_frames", "Frames that came in by a port."),
        ]:
            yield _counter(f"port_{field}", what, PORT, {k: getattr(c, field) for k, c in counts.items()})
        dropped = ports.dropped_frames(view)
        yield _gauge(
            "port_tail_dropped_frames",
            "Frames that met a full queue so far. While TTP links send, it may be one buffer short.",
            PORT,
            {label[end]: dropped.get(end, 0) for end in label},
        )
        cables = {label[end]: port for end, port in view.cabling.ports.items() if ports.far_port(view, end)}
        yield _counter(
            "port_lost_frames",
            "Frames that left a port and never reached the switch behind it.",
            PORT,
            {key: port.lost_frames for key, port in cables.items()},
        )
        yield _gauge(
            "port_state",
            "1 for the state that a port to another switch is in.",
            (*PORT, "state"),
            {(*key, state): port.state == state for key, port in cables.items() for state in STATES},
        )
        rates: Values = {label[end]: port.rate_bps / 8 for end, port in view.cabling.ports.items()}
        yield _gauge("port_capacity_bytes_per_second", "A port's rate.", PORT, rates)

    def _queues(self) -> Iterator[Metric]:
        hops = {
            (*self._label[end], hop.queue): hop
            for link in self._links
            for hop in link.hops
            if (end := ports.end_of(self._view, hop)) in self._label
        }
        depths: Values = {key: hop.queue_frames for key, hop in hops.items()}
        yield _gauge("queue_depth_frames", "The queue behind the latest sampled frame.", QUEUE, depths)
        waits: Values = {key: hop.latency_us / 1e6 for key, hop in hops.items()}
        yield _gauge("queue_latency_seconds", "The latest sampled frame's time in the switch.", QUEUE, waits)

    def _traffic(self) -> Iterator[Metric]:
        totals = self._ledger.totals
        sent: Values = {account: each.sent_bytes for account, each in totals.items()}
        yield _counter("ttp_sent_bytes", "Bytes of PAYLOAD frames, with headers and replays.", ACCOUNT, sent)
        sending = Counter(self._ledger.account_of(link.key) for link in self._links)
        links: Values = {account: sending[account] for account in [*totals, *sending]}
        yield _gauge("ttp_sending_links", "Directions of TTP links that are sending.", ACCOUNT, links)
        spread = Counter(self._ledger.account_of(link.key) for link in self._links if link.lanes)
        links = {account: spread[account] for account in [*totals, *sending]}
        yield _gauge("ttp_links_on_lanes", "Those of them that are spread over lanes.", ACCOUNT, links)
        latency = HistogramMetricFamily(
            "ttpfabric_ttp_latency_seconds", "A sampled frame's time in all its switches.", labels=ACCOUNT
        )
        bounds = [*(repr(bound_us / 1e6) for bound_us in LATENCY_BOUNDS_US), "+Inf"]
        for account, each in totals.items():
            buckets = list(zip(bounds, accumulate(each.reports), strict=True))
            latency.add_metric([str(part) for part in account], buckets, each.latency_us / 1e6)
        yield latency

    def _switches(self) -> Iterator[Metric]:
        controller, view = self._controller, self._view
        online: Values = {(name,): name in controller.online for name in view.switches}
        yield _gauge("switch_connected", "1 while this controller is in charge of it.", ["switch"], online)
        for field, name, label, what in [
            ("drops", "switch_discarded_frames", "reason", "Frames that the P4 program dropped."),
            ("events", "switch_events", "event", "Moves, probes, marks and trims."),
        ]:
            values: Values = {
                (switch, kind.lower()): count
                for switch, counts in view.counters.of.items()
                for kind, count in getattr(counts, field).items()
            }
            yield _counter(name, what, ["switch", label], values)
        yield _gauge("hosts", "Hosts that have been learned.", [], {(): len(view.hosts.by_mac)})
        placed = len(controller.placements)
        yield _gauge("placed_links", "TTP links with a chosen path.", [], {(): placed})
        yield _gauge("ready", "1 while the switches hold all that they should.", [], {(): controller.ready})
        yield _gauge("routing_info", "The routing in use.", ["routing"], {(view.options.routing,): 1})
        yield _counter("decisions", "The controller's decisions.", [], {(): view.decisions.total})
        written = controller.reconciler.updates_written
        yield _counter("updates_written", "P4Runtime updates that were sent.", [], {(): written})


def _counter(name: str, what: str, labels: Sequence[str], values: Values) -> Metric:
    return _filled(CounterMetricFamily(f"ttpfabric_{name}", what, labels=labels), values)


def _gauge(name: str, what: str, labels: Sequence[str], values: Values) -> Metric:
    return _filled(GaugeMetricFamily(f"ttpfabric_{name}", what, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Values) -> Metric:
    for key, value in values.items():
        family.add_metric([str(part) for part in key], float(value))
    return family
