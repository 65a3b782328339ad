"""The device config of a pipeline: p4c's JSON, bare or in BMv2's wrapper `p4.tmp.P4DeviceConfig`."""

from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_DEVICE_DATA_FIELD = 3


def program_text(device_config: bytes) -> bytes:
    """As on BMv2, a config that does not parse as the wrapper is the JSON itself."""
    try:
        fields: Any = UnknownFieldSet(Empty.FromString(device_config))
    except DecodeError:
        return device_config
    found = [f.data for f in fields if f.field_number == _DEVICE_DATA_FIELD and isinstance(f.data, bytes)]
    return found[-1] if found else device_config
