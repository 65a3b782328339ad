"""The `training` workload, against published figures and formulas."""

import numpy as np
import pytest

from ttp_lab import api
from ttp_lab.scenario.workloads.models import MODELS
from ttp_lab.scenario.workloads.training import one_forward_one_backward

SMALL = "training:layers=4,hidden=256,ffn=512,heads=8,kv_heads=8,vocab=1024,seq=128,tflops=1"
ACTIVATION_BYTES = 128 * 256 * 2
LAYER_PARAMETERS = 4 * 256**2 + 3 * 256 * 512 + 2 * 256
PARAMETERS = 4 * LAYER_PARAMETERS + 2 * 1024 * 256 + 256


def sent_by_label(spec, rank=0, **options):
    flows = api.prepare(spec, shrink=1, **options).flows
    sent = np.bincount(flows.label, flows.size_bytes * (flows.src == rank))
    return dict(zip(flows.labels, sent.tolist(), strict=True))


def compute_s(spec, **options):
    return api.prepare(spec, shrink=1, **options).jobs[0].compute_s(0, 0)


@pytest.mark.parametrize(
    ("name", "count"),
    [("llama3-8b", 8_030_261_248), ("llama3-70b", 70_553_706_496), ("mixtral-8x7b", 46_702_792_704)],
)
def test_a_preset_has_as_many_parameters_as_the_published_model(name, count):
    assert MODELS[name].parameters == count


def test_tensor_parallelism_sends_what_megatron_says():
    """Four all-reduces a layer, and one each for the embedding and the output."""
    sent = sent_by_label(f"{SMALL},tp=4,dp=1,microbatches=3")
    assert sent == {"tp": 3 * (4 * 4 + 2) * 2 * 3 / 4 * ACTIVATION_BYTES}


def test_a_pipeline_stage_sends_each_microbatch_both_ways():
    spec = f"{SMALL},tp=2,pp=4,dp=1,microbatches=5"
    assert [sent_by_label(spec, rank)["pp"] for rank in (0, 2, 6)] == [
        n * 5 * ACTIVATION_BYTES / 2 for n in (1, 2, 1)
    ]


@pytest.mark.parametrize(
    ("further", "times"),
    [
        ("", {"dp": 2 * 7 / 8}),
        (",sharded_optimizer=true,gradient_bytes=4", {"dp": 3 * 7 / 8}),
        (",fsdp=true", {"fsdp": 3 * 7 / 8}),
        (",fsdp=4,microbatches=2", {"fsdp": 2 * 3 * 3 / 4, "dp": 1 / 4}),
    ],
)
def test_data_parallelism_sends_the_model_twice_and_fsdp_three_times_as_zero_says(further, times):
    expected = {label: each * 2 * PARAMETERS for label, each in times.items()}
    assert sent_by_label(f"{SMALL},dp=8{further}") == pytest.approx(expected, rel=1e-4)


def test_experts_get_their_tokens_and_only_their_copies_share_gradients():
    shared = PARAMETERS + 4 * (8 * 256 - 3 * 256 * 512)
    own_experts = 4 * 2 * 3 * 256 * 512
    assert sent_by_label(f"{SMALL},experts=8,top_k=2,ep=4,dp=8") == pytest.approx(
        {"ep": 4 * 4 * 2 * ACTIVATION_BYTES * 3 / 4, "dp": 2 * (2 * 7 / 8 * shared + own_experts)}, rel=1e-4
    )


def test_skew_moves_tokens_and_compute_to_some_experts():
    even, skewed = (
        f"{SMALL},layers=1,experts=4,ep=4,dp=4,skew={skew}".replace("layers=4,", "") for skew in (0, 1)
    )
    loads = np.array([1, 1 / 2, 1 / 3, 1 / 4]) / (25 / 48)
    # A rank sends the others' shares, and returns its own to each of them, in both passes.
    expected = 2 * ACTIVATION_BYTES / 4 * (4 - loads + 3 * loads)
    assert sorted(sent_by_label(skewed, rank)["ep"] for rank in range(4)) == pytest.approx(
        sorted(expected), rel=1e-3
    )
    expert_s = 3 * 128 * 2 * 3 * 256 * 512 / 1e12
    assert compute_s(skewed) - compute_s(even) == pytest.approx((loads[0] - 1) * expert_s)


def test_compute_is_six_flops_a_weight_and_token_plus_attention():
    weights = 4 * (LAYER_PARAMETERS - 2 * 256) + 1024 * 256
    assert compute_s(f"{SMALL},tp=2,dp=2") == pytest.approx(
        128 * (6 * weights + 12 * 4 * 256 * 128) / 2 / 1e12
    )


