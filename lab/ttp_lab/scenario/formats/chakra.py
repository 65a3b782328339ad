"""A folder of Chakra execution traces, PREFIX.RANK.et, as a job."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ttp_input.chakra import CommType, Node, NodeType, read_trace
from ttp_input.errors import InputError, located, shown, unknown
from ttp_input.text import read_text
from ttp_lab.jobs.graph import NONE, Form, Graph, check_operation_count
from ttp_lab.scenario.formats.trace import Group, Trace
from ttp_lab.scenario.workloads.training import USUAL_TFLOPS
from ttp_topologies.graph import MAX_HOSTS
from ttpoe.collectives import ALGORITHMS

FILE_NAME = re.compile(r"(?:(.*)[._-])?(\d{1,9})\.et(?:\.gz)?", re.I | re.A)
_MAX_GROUPS_BYTES = 16_000_000
_WANTED = frozenset(
    {"is_cpu_op", "tid", "stream", "num_ops", "pg_name", "algorithm", "involved_dim"}
    | {f"comm_{word}" for word in ("type", "size", "sizes", "src", "dst", "tag", "root")}
)
_KINDS = {
    CommType.ALL_REDUCE: "allreduce",
    CommType.REDUCE: "reduce",
    CommType.ALL_GATHER: "allgather",
    CommType.GATHER: "gather",
    CommType.SCATTER: "scatter",
    CommType.BROADCAST: "broadcast",
    CommType.ALL_TO_ALL: "alltoall",
    CommType.REDUCE_SCATTER: "reducescatter",
    CommType.REDUCE_SCATTER_BLOCK: "reducescatter",
    CommType.BARRIER: "allreduce",
}
#: What the user is told of, each after a count.
_LAUNCH = "collectives on the CPU have no type or size, and are taken for the calls that launch the real ones"
_MEMORY = "nodes load or store memory, which takes no time here"
_FLOPS = f"compute nodes have no duration, so they take their num_ops at {USUAL_TFLOPS:.0f} TFLOP/s"
_CALLERS = "ctrl_deps are ignored: some lead nowhere, as when they name a node's caller"
_DANGLING = "data_deps lead to no node, and are ignored"
_DIMENSIONS = (
    "collectives leave out a dimension in involved_dim, which is not modelled: all their group takes part"
)


def read_chakra(path: Path) -> Graph:
    """`path` is the folder, or any rank's file."""
    files = _rank_files(path)
    reader = _Reader(files)
    for rank, file in enumerate(files):
        nodes = list(read_trace(file, _WANTED))
        with located(file.parent):
            if rank == 0:  # the files that are as large have about as many, and need not be read to see that
                sizes = [each.stat().st_size if each.exists() else 0 for each in files]
                check_operation_count(len(nodes) // 2 * sum(size >= sizes[0] for size in sizes))
            reader.add_rank(rank, nodes)
    return reader.graph()


def _rank_files(path: Path) -> tuple[Path, ...]:
    folder, own = (path, None) if path.is_dir() else (path.parent, FILE_NAME.fullmatch(path.name))
    try:
        path.stat()
        found = [each for file in sorted(folder.iterdir()) if (each := FILE_NAME.fullmatch(file.name))]
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    found = [each for each in found if (each[1] == own[1] if own else not each[0].startswith("._"))]
    if not found:
        raise InputError("this folder has no Chakra traces, which are named PREFIX.RANK.et", path)
    if len(prefixes := {each[1]: each[0] for each in reversed(found)}) > 1:
        raise InputError(
            f"this folder has several traces; name a file of one, such as {min(prefixes.values())}", path
        )
    files = {int(each[2]): folder / each[0] for each in reversed(found)}
    if (missing := next(rank for rank in range(len(files) + 1) if rank not in files)) < max(files):
        raise InputError(
            f"rank {missing} is missing: there is {files[max(files)].name}, but no file for it", folder
        )
    if len(files) > MAX_HOSTS:
        raise InputError(f"the trace has {len(files):,} ranks; the limit is {MAX_HOSTS:,}", folder)
    return tuple(files[rank] for rank in range(len(files)))


def _listed_groups(folder: Path) -> dict[str, list[int]]:
    """From any JSON file of the form {"1": [ranks]}. ASTRA-sim's other files may lie beside it."""
    groups: dict[str, list[int]] = {}
    for file in sorted(folder.glob("*.json")):
        with suppress(ValueError, RecursionError):
            listed = json.loads(read_text(file, _MAX_GROUPS_BYTES))
            if isinstance(listed, dict) and all(map(_are_ranks, listed.values())):
                groups |= listed
    return groups


def _announced_groups(inputs: str) -> dict[str, list[int]]:
    """PyTorch's metadata node has a list in JSON, as the only string of a list in Python."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        listed = json.loads(inputs[inputs.index("{") : inputs.rindex("}") + 1].replace('\\"', '"').join("[]"))
        return {str(each["pg_name"]): each["ranks"] for each in listed if _are_ranks(each["ranks"])}
    return {}


def _are_ranks(value: object) -> bool:
    return isinstance(value, list) and all(type(rank) is int for rank in value)


class _Reader:
    def __init__(self, files: tuple[Path, ...]) -> None:
        self._trace, self._ranks = Trace(files), len(files)
        self._listed = _listed_groups(files[0].parent)
        #: Each with its members' places.
        self._groups: dict[str, tuple[Group, Mapping[int, int]]] = {}
        self._streams: dict[object, int] = {}
        self._counts = Counter[str]()

    def add_rank(self, rank: int, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.type == NodeType.METADATA:
                self._listed = _announced_groups(node.inputs) | self._listed
        has_sizes = any("comm_size" in node.attributes for node in nodes)
        ops: dict[int, int] = {}
        for node in nodes:
            op = self._add(rank, node, has_sizes)
            if ops.setdefault(node.id, op) != op:
                raise self._trace.error(op, "an earlier node has this id")
        has_callers = any(awaited not in ops for node in nodes for awaited in node.ctrl_deps)
        for node in nodes:
            self._counts[_CALLERS] += len(node.ctrl_deps) * has_callers
            for awaited in dict.fromkeys([*node.data_deps, *(() if has_callers else node.ctrl_deps)]):
                if awaited in ops:
                    self._trace.wait(ops[node.id], ops[awaited])
                else:
                    self._counts[_DANGLING] += 1

    def graph(self) -> Graph:
        self._trace.notes += [f"{count:,} {text}" for text, count in self._counts.items() if count]
        return self._trace.graph(self._ranks)

    def _add(self, rank: int, node: Node, has_sizes: bool) -> int:
        values, trace = node.attributes, self._trace
        is_launch = node.type == NodeType.COMM_COLL and has_sizes and bool(values.get("is_cpu_op"))
        is_launch = is_launch and "comm_type" not in values and "comm_size" not in values
        duration_ps, stream = 0, NONE
        if node.type == NodeType.COMP or is_launch:
            duration_ps, flops = node.duration_us * 10**6, values.get("num_ops")
            if not duration_ps and isinstance(flops, int) and flops > 0:
                duration_ps = round(flops / USUAL_TFLOPS)
                self._counts[_FLOPS] += 1
            where = bool(values.get("is_cpu_op")), str(values.get("stream", values.get("tid")))
            stream = self._streams.setdefault(where, len(self._streams))
        op = trace.add(rank, node.id % 2**63, node.name, duration_ps, stream)
        if is_launch:
            self._counts[_LAUNCH] += 1
        elif node.type == NodeType.COMM_COLL:
            self._collective(op, rank, values)
        elif node.type == NodeType.COMM_SEND:
            dst, tag = self._peer(op, values, "comm_dst"), self._number(op, values, "comm_tag", 0)
            trace.send(op, dst, tag, self._number(op, values, "comm_size"))
        elif node.type == NodeType.COMM_RECV:
            trace.receive(op, self._peer(op, values, "comm_src"), self._number(op, values, "comm_tag", 0))
        elif node.type in (NodeType.MEM_LOAD, NodeType.MEM_STORE):
            self._counts[_MEMORY] += 1
        elif node.type not in (NodeType.COMP, NodeType.METADATA, NodeType.INVALID):
            raise trace.error(op, f"its type, {node.type}, is not one of Chakra's")
        return op

    def _number(self, op: int, values: Mapping[str, Any], key: str, default: int | None = None) -> int:
        if (value := values.get(key, default)) is None:
            raise self._trace.error(op, f"it has no {key}")
        if not isinstance(value, int):
            raise self._trace.error(op, f"its {key} is not a whole number: {shown(value)}")
        return value

    def _peer(self, op: int, values: Mapping[str, Any], key: str) -> int:
        if not 0 <= (peer := self._number(op, values, key)) < self._ranks:
            raise self._trace.error(op, f"its {key} is rank {peer}, which is missing: it has no file")
        return peer

    def _group(self, op: int, name: str) -> tuple[Group, Mapping[int, int]]:
        """PyTorch's group 0 has all ranks, and so has one that lists none."""
        name = "" if name == "0" and name not in self._listed else name
        if name not in self._groups:
            if name and name not in self._listed:
                hint = 'list its ranks in a JSON file beside the traces, as {"1": [0, 1]}'
                raise self._trace.error(op, f"{unknown('group', name, self._listed)}; {hint}")
            ranks = tuple(dict.fromkeys(self._listed.get(name) or range(self._ranks)))
            if missing := [rank for rank in ranks if not 0 <= rank < self._ranks]:
                raise self._trace.error(
                    op, f"its group has rank {missing[0]}, which is missing: it has no file"
                )
            self._groups[name] = Group(name, ranks), {rank: place for place, rank in enumerate(ranks)}
        return self._groups[name]

    def _collective(self, op: int, rank: int, values: Mapping[str, Any]) -> None:
        trace = self._trace
        if self._ranks == 1:
            raise trace.error(op, "this is a collective, but rank 1 is missing: only rank 0 has a file")
        group, place_of = self._group(op, str(values.get("pg_name", "")))
        number = self._number(op, values, "comm_type")
        size = self._number(op, values, "comm_size", 0 if number == CommType.BARRIER else None)
        if number not in _KINDS:
            raise trace.error(op, f"its comm_type, {number}, is not one of Chakra's")
        kind, algorithm = _KINDS[CommType(number)], str(values.get("algorithm", ""))
        root = self._number(op, values, "comm_root", group.ranks[0])
        if outside := {rank, root} - place_of.keys():
            raise trace.error(op, f"rank {min(outside)} is not in its group, {shown(group.name)}")
        if algorithm and algorithm not in ALGORITHMS[kind]:
            raise trace.error(op, unknown(f"algorithm of {kind}", algorithm, ALGORITHMS[kind]))
        parts = values.get("comm_sizes", []) if kind == "alltoall" else []
        if parts != [] and not (_are_ranks(parts) and len(parts) == len(place_of) and min(parts) >= 0):
            raise trace.error(op, f"its comm_sizes must have a size for each of {len(place_of)} ranks")
        self._counts[_DIMENSIONS] += isinstance(used := values.get("involved_dim"), list) and not all(used)
        whole = sum(parts) if parts else size * (len(place_of) if kind in ("allgather", "gather") else 1)
        trace.collective(op, group, Form(kind, algorithm, place_of[root]), whole, parts)
