"""Loading programs: refusals, damage, and the cache of machine code."""

import json
import os
import random
import subprocess
import sys

import pytest

from tests.switch import fuzz, support
from ttp_p4.build import source_hash
from ttp_switch.codegen import machine
from ttp_switch.errors import ProgramError
from ttp_switch.pipeline import Pipeline
from ttp_switch.switch import Switch

TTP_FRAME = bytes.fromhex("98ed5c000002 98ed5c000001 9ac6") + bytes(60)
TAGGED_FRAME = TTP_FRAME[:12] + bytes.fromhex("88b5 28 0000 000000000201 9ac6 07") + bytes(90)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TTPFABRIC_CACHE", str(tmp_path))
    return tmp_path / "pipelines"


@pytest.mark.parametrize("name", support.NAMES)
def test_the_compiled_test_programs_are_current(name):
    assert support.document(name)["__meta__"]["source_sha256"] == source_hash(support.source(name))


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("externs", '"op":"count"', '"op":"tally"', "action .*: .* the primitive tally"),
        ("externs", '"algo":"xor16"', '"algo":"random"', "the hash algorithm random"),
        ("externs", '"op":"=="', '"op":"**"', r"the operator \*\*"),
        ("externs", '"rate_count":2', '"rate_count":3', "meter Receive.metered: .* two rates"),
        (
            "externs",
            '"extern_instances":[]',
            '"extern_instances":[{"name":"x","type":"Aes"}]',
            "the extern Aes",
        ),
        ("externs", '"size":4,"bitwidth":96', '"size":268435456,"bitwidth":96', "more than 2 GiB"),
        ("externs", '["egress_spec",9', '["egress_spec",32', "architectures other than v1model"),
        ("externs", '"version":[2,', '"version":[3,', "version 3"),
        ("externs", '"init_state":"start"', '"init_state":"stop"', "there is no parser state 'stop'"),
        ("externs", '"header_type":"probe_t",', "", "header probe: 'header_type' is missing"),
        ("externs", '["index",32', '["index",31', "header probe: its 151 bits are not whole bytes"),
        ("matching", '"match_type":"range"', '"match_type":"fuzzy"', "by_range: .* the match kind fuzzy"),
        ("parsing", '"op":"advance"', '"op":"retreat"', "parser state skip: .* retreat"),
    ],
)
def test_a_refusal_names_the_construct_and_its_place(name, old, new, complaint):
    with pytest.raises(ProgramError, match=complaint):
        Pipeline(support.text(name).replace(old.encode(), new.encode()))


def test_a_control_with_a_cycle_is_refused():
    document = support.document("paths")
    conditional = document["pipelines"][0]["conditionals"][0]
    conditional["true_next"] = conditional["name"]
    with pytest.raises(ProgramError, match=f"can come back to {conditional['name']}"):
        support.compile_document(document)


@pytest.mark.parametrize(
    "text", [b"", b"\xff\xfe\xff", b"null", b"[]", b"{}", b"[" * 10**5, b"9" * 10**4], ids=len
)
def test_what_is_not_a_program_is_refused(text):
    with pytest.raises(ProgramError):
        Pipeline(text)


def test_an_expression_nested_too_deeply_is_refused():
    document = support.document("paths")
    conditional = document["pipelines"][0]["conditionals"][0]
    for _ in range(400):
        conditional["expression"] = {
            "type": "expression",
            "value": {"op": "not", "right": conditional["expression"]},
        }
    with pytest.raises(ProgramError, match="nested too deeply"):
        support.compile_document(document)


def test_a_byte_order_mark_and_crlf_change_nothing(cache):
    text = b"\xef\xbb\xbf" + json.dumps(support.document("parsing"), indent=1).replace("\n", "\r\n").encode()
    assert Switch(Pipeline(text)).process(b"\x60\x00\x00", 0) == [(1, b"\x60\x00\xee")]


@pytest.mark.parametrize("name", support.NAMES)
def test_a_damaged_program_is_refused_or_runs_safely(name, cache):
    assert {fuzz.try_damaged(support.text(name), seed) for seed in range(16)} == {True, False}


@pytest.mark.parametrize("name", [*support.NAMES, "fabric"])
def test_random_frames_stay_inside_their_buffers(name):
    known = [TTP_FRAME, TAGGED_FRAME] * (name == "fabric")
    assert sum(fuzz.bombard(support.pipeline(name), random.Random(seed), 400, known) for seed in range(4)) > 0


def test_a_failure_inside_llvm_does_not_end_this_process():
    of_two_processors = "call void @llvm.aarch64.isb(i32 0) call void @llvm.x86.sse2.pause()"
    with pytest.raises(ProgramError, match="LLVM ended"):
        machine.assemble(f"define void @f() {{ {of_two_processors} ret void }}")


def test_machine_code_is_made_once_and_again_if_its_file_is_damaged(cache, monkeypatch):
    assemble, assembled = machine.assemble, []
    monkeypatch.setattr(machine, "assemble", lambda text: assembled.append(text) or assemble(text))
    for _ in range(2):
        Pipeline(support.text("parsing"))
    assert len(assembled) == 1
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert Switch(Pipeline(support.text("parsing"))).process(b"\x60\x00\x00", 0) == [(1, b"\x60\x00\xee")]
    assert len(assembled) == 2


def test_a_cache_that_cannot_be_written_is_no_obstacle(cache):
    cache.write_text("a file in the folder's place")
    assert Switch(Pipeline(support.text("parsing"))).process(b"\x60\x00\x00", 0) == [(1, b"\x60\x00\xee")]


def test_runs_that_start_at_once_share_one_cache(tmp_path):
    code = "import sys; from ttp_switch.pipeline import Pipeline; Pipeline(open(sys.argv[1], 'rb').read())"
    command = [sys.executable, "-c", code, support.FOLDER / "paths" / "fabric.json"]
    runs = [subprocess.Popen(command, env=os.environ | {"TTPFABRIC_CACHE": str(tmp_path)}) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(list((tmp_path / "pipelines").iterdir())) == 1
