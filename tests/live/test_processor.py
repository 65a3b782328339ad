"""Telling a run that the cables limit from one that the processor does."""

import os
import sys
import time

import pytest

from tests.live.support import ON_EMBEDDED, SMALL
from tests.support import ttpfabric
from ttp_lab.cores import usable_cores
from ttp_lab.live.run import calibration
from ttp_lab.live.system import processor
from ttp_lab.live.system.processor import ThreadTime, Use
from ttp_topologies.load import load


def second(*threads, idle_s):
    return Use(1.0, idle_s, [ThreadTime(*thread) for thread in threads])


@pytest.mark.parametrize(
    ("use", "limited"),
    [
        (second((0.4, 0.05), (0.2, 0.05), idle_s=1.4), False),
        (second((0.95, 0.0), idle_s=1.05), True),  # one thread can't use a second core
        (second(*[(0.02, 0.2)] * 95, idle_s=0.1), True),
        (second(*[(0.01, 0.08)] * 100, idle_s=1.0), False),  # bursts on an idle machine
        (second(*[(0.01, 0.08)] * 100, idle_s=0.0), True),  # the same, behind other programs
        (second((0.1, 0.01), idle_s=0.0), False),  # other programs that give way
    ],
)
def test_the_processor_is_the_limit_only_when_the_fabric_lacks_it(use, limited):
    assert processor.judge([use], 0.0, cores=2).processor_limited is limited


def test_a_brief_peak_is_forgiven_and_late_hosts_are_not():
    uses = [second((0.99, 0.0), idle_s=1.0)] + [second((0.2, 0.0), idle_s=1.8)] * 9
    assert not processor.judge(uses, 0.1, cores=2).processor_limited
    assert processor.judge(uses, 1.0, cores=2).processor_limited


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_readings_agree_with_the_process_clock():
    first, began_s = processor.read([os.getpid()]), time.thread_time()
    while time.thread_time() < began_s + 0.1:
        pass
    assert processor.between(first, processor.read([os.getpid()])).ran_s > 0.08


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_a_containers_quota_counts_as_fewer_cores(tmp_path):
    quota = tmp_path / "cpu.max"
    quota.write_text("50000 100000\n")
    assert usable_cores(quota) == 0.5
    quota.write_text("max 100000\n")
    assert usable_cores(quota) == len(os.sched_getaffinity(0))


@pytest.mark.parametrize(("measured", "rate"), [(0.3, 1), (9.9, 8), (31.5, 30), (1000, 1000), (1499, 1250)])
def test_rates_are_rounded_down_to_a_step(measured, rate):
    assert calibration.round_down(measured) == rate


@ON_EMBEDDED
def test_calibration_is_remembered_and_keeps_the_ratio_of_rates(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(calibration, "FOLDER", str(tmp_path))
    monkeypatch.setattr(calibration, "TRIAL_S", 0.3)
    topology = load(f"{SMALL},rate=100G,fabric_rate=400G")
    first, again = calibration.fit(topology, "embedded"), calibration.fit(topology, "embedded")
    assert capsys.readouterr().err.count("Calibrating") == 1
    assert first.cables == again.cables
    assert {cable.rate_bps for cable in first.cables} == {first.host_rate_bps, 4 * first.host_rate_bps}
    assert first.host_rate_bps < 10**10


@ON_EMBEDDED
def test_cables_that_no_processor_can_fill_are_reported():
    topology = "leaf-spine:leaves=4,spines=4,hosts=4,rate=999M,buffer=4096,delay=20us"
    done = ttpfabric(
        "run", "permutation:size=1MB", "--target", "embedded", "--topology", topology, "--declare"
    )
    assert done.returncode == 0, done.stderr
    assert "limited by the processor" in done.stderr
