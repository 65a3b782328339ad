"""Tensors as plain bytes, and reductions on those. As with Gloo, autograd sees none of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.distributed import ReduceOp

from ttpoe.torch.exchange import Bytes

_FUNCTIONS = {
    "SUM": "add",
    "AVG": "add",
    "PREMUL_SUM": "add",
    "PRODUCT": "multiply",
    "MIN": "minimum",
    "MAX": "maximum",
    "BAND": "bitwise_and",
    "BOR": "bitwise_or",
    "BXOR": "bitwise_xor",
}
#: NumPy reduces these, since PyTorch would start a second team of threads beside the computation's. It lacks
#: the other types, or is slow with them.
_NUMPY_TYPES = {
    getattr(torch, name): np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float32", "float64", "complex64", "complex128"),
    )
}
_REDUCIBLE = {*_NUMPY_TYPES, torch.float16, torch.bfloat16}


class _Memory:
    """`Tensor.numpy` would forbid resizing the storage ever after, which FSDP does."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._storage = tensor.untyped_storage()
        self.__array_interface__ = {
            "shape": (tensor.nbytes,),
            "typestr": "|u1",
            "data": (tensor.data_ptr(), False),
        }


def check(tensors: Sequence[torch.Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_cpu or tensor.layout != torch.strided:
            raise ValueError(f"ttpoe takes dense CPU tensors, not a {tensor.layout} one on {tensor.device}")
        if tensor.dtype != tensors[0].dtype:
            raise ValueError(
                f"Invalid usage of tensors with different dtypes: {tensors[0].dtype}, {tensor.dtype}"
            )


def type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def described(tensor: torch.Tensor) -> str:
    return f"{tensor.numel()} {type_name(tensor)}"


class Staging:
    """Gives the bytes of tensors in their logical order. Only those that lie otherwise are copied."""

    def __init__(self) -> None:
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def input(self, tensor: torch.Tensor) -> Bytes:
        return _bytes(_plain(tensor))

    def output(self, tensor: torch.Tensor) -> Bytes:
        """They start out as the tensor is, and are its own after `finish`."""
        plain = _plain(tensor)
        if plain is not tensor:
            self._copies.append((tensor, plain))
        return _bytes(plain)

    def finish(self) -> None:
        while self._copies:
            tensor, plain = self._copies.pop()
            with torch.inference_mode():
                tensor.data.copy_(plain)


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def _bytes(tensor: torch.Tensor) -> Bytes:
    return np.asarray(_Memory(tensor)) if tensor.nbytes else np.empty(0, np.uint8)


class Reduction:
    def __init__(self, op: ReduceOp, dtype: torch.dtype, ranks: int) -> None:
        op = ReduceOp(op) if isinstance(op, ReduceOp.RedOpType) else op
        self.name: str = op.op.name
        is_whole = not (dtype.is_floating_point or dtype.is_complex)
        fits = {
            "AVG": dtype != torch.bool,
            "PREMUL_SUM": not is_whole,
            **dict.fromkeys(("MIN", "MAX"), not dtype.is_complex),
            **dict.fromkeys(("BAND", "BOR", "BXOR"), is_whole),
        }
        if self.name not in _FUNCTIONS or dtype not in _REDUCIBLE or not fits.get(self.name, True):
            raise ValueError(f"ttpoe cannot use ReduceOp.{self.name} with {dtype}")
        self._dtype, self._ranks, self._is_whole = dtype, ranks, is_whole
        self._library: Any = np if dtype in _NUMPY_TYPES else torch
        self._function = getattr(self._library, _FUNCTIONS[self.name])
        self._factor = float(op.factor) if self.name == "PREMUL_SUM" else None

    def weighted(self, own: Bytes, in_place: bool) -> Bytes:
        """What this rank contributes."""
        if self._factor is None or not own.size:
            return own
        result = own if in_place else np.empty_like(own)
        self._apply(self._library.multiply, own, self._factor, result)
        return result

    def combine(self, own: Bytes, other: Bytes, result: Bytes) -> None:
        if own.size:
            self._apply(self._function, own, self._typed(other), result)

    def conclude(self, total: Bytes) -> None:
        """An average of whole numbers is rounded down."""
        if self.name == "AVG" and total.size:
            self._apply(
                self._library.floor_divide if self._is_whole else self._library.divide,
                total,
                self._ranks,
                total,
            )

    def _apply(self, function: Any, left: Bytes, right: Any, result: Bytes) -> None:
        with np.errstate(all="ignore"):
            function(self._typed(left), right, out=self._typed(result))

    def _typed(self, data: Bytes) -> Any:
        if self._library is np:
            return data.view(_NUMPY_TYPES[self._dtype])
        return torch.frombuffer(data, dtype=self._dtype)
