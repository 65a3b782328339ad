"""The faults that the owner of a fabric of `ttpfabric up` has caused.

They are only shown. The controller is never told, and has to find them as it would on any fabric.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from ttp_controller.config import End
from ttp_lab.errors import NoAnswerError
from ttp_lab.observe.client import Client

#: An owner that is starting a switch answers nothing for a while.
ANSWER_S = 0.5


class Broken(NamedTuple):
    """`b` is always at a switch."""

    a: End
    b: End
    state: str


class Injection(NamedTuple):
    time_ns: int
    #: fault, repair, drain or note.
    kind: str
    text: str
    #: The end `b` of each cable that it changed.
    cables: list[End]


@dataclass(frozen=True)
class Injected:
    broken: list[Broken] = field(default_factory=list)
    #: The latest, in order.
    log: list[Injection] = field(default_factory=list)


_INJECTED = TypeAdapter(Injected)


class InjectedFaults:
    """With no owner there are none."""

    def __init__(self, owner: Client | None) -> None:
        self._owner = owner and Client(owner.place, ANSWER_S)
        self.latest = Injected()

    async def refresh(self) -> None:
        if self._owner:
            with contextlib.suppress(NoAnswerError):
                self.latest = _INJECTED.validate_python(await asyncio.to_thread(self._owner.query, "faults"))
