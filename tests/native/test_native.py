import os
import subprocess
import sys
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from ttp_native import memory
from ttp_native.jit import callback, entry_point, inline, kernel


class Pair(memory.Record):
    total: int
    parts: Annotated[memory.Array[memory.I32], 4]


pair_at = Pair.accessor()


@inline
def _add(pair, index):
    pair.total += pair.parts[index]


@kernel
def _sum(pair):
    for index in range(4):
        _add(pair, index)


@entry_point
def _sum_at(address):
    _sum(pair_at(address, 1))
    return memory.record_address(pair_at(address))


@entry_point
def _shuffle(address, function):
    memory.prefetch(address)
    memory.store_be32(address, memory.call(function, (memory.load8(address), 3)))
    memory.copy(address + 5, address + 2, 2)
    memory.clear(address + 7, 1)
    return memory.load_be16(address + 2)


def _times(left, right):
    return left * right


def test_compiled_code_writes_through_to_the_records_python_holds():
    pairs = memory.allocate(Pair, 2)
    pairs["parts"] = [1, 2, 3, 4]
    assert _sum_at(memory.address_of(pairs)) == memory.address_of(pairs)
    assert pairs["total"].tolist() == [0, 10]


def test_bytes_move_in_network_order_and_callbacks_are_reached_by_address():
    data = memory.allocate(np.uint8, 8)
    data[:] = 200
    times = callback(_times)
    assert _shuffle(memory.address_of(data), times.address) == 600
    assert data.tobytes() == bytes([0, 0, 2, 88, 200, 2, 88, 0])


class Scale(NamedTuple):
    factor: float
    is_wanted: bool


@entry_point
def _weigh(table, text, scale, row):
    if row < 0:
        raise IndexError
    table[row, 1] = text[len(text) - 1]
    return scale.is_wanted, table[row, 0] * scale.factor, len(table)


def test_an_entry_point_takes_arrays_of_any_layout_bytes_and_tuples():
    table = np.arange(12).reshape(3, 4)
    assert _weigh(table, b"ab", Scale(0.5, True), np.int32(1)) == (True, 2.0, 3)
    assert _weigh(table[::2, ::-2], b"c", Scale(2.0, False), 1) == (False, 22.0, 2)
    assert (table[1, 1], table[2, 1]) == (ord("b"), ord("c"))
    with pytest.raises(RuntimeError, match="_weigh"):
        _weigh(table, b"a", Scale(1.0, True), -1)
    with pytest.raises(TypeError, match="not list"):
        _weigh([], b"a", Scale(1.0, True), 0)


def test_editing_a_constant_two_imports_away_renews_the_cached_code(tmp_path):
    (tmp_path / "ttp_middle.py").write_text(
        "from ttp_native.jit import kernel\nfrom ttp_value import VALUE\n@kernel\ndef get(): return VALUE\n"
    )
    (tmp_path / "main.py").write_text(
        "from ttp_native.jit import entry_point\nfrom ttp_middle import get\n"
        "@entry_point\ndef main(): return get()\nprint(main(), main.cache_hits)\n"
    )
    printed = []
    for value in (1, 1, 2):
        (tmp_path / "ttp_value.py").write_text(f"VALUE = {value}\n")
        environment = os.environ | {"TTPFABRIC_CACHE": str(tmp_path / "cache")}
        printed.append(subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], env=environment))
    assert printed == [b"1 0\n", b"1 1\n", b"2 0\n"]


def test_a_process_with_more_untouched_arrays_than_memory_can_still_fork():
    total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    arrays = [memory.allocate(np.uint8, total_bytes // 2) for _ in range(8)]
    assert subprocess.run(["true"], preexec_fn=arrays.clear).returncode == 0
