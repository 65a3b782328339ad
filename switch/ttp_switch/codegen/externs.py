"""Counters, meters, registers and random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

from ttp_switch.codegen.ir import Pointer, Struct, Value, Variable
from ttp_switch.codegen.stage import Stage
from ttp_switch.program.document import storage_bytes
from ttp_switch.program.layout import Column, Region
from ttp_switch.records import METER_BYTES, Bucket, Counter

_RED, _YELLOW = 2, 1
# SplitMix64
_RANDOM_STEP = 0x9E3779B97F4A7C15
_RANDOM_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


@contextmanager
def if_inside(stage: Stage, index: Value, size: int) -> Iterator[Value]:
    """BMv2 ignores an operation on an item that an array lacks."""
    is_inside = stage.all_of(stage.compare(">=", index, 0), stage.compare("<", index, size))
    with stage.when(is_inside, is_usual=True):
        yield stage.assume(index, 0, max(size - 1, 0))


def count(stage: Stage, counters: Column, index: Value) -> None:
    counter = Struct(stage, stage.item(counters, index), Counter)
    counter.increase("packets", 1)
    counter.increase("bytes", stage.context.get("ingress_length"))


def execute_meter(stage: Stage, meters: Region, index: Value, counts_bytes: bool) -> Value:
    """The frame's colour."""
    meter = stage.offset(stage.state(meters), index, METER_BYTES)
    colour, done = Variable(stage, 8, 0), stage.new_label()
    stage.leave_if(stage.compare("==", Struct(stage, meter, Bucket).get("configured"), 0), done)
    cost = stage.context.get("ingress_length") if counts_bytes else 1
    for position, refusal in enumerate((_RED, _YELLOW)):
        bucket = Struct(stage, stage.offset(meter, position, Bucket.itemsize), Bucket)
        tokens = _refill(stage, bucket)
        colour.set(refusal)
        stage.leave_if(stage.compare("<", tokens, cost), done)
        bucket.set("tokens", stage.minus(tokens, cost, needed=64))
    colour.set(0)
    stage.jump(done)
    stage.start(done)
    return colour.get(high=_RED)


def _refill(stage: Stage, bucket: Struct) -> Value:
    rate = stage.define(f"load double, ptr {bucket.at('tokens_per_us')}, align 8")
    age_us = stage.define(f"uitofp {stage.microseconds(stage.now_ps())} to double")
    product = stage.define(f"fmul double {age_us}, {rate}")
    earned = stage.value(f"call i64 @llvm.fptoui.sat.i64.f64(double {product})", 64)
    gain = stage.wrap(stage.minus(earned, bucket.get("earned"), needed=64), 64)
    tokens = stage.smaller(stage.plus(bucket.get("tokens"), gain), bucket.get("burst"))
    bucket.set("earned", earned)
    bucket.set("tokens", tokens)
    return tokens


def draw(stage: Stage, low: Value, high: Value) -> Value:
    """A random number from `low` to `high`, which are of 64 bits and in order."""
    stage.switch_record.increase("random", _RANDOM_STEP)
    bits = stage.switch_record.get("random")
    for shift, multiplier in _RANDOM_ROUNDS:
        bits = stage.times(stage.bitwise("xor", bits, stage.shift_right(bits, shift)), multiplier, needed=64)
    choices = stage.plus(stage.assume(stage.minus(high, low), 0, high.high), 1)
    return stage.plus(low, stage.shift_right(stage.times(bits, choices), 64), needed=64)


def load_packed(stage: Stage, pointer: Pointer, bits: int) -> Value:
    """A little-endian number that other data may follow closely."""
    return stage.wrap(stage.load(pointer, 8 * storage_bytes(bits)), bits)
