"""One iteration of training a transformer.

Ranks count through a tensor-parallel group first, then through data parallelism, then through the pipeline.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError
from ttp_input.table import Parser, choice, count, flag
from ttp_lab.flows import Floats, Ints
from ttp_lab.jobs.builder import Job, Operation
from ttp_lab.jobs.graph import Graph, check_operation_count
from ttp_lab.scenario.workloads.models import MODELS, Model
from ttp_lab.scenario.workloads.stage import Stage

#: Weights and activations are bfloat16.
ELEMENT_BYTES = 2
#: What a GPU achieves, unless the user says otherwise: about 40% of an H100's peak.
USUAL_TFLOPS = 400.0
_SHAPE = [field.name for field in fields(Model)]
_FORWARD, _BACKWARD = "forward", "backward"


def _fsdp(value: object) -> int:
    """0 stands for all the data-parallel ranks."""
    return units.whole(value, "the value", 1) if str(value).strip().isdigit() else int(not flag(value))


def _tflops(value: object) -> float:
    if (tflops := units.number(value, "the value")) == 0:
        raise InputError("the value must be above 0")
    return tflops


def skew(value: object) -> float:
    if (exponent := units.number(value, "the value")) > 10:
        raise InputError("the value is an exponent from 0, for even shares, to 10")
    return exponent


PARAMETERS: dict[str, Parser] = {
    "model": choice("model", *MODELS),
    **dict.fromkeys(_SHAPE, count(1, 10**7)),
    **dict.fromkeys(("tp", "pp", "dp", "ep", "microbatches", "micro_batch", "layers"), count(1, 100_000)),
    "gated": flag,
    "fsdp": _fsdp,
    "sharded_optimizer": flag,
    "gradient_bytes": count(1, 8),
    "tflops": _tflops,
    "skew": skew,
}


@dataclass(frozen=True)
class Recipe:
    """How a model is trained."""

    model: Model
    dp: int
    microbatches: int
    tp: int = 1
    pp: int = 1
    ep: int = 1
    #: The data-parallel ranks that share one copy of the weights.
    fsdp: int = 1
    micro_batch: int = 1
    sharded_optimizer: bool = False
    gradient_bytes: int = 2
    tflops: float = USUAL_TFLOPS
    skew: float = 0.0

    def __post_init__(self) -> None:
        model = self.model
        for part, whole, parts, wholes in (
            ("ep", "experts", self.ep, model.experts),
            ("ep", "dp", self.ep, self.dp),
            ("fsdp", "dp", self.fsdp, self.dp),
            ("tp", "heads", self.tp, model.heads),
        ):
            if wholes % parts:
                raise InputError(f"{part} ({parts}) must divide {whole} ({wholes})")
        if self.pp > model.layers:
            raise InputError(f"pp ({self.pp}) can't be more than layers ({model.layers})")
        if self.skew and self.ep == 1:
            raise InputError("skew needs experts on several ranks; give ep")

    @property
    def ranks(self) -> int:
        return self.tp * self.dp * self.pp

    @property
    def tokens(self) -> int:
        """In a microbatch."""
        return self.micro_batch * self.model.seq

    @property
    def activation_bytes(self) -> int:
        return self.tokens * self.model.hidden * ELEMENT_BYTES


def least_ranks(values: Mapping[str, Any]) -> int:
    dp = values.get("dp") or max(_least_dp(values), 2)
    return int(values.get("tp", 1) * values.get("pp", 1) * dp)


def _least_dp(values: Mapping[str, Any]) -> int:
    return math.lcm(values.get("ep", 1), values.get("fsdp") or 1)


def zipf_shares(count: int, exponent: float, rng: np.random.Generator) -> Floats:
    """The n-th largest is in proportion to 1 / n ** exponent. They are in random order, with a mean of 1."""
    shares: Floats = rng.permutation(np.arange(1.0, count + 1) ** -exponent)
    return shares / float(shares.mean())


def training(stage: Stage, model: str = "llama3-8b", **values: Any) -> Graph:
    """Without `dp`, the job takes as many of the hosts as it can."""
    shape = replace(MODELS[model], **{key: values.pop(key) for key in _SHAPE if key in values})
    tp, pp, unit = values.get("tp", 1), values.get("pp", 1), _least_dp(values)
    values.setdefault("dp", max(len(stage.hosts) // (tp * pp * unit), 1) * unit)
    values.setdefault("microbatches", 4 * pp if pp > 1 else 1)
    values["fsdp"] = values.get("fsdp", 1) or values["dp"]
    recipe = Recipe(shape, **values)
    stage.require(recipe.ranks)
    check_operation_count(recipe.dp * tp * shape.layers * recipe.microbatches * (8 if tp > 1 else 4))
    job = Job("training", recipe.ranks)
    _run_pipeline(job, recipe, stage.rng)
    return replace(job.graph(), algorithm="hierarchical")


def _run_pipeline(job: Job, recipe: Recipe, rng: np.random.Generator) -> None:
    """Add each stage's passes in its own order, each as soon as the pass that feeds it has been added."""
    grids = np.arange(recipe.ranks).reshape(recipe.pp, recipe.dp, recipe.tp)
    stages = [
        _PipelineStage(job, recipe, grid, own) for grid, own in zip(grids, _units(recipe, rng), strict=True)
    ]
    todo = [
        list(one_forward_one_backward(number, recipe.pp, recipe.microbatches))[::-1]
        for number in range(recipe.pp)
    ]
    done: dict[tuple[int, str, int], Operation | None] = {}
    while any(todo):
        for number, stage in enumerate(stages):
            while todo[number]:
                way, microbatch = todo[number][-1]
                feeder = number - 1 if way == _FORWARD else number + 1
                if 0 <= feeder < recipe.pp:
                    if (feeder, way, microbatch) not in done:
                        break
                    stage.receive(grids[feeder], done.pop((feeder, way, microbatch)), f"{way} {microbatch}")
                stage.run_pass(way, microbatch)
                done[(number, *todo[number].pop())] = stage.last
    for stage in stages:
        stage.gather_updates()


