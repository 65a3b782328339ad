"""Which tables a decision concerns, so that only those are worked out and compared."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

from ttp_controller.pipeline import Tables
from ttp_controller.routing.plan import Plan
from ttp_controller.tables import entries
from ttp_controller.view.network import View


class Scope(NamedTuple):
    """What has changed since the last writes."""

    fresh: Collection[str]
    """These switches have just been read, and need everything."""
    paths: bool
    leaves: Collection[str]
    """Those where addresses have come or gone."""
    routing: bool
    thresholds: bool


def desired_tables(
    view: View,
    plan: Plan,
    hosts: entries.HostEntries,
    job_metadata: Mapping[str, bytes],
    installed: Mapping[str, Tables],
    scope: Scope,
) -> Iterator[tuple[str, Tables]]:
    """For each switch of `installed`, the tables that may have to change, as they should be."""
    routing = entries.routing_tables(view, plan, job_metadata) if scope.routing or scope.fresh else {}
    for_twins: dict[Hashable, tuple[Tables, Tables]] = {}

    def path_tables(switch: str) -> Tables:
        """Twins that hold the same tables need the same ones."""
        held = {name: installed[switch][name] for name in ("leaves", "paths")}
        lists, first_number = plan.path_lists.get(switch), plan.first_path_numbers.get(switch)
        key = id(lists), first_number, *(id(table) if table else None for table in held.values())
        if key not in for_twins:  # `held` is kept, so that no other table can come to have its ids
            for_twins[key] = entries.path_tables(view, plan, switch, held), held
        return for_twins[key][0]

    for switch in installed:
        is_fresh = switch in scope.fresh
        has_routing = is_fresh or scope.paths or switch in view.hosts.leaves
        tables = dict(routing.get(switch, {})) if has_routing else {}
        if is_fresh:
            tables.update(entries.meter_tables(view, switch))
        if is_fresh or scope.thresholds:
            tables["thresholds"] = entries.threshold_entries(view, switch, view.thresholds.shallow)
        if is_fresh or scope.paths or switch in scope.leaves:
            tables.update(entries.port_tables(view, plan, switch))
            tables.update(entries.host_tables(view, hosts, switch))
            tables.update(path_tables(switch))
        elif scope.leaves and switch in view.hosts.leaves:
            tables["hosts"] = hosts.located
        yield switch, tables
