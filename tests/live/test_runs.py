"""Workloads and faults, with real bytes, on one small fabric that stays up."""

import asyncio
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from scapy.utils import rdpcap

from tests.live.support import SMALL, TARGETS, up
from tests.support import PATIENCE_S, command, eventually
from ttp_lab import api
from ttp_lab.errors import LiveError
from ttp_lab.live.controller import control
from ttp_lab.live.run import hosts, joined, single_fault
from ttp_lab.live.system import processor
from ttp_lab.results.measurements import Observer
from ttpoe.decode import decode_frame
from ttpoe.live import LinkError


@pytest.fixture(scope="module", params=TARGETS)
def started(request):
    with up(request.param, SMALL) as running:
        yield running


@pytest.fixture
def fabric(started):
    """Whole, whatever the last test did to it."""
    settled(started)
    return started


def settled(fabric):
    def whole():
        now = control.progress(fabric.layout.claim)
        return now if now.ready and (now.switches, now.cable_ends) == (4, 8) else None

    return eventually(whole)


def run(fabric, workload, observer=None, **options):
    scenario = joined.prepare(fabric.running, workload, options)
    return joined.run(fabric.running, scenario, observer or Observer())


def size_for(fabric, seconds):
    return round(seconds * fabric.layout.topology.host_rate_bps / 8)


def assert_all_arrived(result):
    assert list(result.errors) == []
    assert (result.measured.delivered_bytes == result.scenario.flows.size_bytes).all()
    assert result.measured.frames.reordered == 0


