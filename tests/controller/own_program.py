"""The built-in program with the table of examples/own_tables in front of it."""

import json
import re
import shutil
from pathlib import Path

from google.protobuf import text_format

import ttp_p4
from ttp_controller.pipeline import Pipeline
from ttp_p4 import build
from ttp_p4.program import JSON_NAME, P4INFO_NAME

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_tables"
POLICY = str(EXAMPLE / "policy.py")
TABLE_ID, ACTION_IDS = 0x02000001, {"Acl.permit": 0x01000001, "Acl.deny": 0x01000002}
KEYS = [
    ("port", "exact", 9, ["standard_metadata", "ingress_port"]),
    ("src", "ternary", 48, ["ethernet", "src"]),
    ("dst", "lpm", 48, ["ethernet", "dst"]),
    ("vc", "range", 8, ["ttp", "vc"]),
    ("opcode", "optional", 6, ["ttp", "opcode"]),
]


def compiled(folder):
    """As the example says to, with p4c."""
    for file in [*build.OWN_SOURCE.parent.glob("*.p4"), EXAMPLE / "acl.p4"]:
        shutil.copy(file, folder)
    include, apply = re.findall(r"^    (.+?) {3,}after", Path(POLICY).read_text(), re.MULTILINE)
    text = (folder / "fabric.p4").read_text()
    text = text.replace("control FabricIngress", f"{include}\ncontrol FabricIngress")
    (folder / "fabric.p4").write_text(re.sub(r"Bridging\.apply.*", rf"\g<0> {apply}", text))
    build.build(folder / "fabric.p4", folder / "build", Pipeline, "p4lang/p4c")
    return str(folder / "build")


def patched(folder, size=1024):
    """Without p4c, by editing its output."""
    program = ttp_p4.load()
    document, info = json.loads(program.json), program.p4info
    table = info.tables.add(preamble={"id": TABLE_ID, "name": "Acl.acl", "alias": "acl"}, size=size)
    for number, (name, kind, bits, _) in enumerate(KEYS, 1):
        table.match_fields.add(id=number, name=name, bitwidth=bits, match_type=kind.upper())
    first, ingress = 1 + max(action["id"] for action in document["actions"]), document["pipelines"][0]
    drop = {"op": "mark_to_drop", "parameters": [{"type": "header", "value": "standard_metadata"}]}
    for number, ((name, id), steps) in enumerate(zip(ACTION_IDS.items(), ([], [drop]), strict=True), first):
        info.actions.add(preamble={"id": id, "name": name, "alias": name.removeprefix("Acl.")})
        table.action_refs.add(id=id)
        document["actions"].append({"name": name, "id": number, "runtime_data": [], "primitives": steps})
    keys = [
        {"match_type": kind.replace("optional", "ternary"), "name": name, "target": target, "mask": None}
        for name, kind, _, target in KEYS
    ]
    constancy = "action_const", "action_entry_const"
    ingress["tables"].append(
        next(each for each in ingress["tables"] if each["name"].endswith("ingress_ports"))
        | {"name": "Acl.acl", "id": 9999, "key": keys, "match_type": "range", "max_size": size}
        | {"action_ids": [first, first + 1], "actions": list(ACTION_IDS)}
        | {"next_tables": {"Acl.permit": ingress["init_table"], "Acl.deny": None}}
        | {"base_default_next": ingress["init_table"]}
        | {"default_entry": {"action_id": first, "action_data": []} | dict.fromkeys(constancy, False)}
    )
    ingress["init_table"] = "Acl.acl"
    (folder / JSON_NAME).write_text(json.dumps(document))
    (folder / P4INFO_NAME).write_text(text_format.MessageToString(info))
    return str(folder)
