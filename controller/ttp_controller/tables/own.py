"""The tables that a user has added to the P4 program.

An entry is kept as two serialised messages, its key and the rest, in a form that is the same however the
policy file wrote it and however a switch gives it back.
"""

from collections.abc import Iterable, Mapping

from ttp_controller.pipeline import update_type
from ttp_controller.view.network import View
from ttp_p4runtime import p4r

OwnEntries = dict[str, dict[bytes, bytes]]
"""By each table's full name."""


class OwnTables:
    """This one looks after none, so that other tools may fill them. `PolicyTables` is for a policy's."""

    def __init__(self) -> None:
        self.sizes: Mapping[str, int] = {}
        """Of the tables that it looks after."""

    def desired(self, view: View) -> dict[str, OwnEntries]:
        """For each switch. A mistake of the policy's is a ConfigError."""
        return {}

    def reads(self) -> list[p4r.Entity]:
        return []

    def decode(self, entities: Iterable[p4r.Entity]) -> OwnEntries:
        """Those among them that are of these tables."""
        return {}

    @staticmethod
    def update(table: str, key: bytes, old: bool, value: bytes | None) -> p4r.Update:
        """As `Pipeline.update`. Protobuf reads two messages in a row as one."""
        entry = p4r.TableEntry.FromString(key + (value or b""))
        kind = update_type(entry.is_default_action, old, value is not None)
        return p4r.Update(type=kind, entity=p4r.Entity(table_entry=entry))
