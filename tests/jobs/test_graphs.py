"""Jobs built in Python and in scenario files, run in the simulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import job_checks
from ttp_lab import api
from ttp_lab.results.critical_path import stretches
from ttp_lab.sim.fabric import SimFabric
from ttpoe.collectives import ALGORITHMS

ONE_SWITCH = "leaf-spine:leaves=1,spines=1,hosts=8"
SERVERS = "rail:servers=4,gpus=2,hosts=2,spines=1,scale_up_rate=400G,scale_up_delay=100ns"
FORMS = [(kind, algorithm) for kind, algorithms in ALGORITHMS.items() for algorithm in algorithms]


def only_iteration(job, **options):
    result = api.run(job, **{"topology": ONE_SWITCH} | options)
    assert result.errors == []
    return result.jobs[job.name][0]


def sent_bytes(scenario):
    """Shaped (senders, receivers)."""
    sent = np.zeros((scenario.topology.host_count,) * 2, np.int64)
    np.add.at(sent, (scenario.flows.src, scenario.flows.dst), scenario.flows.size_bytes)
    return sent


@pytest.mark.parametrize(("kind", "algorithm"), job_checks.COLLECTIVES)
def test_a_collective_takes_its_closed_form(kind, algorithm):
    expected_s = job_checks.closed_form_s(kind, algorithm, 1 << 21)
    assert job_checks.measured_s(kind, algorithm, 1 << 21) == pytest.approx(expected_s, rel=0.01)


@pytest.mark.parametrize(("compute", "exposed_s"), [("2ms", 0), ("100us", 210e-6)])
def test_only_communication_that_outlasts_the_compute_beside_it_is_exposed(compute, exposed_s):
    job = api.Job("job", 8)
    job.compute(compute)
    job.collective("allreduce", "2MB", algorithm="halving-doubling")
    iteration = only_iteration(job, payload=4096)
    assert iteration.exposed_communication_s == pytest.approx(exposed_s, rel=0.03, abs=1e-12)
    assert iteration.compute_s + iteration.exposed_communication_s == pytest.approx(iteration.time_s)
    assert len(iteration.critical_path["collectives"]) == bool(exposed_s)


@pytest.mark.parametrize(("streams", "time_s"), [((0, 0, 0), 3e-3), ((0, 1, 0), 2e-3), ((None,) * 3, 1e-3)])
def test_a_stream_runs_one_compute_at_a_time(streams, time_s):
    job = api.Job("job", 2)
    job.send(0, 1, 1)
    for stream in streams:
        job.compute("1ms", stream=stream)
    iteration = only_iteration(job)
    assert (iteration.time_s, iteration.compute_s, iteration.ideal_s) == pytest.approx((time_s,) * 3)


def test_the_critical_path_goes_through_the_late_rank():
    job = api.Job("job", 4)
    work = job.compute([1e-4, 1e-4, 1e-3, 1e-4], name="work")
    job.compute("50us", [0], after=job.collective("allreduce", "64KB", after=work), name="last")
    result = api.run(job, topology=ONE_SWITCH)
    table = result.timeline("job")
    chosen = table["critical"] & (table["kind"] == "compute")
    assert list(zip(table["name"][chosen], table["rank"][chosen], strict=True)) == [("work", 2), ("last", 0)]
    (collective,) = result.jobs["job"][0].critical_path["collectives"]
    assert collective["time_s"] == pytest.approx(result.jobs["job"][0].time_s - 1.05e-3)
    with pytest.raises(api.InputError, match="has the iterations 0 to 0, not 1"):
        result.timeline("job", iteration=1)


def test_an_uneven_alltoall_sends_each_pair_its_share():
    shares = np.arange(1, 17).reshape(4, 4)
    job = api.Job("job", 4)
    job.collective("alltoall", 1000 * shares.sum(axis=1), shares=shares)
    assert (sent_bytes(api.prepare(job))[:4, :4] == 1000 * shares * ~np.eye(4, dtype=bool)).all()


def test_a_hierarchical_allreduce_keeps_most_bytes_in_the_servers_whatever_the_ranks_order():
    scenario = api.prepare("allreduce:algorithm=hierarchical,size=8MB", topology="rail:servers=2,gpus=4")
    sent, is_inside = sent_bytes(scenario), np.kron(np.eye(2), np.ones((4, 4)))
    assert (sent * is_inside).sum(axis=1).tolist() == [2 * 3 * 2_000_000] * 8
    assert (sent * (1 - is_inside)).sum(axis=1).tolist() == [2_000_000] * 8


def test_a_long_job_has_one_flow_for_each_pair_and_few_messages_at_once():
    job, last = api.Job("job", 16), None
    for _ in range(100):
        last = job.collective("allreduce", 1600, after=last)
    fabric = SimFabric(scenario := api.prepare(job))
    assert fabric.boot() and fabric.run_step(traffic := fabric.connect(scenario.flows))
    assert traffic.delivered_bytes().tolist() == [100 * 30 * 100] * 16
    assert len(traffic._jobs.messages(traffic._all_records)) < 100 < scenario.jobs[0].messages == 48_000


@st.composite
def jobs(draw):
    job = api.Job("job", 8, iterations=draw(st.integers(1, 2)), jitter=draw(st.sampled_from([0, 0.3])))
    added = [job.send(0, 7, draw(st.integers(1, 30_000)))]
    for _ in range(draw(st.integers(1, 6))):
        ranks = draw(st.permutations(range(8)))[: draw(st.integers(2, 8))]
        after = [each for each in added if set(each.ranks) & set(ranks) and draw(st.booleans())]
        if draw(st.booleans()):
            added.append(job.compute(draw(st.floats(0, 2e-5)), ranks, after=after))
        else:
            (kind, algorithm), size = draw(st.sampled_from(FORMS)), draw(st.integers(0, 200_000))
            added.append(
                job.collective(kind, size, ranks, after=after, algorithm=algorithm, root=len(ranks) // 2)
            )
    return job


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    jobs(),
    st.sampled_from([SERVERS, "leaf-spine:leaves=4,spines=2,hosts=2,ports=2", "fat-tree:k=4,loss=0.003"]),
    st.sampled_from([{}, {"lanes": 1}, {"counting": "packets"}, {"steps": 2, "payload": 4096}]),
)
def test_any_job_ends_in_order_and_no_sooner_than_its_ideal(job, topology, options):
    result = api.run(job, topology=topology, **options)
    assert result.errors == []
    assert min(each.over_ideal for each in result.jobs["job"]) >= 1 - 1e-9
    assert min(step.over_ideal for step in result.steps) >= 1 - 1e-9
    program, table = result.scenario.jobs[0].program, result.timeline("job")
    assert (table["start_s"][program.graph.wait_op] >= table["end_s"][program.graph.wait_event // 2]).all()
    path_ps = sum(each.time_ps for each in stretches(program, result.measured.turns[-1][0][-1]))
    assert path_ps / 1e12 == pytest.approx(result.jobs["job"][-1].time_s)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda job: job.compute(-1), "from no time to a day"),
        (lambda job: job.compute([1, 2]), "don't fit"),
        (lambda job: job.compute(1, [4]), "from 0 to 3"),
        (lambda job: job.compute(1, []), "from 0 to 3"),
        (lambda job: job.collective("allreduce", 8, [[0, 1], [1, 2]]), "named twice"),
        (lambda job: job.collective("allreduce", 8, [[0, 1], [2]]), "as many"),
        (lambda job: job.collective("allreduce", 8, shares=[1] * 4), "only an all-to-all"),
        (lambda job: job.collective("alltoall", 8, shares=[[1], [1, 2]]), "as many"),
        (lambda job: job.collective("alltoall", 8, algorithm="ring"), "unknown algorithm"),
        (lambda job: job.send(1, 1, 8), "another rank"),
        (lambda job: job.compute(1, [0], after=job.compute(1, [1])), "no rank takes part in both"),
        (lambda job: job.compute(1, after=api.Job("other", 4).compute(1)), "this job's own calls"),
        (lambda job: job.compute(1), "nothing for a fabric to do"),
        (lambda job: None, "no operations"),
    ],
)
def test_a_wrong_job_is_refused(build, cause):
    with pytest.raises(api.InputError, match=cause):
        build(job := api.Job("job", 4))
        api.prepare(job)


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ('kind = "compute"', "line 7: 'time' is missing"),
        (
            'kind = "allreduce"\nsize = 8\nafter = "frist"',
            "line 10: unknown earlier operation 'frist'; did you mean 'first'",
        ),
        ('kind = "allreduce"\nsize = 8\nname = "first"', "line 10: another operation"),
        ('kind = "allreduce"\nsize = 8\ngroups = ["0-1", "2-4"]', "line 10: groups: all groups need as many"),
        ('kind = "send"\nsize = 8\nsrc = 0\ndst = 99', "line 7: send: ranks are whole numbers from 0 to 15"),
    ],
)
def test_a_wrong_operation_is_refused_with_its_line(tmp_path, operation, cause):
    first = '[[workloads.operations]]\nname = "first"\nkind = "compute"\ntime = "1ms"\n'
    (tmp_path / "s.toml").write_text(
        f'[[workloads]]\nkind = "job"\n{first}[[workloads.operations]]\n{operation}\n'
    )
    with pytest.raises(api.InputError, match=cause):
        api.prepare(tmp_path / "s.toml")