class Samples(Observer):
    interval_s = 0.05

    def __init__(self):
        self.taken = []

    def sample(self, sample):
        self.taken.append(sample)


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_all_reduce_sums_real_arrays_in_the_order_of_its_dependencies(fabric, lanes):
    result = run(fabric, "allreduce", size=16384, steps=2, declare=True, lanes=lanes)
    assert_all_arrived(result)
    measured, flows = result.measured, result.scenario.flows
    assert (measured.start_s[:, flows.wait_flow] > measured.start_s[:, flows.wait_event // 2]).all()
    assert measured.start_s[1].min() >= measured.end_s[0].max() + result.scenario.pause_s - 0.002


def test_an_incast_meets_a_real_queue_and_is_no_faster_than_its_last_cable(fabric):
    samples = Samples()
    result = run(fabric, "incast:fan_in=3", samples, size=size_for(fabric, 0.3))
    assert_all_arrived(result)
    assert result.measured.frames.marked > 0
    assert result.steps[0].over_ideal > 0.85
    delivered = np.array([sample.delivered_bytes for sample in samples.taken])
    assert (np.diff(delivered, axis=0) >= 0).all()
    assert (delivered[-1] == result.scenario.flows.size_bytes).all()
    victim_cable = fabric.layout.topology.ports[f"h{result.scenario.flows.dst[0]}"][1].cable
    assert samples.taken[-1].sent_bytes[victim_cable, 1] > result.scenario.flows.size_bytes.sum()


def test_a_step_that_ends_before_the_first_look_is_still_sampled(fabric, monkeypatch):
    read, samples = processor.read, Samples()
    monkeypatch.setattr(processor, "read", lambda pids: time.sleep(0.3) or read(pids))
    assert_all_arrived(run(fabric, "permutation", samples, size=1))
    assert samples.taken[-1].delivered_bytes.tolist() == [1] * 4


def test_frames_that_a_lossy_cable_loses_are_counted_and_sent_again(fabric):
    faults = [{"kind": "cable_lossy", "cable": "h0-leaf0", "loss": "100%", "at": "50ms", "duration": "200ms"}]
    result = run(fabric, "permutation", size=size_for(fabric, 0.8), faults=faults)
    assert_all_arrived(result)
    assert 0 < result.measured.frames.dropped <= result.measured.frames.replayed


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_traffic_gets_round_a_cut_cable_with_no_controller(fabric, lanes):
    faults = [{"kind": "controller_kill", "at": "0s"}]
    try:
        result = run(fabric, "failover", size=size_for(fabric, 1), faults=faults, seed=3, lanes=lanes)
    finally:
        fabric("fault", "cable_up", "busiest")
        fabric("fault", "controller_start")
    assert_all_arrived(result)
    assert [event.text for event in result.measured.events if event.kind == "fault"][-1].endswith("is cut")
    assert result.measured.moves > 0 or lanes == "auto"
    assert result.measured.frames.dropped > 0


def test_a_scheduled_drain_moves_a_flow_and_loses_nothing(fabric, tmp_path):
    path = tmp_path / "one.toml"
    path.write_text(f'[[flows]]\nsrc = "h0"\ndst = "h2"\nsize = {size_for(fabric, 1.2)}\n')
    samples, drain = Samples(), {"kind": "cable_drain", "cable": "busiest", "at": "20%", "duration": "1000s"}
    result = run(fabric, path, samples, faults=[drain], lanes=1)
    assert_all_arrived(result)
    assert result.measured.frames.dropped == 0 < result.measured.moves
    last = samples.taken[-1]
    assert last.sent_bytes[last.faults[0].cable].sum() < 0.7 * result.scenario.flows.size_bytes[0]
    assert fabric.status()["troubled_cables"] == []


def test_a_host_that_comes_back_does_not_mend_its_cut_cable(fabric):
    for kind, part in (("cable_down", "h0-leaf0"), ("host_down", "h0"), ("host_up", "h0")):
        single_fault.play(fabric.running, {"kind": kind, kind.partition("_")[0]: part}, print)
    assert "DORMANT" in fabric.layout.namespace("h0").run("ip", "link", "show", "h0-eth0")
    single_fault.play(fabric.running, {"kind": "cable_up", "cable": "h0-leaf0"}, print)
    assert "DORMANT" not in fabric.layout.namespace("h0").run("ip", "link", "show", "h0-eth0")


def test_a_fault_that_is_interrupted_is_mended(fabric):
    line = command("fault", "--fabric", fabric.name, "host_down", "h1", "--duration", "1000s")
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as fault:
        assert "h1 is gone" in fault.stdout.readline()
        fault.terminate()
        assert "h1 is back" in fault.stdout.read()


def test_a_rebooted_switch_is_programmed_again(fabric):
    fabric("fault", "switch_stop", "leaf0")
    eventually(lambda: control.progress(fabric.layout.claim).switches == 3)
    fabric("fault", "switch_start", "leaf0")
    settled(fabric)
    assert_all_arrived(run(fabric, "alltoall", size=2048))


def test_a_standby_takes_over_from_a_killed_controller_and_writes_nothing(fabric):
    folder = fabric.layout.claim.folder
    earlier = set(folder.glob("controller-*.sock"))
    with subprocess.Popen(command("controller", "--fabric", fabric.name)) as standby:
        try:
            eventually(lambda: set(folder.glob("controller-*.sock")) - earlier)
            os.kill(fabric.running.pids()[-1], signal.SIGKILL)
            assert eventually(fabric.running.deaths) == ["controller was killed"]
            assert settled(fabric).updates_written == 0
            fabric("fault", "controller_kill")
            assert standby.wait(PATIENCE_S) == 128 + signal.SIGKILL
            with pytest.raises(LiveError, match=r"spine0 is not drained: .* has no controller"):
                single_fault.play(fabric.running, {"kind": "switch_drain", "switch": "spine0"}, print)
        finally:
            standby.terminate()
    fabric("fault", "controller_start")


def test_a_host_that_is_gone_ends_the_run_with_a_message(fabric, monkeypatch):
    monkeypatch.setattr(hosts, "MIN_GIVE_UP_S", 0.0)
    monkeypatch.setattr(hosts.Settings, "give_up_ps", 2 * 10**12)
    faults = [{"kind": "host_down", "host": "h3", "at": "100ms", "duration": "1000s"}]
    result = run(fabric, "permutation", size=size_for(fabric, 0.8), faults=faults, steps=2)
    assert sum("can't reach h3" in error for error in result.errors) == 1
    assert np.isnan(result.measured.start_s[1]).all()
    assert "NO-CARRIER" not in fabric.layout.namespace("h3").run("ip", "link")


@pytest.mark.skipif(shutil.which("tcpdump") is None, reason="needs tcpdump")
def test_a_capture_holds_both_directions_of_a_cable(fabric, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(fabric, "permutation", size=5 * 1024, capture=["h0-leaf0"], lanes=1)
    ((_, path),) = result.scenario.captures
    frames = [decode_frame(bytes(packet)) for packet in rdpcap(str(path))]
    payloads = [frame for frame in frames if frame and frame["opcode"] == "PAYLOAD"]
    assert len({frame["txid"] for frame in payloads if frame["src_node"] == 1}) == 5
    assert len({frame["txid"] for frame in payloads if frame["dst_node"] == 1}) == 5


@pytest.mark.parametrize("lanes", [1, None])
def test_writes_reads_and_refusals_cross_the_fabric(fabric, lanes):
    async def main():
        layout, data, buffer = fabric.layout, os.urandom(10_000), bytearray(10_000)
        settings = hosts.settings(layout.topology, layout.counting, "ecn", lanes=lanes)
        async with hosts.running(layout, [0, 3], settings) as both:
            link, key = await both.link(0, 3, 2), both.endpoints[3].register(buffer).key
            with pytest.raises(LinkError, match="refused to let us write"):
                await link.write(key, data, offset=1)
            assert not any(buffer)
            await link.write(key, data)
            assert await link.read(key, len(data)) == data == buffer
            assert link.counters().used_lanes == (0 if lanes == 1 else 2)

    asyncio.run(main())


def test_two_commands_cannot_use_one_host_at_once(fabric):
    async def twice():
        settings = hosts.settings(fabric.layout.topology, "wire", "ecn")
        async with hosts.running(fabric.layout, [0], settings), hosts.running(fabric.layout, [0], settings):
            pass

    with pytest.raises(LiveError, match="another command is using TTPoE on h0"):
        asyncio.run(twice())


def assert_stops_in_time(fabric, workload, **options):
    result = run(fabric, workload, size="1TB", until="1s", steps=2, **options)
    measured, line_bytes = result.measured, size_for(fabric, 1) * len(fabric.layout.topology.planes)
    assert (list(result.errors), list(measured.stops_s)) == ([], [0, 1])
    assert measured.delivered_bytes.min() > 0
    for step, stop_s in measured.stops_s.items():
        length_s = stop_s - measured.start_s[step].min()
        assert 0.9 < length_s < 2
        assert measured.delivered_bytes[step].max() < line_bytes * length_s
    assert measured.frames.dropped <= measured.frames.replayed
    assert_all_arrived(run(fabric, workload, size=2048))


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_endless_flows_stop_in_time_and_the_next_step_starts_afresh(fabric, lanes):
    assert_stops_in_time(fabric, "permutation", lanes=lanes)


@pytest.mark.skipif(shutil.which("tcpdump") is None, reason="needs tcpdump")
def test_a_capture_that_fills_its_disk_is_reported_and_the_run_goes_on(fabric, tmp_path, monkeypatch):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", tmp_path], check=True)
    try:
        monkeypatch.chdir(tmp_path)
        result = run(fabric, "permutation", size=10 * 1024, capture=["h0-leaf0"])
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    (error,) = result.errors
    assert all(words in error for words in ("a capture is not whole", "No space left"))
    assert result.steps[0].completion_s > 0


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_a_job_computes_and_sends_real_bytes_beside_a_background_that_is_stopped(fabric, lanes):
    job = api.Job("job", 4, iterations=2)
    job.collective("allreduce", "16KB", after=job.compute("200ms"))
    result = run(fabric, [job, "permutation:size=20MB,background=true"], lanes=lanes)
    assert (result.errors, list(result.measured.stops_s)) == ([], [0])
    assert result.measured.delivered_bytes[0, :4].tolist() == [2 * 6 * 4000] * 4
    first, second = result.jobs["job"]
    assert first.compute_s == pytest.approx(0.2)
    assert first.ideal_s < 1.05 * first.time_s < 1.05 * (second.start_s - first.start_s) + 1e-6
