"""Writing LLVM IR as text. Nothing of the JSON gets in but numbers that have been checked."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ttp_native.memory import Record
from ttp_switch.program.document import MAX_BITS, round_up, unsupported

Pointer = str
Label = str

_MAX_INSTRUCTIONS = 1_000_000
_MAX_LOCAL_BYTES = 1 << 20
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'


@dataclass(frozen=True)
class Value:
    """An integer known to lie from `low` to `high`. It is two's complement if `low` is negative."""

    name: str
    bits: int
    low: int
    high: int

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    def __str__(self) -> str:
        return f"i{self.bits} {self.name}"


def bits_for(low: int, high: int) -> int:
    """The width in which to compute numbers of a range: whole machine words."""
    needed = max(high, ~low, 0).bit_length() + (low < 0)
    if needed > MAX_BITS:
        raise unsupported(f"arithmetic on more than {MAX_BITS} bits")
    return round_up(max(needed, 1), 64)


def constant(number: int, bits: int = 0) -> Value:
    bits = bits or bits_for(number, number)
    return Value(str(number % (1 << bits)), bits, number, number)


def as_value(value: Value | int) -> Value:
    return constant(value) if isinstance(value, int) else value


TRUE, FALSE = constant(1, 1), constant(0, 1)


class Function:
    """A function that returns an i64. Pointer arguments never overlap."""

    def __init__(self, name: str, pointers: Sequence[str], integers: Sequence[str]) -> None:
        arguments = [*(f"ptr noalias %{each}" for each in pointers), *(f"i64 %{each}" for each in integers)]
        self._signature = f"define i64 @{name}({', '.join(arguments)}) nounwind"
        self.prologue: list[str] = []
        self._lines: list[str] = []
        self._local_bytes = 0
        self._numbers = itertools.count()

    def __str__(self) -> str:
        return "\n".join([self._signature + " {", "entry:", *self.prologue, *self._lines, "}"])

    def new_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def add(self, instruction: str) -> None:
        if len(self._lines) > _MAX_INSTRUCTIONS:
            raise unsupported(f"programs of more than {_MAX_INSTRUCTIONS} instructions")
        self._lines.append(instruction)

    def define(self, instruction: str) -> str:
        name = self.new_name()
        self.add(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, bits: int, low: int = 0, high: int | None = None) -> Value:
        """The result of an instruction without side effects; by default, any unsigned number."""
        high = (1 << bits) - 1 if high is None else high
        return constant(low, bits) if low == high else Value(self.define(instruction), bits, low, high)

    def resize(self, value: Value | int, bits: int) -> Value:
        """The same number at another width, or if it does not fit, its low bits."""
        value = as_value(value)
        fits = max(value.high, ~value.low, 0).bit_length() + (value.low < 0) <= bits
        if value.is_constant:
            return constant(value.low if fits else value.low % (1 << bits), bits)
        if bits == value.bits:
            return value
        operation = "trunc" if bits < value.bits else "sext" if value.low < 0 else "zext"
        instruction = f"{operation} {value} to i{bits}"
        return self.value(instruction, bits, value.low, value.high) if fits else self.value(instruction, bits)

    def swap_bytes(self, value: Value) -> Value:
        return self.value(f"call i{value.bits} @llvm.bswap.i{value.bits}({value})", value.bits)

    # Memory

    def local(self, size_bytes: int) -> Pointer:
        self._local_bytes += size_bytes
        if self._local_bytes > _MAX_LOCAL_BYTES:
            raise unsupported(f"programs that need more than {_MAX_LOCAL_BYTES} bytes of stack")
        name = self.new_name()
        self.prologue.append(f"{name} = alloca [{size_bytes} x i8], align 8")
        return name

    def offset(self, pointer: Pointer, distance: Value | int, stride: int = 1) -> Pointer:
        index = self.resize(distance, 64)
        return self.define(f"getelementptr [{stride} x i8], ptr {pointer}, {index}")

    def address(self, pointer: Pointer) -> Value:
        return self.value(f"ptrtoint ptr {pointer} to i64", 64)

    def load(self, pointer: Pointer, bits: int, low: int = 0, high: int | None = None) -> Value:
        return self.value(f"load i{bits}, ptr {pointer}, align 1", bits, low, high)

    def store(self, pointer: Pointer, value: Value | int, bits: int) -> None:
        self.add(f"store {self.resize(value, bits)}, ptr {pointer}, align 1")

    def load_pointer(self, pointer: Pointer) -> Pointer:
        return self.define(f"load ptr, ptr {pointer}, align 8")

    def store_pointer(self, pointer: Pointer, value: Pointer) -> None:
        self.add(f"store ptr {value}, ptr {pointer}, align 8")

    def copy(self, target: Pointer, source: Pointer, size_bytes: Value | int) -> None:
        size = self.resize(size_bytes, 64)
        self.add(f"call void @llvm.memmove.p0.p0.i64(ptr {target}, ptr {source}, {size}, i1 0)")

    def clear(self, target: Pointer, size_bytes: Value | int) -> None:
        self.add(f"call void @llvm.memset.p0.i64(ptr {target}, i8 0, {self.resize(size_bytes, 64)}, i1 0)")

    # Control flow

    def new_label(self) -> Label:
        return f"b{next(self._numbers)}"

    def start(self, label: Label) -> None:
        self.add(f"{label}:")

    def jump(self, label: Label) -> None:
        self.add(f"br label %{label}")

    def branch(self, condition: Value, if_true: Label, if_false: Label, is_rare: bool = False) -> None:
        self.add(f"br {condition}, label %{if_true}, label %{if_false}{_RARELY * is_rare}")

    def leave_if(self, condition: Value, label: Label, is_rare: bool = False) -> None:
        if condition.high:
            rest = self.new_label()
            self.branch(condition, label, rest, is_rare)
            self.start(rest)

    def switch(self, value: Value, cases: Iterable[tuple[int, Label]], otherwise: Label) -> None:
        listed = " ".join(f"i{value.bits} {number}, label %{label}" for number, label in cases)
        self.add(f"switch {value}, label %{otherwise} [{listed}]")

    def give(self, result: Value | int) -> None:
        self.add(f"ret {self.resize(result, 64)}")

    @contextmanager
    def when(self, condition: Value, is_rare: bool = False, is_usual: bool = False) -> Iterator[None]:
        body, rest = self.new_label(), self.new_label()
        if is_usual:
            self.branch(self.value(f"xor {condition}, 1", 1), rest, body, is_rare=True)
        else:
            self.branch(condition, body, rest, is_rare)
        self.start(body)
        yield
        self.jump(rest)
        self.start(rest)

    @contextmanager
    def count(self, stop: Value | int) -> Iterator[Value]:
        """A loop over the numbers below `stop`."""
        stop, counter = self.resize(stop, 64), Variable(self, 64, 0)
        test, done = self.new_label(), self.new_label()
        self.jump(test)
        self.start(test)
        number = counter.get(high=max(stop.high, 1))
        self.leave_if(self.value(f"icmp uge {number}, {stop.name}", 1), done)
        yield number
        counter.set(self.value(f"add {number}, 1", 64))
        self.jump(test)
        self.start(done)


