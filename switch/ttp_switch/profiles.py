"""Action profiles and selectors, as the control plane sees them."""

from collections import Counter
from collections.abc import Sequence

from ttp_switch.errors import EntryError, InUseError, UnknownHandleError
from ttp_switch.program import tables
from ttp_switch.program.actions import GROUP, MEMBER, Call
from ttp_switch.state import Buffer, Handles, State


class Profile:
    def __init__(self, state: State, profile: tables.Profile) -> None:
        self._profile = profile
        self._record = state.array(tables.ProfileRecord, profile.region.offset)
        self.members: dict[int, Call] = {}
        self.groups: dict[int, tuple[int, ...]] = {}
        self._handles = {MEMBER: Handles(), GROUP: Handles()}
        self._arrays = {"members": Buffer(0), "groups": Buffer(0)}
        self._group_lists: dict[int, Buffer] = {}
        self._uses: Counter[tuple[str, int]] = Counter()

    def add_member(self, action: str, params: Sequence[int] = ()) -> int:
        self._put_member(self._handles[MEMBER].peek(), action, params)
        return self._handles[MEMBER].take()

    def modify_member(self, handle: int, action: str, params: Sequence[int] = ()) -> None:
        self.check(MEMBER, handle)
        self._put_member(handle, action, params)

    def delete_member(self, handle: int) -> None:
        self._retire(MEMBER, handle)
        del self.members[handle]

    def add_group(self, members: Sequence[int] = ()) -> int:
        if not self._profile.selector:
            raise EntryError(f"{self._profile.name} has no selector, so no groups")
        self._put_group(self._handles[GROUP].peek(), members)
        return self._handles[GROUP].take()

    def set_group(self, handle: int, members: Sequence[int]) -> None:
        """The hash picks a position in the list, so repeats are weights. An empty group runs no action."""
        self.check(GROUP, handle)
        self._put_group(handle, members)

    def delete_group(self, handle: int) -> None:
        self._retire(GROUP, handle)
        self._uses.subtract((MEMBER, member) for member in self.groups.pop(handle))
        del self._group_lists[handle]

    def check(self, kind: str, handle: int) -> None:
        if handle not in (self.members if kind == MEMBER else self.groups):
            raise UnknownHandleError(f"{self._profile.name} has no {kind[1:]} {handle}")

    def count_use(self, call: Call | None, change: int) -> None:
        """For tables: what an entry refers to cannot be deleted."""
        if call and call.action in (MEMBER, GROUP):
            self._uses[call.action, call.params[0]] += change

    def _retire(self, kind: str, handle: int) -> None:
        self.check(kind, handle)
        if self._uses[kind, handle]:
            raise InUseError(f"{kind[1:]} {handle} of {self._profile.name} is in use")
        self._handles[kind].give(handle)

    def _put_member(self, handle: int, action: str, params: Sequence[int]) -> None:
        self._write("members", handle, self._profile.calls.pack(action, params))
        self.members[handle] = Call(action, tuple(params))

    def _put_group(self, handle: int, members: Sequence[int]) -> None:
        for member in members:
            self.check(MEMBER, member)
        self._uses.subtract((MEMBER, member) for member in self.groups.get(handle, ()))
        self._uses.update((MEMBER, member) for member in members)
        self.groups[handle] = tuple(members)
        self._group_lists[handle] = Buffer.of_words([len(members), *members])
        self._write("groups", handle, self._group_lists[handle].address.to_bytes(8, "little"))

    def _write(self, array: str, position: int, item: bytes) -> None:
        end = (position + 1) * len(item)
        buffer = self._arrays[array] = self._arrays[array].with_room(end)
        buffer.bytes[end - len(item) : end] = item
        self._record[array] = buffer.address
