"""A program whose ports are 9 bits wide, and 32 in its P4Info."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from finsy.proto import p4i, p4r

import ttp_p4
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client
from tests.p4runtime.test_server import Status, refused
from ttp_p4.build import source_hash
from ttp_switch.p4runtime.errors import Code

FOLDER = Path(__file__).parent / "translated"
PROGRAM = ttp_p4.load(FOLDER)
INFO = PROGRAM.p4info
ID = {item.preamble.alias: item.preamble.id for item in (*INFO.tables, *INFO.actions)}


@pytest.fixture
def client(start_switch):
    with Client(start_switch()) as client:
        client.set_pipeline(PROGRAM)
        yield client


def entry(table, answer, **fields):
    action = {"action_id": ID["answer"], "params": [{"param_id": 1, "value": m.string(answer)}]}
    return p4r.Entity(table_entry={"table_id": ID[table], "action": {"action": action}, **fields})


def test_the_compiled_program_is_current():
    assert source_hash(FOLDER / "translated.p4").encode() in PROGRAM.json


def test_a_number_is_the_same_in_keys_parameters_packets_registers_and_digests(client):
    only_400 = p4r.FieldMatch(field_id=1, optional={"value": (400).to_bytes(4)})
    entries = [
        entry("exactly", (301).to_bytes(4), match=[m.exact((300).to_bytes(4))]),
        entry("optionally", 401, match=[only_400], priority=1),
        p4r.Entity(digest_entry={"digest_id": INFO.digests[0].preamble.id, "config": {"max_list_size": 1}}),
    ]
    assert client.write([m.insert(each) for each in entries]) == [Code.OK] * 3
    for asked in (300, 400):
        client.send(packet=m.packet_out(b"frame", asked, 5))
        answers = {each.WhichOneof("update"): each for each in (client.receive(), client.receive())}
        packet = answers["packet"].packet
        assert [int.from_bytes(field.value) for field in packet.metadata] == [asked + 1, 5]
        assert packet.payload == b"frame"
        assert answers["digest"].digest.data[0].struct.members[0].bitstring == m.string(asked)
    (cell,) = client.read([p4r.Entity(register_entry={})])
    assert cell.register_entry.data.bitstring == m.string(401)
    assert client.get_pipeline().config.p4info == INFO


def test_a_number_that_the_program_cannot_hold_is_refused(client):
    cell = {"register_id": INFO.registers[0].preamble.id, "data": {"bitstring": m.string(512)}}
    updates = [
        m.insert(entry("exactly", 1, match=[m.exact(512)])),
        m.insert(entry("exactly", 512, match=[m.exact(1)])),
        m.modify(p4r.Entity(register_entry=cell)),
    ]
    assert client.write(updates) == [Code.INVALID_ARGUMENT] * 3


def test_a_translation_to_strings_is_refused_by_name(client):
    info = p4i.P4Info.FromString(INFO.SerializeToString())
    info.type_info.new_types["port_t"].translated_type.sdn_string.SetInParent()
    with refused(Status.INVALID_ARGUMENT, "hdr.packet_out.asked is translated to a string"):
        client.set_pipeline(SimpleNamespace(p4info=info, json=PROGRAM.json))
