"""What batches of updates made of tables, so that other switches need not work that out again.

Every leaf is told of every host, which makes four million entries at 8,192 hosts. But a table that holds what
another held, and is sent the same batch, must end up as that one did. So it shares that one's memory.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

_KEPT = 64


class _Precedent(NamedTuple):
    """It keeps the batch and the version alive, since it is found by their ids."""

    batch: object
    version: object
    outcome: Any


class Precedents:
    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[int, int], _Precedent] = OrderedDict()

    def outcome(self, batch: object, version: object) -> Any:
        """None unless this very batch was lately written to a table of this version."""
        key = id(batch), id(version)
        if key not in self._latest:
            return None
        self._latest.move_to_end(key)
        return self._latest[key].outcome

    def add(self, batch: object, version: object, outcome: object) -> None:
        self._latest[id(batch), id(version)] = _Precedent(batch, version, outcome)
        if len(self._latest) > _KEPT:
            self._latest.popitem(last=False)
