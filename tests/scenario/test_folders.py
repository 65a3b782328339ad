"""A folder holds one whole run or the one before, and the user's own files."""

import json
import os
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.scenario.command import ttpfabric
from ttp_lab import api
from ttp_lab.runner.earlier import RUN_FILES
from ttp_lab.runner.staging import drafting

SMALL = ("permutation", "--size", "20KB")
COMMANDS = {
    "run": ("run", *SMALL),
    "capture": ("run", *SMALL, "--capture", "h0-leaf0"),
    "compare": ("compare", *SMALL, "--seeds", 1, "--routing", "ecmp,wcmp"),
}


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@contextmanager
def no_large_files(_folder):
    """Like a disk that fills up part of the way through. Python ignores the signal, so a write fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def no_blocks(folder):
    filler = folder.parent / "filler"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, os.statvfs(folder).f_bavail * os.statvfs(folder).f_bsize)
    yield


@contextmanager
def no_inodes(folder):
    for number in range(os.statvfs(folder).f_favail):
        (folder.parent / f"filler-{number}").touch()
    yield


@pytest.fixture(params=[no_large_files, no_blocks, no_inodes])
def disk(request, tmp_path):
    """A folder, and a context in which its disk is full."""
    if request.param is no_large_files:
        yield tmp_path / "out", no_large_files
        return
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,nr_inodes=100", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root on Linux")
    yield tmp_path / "out", request.param
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_keeps_the_previous_run_and_the_result_is_still_printed(capsys, disk, command):
    out, full = disk
    assert ttpfabric(capsys, *COMMANDS[command], "--out", out).status == 0
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with full(out):
        done = ttpfabric(capsys, *COMMANDS[command], "--seed", 2, "--out", out, "--json")
    printed = json.loads(done.out)
    assert (done.status, contents(out)) == (1, before)
    assert f"nothing was saved in {out}" in done.err
    assert (printed.get("steps") or printed["runs"])[0]["completion_s"] > 0


def test_a_capture_that_does_not_fit_leaves_the_previous_one(capsys, disk, monkeypatch):
    out, full = disk
    out.mkdir()
    monkeypatch.chdir(out)
    assert ttpfabric(capsys, *COMMANDS["capture"]).status == 0
    before = contents(out)
    with full(out):
        done = ttpfabric(capsys, *COMMANDS["capture"], "--seed", 2)
    assert (done.status, contents(out), list(before)) == (1, before, ["h0-leaf0.pcap"])
    assert "over ideal" in done.out


@pytest.mark.parametrize("disk", [no_blocks], indirect=True)
def test_a_sweep_on_a_full_disk_prints_its_table_and_keeps_the_previous_one(capsys, disk):
    out, full = disk
    sweep = ("sweep", *SMALL, "--workers", 1, "--out", out, "--json")
    assert ttpfabric(capsys, *sweep, "--seeds", 1).status == 0
    before = contents(out)
    with full(out):
        done = ttpfabric(capsys, *sweep, "--seeds", 2)
    assert (done.status, contents(out)) == (1, before)
    assert all(run["completion_s"] > 0 for run in json.loads(done.out)["runs"])
    assert "the next sweep repeats them" in done.err


def test_the_demo_on_a_full_disk_keeps_the_previous_one_until_a_run_replaces_it(capsys, tmp_path):
    assert ttpfabric(capsys, "demo", "--out", tmp_path).status == 0
    before = contents(tmp_path)
    with no_large_files(tmp_path):
        done = ttpfabric(capsys, "demo", "--seed", 2, "--out", tmp_path)
    assert (done.status, contents(tmp_path)) == (1, before)
    assert ("bystander goodput" in done.out, "Watch the runs" in done.out) == (True, False)
    ttpfabric(capsys, *COMMANDS["run"], "--out", tmp_path)
    assert set(contents(tmp_path)) == set(RUN_FILES)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (COMMANDS["capture"], COMMANDS["run"]),
        (COMMANDS["capture"], COMMANDS["compare"]),
        (COMMANDS["compare"], COMMANDS["run"]),
        (COMMANDS["compare"], ("compare", *SMALL, "--seeds", 1, "--cc", "ecn,fixed")),
    ],
)
def test_a_reused_folder_holds_the_new_run_and_the_users_files_alone(capsys, tmp_path, first, second):
    fresh, reused = tmp_path / "fresh", tmp_path / "reused"
    ttpfabric(capsys, *first, "--out", reused)
    for folder in fresh, reused:
        api.run("permutation", size="1KB", out=folder / "1-mine")
        (folder / "leaf0-spine0.pcap").write_text("mine")
        assert ttpfabric(capsys, *second, "--out", folder).status == 0
    assert contents(reused).keys() == contents(fresh).keys()
    assert {"1-mine/result.json", "leaf0-spine0.pcap"} < contents(reused).keys()


def test_a_file_of_the_users_under_one_of_our_names_is_not_written_over(capsys, tmp_path):
    (tmp_path / "flows.csv").write_text("mine")
    refused = ttpfabric(capsys, *COMMANDS["run"], "--out", tmp_path)
    assert (refused.status, contents(tmp_path)) == (2, {"flows.csv": b"mine"})
    assert "flows.csv: this is not one of an earlier run's results" in refused.err


def test_an_interrupted_run_leaves_the_previous_one(tmp_path):
    class Interrupting(api.Observer):
        def sample(self, sample):
            raise KeyboardInterrupt

    result = api.run("permutation", size="20KB", capture="h0-leaf0", out=tmp_path)
    assert [path for _, path in result.scenario.captures] == [tmp_path / "h0-leaf0.pcap"]
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        api.run("incast", capture="h0-leaf0", out=tmp_path, observer=Interrupting())
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_while_files_change_places_is_undone(tmp_path, monkeypatch, failing):
    for name in "ab":
        (tmp_path / name).write_text("old")
    before, rename, calls = contents(tmp_path), Path.rename, iter(range(99))

    def renamed(source, target):
        if next(calls) == failing:
            raise OSError(5, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", renamed)
    with drafting(tmp_path, lambda folder: [folder / "a"]) as draft:
        (draft.path / "sub").mkdir()
        for name in ("b", "sub/c"):
            (draft.path / name).write_text("new")
    assert (draft.has_failed, contents(tmp_path)) == (True, before)


def test_a_killed_commands_draft_is_removed_and_a_running_ones_is_not(tmp_path):
    (tmp_path / ".ttpfabric-draft-0" / "new").mkdir(parents=True)
    with drafting(tmp_path, lambda _: ()) as running:
        with drafting(tmp_path, lambda _: ()):
            pass
        (running.path / "a").write_text("new")
    assert contents(tmp_path) == {"a": b"new"}
