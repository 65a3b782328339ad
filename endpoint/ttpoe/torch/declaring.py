"""Tells the fabric's controller a job's name and traffic, by the command `ttpfabric declare`.

The controller then places the links that have only one lane, and `status` and the dashboard name the job.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch import distributed

from ttpoe.collectives import schedule
from ttpoe.variables import CONTROLLER, JOB
from ttpoe.wire import format_mac

_DECLARE = sys.executable, "-P", "-m", "ttp_lab.cli", "declare"
_KEY = "ttpoe/groups"
#: Sizes are not known beforehand. They only tell the controller that the rings matter most.
_RING_BYTES, _OTHER_BYTES = 1_000_000, 1000

_log = logging.getLogger(__name__)

Phase = list[dict[str, str | int]]


def from_environment(store: distributed.Store) -> "Declarer | None":
    controller = os.environ.get(CONTROLLER)
    return Declarer(store, controller, os.environ.get(JOB) or Path(sys.argv[0]).stem) if controller else None


def phases(groups: Sequence[Sequence[int]]) -> list[Phase]:
    """The rings of all groups come first, then their ways back, then the steps of small all-reduces."""
    found: dict[int, dict[tuple[int, int], int]] = {}
    for macs in groups:
        ring = next(schedule("allreduce", "ring", len(macs)).rounds)
        others = [
            (each.src, each.dst) for each in schedule("allreduce", "halving-doubling", len(macs)).rounds
        ]
        for number, (src, dst) in enumerate([(ring.src, ring.dst), (ring.dst, ring.src), *others]):
            for pair in zip((macs[rank] for rank in src), (macs[rank] for rank in dst), strict=True):
                if not any(pair in phase for phase in found.values()):
                    found.setdefault(number, {})[pair] = _OTHER_BYTES if number else _RING_BYTES
    return [
        [
            {"src": format_mac(src), "dst": format_mac(dst), "bytes": size}
            for (src, dst), size in phase.items()
        ]
        for _, phase in sorted(found.items())
    ]


class Declarer:
    """No rank knows all groups. So a group's first rank adds it to a list in the store, and declares all."""

    def __init__(self, store: distributed.Store, controller: str, job: str) -> None:
        self._store, self._job = store, job
        self._place = "--url" if ":" in controller else "--fabric", controller
        self._thread = ThreadPoolExecutor(1, "ttpoe-declaring")
        self._declared = b""
        self._withdraws = False

    def add_group(self, macs: Sequence[int], withdraws: bool) -> None:
        self._withdraws |= withdraws
        self._store.append(_KEY, json.dumps(macs) + "\n")
        self._thread.submit(self._declare)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._withdraws and self._declared:
            self._run("--withdraw")

    def _declare(self) -> None:
        """Another rank's older list may land after ours, but that rank then finds that it has grown."""
        while (listed := self._store.get(_KEY)) != self._declared:
            with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
                json.dump(phases([json.loads(line) for line in dict.fromkeys(listed.splitlines())]), file)
                file.flush()
                if not self._run("--phases", file.name):
                    return
            self._declared = listed

    def _run(self, *options: str) -> bool:
        """A job needs no controller, so a failure is only logged."""
        command = [*_DECLARE, *self._place, *options, "--", self._job]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if done.returncode > 0 and "--withdraw" not in options:
            _log.warning(
                "ttpoe: the controller was not told of the job %s: %s", self._job, done.stderr.strip()
            )
        return done.returncode == 0
