"""What the controller's work costs in virtual time. `python -m benchmarks.controller_cost` fits it."""

#: For one of each thing that `Controller.work` counts.
COST_NS: dict[str, float] = {
    "reports": 15_000,
    "packets": 9_000,
    "sends": 3_100,
    "reads": 6_600,
    "entities_read": 1_600,
    "ticks": 31_000,
    "links_checked": 1_400,
    "paths_surveyed": 550,
    "tables": 5_100,
    "entries": 88,
    "updates": 6_400,
    "cables_graphed": 2_200,
    "plans": 1_100_000,
    "links_planned": 8_100,
    "search_steps": 3.6,
}
