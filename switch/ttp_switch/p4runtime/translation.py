"""Types with `@p4runtime_translation`, whose width in a P4Info is not the one in the program.

The switch translates no value: a client's number is the program's number, and has to fit there.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ttp_p4runtime import p4i
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.p4runtime.values import translated_bits
from ttp_switch.program.model import Program


def with_program_widths(p4info: p4i.P4Info, program: Program) -> p4i.P4Info:
    """A copy in which each translated field is as wide as the program has it.

    What the program lacks is left as it is, for `Schema.check` to name.
    """
    result = p4i.P4Info()
    result.CopyFrom(p4info)
    types = p4info.type_info.new_types
    translations = {name: t.translated_type for name, t in types.items() if t.HasField("translated_type")}

    def resize(fields: Iterable[Any], widths: Iterable[int]) -> None:
        for field, bits in zip(fields, widths, strict=False):
            if field.type_name.name in translations:
                translated_bits(translations[field.type_name.name], field.name)
                field.bitwidth = bits

    for table in result.tables:
        if actual := program.tables.get(table.preamble.name):
            resize(table.match_fields, (key.bits for key in actual.keys))
    actions = {name: action for table in program.tables.values() for name, action in table.actions.items()}
    for info in result.actions:
        if action := actions.get(info.preamble.name):
            resize(info.params, (param.bits for param in action.params))
    for header in result.controller_packet_metadata:
        if any(field.type_name.name in translations for field in header.metadata):
            resize(header.metadata, _header_widths(header, program, set(translations)))
    return result


def _header_widths(
    info: p4i.ControllerPacketMetadata, program: Program, translated: set[str]
) -> Sequence[int]:
    """p4c's JSON does not mark a controller header, so it is known by its fields."""
    fitting = {
        tuple(field.bits for field in header.declared)
        for header in program.headers.headers.values()
        if [field.name for field in header.declared] == [field.name for field in info.metadata]
        and all(
            given.type_name.name in translated or given.bitwidth == field.bits
            for given, field in zip(info.metadata, header.declared, strict=True)
        )
    }
    if len(fitting) != 1:
        raise invalid(f"the program has no header, or several, with the fields of {info.preamble.name}")
    return fitting.pop()
