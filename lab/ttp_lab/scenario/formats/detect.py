"""A workload file of any format that we read."""

from dataclasses import replace
from pathlib import Path

from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_lab.scenario.formats.htsim import read_matrix
from ttp_lab.scenario.formats.ns3 import read_flows
from ttp_lab.scenario.formats.sizes import Sizes, read_sizes
from ttp_topologies.recognition import WORKLOADS, Format, recognise


def read_workload_file(path: Path) -> FlowFile | Sizes:
    found, text, notes = recognise(path, WORKLOADS)
    if found == Format.SIZES:
        sizes = read_sizes(path, text)
        return sizes._replace(notes=notes + sizes.notes)
    file = read_matrix(path, text) if found == Format.HTSIM_MATRIX else read_flows(path, text)
    return replace(file, notes=notes)
