"""Loading a compiled program."""

import copy
import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format

from ttp_p4runtime import p4i

BUILT_IN = Path(__file__).parent
JSON_NAME = "fabric.json"
P4INFO_NAME = "fabric.p4info.txtpb"


class ProgramError(ValueError):
    """A P4 program that can't be compiled, read or used."""


@dataclass(frozen=True)
class Program:
    json: bytes
    p4info: p4i.P4Info
    p4info_path: Path

    @property
    def digest(self) -> str:
        """Names this exact program in results."""
        return hashlib.sha256(self.json).hexdigest()[:16]

    def constants(self, enum: str) -> dict[str, int]:
        """The members of an enum of constants.p4."""
        members = self.p4info.type_info.serializable_enums.get(enum)
        if members is None:
            raise ProgramError(f"the P4 program lacks the enum {enum}")
        return {member.name: int.from_bytes(member.value) for member in members.members}


@functools.lru_cache(4)
def _parsed(text: bytes) -> p4i.P4Info:
    """Protobuf reads its text format in Python, which takes as long as a small simulation."""
    return text_format.Parse(text, p4i.P4Info())


def load(folder: Path | None = None) -> Program:
    """The program that `ttpfabric build` left in a folder; by default, ttpfabric's own."""
    folder = folder or BUILT_IN
    try:
        p4info = copy.deepcopy(_parsed((folder / P4INFO_NAME).read_bytes()))
        return Program((folder / JSON_NAME).read_bytes(), p4info, folder / P4INFO_NAME)
    except OSError as error:
        raise ProgramError(f"{error.filename}: {error.strerror}; `ttpfabric build` makes it") from error
    except text_format.ParseError as error:
        raise ProgramError(f"{folder / P4INFO_NAME}:{error}") from error
