"""Several jobs on one fabric, the background beside them, and the servers that they run in."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.scenario.command import read_csv, ttpfabric
from ttp_lab import api

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "jobs.md"
SERVERS = "rail:servers=2,gpus=4,scale_up_rate=800G"


def looping(name, compute, size="100KB", **options):
    job = api.Job(name, 4, **options)
    job.collective("allreduce", size, after=job.compute(compute))
    return job


def test_each_job_keeps_its_own_pace_on_hosts_of_its_own():
    result = api.run(
        [looping("quick", "100us", iterations=5), looping("slow", "1ms", iterations=2, start="50us")]
    )
    quick, slow = result.jobs.values()
    assert [job.hosts.tolist() for job in result.scenario.jobs] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert (len(quick), len(slow), slow[0].start_s) == (5, 2, pytest.approx(50e-6))
    assert quick[-1].start_s + quick[-1].time_s < slow[1].start_s
    assert np.diff([each.start_s for each in quick]) == pytest.approx(
        [each.time_s for each in quick[:-1]], abs=3e-6
    )
    assert result.steps[0].completion_s == pytest.approx(slow[1].start_s + slow[1].time_s)


@pytest.mark.parametrize("lanes", ["auto", 1])
def test_endless_background_slows_a_job_but_is_no_part_of_its_time(lanes):
    job, options = looping("job", "50us", "1MB", iterations=2), {"steps": 2, "lanes": lanes}
    alone, beside = (
        api.run(each, **options) for each in (job, [job, "permutation:size=1TB,background=true"])
    )
    assert (beside.errors, list(beside.jobs)) == ([], ["job"])
    for quiet, busy in zip(alone.steps, beside.steps, strict=True):
        assert busy.ideal_s == quiet.ideal_s
        assert 1.2 * quiet.completion_s < busy.completion_s < 4 * quiet.completion_s
    assert beside.labels()["permutation"].goodput_bps > 10e9


def test_a_job_that_loses_a_host_ends_with_an_error_even_beside_endless_background():
    faults = [{"kind": "host_down", "host": "h2", "at": "10us"}]
    workloads = [looping("job", "50us"), "permutation:size=1TB,background=true,hosts=h8-h9"]
    result = api.run(workloads, faults=faults, topology="fat-tree:k=4,rate=100M")
    assert re.match("h2 is unreachable|h3 is unreachable from h2", result.errors[0])
    assert result.jobs["job"][0].time_s is None


def test_a_job_survives_a_cut_cable():
    faults = [{"kind": "cable_down", "cable": "busiest", "at": "30%"}]
    result = api.run(looping("job", "5us", "2MB", hosts="h0+h4+h8+h12", iterations=3), faults=faults)
    assert (result.errors, result.measured.lanes.given_up > 0) == ([], True)


def test_a_stopped_job_reports_the_iterations_that_ended_and_starts_afresh():
    result = api.run(looping("job", "100us", "1MB", iterations=3), until="420us", steps=2)
    assert result.errors == []
    assert [each.time_s is not None for each in result.jobs["job"]] == [True, False, False] * 2
    assert result.jobs["job"][3].time_s == pytest.approx(result.jobs["job"][0].time_s, rel=0.02)


@pytest.mark.parametrize(("declare", "told"), [(False, {"yes"}), (True, {"yes", "usual"})])
def test_each_job_is_declared_or_not(declare, told):
    jobs = [looping("yes", 0, declare=True), looping("no", 0, declare=False), looping("usual", 0)]
    assert set(api.prepare(jobs, declare=declare).declarations()) == told


def test_a_job_that_declares_itself_is_placed_beforehand():
    def over_ideal(declare):
        job = api.Job("job", 16, declare=declare)
        job.send(range(16), np.roll(range(16), 7), "1MB")
        return api.run(job, lanes=1).jobs["job"][0].over_ideal

    assert over_ideal(True) < 1.1 < 1.3 < over_ideal(False)


def test_jobs_of_plain_flows_have_iterations_too():
    result = api.run(
        ["permutation:size=100KB,hosts=h0-h7", "incast:size=100KB,fan_in=4,hosts=h8-h15"], steps=2
    )
    for own in result.jobs.values():
        assert [(each.step, each.compute_s, 1 <= each.over_ideal < 1.5) for each in own] == [
            (0, 0, True),
            (1, 0, True),
        ]


def test_the_critical_path_names_the_slow_cable():
    faults = [{"kind": "cable_slow", "cable": "leaf1-spine0", "rate": "20%", "at": "0s"}]
    job = looping("job", "5us", "8MB", hosts="h0+h2+h3+h4")
    result = api.run(job, topology="leaf-spine:leaves=3,spines=1,hosts=2", faults=faults)
    assert result.jobs["job"][0].critical_path["cables"][0]["cable"] == "leaf1:3-spine0:2"


@pytest.mark.parametrize(("rate", "is_inside"), [("3600G", False), ("10G", True)])
def test_a_hierarchical_collectives_time_goes_to_the_slower_of_fabric_and_server(rate, is_inside):
    topology = f"rail:servers=2,gpus=4,scale_up_rate={rate}"
    result = api.run("allreduce:algorithm=hierarchical,size=4MB", topology=topology)
    (cable,) = result.jobs["allreduce"][0].critical_path["cables"]
    assert (cable["cable"] == "inside servers") == is_inside


def test_compare_ranks_by_the_jobs_iterations(capsys):
    spec = "training:layers=1,vocab=1024,dp=16,fsdp=true,placement=scattered"
    words = (
        "compare",
        spec,
        "--topology",
        "fat-tree:k=4",
        "--shrink",
        200,
        "--seeds",
        1,
        "--routing",
        "ecmp,adaptive",
    )
    ecmp, adaptive = json.loads(ttpfabric(capsys, *words, "--json").out)["summary"]
    assert ecmp["compute_s"] == adaptive["compute_s"]
    assert ecmp["exposed_communication_s"] > 1.2 * adaptive["exposed_communication_s"]
    text = ttpfabric(capsys, *words).out
    assert "exposed" in text
    assert re.findall(r"^(ecmp|adaptive) ", text, re.M)[:2] == ["adaptive", "ecmp"]


def test_the_pages_examples_run_and_leave_their_tables(tmp_path, capsys):
    toml, python = re.findall(r"```(?:toml|python)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    exec(python, {})
    assert 0 < float(capsys.readouterr().out) < 1e-3
    (tmp_path / "s.toml").write_text(toml)
    assert ttpfabric(capsys, "run", tmp_path / "s.toml", "--out", tmp_path).status == 0
    assert [float(row["compute_s"]) for row in read_csv(tmp_path / "jobs.csv")] == pytest.approx([2.1e-3] * 3)
    assert len(read_csv(tmp_path / "timeline.csv")) == 4 * 8


def test_traffic_inside_a_server_makes_no_frames_and_shares_each_hosts_link():
    result = api.run("incast:hosts=h0-h3,fan_in=3,size=1MB", topology=SERVERS)
    assert (result.errors, result.measured.frames.delivered) == ([], 0)
    assert result.steps[0].completion_s == pytest.approx(3 * 8e6 / 800e9 + 2e-6, rel=0.01)
    assert 1 <= result.steps[0].over_ideal < 1.1


@pytest.mark.parametrize("workload", ["allreduce:size=1MB,shuffle=false", "alltoall", "permutation"])
def test_only_flows_between_servers_enter_the_fabric(workload):
    result = api.run(workload, topology=SERVERS)
    flows = result.scenario.flows
    outside_bytes = flows.size_bytes[flows.src // 4 != flows.dst // 4]
    assert (result.errors, result.measured.frames.delivered) == ([], np.ceil(outside_bytes / 1024).sum())
    assert result.steps[0].over_ideal >= 1


def test_a_host_uses_both_its_ports_in_one_fabric_and_outlives_a_leaf():
    options = {"topology": "leaf-spine:leaves=2,spines=4,hosts=2,ports=2", "size": "4MB"}
    assert api.run("permutation", **options).labels()["permutation"].goodput_bps > 150e9
    result = api.run(
        "permutation", faults=[{"kind": "switch_stop", "switch": "leaf0", "at": "30%"}], **options
    )
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
