"""Linux's C library, for compiled loops that must wait, send and lock without Python's GIL.

Every argument is an integer or an address. Errors show as negative results.
"""

import ctypes
from collections.abc import Callable
from typing import Annotated

from ttp_native.jit import Deferred, inline, intrinsic
from ttp_native.memory import I16, I32, U32, Array, Record, record_address

_CLOCK_MONOTONIC = 1
_NS_PER_S = 1_000_000_000


class Timespec(Record):
    seconds: int
    nanoseconds: int


class PollFd(Record):
    fd: I32
    events: I16
    returned_events: I16


class IoVec(Record):
    base: int
    size: int


class MmsgHdr(Record):
    name: int
    name_size: int
    vector: int
    vector_size: int
    control: int
    control_size: int
    flags: int
    transferred: U32


class Mutex(Record):
    opaque: Annotated[Array[int], 8]  # all zeros is an unlocked mutex


def _function(name: str, arguments: int, result_bits: int = 32) -> Callable[..., int]:
    return Deferred("intrinsics", lambda intrinsics: intrinsics.c_function(name, arguments, result_bits))


read = _function("read", 3, 64)
write = _function("write", 3, 64)
recv = _function("recv", 4, 64)
recvmmsg = _function("recvmmsg", 5)
sendmmsg = _function("sendmmsg", 4)
lock = _function("pthread_mutex_lock", 1)
unlock = _function("pthread_mutex_unlock", 1)
realloc = _function("realloc", 2, 64)
map_memory = _function("mmap", 6, 64)
advise_memory = _function("madvise", 3)
start_thread = _function("pthread_create", 4)
join_thread = _function("pthread_join", 2)
sched_yield = _function("sched_yield", 0)
_ppoll = _function("ppoll", 4)
_clock_gettime = _function("clock_gettime", 2)

# The same mutexes from Python. The GIL is kept while it waits, so that it is never waited for with one held.
_python = ctypes.PyDLL(None)
lock_from_python, unlock_from_python = _python.pthread_mutex_lock, _python.pthread_mutex_unlock
lock_from_python.argtypes = unlock_from_python.argtypes = [ctypes.c_void_p]
unmap_from_python = _python.munmap
unmap_from_python.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
free_from_python = _python.free
free_from_python.argtypes, free_from_python.restype = [ctypes.c_void_p], None


@inline
def monotonic_ns(scratch: Timespec) -> int:
    """`time.monotonic_ns()`."""
    _clock_gettime(_CLOCK_MONOTONIC, record_address(scratch))
    return scratch.seconds * _NS_PER_S + scratch.nanoseconds


@inline
def poll(descriptors: int, count: int, timeout_ns: int, scratch: Timespec) -> int:
    """Sleep until one of `count` PollFd records is ready, or the time is up."""
    scratch.seconds, scratch.nanoseconds = divmod(timeout_ns, _NS_PER_S)
    return _ppoll(descriptors, count, record_address(scratch), 0)


@intrinsic
def fence() -> None:
    """Keep reads before it before all that follows, and writes after it after all that went before."""
