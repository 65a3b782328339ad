"""The topology files of ns-3's RDMA simulators: counts, the switches' ids, then the cables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from ttp_input import units
from ttp_input.errors import InputError, located
from ttp_input.text import Row, rows
from ttp_topologies.graph import Medium, Topology, host_name
from ttp_topologies.wiring import Join, check_size, wire

_Cable = tuple[int, int, Medium]


def read_ns3_topology(path: Path, text: str) -> Topology:
    lines = rows(text)
    line, words = next(lines)
    with located(path, line):
        nodes, switch_count, cable_count, nvswitch_count = _counts(words)
        check_size(nodes - switch_count, switch_count, cable_count)
    listed = _switches(path, lines, switch_count, nodes)
    switches = set(listed)
    cables = [_cable(path, row, nodes, switches) for row in islice(lines, cable_count)]
    if len(cables) < cable_count:
        raise InputError(f"{cable_count} links are announced, but the file has {len(cables)}", path, line)

    leaf_of = {a: b for pair in reversed(cables) for a, b in (pair[:2], pair[1::-1]) if a not in switches}
    hosts = sorted(leaf_of, key=lambda host: (leaf_of[host], host))
    wired = partial(_wired, path, sorted(switches), listed[:nvswitch_count], cables)
    topology = wired(hosts)
    if topology.servers:
        first_ids = {
            host: min(hosts[each] for each in server) for server in topology.servers for host in server
        }
        hosts = [
            node for _, node in sorted((first_ids.get(host, node), node) for host, node in enumerate(hosts))
        ]
        topology = wired(hosts)
    notes = past_the_count(lines, cable_count, "links")
    if unused := nodes - len(switches) - len(hosts):
        notes.append(f"{unused} nodes have no link and are left out")
    if moved := [(node, host_name(index)) for index, node in enumerate(hosts) if index != node]:
        order = "server" if topology.servers else "leaf"
        notes.append("hosts are named from h0 in {} order, so node {} is {}".format(order, *moved[0]))
    if len(topology.planes) > 1:
        notes.append(f"each host has a port in {len(topology.planes)} separate fabrics, which become planes")
    own_notes = tuple(f"{path.name}: {note}" for note in notes)
    return replace(topology, file_ids=tuple(hosts), notes=own_notes + topology.notes)


def _wired(
    path: Path, switches: list[int], nvswitches: list[int], cables: list[_Cable], hosts: list[int]
) -> Topology:
    position = {node: index for index, node in enumerate(hosts)}
    names = {node: f"s{node}" for node in switches} | {node: host_name(n) for node, n in position.items()}
    cables = sorted(cables, key=lambda cable: position.get(cable[0], position.get(cable[1], len(hosts))))
    joins = [Join(names[a], names[b], medium) for a, b, medium in cables]
    with located(path):
        return wire(
            path.name, len(hosts), [names[n] for n in switches], joins, {names[n] for n in nvswitches}
        )


def _counts(words: list[str]) -> tuple[int, int, int, int]:
    """Of nodes, switches, links and NVSwitches. Each simulator puts them in places of its own."""
    match words:
        case [nodes, switches, links]:  # HPCC, ConWeave
            kinds = [switches]
        case [nodes, _, nvswitches, switches, links, gpu, *_] if gpu[0].isalpha():  # SimAI
            kinds = [nvswitches, switches]
        case [nodes, switches, _, links] | [nodes, switches, _, links, _, _]:  # PowerTCP, Reverie
            kinds = [switches]
        case _:
            raise InputError(
                "an ns-3 topology starts with `nodes switches links`, with `nodes switches tors links` and "
                "perhaps two rates, or with `nodes gpus_per_server nvswitches switches links gpu_type`"
            )
    node_count = units.whole(nodes, "the count of nodes", least=1)
    switch_count = sum(units.whole(word, "the count of switches") for word in kinds)
    return (
        node_count,
        units.whole(switch_count, "the count of switches", least=1, most=node_count),
        units.whole(links, "the count of links", least=1),
        int(kinds[0]) if len(kinds) > 1 else 0,
    )


def past_the_count(rest: Iterator[Row], count: int, what: str) -> list[str]:
    """These formats end where their count says, and files keep old rows and prose after that."""
    return [f"the count is {count} {what}, so line {row.line} and on are not read" for row in islice(rest, 1)]


def _switches(path: Path, lines: Iterator[Row], count: int, nodes: int) -> list[int]:
    switches: dict[int, None] = {}
    for line, words in lines:
        with located(path, line):
            ids = {
                units.whole(word, "a switch's id", most=nodes - 1): None for word in words if word.isdigit()
            }
            if len(switches | ids) != len(switches) + len(words) or len(switches) + len(words) > count:
                raise InputError(f"expected the ids of {count} different switches")
        switches |= ids
        if len(switches) == count:
            return list(switches)
    raise InputError(f"the file ends before the ids of its {count} switches do", path)


def _cable(path: Path, row: Row, nodes: int, switches: set[int]) -> _Cable:
    with located(path, row.line):
        if len(row.words) != 5:
            raise InputError("a link is five fields: node, node, rate, delay and loss")
        a, b = (units.whole(word, "a node's id", most=nodes - 1) for word in row.words[:2])
        if a == b or not {a, b} & switches:
            raise InputError(f"a link must join a switch to another node, not {a} to {b}")
        rate, delay, loss = row.words[2:]
        return a, b, Medium(units.rate_bps(rate), units.delay_ns(delay), units.share(loss))
