"""The deparser, which writes the valid headers in front of the payload, last first."""

from ttp_switch.codegen import hashes, primitives
from ttp_switch.codegen.ir import Value, Variable
from ttp_switch.codegen.packet import HeaderRef
from ttp_switch.codegen.stage import Stage
from ttp_switch.frames import Frame
from ttp_switch.program.document import unsupported, within
from ttp_switch.program.headers import WORD_BYTES


def deparse(stage: Stage) -> None:
    """A frame whose headers outgrow its headroom faults."""
    with within("deparser"):
        hashes.update_checksums(stage)
        primitives.run_all(stage, stage.program.deparser.get("primitives") or [])
        headers = [stage.program.headers.header(name) for name in stage.program.deparser["order"]]
        emitted = [HeaderRef(stage, header) for header in headers if not header.is_metadata]
        if len(emitted) < len(headers):
            raise unsupported("emitting metadata")
    data = stage.frame.follow("data")
    # Positions count from `data`. They may not reach the record, even with a word's padding before them.
    distance = stage.assume(
        stage.minus(stage.address(data), stage.address(stage.frame.pointer), 64), 0, 2**31
    )
    floor = stage.minus(Frame.itemsize + WORD_BYTES, distance)
    position = Variable(stage, 64, stage.context.get("parsed_bytes"))

    def current() -> Value:
        return position.get(low=-(2**31), high=2**31)

    for header in reversed(emitted):
        with stage.when(header.is_valid()):
            start = stage.minus(current(), header.size_bytes())
            stage.require(stage.compare(">=", start, floor))
            for image, offset, size in header.runs(header.varbit_bytes()):
                stage.copy(stage.offset(data, stage.plus(start, offset)), image, size)
            position.set(start)
    stage.store_pointer(stage.frame.at("data"), stage.offset(data, current()))
    for size_name in ("held", "length"):
        stage.frame.increase(size_name, stage.minus(0, current()))


def truncate(stage: Stage) -> None:
    limit = stage.context.get("truncated_length")
    with stage.when(stage.compare(">", stage.frame.get("length"), limit), is_rare=True):
        stage.frame.set("length", limit)
        stage.frame.set("held", stage.smaller(stage.frame.get("held"), limit))
