"""Topologies from spec strings and TOML."""

from collections import Counter
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from ttp_input.errors import InputError
from ttp_topologies.cuts import nested_cuts
from ttp_topologies.distances import Distances
from ttp_topologies.graph import host_ip, host_mac
from ttp_topologies.load import load

SHIPPED = sorted((Path(__file__).parents[2] / "topologies").glob("*.toml"))


def graph_of(topology):
    return nx.MultiGraph([(cable.a, cable.b) for cable in topology.cables])


def toml(tmp_path, text):
    (tmp_path / "t.toml").write_text(text)
    return load(tmp_path / "t.toml")


@pytest.mark.parametrize("k", [2, 4, 6, 8])
def test_a_fat_tree_has_k_ports_on_every_switch_and_all_its_paths(k):
    topology = load(f"fat-tree:k={k}")
    assert (topology.host_count, len(topology.switches)) == (k**3 // 4, 5 * k**2 // 4)
    assert all(sorted(topology.ports[switch]) == list(range(1, k + 1)) for switch in topology.switches)
    assert len(list(nx.all_shortest_paths(graph_of(topology), "h0", topology.hosts[-1]))) == k**2 // 4


def test_hosts_are_in_leaf_order_on_the_lowest_ports():
    topology = load("leaf-spine:leaves=3,spines=2,hosts=4")
    ends = [(topology.ports[host][1].peer, topology.ports[host][1].peer_port) for host in topology.hosts]
    assert ends == [(f"leaf{leaf}", port) for leaf in range(3) for port in (1, 2, 3, 4)]


def test_a_hosts_addresses_follow_from_its_number():
    assert (host_mac(0), host_ip(0), host_ip(299)) == (0x98ED5C000001, "10.0.0.1", "10.0.1.44")


def test_a_spec_sets_the_cables_in_any_letter_case():
    topology = load("Fat_Tree: K=4, Rate=25Gbps, fabric-rate=100g, delay=0.5US, buffer=64, loss=1%")
    assert Counter(cable.rate_bps for cable in topology.cables) == {25 * 10**9: 16, 10**11: 32}
    assert {(c.delay_ns, c.buffer_frames, c.loss) for c in topology.cables} == {(500, 64, 0.01)}


@pytest.mark.parametrize("seed", range(10))
def test_missing_cables_follow_the_seed_and_never_split_the_fabric(seed):
    topology = load("fat-tree:k=4,missing=40%", seed)
    assert len(topology.fabric_cables) == 32 - 13
    assert nx.is_connected(graph_of(topology))
    assert topology.cables == load(f"fat-tree:k=4,missing=0.4,seed={seed}", 99).cables
    assert topology.cables != load("fat-tree:k=4,missing=40%", seed + 1).cables


def test_planes_share_hosts_and_nothing_else():
    topology = load("leaf-spine:leaves=2,spines=2,hosts=2,planes=2")
    planes = list(nx.connected_components(graph_of(topology).subgraph(topology.switches)))
    assert len(planes) == 2
    assert all({topology.ports[h][port].peer for h in topology.hosts} <= planes[port - 1] for port in (1, 2))


def test_scaling_keeps_the_ratios_of_rates():
    slow = load("leaf-spine:fabric_rate=400G").scaled(2_000_000, 0, 32)
    assert {(c.rate_bps, c.delay_ns, c.buffer_frames) for c in slow.cables} == {(2e6, 0, 32), (8e6, 0, 32)}


def test_cuts_run_from_hosts_through_leaves_to_pods():
    levels = nested_cuts(load("fat-tree:k=4,hosts=4"))
    assert [(len(c.capacity_bps), c.capacity_bps[0]) for c in levels] == [(32, 1e11), (8, 2e11), (4, 4e11)]


@pytest.mark.parametrize("spec", ["fat-tree:k=4,missing=30%", "leaf-spine:leaves=5,spines=3,missing=40%"])
def test_distances_agree_with_a_search_of_the_graph(spec):
    topology = load(spec)
    hops = dict(nx.all_pairs_shortest_path_length(graph_of(topology)))
    src, dst = np.array([(a, b) for a, b in product(range(topology.host_count), repeat=2) if a != b]).T
    expected = np.array([hops[f"h{a}"][f"h{b}"] for a, b in zip(src, dst, strict=True)])
    delay_s, s_per_bit = Distances(topology).between(src, dst)
    np.testing.assert_allclose(delay_s, expected * 1e-6)
    np.testing.assert_allclose(s_per_bit, expected / 1e11)


def test_a_cable_is_found_by_its_ends_and_by_a_port_where_there_are_several():
    topology = load("leaf-spine:leaves=2,spines=1,hosts=1,bundle=2")
    assert topology.cables[topology.cable_named("spine0-leaf1:3")].name == "leaf1:3-spine0:4"
    with pytest.raises(InputError, match="several cables"):
        topology.cable_named("leaf1-spine0")
    with pytest.raises(InputError, match="no cable joins"):
        topology.cable_named("leaf0-leaf1")


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_every_shipped_file_is_a_connected_fabric(path):
    assert nx.is_connected(graph_of(load(path)))


def test_a_custom_file_joins_every_pair_and_each_entry_may_differ(tmp_path):
    topology = toml(
        tmp_path,
        """rate = "10G"
        cables = [
            { a = "top", b = ["left", "right"], rate = "40G", count = 2 },
            { a = "right", b = "h2-h3" },
            { a = "h0-1", b = "left" },
        ]""",
    )
    assert [port.peer for port in topology.ports["right"].values()] == ["h2", "h3", "top", "top"]
    assert Counter(cable.rate_bps for cable in topology.cables) == {10**10: 4, 4 * 10**10: 4}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("fat-tree:k=5", "must be even"),
        ("fat-tree:k=1000", "250,000,000 hosts; the limit is 40,960"),
        ("fat-tree:k=four", "whole number"),
        ("fat-tree:k=4,k=6", "given twice"),
        ("fat-tree:8", "key=value"),
        ("fattree:k=4", "did you mean 'fat-tree'"),
        ("leaf-spine:leafs=4", "did you mean 'leaves'"),
        ("leaf-spine:hosts=200,spines=60", "260 ports; the limit is 254"),
        ("leaf-spine:leaves=1,hosts=1", "at least 2 hosts"),
        ("fat-tree:rate=100", "write 100G"),
        ("fat-tree:delay=5", "with its unit"),
        ("fat-tree:missing=90%", "falls apart"),
        ("absent.topo", "absent.topo: cannot read it"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(spec, message):
    with pytest.raises(InputError, match=message):
        load(spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "fat-tree"\n\n# rat\nrat = "1G"', "t.toml, line 4: unknown key 'rat'; did you mean 'rate'"),
        ('kind = "fat-tree"\nk = 3', "line 2: k: .*even"),
        ('kind = "fat-tree"\nk = ', "line 2: not valid TOML"),
        ('version = 2\nkind = "fat-tree"', "line 1: .*version 1, not 2"),
        ('cables = [\n{ a = "h0-1", b = "s" },\n{ a = "h2", b = "s", dela = 1 },\n]', "line 3: .*'delay'"),
        ('[[cables]]\na = "h0"\nb = "s"\n[[cables]]\na = "h1"', "line 4: 'b' is missing"),
        ('cables = [{ a = "h0", b = "h1" }]', "must join a switch"),
        ('cables = [{ a = "h0 h2", b = "s" }]', "h1 has no cable"),
        ('cables = [{ a = "h0", b = "s" }, { a = "h1", b = "t" }]', "no path joins h0 and h1"),
        ('cables = [{ a = "h0-h1", b = "s", count = 9 }]', "9 ports; the limit is 8"),
        ('cables = [{ a = "h0-h1", b = "s;reboot" }]', "not a node's name"),
        ('cables = [{ a = "a0-a8000", b = "b0-b8000" }]', "the limit is 131,072"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        toml(tmp_path, text)
