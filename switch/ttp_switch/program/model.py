"""A whole v1model program. The statements of parsers and actions stay as JSON until code is made."""

import json
from dataclasses import dataclass

from ttp_switch.errors import ProgramError
from ttp_switch.frames import MAX_FRAME_BYTES
from ttp_switch.program.actions import Action, read_action
from ttp_switch.program.document import (
    MAX_BITS,
    Json,
    find,
    index,
    number,
    storage_bytes,
    unsupported,
    within,
)
from ttp_switch.program.headers import Field, Headers
from ttp_switch.program.layout import MAX_ARRAY_SIZE, Column, Layout, Region
from ttp_switch.program.tables import Index, Meter, Profile, ProfileRecord, Table
from ttp_switch.records import DIGEST_SLOTS, METER_BYTES, Counter

MAX_JSON_BYTES = 64 << 20
MAX_LIST_ID = 0xFFFF
LIST_ID_BYTES = 8
MAX_HASHED_BYTES = 4096  # besides the payload
_JSON_MAJOR, _JSON_NEWEST_MINOR = 2, 24
_CORE_ERRORS = ("NoError", "PacketTooShort", "NoMatch", "StackOutOfBounds", "HeaderTooShort", "ParserTimeout")
_REQUIRED_FIELDS = ("ingress_port", "packet_length", "instance_type", "egress_spec", "egress_port")


@dataclass(eq=False)
class Register:
    size: int
    bits: int
    column: Column


@dataclass(eq=False)
class ValueSet:
    """Its values are a list, found through an Index record."""

    size: int
    bits: int
    region: Region


class FieldList:
    """Fields that a clone or a digest takes along. They are stored after the list's id."""

    def __init__(self, item: Json, headers: Headers) -> None:
        self.name: str = item["name"]
        self.identity = number(item["id"], "its id", MAX_LIST_ID)
        self.places: list[tuple[Field, int]] = []
        self.size_bytes = LIST_ID_BYTES
        for element in item["elements"]:
            if element["type"] != "field" or (field := headers.field(element["value"])).is_varbit:
                raise unsupported("anything but fields of fixed width in a field list or digest")
            self.places.append((field, self.size_bytes))
            self.size_bytes += storage_bytes(field.bits)


@dataclass(eq=False)
class Control:
    name: str
    first: str | None
    tables: dict[str, Table]
    conditionals: dict[str, Json]


