"""P4Runtime's messages: those of `finsy.proto`, without the rest of finsy.

Importing finsy loads gRPC and asyncio. That takes 0.15 s, and a simulated fabric needs neither. Protobuf
keeps one class for each message, so these are the very classes that finsy uses.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["p4d", "p4i", "p4r", "p4t"]

if TYPE_CHECKING:
    from finsy.proto import p4d, p4i, p4r, p4t
else:
    __path__ = [str(Path(find_spec("finsy").origin).with_name("proto"))]
    p4d, p4r = (import_module(f".p4.v1.{name}_pb2", __name__) for name in ("p4data", "p4runtime"))
    p4i, p4t = (import_module(f".p4.config.v1.{name}_pb2", __name__) for name in ("p4info", "p4types"))
