import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import numpy as np

from ttp_native.memory import I16, U8, Array, Record


class Inner(Record):
    flag: bool
    count: I16


class Outer(Record):
    kind: U8
    share: float
    inners: Annotated[Array[Inner], 3]
    total: int


def test_a_record_is_laid_out_like_a_c_struct():
    assert [Outer.offset_of(name) for name in Outer.dtype.names] == [0, 8, 16, 32]
    assert np.zeros(1, Outer)["inners"]["count"].dtype == np.int16
    assert Outer.itemsize == 40


MISTAKES = """\
from ttpoe.core.records import link_at, nic_at

link_at(0).deadline_ps = link_at(0).messages.first + nic_at(0).ready[0]
link_at(0).deadline_ns = 0
link_at(0).messages.frist
link_at(0).vc = 0.5
"""


def test_mypy_rejects_a_misspelt_field_and_a_value_of_the_wrong_type(tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, tmp_path / "mistakes.py"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = re.findall(r":(\d+): error: .*\[(.*)\]", result.stdout)
    assert errors == [("4", "attr-defined"), ("5", "attr-defined"), ("6", "assignment")]
