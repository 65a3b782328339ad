"""A graph made ready to run: each exchange has its plan, and each message its flow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.flows import Ints, check_flow_count
from ttp_lab.jobs.graph import MAX_MESSAGES, NONE, SEND, Form, Graph
from ttp_lab.jobs.plans import Tables, plan
from ttp_lab.jobs.records import KEY_BITS
from ttpoe.collectives import ALGORITHMS

_KEY_MASK = (1 << KEY_BITS) - 1


@dataclass(frozen=True, eq=False)
class Program:
    """A flow is all the messages with one label from one rank to another, as on a queue pair."""

    graph: Graph
    plans: tuple[Tables, ...]
    #: For each operation: its plan's index or NONE, where `members` lists its exchange, and its place there.
    plan: Ints
    first_member: Ints
    member: Ints
    members: Ints
    #: For each operation, an index in `labels`.
    label: Ints
    labels: tuple[str, ...]
    flow_keys: Ints
    #: Each rank's messages in an iteration.
    sent: Ints
    received: Ints

    @property
    def flow_src(self) -> Ints:
        return self.flow_keys >> 2 * KEY_BITS

    @property
    def flow_label(self) -> Ints:
        return self.flow_keys >> KEY_BITS & _KEY_MASK

    @property
    def flow_dst(self) -> Ints:
        return self.flow_keys & _KEY_MASK

    def partners(self, op: int) -> Ints:
        """The operations of its exchange, itself among them."""
        first = self.first_member[op]
        return self.members[first : first + len(self.plans[self.plan[op]].sent)]


def compiled(graph: Graph, servers: Ints) -> Program:
    """`servers` has a number for each rank's server."""
    talks = np.flatnonzero(graph.form != NONE)
    if not len(talks):
        raise InputError("no rank of the job sends anything, so there is nothing for a fabric to do")
    plan_of, first_member, member, label = np.full((4, len(graph)), NONE)
    used, label[talks] = np.unique(graph.label[talks], return_inverse=True)
    if len(used) > _KEY_MASK:
        raise InputError(f"the job has {len(used):,} labels; the limit is {_KEY_MASK:,}")
    plans, members, keys, count = list[Tables](), [], [], 0
    sent, received = np.zeros((2, graph.ranks), np.int64)
    for tables, ops in _alike(graph, talks, servers):
        plan_of[ops], member[ops] = len(plans), np.arange(ops.shape[1])
        first_member[ops] = count + ops.shape[1] * np.arange(len(ops))[:, None]
        plans.append(tables)
        members.append(ops.ravel())
        count += ops.size
        np.add.at(sent, graph.rank[ops].ravel(), np.tile(tables.sent, len(ops)))
        np.add.at(received, graph.rank[ops].ravel(), np.tile(tables.received, len(ops)))
        groups = _distinct_rows(graph.rank[ops] << KEY_BITS | label[ops])
        check_flow_count(len(groups) * tables.pairs.shape[1])
        keys.append((groups[:, tables.pairs[0]] << KEY_BITS | groups[:, tables.pairs[1]] >> KEY_BITS).ravel())
    check_message_count(int(sent.sum()))
    labels, flow_keys = tuple(graph.names[each] for each in used), np.unique(np.concatenate(keys))
    rest = np.concatenate(members), label, labels, flow_keys, sent, received
    return Program(graph, tuple(plans), plan_of, first_member, member, *rest)


def check_message_count(count: int) -> None:
    if count > MAX_MESSAGES:
        raise InputError(
            f"the job sends {count:,} messages, and the limit is {MAX_MESSAGES:,}; a ring takes far more "
            "than halving-doubling does"
        )


def _distinct_rows(rows: Ints) -> Ints:
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    return np.unique(whole).view(np.int64).reshape(-1, rows.shape[1])


def _alike(graph: Graph, talks: Ints, servers: Ints) -> Iterator[tuple[Tables, Ints]]:
    """Each plan, with a row of operations for each exchange that follows it."""
    size = np.bincount(graph.exchange[talks])[graph.exchange[talks]]
    shape = graph.form[talks] << KEY_BITS | size
    order = np.lexsort((graph.exchange[talks] << KEY_BITS | graph.member[talks], shape))
    for places in np.split(order, np.flatnonzero(np.diff(shape[order])) + 1):
        ops = talks[places].reshape(-1, size[places[0]])
        form = _with_algorithm(graph.forms[graph.form[ops[0, 0]]], graph.algorithm)
        local = np.ones(len(ops), np.int64)
        if form.algorithm == "hierarchical":
            ops, local = _by_server(ops, servers[graph.rank[ops]])
        for each in np.unique(local).tolist():
            yield plan(form, ops.shape[1], each), ops[local == each]


def _with_algorithm(form: Form, wanted: str) -> Form:
    if form == SEND or form.algorithm:
        return form
    return form._replace(algorithm=wanted if wanted in ALGORITHMS[form.kind] else ALGORITHMS[form.kind][0])


def _by_server(ops: Ints, servers: Ints) -> tuple[Ints, Ints]:
    """Each group with a server's members side by side, and how many those are: 1, unless all have as many.

    Servers keep the order of their first members, so a ring still follows the ranks and not the hosts.
    """
    keys = (np.arange(len(ops))[:, None] * (servers.max() + 1) + servers).ravel()
    _, firsts, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    order, sizes = np.argsort(firsts[inverse], kind="stable"), counts[inverse].reshape(ops.shape)
    return ops.ravel()[order].reshape(ops.shape), np.where(np.ptp(sizes, axis=1) == 0, sizes[:, 0], 1)
