import random
from collections import Counter

import networkx as nx
import pytest

from ttp_controller.routing.paths import PathFinder, flood_tree, pack, unpack
from ttp_topologies.load import load


def graph_of(cables):
    graph = nx.MultiDiGraph()
    for a, b, rate_bps in cables:
        graph.add_nodes_from([a, b])
        ports = graph.out_degree(a) + 1, graph.out_degree(b) + 1
        graph.add_edge(a, b, ports[0], rate_bps=rate_bps, peer_port=ports[1])
        graph.add_edge(b, a, ports[1], rate_bps=rate_bps, peer_port=ports[0])
    return graph


def fabric_of(spec):
    topology = load(spec)
    graph = nx.MultiDiGraph()
    for switch in topology.switches:
        for number, port in topology.ports[switch].items():
            if port.peer in topology.switches:
                graph.add_edge(switch, port.peer, number, rate_bps=1, peer_port=port.peer_port)
    return graph, sorted({topology.ports[host][1].peer for host in topology.hosts})


def routes_of(paths):
    return [unpack(route | paths.shared) for route in paths.routes]


def random_graph(seed):
    chance = random.Random(seed)
    return graph_of((*map(str, chance.sample(range(9), 2)), 1) for _ in range(chance.randrange(5, 22)))


@pytest.mark.parametrize("seed", range(30))
def test_a_list_holds_exactly_the_shortest_paths_of_any_graph(seed):
    graph = random_graph(seed)
    finder = PathFinder(graph, 256, weighted=False)
    for destination in graph:
        lists = finder.lists_to(destination, graph)
        for source in set(graph) - {destination}:
            walks = list(nx.all_simple_edge_paths(graph, source, destination, cutoff=6))
            shortest = [w for w in walks if len(w) == min(map(len, walks))]
            expected = sorted(tuple(port for _, _, port in walk) for walk in shortest)
            assert (sorted(routes_of(lists[source])) if source in lists else []) == expected


def test_a_leaf_of_a_fat_tree_needs_two_lists_whose_neighbours_leave_by_different_uplinks():
    graph, leaves = fabric_of("fat-tree:k=8")
    finder = PathFinder(graph, 256, weighted=False)
    lists = [finder.lists_to(leaf, leaves)[leaves[0]] for leaf in leaves[1:]]
    assert sorted(map(len, {paths.routes for paths in lists})) == [4, 16]
    for paths in lists:
        uplinks = [route[0] for route in routes_of(paths)]
        assert uplinks == [5, 6, 7, 8] * (len(uplinks) // 4)
        assert paths.uplinks == 4


def test_weighted_lists_repeat_a_path_by_the_rate_of_its_slowest_cable():
    graph = graph_of([("a", "x", 400), ("a", "y", 400), ("x", "b", 100), ("y", "b", 300)])
    assert Counter(routes_of(PathFinder(graph, 256, True).lists_to("b", "a")["a"])) == {(1, 2): 1, (2, 2): 3}
    assert Counter(routes_of(PathFinder(graph, 256, False).lists_to("b", "a")["a"])) == {(1, 2): 1, (2, 2): 1}


@pytest.mark.parametrize("seed", range(30))
def test_floods_reach_every_switch_with_no_loop(seed):
    graph = random_graph(seed)
    ends = flood_tree(graph, graph)
    tree = nx.MultiGraph([(a, b) for a, b, port in graph.edges(keys=True) if (a, port) in ends and a < b])
    assert nx.is_forest(tree)
    assert len(ends) == 2 * tree.number_of_edges()
    assert sorted(map(sorted, nx.connected_components(tree))) == sorted(
        map(sorted, nx.weakly_connected_components(graph))
    )


def test_the_first_port_of_a_route_is_its_low_byte():
    assert pack((3, 4, 1)) == 0x010403
    assert unpack(0x010403) == (3, 4, 1)
