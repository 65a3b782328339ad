"""Scenarios drawn from the envelope: the fabrics and traffic on which ttpfabric's promises must hold."""

import math
import random
from typing import Any, NamedTuple

import networkx as nx

from ttp_input.errors import InputError
from ttp_input.table import Table
from ttp_lab.scenario.model import Scenario
from ttp_lab.scenario.prepare import Description, prepare_described
from ttp_topologies.described import describe
from ttp_topologies.distances import Distances
from ttp_topologies.graph import MAX_BUFFER_FRAMES, Topology
from ttpoe.wire import FULL_FRAME_BITS

RATES_BPS = [gbps * 10**9 for gbps in (25, 50, 100, 200, 400, 800)]
#: What one step may send, which keeps a draw to about a second. A larger flow has fewer beside it.
STEP_BYTES = 64_000_000
LIVE_STEP_BYTES = 2_000_000
MOST_HOSTS = 192
PAUSES = ["0s", "10us", "1ms", "20ms", "20ms", "1s"]

Values = dict[str, Any]


class Draw(NamedTuple):
    #: "none", "random" (up to six of any kind, or lossy cables) or "cut" (one cable, for good).
    faults: str
    #: As a scenario file would give them.
    values: Values
    scenario: Scenario


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _wide(rng: random.Random, leaves: int) -> int:
    return min(log_uniform(rng, 2, 64), MOST_HOSTS // leaves)


def _uplinks(rng: random.Random, hosts: int) -> int:
    return max(2, min(32, round(hosts / rng.choice([1, 1, 2, 3, 4]))))


def _leaf_spine(rng: random.Random, is_rails: bool) -> tuple[list[str], list[tuple[str, str]]]:
    leaves = rng.choice([2, 2, 3, 4, 8])
    hosts = _wide(rng, leaves)
    homes = [f"leaf{host % leaves if is_rails else host // hosts}" for host in range(leaves * hosts)]
    spines = range(_uplinks(rng, hosts))
    return homes, [(f"leaf{leaf}", f"spine{spine}") for leaf in range(leaves) for spine in spines]


def _irregular(rng: random.Random) -> tuple[list[str], list[tuple[str, str]]]:
    count = rng.randint(5, 14)
    graph = nx.connected_watts_strogatz_graph(count, 4, 0.7, seed=rng.getrandbits(32))
    homes = [f"s{switch}" for switch in graph for _ in range(rng.randint(2, 6))]
    return homes, [(f"s{a}", f"s{b}") for a, b in graph.edges]


def _topology(rng: random.Random, is_live: bool, is_lossy: bool) -> Values:
    rate_bps = log_uniform(rng, 3, 2000) * FULL_FRAME_BITS if is_live else rng.choice(RATES_BPS)
    # A live cable's delay is the time that a switch takes, which is what limits its rate too.
    live_ns = min(round(rng.uniform(0.01, 0.1) * FULL_FRAME_BITS / rate_bps * 1e9), 10**7)
    delay_ns = live_ns if is_live else log_uniform(rng, 100, 100_000)
    values: Values = {"rate": f"{rate_bps}bps", "delay": f"{delay_ns}ns"}
    if is_lossy:
        values["loss"] = rng.choice([0.0001, 0.001])
    shape = rng.choice(["fat-tree", "fat-tree", "leaf-spine", "listed", "listed", "rails", "irregular"])
    if shape in ("fat-tree", "leaf-spine"):
        if shape == "fat-tree":
            k = rng.choice([4, 4, 6])
            values |= {"k": k, "hosts": k // 2 * rng.choice([1, 1, 2, 3])}
        else:
            leaves = rng.choice([2, 3, 4])
            hosts = _wide(rng, leaves)
            values |= {"leaves": leaves, "hosts": hosts, "spines": _uplinks(rng, hosts)}
        if not is_live and rng.random() < 0.3:
            values["fabric_rate"] = f"{rng.choice(RATES_BPS)}bps"
        return values | {
            "kind": shape,
            "planes": rng.choice([1] * 5 + [2]),
            "missing": rng.choice([0, 0, 0.1]),
        }

    homes, pairs = _irregular(rng) if shape == "irregular" else _leaf_spine(rng, shape == "rails")
    cables = [{"a": a, "b": b} for a, b in pairs]
    hosts_cables = [{"a": f"h{host}", "b": home} for host, home in enumerate(homes)]
    if not is_live and rng.random() < 0.5:
        for cable in rng.sample(cables, rng.randint(1, len(cables) // 2)):
            cable["delay"] = f"{log_uniform(rng, 100, 100_000)}ns"
    if not is_live and rng.random() < 0.5:
        every = cables + hosts_cables
        for cable in rng.sample(every, rng.randint(1, len(every) // 2)):
            cable["rate"] = f"{rng.choice(RATES_BPS)}bps"
    return values | {"cables": hosts_cables + cables}


def _buffer_frames(rng: random.Random, topology: Topology) -> int:
    fastest_bps = max(cable.rate_bps for cable in topology.cables)
    frames = Distances(topology).longest_round_trip_s * fastest_bps / FULL_FRAME_BITS
    return min(log_uniform(rng, frames / 2, frames * 10), MAX_BUFFER_FRAMES)


def _workload(rng: random.Random, topology: Topology, step_bytes: int) -> Values:
    """With as many hosts as its size leaves room for."""
    kind = rng.choice(["permutation", "permutation", "alltoall", "allreduce", "incast", "poisson"])
    size = log_uniform(rng, 4000, step_bytes)
    flows = max(2, step_bytes // size)
    ranks = {"alltoall": math.isqrt(flows), "allreduce": flows // 2}.get(kind, flows)
    ranks = max(2, min(ranks, topology.host_count, 48 if kind == "alltoall" else MOST_HOSTS))
    hosts = rng.sample(topology.hosts, ranks) if rng.random() < 0.7 else topology.hosts[-ranks:]
    if kind == "incast":
        return {"kind": kind, "size": size, "fan_in": min(ranks, topology.host_count // 2), "bystanders": 0}
    values: Values = {"kind": kind, "hosts": list(hosts)}
    if kind == "poisson":
        return values | {"sizes": str(size), "flows": min(flows, 500), "load": rng.uniform(0.1, 0.8)}
    if kind == "allreduce":
        values |= {"algorithm": rng.choice(["ring", "halving-doubling"]), "shuffle": rng.random() < 0.5}
    return values | {"size": size}


def _traffic(rng: random.Random, topology: Topology, step_bytes: int) -> Values:
    jobs = rng.choice([1, 1, 2, 3])
    workloads = [_workload(rng, topology, step_bytes // jobs) for _ in range(jobs)]
    has_vcs = rng.random() < 0.5
    for workload in workloads[1:]:
        start_s = rng.uniform(0, 8 * step_bytes / topology.host_rate_bps / topology.host_count)
        workload |= {"start": f"{start_s:.9f}s", "vc": rng.randrange(3) if has_vcs else 2}
    return {"workloads": workloads, "steps": rng.choice([1, 2, 2, 3]), "pause": rng.choice(PAUSES)}


def _cut(rng: random.Random, topology: Topology, step_bytes: int) -> Values:
    """One long flow, so that its stall is the failover's and no queue's, after others have taken slots."""
    leaf = {host: topology.ports[host][1].peer for host in topology.hosts}
    src = rng.choice(topology.hosts)
    dst = rng.choice([host for host in topology.hosts if leaf[host] != leaf[src]])
    others = [host for host in topology.hosts if leaf[host] in (leaf[src], leaf[dst])]
    flows = [
        {"name": f"{a}_{b}", "src": a, "dst": b, "size": 100}
        for b in (src, dst)
        for a in others
        if leaf[a] != leaf[b] and {a, b} != {src, dst}
    ]
    flows.append({"src": src, "dst": dst, "size": step_bytes // 4})
    faults = [{"kind": "cable_down", "cable": "busiest", "at": f"{rng.randint(45, 80)}%"}]
    if rng.random() < 0.5:
        faults.append({"kind": "controller_kill", "at": "0s"})
    return {"flows": flows, "faults": faults}


def _attempt(rng: random.Random, faults: str, lanes: int | str) -> Draw:
    seed, is_live = rng.getrandbits(31), rng.random() < 0.15
    is_lossy = faults == "random" and rng.random() < 0.2
    values: Values = {"seed": seed, "lanes": lanes, "topology": _topology(rng, is_live, is_lossy)}
    topology = describe(Table(values["topology"]), "a draw", seed)
    step_bytes = LIVE_STEP_BYTES if is_live else STEP_BYTES
    if is_live:
        values |= {"buffer": 64, "counting": rng.choice(["wire", "packets"])}
    elif rng.random() < 0.6:
        values["buffer"] = _buffer_frames(rng, topology)
    if faults == "cut":
        values |= _cut(rng, topology, step_bytes)
    else:
        values |= _traffic(rng, topology, step_bytes) | {"declare": rng.random() < 0.15}
        values |= {"cc": rng.choice(["ecn"] * 6 + ["hpcc", "dcqcn"]), "trimming": rng.random() < 0.1}
        values["random_faults"] = rng.randint(1, 6) if faults == "random" else 0
    return Draw(faults, values, prepare_described(Description("a draw", "a draw", Table(values)), {}))


def changed(drawn: Draw, settings: Values) -> Draw:
    """With other settings, such as a flow control. Those need cables that count bytes."""
    values = (
        drawn.values | {"counting": "wire"} | ({"cc": "ecn"} if "receiver" in settings else {}) | settings
    )
    return Draw(drawn.faults, values, prepare_described(Description("a draw", "a draw", Table(values)), {}))


def draw(number: int) -> Draw:
    """A third have faults, and half have one lane. A draw that no command would take is made again."""
    rng = random.Random(number)
    faults = {0: "random", 3: "cut"}.get(number % 6, "none")
    while True:
        try:
            return _attempt(rng, faults, 1 if number // 6 % 2 else "auto")
        except InputError:
            continue
