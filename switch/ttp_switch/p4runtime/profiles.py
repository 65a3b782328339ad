"""Action profiles and selectors: members, groups, one-shot groups and watch ports.

BMv2 makes a copy of a member for each unit of its weight, gives each copy the lowest free number, and
lets a hash choose among a group's copies in the order of those numbers. The same numbers are kept here,
as `ranks`, so that the same flow gets the same member.
"""

import contextlib
import heapq
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ttp_p4runtime import p4i, p4r
from ttp_switch.p4runtime.entries import (
    Call,
    GroupId,
    MemberId,
    OneShot,
    Share,
    TableInfo,
    decode_call,
    decode_share,
)
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, find, invalid, select
from ttp_switch.tables import GROUP, MEMBER

MAX_GROUP_WEIGHT = 4096


@dataclass(eq=False)
class _Member:
    call: Call
    handle: int
    id: int = 0
    ranks: list[int] = field(default_factory=list)
    weights: dict["_Group", int] = field(default_factory=dict)


@dataclass(eq=False)
class _Group:
    handle: int
    id: int = 0
    max_size: int = 0
    shares: dict[_Member, Share] = field(default_factory=dict)


class Binding(NamedTuple):
    """What a table entry points to. A one-shot group belongs to its entry."""

    kind: str
    handle: int
    own_group: _Group | None = None


