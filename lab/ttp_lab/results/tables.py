"""Tables of results, and how they are written. `pandas.DataFrame` takes both columns and lists of rows."""

import csv
import functools
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]
Row = Mapping[str, Any]

ROWS_AT_ONCE = 4096


def records(columns: Columns) -> list[dict[str, Any]]:
    """The same table as rows of plain values, with None for NaN."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(_plain, columns.values()), strict=True)]


def _plain(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "f" and not (is_finite := np.isfinite(column)).all():
        column = np.where(is_finite, column, np.array(None))
    values: list[Any] = column.tolist()
    return values


def _slices(columns: Columns) -> Iterator[list[NDArray[Any]]]:
    for first in range(0, max(map(len, columns.values()), default=0), ROWS_AT_ONCE):
        yield [column[first : first + ROWS_AT_ONCE] for column in columns.values()]


def json_value(value: Any) -> Any:
    """The value in JSON's own types. What JSON has no type for becomes text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    )
    return f"'{value}" if is_formula else value


def write_csv(path: Path, rows: Sequence[Row], header: Iterable[str] = ()) -> None:
    """`header` names columns that are wanted even if no row has them."""
    keys = list(dict.fromkeys([*header, *(key for row in rows for key in row)]))
    _write_cells(path, keys, ([_cell(row.get(key)) for key in keys] for row in rows))


def write_columns_csv(path: Path, columns: Columns) -> None:
    """Writes what `write_csv` would of `records(columns)`, but never holds all rows."""
    cell = functools.cache(_cell)
    slices = (
        zip(
            *(map(cell, each.tolist()) if each.dtype == object else _plain(each) for each in part),
            strict=True,
        )
        for part in _slices(columns)
    )
    _write_cells(path, columns, itertools.chain.from_iterable(slices))


def _write_cells(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(rows)


def json_line(whole: Mapping[str, Any]) -> Iterator[str]:
    """An object's JSON and a newline, piece by piece. A value that is `Columns` becomes its `records`."""
    yield "{"
    for number, (key, value) in enumerate(whole.items()):
        yield f"{', ' * (number > 0)}{json.dumps(key)}: "
        if isinstance(value, dict) and isinstance(next(iter(value.values()), None), np.ndarray):
            yield from _json_records(value)
        else:
            yield json.dumps(value, allow_nan=False)
    yield "}\n"


def _json_records(columns: Columns) -> Iterator[str]:
    quoted = functools.cache(json.dumps)
    form = "{" + ", ".join(f"{quoted(key)}: %s" for key in columns) + "}"
    yield "["
    for number, part in enumerate(_slices(columns)):
        texts = [
            map(quoted, each.tolist()) if each.dtype == object else json.dumps(_plain(each))[1:-1].split(", ")
            for each in part
        ]
        yield ", " * (number > 0) + ", ".join(map(form.__mod__, zip(*texts, strict=True)))
    yield "]"


def write_json(path: Path, whole: Mapping[str, Any]) -> None:
    """The file appears whole or not at all."""
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            file.writelines(json_line(whole))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
