"""`ttpfabric perf`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ttp_input.units import format_rate, format_size, format_time, time_ps
from ttp_lab.cli import live_options, options

if TYPE_CHECKING:
    from ttp_lab.live.run.perf import Interval


def perf(
    src: Annotated[str, Argument(metavar="SRC", help="The sending host, such as h0.")],
    dst: Annotated[str, Argument(metavar="DST", help="The receiving host.")],
    time: Annotated[str, Option("--time", "-t", metavar="TIME", help="How long to send.")] = "5s",
    vc: Annotated[int, Option(min=0, max=2, help="The virtual channel.")] = 2,
    cc: Annotated[str, Option(metavar="NAME", help=f"{options.CONTROLS}.")] = "ecn",
    fabric: live_options.Fabric = None,
    as_json: options.Json = False,
) -> None:
    """Measure TTP goodput and latency between two hosts of a running fabric."""
    import asyncio

    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.run import perf as measuring

    duration_s, layout = time_ps(time) / 1e12, find(fabric).layout
    intervals: list[Interval] = []
    report = intervals.append if as_json else lambda interval: print(_line(interval), flush=True)
    whole = asyncio.run(measuring.perf(layout, src, dst, duration_s, vc, cc, report))
    if as_json:
        print(
            json.dumps({"src": src, "dst": dst, **asdict(whole), "intervals": list(map(asdict, intervals))})
        )
    else:
        print(f"{src} to {dst}, on cables of {format_rate(layout.topology.host_rate_bps)}:\n{_line(whole)}")


def _line(interval: "Interval") -> str:
    times = interval.median_round_trip_s, interval.p99_round_trip_s
    median, p99 = ("-" if time_s is None else format_time(time_s) for time_s in times)
    return (
        f"{interval.start_s:5.1f} to {interval.end_s:5.1f} s  {format_size(interval.acked_bytes):>9}  "
        f"{format_rate(interval.goodput_bps):>10}  round trip {median:>8}, p99 {p99:>8}  "
        f"{interval.replayed_frames} replayed"
    )
