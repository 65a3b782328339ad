"""The built-in workloads."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ttp_input.errors import InputError
from ttp_lab.dependencies import ACKED, RECEIVED, count_down, waiter_places
from ttp_lab.faults import BUSIEST, FaultKind
from ttp_lab.flows import Merge
from ttp_lab.live.run.contents import Contents
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.prepare import BUILT_IN


def of_label(flows, label):
    chosen = flows.label == flows.labels.index(label)
    return flows.src[chosen], flows.dst[chosen], flows.size_bytes[chosen]


def play(flows, seed, tamper=lambda data: data):
    """Carry the flows in a random order that their dependencies and TTP links allow."""
    contents, rng, needs = Contents(flows, 1, 0), random.Random(seed), flows.needs.copy()
    on_link, unacked = {}, []

    def start(flow):
        on_link.setdefault(flows.links.of_flow[flow], []).append((flow, contents.outgoing(flow)))

    def happen(event):
        for waiter in flows.waiters.flows[waiter_places(flows.waiters.first, event)]:
            if count_down(needs, waiter):
                start(waiter)

    for flow in np.flatnonzero(needs == 0):
        start(flow)
    while busy := [queue for queue in (*on_link.values(), unacked) if queue]:
        queue = rng.choice(busy)
        if queue is unacked:
            happen(2 * unacked.pop(rng.randrange(len(unacked))) + ACKED)
        else:
            flow, data = queue.pop(0)
            contents.incoming(flow, tamper(data))
            happen(2 * flow + RECEIVED)
            unacked.append(flow)
    assert (needs == 0).all()
    return contents.problems()


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_seed_alone_decides_the_flows(name):
    def columns(seed, **options):
        drawn = {
            "alltoall": {"shuffle": True},
            "training": {"layers": 1, "placement": "scattered", "tp": 2, "dp": 16},
        }
        flows = prepare(name, seed=seed, **drawn.get(name, {}), **options).flows
        return np.stack([flows.src, flows.dst, flows.size_bytes, flows.delay_ps]).tolist()

    assert columns(1) == columns(1, routing="ecmp", cc="hpcc", random_faults=2) != columns(2)


@pytest.mark.parametrize(
    "name", [name for name in BUILT_IN if name != "training"]
)  # its model sets its sizes
@pytest.mark.parametrize("rate", ["1.8M", "50M"])
def test_on_slow_cables_a_step_takes_a_few_seconds(name, rate):
    assert 2 < prepare(name, topology=f"fat-tree:k=4,rate={rate}").ideal.step_s < 8


def test_on_very_slow_cables_a_step_still_has_enough_frames_to_congest():
    _, _, sizes = of_label(prepare("incast", topology="fat-tree:k=4,rate=200K").flows, "incast")
    assert sizes.sum() == 200 * 1024


@pytest.mark.parametrize("seed", range(20))
def test_incast_and_bystanders_enter_one_pod_from_outside_for_the_same_time(seed):
    flows = prepare("incast", seed=seed).flows
    senders, victims, sizes = of_label(flows, "incast")
    others, neighbours, other_sizes = of_label(flows, "bystander")
    pod = set(range(victims[0] // 4 * 4, victims[0] // 4 * 4 + 4))
    assert (len(senders), len(set(victims)), len(others)) == (8, 1, 3)
    assert {victims[0], *neighbours} == pod
    assert len({*senders, *others} - pod) == 11
    assert set(other_sizes) == {sizes.sum()}


def test_a_wide_incast_gets_a_fabric_that_fits_it():
    scenario = prepare("incast:fan_in=127,size=2MB")
    flows = scenario.flows
    assert (scenario.topology.host_count, flows.labels) == (128, ("incast",))
    assert len({*flows.src, *flows.dst}) == 128


def test_incast_fits_itself_to_a_small_fabric():
    flows = prepare("incast", topology="leaf-spine:leaves=1,spines=1,hosts=3").flows
    assert sorted([*flows.src, flows.dst[0]]) == [0, 1, 2]


def test_requests_come_on_their_own_vc_while_the_incast_runs():
    scenario = prepare("incast", requests=50)
    flows = scenario.flows
    assert Counter(flows.vc.tolist()) == {2: 11, 1: 50}
    assert set(flows.dst[flows.vc == 1]) == {flows.dst[0]}
    assert 0.5 < flows.delay_ps.max() / 1e12 / scenario.ideal.step_s < 1


@pytest.mark.parametrize("seed", range(10))
def test_in_a_permutation_each_host_sends_once_receives_once_and_never_to_itself(seed):
    flows = prepare("permutation", hosts="h2-h5", seed=seed).flows
    assert sorted(flows.src) == sorted(flows.dst) == [2, 3, 4, 5]
    assert (flows.src != flows.dst).all()


@pytest.mark.parametrize("workload", ["allreduce", "allreduce:algorithm=halving-doubling", "allgather"])
@pytest.mark.parametrize("ranks", [2, 3, 7, 8, 13])
def test_a_collective_leaves_the_right_array_on_every_rank_in_any_order_of_arrival(workload, ranks):
    flows = prepare(workload, hosts=f"h0-h{ranks - 1}", size=404).flows
    assert [play(flows, seed) for seed in range(5)] == [[]] * 5


def test_the_check_of_contents_notices_a_wrong_byte():
    flows = prepare("permutation", hosts="h0-h1", size=9).flows
    assert len(play(flows, 0, lambda data: data[:-1] + bytes([data[-1] ^ 1]))) == 2


@pytest.mark.parametrize("workload", ["allreduce", "allgather"])
def test_the_check_of_contents_notices_ranks_that_did_not_wait(workload):
    flows = prepare(workload, size=640).flows
    hasty = replace(
        flows, needs=0 * flows.needs, wait_flow=flows.wait_flow[:0], wait_event=flows.wait_event[:0]
    )
    assert "wrong array" in play(hasty, 0)[0]


def test_the_check_of_contents_notices_arrays_that_agree_but_are_not_the_sum():
    flows = prepare("allreduce", size=640).flows
    merge = flows.merge.copy()
    merge[0] = Merge.COPY
    assert play(replace(flows, merge=merge), 0) == ["16 ranks of job 'allreduce' ended with a wrong array"]


@pytest.mark.parametrize(("algorithm", "phases", "declared"), [("ring", 30, 1), ("halving-doubling", 8, 4)])
def test_allreduce_sends_the_least_bytes_and_declares_each_pattern_once(algorithm, phases, declared):
    scenario = prepare("allreduce", algorithm=algorithm, declare=True)
    flows = scenario.flows
    assert set(np.bincount(flows.src, flows.size_bytes)) == {2 * 15_000_000}
    assert flows.phase.max() + 1 == phases
    assert [len(phase) for phase in scenario.declarations()["allreduce"]] == [16] * declared
    assert replace(scenario, declare=False).declarations() == {}


@pytest.mark.parametrize(("parallel", "phases"), [(None, 1), (1, 15), (4, 4), (99, 1)])
def test_alltoall_has_every_pair_once_and_so_many_at_a_time(parallel, phases):
    flows = prepare("alltoall", parallel=parallel).flows
    assert len(flows) == len(flows.links.src) == 240
    assert (flows.src != flows.dst).all()
    assert flows.phase.max() + 1 == phases


def test_kv_caches_answer_requests_on_other_hosts_than_train():
    flows = prepare("kvcache", cache_size="800KB", requests=2).flows
    askers, keepers, _ = of_label(flows, "request")
    src, dst, sizes = of_label(flows, "kvcache")
    assert set(zip(src, dst, strict=True)) == set(zip(keepers, askers, strict=True))
    assert sizes.sum() == len(askers) * 800_000 == 8 * 800_000
    assert not {*src, *dst} & set(of_label(flows, "allreduce")[0])
    assert play(prepare("kvcache", size=64, cache_size=80).flows, 0) == []


def test_poisson_arrivals_offer_the_load_with_exponential_gaps():
    flows = prepare("poisson", load="30%", flows=200_000).flows
    gaps = np.diff(flows.delay_ps)
    assert flows.size_bytes.sum() * 8 / (gaps.sum() / 1e12) / 16e11 == pytest.approx(0.3, rel=0.02)
    assert gaps.std() / gaps.mean() == pytest.approx(1, rel=0.02)
    assert len(flows.links.src) == 240


def test_failover_cuts_the_busiest_cable_half_way():
    scenario = prepare("failover")
    (fault,) = scenario.faults
    assert (fault.kind, fault.cable) == (FaultKind.CABLE_DOWN, BUSIEST)
    assert fault.at_s == pytest.approx(scenario.ideal.step_s / 2)


@pytest.mark.parametrize(
    ("workload", "options", "message"),
    [
        ("incats", {}, "did you mean 'incast'"),
        ("incast:fanin=3", {}, "did you mean 'fan_in'"),
        ("incast", {"routing": "adaptve"}, "did you mean 'adaptive'"),
        ("incast", {"cc": "mine.py"}, "no file 'mine.py'"),
        ("incast", {"fan_in": 16, "topology": "fat-tree:k=4"}, "needs 17 hosts"),
        ("incast", {"bystanders": 4}, "only 3 bystanders"),
        ("incast", {"steps": 0}, "steps: .*at least 1"),
        ("incast", {"ecn_frames": "80,20"}, "a low and a high"),
        ("permutation", {"hosts": "h3+h3"}, "each named once"),
        ("permutation", {"hosts": "h15-h16"}, "no host 'h16'"),
        ("permutation", {"algorithm": "ring"}, "unknown key 'algorithm'"),
        ("permutation", {"size": "0"}, "from 1 to 1 TB"),
        ("allreduce", {"size": 1001}, "4-byte numbers"),
        ("alltoall", {"topology": "leaf-spine:leaves=30,hosts=100"}, "the limit is 5,000,000"),
        ("alltoall", {"steps": 100_000}, "the limit is 5,000,000"),
        ("poisson", {"load": 60}, "write 5% or 0.05"),
        ("poisson", {"duration": "1000s"}, "the limit is 5,000,000"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(workload, options, message):
    with pytest.raises(InputError, match=message):
        prepare(workload, **options)
