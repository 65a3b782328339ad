"""Whole stacks, each a name for some settings. `benchmarks/stacks.py --tune` chose the rivals' values."""

from typing import Any

_PLAIN = {
    "routing": "adaptive",
    "lanes": 1,
    "cc": "ecn",
    "flow_control": "none",
    "receiver": "in-order",
}
_ROCE = _PLAIN | {"routing": "ecmp", "cc": "dcqcn_nic", "flow_control": "pfc"}

#: Each gives every key, so that it replaces another stack whole.
STACKS: dict[str, dict[str, Any]] = {
    "ecmp": _PLAIN | {"routing": "ecmp"},
    "roce": _ROCE,
    "roce-qps": _ROCE | {"lanes": 16},
    "flowlet": _PLAIN | {"routing": "flowlet"},
    "spray": _PLAIN | {"routing": "ecmp", "lanes": None, "receiver": "any-order"},
    "one-lane": _PLAIN,
    "lanes": _PLAIN | {"lanes": None},
}
