"""What the controller's work costs in virtual time. `python -m benchmarks.controller_cost` fits it."""

#: For one of each thing that `Controller.work` counts.
COST_NS: dict[str, float] = {
    "reports": 20_000,
    "packets": 13_000,
    "requests": 7_100,
    "entities_asked": 2_600,
    "entities_read": 2_200,
    "ticks": 85_000,
    "links_checked": 1_200,
    "ports_surveyed": 6_000,
    "paths_surveyed": 700,
    "tables": 6_900,
    "entries": 1_500,
    "updates": 16_000,
    "plans": 970_000,
    "demands": 5_500,
    "search_steps": 9.2,
}
