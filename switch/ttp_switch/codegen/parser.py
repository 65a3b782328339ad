"""The parser, which copies headers from the frame to their images and leaves the frame as it is."""

import graphlib

from ttp_switch.codegen import externs, primitives
from ttp_switch.codegen.expressions import Scope
from ttp_switch.codegen.ir import Label, Struct, Value, Variable, constant
from ttp_switch.codegen.packet import FieldRef, HeaderRef, StackRef, UnionRef
from ttp_switch.codegen.stage import Stage
from ttp_switch.errors import ProgramError
from ttp_switch.frames import MAX_FRAME_BYTES
from ttp_switch.program.document import (
    MAX_BITS,
    Json,
    find,
    hexadecimal,
    index,
    number,
    round_up,
    storage_bytes,
    unsupported,
    within,
)
from ttp_switch.program.tables import Index

MAX_PARSER_STEPS = 1 << 18  # four states for each byte of the longest frame


class Parser:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._scope = stage, Scope(stage)
        self._states = index(stage.program.parser["parse_states"], "parser state", lambda state: state)
        self._done = stage.new_label()
        self._labels: dict[str | None, Label] = {name: stage.new_label() for name in self._states}
        self._labels[None] = self._done
        self._data, self._held = stage.frame.follow("data"), stage.frame_size("held")
        self._cursor = Variable(stage, 64, 0)
        self._error = Variable(stage, 32, stage.program.errors["NoError"])

    def run(self) -> Value:
        """Parse, leave the number of bytes taken in the context, and give the error code."""
        stage = self._stage
        steps = Variable(stage, 32, 0) if self._has_loops() else None
        stage.jump(self._label(stage.program.parser["init_state"]))
        for name, state in self._states.items():
            with within(f"parser state {name}"):
                stage.start(self._labels[name])
                if steps:
                    steps.set(stage.plus(steps.get(), 1))
                    self._fail_if(stage.compare(">", steps.get(), MAX_PARSER_STEPS), "ParserTimeout")
                for operation in state["parser_ops"]:
                    self._perform(operation["op"], operation["parameters"])
                self._transit(state)
        stage.start(self._done)
        stage.context.set("parsed_bytes", self._cursor.get())
        return self._error.get()

    def _has_loops(self) -> bool:
        graph = {
            name: [each["next_state"] for each in state["transitions"]]
            for name, state in self._states.items()
        }
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError:
            return True
        return False

    def _label(self, name: Json) -> Label:
        return find(self._labels, name, "parser state")

    def _fail_if(self, condition: Value, error: str | Value) -> None:
        stage = self._stage
        failure, rest = stage.new_label(), stage.new_label()
        stage.branch(condition, failure, rest, is_rare=True)
        stage.start(failure)
        self._error.set(stage.program.errors[error] if isinstance(error, str) else error)
        stage.jump(self._done)
        stage.start(rest)

    def _need(self, size_bytes: Value | int) -> Value:
        """Fail unless so many more bytes are there. Gives where they start."""
        cursor = self._cursor.get(self._held.high)
        self._fail_if(
            self._stage.compare(">", self._stage.plus(cursor, size_bytes), self._held), "PacketTooShort"
        )
        return cursor

    def _whole_bytes(self, bits: Value) -> Value:
        stage = self._stage
        self._fail_if(stage.truth(stage.wrap(bits, 3)), "ParserInvalidArgument")
        self._fail_if(stage.compare("<", bits, 0), "PacketTooShort")
        return stage.shift_right(stage.assume(bits, 0, max(bits.high, 0)), 3)

    def _perform(self, operation: Json, operands: Json) -> None:
        stage, scope = self._stage, self._scope
        match operation, operands:
            case ("extract", [target]):
                self._extract(target, None)
            case ("extract_VL", [target, bits]):
                self._extract(target, bits)
            case ("set", [target, {"type": "lookahead", "value": place}]):
                scope.named(target, FieldRef).write(self._look_ahead(place))
            case ("set", [target, source]):
                primitives.assign(scope, target, source)
            case ("verify", [condition, error]):
                code = constant(error) if type(error) is int else scope.number(error)
                self._fail_if(stage.negate(scope.condition(condition)), code)
            case ("advance", [bits]):
                size = self._whole_bytes(scope.number(bits))
                self._cursor.set(stage.plus(self._need(size), size))
            case ("primitive", [primitive]):
                primitives.run(scope, primitive)
            case _:
                raise unsupported(f"the parser operation {operation} with {len(operands)} operands")

    def _extract(self, target: Json, varbit_bits: Json) -> None:
        stage = self._stage
        if target["type"] == "union_stack":
            name, member = target["value"]
            found = self._scope.reference({"type": "header_union_stack", "value": name})
        else:
            member, found = "", self._scope.reference(target)
        if isinstance(found, HeaderRef):
            self._fill(found, varbit_bits)
        elif isinstance(found, StackRef):
            count = found.count()
            self._fail_if(stage.compare(">=", count, found.depth), "StackOutOfBounds")
            element = found.at(stage.assume(count, 0, found.depth - 1))
            self._fill(element.member(member) if isinstance(element, UnionRef) else element, varbit_bits)
            found.set_count(stage.plus(count, 1))
        else:
            raise ProgramError("only a header can be extracted")

    def _fill(self, target: HeaderRef, varbit_bits: Json) -> None:
        stage, header = self._stage, target.header
        if (header.varbit is None) != (varbit_bits is None):
            raise ProgramError(f"{header.name} needs a length exactly if it has a varbit")
        extra = self._whole_bytes(self._scope.number(varbit_bits)) if header.varbit else constant(0)
        # BMv2 counts a varbit's old bytes too, when it is extracted a second time.
        claimed = stage.plus(target.size_bytes(), extra)
        cursor = self._need(claimed)
        if header.varbit:
            longest = header.varbit.bits // 8
            self._fail_if(stage.compare(">", claimed, header.fixed_bytes + longest), "HeaderTooShort")
            extra = stage.assume(extra, 0, longest)
        target.make_valid()
        target.set_varbit_bytes(extra)
        for image, offset, size in target.runs(extra):
            stage.copy(image, stage.offset(self._data, stage.plus(cursor, offset)), size)
        self._cursor.set(stage.plus(cursor, stage.plus(extra, header.fixed_bytes)))

    def _look_ahead(self, place: Json) -> Value:
        stage = self._stage
        offset = number(place[0], "a lookahead's offset", 8 * MAX_FRAME_BYTES)
        bits = number(place[1], "a lookahead's width", MAX_BITS)
        cursor = self._need(round_up(offset + bits, 8) // 8)
        window = round_up(offset % 8 + bits + 1, 64)
        loaded = stage.load(stage.offset(self._data, stage.plus(cursor, offset // 8)), window)
        return stage.slice(stage.swap_bytes(loaded), window - offset % 8 - bits, bits)

    def _key_part(self, item: Json) -> tuple[Value, int]:
        if item["type"] == "lookahead":
            return self._look_ahead(item["value"]), item["value"][1]
        reference = self._scope.named(item, FieldRef)
        if reference.field.is_varbit:
            raise unsupported("selecting on a varbit")
        return self._stage.wrap(reference.read(), reference.field.bits), reference.field.bits

    def _transit(self, state: Json) -> None:
        stage = self._stage
        parts = [self._key_part(item) for item in state["transition_key"]]
        key = stage.concatenate([(value, round_up(bits, 8)) for value, bits in parts])
        otherwise = self._done  # without an error, as in BMv2
        for transition in state["transitions"]:
            kind, label = transition.get("type", "hexstr"), self._label(transition["next_state"])
            mask = -1 if transition.get("mask") is None else hexadecimal(transition["mask"])
            if kind == "default" or (kind == "hexstr" and transition["value"] == "default"):
                otherwise = label  # tried last wherever it stands, as in BMv2
            elif kind == "hexstr":
                if parts:
                    wanted = hexadecimal(transition["value"]) & mask
                    stage.leave_if(stage.compare("==", stage.bitwise("and", key, mask), wanted), label)
            elif kind == "parse_vset":
                self._leave_if_in_set(transition["value"], parts, mask, label)
            else:
                raise unsupported(f"transitions of type {kind}")
        stage.jump(otherwise)

    def _leave_if_in_set(self, name: Json, parts: list[tuple[Value, int]], mask: int, label: Label) -> None:
        stage = self._stage
        value_set = find(stage.program.value_sets, name, "value set")
        # A set's values have no padding between their fields, but the mask is laid over the padded key.
        packed_mask = shift = 0
        for _, bits in reversed(parts):
            packed_mask |= mask % (1 << bits) << shift
            mask, shift = mask >> round_up(bits, 8), shift + bits
        key, record = stage.concatenate(parts), Struct(stage, stage.state(value_set.region), Index)
        with stage.count(record.get("limit")) as position:
            slot = stage.offset(record.follow("slots"), position, storage_bytes(value_set.bits))
            difference = stage.bitwise("xor", key, externs.load_packed(stage, slot, value_set.bits))
            stage.leave_if(stage.compare("==", stage.bitwise("and", difference, packed_mask), 0), label)
