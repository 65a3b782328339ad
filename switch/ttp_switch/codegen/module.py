"""The functions that the traffic manager calls, and what simple_switch does around each control.

    ingress(switch, context, frame, port, now_ps)
    reenter(switch, context, frame, port, now_ps, instance)       after resubmit or recirculate
    egress(switch, context, frame, port and priority, depth, now_ps)
    prepare_ingress_clone(switch, context, frame, port, now_ps)
    prepare_egress_clone(switch, context)

Each returns a verdict (see `records`). Only those that the program can need are made.
"""

from ttp_switch.codegen import deparser, hashes
from ttp_switch.codegen.control import apply_control
from ttp_switch.codegen.externs import load_packed
from ttp_switch.codegen.ir import Pointer, Value, Variable, constant
from ttp_switch.codegen.packet import field_ref, read_intrinsic, write_intrinsic
from ttp_switch.codegen.parser import Parser
from ttp_switch.codegen.stage import (
    CLONE_LIST,
    CLONE_SESSION,
    CLONING,
    DIGEST_LIST,
    EXITED,
    RECIRCULATE_LIST,
    RESUBMIT_LIST,
    Stage,
)
from ttp_switch.frames import LINE_BYTES
from ttp_switch.program.document import find, round_up, storage_bytes, within
from ttp_switch.program.headers import Field
from ttp_switch.program.model import LIST_ID_BYTES, FieldList, Program
from ttp_switch.records import (
    CLONE,
    DIGEST_SLOTS,
    DROP,
    GROUP_COUNT,
    LOOP,
    MULTICAST,
    NOT_TRUNCATED,
    PORT_MASK,
    PRIORITY_MASK,
    PRIORITY_SHIFT,
    Context,
    Instance,
)

_QUEUEING = ("enq_timestamp", "enq_qdepth", "deq_timedelta", "deq_qdepth")


def generate(program: Program) -> tuple[str, list[str], int]:
    """LLVM IR, the names of its functions, and the size of a context."""
    with within("BMv2 JSON"):
        ingress = _ingress(program)
        egress, set_afresh = _egress(program, ingress.lists.get(RECIRCULATE_LIST, set()))
        stages = {"ingress": ingress}
        looped = ingress.lists.get(RESUBMIT_LIST, set()) | egress.lists.get(RECIRCULATE_LIST, set())
        if looped:
            stages["reenter"] = _reenter(program, looped)
        if CLONE_LIST in ingress.lists:
            stages["prepare_ingress_clone"] = _ingress_clone(program, ingress.lists[CLONE_LIST])
        if CLONE_LIST in egress.lists:
            stages["prepare_egress_clone"] = _egress_clone(program, egress.lists[CLONE_LIST])
    # Only the metadata that egress can learn from crosses the queue.
    written = {field for stage in stages.values() for field in stage.writes}
    crossing = written & egress.reads - set_afresh
    shared, end = {}, Context.itemsize + program.headers.flag_bytes
    for field in sorted(crossing, key=lambda field: (field.bits, field.header.name, field.name)):
        shared[field] = end
        end += storage_bytes(field.bits)
    images_offset = round_up(end, LINE_BYTES)
    for stage in stages.values():
        stage.finish(shared, images_offset, cleared_bytes=images_offset - Context.itemsize)
    egress.finish(shared, images_offset, cleared_bytes=0)
    stages["egress"] = egress
    constants = {name: text for stage in stages.values() for name, text in stage.constants.items()}
    lines = [f"{name} = private constant {text}" for name, text in constants.items()]
    return (
        "\n".join([*lines, *map(str, stages.values())]),
        list(stages),
        images_offset + program.headers.image_bytes,
    )


def _ingress(program: Program) -> Stage:
    stage = Stage("ingress", program, ["port", "now_ps"])
    _begin(stage, Instance.NORMAL)
    write_intrinsic(stage, "standard_metadata.ingress_port", stage.argument("port", PORT_MASK))
    write_intrinsic(stage, "standard_metadata.packet_length", stage.frame_size("length"))
    write_intrinsic(stage, "intrinsic_metadata.ingress_global_timestamp", stage.microseconds(stage.now_ps()))
    _run_ingress(stage)
    return stage


def _reenter(program: Program, lists: set[int]) -> Stage:
    stage = Stage("reenter", program, ["port", "now_ps", "instance"])
    _begin(stage, Instance.NORMAL)
    _restore(stage, stage.state(program.carried_by_loop), lists)
    write_intrinsic(stage, "standard_metadata.instance_type", stage.argument("instance", max(Instance)))
    write_intrinsic(stage, "standard_metadata.packet_length", stage.frame_size("length"))
    _run_ingress(stage)
    return stage


