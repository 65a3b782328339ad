"""Experiments from Python, read with pandas: python examples/experiment.py"""

import pandas

from ttp_lab import api

result = api.run("incast", steps=3, size="500KB")
flows = pandas.DataFrame(result.flow_table())
flows["goodput_gbps"] = 8 * flows.bytes / (flows.end_s - flows.start_s) / 1e9
print(flows.pivot_table("goodput_gbps", index="step", columns="label").round(1))

runs = pandas.DataFrame(api.compare("permutation", {"routing": ["ecmp", "adaptive"]}, seeds=[1, 2]))
print(runs.groupby("routing").over_ideal.mean().round(2))
