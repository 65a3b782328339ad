"""A sweep's plots. A line is the mean of the seeds, and its band is their range."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogFormatter

from ttp_lab.runner.grid import grouped
from ttp_lab.runner.sweep.record import SHARES, Record

Series = Mapping[str, Sequence[Record]]

MOST_BARS = 60
MOST_LINES = 12
#: Okabe and Ito's colours, which do not set red against green.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
_QUEUE_POINTS = 400


def write(folder: Path, runs: Sequence[tuple[str, Record]]) -> None:
    """`runs` pairs each record's `gist` with the name of its combination of settings."""
    series: dict[str, list[Record]] = {}
    for name, record in runs:
        series.setdefault(name, []).append(record)
    plots = (
        ("completion", _completion, MOST_BARS),
        ("slowdown", _slowdown, MOST_LINES),
        ("cdf", _cdf, MOST_LINES),
        ("queues", _queues, MOST_LINES),
    )
    # Names are users' text, in which a dollar sign starts no formula.
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        for name, draw, most in plots:
            figure = Figure(figsize=(9, 4.5), layout="constrained")
            draw(figure, dict(itertools.islice(series.items(), most)))
            if len(series) > most:
                figure.supxlabel(f"The first {most} of {len(series)} combinations", size="small")
            figure.savefig(folder / f"{name}.png", dpi=120)


def _styles() -> Iterator[dict[str, Any]]:
    return ({"color": colour, "linestyle": line} for line in ("-", "--") for colour in _COLOURS)


def _completion(figure: Figure, series: Series) -> None:
    figure.set_figheight(1.5 + 0.35 * len(series))
    axes = figure.subplots()
    for place, records in enumerate(series.values()):
        ratios = np.array([record["row"]["over_ideal"] for record in records], dtype=float)
        axes.barh(place, ratios.mean(), height=0.6, color=_COLOURS[4])
        axes.plot(ratios, np.full(len(ratios), place), "k.")
    axes.axvline(1, color="black", linestyle=":")
    axes.set_yticks(range(len(series)), list(series))
    axes.invert_yaxis()
    axes.set(xlabel="completion / ideal", title="The last step's completion: each seed, and their mean")


def _slowdown(figure: Figure, series: Series) -> None:
    axes = figure.subplots()
    for (name, records), style in zip(series.items(), _styles(), strict=False):
        by_size = grouped((row for record in records for row in record["slowdown_by_size"]), ["up_to_bytes"])
        sizes = sorted(by_size)
        seeds = (np.array([row["p99"] for row in by_size[size]], dtype=float) for size in sizes)
        mean, least, most = np.array([(each.mean(), each.min(), each.max()) for each in seeds]).T
        axes.plot(bounds := [size for (size,) in sizes], mean, marker="o", label=name, **style)
        axes.fill_between(bounds, least, most, color=style["color"], **_BAND)
    axes.set(
        xscale="log",
        xlabel="flow size, up to",
        ylabel="p99 slowdown",
        title="Slowdown, with the seeds' range",
    )
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.xaxis.set_minor_formatter("")
    _finish(figure, axes)


def _cdf(figure: Figure, series: Series) -> None:
    times, slowdowns = figure.subplots(1, 2, sharey=True)
    for (name, records), style in zip(series.items(), _styles(), strict=False):
        for axes, key in ((times, "time_s"), (slowdowns, "slowdown")):
            if seeds := [record["quantiles"][key] for record in records if key in record["quantiles"]]:
                axes.plot(np.mean(seeds, axis=0), SHARES, label=name if axes is times else None, **style)
                least, most = np.min(seeds, axis=0), np.max(seeds, axis=0)
                axes.fill_betweenx(SHARES, least, most, color=style["color"], **_BAND)
    times.set(xscale="log", xlabel="flow completion time", ylabel="share of flows")
    slowdowns.set(xscale="log", xlabel="slowdown")
    times.xaxis.set_major_formatter(EngFormatter("s"))
    times.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
    slowdowns.xaxis.set_major_formatter(LogFormatter())
    slowdowns.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
    figure.suptitle("The last step's flows, with the seeds' range")
    _finish(figure, times)


def _queues(figure: Figure, series: Series) -> None:
    axes = figure.subplots()
    for (name, records), style in zip(series.items(), _styles(), strict=False):
        runs = [record["deepest_queue"].T for record in records if len(record["deepest_queue"])]
        times_s = np.linspace(0, max((times[-1] for times, _ in runs), default=0), _QUEUE_POINTS)
        seeds = np.array(
            [np.interp(times_s, times, frames, right=0) for times, frames in runs] or [0 * times_s]
        )
        axes.plot(times_s, seeds.mean(axis=0), label=name, **style)
        axes.fill_between(times_s, seeds.min(axis=0), seeds.max(axis=0), color=style["color"], **_BAND)
    axes.set(
        xlabel="time in the last step", ylabel="frames", title="The deepest queue, with the seeds' range"
    )
    axes.xaxis.set_major_formatter(EngFormatter("s"))
    _finish(figure, axes)


def _finish(figure: Figure, axes: Axes) -> None:
    axes.set_ylim(bottom=0)
    if axes.lines:
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
