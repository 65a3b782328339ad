"""The flows of one step, as columns, with what each waits for."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ttp_input.errors import InputError
from ttpoe.wire import DATA_VC

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

PS_PER_S = 10**12
MAX_FLOWS = 5_000_000
MAX_WAITS = 20_000_000
MAX_FLOW_BYTES = 10**12
MAX_TIME_S = 86_400
_PLAIN_COLUMNS = ("src", "dst", "vc", "size_bytes", "delay_ps", "needs", "merge", "offset_bytes")


class Merge(IntEnum):
    """What a flow's receiver does with the bytes."""

    DISCARD = 0
    ADD = 1  # sums them into its job's array
    COPY = 2  # writes them over its job's array


class Waiters(NamedTuple):
    """The flows that wait for event e are flows[first[e]:first[e + 1]]."""

    first: Ints
    flows: Ints


class Links(NamedTuple):
    """The directions of TTP links that carry data. Flow f uses number of_flow[f]."""

    src: Ints
    dst: Ints
    vc: Ints
    of_flow: Ints


def waiters_of(waiter: Ints, event: Ints, count: int) -> Waiters:
    """For `count` things with two events each, of which `waiter[i]` waits for `event[i]`."""
    counts = np.bincount(event, minlength=2 * count)
    return Waiters(np.concatenate([[0], np.cumsum(counts)]), np.sort(event << 32 | waiter) & 0xFFFFFFFF)


def check_flow_count(count: int) -> None:
    """Call this before making `count` flows, so that too many are refused before they cost anything."""
    if count > MAX_FLOWS:
        raise InputError(f"that makes {count:,} flows; the limit is {MAX_FLOWS:,}")


@dataclass(frozen=True, eq=False)
class Flows:
    """One row a flow; every column is int64. Each step runs all rows anew.

    A flow starts `delay_ps` after the step does or, if `needs` is not 0, after that many of the events
    that it waits for have happened. Flows with the same source, destination and VC share a TTP link,
    and are sent one after another in the order in which they start.

    The flows of a `jobs.placed.PlacedJob` only sum up its messages, which its ranks start as they run.
    """

    src: Ints
    dst: Ints
    vc: Ints
    size_bytes: Ints
    delay_ps: Ints
    needs: Ints
    label: Ints  # index in `labels`
    job: Ints  # index in `jobs`
    merge: Ints
    #: Where in its job's array the flow's bytes lie, unless they are discarded.
    offset_bytes: Ints
    #: Flow wait_flow[i] waits for event wait_event[i], a `dependencies.flow_event`.
    wait_flow: Ints
    wait_event: Ints
    labels: tuple[str, ...]
    jobs: tuple[str, ...]
    #: What the user should know about how their file was read.
    notes: tuple[str, ...] = field(default=())
    #: Each flow's own, which may be empty. If no flow has one, so is this.
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.src)

    @staticmethod
    def of(
        src: ArrayLike,
        dst: ArrayLike,
        size_bytes: ArrayLike,
        *,
        label: str = "flow",
        job: str = "job",
        vc: ArrayLike = DATA_VC,
        delay_ps: ArrayLike = 0,
        merge: ArrayLike = Merge.DISCARD,
        offset_bytes: ArrayLike = 0,
        wait_flow: ArrayLike = (),
        wait_event: ArrayLike = (),
    ) -> Flows:
        """Flows of one label and job. A single value fills its column. Each needs all that it waits for."""
        given = (src, dst, vc, size_bytes, delay_ps, merge, offset_bytes)
        src, dst, vc, size_bytes, delay_ps, merge, offset_bytes = (
            np.array(column, dtype=np.int64).ravel() for column in np.broadcast_arrays(*given)
        )
        waiting = np.asarray(wait_flow, dtype=np.int64).ravel()
        return Flows(
            src=src,
            dst=dst,
            vc=vc,
            size_bytes=size_bytes,
            delay_ps=delay_ps,
            needs=np.bincount(waiting, minlength=len(src)),
            label=np.zeros_like(src),
            job=np.zeros_like(src),
            merge=merge,
            offset_bytes=offset_bytes,
            wait_flow=waiting,
            wait_event=np.asarray(wait_event, dtype=np.int64).ravel(),
            labels=(label,),
            jobs=(job,),
        )

    @staticmethod
    def joined(parts: Sequence[Flows]) -> Flows:
        """The flows of all parts, side by side in one step."""
        check_flow_count(sum(map(len, parts)))
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *map(len, parts[:-1])])
        labels, label = _joined_names([(part.labels, part.label) for part in parts])
        jobs, job = _joined_names([(part.jobs, part.job) for part in parts])
        has_names = any(part.names for part in parts)
        names = (part.names or ("",) * len(part) for part in parts if has_names)
        return Flows(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _PLAIN_COLUMNS},
            label=label,
            job=job,
            wait_flow=np.concatenate([p.wait_flow + n for p, n in zip(parts, firsts, strict=True)]),
            wait_event=np.concatenate([p.wait_event + 2 * n for p, n in zip(parts, firsts, strict=True)]),
            labels=labels,
            jobs=jobs,
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            names=tuple(itertools.chain.from_iterable(names)),
        )

    def only(self, chosen: NDArray[np.bool_]) -> Flows:
        """These flows. What they wait for among the others counts as having happened at the start."""
        number = np.cumsum(chosen) - 1
        is_kept = chosen[self.wait_flow] & chosen[self.wait_event // 2]
        events = self.wait_event[is_kept]
        columns: dict[str, Any] = {
            name: getattr(self, name)[chosen] for name in (*_PLAIN_COLUMNS, "label", "job")
        }
        happened = np.bincount(self.wait_flow[~is_kept], minlength=len(self))[chosen]
        columns["needs"] = np.maximum(columns["needs"] - happened, 0)
        wait_flow, wait_event = number[self.wait_flow[is_kept]], 2 * number[events // 2] + events % 2
        return replace(self, **columns, wait_flow=wait_flow, wait_event=wait_event, names=())

    @cached_property
    def waiters(self) -> Waiters:
        return waiters_of(self.wait_flow, self.wait_event, len(self))

    @cached_property
    def links(self) -> Links:
        keys, of_flow = np.unique(self.src << 32 | self.dst << 8 | self.vc, return_inverse=True)
        return Links(keys >> 32, keys >> 8 & 0xFFFFFF, keys & 0xFF, of_flow)

    @cached_property
    def phase(self) -> Ints:
        """0 for a flow that waits for nothing, else one more than the flow that frees it. -1 if none does."""
        starts = self.starts(np.zeros(len(self)), *np.ones((2, len(self))))
        return np.nan_to_num(starts, nan=-1).astype(np.int64)

    def starts(self, delay: Floats, acked: Floats, received: Floats) -> Floats:
        """When each flow starts if each has this delay, and its events take this long. NaN if never."""
        needs, start = self.needs.copy(), delay.copy()
        if len(self.wait_flow):
            from ttp_lab.waits import follow  # commands that only read results need no Numba

            events = np.column_stack([acked, received]).ravel()
            follow(*self.waiters, events, needs, start, np.empty(len(events), np.int64))
        return np.where(needs > 0, np.nan, start)


def _joined_names(parts: Sequence[tuple[tuple[str, ...], Ints]]) -> tuple[tuple[str, ...], Ints]:
    numbers: dict[str, int] = {}
    columns = [
        np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.int64)[column]
        for names, column in parts
    ]
    return tuple(numbers), np.concatenate(columns)