def _ingress_clone(program: Program, lists: set[int]) -> Stage:
    stage = Stage("prepare_ingress_clone", program, ["port", "now_ps"])
    _begin(stage, Instance.INGRESS_CLONE)
    write_intrinsic(stage, "standard_metadata.ingress_port", stage.argument("port", PORT_MASK))
    Parser(stage).run()
    stage.reset_metadata()
    _restore(stage, stage.state(program.carried_by_clone), lists)
    stage.give(_priority_bits(stage))
    return stage


def _egress_clone(program: Program, lists: set[int]) -> Stage:
    stage = Stage("prepare_egress_clone", program, [], has_frame=False)
    stage.context.set("instance", Instance.EGRESS_CLONE)
    stage.context.set("parsed_bytes", 0)
    for live, saved, size in _header_copies(stage):
        stage.copy(live, saved, size)
    _restore(stage, stage.state(program.carried_by_clone), lists)
    stage.give(_priority_bits(stage))
    return stage


def _begin(stage: Stage, instance: Instance) -> None:
    length = stage.frame_size("length")
    stage.context.set("parsed_bytes", 0)
    stage.context.set("ingress_length", length)
    stage.context.set("packet_length", length)
    stage.context.set("truncated_length", NOT_TRUNCATED)
    stage.context.set("ingress_port", stage.argument("port", PORT_MASK))
    stage.context.set("instance", instance)


def _run_ingress(stage: Stage) -> None:
    program = stage.program
    write_intrinsic(stage, "standard_metadata.parser_error", Parser(stage).run())
    write_intrinsic(stage, "standard_metadata.checksum_error", hashes.verify_checksums(stage))
    apply_control(stage, program.ingress)
    port = read_intrinsic(stage, "standard_metadata.egress_spec")
    verdict = _Verdict(stage, stage.bitwise("or", port, _priority_bits(stage)))
    if CLONE_LIST in stage.lists:
        with stage.when(stage.truth(stage.get(CLONING)), is_rare=True):
            _ask_for_clone(stage, verdict)
    if DIGEST_LIST in stage.lists:
        _make_digest(stage)
    _ask_for_loop(stage, verdict, RESUBMIT_LIST)
    group = stage.smaller(read_intrinsic(stage, "intrinsic_metadata.mcast_grp"), GROUP_COUNT - 1)
    with stage.when(stage.truth(group), is_rare=True):
        verdict.add(MULTICAST)
        stage.switch_record.set("group", group)
        stage.context.set("instance", Instance.REPLICA)
        if RECIRCULATE_LIST in stage.lists:
            stage.set(RECIRCULATE_LIST, 0)
    with stage.when(stage.compare("==", port, stage.switch_record.get("drop_port")), is_rare=True):
        verdict.add(DROP)
    verdict.give()


def _egress(program: Program, recirculated_by_ingress: set[int]) -> tuple[Stage, set[Field]]:
    """Also gives the metadata that egress does not inherit."""
    stage = Stage("egress", program, ["queue", "depth", "now_ps"])
    if recirculated_by_ingress:
        stage.lists[RECIRCULATE_LIST] = set(recirculated_by_ingress)
    _describe_queueing(stage)
    for request in (CLONING, CLONE_SESSION, CLONE_LIST, EXITED):
        stage.set(request, 0)
    set_afresh = set(stage.writes)
    with stage.when(stage.compare("!=", stage.context.get("instance"), Instance.NORMAL), is_rare=True):
        write_intrinsic(stage, "intrinsic_metadata.egress_rid", stage.context.get("replica_id"))
    apply_control(stage, program.egress)
    verdict = _Verdict(stage, constant(0))
    if CLONE_LIST in stage.lists:
        with stage.when(stage.truth(stage.get(CLONING)), is_rare=True):
            _ask_for_clone(stage, verdict)
            _save_for_egress_clone(stage)
    port = read_intrinsic(stage, "standard_metadata.egress_spec")
    dropped = stage.new_label()
    stage.leave_if(stage.compare("==", port, stage.switch_record.get("drop_port")), dropped, is_rare=True)
    deparser.deparse(stage)
    is_looped = _ask_for_loop(stage, verdict, RECIRCULATE_LIST)
    with stage.when(stage.negate(is_looped)):
        deparser.truncate(stage)
    verdict.give()
    stage.start(dropped)
    verdict.add(DROP)
    verdict.give()
    return stage, set_afresh


