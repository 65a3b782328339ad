"""What a large or long run needs: memory in proportion, and word of its progress."""

import itertools
import re
import subprocess
import sys
import time

from tests.scenario.command import ttpfabric
from ttp_lab import api
from ttp_lab.cli import terminal
from ttp_lab.sim import target

MEASURED = """
from ttp_lab import api
assert not api.run("permutation", size="64KB", topology="fat-tree:k={k},rate=400G", payload=4096).errors
status = dict(line.split(":") for line in open("/proc/self/status"))
print(*(status[name].split()[0] for name in ("VmPeak", "VmHWM")))
"""


class Progress(api.Observer):
    def __init__(self):
        self.told = []

    def step_progress(self, step, elapsed_s, delivered_bytes):
        self.told.append((step, elapsed_s, int(delivered_bytes.sum())))


def test_a_host_takes_a_megabyte_of_address_space_at_most_and_far_less_memory(monkeypatch):
    monkeypatch.setenv("TTPFABRIC_THREADS", "1")  # each further one maps a stack and a heap
    api.run("permutation", size="64KB")  # so that neither compiles
    small, large = (
        [int(kb) for kb in subprocess.check_output([sys.executable, "-c", MEASURED.format(k=k)]).split()]
        for k in (4, 16)
    )
    mapped_kb, used_kb = ((more - less) / 1024 for less, more in zip(small, large, strict=True))
    assert mapped_kb < 1200
    assert used_kb < 200


def test_progress_rises_within_a_step_and_changes_no_result(monkeypatch):
    options = {"topology": "fat-tree:k=8", "size": "4MB", "steps": 2}
    monkeypatch.setattr(target, "_PROGRESS_INTERVAL_S", 0)
    observer = Progress()
    watched = api.run("permutation", observer=observer, **options)
    assert observer.told == sorted(observer.told)
    assert any(0 < delivered < 128 * 4_000_000 for step, _, delivered in observer.told if step == 1)
    monkeypatch.setattr(target, "_PROGRESS_INTERVAL_S", 1e9)
    assert watched.steps == api.run("permutation", **options).steps


def test_a_pipe_gets_lines_with_the_time_left_from_a_long_run_and_none_from_a_short_one(monkeypatch, capsys):
    api.run("permutation", size="9KB")
    assert ttpfabric(capsys, "run", "permutation", "--size", "9KB", "--json").err == ""

    def slowly(experiment, *arguments):
        time.sleep(0.01)
        return is_over(experiment, *arguments)

    is_over = target.Experiment._is_over
    monkeypatch.setattr(target.Experiment, "_is_over", slowly)
    monkeypatch.setattr(target, "_PROGRESS_INTERVAL_S", 0)
    monkeypatch.setattr(terminal, "LINE_INTERVAL_S", 0.02)
    status, out, err = ttpfabric(capsys, "run", "permutation", "--size", "9KB", "--steps", 20, "--json")
    shares = [
        int(each)
        for each in re.findall(r"^permutation: step \d+ of 20, (\d+)%, about \d+ s left$", err, re.M)
    ]
    assert (status, out.count("\n"), len(set(shares)) > 2) == (0, 1, True)
    assert all(earlier <= later for earlier, later in itertools.pairwise(shares))
