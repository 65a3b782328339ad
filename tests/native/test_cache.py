"""The code cache on a bad disk."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from ttp_native import cache

PROGRAM = """
import ctypes, sys
from ttp_native.jit import callback, entry_point
def double(number): return 2 * number
entry, function = entry_point(double), callback(double)
from_c = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(function.address)
print(entry(21), from_c(4), entry.cache_hits + function.cache_hits, "numba" in sys.modules)
"""
COMPILED, LOADED = "42 8 0 True\n", "42 8 2 False\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TTPFABRIC_CACHE", str(tmp_path / "cache"))
    (tmp_path / "main.py").write_text(PROGRAM)
    return tmp_path / "cache"


def run(folder, *wrapper, **options):
    command = [*wrapper, sys.executable, "-B", folder.parent / "main.py"]
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, **options)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_no_damaged_file_is_believed(folder):
    cache.store("kind/name", b"machine code")
    (file,) = files(folder)
    whole = file.read_bytes()
    assert cache.load("kind/name") == b"machine code"
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert cache.load("kind/name") is None


def test_empty_and_cut_off_code_is_compiled_and_stored_again(folder):
    assert run(folder) == COMPILED
    first, second = files(folder)
    os.truncate(first, 0)
    os.truncate(second, second.stat().st_size // 2)
    assert [run(folder), run(folder)] == [COMPILED, LOADED]


def test_a_disk_that_fills_up_costs_only_time_and_keeps_no_scraps(folder):
    assert run(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))) == COMPILED
    assert files(folder) == []


def test_a_read_only_cache_is_still_used(folder):
    wrapper = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("without setpriv, root can write to any folder")
        wrapper = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    run(folder)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)
    assert subprocess.run([*wrapper, "touch", folder / "new"], capture_output=True).returncode
    assert run(folder, *wrapper) == LOADED
