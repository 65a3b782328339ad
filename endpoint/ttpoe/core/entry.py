"""`api` for Python: the same calls through one compiled function, so that it is compiled only once."""

from enum import IntEnum

from ttp_native.jit import entry_point
from ttpoe.core import api


class Call(IntEnum):
    OPEN_LINK = 0
    SEND = 1
    EXPECT = 2
    READ = 3
    WATCH = 4
    CLOSE_LINK = 5
    ABORT_LINK = 6
    RELEASE_LINK = 7
    RECEIVE = 8
    TRANSMIT = 9
    NEXT_TIME = 10
    TAKE_FINISHED = 11
    TAKE_CHANGED = 12
    WRITE = 13
    ABORT_WRITE = 14
    TAKE_ARRIVAL = 15


@entry_point
def _dispatch(call: int, target: int, a: int, b: int, c: int, d: int) -> int:
    result = 0
    if call == Call.OPEN_LINK.value:
        result = api.open_link(target, a, b, c, d)
    elif call == Call.SEND.value:
        api.send(target, a, b)
    elif call == Call.EXPECT.value:
        api.expect(target, a, b)
    elif call == Call.READ.value:
        result = api.read(target, a, b)
    elif call == Call.WATCH.value:
        api.watch(target, a, b)
    elif call == Call.CLOSE_LINK.value:
        api.close_link(target, a)
    elif call == Call.ABORT_LINK.value:
        api.abort_link(target, a)
    elif call == Call.RELEASE_LINK.value:
        api.release_link(target)
    elif call == Call.RECEIVE.value:
        result = api.receive(target, a, b, c)
    elif call == Call.TRANSMIT.value:
        result = api.transmit(target, a, b)
    elif call == Call.NEXT_TIME.value:
        result = api.next_time(target)
    elif call == Call.TAKE_FINISHED.value:
        result = api.take_finished(target)
    elif call == Call.TAKE_CHANGED.value:
        result = api.take_changed(target)
    elif call == Call.WRITE.value:
        api.write(target, a, b)
    elif call == Call.ABORT_WRITE.value:
        api.abort_write(target, a)
    elif call == Call.TAKE_ARRIVAL.value:
        result = api.take_arrival(target)
    return result


def invoke(call: Call, target: int, *arguments: int) -> int:
    """Call the function of that name in `api` with these arguments."""
    a, b, c, d = (*arguments, 0, 0, 0, 0)[:4]
    return _dispatch(call.value, target, a, b, c, d)
