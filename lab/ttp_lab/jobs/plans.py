"""An algorithm's rounds as tables. One plan serves all exchanges of its form and size of group."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_input.errors import InputError
from ttp_lab.flows import Ints
from ttp_lab.jobs.graph import SEND, Form
from ttp_lab.jobs.records import Cell, Send
from ttpoe.collectives import Round, schedule

#: For an algorithm whose messages grow with the square of its ranks. In servers, it is 4 times that.
MAX_GROUP = 2048


class Tables(NamedTuple):
    parts: int
    rounds: int
    cells: NDArray[Any]
    sends: NDArray[Any]
    #: Shaped (2, pairs): the members that send to each other.
    pairs: Ints
    #: Each member's messages.
    sent: Ints
    received: Ints


@functools.lru_cache(16)
def plan(form: Form, ranks: int, local: int) -> Tables:
    """Each run of `local` members shares a server."""
    kind, algorithm, root = Form("broadcast", "direct") if form == SEND else form
    halves = algorithm == "halving-doubling" and (kind == "allreduce" or ranks.bit_count() == 1)
    if ranks > (most := MAX_GROUP * (4 if local > 1 else 1)) and not (halves or algorithm == "tree"):
        raise InputError(
            f"a {algorithm} {kind} can have {most:,} ranks, not {ranks:,}; use another algorithm"
        )
    parts, every = schedule(kind, algorithm, ranks, root, local)
    rounds = [_merged(each) for each in every if len(each.src)]
    src, dst, first, stop = np.concatenate(rounds, axis=1)
    number = np.repeat(np.arange(len(rounds), dtype=np.int32), [each.shape[1] for each in rounds])
    cells = np.zeros(ranks * len(rounds) + 1, Cell)
    cells["first_send"][1:] = np.cumsum(np.bincount(src * len(rounds) + number, minlength=len(cells) - 1))
    cells["receives"] = np.bincount(dst * len(rounds) + number, minlength=len(cells))
    order, sends = np.argsort(src, kind="stable"), np.empty(len(src), Send)
    sends["peer"], sends["first"], sends["stop"] = dst[order], first[order], stop[order]
    pairs = np.stack(np.divmod(np.unique(src.astype(np.int64) * ranks + dst), ranks))
    sent, received = (np.bincount(members, minlength=ranks) for members in (src, dst))
    return Tables(parts, len(rounds), cells, sends, pairs, sent, received)


def _merged(each: Round) -> NDArray[np.int32]:
    """One message for all the parts that a member sends to a peer. Only their number matters then."""
    heads = np.flatnonzero(np.diff(each.src, prepend=-1) | np.diff(each.dst, prepend=-1))
    first, parts = each.first[heads], np.add.reduceat(each.stop - each.first, heads)
    return np.array([each.src[heads], each.dst[heads], first, first + parts], np.int32)
