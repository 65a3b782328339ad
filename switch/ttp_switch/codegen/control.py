"""Controls: a graph of tables and conditionals, without cycles."""

import graphlib
from collections.abc import Callable

from ttp_switch.codegen import externs, hashes, lookup, primitives
from ttp_switch.codegen.expressions import Scope
from ttp_switch.codegen.ir import Label, Pointer, Struct, Value, Variable, constant
from ttp_switch.codegen.packet import field_ref
from ttp_switch.codegen.stage import EXITED, Stage
from ttp_switch.errors import ProgramError
from ttp_switch.program.actions import GROUP, HANDLE_BYTES, MEMBER, TAG_BYTES, Call, CallFormat
from ttp_switch.program.document import Json, find, storage_bytes, within
from ttp_switch.program.model import Control
from ttp_switch.program.tables import Profile, ProfileRecord, Structure, Table

Params = list[Value]


def apply_control(stage: Stage, control: Control) -> None:
    labels: dict[str | None, Label] = {
        name: stage.new_label() for name in (*control.tables, *control.conditionals)
    }
    labels[None] = stage.new_label()

    def label_of(name: Json) -> Label:
        return find(labels, name, "table or conditional")

    with within(f"pipeline {control.name}"):
        _refuse_cycles(control)
        stage.set(EXITED, 0)
        stage.jump(label_of(control.first))
        for name, table in control.tables.items():
            with within(f"table {name}"):
                stage.start(labels[name])
                _Application(stage, table, label_of).run()
        for name, conditional in control.conditionals.items():
            with within(f"conditional {name}"):
                stage.start(labels[name])
                if_true, if_false = map(label_of, _arms(conditional))
                stage.branch(Scope(stage).condition(conditional["expression"]), if_true, if_false)
    stage.start(labels[None])


def _arms(conditional: Json) -> tuple[Json, Json]:
    return conditional.get("true_next"), conditional.get("false_next")


