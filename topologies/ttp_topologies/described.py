"""Topologies from named values: a spec string's, or a TOML file's."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ttp_input import units
from ttp_input.errors import InputError, shown
from ttp_input.table import Parser, Table, choice, count
from ttp_topologies.clos import DEFAULT, Clos, fat_tree_shape, rail_shape, without_cables
from ttp_topologies.graph import (
    MAX_BUFFER_FRAMES,
    MAX_HOST_PORTS,
    MAX_HOSTS,
    MAX_PORT,
    MAX_SEED,
    SCALE_UP,
    Medium,
    Topology,
)
from ttp_topologies.wiring import Join, check_size, wire

_MEDIUM: dict[str, tuple[str, Parser]] = {
    "rate": ("rate_bps", units.rate_bps),
    "delay": ("delay_ns", units.delay_ns),
    "loss": ("loss", units.share),
    "buffer": ("buffer_frames", count(1, MAX_BUFFER_FRAMES)),
}
_CLOS: dict[str, Parser] = {
    "fabric_rate": units.rate_bps,
    "planes": count(1, MAX_HOST_PORTS),
    "ports": count(1, MAX_HOST_PORTS),
    "gpus": count(1, MAX_HOSTS),
    "scale_up_rate": units.rate_bps,
    "scale_up_delay": units.delay_ns,
    "missing": units.share,
    "seed": count(0, MAX_SEED),
}
_SHAPES: dict[str, dict[str, Parser]] = {
    "fat-tree": {"k": count(2), "hosts": count(1, MAX_PORT)},
    "leaf-spine": {"leaves": count(), "spines": count(), "hosts": count(1, MAX_PORT), "bundle": count()},
    "rail": {"servers": count(), "spines": count(), "hosts": count(1, MAX_PORT), "bundle": count()},
}
#: On rails, unless the user says otherwise.
GPUS_A_SERVER, _MOST_SERVERS_A_LEAF = 8, 32
KINDS = (*_SHAPES, "custom")
_parse_kind: Callable[[object], str] = choice("topology", *KINDS)


def describe(table: Table, name: str, seed: int) -> Topology:
    """`seed` picks the missing cables, unless the table has a seed of its own."""
    kind = table.get("kind", _parse_kind, "custom")
    if kind == "custom":
        table.allow(["version", "kind", "cables", *_MEDIUM])
        table.require("cables")
        return _custom(table, name)
    table.allow(["version", "kind", *_SHAPES[kind], *_MEDIUM, *_CLOS])
    values, medium = table.read(_SHAPES[kind] | _CLOS), _medium(table, DEFAULT)
    fabric = replace(medium, rate_bps=values.get("fabric_rate", medium.rate_bps))
    if kind == "rail":
        values.setdefault("gpus", GPUS_A_SERVER)
    copies = {key: values.get(key, 1) for key in ("planes", "ports")}
    with table.blamed("k" if "k" in table else None):
        topology = replace(_shape(kind, values), media=(medium, fabric, fabric), **copies).build(name)
    with table.blamed("gpus"):
        topology = _with_servers(topology, values)
    with table.blamed("missing"):
        return without_cables(topology, values.get("missing", 0), values.get("seed", seed))


def _shape(kind: str, values: dict[str, Any]) -> Clos:
    if kind == "fat-tree":
        shape = fat_tree_shape(values.get("k", 4))
        return replace(shape, hosts=values.get("hosts", shape.hosts))
    bundles = values.get("bundle", 1), 1
    if kind == "rail":
        servers = values.get("servers", 4)
        hosts = values.get("hosts", min(servers, _MOST_SERVERS_A_LEAF))
        spines = values.get("spines", -(-hosts // bundles[0]))
        return replace(rail_shape(servers, values["gpus"], hosts, spines), bundles=bundles)
    sizes = {key: values.get(key, 4) for key in ("leaves", "spines", "hosts")}
    return Clos(pods=1, **sizes, bundles=bundles)


def _with_servers(topology: Topology, values: dict[str, Any]) -> Topology:
    gpus, hosts = values.get("gpus", 1), topology.host_count
    if hosts % gpus:
        raise InputError(f"{hosts} hosts don't make whole servers of {gpus}")
    if gpus == 1:
        return topology
    rate_bps = values.get("scale_up_rate", SCALE_UP.rate_bps)
    servers = tuple(tuple(range(first, first + gpus)) for first in range(0, hosts, gpus))
    scale_up = Medium(rate_bps, values.get("scale_up_delay", SCALE_UP.delay_ns))
    return replace(topology, servers=servers, scale_up=scale_up)


def _medium(table: Table, default: Medium) -> Medium:
    values = table.read({key: parser for key, (_, parser) in _MEDIUM.items()})
    return replace(default, **{_MEDIUM[key][0]: value for key, value in values.items()})


def _custom(table: Table, name: str) -> Topology:
    default = _medium(table, DEFAULT)
    joins: list[Join] = []
    for cable in table.tables("cables"):
        cable.allow(["a", "b", "count", *_MEDIUM])
        cable.require("a", "b")
        these, those = cable.get("a", _nodes), cable.get("b", _nodes)
        medium, copies = _medium(cable, default), cable.get("count", count(1, MAX_PORT), 1)
        with cable.blamed():
            check_size(cables=len(joins) + len(these) * len(those) * copies)
            joins += [_join(a, b, medium) for a in these for b in those for _ in range(copies)]
    nodes = dict.fromkeys(node for join in joins for node in (join.a, join.b))
    hosts = {node: int(node[1:]) for node in nodes if _is_host(node)}
    joins.sort(key=lambda join: hosts.get(join.a, hosts.get(join.b, MAX_HOSTS)))
    with table.blamed():
        return wire(name, max(hosts.values(), default=-1) + 1, [n for n in nodes if n not in hosts], joins)


def _is_host(node: str) -> bool:
    return re.fullmatch(r"h(0|[1-9]\d*)", node) is not None


def _join(a: str, b: str, medium: Medium) -> Join:
    if a == b or (_is_host(a) and _is_host(b)):
        raise InputError(f"a cable must join a switch to another node, not {a} to {b}")
    return Join(a, b, medium)


def _nodes(value: object) -> list[str]:
    names = expand_names(value)
    for name in names:
        # A switch's name goes into those of its interfaces, which Linux keeps short.
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,8}", name):
            raise InputError(f"{shown(name)} is not a node's name: a letter, then up to 8 letters or digits")
    return names


def expand_names(value: object) -> list[str]:
    """Names from a list or from text. `h0-h3` or `h0-3` stands for four; `+` or a space separates."""
    parts = value if isinstance(value, list | tuple) else [value]
    names: list[str] = []
    for word in (word for part in parts for word in re.findall(r"[^\s+,]+", str(part).lower())):
        if span := re.fullmatch(r"([a-z_]+)(\d{1,9})-\1?(\d{1,9})", word, re.ASCII):
            if not 0 <= int(span[3]) - int(span[2]) < MAX_HOSTS - len(names):
                raise InputError(f"the range {shown(word)} runs backwards, or past {MAX_HOSTS:,} names")
            names += [f"{span[1]}{number}" for number in range(int(span[2]), int(span[3]) + 1)]
        else:
            names.append(word)
    if not names:
        raise InputError("no name is given")
    return names
