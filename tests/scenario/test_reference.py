"""The reference pages, against what the readers really take."""

import re
from pathlib import Path

from ttp_lab.faults import FaultKind
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.workloads.catalog import COMMON, KINDS
from ttp_topologies.load import load

DOCS = Path(__file__).parents[2] / "docs"


def example_of(page, folder):
    (text,) = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    (folder / "example.toml").write_text(text)
    return folder / "example.toml"


def test_every_workload_parameter_and_fault_is_on_the_page():
    pages = (DOCS / "reference" / f"{name}.md" for name in ("scenarios", "jobs", "traces", "faults"))
    named = {name for page in pages for name in re.findall(r"`(\w+)`", page.read_text(encoding="utf-8"))}
    parameters = {parameter for kind in KINDS.values() for parameter in kind.parameters}
    assert {*KINDS, *COMMON, *parameters, *FaultKind} - named == set()


def test_the_pages_examples_are_read(tmp_path):
    assert len(load(example_of("reference/topologies.md", tmp_path)).cables) == 8 + 2 + 4
    assert prepare(example_of("guide/experiments.md", tmp_path)).flows.jobs == ("allreduce", "flows")
