"""From the entries that a switch should have to the writes that it needs."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from finsy.proto import p4r

from ttp_controller.pipeline import GROUPS, Pipeline
from ttp_controller.requests import Write
from ttp_controller.tables.own import OwnTables

# A batch is not atomic, so what an entry refers to is written in an earlier batch and removed in a later
# one. A host comes last: its frames are let in only when there is somewhere to send them. Floods wait
# until the ports' tenants are known.
STAGES = {GROUPS: 1, "leaves": 1, "hosts": 1, "placements": 1, "own_hosts": 2}
LAST_STAGE = 3
BATCH = 4000

Entries = Mapping[Any, Any]
"""As `Pipeline` or `OwnTables` keeps them."""


class _Difference(NamedTuple):
    present: Entries
    wanted: Entries
    removals: list[p4r.Update]
    changes: list[p4r.Update]


class Reconciler:
    def __init__(self, pipeline: Pipeline, own: OwnTables) -> None:
        self._pipeline, self._own = pipeline, own
        self.installed: dict[str, dict[str, Entries]] = {}
        """What each switch will hold once the writes under way are done. One not yet read is absent."""
        self.under_way: Counter[str] = Counter()
        self.updates_written = 0
        self._latest: dict[str, _Difference] = {}
        """Of each table. All leaves share one table of hosts, so they share its difference too."""

    def writes(self, switch: str, desired: Mapping[str, Entries]) -> list[Write]:
        """Only the given tables are touched. Their entries are kept, so don't change them afterwards."""
        installed = self.installed[switch]
        stages: list[list[p4r.Update]] = [[] for _ in range(LAST_STAGE + 1)]
        for table, wanted in desired.items():
            if installed[table] is wanted:
                continue
            difference, stage = self._difference(table, installed[table], wanted), STAGES.get(table, 0)
            if (own := self._own.tables.get(table)) and len(wanted) + len(difference.removals) > own.size:
                stage = 1
            # Nothing refers to the tables of later stages, and their stale entries may be taking up room.
            stages[0 if stage else LAST_STAGE] += difference.removals
            stages[stage] += difference.changes
            installed[table] = wanted
        writes = [
            Write(switch, updates[start : start + BATCH])
            for updates in stages
            for start in range(0, len(updates), BATCH)
        ]
        self.under_way[switch] += len(writes)
        self.updates_written += sum(map(len, stages))
        return writes

    def _difference(self, table: str, present: Entries, wanted: Entries) -> _Difference:
        latest = self._latest.get(table)
        update: Callable[..., p4r.Update] = (
            self._own if table in self._own.tables else self._pipeline
        ).update
        if latest and latest.present is present and latest.wanted is wanted:
            return latest
        latest = self._latest[table] = _Difference(present, wanted, [], [])
        if wanted != present:
            latest.removals.extend([update(table, key, True, None) for key in present if key not in wanted])
            latest.changes.extend(
                [
                    update(table, key, key in present, value)
                    for key, value in wanted.items()
                    if present.get(key) != value
                ]
            )
        return latest

    def finished(self, switch: str) -> None:
        self.under_way[switch] = max(0, self.under_way[switch] - 1)

    def forget(self, switch: str) -> None:
        self.installed.pop(switch, None)
        self.under_way.pop(switch, None)
