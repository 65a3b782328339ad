"""Records and integers at raw addresses, for compiled code and for the Python that sets it up.

Nothing here checks bounds: whoever computes an address from outside input checks it first.
"""

import contextlib
import inspect
import mmap
import sys
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar, cast, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ttp_native.jit import Deferred, intrinsic

#: Without it, Linux refuses to fork a process whose untouched arrays add up to more than its memory.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


U8 = Annotated[int, np.uint8]
U16 = Annotated[int, np.uint16]
U32 = Annotated[int, np.uint32]
U64 = Annotated[int, np.uint64]
I16 = Annotated[int, np.int16]
I32 = Annotated[int, np.int32]

_Item = TypeVar("_Item")
_Found = TypeVar("_Found", covariant=True)


class Array(Protocol[_Item]):
    """A field `Annotated[Array[int], 8]` holds eight integers."""

    def __getitem__(self, index: int) -> _Item: ...
    def __setitem__(self, index: int, item: _Item) -> None: ...
    def __len__(self) -> int: ...


class Accessor(Protocol[_Found]):
    def __call__(self, address: int, index: int = 0, /) -> _Found: ...


class Record:
    """A subclass declares a C struct by its annotated fields, so that mypy checks the kernels that use it.

    A field is an `int` or `float` of 64 bits, a `bool`, a sized integer such as `U8`, a record or an `Array`.
    There are no instances: Python gives the class to NumPy as a dtype, and kernels call its `accessor`.
    """

    dtype: ClassVar[np.dtype[np.void]]
    itemsize: ClassVar[int]
    _formats: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        fields = inspect.get_annotations(cls, eval_str=True)
        cls._formats = cls._formats | {name: _format(hint) for name, hint in fields.items()}
        cls.dtype = record(**cls._formats)
        cls.itemsize = cls.dtype.itemsize

    @classmethod
    def accessor(cls) -> Accessor[Self]:
        return record_at(cls.dtype)

    @classmethod
    def offset_of(cls, field: str) -> int:
        assert cls.dtype.fields is not None
        return cls.dtype.fields[field][1]


def _format(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return {int: np.int64, float: np.float64, bool: np.bool_}.get(hint) or hint.dtype
    kind, detail = get_args(hint)
    return (_format(*get_args(kind)), detail) if get_origin(kind) is Array else detail


def record(**fields: DTypeLike) -> np.dtype[np.void]:
    """The dtype of a C struct."""
    return np.dtype(list(fields.items()), align=True)


def allocate(dtype: DTypeLike, count: int = 1) -> NDArray[Any]:
    """Zeroed, page-aligned memory that costs nothing until it is touched. Keep it while it is used."""
    size = max(1, np.dtype(dtype).itemsize * count)
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE), dtype, count)


def keep_pages_small(array: NDArray[Any]) -> None:
    """For a whole array from `allocate` of which little may be used: huge pages would make it resident."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel without huge pages
            cast(mmap.mmap, cast(memoryview, array.base).obj).madvise(mmap.MADV_NOHUGEPAGE)


def address_of(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def record_at(dtype: np.dtype[np.void]) -> Accessor[Any]:
    """Make `f(address)` or `f(array, index)`, which gives a kernel that record. Its fields write through."""
    return Deferred("intrinsics", lambda intrinsics: intrinsics.record_at(dtype))


def _accessors(bits: int, big_endian: bool) -> tuple[Callable[[int], int], Callable[[int, int], None]]:
    load = Deferred("intrinsics", lambda intrinsics: intrinsics.loader(bits, big_endian))
    return load, Deferred("intrinsics", lambda intrinsics: intrinsics.storer(bits, big_endian))


load8, store8 = _accessors(8, big_endian=False)
load32, store32 = _accessors(32, big_endian=False)
load64, store64 = _accessors(64, big_endian=False)
load_be16, store_be16 = _accessors(16, big_endian=True)
load_be32, store_be32 = _accessors(32, big_endian=True)
load_be64, store_be64 = _accessors(64, big_endian=True)


@intrinsic
def record_address(value: Any) -> int:
    """The inverse of `record_at`."""
    raise NotImplementedError


@intrinsic
def copy(target: int, source: int, size: int) -> None:
    """memmove."""


@intrinsic
def clear(target: int, size: int) -> None:
    """memset to zero."""


@intrinsic
def prefetch(address: int) -> None:
    """Start loading a cache line. Any address is safe."""


@intrinsic
def call(function: int, arguments: tuple[int, ...]) -> int:
    """`call(address, (a, b))`: call a C function of 64-bit integers that returns one."""
    raise NotImplementedError


@intrinsic
def highest_bit(value: int) -> int:
    """The position of the highest bit that is set, or -1 if none is."""
    raise NotImplementedError
