"""From each rank's own list of operations to one graph: which send meets which receive, and so on."""

import heapq
import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_TIME_S, PS_PER_S
from ttp_lab.jobs.graph import (
    ENDED,
    NONE,
    SEND,
    STARTED,
    Form,
    Graph,
    check_operation_count,
    describe,
    error_at,
)

#: As a receive's source or tag.
ANY = -1
#: What a message is taken to need, only to decide which one a receive from any rank gets.
_GUESSED_TRIP_PS = 5_000_000
_COLUMNS = (
    *("rank", "node", "name", "duration_ps", "stream"),
    *("form", "exchange", "member", "size_bytes", "first_edge", "label"),
)


class Channel(NamedTuple):
    src: int
    dst: int
    tag: int


class Group(NamedTuple):
    name: str
    ranks: tuple[int, ...]


def _fits(sent: Channel, wanted: Channel) -> bool:
    return sent.dst == wanted.dst and wanted.src in (ANY, sent.src) and wanted.tag in (ANY, sent.tag)


class Trace:
    """Add each operation as compute, and then say if it is something else."""

    def __init__(self, paths: Path | tuple[Path, ...]) -> None:
        self._paths = paths
        self._columns = {key: array("q") for key in _COLUMNS}
        self._waits, self._edges = array("q"), array("q")
        self._names: dict[str, int] = {}
        self._forms: dict[Form, int] = {}
        self._sends: dict[int, Channel] = {}
        self._receives: dict[int, Channel] = {}
        self._groups: dict[int, str] = {}
        self._members: dict[str, tuple[int, ...]] = {}
        self._exchanges = itertools.count()
        self.notes: list[str] = []

    def __len__(self) -> int:
        return len(self._columns["rank"])

    def add(self, rank: int, node: int, name: str, duration_ps: int = 0, stream: int = NONE) -> int:
        if duration_ps > MAX_TIME_S * PS_PER_S:
            raise error_at(rank, node, name, self._paths, "it takes over a day")
        number = self._names.setdefault(name, len(self._names))
        row = rank, node, number, duration_ps, stream, NONE, NONE, 0, 0, NONE, number
        for column, value in zip(self._columns.values(), row, strict=True):
            column.append(value)
        check_operation_count(count := len(self))
        return count - 1

    def wait(self, op: int, awaited: int, kind: int = ENDED) -> None:
        self._waits.extend((op, 2 * awaited + kind))

    def send(self, op: int, dst: int, tag: int, size_bytes: int) -> None:
        self._sends[op] = Channel(self._columns["rank"][op], dst, tag)
        self._talk(op, SEND, size_bytes)

    def receive(self, op: int, src: int, tag: int) -> None:
        self._receives[op] = Channel(src, self._columns["rank"][op], tag)
        self._talk(op, SEND, 0)

    def collective(
        self, op: int, group: Group, form: Form, size_bytes: int, parts: Sequence[int] = ()
    ) -> None:
        """`size_bytes` is the whole array's. `parts` are its uneven parts, if it has such."""
        if len(group.ranks) > 1:
            self._groups[op], self._members[group.name] = group
            self._talk(op, form, size_bytes)
            if parts:
                self._columns["first_edge"][op] = len(self._edges)
                self._edges.extend(itertools.accumulate(parts, initial=0))

    def error(self, op: int, cause: str) -> InputError:
        return error_at(*self._identity(op), cause)

    def graph(self, ranks: int) -> Graph:
        if any(ANY in channel for channel in self._receives.values()):
            self._settle_wildcards()
            self._settle_stuck_wildcards()
            self.notes.append(
                "a receive from any rank or with any tag is matched before the run, by guessed times"
            )
        order = list(self._in_order())
        self._match_messages(order)
        self._match_collectives(order)
        wait_op, wait_event = np.array(self._waits, np.int64).reshape(-1, 2).T
        source = self._paths if isinstance(self._paths, Path) else self._paths[0].resolve().parent
        return Graph(
            ranks,
            **{key: np.array(column, np.int64) for key, column in self._columns.items()},
            wait_op=wait_op,
            wait_event=wait_event,
            edges=np.array(self._edges, np.int64),
            forms=tuple(self._forms),
            names=tuple(self._names),
            algorithm="",
            paths=self._paths,
            notes=tuple(f"{source.name}: {note}" for note in self.notes),
        )

    def _identity(self, op: int) -> tuple[int, int, str, Path | tuple[Path, ...]]:
        rank, node, name = (self._columns[key][op] for key in ("rank", "node", "name"))
        return rank, node, list(self._names)[name], self._paths

    def _talk(self, op: int, form: Form, size_bytes: int) -> None:
        if not 0 <= size_bytes <= MAX_FLOW_BYTES:
            raise self.error(op, f"its size must be from 0 bytes to 1 TB, not {size_bytes:,}")
        columns = self._columns
        columns["form"][op], columns["size_bytes"][op] = (
            self._forms.setdefault(form, len(self._forms)),
            size_bytes,
        )
        columns["label"][op] = self._names.setdefault(form.kind, len(self._names))

    def _waiters(self) -> tuple[dict[int, list[int]], list[int]]:
        """Those of each event, and how many events each operation waits for."""
        waiters, needs = defaultdict[int, list[int]](list), [0] * len(self)
        for op, event in zip(self._waits[::2], self._waits[1::2], strict=True):
            waiters[event].append(op)
            needs[op] += 1
        return waiters, needs

    def _in_order(self) -> Iterator[int]:
        """As listed, but none before one that it waits for. Any cycle goes last, and is refused later."""
        if (np.array(self._waits[1::2]) // 2 < np.array(self._waits[::2])).all():
            yield from range(len(self))
            return
        waiters, needs = self._waiters()
        ready = [op for op, count in enumerate(needs) if not count]
        while ready:
            yield (op := heapq.heappop(ready))
            for waiter in (*waiters.get(2 * op + STARTED, ()), *waiters.get(2 * op + ENDED, ())):
                needs[waiter] -= 1
                if not needs[waiter]:
                    heapq.heappush(ready, waiter)
        yield from (op for op, count in enumerate(needs) if count)

    def _settle_wildcards(self) -> None:
        """Play the trace with guessed times. A receive takes the first message that fits, as in MPI."""
        waiters, needs = self._waiters()
        events = [(0, 2 * op + STARTED) for op, count in enumerate(needs) if not count]
        arrived, posted = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        while events:
            now_ps, event = heapq.heappop(events)
            for waiter in waiters.get(event, ()):
                needs[waiter] -= 1
                if not needs[waiter]:
                    heapq.heappush(events, (now_ps, 2 * waiter + STARTED))
            op, kind = divmod(event, 2)
            if kind == STARTED and op not in self._receives:
                time_ps = _GUESSED_TRIP_PS if op in self._sends else self._columns["duration_ps"][op]
                heapq.heappush(events, (now_ps + time_ps, 2 * op + ENDED))
            elif op in (self._receives if kind == STARTED else self._sends):
                own, others = (posted, arrived) if kind == STARTED else (arrived, posted)
                rank = (self._receives.get(op) or self._sends[op]).dst
                pairs = ((each, op) if kind == STARTED else (op, each) for each in others[rank])
                if pair := next(
                    (pair for pair in pairs if _fits(self._sends[pair[0]], self._receives[pair[1]])), None
                ):
                    others[rank].remove(pair[kind != STARTED])
                    self._receives[pair[1]] = self._sends[pair[0]]
                    heapq.heappush(events, (now_ps, 2 * pair[1] + ENDED))
                else:
                    own[rank].append(op)

    def _settle_stuck_wildcards(self) -> None:
        """Give them any send that fits, so that the user hears of the cycle that held them up."""
        spare = Counter(self._sends.values()) - Counter(self._receives.values())
        for op, wanted in self._receives.items():
            if ANY in wanted and (
                sent := next((each for each in spare if spare[each] and _fits(each, wanted)), None)
            ):
                self._receives[op] = sent
                spare[sent] -= 1

    def _join(self, ops: Iterable[int]) -> None:
        exchange = next(self._exchanges)
        for member, op in enumerate(ops):
            self._columns["exchange"][op], self._columns["member"][op] = exchange, member

    def _match_messages(self, order: Sequence[int]) -> None:
        """A channel's n-th receive gets its n-th send."""
        unmatched = defaultdict[Channel, list[int]](list)
        for op in filter(self._sends.__contains__, reversed(order)):
            unmatched[self._sends[op]].append(op)
        for op in filter(self._receives.__contains__, order):
            src, dst, tag = channel = self._receives[op]
            if not unmatched[channel]:
                source, tagged = (
                    "any rank" if src == ANY else f"rank {src}",
                    "any tag" if tag == ANY else f"tag {tag}",
                )
                raise self.error(op, f"no send matches this receive from {source} with {tagged}")
            send = unmatched[channel].pop()
            if src == dst:
                self._columns["form"][send] = self._columns["form"][op] = NONE
                self.wait(op, send)
            else:
                self._join((send, op))
        for (_, dst, tag), sends in unmatched.items():
            if sends:
                raise self.error(sends[-1], f"no receive matches this send to rank {dst} with tag {tag}")

    def _match_collectives(self, order: Sequence[int]) -> None:
        """A group's collectives run one after another, and its ranks' n-th ones meet."""
        listed = defaultdict[tuple[str, int], list[int]](list)
        for op in filter(self._groups.__contains__, order):
            if own := listed[self._groups[op], self._columns["rank"][op]]:
                self.wait(op, own[-1])
            own.append(op)
        form = self._columns["form"]
        for name, ranks in self._members.items():
            for ops in itertools.zip_longest(*(listed[name, rank] for rank in ranks), fillvalue=NONE):
                if NONE in ops:
                    cause = f"rank {ranks[ops.index(NONE)]} is in its group, but has no collective to match"
                    raise self.error(max(ops), cause)
                for op in ops:
                    if form[op] != form[ops[0]]:
                        own_form, other = (list(self._forms)[form[each]] for each in (op, ops[0]))
                        what = (
                            f"is {other.kind}"
                            if other.kind != own_form.kind
                            else "has another root or algorithm"
                        )
                        first = describe(*self._identity(ops[0]))
                        raise self.error(op, f"this {own_form.kind} meets {first}, which {what}")
                self._join(ops)
