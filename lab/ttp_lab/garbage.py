"""Keeps Python's garbage collector cheap. Numba and a fabric's tables are millions of lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: New objects between two collections. Python's own figure, 700 or 2,000, suits programs that keep few.
YOUNG_OBJECTS = 100_000


@contextmanager
def collected_apart() -> Iterator[None]:
    """Inside, collections are rare and pass over all older objects. One at the end frees what was made.

    A fabric is full of cycles, and the collector can't see the memory that it maps. So without that last
    collection, the fabrics of earlier runs would pile up.
    """
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.collect()
        gc.set_threshold(*thresholds)
        gc.unfreeze()
