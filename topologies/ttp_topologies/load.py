"""A topology from whatever a user names: a spec string, or a file of any format that we read."""

import os
from dataclasses import replace
from pathlib import Path

from ttp_input.errors import InputError, unknown
from ttp_input.table import MAX_TOML_BYTES, Table, read_toml, split_spec
from ttp_topologies.described import KINDS, describe
from ttp_topologies.graph import Topology
from ttp_topologies.htsim import read_topo
from ttp_topologies.ns3 import read_ns3_topology
from ttp_topologies.recognition import TOPOLOGIES, Format, recognise


def load(spec: str | Path, seed: int = 1, folder: Path = Path()) -> Topology:
    """`seed` picks the cables that `missing` leaves out. A relative path starts at `folder`."""
    if path := named_file(spec, KINDS, folder):
        return _read(path, seed)
    kind, values = split_spec(str(spec))
    if kind not in KINDS[:-1]:
        raise InputError(unknown("topology", kind, KINDS[:-1]))
    return describe(Table({**values, "kind": kind}), str(spec), seed)


def named_file(spec: str | Path, kinds: tuple[str, ...], folder: Path = Path()) -> Path | None:
    """The file that `spec` names, whether it is there or not; None if it is meant as one of the `kinds`."""
    head = str(spec).partition(":")[0].partition(",")[0].strip().lower().replace("_", "-")
    if isinstance(spec, str) and head in kinds:
        return None
    path = folder / os.path.expanduser(spec)  # noqa: PTH111 (pathlib's raises for an unknown user)
    is_file = isinstance(spec, Path) or "." in head or "/" in head or os.path.lexists(path)
    return path if is_file else None


def _read(path: Path, seed: int) -> Topology:
    if path.suffix.lower() == ".toml":
        return describe(read_toml(path), path.name, seed)
    found, text, notes = recognise(path, TOPOLOGIES, MAX_TOML_BYTES)
    topology = read_ns3_topology(path, text) if found == Format.NS3_TOPOLOGY else read_topo(path, text)
    return replace(topology, notes=notes + topology.notes)
