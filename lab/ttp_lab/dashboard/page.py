"""The page as one piece of text, and the replay file that holds it with its recording."""

import base64
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from ttp_input.errors import InputError, unknown
from ttp_lab.dashboard.earlier_format import upgraded, with_paths

#: Of the data that `frames` describes.
FORMAT_VERSION = 2
REPLAY_FILE = "replay.html"
#: Of a comparison's runs, this many go into its one replay.
MOST_RUNS = 12
MOST_RECORDING_BYTES = 1 << 30
#: They share one scope, in this order.
SCRIPTS = (
    *("text", "graph", "reports", "run", "snapshot", "axis"),
    *("tiers", "mesh", "shapes", "cables", "nodes", "marks", "map", "charts", "ranks"),
    *("table", "details", "flows", "log", "words", "pane", "address", "live", "controls", "app"),
)
_DATA = re.compile(r'<script id="data" type="text/plain">([A-Za-z0-9+/=]*)</script>')


def page(data: Mapping[str, Any]) -> str:
    """The data goes in as compressed JSON in base64, so no name in it can ever be read as markup."""
    web = files("ttp_lab.dashboard") / "web"
    script = "\n".join((web / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    text = json.dumps(
        {"version": FORMAT_VERSION, **data}, separators=(",", ":"), allow_nan=False, check_circular=False
    )
    parts = {
        "style": (web / "style.css").read_text("utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": base64.b64encode(gzip.compress(text.encode(), 1, mtime=0)).decode(),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (web / "page.html").read_text("utf-8"))


def write_replay(folder: Path, runs: Sequence[Mapping[str, Any]], **more: Any) -> Path:
    path = folder / REPLAY_FILE
    path.write_text(page({"runs": runs, **more}), "utf-8")
    return path


def read_replay(path: Path) -> list[dict[str, Any]]:
    """The runs in a replay file, or in that of a run's folder."""
    return [with_paths(run) for run in recorded_runs(path)]


def recorded_runs(path: Path) -> list[dict[str, Any]]:
    """As the page takes them."""
    path = path / REPLAY_FILE if path.is_dir() else path
    try:
        found = _DATA.search(path.read_text("utf-8", errors="replace"))
        packed = base64.b64decode(found[1] if found else "")
        data = json.loads(zlib.decompressobj(wbits=31).decompress(packed, MOST_RECORDING_BYTES))
        version, runs = data["version"], list(data["runs"])
        if version == 1:
            return [upgraded(run) for run in runs]
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    except (ValueError, LookupError, TypeError, zlib.error):
        raise InputError("this is not a replay that `--out` wrote, or it is damaged", path) from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"its format is version {version}, and this ttpfabric reads up to {FORMAT_VERSION}", path
        )
    return runs


def join_replays(
    folder: Path, run_folders: Mapping[str, Path], comparison: Mapping[str, Any] | None = None
) -> Path:
    """One replay of the first runs in these folders, by the titles to give them."""
    chosen = list(run_folders.items())[:MOST_RUNS]
    runs = [recorded_runs(path)[0] | {"title": title} for title, path in chosen]
    return write_replay(folder, runs, all_runs=len(run_folders), comparison=comparison)


def recorded_blame(path: Path, job: str | None, step: int) -> dict[str, Any]:
    """What `ttpfabric blame` answers from a replay."""
    runs = recorded_runs(path)
    if len(runs) != 1:
        raise InputError(f"it holds {len(runs)} runs; give the folder of one", path)
    answers, steps = runs[0]["blame"], len(runs[0]["steps_s"])
    if job is not None and all(answer["job"] != job for answer in answers):
        raise InputError(unknown("job", job, (answer["job"] for answer in answers)), path)
    found = [
        each
        for each in answers
        if step in (each["step"], each["step"] - steps) and job in (None, each["job"])
    ]
    if not found:
        raise InputError(f"it holds no detail for index {step}; its steps have 0 to {steps - 1}", path)
    return {"jobs": found}
