"""Recordings of version 1, which kept each path in a frame, and programs that read them so."""

import base64
import re
import struct
from bisect import bisect_left
from typing import Any

Run = dict[str, Any]

_REPAIR = re.compile(r"is mended$|starts, empty$|is back$|^a new controller starts$")
_CODES = {"int16": "h", "int32": "i", "float64": "d"}


def upgraded(run: Run) -> Run:
    """A path's time was not recorded, so it gets the earliest that it can have had."""
    rows, times_s = [], []
    for frame in run["frames"]:
        for link, path in frame["paths"].items():
            for lane, hops in frame.get("lanes", {}).get(link, {"0": path}).items():
                rows.append([int(link), int(lane), frame["step"], *hops])
                times_s.append(max(0.0, frame["time_s"] - frame["span_s"]))
    width = max(map(len, rows), default=3)
    cells = [cell for row in rows for cell in row + [-1] * (width - len(row))]
    events = [
        event | {"kind": "repair"} if event["kind"] == "fault" and _REPAIR.search(event["text"]) else event
        for event in run["events"]
    ]
    return run | {
        "events": events,
        "reports": _packed("int32", [len(rows), width], cells),
        "report_times_s": _packed("float64", [len(rows)], times_s),
    }


def with_paths(run: Run) -> Run:
    """Gives each frame the latest report of each TTP link in it, under `paths`."""
    frames = [frame | {"paths": {}} for frame in run["frames"]]
    ends = [(frame["step"], frame["time_s"]) for frame in frames]
    cells, width = _cells(run["reports"]), run["reports"]["shape"][1]
    for row, time_s in enumerate(_cells(run["report_times_s"]) if frames else ()):
        link, _, step, *hops = cells[row * width : (row + 1) * width]
        frame = frames[min(bisect_left(ends, (step, time_s)), len(frames) - 1)]
        frame["paths"][str(link)] = [cell for cell in hops if cell >= 0]
    return run | {"frames": frames}


def _packed(kind: str, shape: list[int], cells: list[Any]) -> dict[str, Any]:
    data = struct.pack(f"<{len(cells)}{_CODES[kind]}", *cells)
    return {"type": kind, "shape": shape, "cells": base64.b64encode(data).decode()}


def _cells(table: dict[str, Any]) -> list[Any]:
    return [
        cell for (cell,) in struct.iter_unpack(f"<{_CODES[table['type']]}", base64.b64decode(table["cells"]))
    ]
