"""Digests: gathered into lists, and not sent again while a list with them awaits its acknowledgement."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ttp_p4runtime import p4r
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid, select
from ttp_switch.p4runtime.schema import Schema, Typed

MAX_LIST_SIZE = 1024
MAX_UNACKNOWLEDGED = 1 << 16

Values = tuple[int, ...]


@dataclass
class _Digest:
    info: Typed
    config: p4r.DigestEntry.Config
    gathered: list[Values] = field(default_factory=list)
    gathered_since_ps: int = 0
    lists: dict[int, tuple[int, list[Values]]] = field(default_factory=dict)  # when sent, and what
    suppressed: set[Values] = field(default_factory=set)
    last_list_id: int = 0

    @property
    def due_ps(self) -> int:
        return self.gathered_since_ps + self.config.max_timeout_ns * 1000

    def forget(self, list_id: int) -> None:
        self.suppressed.difference_update(self.lists.pop(list_id, (0, []))[1])

    def expire(self, now_ps: int) -> None:
        while self.lists:
            list_id, (sent_ps, _) = next(iter(self.lists.items()))
            if (
                now_ps - sent_ps < self.config.ack_timeout_ns * 1000
                and len(self.suppressed) < MAX_UNACKNOWLEDGED
            ):
                return
            self.forget(list_id)

    def take_list(self, now_ps: int) -> p4r.DigestList:
        self.last_list_id += 1
        self.lists[self.last_list_id] = now_ps, self.gathered
        data = [self.info.type.encode(iter(values)) for values in self.gathered]
        self.gathered = []
        return p4r.DigestList(
            digest_id=self.info.id, list_id=self.last_list_id, data=data, timestamp=time.time_ns()
        )


class Digests:
    def __init__(self, schema: Schema) -> None:
        self._known = schema.digests
        self._ids = {info.name: number for number, info in schema.digests.items()}
        self._enabled: dict[int, _Digest] = {}

    def write(self, change: int, message: p4r.DigestEntry) -> None:
        info = find(self._known, message.digest_id, "digest")
        if change != p4r.Update.INSERT:
            find(self._enabled, info.id, "enabled digest", Code.NOT_FOUND)
        elif info.id in self._enabled:
            raise P4RuntimeError(Code.ALREADY_EXISTS, f"{info.name} is enabled already")
        if change == p4r.Update.DELETE:
            del self._enabled[info.id]
            return
        config = p4r.DigestEntry(config=message.config).config
        if min(config.max_timeout_ns, config.max_list_size, config.ack_timeout_ns) < 0:
            raise invalid("a digest's timeouts and list size cannot be negative")
        self._enabled.setdefault(info.id, _Digest(info, config)).config = config

    def read(self, query: p4r.DigestEntry) -> Iterator[p4r.Entity]:
        for digest in select(self._enabled, query.digest_id, "enabled digest", Code.NOT_FOUND):
            yield p4r.Entity(digest_entry=p4r.DigestEntry(digest_id=digest.info.id, config=digest.config))

    def acknowledge(self, ack: p4r.DigestListAck) -> None:
        if ack.digest_id not in self._known:
            raise invalid(f"there is no digest with id {ack.digest_id}")
        if ack.digest_id in self._enabled:
            self._enabled[ack.digest_id].forget(ack.list_id)

    def forget_sent(self) -> None:
        """For a new primary, which has seen none of them."""
        for digest in self._enabled.values():
            for list_id in list(digest.lists):
                digest.forget(list_id)

    @property
    def next_due_ps(self) -> int | None:
        return min((digest.due_ps for digest in self._enabled.values() if digest.gathered), default=None)

    def take_lists(self, made: list[tuple[str, Values]], now_ps: int) -> Iterator[p4r.DigestList]:
        """Add what the switch has made, and give the lists that are full or due."""
        for name, values in made:
            digest = self._enabled.get(self._ids.get(name, 0))
            if not digest:
                continue
            digest.expire(now_ps)
            if values in digest.suppressed:
                continue
            if not digest.gathered:
                digest.gathered_since_ps = now_ps
            digest.gathered.append(values)
            digest.suppressed.add(values)
            full = len(digest.gathered) >= min(digest.config.max_list_size or MAX_LIST_SIZE, MAX_LIST_SIZE)
            if full or not digest.config.max_timeout_ns:
                yield digest.take_list(now_ps)
        for digest in self._enabled.values():
            if digest.gathered and digest.due_ps <= now_ps:
                yield digest.take_list(now_ps)