class Profile:
    def __init__(
        self, info: p4i.ActionProfile, tables: Iterable[TableInfo], target: Any, down_ports: Set[int]
    ) -> None:
        self._info, self._name = info, info.preamble.name
        self._actions = {
            n: a for t in tables if t.profile_id == info.preamble.id for n, a in t.actions.items()
        }
        self._target = target
        self._down_ports = down_ports
        self._members: dict[int, _Member] = {}
        self._groups: dict[int, _Group] = {}
        self._one_shots: set[_Group] = set()
        self._free_ranks: list[int] = []
        self._rank_count = 0

    def write_member(self, change: int, message: p4r.ActionProfileMember) -> None:
        self._check_numbered_write(change, message.member_id, self._members, "member")
        if change == p4r.Update.DELETE:
            member = self._members[message.member_id]
            if member.weights:
                raise P4RuntimeError(Code.FAILED_PRECONDITION, f"member {member.id} is in a group")
            self._delete_member(member)
            del self._members[member.id]
            return
        call = decode_call(message.action, self._actions, self._name)
        if change == p4r.Update.INSERT:
            self._members[message.member_id] = self._add_member(call, message.member_id)
        else:
            member = self._members[message.member_id]
            self._target.modify_member(member.handle, call.action.name, call.params)
            member.call = call

    def write_group(self, change: int, message: p4r.ActionProfileGroup) -> None:
        self._check_selector()
        self._check_numbered_write(change, message.group_id, self._groups, "group")
        if change == p4r.Update.DELETE:
            self._delete_group(self._groups[message.group_id])
            del self._groups[message.group_id]
            return
        shares = {
            find(self._members, m.member_id, "member", Code.NOT_FOUND): decode_share(m)
            for m in message.members
        }
        if len(shares) < len(message.members):
            raise invalid("a group lists each member once; give it a weight instead")
        group = self._groups.get(message.group_id)
        # BMv2 takes 0 for "as before" and for "the program's limit", and clients rely on it.
        if group and message.max_size not in (0, group.max_size):
            raise invalid("a group's max_size cannot change")
        if message.max_size < 0 or message.max_size > self._info.max_group_size > 0:
            raise invalid(f"max_size {message.max_size} is negative, or above the program's limit")
        self._check_size(list(shares.values()), group.max_size if group else message.max_size)
        if not group:
            group = _Group(self._target.add_group(), message.group_id, message.max_size)
            self._groups[group.id] = group
        self._set_shares(group, shares)

    def read_members(self, member_id: int) -> Iterator[p4r.Entity]:
        for member in select(self._members, member_id, "member", Code.NOT_FOUND):
            answer = p4r.ActionProfileMember(action_profile_id=self._info.preamble.id, member_id=member.id)
            member.call.encode(answer.action)
            yield p4r.Entity(action_profile_member=answer)

    def read_groups(self, group_id: int) -> Iterator[p4r.Entity]:
        for group in select(self._groups, group_id, "group", Code.NOT_FOUND):
            answer = p4r.ActionProfileGroup(
                action_profile_id=self._info.preamble.id, group_id=group.id, max_size=group.max_size
            )
            for member, share in group.shares.items():
                share.encode(answer.members.add(member_id=member.id))
            yield p4r.Entity(action_profile_group=answer)

    @contextlib.contextmanager
    def bound(self, choice: MemberId | GroupId | OneShot) -> Iterator[Binding]:
        """For a table entry that is about to be written. If that fails, so is this undone."""
        if isinstance(choice, MemberId):
            binding = Binding(MEMBER, find(self._members, choice.id, "member", Code.NOT_FOUND).handle)
        elif isinstance(choice, GroupId):
            self._check_selector()
            binding = Binding(GROUP, find(self._groups, choice.id, "group", Code.NOT_FOUND).handle)
        else:
            group = self._add_one_shot(choice)
            binding = Binding(GROUP, group.handle, group)
        try:
            yield binding
        except ValueError:
            self.unbind(binding)
            raise

    def unbind(self, binding: Binding) -> None:
        if group := binding.own_group:
            members = list(group.shares)
            self._delete_group(group)
            self._one_shots.remove(group)
            for member in members:
                self._delete_member(member)

    def port_changed(self, port: int) -> None:
        for group in (*self._groups.values(), *self._one_shots):
            if any(share.watch_port == port for share in group.shares.values()):
                self._install(group)

    def _add_one_shot(self, choice: OneShot) -> _Group:
        self._check_selector()
        self._check_style(one_shot=True)
        self._check_size([share for _, share in choice.members], 0)
        group = _Group(self._target.add_group())
        shares = {}
        try:
            for call, share in choice.members:
                member = self._add_member(call, copies=share.weight)
                shares[member] = share
        except ValueError:
            self._target.delete_group(group.handle)
            for member in shares:
                self._delete_member(member)
            raise
        self._set_shares(group, shares)
        self._one_shots.add(group)
        return group

    def _add_member(self, call: Call, member_id: int = 0, copies: int = 1) -> _Member:
        member = _Member(call, self._target.add_member(call.action.name, call.params), member_id)
        self._keep_ranks(member, copies)
        return member

    def _delete_member(self, member: _Member) -> None:
        self._target.delete_member(member.handle)
        self._keep_ranks(member, 0)

    def _delete_group(self, group: _Group) -> None:
        self._target.delete_group(group.handle)
        for member in group.shares:
            del member.weights[group]
            self._drop_spare_ranks(member)

    def _set_shares(self, group: _Group, shares: dict[_Member, Share]) -> None:
        former, group.shares = group.shares, shares
        for member in former:
            del member.weights[group]
        for member in sorted(shares, key=lambda member: member.id):
            member.weights[group] = shares[member].weight
            self._keep_ranks(member, max(len(member.ranks), shares[member].weight))
        for member in former:
            self._drop_spare_ranks(member)
        self._install(group)

    def _install(self, group: _Group) -> None:
        copies = sorted(
            (rank, member.handle)
            for member, share in group.shares.items()
            if share.watch_port not in self._down_ports
            for rank in member.ranks[: share.weight]
        )
        self._target.set_group(group.handle, [handle for _, handle in copies])

    def _drop_spare_ranks(self, member: _Member) -> None:
        self._keep_ranks(member, max(member.weights.values(), default=1))

    def _keep_ranks(self, member: _Member, count: int) -> None:
        while len(member.ranks) > count:
            heapq.heappush(self._free_ranks, member.ranks.pop())
        while len(member.ranks) < count:
            if not self._free_ranks:
                self._free_ranks.append(self._rank_count)
                self._rank_count += 1
            member.ranks.append(heapq.heappop(self._free_ranks))

    def _check_numbered_write(self, change: int, number: int, known: dict[int, Any], what: str) -> None:
        self._check_style(one_shot=False)
        if change != p4r.Update.INSERT:
            find(known, number, what, Code.NOT_FOUND)
        elif not number:
            raise invalid(f"a {what}'s id cannot be 0")
        elif number in known:
            raise P4RuntimeError(Code.ALREADY_EXISTS, f"{self._name} has {what} {number} already")

    def _check_selector(self) -> None:
        if not self._info.with_selector:
            raise invalid(f"{self._name} is not a selector, so it has no groups")

    def _check_style(self, one_shot: bool) -> None:
        if (self._members or self._groups) if one_shot else self._one_shots:
            raise invalid(f"{self._name} cannot hold both one-shot groups and numbered members")

    def _check_size(self, shares: list[Share], max_size: int) -> None:
        weight = sum(share.weight for share in shares)
        size = len(shares) if self._info.HasField("sum_of_members") else weight
        limit = max_size or self._info.max_group_size or MAX_GROUP_WEIGHT
        if size > limit or weight > MAX_GROUP_WEIGHT:
            raise P4RuntimeError(
                Code.RESOURCE_EXHAUSTED, f"the group is larger than {min(limit, MAX_GROUP_WEIGHT)}"
            )
        if any(share.weight > self._info.sum_of_members.max_member_weight > 0 for share in shares):
            raise invalid("a member's weight is above the program's max_member_weight")
