"""A topology from whatever a user names: a spec string, or a file of any format that we read."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttp_input.errors import InputError, unknown
from ttp_input.table import MAX_TOML_BYTES, Table, read_toml, split_spec
from ttp_input.text import read_text
from ttp_topologies.described import KINDS, describe
from ttp_topologies.graph import Topology
from ttp_topologies.htsim import read_topo
from ttp_topologies.ns3 import read_ns3_topology
from ttp_topologies.recognition import TOPOLOGIES, Format, recognise

_NO_CHANGES: Mapping[str, Any] = {}


def load(
    spec: str | Path, seed: int = 1, folder: Path = Path(), changes: Mapping[str, Any] = _NO_CHANGES
) -> Topology:
    """`seed` picks the cables that `missing` leaves out. A relative path starts at `folder`.

    `changes` replace the values of its keys.
    """
    if path := named_file(spec, KINDS, folder):
        return _read(path, seed, changes)
    kind, values = split_spec(str(spec))
    if kind not in KINDS[:-1]:
        raise InputError(unknown("topology", kind, KINDS[:-1]))
    values |= changes
    name = f"{kind}:{','.join(f'{key}={value}' for key, value in values.items())}" if changes else str(spec)
    return describe(Table({**values, "kind": kind}), name, seed)


def named_file(spec: str | Path, kinds: tuple[str, ...], folder: Path = Path()) -> Path | None:
    """The file that `spec` names, whether it is there or not; None if it is meant as one of the `kinds`."""
    head = str(spec).partition(":")[0].partition(",")[0].strip().lower().replace("_", "-")
    if isinstance(spec, str) and head in kinds:
        return None
    path = folder / os.path.expanduser(spec)  # noqa: PTH111 (pathlib's raises for an unknown user)
    is_file = isinstance(spec, Path) or "." in head or "/" in head or os.path.lexists(path)
    return path if is_file else None


def _read(path: Path, seed: int, changes: Mapping[str, Any]) -> Topology:
    if path.suffix.lower() == ".toml":
        return describe(read_toml(path).changed(changes), path.name, seed)
    if changes:
        raise InputError("only a topology in TOML has keys that can be changed", path)
    found, text, notes = recognise(path, read_text(path, MAX_TOML_BYTES), TOPOLOGIES)
    topology = read_ns3_topology(path, text) if found == Format.NS3_TOPOLOGY else read_topo(path, text)
    return replace(topology, notes=notes + topology.notes)
