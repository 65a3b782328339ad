"""What the controller's work costs in virtual time. `python -m benchmarks.controller_cost` fits it."""

#: For one of each thing that `Controller.work` counts.
COST_NS: dict[str, float] = {
    "reports": 24_000,
    "packets": 13_000,
    "requests": 6_300,
    "entities_asked": 3_400,
    "entities_read": 2_300,
    "ticks": 140_000,
    "ports_checked": 210,
    "links_checked": 1_100,
    "paths_surveyed": 240,
    "tables": 7_200,
    "entries": 2_300,
    "updates": 13_000,
    "plans": 1_600_000,
    "demands": 6_300,
    "search_steps": 8,
}
