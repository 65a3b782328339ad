"""Where each MAC address is."""

from collections import Counter, defaultdict
from collections.abc import KeysView, Mapping
from typing import NamedTuple

from ttp_controller.config import End

HostChanges = set[tuple[int, str]]
"""Each address that has come, gone or changed, with its leaf."""


class Host(NamedTuple):
    mac: int
    end: End
    number: int
    """From 1. The leaves index their state of TTP links by it."""
    ip: bytes = b""


class Hosts:
    def __init__(self, tenant_of: Mapping[End, int]) -> None:
        self.by_mac: dict[int, Host] = {}
        self.at: defaultdict[End, list[int]] = defaultdict(list)
        self._tenant_of = tenant_of
        self._at_leaf: Counter[str] = Counter()
        self._changes: HostChanges = set()
        self._numbers: set[int] = set()
        self._last_number = 0

    @property
    def leaves(self) -> KeysView[str]:
        """The switches that have hosts."""
        return self._at_leaf.keys()

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def take_changes(self) -> HostChanges:
        changes, self._changes = self._changes, set()
        return changes

    def occupy(self, end: End) -> bool:
        """Whether a port has hosts. A tenant's always does."""
        return end in self._tenant_of or bool(self.at.get(end))

    def add(self, mac: int, end: End, ip: bytes = b"", number: int = 0) -> None:
        """`number` is one that an earlier controller gave it."""
        self._last_number = max(self._last_number, number)
        # Numbers are reused as late as possible, since the leaves may still hold state under them.
        while not number or number in self._numbers:
            number = self._last_number = self._last_number % 0xFFFF + 1
        self.by_mac[mac] = Host(mac, end, number, ip)
        self.at[end].append(mac)
        self._at_leaf[end[0]] += 1
        self._numbers.add(number)
        self._changes.add((mac, end[0]))

    def remove(self, mac: int) -> None:
        _, end, number, _ = self.by_mac.pop(mac)
        self.at[end].remove(mac)
        self._at_leaf -= Counter([end[0]])
        self._numbers.remove(number)
        self._changes.add((mac, end[0]))

    def note_ip(self, mac: int, ip: bytes) -> None:
        host = self.by_mac.get(mac)
        if host and ip and not host.ip:
            self.by_mac[mac] = host._replace(ip=ip)
            self._changes.add((mac, host.end[0]))
