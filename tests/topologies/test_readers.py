"""The topology files of htsim and ns-3, and quantities."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.topologies.saved import SHEETS, WAYS, damaged
from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.text import read_text, rows
from ttp_topologies.distances import Distances
from ttp_topologies.load import load

TOPO = """Nodes 12
Tiers 3
Podsize 6
Tier 0
Downlink_speed_Gbps 50
Radix_Down 3
Radix_Up 2
Downlink_Latency_ns 400
Tier 1
Downlink_speed_Gbps 75
Radix_Down 2
Radix_Up 6
Downlink_Latency_ns 500
Tier 2
Downlink_speed_Gbps 25
Radix_Down 6
Bundle 3
Downlink_Latency_ns 600
"""
NS3 = """6 2 5
0 3
4 0 25Gbps 0.002ms 0
0 5 25Gbps 2us 0.000000
1 3 25000Mbps 2000ns 0.001
2 3 25Gbps 2000ns 0
0 3 100Gbps 500ns 0
"""
CUSTOM = 'version = 1\nrate = "1G"\n[[cables]]\na = "h0-h2"\nb = [ "s" ]\nloss = 0.1\ncount = 1\n'


def read(tmp_path, text, name="fabric.txt"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(tmp_path / name)


def test_htsim_tiers_give_the_switches_speeds_and_bundles(tmp_path):
    topology = read(tmp_path, TOPO)
    assert Counter(topology.tiers.values()) == {0: 12, 1: 4, 2: 4, 3: 4}
    kinds = Counter((cable.rate_bps / 1e9, cable.delay_ns) for cable in topology.cables)
    assert kinds == {(50, 400): 12, (75, 500): 8, (25, 600): 24}
    assert Counter(p.peer for p in topology.ports["core1"].values()) == {"spine1": 3, "spine3": 3}
    assert topology.notes == ()


def test_htsim_switch_latency_is_paid_once_at_each_switch_and_is_named(tmp_path):
    slow = read(tmp_path, TOPO.replace("Tier 1\n", "Tier 1\nSwitch_Latency_ns 300\n"))
    delay_s, _ = Distances(slow).between([0, 0, 0], [1, 3, 11])
    assert (delay_s * 1e9).round().tolist() == [800, 1800 + 300, 3000 + 600]
    assert "Switch_Latency_ns" in slow.notes[0]


def test_htsim_queue_sizes_become_frames_and_a_wrong_oversubscription_is_named(tmp_path):
    topology = read(tmp_path, TOPO.replace("Tier 0\n", "Tier 0\nQueue_Down 108400\nOversubscribed 3\n"))
    assert [topology.cables[index].buffer_frames for index in (0, -1)] == [100, 512]
    assert "oversubscribed 1 times" in topology.notes[1]


def test_ns3_hosts_are_named_in_leaf_order_and_keep_their_ids(tmp_path):
    topology = read(tmp_path, NS3)
    assert topology.file_ids == (4, 5, 1, 2)
    assert [(c.a, c.b, c.b_port, c.loss) for c in topology.cables[:3]] == [
        ("h0", "s0", 1, 0),
        ("h1", "s0", 2, 0),
        ("h2", "s3", 1, 0.001),
    ]
    assert {(c.rate_bps, c.delay_ns) for c in topology.cables} == {(25e9, 2000), (100e9, 500)}
    assert "node 4 is h0" in topology.notes[0]


def test_ns3_rows_past_the_count_are_not_data_and_are_named(tmp_path):
    topology = read(tmp_path, NS3 + "0 3 1Gbps 1ms 0\n\nSome words about the format.\n")
    assert topology.cables == read(tmp_path, NS3).cables
    assert "line 8 and on" in topology.notes[0]


@pytest.mark.parametrize(
    "counts",
    ["6 2 2 5", "6 2 2 5 25000000000 100000000000", "6 2 1 1 5 H100"],
    ids=["PowerTCP", "Reverie", "SimAI"],
)
def test_each_simulators_line_of_counts_gives_the_same_fabric(tmp_path, counts):
    assert read(tmp_path, NS3.replace("6 2 5", counts)).cables == read(tmp_path, NS3).cables


@pytest.mark.parametrize(
    ("cables", "message"),
    [
        ("h0-h1 nv0, h2-h3 nv1, h0+h2 rail0, h1+h3 rail1", "join the rails by spines"),
        ("h0-h1 nv0, h1-h2 nv1, h0-h2 leaf", "a host can be in one server"),
        ("h0-h1 tor0, h0 tor1, tor0-tor1 spine", "h0 has 2 cables and h1 has 1"),
        ("h0 a, h0-h1 b, h1 a", "same order of planes"),
        ("h0-h1 a, h2-h3 b", "no path joins h0 and h2"),
    ],
)
def test_a_fabric_that_is_not_supported_is_refused_for_its_true_cause(tmp_path, cables, message):
    rows = ", ".join('{{a="{}", b="{}"}}'.format(*cable.split()) for cable in cables.split(","))
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"cables = [{rows}]", "f.toml")


@pytest.mark.parametrize("way", SHEETS)
@pytest.mark.parametrize("text", [TOPO, NS3], ids=["htsim", "ns-3"])
def test_a_title_and_a_spreadsheets_separators_change_nothing(tmp_path, text, way):
    assert read(tmp_path, SHEETS[way](text)).cables == read(tmp_path, text).cables


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", [TOPO, NS3, CUSTOM], ids=["htsim", "ns-3", "toml"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, way):
    name = "f.toml" if text is CUSTOM else "f.txt"
    assert read(tmp_path, WAYS[way](text), name).cables == read(tmp_path, text, name).cables


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOPO.replace("Radix_Up 2", "Radix_Upp 2"), "line 7: .*did you mean 'Radix_Up'"),
        (TOPO.replace("Radix_Down 2", "Radix_Down 4"), "line 11: Radix_Down is 4, but 2 leaves a pod need 2"),
        (TOPO.replace("Podsize 6", "Podsize 5"), "line 1: Nodes 12 is not a multiple of Podsize"),
        (TOPO.replace("Downlink_speed_Gbps 75\n", ""), "line 9: tier 1 has no Downlink_speed_Gbps"),
        (TOPO[: TOPO.index("Tier 2")], "line 2: Tiers is 3, but the file describes 2"),
        (NS3.replace("6 2 5", "6 2 9"), "line 1: 9 links are announced, but the file has 5"),
        (NS3.replace("6 2 5", "9999999 2 5"), "line 1: .*the limit is 40,960"),
        (NS3.replace("0 3\n", "0\n", 1), "line 3: expected the ids of 2 different switches"),
        (NS3.replace("2 3 25", "2 6 25"), "line 6: .*at most 5"),
        (NS3.replace("2us", "2parsecs"), "line 4: '2parsecs' is not a time"),
        ("\n\n", "the file is empty"),
        ("\x7fELF\0\0", "not a text file"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"fabric.txt.*{message}"):
        read(tmp_path, text)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(InputError, match="over the limit of 256 MB"):
        read_text(tmp_path / "huge")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.tuples(damaged(TOPO) | damaged(NS3), st.just("f.txt")) | st.tuples(damaged(CUSTOM), st.just("f.toml"))
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, file):
    folder = tmp_path_factory.getbasetemp()
    try:
        assert read(folder, *file).host_count >= 2
    except InputError as error:
        assert error.path == folder / file[1]


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.rate_bps, "2.5 Gb/s", 2_500_000_000),
        (units.rate_bps, "1GBps", 8 * 10**9),
        (units.rate_bps, "1GBPS", 10**9),
        (units.rate_bps, 1e11, 10**11),
        (units.time_ps, "0.001ms", 10**6),
        (units.time_ps, "3\u00b5s", 3 * 10**6),
        (units.time_ps, 0, 0),
        (units.size_bytes, "2MB", 2_000_000),
        (units.size_bytes, "1.5kib", 1536),
        (units.size_bytes, "2e6", 2_000_000),
        (units.share, "0.5%", 0.005),
    ],
)
def test_a_quantity_has_its_exact_value(parse, text, value):
    assert parse(text) == value


def test_every_line_of_a_long_file_keeps_its_number():
    text = "".join(f"{line} # and a blank one\n\n" for line in range(1, 20_000, 2)) + "20001"
    assert list(rows(text)) == [(line, [str(line)]) for line in range(1, 20_002, 2)]