def one_forward_one_backward(stage: int, stages: int, microbatches: int) -> Iterator[tuple[str, int]]:
    ahead = min(stages - stage - 1, microbatches)
    for number in range(microbatches + ahead):
        if number < microbatches:
            yield _FORWARD, number
        if number >= ahead:
            yield _BACKWARD, number - ahead


class _Unit(NamedTuple):
    """The embedding, a layer or the output. Its weights are gathered together, and so are its gradients."""

    name: str
    shared_parameters: int
    expert_parameters: int = 0
    #: The tokens that each rank of an expert-parallel group gets, over the mean.
    loads: Floats | None = None


def _units(recipe: Recipe, rng: np.random.Generator) -> list[list[_Unit]]:
    """For each stage."""
    model = recipe.model

    def layer(number: int) -> _Unit:
        loads = zipf_shares(model.experts, recipe.skew, rng).reshape(recipe.ep, -1).mean(axis=1)
        return _Unit(f"layer {number}", model.shared_parameters, model.expert_parameters // recipe.ep, loads)

    stages = [list(map(layer, numbers)) for numbers in np.array_split(np.arange(model.layers), recipe.pp)]
    stages[0].insert(0, _Unit("embedding", model.embedding_parameters))
    stages[-1].append(_Unit("output", model.output_parameters))
    return stages


class _Replicas(NamedTuple):
    """Groups, one in each row, of the ranks that train the same weights."""

    #: Those that share one copy.
    sharing: Ints
    #: Those that hold the same shard.
    alike: Ints

    @staticmethod
    def of(groups: Ints, fsdp: int) -> _Replicas:
        shards = math.gcd(fsdp, groups.shape[1])
        split = groups.reshape(len(groups), -1, shards)
        return _Replicas(split.reshape(-1, shards), split.transpose(0, 2, 1).reshape(-1, split.shape[1]))


class _PipelineStage:
    """Compute, tensor and expert traffic form one chain. Weights and gradients travel beside it."""

    def __init__(self, job: Job, recipe: Recipe, grid: Ints, own: list[_Unit]) -> None:
        """`grid` has a row for each tensor-parallel group."""
        self._job, self._recipe, self._grid, self._units = job, recipe, grid, own
        self._ep_groups = grid.reshape(-1, recipe.ep, recipe.tp).transpose(0, 2, 1).reshape(-1, recipe.ep)
        self._shared = _Replicas.of(grid.T, recipe.fsdp)
        self._experts = _Replicas.of(grid.reshape(-1, recipe.ep * recipe.tp).T, recipe.fsdp)
        #: The chain's end, and where it ended one unit earlier.
        self.last: Operation | None = None
        self._before_unit: Operation | None = None
        self._inputs: list[Operation | None] = []
        self._last_gather: Operation | None = None
        self._last_reduction: Operation | None = None

    def receive(self, senders: Ints, produced: Operation | None, name: str) -> None:
        size = self._recipe.activation_bytes / self._recipe.tp
        after = [produced, self.last]
        self._inputs.append(self._job.send(senders, self._grid, size, after=after, name=name, label="pp"))

    def run_pass(self, way: str, microbatch: int) -> None:
        for unit in self._units if way == _FORWARD else reversed(self._units):
            name = f"{way} {microbatch}, {unit.name}"
            self._gather_weights(unit, name)
            self._before_unit = self.last
            self._run_unit(unit, way, name)
            if way == _BACKWARD:
                self._reduce_gradients(unit, name, is_last=microbatch == self._recipe.microbatches - 1)

    def gather_updates(self) -> None:
        """After a sharded optimizer's step."""
        for unit in self._units if self._recipe.sharded_optimizer else ():
            for replicas, parameters in self._weights(unit):
                size = parameters * ELEMENT_BYTES / replicas.sharing.shape[1]
                self._reduce("allgather", size, replicas.alike, f"update, {unit.name}", "dp")

    def _run_unit(self, unit: _Unit, way: str, name: str) -> None:
        model, work = self._recipe.model, 1 if way == _FORWARD else 2
        if unit.loads is None:
            is_output = unit.name == "output"
            self._compute(work * model.output_flops * is_output, name)
            if is_output == (way == _BACKWARD):
                self._sum_activations(1, name)
            return
        for part in ("attention", "ffn") if way == _FORWARD else ("ffn", "attention"):
            if part == "ffn" and model.experts > 1:
                self._run_experts(unit.loads, work, f"{name} experts")
            else:
                self._compute(
                    work * (model.ffn_flops if part == "ffn" else model.attention_flops), f"{name} {part}"
                )
                self._sum_activations(1, f"{name} {part}")

    def _run_experts(self, loads: Floats, work: int, name: str) -> None:
        recipe = self._recipe
        size = recipe.activation_bytes * recipe.model.top_k / recipe.tp
        of_group = np.tile(loads, recipe.dp // recipe.ep)[:, None]
        self._block(
            "alltoall", size, self._ep_groups, f"{name} dispatch", "ep", loads if recipe.skew else None
        )
        self._compute(work * recipe.model.ffn_flops * of_group, name)
        self._sum_activations(recipe.model.top_k * of_group, name)
        self._block("alltoall", size * loads, self._ep_groups, f"{name} combine", "ep")

    def _compute(self, flops_a_token: float | Floats, name: str) -> None:
        recipe = self._recipe
        seconds = flops_a_token * recipe.tokens / recipe.tp / (recipe.tflops * 1e12)
        self.last = self._job.compute(seconds, self._grid, after=self._take_inputs(), name=name)

    def _sum_activations(self, times: float | Floats, name: str) -> None:
        self._block("allreduce", times * self._recipe.activation_bytes, self._grid, name, "tp")

    def _block(
        self, kind: str, size: Any, groups: Ints, name: str, label: str, shares: Floats | None = None
    ) -> None:
        if groups.shape[1] > 1:
            after = self._take_inputs()
            self.last = self._job.collective(
                kind, size, groups, after=after, name=name, label=label, shares=shares
            )

    def _take_inputs(self) -> list[Operation | None]:
        inputs, self._inputs = self._inputs, []
        return [self.last, *inputs]

    def _weights(self, unit: _Unit) -> list[tuple[_Replicas, float]]:
        """Each kind, with how many one rank trains."""
        kinds = (self._shared, unit.shared_parameters), (self._experts, unit.expert_parameters)
        return [(replicas, parameters / self._recipe.tp) for replicas, parameters in kinds if parameters]

    def _gather_weights(self, unit: _Unit, name: str) -> None:
        """FSDP fetches a unit's weights while it computes the unit before."""
        for replicas, parameters in self._weights(unit):
            if replicas.sharing.shape[1] > 1:
                after, size = [self._before_unit, self._last_gather], parameters * ELEMENT_BYTES
                self._last_gather = self._job.collective(
                    "allgather", size, replicas.sharing, after=after, name=name, label="fsdp"
                )
                self._inputs.append(self._last_gather)

    def _reduce_gradients(self, unit: _Unit, name: str, is_last: bool) -> None:
        for replicas, parameters in self._weights(unit):
            size = parameters * self._recipe.gradient_bytes
            self._reduce("reducescatter", size, replicas.sharing, name, "fsdp")
            if is_last:
                kind = "reducescatter" if self._recipe.sharded_optimizer else "allreduce"
                self._reduce(kind, size / replicas.sharing.shape[1], replicas.alike, name, "dp")

    def _reduce(self, kind: str, size: float, groups: Ints, name: str, label: str) -> None:
        if groups.shape[1] > 1:
            after = [self.last, self._last_reduction]
            self._last_reduction = self._job.collective(
                kind, size, groups, after=after, name=name, label=label
            )
