"""PyTorch's process group. Each method checks its arguments on the caller's thread, and starts a call."""

import zlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, distributed

from ttp_input.chakra import CommType, NodeType, Value
from ttpoe.torch import tensors
from ttpoe.torch.channel import Call, Channel
from ttpoe.torch.exchange import Bytes, Exchange
from ttpoe.torch.node import shared_node
from ttpoe.torch.running import Runner, algorithm_for
from ttpoe.torch.tensors import Reduction, Staging, described
from ttpoe.torch.work import Work

NAME = "ttpoe"

#: In these, every rank hears from all others, if only by way of others.
_SYMMETRIC = (CommType.ALL_REDUCE, CommType.ALL_GATHER, CommType.REDUCE_SCATTER, CommType.BARRIER)

Body = Callable[[Runner, Staging], Awaitable[None]]
Tensors: TypeAlias = Tensor | Sequence[Tensor]


class Group(distributed.ProcessGroup):  # type: ignore[misc]
    """Ranks count within the group. `opts` are PyTorch's options for that collective."""

    def __init__(self, options: Any, _own_options: object = None) -> None:
        self._rank, self._size = options.group_rank, options.group_size
        super().__init__(self._rank, self._size)
        self._name, self._description, self._store = options.group_id, "", options.store
        self._timeout_s: float = options.timeout.total_seconds()
        self._names: list[int] = options.global_ranks_in_group or list(range(self._size))
        world_size = distributed.get_world_size() if distributed.is_initialized() else self._size
        self._node = shared_node(self._store, self._names[self._rank], world_size)
        self._channel = self._node.join(self._store, self._name, self._rank, self._names, options.timeout)

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return str(self._name)

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    group_name, group_desc = property(getGroupName), property(getGroupDesc)
    _set_group_name, _set_group_desc = setGroupName, setGroupDesc
    _device_types = (torch.device("cpu"),)

    def get_group_store(self) -> distributed.Store:
        return self._store

    def shutdown(self) -> None:
        self._node.leave(self._channel)

    def abort(self) -> None:
        self._node.soon(self._channel.fail, f"rank {self._names[self._rank]} has aborted the group")
        self.shutdown()

    def allreduce(self, given: Tensors, opts: Any = None) -> Work:
        tensor = _only(given)
        if tensor.is_sparse:
            return self._allreduce_sparse(tensor, opts)
        reduction = self._reduction(opts, tensor)
        return self._whole("allreduce", f"all_reduce({reduction.name})", tensor, opts, reduction)

    def reduce(self, given: Tensors, opts: Any) -> Work:
        reduction, root = self._reduction(opts, tensor := _only(given)), self._member(opts.rootRank)
        verb = f"reduce({reduction.name}, dst={self._names[root]})"
        return self._whole("reduce", verb, tensor, opts, reduction, root)

    def broadcast(self, given: Tensors, opts: Any) -> Work:
        root = self._member(opts.rootRank)
        return self._whole("broadcast", f"broadcast(src={self._names[root]})", _only(given), opts, None, root)

    def barrier(self, opts: Any = None) -> Work:
        reduction = Reduction(distributed.ReduceOp.MAX, torch.uint8, self._size)

        def body(runner: Runner, _: Staging) -> Awaitable[None]:
            return runner.whole("allreduce", np.zeros(1, np.uint8), 1, reduction)

        algorithm = algorithm_for("allreduce", 1, self._size)
        return self._collective(CommType.BARRIER, "barrier", [], opts, body, 0, algorithm=algorithm)

    def allgather(self, outputs: Sequence[Sequence[Tensor]], given: Tensors, opts: Any = None) -> Work:
        own, parts = _only(given), self._one_for_each(_only(outputs), "outputs")
        tensors.check([own, *parts])
        return self._allgather(own, [part.numel() for part in parts], parts, opts)

    def all_gather_single(self, output: Tensor, own: Tensor, opts: Any = None) -> Work:
        tensors.check([own, output])
        return self._allgather(own, self._even(output, "output"), [output], opts)

    def reduce_scatter(self, outputs: Tensors, given: Sequence[Sequence[Tensor]], opts: Any = None) -> Work:
        output, parts = _only(outputs), self._one_for_each(_only(given), "inputs")
        tensors.check([output, *parts])
        return self._reduce_scatter(output, [part.numel() for part in parts], parts, opts)

    def reduce_scatter_single(self, output: Tensor, given: Tensor, opts: Any = None) -> Work:
        tensors.check([output, given])
        return self._reduce_scatter(output, self._even(given, "input"), [given], opts)

    def alltoall(self, outputs: Sequence[Tensor], given: Sequence[Tensor], opts: Any = None) -> Work:
        outputs, given = self._one_for_each(outputs, "outputs"), self._one_for_each(given, "inputs")
        return self._alltoall(outputs, [t.numel() for t in outputs], given, [t.numel() for t in given], opts)

    def all_to_all_single(
        self,
        output: Tensor,
        given: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work:
        received, sent = self._split(output, output_rows, "output"), self._split(given, input_rows, "input")
        return self._alltoall([output], received, [given], sent, opts)

    def gather(self, outputs: Sequence[Sequence[Tensor]], given: Tensors, opts: Any) -> Work:
        return self._rooted(CommType.GATHER, _only(given), outputs, opts)

    def scatter(self, outputs: Tensors, given: Sequence[Sequence[Tensor]], opts: Any) -> Work:
        return self._rooted(CommType.SCATTER, _only(outputs), given, opts)

    def allreduce_coalesced(self, given: Sequence[Tensor], opts: Any = None) -> Work:
        return _together([self.allreduce(tensor, opts) for tensor in given])

    def allgather_coalesced(
        self, outputs: Sequence[Sequence[Tensor]], given: Sequence[Tensor], opts: Any = None
    ) -> Work:
        each = zip(zip(*outputs, strict=True), given, strict=True)
        return _together([self.allgather([parts], own, opts) for parts, own in each])

    def all_gather_single_coalesced(
        self, outputs: Sequence[Tensor], given: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return _together([self.all_gather_single(*pair, opts) for pair in zip(outputs, given, strict=True)])

    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], given: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return _together(
            [self.reduce_scatter_single(*pair, opts) for pair in zip(outputs, given, strict=True)]
        )

    def send(self, given: Tensors, peer: int, tag: int) -> Work:
        tensors.check([tensor := _only(given)])
        self._check_peer(peer)

        async def run(channel: Channel, call: Call) -> None:
            data = Staging().input(tensor)
            channel.offer(call, peer, tag, data.size)
            async with Exchange(channel, call, confirms=True) as exchange:
                exchange.send(peer, 0, data)

        work = Work([tensor], self._timeout_s)
        self._record(work, "send", NodeType.COMM_SEND, self._message(self._rank, peer, tag, tensor.nbytes))
        label = f"send(dst={self._names[peer]}, tag={tag}) of {described(tensor)}"
        return self._start(work, Call(label, run, work.end, is_collective=False))

    def recv(self, given: Tensors, peer: int | None, tag: int) -> Work:
        """As with Gloo, a shorter message fills the start of the tensor."""
        tensors.check([tensor := _only(given)])
        if peer is not None:
            self._check_peer(peer)

        async def run(channel: Channel, call: Call) -> None:
            work.source, offer = await channel.match(call, peer, tag)
            call.number, staging = offer.number, Staging()
            recorded.update(self._message(work.source, self._rank, tag, offer.size))
            async with Exchange(channel, call, confirms=True) as exchange:
                exchange.receive(work.source, 0, staging.output(tensor)[: offer.size])
            staging.finish()

        work = Work([tensor], self._timeout_s)
        recorded = self._record(work, "recv", NodeType.COMM_RECV, {})
        source = "any" if peer is None else self._names[peer]
        label = f"recv(src={source}, tag={tag}) of {described(tensor)}"
        return self._start(work, Call(label, run, work.end, is_collective=False))

    def recv_anysource(self, given: Tensors, tag: int) -> Work:
        return self.recv(given, None, tag)

    def _whole(
        self, kind: str, verb: str, tensor: Tensor, opts: Any, reduction: Reduction | None, root: int = 0
    ) -> Work:
        tensors.check([tensor])
        is_source = kind != "allreduce" and (self._rank == root) == (kind == "broadcast")

        def body(runner: Runner, staging: Staging) -> Awaitable[None]:
            array = staging.input(tensor) if is_source else staging.output(tensor)
            return runner.whole(kind, array, tensor.element_size(), reduction, root, is_source)

        comm_type = {"allreduce": CommType.ALL_REDUCE, "reduce": CommType.REDUCE}.get(
            kind, CommType.BROADCAST
        )
        algorithm, label = algorithm_for(kind, tensor.nbytes, self._size), f"{verb} of {described(tensor)}"
        return self._collective(
            comm_type,
            label,
            [tensor],
            opts,
            body,
            tensor.nbytes,
            algorithm=algorithm,
            comm_root=self._names[root],
        )

    def _allreduce_sparse(self, tensor: Tensor, opts: Any) -> Work:
        """It travels as a dense one."""
        tensors.check([dense := tensor.detach().to_dense()])
        reduction = self._reduction(opts, dense)

        async def body(runner: Runner, staging: Staging) -> None:
            await runner.whole("allreduce", staging.output(dense), dense.element_size(), reduction)
            staging.finish()
            with torch.no_grad():
                tensor.copy_(dense.to_sparse(tensor.sparse_dim()))

        label = f"all_reduce({reduction.name}) of {described(dense)}, sparse"
        return self._collective(CommType.ALL_REDUCE, label, [tensor], opts, body, dense.nbytes)

    def _allgather(self, own: Tensor, counts: list[int], outputs: Sequence[Tensor], opts: Any) -> Work:
        self._check_own(own.numel(), counts, "input", "output")

        def body(runner: Runner, staging: Staging) -> Awaitable[None]:
            parts = _parts(staging.output, outputs, counts)
            parts[self._rank][:] = staging.input(own)
            return runner.move("allgather", parts, parts)

        label = f"all_gather of {_described_parts(own, counts)} from each rank"
        return self._collective(CommType.ALL_GATHER, label, outputs, opts, body, _mean_bytes(own, counts))

    def _reduce_scatter(self, output: Tensor, counts: list[int], given: Sequence[Tensor], opts: Any) -> Work:
        self._check_own(output.numel(), counts, "output", "input")
        reduction = self._reduction(opts, output)

        def body(runner: Runner, staging: Staging) -> Awaitable[None]:
            return runner.reduce_scatter(
                _parts(staging.input, given, counts), staging.output(output), reduction
            )

        label = f"reduce_scatter({reduction.name}) of {_described_parts(output, counts)} to each rank"
        size_bytes = sum(counts) * output.element_size()
        return self._collective(CommType.REDUCE_SCATTER, label, [output], opts, body, size_bytes)

    def _alltoall(
        self,
        outputs: Sequence[Tensor],
        received: list[int],
        given: Sequence[Tensor],
        sent: list[int],
        opts: Any,
    ) -> Work:
        tensors.check([*outputs, *given])
        self._check_own(sent[self._rank], received, "input's own part", "output")

        def body(runner: Runner, staging: Staging) -> Awaitable[None]:
            overwritten = {output.untyped_storage().data_ptr() for output in outputs}
            kept = [t.detach().clone() if t.untyped_storage().data_ptr() in overwritten else t for t in given]
            sources, targets = _parts(staging.input, kept, sent), _parts(staging.output, outputs, received)
            targets[self._rank][:] = sources[self._rank]
            return runner.move("alltoall", sources, targets)

        label, sizes = (
            f"all_to_all of {tensors.type_name(given[0])}",
            [n * given[0].element_size() for n in sent],
        )
        return self._collective(CommType.ALL_TO_ALL, label, outputs, opts, body, sum(sizes), comm_sizes=sizes)

    def _rooted(
        self, comm_type: CommType, own: Tensor, listed: Sequence[Sequence[Tensor]], opts: Any
    ) -> Work:
        """A gather or a scatter."""
        root, gathers = self._member(opts.rootRank), comm_type == CommType.GATHER
        every = self._one_for_each(_only(listed), "tensors in the list") if self._rank == root else []
        tensors.check([own, *every])
        if every:
            self._check_own(own.numel(), [part.numel() for part in every], "tensor", "list")
        given, outputs = ([own], every) if gathers else (every, [own])

        def body(runner: Runner, staging: Staging) -> Awaitable[None]:
            sources, targets = [*map(staging.input, given)], [*map(staging.output, outputs)]
            sources, targets = (
                parts * self._size if len(parts) == 1 else parts for parts in (sources, targets)
            )
            if every:
                targets[root][:] = sources[root]
            return runner.move(comm_type.name.lower(), sources, targets, root)

        name = self._names[root]
        label = f"{f'gather(dst={name})' if gathers else f'scatter(src={name})'} of {tensors.type_name(own)}"
        size_bytes = own.nbytes * (1 if gathers else self._size)
        return self._collective(comm_type, label, outputs, opts, body, size_bytes, comm_root=name)

    def _collective(
        self,
        comm_type: CommType,
        label: str,
        results: Sequence[Tensor],
        opts: Any,
        body: Body,
        size_bytes: int,
        **attributes: Value,
    ) -> Work:
        async def run(channel: Channel, call: Call) -> None:
            staging = Staging()
            async with Exchange(channel, call, confirms=comm_type not in _SYMMETRIC) as exchange:
                await body(Runner(exchange, self._rank, self._size, channel.rate_bps), staging)
            staging.finish()

        work = Work(list(results), None)
        attributes |= {"comm_type": int(comm_type), "comm_size": size_bytes}
        self._record(work, comm_type.name.lower(), NodeType.COMM_COLL, attributes)
        timeout_s = opts.timeout.total_seconds() if hasattr(opts, "timeout") else 0
        return self._start(
            work, Call(label, run, work.end, True, timeout_s if timeout_s > 0 else self._timeout_s)
        )

    def _record(
        self, work: Work, name: str, kind: NodeType, attributes: dict[str, Value]
    ) -> dict[str, Value]:
        """Gives the attributes, for what is known only later."""
        if recorder := self._node.recorder:
            attributes["pg_name"] = self._name
            work.waiting = partial(recorder.waiting, recorder.call(name, kind, attributes))
        return attributes

    def _start(self, work: Work, call: Call) -> Work:
        soon, channel = self._node.soon, self._channel
        work.on_timeout = partial(soon, channel.time_out, call)
        work.on_interrupt = partial(soon, channel.fail, f"rank {self._names[self._rank]} was interrupted")
        if not soon(channel.start, call):
            work.end(channel.failure)
        return work

    def _message(self, source: int, target: int, tag: int, size_bytes: int) -> dict[str, Value]:
        ends = {"comm_src": self._names[source], "comm_dst": self._names[target]}
        return {**ends, "comm_tag": tag, "comm_size": size_bytes}

    def _reduction(self, opts: Any, tensor: Tensor) -> Reduction:
        """In place of the options, PyTorch also lets the caller give the operation itself."""
        op = distributed.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
        return Reduction(op, tensor.dtype, self._size)

    def _member(self, rank: int) -> int:
        if not 0 <= rank < self._size:
            raise ValueError(f"a group of {self._size} has no rank {rank}")
        return rank

    def _check_peer(self, rank: int) -> None:
        if self._member(rank) == self._rank:
            raise ValueError("a rank cannot send to itself")

    def _check_own(self, count: int, counts: Sequence[int], single: str, whole: str) -> None:
        if count != counts[self._rank]:
            own = f"this rank's part of the {whole} has {counts[self._rank]}"
            raise ValueError(f"the {single} has {count} elements, but {own}")

    def _one_for_each(self, parts: Sequence[Tensor], what: str) -> list[Tensor]:
        if len(parts) != self._size:
            raise ValueError(f"a group of {self._size} ranks needs as many {what}, not {len(parts)}")
        return list(parts)

    def _even(self, tensor: Tensor, what: str) -> list[int]:
        if tensor.numel() % self._size:
            raise ValueError(f"the {what}'s {tensor.numel()} elements don't divide among {self._size} ranks")
        return [tensor.numel() // self._size] * self._size

    def _split(self, tensor: Tensor, rows: Sequence[int], what: str) -> list[int]:
        rows = rows or [len(tensor) // self._size] * self._size
        if len(rows) != self._size or sum(rows) != len(tensor) or min(rows) < 0:
            raise ValueError(
                f"the {what}'s {len(tensor)} rows don't split into {list(rows)} for {self._size} ranks"
            )
        return [count * tensor.shape[1:].numel() for count in rows]


def _only(given: Any) -> Any:
    """PyTorch puts most arguments in a list, which once had an item for each of a process's devices."""
    if isinstance(given, Tensor):
        return given
    if len(given) != 1:
        raise ValueError(f"ttpoe takes one tensor, or one list of them, for each call, not {len(given)}")
    return given[0]


def _parts(stage: Callable[[Tensor], Bytes], given: Sequence[Tensor], counts: Sequence[int]) -> list[Bytes]:
    """From a tensor for each rank, or from one for all."""
    if len(given) > 1:
        return list(map(stage, given))
    return np.split(stage(given[0]), np.cumsum(counts[:-1], dtype=np.int64) * given[0].element_size())


def _described_parts(like: Tensor, counts: Sequence[int]) -> str:
    sizes = f"{min(counts)} to {max(counts)} (list {zlib.crc32(repr(counts).encode()):08x})"
    return f"{counts[0] if min(counts) == max(counts) else sizes} {tensors.type_name(like)}"


def _mean_bytes(like: Tensor, counts: Sequence[int]) -> int:
    return int(sum(counts) * like.element_size() // len(counts))


def _together(works: list[Work]) -> Work:
    """Collectives end in order, and a failure takes all later ones with it. So the last stands for all."""
    if not works:
        raise ValueError("the list of tensors is empty")
    works[-1].result()[:] = [tensor for work in works for tensor in work.result()]
    return works[-1]
