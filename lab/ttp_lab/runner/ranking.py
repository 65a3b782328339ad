"""A comparison's ranking in words and cells, for the terminal and the replay alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ttp_input.units import format_size, format_time
from ttp_lab.results.tables import Row
from ttp_lab.runner.grid import grouped


class Measure(NamedTuple):
    """What is ranked by: a time, of which less is better, and its ratio to the ideal."""

    title: str
    key: str
    over_ideal: str
    #: Further times to show, by their titles.
    parts: tuple[tuple[str, str], ...] = ()


COMPLETION = Measure("completion", "completion_s", "over_ideal")
#: Where jobs follow a graph. It is the mean over the jobs, each with the mean of its iterations.
ITERATION = Measure(
    "iteration", "iteration_s", "iteration_over_ideal", (("exposed", "exposed_communication_s"),)
)


class Ranking(NamedTuple):
    """Rows are ranked among those that differ only in the first key with several values."""

    keys: Sequence[str]
    measure: Measure
    #: Those of `grid.spread`, each group's best first.
    rows: list[Row]
    #: For each row: its keys' values, and then its figures.
    cells: list[list[str]]
    #: One for each group.
    verdicts: list[str]

    @property
    def headers(self) -> list[str]:
        times = [self.measure.title, "least to greatest", *(title for title, _ in self.measure.parts)]
        return [*self.keys, *times, "over ideal", "speed-up", "failed"]

    def place_of(self, run: Row) -> int:
        """Of the row that a run counts in."""
        return next(n for n, row in enumerate(self.rows) if all(row[key] == run[key] for key in self.keys))

    def to_json(self) -> dict[str, object]:
        return {"headers": self.headers, "rows": self.cells, "verdicts": self.verdicts}


def shown(value: float | None, form: Callable[[float], str] = "{:.2f}".format) -> str:
    return "-" if value is None else form(value)


def ranked(summary: Sequence[Row], keys: Sequence[str]) -> Ranking:
    """A speed-up is over the group's row that was given first."""
    varied = [key for key in keys if any(row[key] != summary[0][key] for row in summary)] or list(keys)
    measure = ITERATION if all(ITERATION.key in row for row in summary) else COMPLETION
    ranking = Ranking(keys, measure, [], [], [])
    for held, group in grouped(summary, varied[1:]).items():
        rows = sorted(group, key=partial(_standing, measure.key))
        ranking.rows.extend(rows)
        ranking.cells.extend(_cells(row, keys, measure, group[0].get(measure.key)) for row in rows)
        given = ", ".join(map("{}={}".format, varied[1:], held))
        ranking.verdicts.append(
            (f"With {given}: " if given else "") + _verdict(rows, varied[:1], measure.key)
        )
    return ranking


def _standing(figure: str, row: Row) -> tuple[float, ...]:
    """Where `until` stopped the steps, the bytes that arrived decide."""
    return row["failed"], row.get(figure) or float("inf"), -(row.get("delivered_bytes") or 0)


def _cells(row: Row, keys: Sequence[str], measure: Measure, first_s: float | None) -> list[str]:
    mean_s, least_s, greatest_s = (row.get(f"{measure.key}{end}") for end in ("", "_min", "_max"))
    return [
        *(str(row[key]) for key in keys),
        shown(mean_s, format_time),
        f"{shown(least_s, format_time)} to {shown(greatest_s, format_time)}",
        *(shown(row.get(key), format_time) for _, key in measure.parts),
        shown(row.get(measure.over_ideal)),
        shown(first_s / mean_s if first_s and mean_s else None),
        f"{row['failed']} of {row['runs']}",
    ]


def _verdict(rows: Sequence[Row], keys: Sequence[str], figure: str) -> str:
    def name(row: Row) -> str:
        return "".join(f"{key}={row[key]}" for key in keys) or "The workload"

    best, others = rows[0], rows[1:]
    seeds = f"in the mean of {best['runs']} seeds" if best["runs"] > 1 else "with one seed"
    if best["failed"]:
        return "Every setting had a run that failed."
    if not best.get(figure):
        return f"{name(best)} delivered most before the stop: {format_size(best['delivered_bytes'])} {seeds}."
    tied = [row for row in rows if row.get(figure) == best[figure]]
    how = "took" if not others else "was fastest:" if len(tied) == 1 else "were fastest:"
    text = f"{' and '.join(map(name, tied))} {how} {format_time(best[figure])} {seeds}."
    if following := next((row for row in others if row not in tied and row.get(figure)), None):
        text += f" Next was {name(following)}, with {format_time(following[figure])}."
    return text
