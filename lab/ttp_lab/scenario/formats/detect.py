"""A workload file of any format that we read."""

from dataclasses import replace
from pathlib import Path

from ttp_input.errors import InputError
from ttp_input.text import read_text
from ttp_lab.jobs.graph import Graph
from ttp_lab.scenario.formats import chakra, goal, simai
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_lab.scenario.formats.htsim import read_matrix
from ttp_lab.scenario.formats.ns3 import read_flows
from ttp_lab.scenario.formats.sizes import Sizes, read_sizes
from ttp_topologies.recognition import WORKLOADS, Format, recognise

#: A GOAL schedule says what it is within this many characters, unless it is named .goal.
_HEAD_CHARACTERS = 65_536

TraceFile = Graph | simai.SimAiFile


def read_workload_file(path: Path) -> FlowFile | Sizes | TraceFile:
    if path.is_dir() or chakra.FILE_NAME.fullmatch(path.name):
        return chakra.read_chakra(path)
    if path.name.lower().endswith((".et", ".et.gz")):
        raise InputError("Chakra traces are named PREFIX.RANK.et, one for each rank", path)
    text = read_text(path)
    head = text[:_HEAD_CHARACTERS]
    if path.suffix.lower() == ".goal" or goal.BEGINNING.search(goal.without_comments(head)):
        return goal.read_goal(path, text)
    if header := simai.header_of(head):
        return simai.read_simai(path, text, header)
    found, text, notes = recognise(path, text, WORKLOADS)
    if found == Format.SIZES:
        sizes = read_sizes(path, text)
        return sizes._replace(notes=notes + sizes.notes)
    file = read_matrix(path, text) if found == Format.HTSIM_MATRIX else read_flows(path, text)
    return replace(file, notes=notes)