def test_the_pipelines_bubble_is_as_long_as_1f1b_makes_it():
    spec = SMALL.replace("vocab=1024", "vocab=1")
    assert compute_s(f"{spec},pp=4,dp=1,microbatches=6") == pytest.approx(
        compute_s(f"{spec},dp=2") / 4 * (6 + 3), rel=1e-3
    )
    assert (
        "".join(f"{way[0]}{number}" for way, number in one_forward_one_backward(0, 3, 4))
        == "f0f1f2b0f3b1b2b3"
    )


def test_gradients_travel_while_the_backward_pass_goes_on():
    result = api.run(f"{SMALL},dp=4", topology="fat-tree:k=4")
    table = result.timeline("training")
    is_gradient = table["label"] == "dp"
    assert table["end_s"][is_gradient].min() < table["end_s"][~is_gradient].max()


def test_stragglers_slow_the_job_and_jitter_differs_between_iterations():
    spec = f"{SMALL},dp=4"
    assert compute_s(spec, stragglers=1, straggler_slowdown=3) == pytest.approx(3 * compute_s(spec))
    times_s = [each.compute_s for each in api.run(spec, jitter="20%", iterations=3).jobs["training"]]
    assert len(set(times_s)) == 3
    assert np.mean(times_s) == pytest.approx(1.05 * compute_s(spec), rel=0.1)


def test_scattering_keeps_each_servers_ranks_together():
    hosts = (
        api.prepare(f"{SMALL},tp=4,dp=4,placement=scattered", topology="rail:servers=16,gpus=4").jobs[0].hosts
    )
    assert (np.diff(hosts.reshape(4, 4)) == 1).all()
    assert hosts.tolist() != list(range(16))


def test_a_scattered_jobs_rings_follow_its_ranks_and_not_its_hosts():
    scenario = api.prepare(f"{SMALL},dp=16,placement=scattered", topology="fat-tree:k=4")
    assert scenario.flows.dst.tolist() == np.roll(scenario.jobs[0].hosts, -1).tolist()


@pytest.mark.parametrize("options", [{}, {"routing": "ecmp"}])
def test_a_shrunk_run_predicts_the_full_one_on_congested_uplinks(options):
    spec = "training:model=mixtral-8x7b,layers=1,hidden=1024,ffn=1024,vocab=1024,seq=2048,ep=8,dp=8"
    options |= {"topology": "leaf-spine:leaves=2,spines=2,hosts=4", "payload": 4096}
    pairs = [[api.run(spec, shrink=shrink, seed=seed, **options) for shrink in (1, 8)] for seed in (1, 2, 3)]
    errors = [small.jobs["training"][0].time_s / full.jobs["training"][0].time_s - 1 for full, small in pairs]
    assert np.abs(errors).mean() < 0.03
    full, small = pairs[0]
    assert small.measured.frames.delivered == pytest.approx(full.measured.frames.delivered / 8, rel=0.02)
    assert full.jobs["training"][0].exposed_communication_s > full.jobs["training"][0].compute_s
    assert (full.notes, small.to_json()["shrink"]) == ([], 8)
    assert "shrunk 8 times" in small.notes[0]


def test_only_a_large_job_is_shrunk_unasked_and_its_faults_and_limits_with_it(tmp_path):
    assert api.prepare(SMALL).shrunk_by == api.prepare("permutation:size=10GB").shrunk_by == 1
    (tmp_path / "s.toml").write_text(
        'workloads = [{kind = "training", tp = 8, pp = 2, dp = 8, microbatches = 2}]\npayload = 4096\n'
        'faults = [{kind = "cable_slow", cable = "leaf0-spine0", rate = "80G", at = "1ms"}]\n'
        'tenants = [{name = "all", hosts = "h0-h127", rate = "160G"}]'
    )
    scenario = api.prepare(tmp_path / "s.toml")
    assert (scenario.shrunk_by, scenario.topology.host_rate_bps) == (8, 50e9)
    assert (scenario.faults[0].rate_bps, scenario.faults[0].at_s, scenario.tenants[0].rate_bps) == (
        10e9,
        1e-3,
        20e9,
    )


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("model=llama", "unknown model"),
        ("ep=2", r"ep \(2\) must divide experts \(1\)"),
        ("model=mixtral-8x7b,ep=8,dp=4", r"ep \(8\) must divide dp \(4\)"),
        ("tp=3", "must divide heads"),
        ("pp=4,layers=2", "more than layers"),
        ("tp=8,dp=4", "32 ranks, and fat-tree:k=4 has only 16 hosts"),
        ("tp=8,dp=2,microbatches=100000", "the limit is 8,000,000"),
        ("dp=4,stragglers=5", "only 4 ranks"),
        ("tflops=1e-9", "a day"),
        ("layers=1,shrink=4", "unknown key"),
    ],
)
def test_an_impossible_job_is_refused(spec, cause):
    with pytest.raises(api.InputError, match=cause):
        api.prepare(f"training:{spec}", topology="fat-tree:k=4")
