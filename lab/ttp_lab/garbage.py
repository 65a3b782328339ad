"""Keeps Python's garbage collector cheap. Numba and a fabric's tables are millions of lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: New objects between two collections. Python's own figure, 700 or 2,000, suits programs that keep few.
YOUNG_OBJECTS = 100_000
#: Between two collections of older objects. Setting up a large fabric takes about this many.
_YOUNG_COLLECTIONS = 40
_is_last_run = _has_leftovers = False


@contextmanager
def lasting() -> Iterator[None]:
    """For imports: what they make is no garbage, so no collection need look at it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def leave_to_exit() -> None:
    """The process will end after its next run, which frees everything far sooner than a collection."""
    global _is_last_run
    _is_last_run = True


@contextmanager
def collected_apart() -> Iterator[None]:
    """Inside, collections are rare and pass over all older objects. One at the end frees what was made.

    A fabric is full of cycles, and the collector can't see the memory that it maps. So without that last
    collection, the fabrics of earlier runs would pile up.
    """
    global _is_last_run, _has_leftovers
    if _has_leftovers:  # the process has gone on after all
        gc.unfreeze()
        gc.collect()
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS, _YOUNG_COLLECTIONS)
    try:
        yield
    finally:
        _has_leftovers, _is_last_run = _is_last_run, False
        if _has_leftovers:
            gc.freeze()
        else:
            gc.collect()
            gc.unfreeze()
        gc.set_threshold(*thresholds)
