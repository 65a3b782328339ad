"""Which builds of BMv2 `doctor` accepts."""

import sys

import pytest

from ttp_lab.live.system import needs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live fabrics need Linux")


@pytest.mark.parametrize(
    ("version", "is_enough"),
    [
        *((old, False) for old in ("1.15.0", "1.15.0-f745e1db", "1.9.3-unknown", "")),
        *((new, True) for new in ("1.15.1", "1.15.5-693e69e6", "1.15.10", "2.0.0")),
    ],
)
def test_bmv2_must_be_a_release_with_working_priority_queues(tmp_path, monkeypatch, version, is_enough):
    program = tmp_path / needs.BMV2_PROGRAM
    program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo {version} || echo " --thrift-port arg"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    lacks = [lack.what for lack in needs.lacks("bmv2") if lack not in needs.lacks("embedded")]
    assert len(lacks) == (not is_enough)
    assert all("BMv2 1.15.1 or later" in lack and version in lack for lack in lacks)
