"""MLCommons Chakra execution traces, as files: one for each rank, a header and then the nodes.

Each is a protobuf message after its length. Only the fields that we use are declared; protobuf skips others.
"""

import functools
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory, proto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from ttp_input.errors import InputError

VERSION = "0.0.4"
#: Of one rank's file, once it is unzipped.
MAX_TRACE_BYTES = 1_000_000_000

Value = bool | int | float | str | Sequence[int]

#: An attribute's value is one of these, in fields from 3 on. After each comes a list of the same.
_VALUE_TYPES = (
    *("double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64"),
    *("fixed32", "fixed64", "sfixed32", "sfixed64", "bool", "string", "bytes"),
)
_WRITTEN_AS = {bool: "bool_val", int: "int64_val", float: "double_val", str: "string_val"}


class NodeType(IntEnum):
    INVALID = 0
    METADATA = 1
    MEM_LOAD = 2
    MEM_STORE = 3
    COMP = 4
    COMM_SEND = 5
    COMM_RECV = 6
    COMM_COLL = 7


class CommType(IntEnum):
    """A collective's attribute `comm_type`."""

    ALL_REDUCE = 0
    REDUCE = 1
    ALL_GATHER = 2
    GATHER = 3
    SCATTER = 4
    BROADCAST = 5
    ALL_TO_ALL = 6
    REDUCE_SCATTER = 7
    REDUCE_SCATTER_BLOCK = 8
    BARRIER = 9


class Node(NamedTuple):
    id: int
    name: str
    type: int
    data_deps: Sequence[int] = ()
    duration_us: int = 0
    attributes: Mapping[str, Value] = MappingProxyType({})
    ctrl_deps: Sequence[int] = ()
    start_us: int = 0
    #: The values of its operator's arguments, as text.
    inputs: str = ""


@functools.cache
def _messages() -> tuple[Any, Any]:
    """The classes of the header and of a node."""
    file = descriptor_pb2.FileDescriptorProto(name="chakra.proto", syntax="proto3")
    form: Any = descriptor_pb2.FieldDescriptorProto

    def declare(message_name: str, **fields: tuple[int, str]) -> Any:
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label = form.LABEL_REPEATED if kind.endswith("[]") else form.LABEL_OPTIONAL
            field, kind = message.field.add(name=name, number=number, label=label), kind.removesuffix("[]")
            if kind.islower():
                field.type = getattr(form, f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = form.TYPE_MESSAGE, f".{kind}"
        return message

    values = {}
    for index, kind in enumerate(_VALUE_TYPES):
        declare(f"{kind.title()}List", values=(1, f"{kind}[]"))
        values[f"{kind}_val"] = 3 + 2 * index, kind
        values[f"{kind}_list"] = 4 + 2 * index, f"{kind.title()}List"
    attribute = declare("Attribute", name=(1, "string"), **values)
    attribute.oneof_decl.add(name="value")
    for field in attribute.field[1:]:
        field.oneof_index = 0
    declare("Header", version=(1, "string"))
    declare("Arguments", values=(1, "string"))
    declare(
        "Node",
        id=(1, "uint64"),
        name=(2, "string"),
        type=(3, "int32"),
        ctrl_deps=(4, "uint64[]"),
        data_deps=(5, "uint64[]"),
        start_us=(6, "uint64"),
        duration_us=(7, "uint64"),
        inputs=(8, "Arguments"),
        attributes=(10, "Attribute[]"),
    )
    classes = message_factory.GetMessages([file], DescriptorPool())
    return classes["Header"], classes["Node"]


def write_trace(path: Path, nodes: Iterable[Node]) -> None:
    header_class, node_class = _messages()
    data = io.BytesIO()
    proto.serialize_length_prefixed(header_class(version=VERSION), data)
    for node in nodes:
        attributes = [{"name": name, **_written(value)} for name, value in node.attributes.items()]
        inputs = {"values": node.inputs} if node.inputs else None
        message = node_class(**node._asdict() | {"attributes": attributes, "inputs": inputs})
        proto.serialize_length_prefixed(message, data)
    path.write_bytes(data.getvalue())


def _written(value: Value) -> dict[str, Any]:
    if isinstance(value, bool | int | float | str):
        return {next(field for kind, field in _WRITTEN_AS.items() if isinstance(value, kind)): value}
    return {"int64_list": {"values": value}}


def read_trace(path: Path, wanted: frozenset[str] | None = None) -> Iterator[Node]:
    """The nodes of a file, which may be gzipped, with their `wanted` attributes or else with all."""
    header_class, node_class = _messages()
    data, count = io.BytesIO(_contents(path)), 0
    try:
        if proto.parse_length_prefixed(header_class, data) is None:
            raise InputError("the file is empty", path)
        while (node := proto.parse_length_prefixed(node_class, data)) is not None:
            attributes = {
                each.name: getattr(each, field) if field.endswith("_val") else getattr(each, field).values[:]
                for each in node.attributes
                if (wanted is None or each.name in wanted) and (field := each.WhichOneof("value"))
            }
            yield Node(
                *(node.id, node.name, node.type, node.data_deps[:], node.duration_us, attributes),
                *(node.ctrl_deps[:], node.start_us, node.inputs.values),
            )
            count += 1
    except InputError:
        raise
    except (DecodeError, ValueError, OverflowError):
        raise InputError(f"this is no Chakra trace, or it is damaged after {count:,} nodes", path) from None


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            is_zipped = file.peek(2)[:2] == b"\x1f\x8b"
            data = (gzip.GzipFile(fileobj=file) if is_zipped else file).read(MAX_TRACE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read it: {getattr(error, 'strerror', None) or error}", path) from None
    if len(data) > MAX_TRACE_BYTES:
        raise InputError(f"the trace is over the limit of {MAX_TRACE_BYTES // 10**6:,} MB for a rank", path)
    return data