class Program:
    def __init__(self, text: bytes) -> None:
        document = _parse(text)
        self._layout = Layout()
        with within("BMv2 JSON"):
            _check_version(document)
            for extern in document.get("extern_instances") or ():
                raise unsupported(f"the extern {extern['type']} ({extern['name']})")
            self.headers = Headers(document)
            self._check_architecture()
            self._read_state(document)
            self._read_logic(document)
            self._reserve_work_space()
            self.state_bytes = self._layout.finish()

    def _check_architecture(self) -> None:
        for name in _REQUIRED_FIELDS:
            field = self.headers.intrinsic(f"standard_metadata.{name}")
            if field is None or (name == "egress_spec" and field.bits != 9):
                raise unsupported(f"architectures other than v1model (see standard_metadata.{name})")

    def _read_state(self, document: Json) -> None:
        layout = self._layout

        def size_of(item: Json) -> int:
            return number(item["size"], "its size", MAX_ARRAY_SIZE)

        def read_counter(item: Json) -> Column:
            return layout.column(size_of(item), Counter.itemsize)

        def read_register(item: Json) -> Register:
            bits = number(item["bitwidth"], "its width", MAX_BITS)
            return Register(size_of(item), bits, layout.column(size_of(item), storage_bytes(bits)))

        def read_meter(item: Json) -> Meter:
            if item["rate_count"] != 2:
                raise unsupported("meters without exactly two rates")
            counts_bytes = find({"bytes": True, "packets": False}, item["type"], "type of meter")
            result = self.headers.field(item["result_target"]) if item.get("is_direct") else None
            region = Region(0) if result else layout.region(METER_BYTES * size_of(item))
            return Meter(item["name"], size_of(item), counts_bytes, region, result)

        def read_value_set(item: Json) -> ValueSet:
            size = number(item.get("max_size", MAX_ARRAY_SIZE), "its size", MAX_ARRAY_SIZE)
            bits = number(item["compressed_bitwidth"], "its width", MAX_BITS)
            return ValueSet(size, bits, layout.region(Index.itemsize))

        indexed = [item for item in document.get("counter_arrays") or () if not item.get("is_direct")]
        self.counters: dict[str, Column] = index(indexed, "counter", read_counter)
        self.registers: dict[str, Register] = index(
            document.get("register_arrays"), "register", read_register
        )
        meters = index(document.get("meter_arrays"), "meter", read_meter)
        self.meters: dict[str, Meter] = {name: meter for name, meter in meters.items() if not meter.result}
        self._direct_meters = {name: meter for name, meter in meters.items() if meter.result}
        self.value_sets: dict[str, ValueSet] = index(document.get("parse_vsets"), "value set", read_value_set)

    def _read_logic(self, document: Json) -> None:
        def as_it_is(section: str, kind: str) -> dict[str, Json]:
            return index(document.get(section), kind, lambda item: item)

        def read_list(item: Json) -> FieldList:
            return FieldList(item, self.headers)

        self.errors = _read_errors(document)
        self.field_lists: dict[int, FieldList] = index(
            document.get("field_lists"), "field list", read_list, "id"
        )
        # p4c lists a digest once for each place that sends it, always under the same name.
        self.digests: dict[int, FieldList] = index(document.get("learn_lists"), "digest", read_list, "id")
        self.calculations = as_it_is("calculations", "calculation")
        self.checksums = as_it_is("checksums", "checksum")
        self.parser = find(as_it_is("parsers", "parser"), "parser", "parser named")
        self.deparser = find(as_it_is("deparsers", "deparser"), "deparser", "deparser named")
        self._actions: dict[int, Action] = index(document.get("actions"), "action", read_action, "id")
        self.tables: dict[str, Table] = {}
        self.profiles: dict[str, Profile] = {}
        controls: dict[str, Control] = index(document.get("pipelines"), "pipeline", self._read_control)
        self.ingress = find(controls, "ingress", "pipeline named")
        self.egress = find(controls, "egress", "pipeline named")

    def _read_control(self, item: Json) -> Control:
        def read_profile(profile: Json) -> Profile:
            size = number(profile["max_size"], "its size", MAX_ARRAY_SIZE)
            return Profile(
                profile["name"], size, profile.get("selector"), self._layout.region(ProfileRecord.itemsize)
            )

        def read_table(table: Json) -> Table:
            return Table(table, self.headers, self._actions, self.profiles, self._direct_meters, self._layout)

        if item.get("action_calls"):
            raise unsupported("action_calls")
        profiles = index(item.get("action_profiles"), "action profile", read_profile)
        if clashes := profiles.keys() & self.profiles.keys():
            raise ProgramError(f"another pipeline has the action profile {min(clashes)}")
        self.profiles |= profiles
        tables = index(item.get("tables"), "table", read_table)
        conditionals = index(item.get("conditionals"), "conditional", lambda conditional: conditional)
        if clashes := tables.keys() & (self.tables.keys() | conditionals.keys()):
            raise ProgramError(f"the name {min(clashes)} is used twice")
        self.tables |= tables
        return Control(item["name"], item["init_table"], tables, conditionals)

    def _reserve_work_space(self) -> None:
        region = self._layout.region
        carried_bytes = max((each.size_bytes for each in self.field_lists.values()), default=LIST_ID_BYTES)
        self.carried_by_clone, self.carried_by_loop = region(carried_bytes), region(carried_bytes)
        header_bytes = self.headers.flag_bytes + self.headers.image_bytes
        self.cloned_headers, self.spare_headers = region(header_bytes), region(header_bytes)
        self.digest_bytes = max((each.size_bytes for each in self.digests.values()), default=0)
        self.digest_ring = region(self.digest_bytes * DIGEST_SLOTS)
        self.hashed_bytes = region(2 * MAX_HASHED_BYTES + MAX_FRAME_BYTES)


def _parse(text: bytes) -> Json:
    if len(text) > MAX_JSON_BYTES:
        raise unsupported(f"more than {MAX_JSON_BYTES >> 20} MiB of JSON")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ProgramError(f"the program is not BMv2 JSON: {error}") from error


def _check_version(document: Json) -> None:
    major, minor = document.get("__meta__", {}).get("version", (_JSON_MAJOR, 0))
    if major != _JSON_MAJOR or minor > _JSON_NEWEST_MINOR:
        raise unsupported(f"version {major}.{minor} of the format")


def _read_errors(document: Json) -> dict[str, int]:
    errors = {name: number(code, f"error {name}", 2**31 - 1) for name, code in document.get("errors") or ()}
    for name in (*_CORE_ERRORS, "ParserInvalidArgument"):
        errors.setdefault(name, max(errors.values(), default=-1) + 1)
    return errors
