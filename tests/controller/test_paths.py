import random
from collections import Counter

import networkx as nx
import pytest

from ttp_controller.routing.paths import PathFinder, flood_tree, pack, unpack
from ttp_controller.routing.twins import TwinFinder
from ttp_controller.view.cabling import Cable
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


def cables_of(graph):
    def cable(switch, peer, port, data):
        name = min((switch, port), (peer, data["peer_port"]))
        return Cable(port, peer, data["rate_bps"], name, data["peer_port"])

    return {switch: [cable(*edge) for edge in graph.edges(switch, keys=True, data=True)] for switch in graph}


def routes_of(paths):
    return [unpack(route | paths.shared) for route in paths.routes]


def random_graph(seed):
    chance = random.Random(seed)
    return graph_of((*map(str, chance.sample(range(9), 2)), 1) for _ in range(chance.randrange(5, 22)))


@pytest.mark.parametrize("seed", range(30))
def test_a_list_holds_exactly_the_shortest_paths_of_any_graph(seed):
    graph = random_graph(seed)
    finder = PathFinder(cables_of(graph), graph, 256, weighted=False)
    for destination in graph:
        lists = finder.lists_to(destination, graph)
        for source in set(graph) - {destination}:
            walks = list(nx.all_simple_edge_paths(graph, source, destination, cutoff=6))
            shortest = [w for w in walks if len(w) == min(map(len, walks))]
            expected = sorted(tuple(port for _, _, port in walk) for walk in shortest)
            assert (sorted(routes_of(lists[source])) if source in lists else []) == expected


def test_a_leaf_of_a_fat_tree_needs_two_lists_whose_neighbours_leave_by_different_uplinks():
    graph, leaves = fabric_of("fat-tree:k=8")
    finder = PathFinder(cables_of(graph), graph, 256, weighted=False)
    lists = [finder.lists_to(leaf, leaves)[leaves[0]] for leaf in leaves[1:]]
    assert sorted(map(len, {paths.routes for paths in lists})) == [4, 16]
    for paths in lists:
        uplinks = [route[0] for route in routes_of(paths)]
        assert uplinks == [5, 6, 7, 8] * (len(uplinks) // 4)
        assert paths.uplinks == 4


def test_weighted_lists_repeat_a_path_by_the_rate_of_its_slowest_cable():
    graph = graph_of([("a", "x", 400), ("a", "y", 400), ("x", "b", 100), ("y", "b", 300)])
    assert Counter(routes_of(PathFinder(cables_of(graph), graph, 256, True).lists_to("b", "a")["a"])) == {
        (1, 2): 1,
        (2, 2): 3,
    }
    assert Counter(routes_of(PathFinder(cables_of(graph), graph, 256, False).lists_to("b", "a")["a"])) == {
        (1, 2): 1,
        (2, 2): 1,
    }


def twin_lists(spec, room):
    graph, leaves = fabric_of(spec)
    node_of = {leaf: node for node, leaf in enumerate(leaves)}
    return graph, node_of, TwinFinder([cables_of(graph)], node_of, weighted=True).lists(room)


@pytest.mark.parametrize(
    "spec",
    [
        "fat-tree:k=6",
        "fat-tree:k=4,missing=10%",
        "fat-tree:k=8,missing=3%",
        "fat-tree:k=6,missing=25%",
        "leaf-spine:leaves=6,spines=1,hosts=1",
        "leaf-spine:leaves=9,spines=3,hosts=1,missing=15%",
    ],
)
def test_twins_get_just_the_lists_that_each_would_find_alone(spec):
    graph, node_of, lists = twin_lists(spec, 10**6)
    finder = PathFinder(cables_of(graph), node_of, 1024, weighted=True)
    for destination, node in node_of.items():
        alone = finder.lists_to(destination, node_of)
        assert {
            leaf: own[node] for leaf, own in lists.items() if node in own and leaf != destination
        } == alone


def test_a_pod_shares_its_lists_and_they_hold_every_path_however_many_leaves_there_are():
    _, node_of, lists = twin_lists("fat-tree:k=8", room=20)
    assert len({id(own) for own in lists.values()}) == 8
    assert len(lists["leaf0"][node_of["leaf31"]].routes) == 16


def test_lists_that_are_cut_short_cross_all_cores_between_them():
    graph, _, lists = twin_lists("fat-tree:k=8,missing=5%", room=4 * 32)
    cores = set()
    for leaf, own in lists.items():
        for route in (route for paths in own.values() for route in routes_of(paths)):
            switch = leaf
            for port in route[:2]:
                switch = next(peer for _, peer, key in graph.edges(switch, keys=True) if key == port)
            cores.add(switch)
        assert all(len(paths.routes) <= 4 for paths in own.values())
    assert len({core for core in cores if core.startswith("core")}) == 16


@pytest.mark.parametrize("seed", range(30))
def test_floods_reach_every_switch_with_no_loop(seed):
    graph = random_graph(seed)
    ends = flood_tree(cables_of(graph), cables_of(graph))
    tree = nx.MultiGraph([(a, b) for a, b, port in graph.edges(keys=True) if (a, port) in ends and a < b])
    assert nx.is_forest(tree)
    assert len(ends) == 2 * tree.number_of_edges()
    assert sorted(map(sorted, nx.connected_components(tree))) == sorted(
        map(sorted, nx.weakly_connected_components(graph))
    )


def test_the_first_port_of_a_route_is_its_low_byte():
    assert pack((3, 4, 1)) == 0x010403
    assert unpack(0x010403) == (3, 4, 1)