def _refuse_cycles(control: Control) -> None:
    graph = {
        name: [*table.successors.values(), table.without_action] for name, table in control.tables.items()
    }
    graph |= {name: list(_arms(conditional)) for name, conditional in control.conditionals.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        raise ProgramError(f"control can come back to {error.args[1][0]}") from None


class _Application:
    """One table's `apply`. Each action's body is made once, and all ways of choosing it lead there."""

    def __init__(self, stage: Stage, table: Table, label_of: Callable[[Json], Label]) -> None:
        self._stage, self._table, self._label_of = stage, table, label_of
        self._hit = Variable(stage, 8, 0) if table.branches_on_hit else None
        self._no_action = stage.new_label()
        self._bodies: dict[str, tuple[Label, list[Variable]]] = {}
        self._calls: dict[str, list[Params]] = {}

    def run(self) -> None:
        stage, table = self._stage, self._table
        missed = stage.new_label()
        if table.structure is Structure.CODE:
            self._try_entries()
            stage.jump(missed)
        else:
            call = lookup.Search(stage, table, missed).run()
            self._count_hit(stage.load(stage.offset(call, TAG_BYTES), 8 * HANDLE_BYTES))
            self._dispatch(call, table.calls)
        stage.start(missed)
        if table.default and table.has_constant_default:
            self._call_constant(table.default)
        else:
            self._dispatch(stage.state(table.default_call), table.calls)
        for name in self._bodies:
            with within(f"action {name}"):
                self._make_body(name)
        stage.start(self._no_action)
        self._go_on(table.without_action)

    def _try_entries(self) -> None:
        stage, table = self._stage, self._table
        key = lookup.build_key(stage, table)
        entries = [
            (table.key_format.match(entry.key), entry, handle) for handle, entry in enumerate(table.entries)
        ]
        by_priority = table.key_format.has_priorities
        for match, entry, handle in sorted(
            entries, key=lambda each: each[1].priority if by_priority else -each[0].mask
        ):
            hit, rest = stage.new_label(), stage.new_label()
            stage.branch(lookup.matches(stage, table, key, [constant(part) for part in match]), hit, rest)
            stage.start(hit)
            self._count_hit(constant(handle))
            self._call_constant(Call(entry.action, entry.params))
            stage.start(rest)

    def _count_hit(self, handle: Value) -> None:
        stage, table = self._stage, self._table
        if self._hit:
            self._hit.set(1)
        if table.counters:
            externs.count(stage, table.counters, handle)
        if table.last_hit_ps:
            stage.store(stage.item(table.last_hit_ps, handle), stage.now_ps(), 64)
        if table.meter and table.meter.result:
            colour = externs.execute_meter(stage, table.meters, handle, table.meter.counts_bytes)
            field_ref(stage, table.meter.result).write(colour)

    def _call_constant(self, call: Call) -> None:
        self._call(call.action, [constant(param) for param in call.params])

    def _call(self, name: str, params: Params) -> None:
        stage = self._stage
        if name not in self._bodies:
            # A bit to spare, as the program's own calls may have negative parameters.
            widths = [8 * storage_bytes(param.bits + 1) for param in self._table.actions[name].params]
            self._bodies[name] = stage.new_label(), [Variable(stage, bits) for bits in widths]
        label, variables = self._bodies[name]
        for variable, value, param in zip(variables, params, self._table.actions[name].params, strict=True):
            if max(value.high, ~value.low).bit_length() > param.bits:
                raise ProgramError(f"{value.low} does not fit the parameter {param.name} of {name}")
            variable.set(value)
        self._calls.setdefault(name, []).append(params)
        stage.jump(label)

    def _make_body(self, name: str) -> None:
        stage, action = self._stage, self._table.actions[name]
        label, variables = self._bodies[name]
        stage.start(label)
        params = [
            variable.get(max(value.high for value in values), min(value.low for value in values))
            for variable, *values in zip(variables, *self._calls[name], strict=True)
        ]
        primitives.run_all(stage, action.primitives, params)
        if any(primitive["op"] == "exit" for primitive in action.primitives):
            stage.leave_if(stage.truth(stage.get(EXITED)), self._label_of(None))
        self._go_on(self._table.successors.get(name))

    def _go_on(self, successor: str | None) -> None:
        stage, successors = self._stage, self._table.successors
        if self._hit:
            following = (self._label_of(successors[outcome]) for outcome in ("__HIT__", "__MISS__"))
            stage.leave_if(stage.truth(self._hit.get(high=1)), next(following))
            stage.jump(next(following))
        else:
            stage.jump(self._label_of(successor))

    def _dispatch(self, call: Pointer, calls: CallFormat) -> None:
        """Carry out a stored call."""
        stage, profile = self._stage, self._table.profile
        labels = {name: stage.new_label() for name in calls.actions if name in self._table.calls.actions}
        cases = [(calls.tags[name], label) for name, label in labels.items()]
        stage.switch(stage.load(call, 8 * TAG_BYTES), cases, self._no_action)
        for name, label in labels.items():
            stage.start(label)
            params = [
                stage.load(stage.offset(call, at), 8 * storage_bytes(param.bits), high=(1 << param.bits) - 1)
                for param, at in zip(calls.actions[name].params, calls.offsets[name], strict=True)
            ]
            if profile and name in (MEMBER, GROUP):
                self._call_member(
                    profile, params[0] if name == MEMBER else self._choose_member(profile, params[0])
                )
            else:
                self._call(name, params)

    def _choose_member(self, profile: Profile, group: Value) -> Value:
        """A group is a list of 32-bit words: a count, then members."""
        stage = self._stage
        groups = Struct(stage, stage.state(profile.region), ProfileRecord).follow("groups")
        members = stage.load_pointer(stage.offset(groups, group, 8))
        count = stage.load(members, 32)
        stage.leave_if(stage.compare("==", count, 0), self._no_action, is_rare=True)
        with within(f"the selector of {profile.name}"):
            hashed = hashes.calculate(stage, profile.selector) if profile.selector else constant(0)
        _, position = stage.divide(stage.wrap(hashed, 32), stage.assume(count, 1, count.high))
        return stage.load(stage.offset(members, stage.plus(position, 1), 4), 32)

    def _call_member(self, profile: Profile, member: Value) -> None:
        stage = self._stage
        members = Struct(stage, stage.state(profile.region), ProfileRecord).follow("members")
        self._dispatch(stage.offset(members, member, profile.calls.size_bytes), profile.calls)
