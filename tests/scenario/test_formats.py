"""The workload files of htsim and ns-3, and size distributions."""

import numpy as np
import pytest
from hypothesis import given, settings

from tests.topologies.saved import SHEETS, WAYS, damaged
from ttp_input.errors import InputError
from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.runner.targets import prepare

MATRIX = """Nodes 20
Connections 6
Triggers 3
0->19 id 1 start 0 size 1000 send_done_trigger 1 recv_done_trigger 2
1->18 id 2 start 2500000 size 2000 send_done_trigger 2 recv_done_trigger 3
2->17 id 3 trigger 1 size 3000 send_done_trigger 3
3->16 id 4 trigger 2 size 4000
4->15 id 5 msg trigger 3 size 5000
5->14 id 6 msg 7 trigger 3 size 6000
trigger id 1 oneshot
trigger id 2 barrier count 2
trigger id 3 multishot
"""
FLOWS = """2
2 1 3 100 5000 2.5
3 1 3 100 7000 2.500001
"""
SIZES = """0 0
1000 50
1000 75
9000 100
"""


def read(tmp_path, text, name="work.txt", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return prepare(tmp_path / name, **options)


def columns(flows):
    return np.stack([flows.src, flows.dst, flows.size_bytes, flows.delay_ps, flows.needs], axis=1).tolist()


def test_a_matrix_gets_a_fabric_that_fits_and_starts_in_picoseconds(tmp_path):
    scenario = read(tmp_path, MATRIX)
    assert scenario.topology.name == "fat-tree:k=6"
    assert columns(scenario.flows)[:2] == [[0, 19, 1000, 0, 0], [1, 18, 2000, 2_500_000, 0]]


def test_each_kind_of_trigger_waits_for_the_right_number_of_the_right_events(tmp_path):
    flows = read(tmp_path, MATRIX).flows
    awaited = [[divmod(event, 2) for event in flows.wait_event[flows.wait_flow == f]] for f in range(2, 6)]
    multishot = [(1, RECEIVED), (2, ACKED)]
    assert awaited == [[(0, ACKED)], [(0, RECEIVED), (1, ACKED)], multishot, multishot]
    assert flows.needs.tolist() == [0, 0, 1, 2, 1, 2]


def test_the_unit_of_any_start_but_0_is_named_until_it_is_given(tmp_path):
    assert (
        "picoseconds, as most of htsim's generators write them, so 2500000 is 2.5 us"
        in (read(tmp_path, MATRIX).flows.notes[0])
    )
    assert read(tmp_path, MATRIX.replace("2500000", "0")).flows.notes == ()
    text = MATRIX.replace("2500000", "12.5")
    assert "--start-unit us" in read(tmp_path, text).flows.notes[0]
    flows = read(tmp_path, text, start_unit="us").flows
    assert (flows.delay_ps[1], flows.notes) == (12_500_000, ())


def test_whatever_is_not_modelled_is_named(tmp_path):
    text = "Nodes 2\nConnections 2\nFailures 1\n" + "0->1 start 0 size 9 prio 4\n" * 2
    notes = " ".join(read(tmp_path, text + "failure switch_type AGG switch_id 0 link_id 0").flows.notes)
    assert all(word in notes for word in ("`prio`", "`failure`", "share a TTP link"))


@pytest.mark.parametrize("text", [FLOWS, FLOWS.replace(" 100 ", " ")], ids=["with ports", "without"])
def test_ns3_flows_run_from_the_first_start_and_end_with_their_count(tmp_path, text):
    flows = read(tmp_path, text + "4 1 3 100 1 9\nA note on the format.").flows
    assert columns(flows) == [[2, 1, 5000, 0, 0], [3, 1, 7000, 10**6, 0]]
    assert all(word in " ".join(flows.notes) for word in ("priorities", "line 4 and on", "2.5 s"))


def test_ns3_flows_use_the_node_ids_of_an_ns3_topology(tmp_path):
    (tmp_path / "star.txt").write_text("4 1 3\n0\n" + "".join(f"0 {n} 1Gbps 1us 0\n" for n in (1, 2, 3)))
    flows = read(tmp_path, FLOWS, topology=tmp_path / "star.txt").flows
    assert (flows.src.tolist(), flows.dst.tolist()) == ([1, 2], [0, 0])
    with pytest.raises(InputError, match="line 3: 0 is not one of the 3 hosts"):
        read(tmp_path, FLOWS.replace("3 1 3", "0 1 3"), topology=tmp_path / "star.txt")


@pytest.mark.parametrize("text", [SIZES, "0,0\n1e3,0.5\n1e3,0.75\n9e3,1\n"], ids=["to 100", "to 1"])
def test_sizes_are_drawn_from_the_distribution_at_the_load(tmp_path, text):
    flows = read(tmp_path, text, flows=100_000).flows
    assert np.percentile(flows.size_bytes, [25, 60, 87.5]) == pytest.approx([500, 1000, 5000], rel=0.03)
    assert flows.size_bytes.sum() * 8e12 / flows.delay_ps[-1] / 16e11 == pytest.approx(0.6, rel=0.02)


def test_the_middle_one_of_three_columns_of_sizes_is_not_used(tmp_path):
    three, two = (
        read(tmp_path, text).flows
        for text in ("1000 1 0\n5000 1 0.5\n90000 1 1\n", "1000 0\n5000 0.5\n90000 1\n")
    )
    assert columns(three) == columns(two)
    assert "column 2 is not used" in three.notes[0]


def test_rows_of_packets_start_and_stop_are_read_as_such_or_the_doubt_is_named(tmp_path):
    text = "2\n0 1 3 5000 2 9.5\n2 1 3 70 3 9.5\n"
    with pytest.raises(InputError, match=r"line 2: this may be 5000 packets from 2 s .* or 2 bytes"):
        read(tmp_path, text)
    in_packets = [[0, 1, 5_000_000, 0, 0], [2, 1, 70_000, 10**12, 0]]
    assert columns(read(tmp_path, text, size_unit="packets").flows) == in_packets
    assert columns(read(tmp_path, text.replace(" 2 ", " 2.0 ")).flows) == in_packets
    assert columns(read(tmp_path, text, size_unit="bytes").flows) == [[0, 1, 2, 0, 0], [2, 1, 3, 0, 0]]


@pytest.mark.parametrize(
    "text", ["rank 0 {\n}\n", "MICRO\nlayer -1 1 NONE 0 1\n", '{"flows": []}', "1\n2\n3\n"]
)
def test_a_file_in_no_known_format_gets_the_list_of_formats(tmp_path, text):
    with pytest.raises(InputError, match=r"none of the formats.*TOML.*htsim.*ns-3.*size distribution"):
        read(tmp_path, text)
    with pytest.raises(InputError, match=r"none of the formats.*TOML.*htsim \.topo.*ns-3 topology"):
        prepare("incast", topology=tmp_path / "work.txt")


@pytest.mark.parametrize("way", SHEETS)
@pytest.mark.parametrize("text", [MATRIX, FLOWS, SIZES], ids=["htsim", "ns-3", "sizes"])
def test_a_title_and_a_spreadsheets_separators_change_nothing(tmp_path, text, way):
    assert columns(read(tmp_path, SHEETS[way](text)).flows) == columns(read(tmp_path, text).flows)


@pytest.mark.parametrize("text", ["1,000 50\n9,000 100\n", "1000;0,5\n9000;1\n", '"1,000",50\n"9,000",100\n'])
def test_a_comma_inside_a_number_is_refused_rather_than_taken_for_a_separator(tmp_path, text):
    with pytest.raises(InputError, match=r"line 1: .* must be a number from 0 up, not '\d,\d+'"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("workload", "options", "message"),
    [
        ("incast", {"topology": "fat-tree:rate=1000"}, "at 1 kb/s.*write 100G"),
        ("incast", {"topology": "fat-tree:rate=100GB"}, "is a size; write a rate"),
        ("incast", {"topology": "fat-tree:rate=1M", "buffer": 500_000}, "at 1 Mb/s"),
        ("poisson:duration=0", {}, "duration: .* above 0"),
        ("incast", {"until": "0s"}, "until: .* above 0"),
        ("incast", {"size": "1Mb"}, "in bits.*write 1MB, or 125000"),
        ("poisson:sizes=8Kib", {}, "in bits.*write 8KiB, or 1024"),
        ("incast", {"ecn_frames": "600-900"}, "no buffer holds more than 512"),
        ("incast", {"ecn_frames": "20-80", "buffer": 16}, "no buffer holds more than 16"),
    ],
)
def test_a_value_that_cannot_mean_what_it_says_is_refused(workload, options, message):
    with pytest.raises(InputError, match=message):
        prepare(workload, **options)


def test_a_high_ecn_threshold_above_the_buffer_gets_a_note():
    assert "a buffer of 64 drops frames" in prepare("incast", ecn_frames="20-80", buffer=64).topology.notes[0]
    assert prepare("incast", ecn_frames="20-80").topology.notes == ()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", [MATRIX, FLOWS, SIZES], ids=["htsim", "ns-3", "sizes"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, way):
    assert columns(read(tmp_path, WAYS[way](text)).flows) == columns(read(tmp_path, text).flows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX.replace("size 3000", "sise 3000"), "line 6: .*did you mean 'size'"),
        (MATRIX.replace("size 4000", "size 0"), "line 7: this flow is endless.*--until"),
        (MATRIX.replace("size 4000", "size"), "line 7: size has no value"),
        (MATRIX.replace("0->19", "0->20"), "line 4: a host must be at most 19"),
        (MATRIX.replace("0->19", "0->0"), "line 4: host 0 sends to itself"),
        (MATRIX.replace("start 0", "start -5"), "line 4: start must be a number"),
        (MATRIX.replace("start 0", "start 1e30"), "line 4: the start is over a day away"),
        (MATRIX.replace("Connections 6", "Connections 7"), "line 2: Connections is 7, but the file has 6"),
        (MATRIX.replace("Connections 6", "Connections 5"), "line 9: .*one more"),
        (MATRIX.replace("Connections 6", "Connections 99999999"), "line 2: .*at most 5,000,000"),
        (MATRIX.replace("count 2", "count 3"), "line 7: this flow can never start"),
        (MATRIX.replace("id 1 oneshot", "id 9 oneshot"), "line 6: no line describes trigger 1"),
        (FLOWS.replace("2\n", "3\n", 1), "line 1: 3 flows are announced"),
        (FLOWS.replace("7000", "lots"), "line 3: the size must be a whole number"),
        (SIZES.replace("9000 100", "9000 90"), "line 4: .*end at 1 or at 100"),
        (SIZES.replace("0 0", "0 n/a", 1), "line 1: the share must be a number"),
        (SIZES.replace("1000 75", "900 75"), "line 3: neither column may decrease"),
        ("3 1 2\n0\n", "line 1: this is a topology"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"work.txt, {message}"):
        read(tmp_path, text)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(damaged(MATRIX) | damaged(FLOWS) | damaged(SIZES))
def test_a_damaged_file_can_run_or_is_refused_by_name(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    try:
        scenario = read(folder, text, topology="fat-tree:k=6")
    except InputError as error:
        assert error.path == folder / "work.txt"
    else:
        assert scenario.ideal.step_s > 0
        assert scenario.flows.phase.min() == 0
