"""Records a rank's typical iteration as a Chakra trace: its calls, its waits and the computation between."""

import contextlib
import json
import os
import statistics
import threading
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

from ttp_input.chakra import Node, NodeType, Value, write_trace
from ttpoe.variables import RECORD, TRACE_NAME

#: Of one iteration. A program that never steps an optimizer would otherwise fill the memory.
_MOST_NODES = 1_000_000
_MOST_SHAPES = 16
_KEPT_ITERATIONS = 32


def from_environment(rank: int, is_shared: bool) -> "Recorder | None":
    if not (folder := os.environ.get(RECORD)):
        return None
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Recorder(Path(folder, TRACE_NAME.format(rank)).absolute(), is_shared)


@dataclass
class _Shape:
    """Iterations that made the same calls in the same order."""

    latest: list[Node]
    count: int = 0
    #: The number of each one's step, its time, and its nodes' durations.
    recent: deque[tuple[int, int, Sequence[int]]] = field(
        default_factory=lambda: deque(maxlen=_KEPT_ITERATIONS)
    )


class Recorder:
    """An iteration lasts from one step of the first optimizer to the next. With none, the run is one.

    If the machine `is_shared` by all ranks, the time that this one waits for a processor does not count.
    """

    _nodes: list[Node]
    #: When the computation began that is under way.
    _since_ns: int
    #: What the next computation follows.
    _before: list[int]
    #: The latest collective of each group.
    _last_of: dict[str, list[int]]

    def __init__(self, path: Path, is_shared: bool) -> None:
        self._path, self._thread, self._lock = path, threading.get_ident(), threading.Lock()
        self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY) if is_shared else None
        self._groups: dict[str, list[int]] = {}
        self._shapes: dict[tuple[object, ...], _Shape] = {}
        self._optimizer: int | None = None
        self._steps = 0
        self._begin_iteration()
        self._hook = register_optimizer_step_post_hook(lambda optimizer, *_: self._on_step(id(optimizer)))

    def add_group(self, name: str, ranks: Sequence[int]) -> None:
        self._groups[name] = list(ranks)

    def call(self, name: str, kind: NodeType, attributes: dict[str, Value]) -> Node:
        """The caller may still complete the attributes, until the iteration ends."""
        with self._lock:
            self._end_computation()
            group = str(attributes["pg_name"])
            is_collective = kind == NodeType.COMM_COLL
            before = [*self._before, *(self._last_of.get(group, ()) if is_collective else ())]
            node = self._add(name, kind, before, 0, attributes)
            if is_collective:
                self._last_of[group] = [node.id]
            return node

    @contextlib.contextmanager
    def waiting(self, node: Node, end_ns: Callable[[], int]) -> Iterator[None]:
        """`end_ns` gives the time at which the call ended. Waking up after that is computation."""
        if threading.get_ident() != self._thread:
            yield
            return
        with self._lock:
            self._end_computation()
        yield
        self._since_ns = max(self._since_ns, end_ns()) if self._statistics is None else self._now_ns()
        if node.id <= len(self._nodes) and self._nodes[node.id - 1] is node:
            self._before.append(node.id)

    def close(self) -> None:
        self._hook.remove()
        if not self._shapes:
            self._end_iteration()
        if self._statistics is not None:
            os.close(self._statistics)
        shape = max(reversed(self._shapes.values()), key=lambda each: each.count)
        groups = [
            {"pg_name": name, "ranks": ranks, "group_size": len(ranks)}
            for name, ranks in self._groups.items()
        ]
        steps, times_us, durations_us = zip(*shape.recent, strict=True)
        facts: dict[str, Value] = {
            "steps": steps,
            "times_us": times_us,
            "is_cut_short": len(shape.latest) == _MOST_NODES,
        }
        # The name and the form of the text are those of PyTorch's own traces.
        about = Node(
            0,
            "## process_group:init ##",
            NodeType.METADATA,
            attributes=facts,
            inputs=f"['{json.dumps(groups)}']",
        )
        timed = (
            node._replace(
                duration_us=round(statistics.fmean(each_us)),
                attributes={**node.attributes, "durations_us": each_us},
            )
            if node.type == NodeType.COMP
            else node
            for node, each_us in zip(shape.latest, zip(*durations_us, strict=True), strict=True)
        )
        write_trace(self._path, [about, *timed])

    def _now_ns(self) -> int:
        held_up_ns = 0 if self._statistics is None else int(os.pread(self._statistics, 80, 0).split()[1])
        return time.monotonic_ns() - held_up_ns

    def _add(
        self, name: str, kind: NodeType, before: list[int], duration_us: int, attributes: dict[str, Value]
    ) -> Node:
        attributes["is_cpu_op"] = False  # or ASTRA-sim would only replay its duration
        node = Node(len(self._nodes) + 1, name, kind, before, duration_us, attributes)
        if len(self._nodes) < _MOST_NODES:
            self._nodes.append(node)
        return node

    def _end_computation(self) -> None:
        if threading.get_ident() == self._thread:
            start_ns, self._since_ns = self._since_ns, self._now_ns()
            duration_us = max(round((self._since_ns - start_ns) / 1000), 0)
            self._before = [self._add("compute", NodeType.COMP, self._before, duration_us, {}).id]

    def _begin_iteration(self) -> None:
        self._nodes, self._before, self._last_of = [], [], {}
        self._since_ns, self._start_s = self._now_ns(), time.monotonic()

    def _end_iteration(self) -> None:
        self._end_computation()
        nodes = self._nodes
        key = tuple((node.name, node.attributes.get("pg_name"), *node.data_deps) for node in nodes)
        shape = self._shapes.pop(key, None) or _Shape(nodes)
        if len(self._shapes) == _MOST_SHAPES:
            del self._shapes[min(self._shapes, key=lambda each: self._shapes[each].count)]
        self._shapes[key] = shape
        shape.latest, shape.count = nodes, shape.count + 1
        time_us = round(1e6 * (time.monotonic() - self._start_s))
        shape.recent.append((self._steps, time_us, array("q", (node.duration_us for node in nodes))))

    def _on_step(self, optimizer: int) -> None:
        """The first iteration includes starting up, so it counts only if it stays the only one."""
        self._optimizer = self._optimizer or optimizer
        if optimizer == self._optimizer:
            with self._lock:
                self._steps += 1
                if self._steps == 2:
                    self._shapes.clear()
                self._end_iteration()
                self._begin_iteration()
