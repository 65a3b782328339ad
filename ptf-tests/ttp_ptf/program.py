"""The P4 program under test, and its constants."""

from enum import IntEnum
from pathlib import Path

from ptf.testutils import test_param_get

import ttp_p4

_folder = test_param_get("program")
PROGRAM = ttp_p4.load(Path(_folder) if _folder else None)


def _enum(name):
    return IntEnum(name, PROGRAM.constants(name))


Congestion = _enum("Congestion")
Drop = _enum("Drop")
EtherType = _enum("EtherType")
Event = _enum("Event")
Kind = _enum("Kind")
Magic = _enum("Magic")
Opcode = _enum("Opcode")
Port = _enum("Port")
Punt = _enum("Punt")
Queue = _enum("Queue")
Replication = _enum("Replication")
Routing = _enum("Routing")

#: Those that reach a host.
HOST_OPCODES = [opcode for opcode in Opcode if opcode <= Opcode.NACK_NOLINK]
