"""From the entries that a switch should have to the writes that it needs."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ttp_controller.pipeline import GROUPS, Pipeline
from ttp_controller.requests import Write
from ttp_controller.tables.own import OwnTables
from ttp_p4runtime import p4r

# A batch is not atomic, so what an entry refers to is written in an earlier batch and removed in a later
# one. A host comes last: its frames are let in only when there is somewhere to send them. Floods wait
# until the ports' tenants are known.
STAGES = {GROUPS: 1, "leaves": 1, "hosts": 1, "placements": 1, "own_hosts": 2}
LAST_STAGE = 3
BATCH = 4000

Entries = Mapping[Any, Any]
"""As `Pipeline` or `OwnTables` keeps them."""
_Batch = tuple[p4r.Update, ...]


class _Difference(NamedTuple):
    present: Entries
    wanted: Entries
    removals: list[_Batch]
    changes: list[_Batch]


class Reconciler:
    def __init__(self, pipeline: Pipeline, own: OwnTables) -> None:
        self._pipeline, self._own = pipeline, own
        self.installed: dict[str, dict[str, Entries]] = {}
        """What each switch will hold once the writes under way are done. One not yet read is absent."""
        self.under_way: Counter[str] = Counter()
        self.updates_written = 0
        self._latest: dict[str, _Difference] = {}
        """Of each table. Neighbouring switches mostly need the same change, and then share its batches."""

    def writes(self, switch: str, desired: Mapping[str, Entries]) -> list[Write]:
        """Only the given tables are touched. Their entries are kept, so don't change them afterwards."""
        installed = self.installed[switch]
        stages: list[list[_Batch]] = [[] for _ in range(LAST_STAGE + 1)]
        for table, wanted in desired.items():
            if installed[table] is wanted:
                continue
            difference, stage = self._difference(table, installed[table], wanted), STAGES.get(table, 0)
            if (size := self._own.sizes.get(table)) and len(wanted) + sum(
                map(len, difference.removals)
            ) > size:
                stage = 1
            # Nothing refers to the tables of later stages, and their stale entries may be taking up room.
            stages[0 if stage else LAST_STAGE] += difference.removals
            stages[stage] += difference.changes
            installed[table] = difference.wanted
        writes = [Write(switch, batch) for batches in stages for batch in batches]
        self.under_way[switch] += len(writes)
        self.updates_written += sum(len(write.updates) for write in writes)
        return writes

    def _difference(self, table: str, present: Entries, wanted: Entries) -> _Difference:
        latest = self._latest.get(table)
        if latest and _are_equal(latest.present, present) and _are_equal(latest.wanted, wanted):
            return latest
        update: Callable[..., p4r.Update] = (self._own if table in self._own.sizes else self._pipeline).update
        removals, changes = [], []
        if wanted != present:
            removals = [update(table, key, True, None) for key in present if key not in wanted]
            changes = [
                update(table, key, key in present, value)
                for key, value in wanted.items()
                if present.get(key) != value
            ]
        latest = self._latest[table] = _Difference(present, wanted, _batches(removals), _batches(changes))
        return latest

    def finished(self, switch: str) -> None:
        self.under_way[switch] = max(0, self.under_way[switch] - 1)

    def forget(self, switch: str) -> None:
        self.installed.pop(switch, None)
        self.under_way.pop(switch, None)


def _are_equal(one: Entries, other: Entries) -> bool:
    return one is other or one == other


def _batches(updates: list[p4r.Update]) -> list[_Batch]:
    return [tuple(updates[start : start + BATCH]) for start in range(0, len(updates), BATCH)]
