"""One compiled function under construction, and the memory it works on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ttp_switch.codegen.arithmetic import Arithmetic, limits
from ttp_switch.codegen.ir import TRUE, Pointer, Struct, Value
from ttp_switch.frames import Frame
from ttp_switch.program.document import storage_bytes
from ttp_switch.program.headers import Field, Header
from ttp_switch.program.layout import Column, Region
from ttp_switch.program.model import Program
from ttp_switch.records import FAULT, Context, SwitchRecord

_REQUESTS = Header("requests", "requests", is_metadata=True)

# What a control may ask of the switch, kept like metadata. A list is named by its id; 0 asks nothing.
EXITED = Field(_REQUESTS, "exited", 1)
CLONING = Field(_REQUESTS, "cloning", 1)
CLONE_SESSION = Field(_REQUESTS, "clone_session", 15)
CLONE_LIST = Field(_REQUESTS, "clone_list", 16)
RESUBMIT_LIST = Field(_REQUESTS, "resubmit_list", 16)
RECIRCULATE_LIST = Field(_REQUESTS, "recirculate_list", 16)
DIGEST_LIST = Field(_REQUESTS, "digest_list", 16)


class Stage(Arithmetic):
    """Metadata fields are pointers that `finish` defines: locals, unless they must cross the queue."""

    def __init__(self, name: str, program: Program, integers: Sequence[str], has_frame: bool = True) -> None:
        super().__init__(name, ["switch", "context", *["frame"] * has_frame], integers)
        self.program = program
        self.switch_record = Struct(self, "%switch", SwitchRecord)
        self.context = Struct(self, "%context", Context)
        self.frame = Struct(self, "%frame", Frame)
        self.flags: Pointer = "%flags"
        self.images: Pointer = "%images"
        self.reads: set[Field] = set()
        self.writes: set[Field] = set()
        self.lists: dict[Field, set[int]] = {}  # the ids that each request may name
        self.constants: dict[str, str] = {}  # definitions of the tables that this function needs, by name
        self._cells: dict[Field, Pointer] = {}
        self._fault = self.new_label()
        self._evaluated = TRUE

    def argument(self, name: str, high: int) -> Value:
        return Value(f"%{name}", 64, 0, high)

    def state(self, region: Region) -> Pointer:
        return self.offset("%switch", region.offset)

    def item(self, column: Column, index: Value) -> Pointer:
        return self.offset(self.offset("%switch", column.offset), index, column.stride)

    def microseconds(self, time_ps: Value) -> Value:
        """BMv2's clock, which starts with the switch."""
        elapsed_ps = self.minus(time_ps, self.switch_record.get("boot_ps"), needed=64)
        return self.value(f"udiv {self.resize(elapsed_ps, 64)}, 1000000", 64, 0, 2**64 // 10**6)

    def now_ps(self) -> Value:
        return self.argument("now_ps", 2**63 - 1)

    def frame_size(self, name: str) -> Value:
        return self.frame.get(name, high=2**31 - 1)

    # Metadata

    def _cell(self, field: Field) -> Pointer:
        if field not in self._cells:
            self._cells[field] = self.new_name()
        return self._cells[field]

    def get(self, field: Field) -> Value:
        self.reads.add(field)
        return self.load(
            self._cell(field), 8 * storage_bytes(field.bits), *limits(field.bits, field.is_signed)
        )

    def set(self, field: Field, value: Value | int) -> None:
        """The value must be one that the field can hold."""
        self.writes.add(field)
        self.store(self._cell(field), value, 8 * storage_bytes(field.bits))

    def reset_metadata(self) -> None:
        for field, pointer in self._cells.items():
            self.store(pointer, 0, 8 * storage_bytes(field.bits))

    # Faults

    def require(self, condition: Value) -> None:
        """Drop the frame unless a condition holds, where BMv2 would abort or corrupt its memory."""
        self.leave_if(self.all_of(self._evaluated, self.negate(condition)), self._fault, is_rare=True)

    def checked(self, value: Value, low: int, high: int) -> Value:
        """The value, which is required to lie in a range, and does even in an arm that is not taken."""
        is_inside = self.all_of(self.compare(">=", value, low), self.compare("<=", value, high))
        self.require(is_inside)
        return self.assume(self.select(is_inside, value, low), low, high)

    @contextmanager
    def arm(self, condition: Value) -> Iterator[None]:
        """Both arms of `?:` are computed, but only the one taken may fault."""
        outer, self._evaluated = self._evaluated, self.all_of(self._evaluated, condition)
        yield
        self._evaluated = outer

    def finish(self, shared: dict[Field, int], images_offset: int, cleared_bytes: int) -> None:
        """Say where things are in the context, and how much of it to clear, from the flags on."""
        self.start(self._fault)
        self.give(FAULT)
        self.prologue += [
            f"%flags = getelementptr i8, ptr %context, i64 {Context.itemsize}",
            f"%images = getelementptr i8, ptr %context, i64 {images_offset}",
            f"call void @llvm.memset.p0.i64(ptr %flags, i8 0, i64 {cleared_bytes}, i1 0)",
        ]
        for field, pointer in self._cells.items():
            kind = f"i{8 * storage_bytes(field.bits)}"
            if field in shared:
                self.prologue.append(f"{pointer} = getelementptr i8, ptr %context, i64 {shared[field]}")
            else:
                self.prologue += [f"{pointer} = alloca {kind}", f"store {kind} 0, ptr {pointer}"]
