"""The data that the page draws, recorded or live. docs/reference/recordings.md describes it."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttp_lab.flows import Floats, Ints

#: The TTP links whose rates are shown.
MOST_LINKS = 1024
#: More lines than this can't be told apart in a chart. The last takes all further labels or jobs.
MOST_GROUPS = 5
MOST_EVENTS = 2000


class CableRow(NamedTuple):
    """Cable number n has two directions: 2n leaves `a`, and 2n + 1 leaves `b`."""

    a: str
    a_port: int
    b: str
    b_port: int
    rate_bps: int
    buffer_frames: int

    @property
    def name(self) -> str:
        return f"{self.a}:{self.a_port}-{self.b}:{self.b_port}"


class LinkRow(NamedTuple):
    src: str
    dst: str
    vc: int
    group: int
    job: str


class Frame(NamedTuple):
    """What happened in the `span_s` that end `time_s` after the start of a step."""

    step: int
    time_s: float
    span_s: float
    #: For each direction: the share of its rate that was used, its queue, and its drops.
    load: Floats
    queue_frames: Ints
    dropped_frames: Ints
    #: For each switch, the drops that can't be put down to one of its ports.
    discarded_frames: Ints
    #: For each TTP link, as a share of a host cable's rate.
    link_load: Floats
    #: For each group.
    goodput_bps: Sequence[float]
    p99_s: Sequence[float | None]
    #: By cable, a word for what is wrong with it.
    states: Mapping[int, str]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "load": percents(self.load),
            "link_load": percents(self.link_load),
            "queue_frames": sparse(self.queue_frames),
            "dropped_frames": sparse(self.dropped_frames),
            "discarded_frames": sparse(self.discarded_frames),
        }


def percents(shares: Floats) -> str:
    """One byte each. Rounding down keeps a sum within its cable, and a trickle is still 1."""
    whole = np.maximum(np.minimum(shares * 100 + 1e-6, 100), shares > 0)
    return base64.b64encode(whole.astype(np.uint8).data).decode()


def sparse(counts: Ints) -> list[list[int]]:
    """The indexes of what is not 0, and the values there."""
    (indexes,) = counts.nonzero()
    return [indexes.tolist(), counts[indexes].tolist()]


def packed(rows: Any) -> dict[str, Any]:
    """A large table of numbers. As JSON's own it would take longer to write than a small run does."""
    kind = "<f8" if rows.dtype.kind == "f" else "<i2" if rows.max(initial=0) < 1 << 15 else "<i4"
    cells = np.ascontiguousarray(rows, kind)
    return {
        "type": cells.dtype.name,
        "shape": cells.shape,
        "cells": base64.b64encode(cells.tobytes()).decode(),
    }
