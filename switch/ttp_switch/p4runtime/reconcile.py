"""Carrying a switch's forwarding state over to a new program, by P4Info id."""

from google.protobuf import text_format

from ttp_p4runtime import p4r
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.switch import Switch

# What is referred to comes before what refers to it.
_QUERIES = text_format.Parse(
    """
    entities { action_profile_member {} }
    entities { action_profile_group {} }
    entities { table_entry { counter_data {} meter_config {} } }
    entities { table_entry { is_default_action: true } }
    entities { packet_replication_engine_entry { multicast_group_entry {} } }
    entities { packet_replication_engine_entry { clone_session_entry {} } }
    entities { digest_entry {} }
    entities { value_set_entry {} }
    entities { meter_entry {} }
    entities { counter_entry {} }
    """,
    p4r.ReadRequest(),
).entities


def written_state(device: Device) -> list[p4r.Entity]:
    """All that the switch holds and an unused one would not, but for registers, in an order fit to write."""
    unused = Device(Switch(device.switch.pipeline), device.schema)
    given = {entity.SerializeToString() for entity in unused.read(_QUERIES)}
    held = device.read(_QUERIES)
    return [e for e in held if e.SerializeToString() not in given and not e.table_entry.is_const]


def copy_state(old: Device, new: Device) -> None:
    for entity in written_state(old):
        modify = p4r.Update(type=p4r.Update.MODIFY, entity=entity)
        insert = p4r.Update(type=p4r.Update.INSERT, entity=entity)
        # It may be there already: a default, a cell of an array, or one of the program's initial entries.
        if new.write([insert]) and (errors := new.write([modify])):
            raise invalid(f"the new program cannot keep the forwarding state: {errors[0].message}")
