"""Where a program's state lies in a switch's memory, counted from the SwitchRecord record."""

from collections import defaultdict
from dataclasses import dataclass

from ttp_switch.frames import LINE_BYTES
from ttp_switch.program.document import round_up, unsupported
from ttp_switch.records import SwitchRecord

MAX_STATE_BYTES = 1 << 31
MAX_ARRAY_SIZE = 1 << 28


@dataclass(eq=False)
class Region:
    size_bytes: int
    offset: int = -1


@dataclass(eq=False)
class Column:
    """An array whose items need not be adjacent."""

    size: int
    item_bytes: int
    offset: int = -1
    stride: int = -1


class Layout:
    """Hands out regions and columns, which get their offsets at `finish`."""

    def __init__(self) -> None:
        self._regions: list[Region] = []
        self._columns: dict[int, list[Column]] = defaultdict(list)

    def region(self, size_bytes: int) -> Region:
        self._regions.append(Region(size_bytes))
        return self._regions[-1]

    def column(self, size: int, item_bytes: int) -> Column:
        """Arrays of one size tend to be used at one index, so they are interleaved to share cache lines."""
        self._columns[size].append(Column(size, item_bytes))
        return self._columns[size][-1]

    def finish(self) -> int:
        """Place everything, smallest first so that the busiest state shares a page. Gives the total size."""
        groups = [(self.region(size * _interleave(group)), group) for size, group in self._columns.items()]
        end = SwitchRecord.itemsize
        for region in sorted(self._regions, key=lambda region: region.size_bytes):
            region.offset = round_up(end, LINE_BYTES if region.size_bytes >= LINE_BYTES else 8)
            end = region.offset + region.size_bytes
        for region, group in groups:
            for column in group:
                column.offset += region.offset
        if end > MAX_STATE_BYTES:
            raise unsupported(f"more than {MAX_STATE_BYTES >> 30} GiB of tables, counters and registers")
        return end + LINE_BYTES  # narrow keys are loaded as whole words


def _interleave(group: list[Column]) -> int:
    end = 0
    for column in sorted(group, key=lambda column: -column.item_bytes):
        column.offset = end
        end += column.item_bytes
    stride = round_up(end, min(8, max(column.item_bytes for column in group)))
    for column in group:
        column.stride = stride
    return stride
