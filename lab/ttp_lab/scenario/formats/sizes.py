"""Distributions of flow sizes, and their files: rows of `bytes cumulative`, running to 1 or to 100.

Those made for ns-2 have a third column between the two, which ns-2 does not use either.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.text import rows
from ttp_lab.flows import MAX_FLOW_BYTES, Floats, Ints


class Sizes(NamedTuple):
    """Sizes are uniform between neighbouring points. The first point's share all has its size."""

    size_bytes: Floats
    cumulative: Floats
    #: What the user should know about how their file was read.
    notes: tuple[str, ...] = ()

    @property
    def mean_bytes(self) -> float:
        return float(self.size_bytes[0] * self.cumulative[0] + np.trapezoid(self.size_bytes, self.cumulative))

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        sizes = np.interp(rng.random(count), self.cumulative, self.size_bytes)
        return np.maximum(np.rint(sizes), 1).astype(np.int64)


def fixed(size_bytes: int) -> Sizes:
    return Sizes(np.array([float(size_bytes)]), np.array([1.0]))


def web_search() -> Sizes:
    """Our own curve with the shape of web search: most flows are small, most bytes are in those over 1 MB."""
    sizes, shares = [4e3, 1e5, 1e6, 1e7, 3e7], [0, 0.55, 0.70, 0.97, 1]
    cumulative = np.linspace(0, 1, 101)
    return Sizes(np.exp(np.interp(cumulative, shares, np.log(sizes))), cumulative)


def read_sizes(path: Path, text: str) -> Sizes:
    points: list[tuple[float, float]] = []
    line, columns = None, len(next(rows(text)).words)
    for line, words in rows(text):
        try:
            points.append(_point(words, columns, points[-1] if points else (0, 0)))
        except InputError as error:
            raise InputError(error.cause, path, line) from None
    if not points or not any(abs(points[-1][1] / whole - 1) < 1e-4 for whole in (1, 100)):
        raise InputError("the last column must end at 1 or at 100", path, line)
    note = f"{path.name}: column 1 is read as bytes, not packets, and column 2 is not used"
    size_bytes, cumulative = np.array(points).T
    sizes = Sizes(size_bytes, cumulative / cumulative[-1], (note,) * (columns == 3))
    if sizes.mean_bytes < 1:
        raise InputError("the mean size is under one byte", path)
    return sizes


def _point(words: list[str], columns: int, last: tuple[float, float]) -> tuple[float, float]:
    if len(words) != columns:
        raise InputError(
            f"a row is {columns} numbers, from a size in bytes to the share of flows up to that size"
        )
    size, share = units.number(words[0], "the size"), units.number(words[-1].removesuffix("%"), "the share")
    if size > MAX_FLOW_BYTES:
        raise InputError("the size is over the limit of 1 TB")
    if size < last[0] or share < last[1]:
        raise InputError("neither column may decrease")
    return size, share