def _describe_queueing(stage: Stage) -> None:
    context, queue = stage.context, stage.argument("queue", DROP - 1)
    now_us = stage.microseconds(stage.now_ps())
    write_intrinsic(stage, "intrinsic_metadata.egress_global_timestamp", now_us)
    if all(stage.program.headers.intrinsic(f"queueing_metadata.{name}") for name in _QUEUEING):
        write_intrinsic(
            stage, "queueing_metadata.enq_timestamp", stage.microseconds(context.get("enqueued_ps"))
        )
        write_intrinsic(stage, "queueing_metadata.enq_qdepth", context.get("enqueued_depth"))
        waited_us = stage.minus(now_us, read_intrinsic(stage, "queueing_metadata.enq_timestamp"))
        write_intrinsic(stage, "queueing_metadata.deq_timedelta", waited_us)
        write_intrinsic(stage, "queueing_metadata.deq_qdepth", stage.argument("depth", 2**31 - 1))
        write_intrinsic(stage, "queueing_metadata.qid", stage.shift_right(queue, PRIORITY_SHIFT))
    write_intrinsic(stage, "standard_metadata.egress_port", stage.bitwise("and", queue, PORT_MASK))
    write_intrinsic(
        stage, "standard_metadata.egress_spec", stage.plus(stage.switch_record.get("drop_port"), 1)
    )
    write_intrinsic(stage, "standard_metadata.packet_length", context.get("packet_length"))
    write_intrinsic(stage, "standard_metadata.instance_type", context.get("instance"))


class _Verdict:
    def __init__(self, stage: Stage, initial: Value) -> None:
        self._stage, self._bits = stage, Variable(stage, 64, initial)

    def add(self, flag: int) -> None:
        self._bits.set(self._stage.bitwise("or", self._bits.get(), flag))

    def give(self) -> None:
        self._stage.give(self._bits.get())


def _priority_bits(stage: Stage) -> Value:
    priority = stage.smaller(read_intrinsic(stage, "intrinsic_metadata.priority"), PRIORITY_MASK)
    return stage.shift_left(priority, PRIORITY_SHIFT)


def _ask_for_clone(stage: Stage, verdict: _Verdict) -> None:
    verdict.add(CLONE)
    stage.switch_record.set("session", stage.get(CLONE_SESSION))
    _save(stage, stage.state(stage.program.carried_by_clone), CLONE_LIST, stage.program.field_lists)


def _ask_for_loop(stage: Stage, verdict: _Verdict, request: Field) -> Value:
    if request not in stage.lists:
        return constant(0, 1)
    is_asked = stage.truth(stage.get(request))
    with stage.when(is_asked):
        verdict.add(LOOP)
        _save(stage, stage.state(stage.program.carried_by_loop), request, stage.program.field_lists)
    return is_asked


def _header_copies(stage: Stage) -> list[tuple[Pointer, Pointer, int]]:
    """The flags and images: where they are in use, where an egress clone's wait, and their size."""
    headers, saved = stage.program.headers, stage.state(stage.program.cloned_headers)
    return [
        (stage.images, saved, headers.image_bytes),
        (stage.flags, stage.offset(saved, headers.image_bytes), headers.flag_bytes),
    ]


def _save_for_egress_clone(stage: Stage) -> None:
    """The clone is made after the deparser has changed the frame and its checksums."""
    for live, saved, size in _header_copies(stage):
        stage.copy(saved, live, size)
    parsed = stage.context.get("parsed_bytes")
    stage.store_pointer(stage.switch_record.at("payload"), stage.offset(stage.frame.follow("data"), parsed))
    for name in ("held", "length"):
        stage.switch_record.set(f"payload_{name}", stage.minus(stage.frame_size(name), parsed))


def _make_digest(stage: Stage) -> None:
    program, record = stage.program, stage.switch_record
    with stage.when(stage.truth(stage.get(DIGEST_LIST))):
        made = record.get("digests_made")
        has_room = stage.compare("<", stage.minus(made, record.get("digests_taken")), DIGEST_SLOTS)
        record.increase("digests_lost", stage.negate(has_room))
        with stage.when(has_room):
            position = stage.bitwise("and", made, DIGEST_SLOTS - 1)
            slot = stage.offset(stage.state(program.digest_ring), position, program.digest_bytes)
            _save(stage, slot, DIGEST_LIST, program.digests)
            record.increase("digests_made", 1)


def _save(stage: Stage, target: Pointer, request: Field, known: dict[int, FieldList]) -> None:
    """Store the id and the fields of the list that a request names."""
    asked = stage.get(request)
    stage.store(target, asked, 8 * LIST_ID_BYTES)
    for identity in sorted(stage.lists[request]):
        with stage.when(stage.compare("==", asked, identity)):
            for field, offset in find(known, identity, "field list or digest with id").places:
                value = stage.wrap(field_ref(stage, field).read(), field.bits)
                stage.store(stage.offset(target, offset), value, 8 * storage_bytes(field.bits))


def _restore(stage: Stage, source: Pointer, lists: set[int]) -> None:
    saved = stage.load(source, 8 * LIST_ID_BYTES)
    for identity in sorted(lists):
        with stage.when(stage.compare("==", saved, identity)):
            for field, offset in find(stage.program.field_lists, identity, "field list with id").places:
                value = load_packed(stage, stage.offset(source, offset), field.bits)
                field_ref(stage, field).write(stage.wrap(value, field.bits, field.is_signed))
