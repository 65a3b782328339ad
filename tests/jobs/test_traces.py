"""Chakra, GOAL and SimAI files."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scenario.command import ttpfabric
from ttp_input.chakra import CommType, Node, NodeType, read_trace, write_trace
from ttp_lab import api

GOAL = """num_ranks 3
/* two lines
   of comment */
rank 0 {
a: calc 5000
b: send 3000b to 1 tag 7
c: calc 1000 cpu 1
b requires a
c irequires b
}
rank 1 {
r: recv 3000b from 0 tag 7 // another
s: send 100b to 2
s requires r
}
rank 2 { r: recv 100b from -1 tag -1 }
"""
SIMAI = """HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 pp: 1 vpp: 1 ga: 1 all_gpus: 8 pp_comm 0
2
attention\t-1\t1000\tALLGATHER\t4000\t2000\tREDUCESCATTER\t0\t3000\tALLREDUCE\t8000\t100
experts\t-1\t1000\tALLTOALL_EP\t6000\t2000\tNONE\t0\t3000\tREDUCESCATTER_DP_EP\t10000\t100
"""


def saved(folder, text, name="trace.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def flows_of(scenario):
    flows = scenario.flows
    labels = [flows.labels[label] for label in flows.label]
    return sorted(zip(flows.src.tolist(), flows.dst.tolist(), labels, flows.size_bytes.tolist(), strict=True))


def chakra(folder, *ranks):
    for rank, nodes in enumerate(ranks):
        if nodes is not None:
            write_trace(folder / f"trace.{rank}.et", nodes)
    return folder


def collective(number, kind=CommType.ALL_REDUCE, after=(), **attributes):
    attributes = {"comm_type": int(kind), "comm_size": 4000} | attributes
    given = {key: value for key, value in attributes.items() if value is not None}
    return Node(number, "collective", NodeType.COMM_COLL, after, attributes=given)


def send(number, dst, after=(), tag=0):
    attributes = {"comm_dst": dst, "comm_size": 500, "comm_tag": tag}
    return Node(number, "send", NodeType.COMM_SEND, after, attributes=attributes)


def receive(number, src, after=(), tag=0):
    return Node(number, "receive", NodeType.COMM_RECV, after, attributes={"comm_src": src, "comm_tag": tag})


def test_a_goal_schedule_runs_in_its_order(tmp_path):
    result = api.run(saved(tmp_path, GOAL))
    assert flows_of(result.scenario) == [(0, 1, "send", 3000), (1, 2, "send", 100)]
    table = result.timeline("trace")
    assert table["kind"].tolist() == ["compute", "send", "compute", "receive", "send", "receive"]
    assert table["start_s"][:3] == pytest.approx([0, 5e-6, 5e-6])
    assert table["start_s"][4] == table["end_s"][3] > 7e-6


def test_a_receive_from_any_rank_takes_the_message_that_comes_first(tmp_path):
    text = """num_ranks 3
    rank 0 { a: recv 1b from -1 \n b: recv 1b from -1 \n b requires a }
    rank 1 { c: calc 900000 \n s: send 1b to 0 \n s requires c }
    rank 2 { send 1b to 0 }"""
    ends_s = api.run(saved(tmp_path, text)).timeline("trace")["end_s"]
    assert ends_s[0] < 20e-6 < 900e-6 < ends_s[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "from 0 tag 7",
            "from 0 tag 8",
            "line 12: rank 1, node 'r': no send matches this receive from rank 0 with tag 8",
        ),
        (
            "{ r: recv 100b from -1 tag -1 }",
            "{}",
            "line 13: rank 1, node 's': no receive matches this send to rank 2",
        ),
        ("num_ranks 3", "num_ranks 4", "rank 3 is missing"),
        (
            "send 3000b to",
            "send to",
            "line 6: rank 0: 'b: send to 1 tag 7' is not a send or a recv with its size",
        ),
        ("to 2", "to 3", "line 13: rank 1, node 's': there is no rank 3"),
        ("s requires r", "s requires q", "line 14: rank 1: unknown label 'q'"),
        ("c irequires b", "a requires b", "line 5: rank 0, node 'a': .* cycle, through rank 0, node 'b'"),
        ("c: calc", "a: calc", "line 7: rank 0: the label 'a' is used twice"),
        ("tag -1 }", "", "rank 2: its block has no closing brace"),
        ("3000b to", "9999999999999b to", "line 6: rank 0, node 'b': its size"),
    ],
)
def test_a_broken_goal_schedule_is_refused(tmp_path, old, new, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare(saved(tmp_path, GOAL.replace(old, new)))


def test_a_simai_file_has_its_groups_and_its_compute(tmp_path):
    scenario = api.prepare(saved(tmp_path, SIMAI))
    own = [flow for flow in flows_of(scenario) if flow[0] == 0]
    assert own == [(0, 1, "tp", 2000), (0, 2, "dp", 12000), (0, 2, "ep", 3000), (0, 4, "dp_ep", 5000)]
    assert scenario.jobs[0].compute_s(0, 0) == pytest.approx(12.1e-6)


def test_a_simai_file_for_too_many_gpus_runs_on_fewer_and_says_so(tmp_path):
    result = api.run(
        saved(tmp_path, SIMAI.replace("all_gpus: 8", "all_gpus: 9216").replace(" pp: 1", " pp: 12"))
    )
    assert (result.errors, len(result.scenario.jobs[0].hosts)) == ([], 16)
    assert "pipeline traffic and bubbles are not modelled" in result.notes[0]
    assert "9,216 GPUs, and 16 are simulated" in result.notes[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n2\n", "\n3\n", "line 2: this announces 3 rows, but only 2 follow"),
        ("\t4000", "", "line 3: the row 'attention' has 11 columns"),
        ("ALLTOALL_EP", "ALLTOALL_CP", "line 4: unknown collective"),
        ("all_gpus: 8", "all_gpus: 6", "line 1: all_gpus"),
        ("\t6000", "\t-6000", "line 4: a size"),
    ],
)
def test_a_broken_simai_file_is_refused(tmp_path, old, new, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare(saved(tmp_path, SIMAI.replace(old, new)))


@pytest.mark.parametrize("text", [GOAL, SIMAI], ids=["goal", "simai"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.upper().encode("utf-16"),
        lambda text: f"My trace\n\n{text}".replace("\t", ";"),
    ],
)
def test_a_text_trace_reads_the_same_however_it_was_saved(tmp_path, text, save):
    assert flows_of(api.prepare(saved(tmp_path, save(text)))) == flows_of(api.prepare(saved(tmp_path, text)))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([GOAL, SIMAI]), st.data())
def test_a_damaged_text_trace_is_read_or_refused(tmp_path_factory, text, data):
    place, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    damaged = text[:place] + data.draw(st.text("019 -\n{}:b", max_size=3)) + text[place + length :]
    try:
        scenario = api.prepare(saved(tmp_path_factory.getbasetemp(), damaged), topology="fat-tree:k=4")
    except api.InputError as error:
        assert error.path or "ranks" in error.cause or "sends anything" in error.cause
    else:
        assert scenario.flows.size_bytes.min() > 0


def test_chakra_nodes_come_back_as_they_were_written_zipped_or_not(tmp_path):
    nodes = [
        Node(0, "first", NodeType.COMP, [], 7, {"a": True, "b": [1, 2], "c": "x", "d": 0.5}, [], 3, "[1]")
    ]
    write_trace(path := tmp_path / "t.0.et", nodes)
    assert (
        list(read_trace(path)) == list(read_trace(saved(tmp_path, gzip.compress(path.read_bytes())))) == nodes
    )
    with pytest.raises(api.InputError, match="damaged"):
        list(read_trace(saved(tmp_path, path.read_bytes()[:-3])))


@pytest.mark.parametrize(
    ("kind", "total_bytes"),
    [
        (CommType.ALL_REDUCE, 2 * 3 * 4000),
        (CommType.ALL_GATHER, 4 * 3 * 4000),
        (CommType.REDUCE_SCATTER, 3 * 4000),
        (CommType.ALL_TO_ALL, 3 * 4000),
        (CommType.GATHER, 3 * 4000),
        (CommType.SCATTER, 3000),
    ],
)
def test_a_chakra_size_is_each_ranks_input(tmp_path, kind, total_bytes):
    assert api.prepare(chakra(tmp_path, *[[collective(0, kind)]] * 4)).flows.size_bytes.sum() == total_bytes


@pytest.mark.parametrize("source", ["file", "node"])
def test_chakra_groups_come_from_a_file_or_a_node(tmp_path, capsys, source):
    groups, first = {"1": [0, 2], "2": [3, 1]}, []
    if source == "file":
        saved(tmp_path, json.dumps(groups), "groups.json")
        saved(tmp_path, '{"scheduling-policy": "LIFO"}', "system.json")
    else:
        listed = json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in groups.items()])
        first = [Node(9, "## process_group:init ##", NodeType.METADATA, inputs=str([listed]))]
    work = Node(0, "work", NodeType.COMP, duration_us=30)
    chakra(tmp_path, *([*first, work, collective(1, after=[0], pg_name=name)] for name in "1212"))
    whole = json.loads(ttpfabric(capsys, "run", tmp_path, "--json").out)
    assert {(flow["src"], flow["dst"]) for flow in whole["flows"]} == {
        ("h0", "h2"),
        ("h2", "h0"),
        ("h1", "h3"),
        ("h3", "h1"),
    }
    (iteration,) = whole["jobs"][0]["iterations"]
    assert iteration["compute_s"] == pytest.approx(30e-6)
    assert iteration["compute_s"] < iteration["ideal_s"] <= iteration["time_s"] < 1.1 * iteration["ideal_s"]


def test_a_measured_chakra_trace_runs_and_its_dirt_is_named(tmp_path):
    nodes = [
        collective(5, after=[6, 77])._replace(ctrl_deps=[6]),
        Node(6, "c10d::allreduce_", NodeType.COMM_COLL, [], 20, {"is_cpu_op": True}, [5, 99]),
        Node(7, "load", NodeType.MEM_LOAD),
    ]
    result = api.run(chakra(tmp_path, nodes, nodes) / "trace.1.et")
    assert result.jobs["trace"][0].compute_s == pytest.approx(20e-6)
    assert [note.split()[1:3] for note in result.notes] == [
        ["2", "collectives"],
        ["2", "nodes"],
        ["6", "ctrl_deps"],
        ["2", "data_deps"],
    ]


def test_an_uneven_alltoall_and_a_root_are_read(tmp_path):
    def nodes(sizes):
        return [
            collective(0, CommType.ALL_TO_ALL, comm_sizes=sizes),
            collective(1, CommType.SCATTER, comm_root=1),
        ]

    flows = flows_of(api.prepare(chakra(tmp_path, nodes([5, 70]), nodes([900, 5]))))
    assert flows == [(0, 1, "alltoall", 70), (1, 0, "alltoall", 900), (1, 0, "scatter", 2000)]


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        ([[collective(3)], None, [collective(3)]], "rank 1 is missing"),
        ([[collective(3)]], r"rank 0, node 3 \('collective'\): .* rank 1 is missing"),
        (
            [[collective(3)], [collective(4, comm_size=None)]],
            r"trace.1.et: rank 1, node 4 .*: it has no comm_size",
        ),
        (
            [[collective(3), collective(4)], [collective(3)]],
            "rank 0, node 4 .*: rank 1 is in its group, but has no",
        ),
        (
            [[collective(3)], [collective(4, CommType.ALL_GATHER)]],
            "rank 1, node 4 .* meets rank 0, node 3 .* allreduce",
        ),
        ([[collective(3, pg_name="7")]] * 2, "rank 0, node 3 .*: unknown group '7'"),
        ([[send(0, 1)], [receive(0, 0), receive(8, 0)]], "rank 1, node 8 .*: no send matches"),
        ([[send(0, 2)], []], "rank 0, node 0 .*: its comm_dst is rank 2, which is missing"),
        ([[collective(1, after=[2]), collective(2, after=[1])]] * 2, "rank 0, node [12] .*cycle"),
        (
            [[receive(0, 1), send(1, 1, [0])], [receive(0, 0), send(1, 0, [0])]],
            "rank 0, node 0 .*cycle.*rank 1, node 1",
        ),
        ([[collective(0), send(1, 1, [0])], [receive(0, 0), collective(1, after=[0])]], "cycle"),
    ],
)
def test_a_broken_chakra_trace_is_refused_with_its_rank_and_node(tmp_path, ranks, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare(chakra(tmp_path, *ranks))


def test_a_traces_ranks_go_to_the_hosts_that_are_named(tmp_path):
    scenario = api.prepare(chakra(tmp_path, [send(0, 1)], [receive(0, 0)]), hosts="h9+h4")
    assert np.array([scenario.flows.src, scenario.flows.dst]).tolist() == [[9], [4]]
