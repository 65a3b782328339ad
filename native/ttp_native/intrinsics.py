"""The instructions behind what `memory` and `libc` declare. Only the compiler imports this."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_I32, _I64, _BYTES = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
_INT = numba.int64


def c_function(name: str, arguments: int, result_bits: int) -> Any:
    return numba.types.ExternalFunction(
        name, numba.types.Integer.from_bitwidth(result_bits)(*[_INT] * arguments)
    )


def record_at(dtype: Any) -> Any:
    numba_type = numba.from_dtype(dtype)

    def define(_typing: Any, address: Any, index: Any = 0) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            place = builder.add(args[0], builder.mul(args[1], _I64(dtype.itemsize)))
            return builder.inttoptr(place, context.get_value_type(numba_type))

        return numba_type(_INT, _INT), generate

    return intrinsic(define)


@intrinsic
def record_address(_typing: Any, value: Any) -> Any:
    return _INT(value), lambda _context, builder, _signature, args: builder.ptrtoint(args[0], _I64)


def loader(bits: int, big_endian: bool) -> Any:
    word = ir.IntType(bits)

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value = builder.load(builder.inttoptr(args[0], word.as_pointer()), align=1)
        return builder.zext(builder.bswap(value) if big_endian else value, _I64)

    return intrinsic(lambda _typing, address: (_INT(_INT), generate))


def storer(bits: int, big_endian: bool) -> Any:
    word = ir.IntType(bits)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value, pointer = builder.trunc(args[1], word), builder.inttoptr(args[0], word.as_pointer())
        builder.store(builder.bswap(value) if big_endian else value, pointer, align=1)
        return context.get_dummy_value()

    return intrinsic(lambda _typing, address, value: (numba.void(_INT, _INT), generate))


@intrinsic
def copy(_typing: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        move = builder.module.declare_intrinsic("llvm.memmove", [_BYTES, _BYTES, _I64])
        pointers = [builder.inttoptr(address, _BYTES) for address in args[:2]]
        builder.call(move, [*pointers, args[2], ir.IntType(1)(0)])
        return context.get_dummy_value()

    return numba.void(_INT, _INT, _INT), generate


@intrinsic
def clear(_typing: Any, target: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        fill = builder.module.declare_intrinsic("llvm.memset", [_BYTES, _I64])
        builder.call(fill, [builder.inttoptr(args[0], _BYTES), ir.IntType(8)(0), args[1], ir.IntType(1)(0)])
        return context.get_dummy_value()

    return numba.void(_INT, _INT), generate


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _I32, _I32, _I32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [_BYTES], kind)
        builder.call(hint, [builder.inttoptr(args[0], _BYTES), _I32(1), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return numba.void(_INT), generate


@intrinsic
def call(_typing: Any, function: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = [
            context.cast(builder, builder.extract_value(args[1], index), kind, _INT)
            for index, kind in enumerate(arguments)
        ]
        pointer = builder.inttoptr(args[0], ir.FunctionType(_I64, [_I64] * len(values)).as_pointer())
        return builder.call(pointer, values)

    return _INT(_INT, arguments), generate


@intrinsic
def highest_bit(_typing: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.sub(_I64(63), builder.ctlz(args[0], ir.IntType(1)(0)))

    return _INT(_INT), generate


@intrinsic
def fence(_typing: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return numba.void(), generate