class Variable:
    """A local, which LLVM keeps in a register if it can."""

    def __init__(self, function: Function, bits: int, initial: Value | int | None = None) -> None:
        self._function, self._bits = function, bits
        self._pointer = function.local(bits // 8)
        if initial is not None:
            self.set(initial)

    def get(self, high: int | None = None, low: int = 0) -> Value:
        return self._function.load(self._pointer, self._bits, low, high)

    def set(self, value: Value | int) -> None:
        self._function.store(self._pointer, value, self._bits)


class Struct:
    """A record in memory. Its fields are read as unsigned."""

    def __init__(self, function: Function, pointer: Pointer, kind: type[Record]) -> None:
        self._function, self.pointer = function, pointer
        self._fields: dict[str, Any] = dict(kind.dtype.fields or {})

    def at(self, name: str) -> Pointer:
        return self._function.offset(self.pointer, self._fields[name][1])

    def get(self, name: str, high: int | None = None) -> Value:
        return self._function.load(self.at(name), 8 * self._fields[name][0].itemsize, high=high)

    def set(self, name: str, value: Value | int) -> None:
        self._function.store(self.at(name), value, 8 * self._fields[name][0].itemsize)

    def increase(self, name: str, amount: Value | int) -> None:
        old = self.get(name)
        self.set(
            name, self._function.value(f"add {old}, {self._function.resize(amount, old.bits).name}", old.bits)
        )

    def follow(self, name: str) -> Pointer:
        return self._function.load_pointer(self.at(name))
