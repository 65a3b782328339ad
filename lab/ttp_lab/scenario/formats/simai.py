"""SimAI's workload files, which AICB writes: a row for each layer, the same on every rank."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError, located, shown, unknown
from ttp_input.text import Row, rows
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_TIME_S, Ints
from ttp_lab.jobs.builder import Job, Operation
from ttp_lab.jobs.graph import Graph, check_operation_count

_POLICY = re.compile(r"MICRO|DATA|MODEL|HYBRID_\w+|DISTRIBUTED_INFERENCE", re.I)
_KINDS = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast")
_COLLECTIVES = {
    kind + suffix: (kind, suffix.lstrip("_")) for kind in _KINDS for suffix in ("", "_ep", "_dp_ep")
} | {"none": ("", "")}
_COLUMNS = 12
_MOST_TITLE_ROWS = 8
#: A file for more GPUs than this gets a default topology for only part of them.
_MOST_USUAL_RANKS = 1024


class Phase(NamedTuple):
    """Compute, and then a collective unless its kind is empty."""

    compute_ns: float
    kind: str
    group: str
    size_bytes: int


class Layer(NamedTuple):
    name: str
    forward: Phase
    input_gradient: Phase
    weight_gradient: Phase
    update_ns: float


@dataclass(frozen=True, eq=False)
class SimAiFile:
    path: Path
    layers: Sequence[Layer]
    tp: int
    ep: int
    pp: int
    #: 0 if the file doesn't say.
    gpus: int
    notes: tuple[str, ...]

    @property
    def ranks(self) -> int:
        """For a default topology."""
        return self.gpus if 0 < self.gpus <= _MOST_USUAL_RANKS else 2 * self.tp * self.ep

    def graph(self, hosts: int) -> Graph:
        """With as many of the file's GPUs as there are hosts for."""
        unit, notes = self.tp * self.ep, list(self.notes)
        stages, ranks = self.pp, self.gpus
        if not 0 < self.gpus <= hosts:
            stages, ranks = 1, max(min(hosts, self.gpus // self.pp or hosts) // unit, 1) * unit
            notes.append(
                f"the file is for {self.gpus:,} GPUs, and {ranks:,} are simulated: one pipeline stage of "
                f"{self.pp}, with {ranks // self.tp:,} data-parallel ranks of "
                f"{self.gpus // self.pp // self.tp:,}"
                if self.gpus
                else f"the file doesn't say how many GPUs it is for, so it gets {ranks:,}"
            )
        check_operation_count(ranks * len(self.layers))
        with located(self.path):
            graph = _Iteration(np.arange(ranks).reshape(stages, -1, self.ep, self.tp)).of(self.layers)
        return replace(graph, notes=tuple(f"{self.path.name}: {note}" for note in notes))


class _Iteration:
    def __init__(self, grid: Ints) -> None:
        """`grid` is shaped (pipeline stages, copies of the experts, ep, tp)."""
        stages, copies, ep, tp = grid.shape
        self._groups = {
            "tp": grid.reshape(-1, tp),
            "ep": grid.transpose(0, 1, 3, 2).reshape(-1, ep),
            "dp": grid.reshape(stages, -1, tp).transpose(0, 2, 1).reshape(-1, copies * ep),
            "dp_ep": grid.transpose(0, 2, 3, 1).reshape(-1, copies),
        }
        self._job = Job("simai", grid.size)
        self._last: Operation | None = None
        self._last_beside: dict[str, Operation] = {}
        #: Compute that no collective has yet had to wait for.
        self._compute_ns = 0.0

    def of(self, layers: Sequence[Layer]) -> Graph:
        for layer in layers:
            self._last = self._add(layer.forward, f"forward, {layer.name}") or self._last
        for layer in reversed(layers):
            self._last = self._add(layer.input_gradient, f"backward, {layer.name}") or self._last
            if added := self._add(layer.weight_gradient, f"gradients, {layer.name}"):
                self._last_beside[layer.weight_gradient.group] = added
                self._job.compute(
                    layer.update_ns / 1e9, after=added, name=f"update, {layer.name}", stream=None
                )
        self._flush("backward")
        return self._job.graph()

    def _add(self, phase: Phase, name: str) -> Operation | None:
        self._compute_ns += phase.compute_ns
        groups = self._groups[phase.group]
        if not phase.kind or not phase.size_bytes or groups.shape[1] == 1:
            return None
        self._flush(name)
        after = [self._last, self._last_beside.get(phase.group)]
        return self._job.collective(
            phase.kind, phase.size_bytes, groups, after=after, name=name, label=phase.group
        )

    def _flush(self, name: str) -> None:
        if self._compute_ns:
            self._last = self._job.compute(self._compute_ns / 1e9, after=self._last, name=name)
            self._compute_ns = 0.0


def header_of(text: str) -> Row | None:
    """None if this is no such file."""
    head = list(islice(rows(text), _MOST_TITLE_ROWS + 2))
    pairs = pairwise(head)
    return next(
        (row for row, then in pairs if _POLICY.fullmatch(row.words[0]) and then.words[0].isdigit()), None
    )


def read_simai(path: Path, text: str, header: Row) -> SimAiFile:
    count_row, *data = (row for row in rows(text) if row.line > header.line)
    with located(path, header.line):
        words = " ".join(header.words[1:]).lower().replace(":", " ").split()
        given = dict(zip(words, [*words[1:], ""], strict=False))
        tp, ep, pp, gpus = (
            units.whole(given[key], key, 1, 10**7) if key in given else default
            for key, default in (("model_parallel_npu_group", 1), ("ep", 1), ("pp", 1), ("all_gpus", 0))
        )
        if gpus % (tp * ep * pp):
            raise InputError(f"all_gpus ({gpus}) must be a multiple of TP x EP x PP ({tp * ep * pp})")
    with located(path, count_row.line):
        if len(data) < (count := units.whole(count_row.words[0], "the number of rows", 1)):
            raise InputError(f"this announces {count:,} rows, but only {len(data):,} follow")
    notes = {
        f"the text before line {header.line} is taken for a title": next(rows(text)).line < header.line,
        f"only the {count:,} rows that line {count_row.line} announces are read": len(data) > count,
        "pipeline traffic and bubbles are not modelled: the file has neither": pp > 1,
        "activation checkpoints are not modelled": given.get("checkpoints", "0") != "0",
    }
    layers = [_layer(path, row) for row in data[:count]]
    return SimAiFile(path, layers, tp, ep, pp, gpus, tuple(note for note, holds in notes.items() if holds))


def _layer(path: Path, row: Row) -> Layer:
    with located(path, row.line):
        if len(words := row.words) != _COLUMNS:
            raise InputError(
                f"the row {shown(words[0])} has {len(words)} columns, not {_COLUMNS}: a name, -1, three "
                "times compute, collective and bytes, and the update time"
            )
        phases = _phase(words[2:5], "tp"), _phase(words[5:8], "tp"), _phase(words[8:11], "dp")
        return Layer(words[0][:100], *phases, _time_ns(words[11]))


def _phase(words: Sequence[str], usual_group: str) -> Phase:
    if (name := words[1].lower()) not in _COLLECTIVES:
        raise InputError(unknown("collective", words[1], map(str.upper, _COLLECTIVES)))
    if (size_bytes := units.number(words[2], "a size")) > MAX_FLOW_BYTES:
        raise InputError(f"the size {words[2]} is over 1 TB")
    kind, group = _COLLECTIVES[name]
    return Phase(_time_ns(words[0]), kind, group or usual_group, round(size_bytes))


def _time_ns(word: str) -> float:
    if (time_ns := units.number(word, "a time in nanoseconds")) > MAX_TIME_S * 1e9:
        raise InputError(f"the time {word} ns is over a day")
    return time_ns
