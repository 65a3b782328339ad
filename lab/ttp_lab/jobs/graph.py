"""What a job's ranks do in one iteration, as columns. Models, traces and scenarios all become this."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ttp_input.errors import InputError
from ttp_lab.flows import Ints

MAX_OPERATIONS = 8_000_000
MAX_MESSAGES = 500_000_000
#: An operation's events. Another waits for event `2 * operation + kind`.
STARTED, ENDED = 0, 1
#: In a column of indexes.
NONE = -1


class Form(NamedTuple):
    """A kind of exchange: one of `ttpoe.collectives`, or "send" from its first member to its second."""

    kind: str
    #: Empty for the job's.
    algorithm: str = ""
    root: int = 0


SEND = Form("send")


@dataclass(frozen=True, eq=False)
class Graph:
    """One row an operation: some compute, or one rank's part in an exchange.

    An operation waits only for those of its own rank. Ranks meet in exchanges.
    """

    ranks: int
    rank: Ints
    duration_ps: Ints
    #: A rank runs the compute of one stream in turn, as each becomes ready. NONE for no stream.
    stream: Ints
    #: An index in `forms`, or NONE for compute.
    form: Ints
    #: The parts of an exchange share its number, and `member` is their place in its group.
    exchange: Ints
    member: Ints
    #: Of the whole array. In an all-to-all, that is all that this rank holds for the members, itself too.
    size_bytes: Ints
    #: NONE if the array's parts are even. Else part p has the bytes from edges[first_edge + p] to the next.
    first_edge: Ints
    #: Indexes in `names`. Traffic is scored by label.
    name: Ints
    label: Ints
    #: Its id in a trace, or its line in a text file.
    node: Ints
    #: Operation wait_op[i] waits for event wait_event[i].
    wait_op: Ints
    wait_event: Ints
    edges: Ints
    forms: tuple[Form, ...]
    names: tuple[str, ...]
    #: For the collectives that name none and can use it. The others use their usual one.
    algorithm: str = ""
    #: The text file that it was read from, or each rank's trace.
    paths: Path | tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rank)

    def where(self, op: int) -> str:
        return describe(int(self.rank[op]), int(self.node[op]), self.names[self.name[op]], self.paths)

    def error(self, op: int, cause: str) -> InputError:
        return error_at(int(self.rank[op]), int(self.node[op]), self.names[self.name[op]], self.paths, cause)


def describe(rank: int, node: int, name: str, paths: Path | tuple[Path, ...]) -> str:
    if isinstance(paths, tuple) and paths:
        return f"rank {rank}, node {node} ({name[:60]!r})"
    return f"rank {rank}, node {name[:60]!r}"


def error_at(rank: int, node: int, name: str, paths: Path | tuple[Path, ...], cause: str) -> InputError:
    text = f"{describe(rank, node, name, paths)}: {cause}"
    if isinstance(paths, Path):
        return InputError(text, paths, node)
    return InputError(text, paths[rank] if paths else None)


def check_operation_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise InputError(
            f"the job has {count:,} operations or more, over all ranks; the limit is {MAX_OPERATIONS:,}"
        )
