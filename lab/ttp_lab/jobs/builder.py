"""Building a job in Python. Each call adds an operation to many ranks at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ttp_input import table, units
from ttp_input.errors import InputError, shown
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_TIME_S, PS_PER_S, Ints
from ttp_lab.jobs.graph import ENDED, NONE, SEND, Form, Graph, check_operation_count
from ttp_topologies.graph import MAX_HOSTS
from ttpoe.collectives import ALGORITHMS

_DEFAULTS = {
    "duration_ps": 0,
    "stream": NONE,
    "form": NONE,
    "exchange": NONE,
    "member": 0,
    "size_bytes": 0,
    "first_edge": NONE,
}
collective_kind = table.choice("collective", *ALGORITHMS)


class Operation(NamedTuple):
    """What one call added: `ops[i]` is the part of `ranks[i]`."""

    job: Job
    name: str
    ranks: Ints
    ops: Ints


After = Operation | Iterable[Operation | None] | None


class Job:
    """One iteration of a job. `options` are a job's parameters, such as `hosts` and `iterations`.

    On each rank, an operation starts when that rank has ended its part in all that are listed in `after`.
    """

    def __init__(self, name: str, ranks: int, **options: Any) -> None:
        self.name, self.options = table.name(name), options
        self.ranks = units.whole(ranks, "the number of ranks", 2, MAX_HOSTS)
        self._columns: dict[str, list[Ints]] = {key: [] for key in ("rank", "name", "label", *_DEFAULTS)}
        self._waits = [np.empty((2, 0), np.int64)]
        self._edges = [np.empty(0, np.int64)]
        self._forms: dict[Form, int] = {}
        self._names: dict[str, int] = {}
        self._op_count = self._exchange_count = self._edge_count = 0

    def __repr__(self) -> str:
        return f"Job({self.name!r}, ranks={self.ranks})"

    def compute(
        self,
        time: str | ArrayLike,
        ranks: ArrayLike | None = None,
        *,
        after: After = None,
        name: str = "compute",
        stream: int | None = 0,
    ) -> Operation:
        """`time` is text such as "2ms", or seconds, for all or for each. A stream does one at a time."""
        seconds = units.time_ps(time) / PS_PER_S if isinstance(time, str) else _array(time, name, float)
        if not np.all((seconds >= 0) & (seconds <= MAX_TIME_S)):
            raise InputError(f"{name}: compute takes from no time to a day, not {shown(time)}")
        return self._add(
            self._checked(ranks, name),
            after,
            name,
            "compute",
            duration_ps=np.rint(seconds * PS_PER_S),
            stream=NONE if stream is None else units.whole(stream, "a stream", 0, 2**31 - 1),
        )

    def collective(
        self,
        kind: str,
        size: str | ArrayLike,
        ranks: ArrayLike | None = None,
        *,
        after: After = None,
        name: str = "",
        label: str = "",
        algorithm: str = "",
        root: int = 0,
        shares: ArrayLike | None = None,
    ) -> Operation:
        """`ranks` is a group, or has a group in each row. `size` is the whole array's, for all or for each.

        `root` is a place in the group. `shares` makes an all-to-all uneven: each rank divides its array among
        the members in these proportions, given as one row for all ranks or as a row for each.
        """
        kind = collective_kind(kind)
        name = name or kind
        groups = np.atleast_2d(self._checked(ranks, name))
        count = groups.shape[1]
        if count == 1:
            return self.compute(0, groups, after=after, name=name, stream=None)
        algorithm = algorithm and table.choice(f"algorithm of {kind}", *ALGORITHMS[kind])(algorithm)
        form = Form(kind, algorithm, units.whole(root, "the root", 0, count - 1))
        sizes = _spread(_sizes(size, name), groups.shape, name)
        first_edge = NONE if shares is None else self._uneven(kind, sizes, shares, name)
        return self._exchange(form, groups, after, name, label or kind, sizes, first_edge)

    def send(
        self,
        src: ArrayLike,
        dst: ArrayLike,
        size: str | ArrayLike,
        *,
        after: After = None,
        name: str = "send",
        label: str = "send",
    ) -> Operation:
        """From each rank of `src` to that of `dst`. The sender does not wait for the receiver to be ready."""
        senders, receivers = (self._checked(each, name).ravel() for each in (src, dst))
        if len(senders) != len(receivers) or (senders == receivers).any():
            raise InputError(f"{name}: each sender needs one receiver, which is another rank")
        sizes = _spread(_sizes(size, name), senders.shape, name)[:, None]
        return self._exchange(SEND, np.column_stack([senders, receivers]), after, name, label, sizes, NONE)

    def graph(self) -> Graph:
        if not self._op_count:
            raise InputError(f"the job {shown(self.name)} has no operations")
        wait_op, wait_event = np.concatenate(self._waits, axis=1)
        columns: dict[str, Any] = {key: np.concatenate(parts) for key, parts in self._columns.items()}
        return Graph(
            self.ranks,
            **columns,
            node=np.zeros(self._op_count, np.int64),
            wait_op=wait_op,
            wait_event=wait_event,
            edges=np.concatenate(self._edges),
            forms=tuple(self._forms),
            names=tuple(self._names),
        )

    def _checked(self, ranks: ArrayLike | None, name: str) -> Ints:
        given = np.arange(self.ranks) if ranks is None else np.atleast_1d(_array(ranks, name))
        is_whole = given.dtype.kind in "iu" and given.size and given.ndim <= 2
        if not is_whole or not 0 <= given.min() <= given.max() < self.ranks:
            raise InputError(f"{name}: ranks are whole numbers from 0 to {self.ranks - 1}")
        if np.bincount(given.ravel()).max() > 1:
            raise InputError(f"{name}: a rank is named twice")
        return given.astype(np.int64)

    def _uneven(self, kind: str, sizes: Ints, shares: ArrayLike, name: str) -> Ints:
        count = sizes.shape[1]
        shares = _array(shares, name, float)
        rows = np.cumsum(_spread(shares, (*sizes.shape, count), name), axis=2)
        if kind != "alltoall" or not (np.all(shares >= 0) and np.isfinite(rows).all()):
            raise InputError(f"{name}: only an all-to-all has shares, which are numbers from 0 up")
        edges = np.zeros((sizes.size, count + 1), np.int64)
        edges[:, 1:] = np.rint(rows / np.maximum(rows[..., -1:], 1e-300) * sizes[..., None]).reshape(
            -1, count
        )
        row: Ints = np.arange(len(edges))
        if (edges == edges[0]).all():
            edges, row = edges[:1], 0 * row
        self._edges.append(edges.ravel())
        self._edge_count += edges.size
        return np.reshape(self._edge_count - edges.size + row * (count + 1), sizes.shape)

    def _exchange(
        self, form: Form, groups: Ints, after: After, name: str, label: str, sizes: Ints, first_edge: Any
    ) -> Operation:
        self._exchange_count += len(groups)
        return self._add(
            groups,
            after,
            name,
            label,
            form=self._forms.setdefault(form, len(self._forms)),
            exchange=np.arange(self._exchange_count - len(groups), self._exchange_count)[:, None],
            member=np.arange(groups.shape[1]),
            size_bytes=sizes,
            first_edge=first_edge,
        )

    def _add(self, ranks: Ints, after: After, name: str, label: str, **values: Any) -> Operation:
        check_operation_count(self._op_count + ranks.size)
        order = np.argsort(ranks.ravel(), kind="stable")
        added = Operation(self, name, ranks.ravel()[order], self._op_count + order)
        awaited = [after] if isinstance(after, Operation) else after or ()
        waits = [self._wait(added, earlier) for earlier in awaited if earlier is not None]
        for key, text in (("name", name), ("label", label)):
            values[key] = self._names.setdefault(table.name(text), len(self._names))
        columns = {key: _spread(each, ranks.shape, name) for key, each in (_DEFAULTS | values).items()}
        for key, column in (columns | {"rank": ranks}).items():
            self._columns[key].append(column.astype(np.int64).ravel())
        self._waits += waits
        self._op_count += ranks.size
        return added

    def _wait(self, added: Operation, earlier: Operation) -> Ints:
        if not isinstance(earlier, Operation) or earlier.job is not self:
            raise InputError(f"{added.name}: `after` takes what this job's own calls returned")
        # A rank that both sends and receives in one call has two parts in it.
        low, high = (np.searchsorted(earlier.ranks, added.ranks, side) for side in ("left", "right"))
        if not (shared := low < high).any():
            raise InputError(f"{added.name} can't wait for {earlier.name}: no rank takes part in both")
        twice = high - low > 1
        places = np.concatenate([low[shared], high[twice] - 1])
        return np.stack(
            [np.concatenate([added.ops[shared], added.ops[twice]]), 2 * earlier.ops[places] + ENDED]
        )


def _array(values: ArrayLike, name: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError):
        raise InputError(f"{name}: {shown(values)} must be numbers, with as many in each row") from None


def _sizes(size: str | ArrayLike, name: str) -> Ints:
    sizes = _array(units.size_bytes(size) if isinstance(size, str) else size, name, float)
    if not np.all((sizes >= 0) & (sizes <= MAX_FLOW_BYTES)):
        raise InputError(f"{name}: a size is from 0 bytes to 1 TB, not {shown(size)}")
    return np.asarray(np.rint(sizes), np.int64)


def _spread(values: Any, shape: tuple[int, ...], name: str) -> Any:
    try:
        return np.full(shape, values)
    except ValueError:
        raise InputError(f"{name}: values of the shape {np.shape(values)} don't fit {shape}") from None
