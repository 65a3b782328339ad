from hypothesis import given, settings
from hypothesis import strategies as st

from tests.controller.fabrics import booted
from ttp_controller.telemetry.reports import MOVE_CAUSES, LinkKey, decode_report
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.flows import Flows
from ttp_topologies.graph import host_mac


def reports_of(src, dst, size_bytes):
    fabric, frames = booted(lanes=1), []
    traffic = fabric.connect(Flows.of([src], [dst], size_bytes))
    fabric.controller.on_report = lambda _report, frame, _now_ns: frames.append(frame)
    fabric.run_step(traffic)
    fabric.run_for(0.003)
    return fabric, frames


def test_reports_give_the_path_and_the_rate():
    fabric, frames = reports_of(0, 15, 8_000_000)
    view = fabric.controller.view
    link = view.traffic.links[LinkKey(host_mac(0), host_mac(15), 2)]
    assert [view.name_of[hop.node] for hop in link.hops] == view.cabling.switches_on("leaf0", link.route)
    assert (len(link.hops), view.name_of[link.hops[-1].node], link.hops[-1].egress_port) == (5, "leaf7", 2)
    assert 95e9 < link.rate_bps < 100e9
    assert sum(map(len, frames)) < 0.01 * 8_000_000


def test_a_report_tells_why_its_link_moved():
    fabric, reports = booted(lanes=1), []
    fabric.controller.on_report = lambda report, *_: reports.append(report)
    fabric.connect(Flows.of([0], [15], 10**9)).start_step()
    fabric.run_until(lambda: bool(reports), 1)
    cable = fabric.topology.ports["leaf0"][reports[0].hops[0].egress_port].cable
    fabric.apply(Fault(FaultKind.CABLE_DOWN, 0, cable=cable))
    assert fabric.run_until(lambda: reports[-1].move > 0, 0.005)
    failover = 1 + fabric.program.constants("Event")["MOVE_FAILOVER"]
    assert (reports[0].move, divmod(reports[-1].move, MOVE_CAUSES)) == (0, (1, failover))


def test_a_damaged_report_is_refused_or_read_but_never_raises():
    (whole,) = reports_of(0, 15, 100)[1]
    assert decode_report(whole).link_bytes == 160
    assert not any(decode_report(whole[:length]) for length in range(len(whole) - 16))

    @settings(max_examples=500, derandomize=True, deadline=None)
    @given(
        st.dictionaries(st.integers(0, len(whole) - 1), st.integers(0, 255), max_size=8), st.integers(0, 300)
    )
    def check(changes, length):
        data = bytes(changes.get(index, byte) for index, byte in enumerate(whole)).ljust(300, b"\xff")[
            :length
        ]
        report = decode_report(data)
        assert report is None or 0 < len(report.hops) * 16 < length

    check()
