"""The failures that are still open, in groups. It keeps where each record is, not the record.

A group's name is `LIKENESS-COUNT-CHECK`. The check covers every record that had joined the group
when it was listed, in order. So the name finds those same records again, and none that came
later, with nothing stored in between.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ..router.private import mask_of
from ..schemas.errors import MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.pointer import starred
from ..schemas.json.values import MISSING, Json, dumps_checked, parse_trusted, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.private.mask import Mask
from .chains import Chains
from .grouping import glance, likenesses, names
from .resubmit import fingerprint

_NAME = re.compile(r"([0-9a-f]{6})-([0-9]{1,12})-([0-9a-f]{10})")
_LONGEST = 200
"""Of a value or a message that is kept to describe a group."""


class NotOpen(MicropatchError):
    """What a person chose is not in the queue as they saw it."""


@dataclass(slots=True)
class Member:
    """`key` is the fingerprint. `place` is the store's, and sorts in the order of arrival."""

    key: str
    id: str
    place: int


@dataclass(slots=True)
class Group:
    """`members` are all that ever joined. The description is JSON, since there may be many."""

    key: bytes
    type: str | None
    reason: Reason | None
    members: list[Member]
    _shared: bytes
    _own: bytes

    def describe(self) -> bytes:
        """An object with `type`, `reason`, `code`, `path`, and more of its first member."""
        return b"%s,%s" % (self._shared[:-1], self._own[1:])


@dataclass(frozen=True, slots=True)
class Shown:
    """A group as it was listed: `count` were open then, and `members` still are."""

    name: str
    group: Group
    count: int
    members: Sequence[Member]

    @property
    def about(self) -> dict[str, Json]:
        return dict(parse_trusted(self.group.describe()))


class Queue:
    def __init__(self) -> None:
        self._chains = Chains()
        self._latest: dict[str, Member] = {}
        self._groups: dict[bytes, Group] = {}
        self._descriptions: dict[bytes, bytes] = {}
        self._over: set[str] | None = None

    def add(self, outcome: Outcome, place: int) -> None:
        key, self._over = fingerprint(outcome.input), None
        self._chains.add(key, outcome)
        if outcome.accepted:
            return
        member = self._latest[key] = Member(key, outcome.id, place)
        document = glance(outcome)
        for likeness, issues in likenesses(outcome, document).items():
            if group := self._groups.get(likeness):
                group.members.append(member)
                continue
            shared, own = _description(outcome, issues[0] if issues else None, document)
            shared = self._descriptions.setdefault(shared, shared)
            group = Group(likeness, outcome.type, outcome.reason, [member], shared, own)
            self._groups[likeness] = group

    def close(self, key: str) -> None:
        self._chains.taken.add(key)
        self._over = None

    def still_open(self, members: Sequence[Member]) -> list[Member]:
        """An input that failed twice in the same way counts once, with its last record."""
        if self._over is None:
            self._over = self._chains.over(self._latest)
        over, latest = self._over, self._latest
        return [each for each in members if each.key not in over and latest.get(each.key) == each]

    def with_id(self, id: str) -> list[Member]:
        return [member for member in self._latest.values() if member.id == id]

    def first(self, member: Member) -> str:
        """The same for all the records that stem from one input."""
        return self._chains.first(member.key)

    def groups(self) -> Iterator[Shown]:
        """Those with an open member, the largest first."""
        found = []
        for group in self._groups.values():
            group.members.sort(key=_PLACE)
            if members := self.still_open(group.members):
                found.append((group, members))
        for group, members in sorted(found, key=lambda each: -len(each[1])):
            check = _check(group, len(members))
            check.update("".join([member.key for member in group.members]).encode())
            name = f"{group.key[:3].hex()}-{len(members)}-{check.hexdigest()}"
            yield Shown(name, group, len(members), members)

    def shown(self, name: str) -> Shown:
        """The group that was listed under this name. Raises NotOpen unless some of it is open."""
        parts = _NAME.fullmatch(name)
        start = bytes.fromhex(parts[1]) if parts else None
        alike = [group for key, group in self._groups.items() if key[:3] == start]
        if not parts or not alike:
            raise NotOpen(f"there is no group {show(name)}")
        for group in alike:
            group.members.sort(key=_PLACE)
            check = _check(group, int(parts[2]))
            for size, member in enumerate(group.members, 1):
                check.update(member.key.encode())
                if check.hexdigest() != parts[3]:
                    continue
                if members := self.still_open(group.members[:size]):
                    return Shown(name, group, int(parts[2]), members)
                raise NotOpen(f"the group {name} is stale: it has already been answered or closed")
        raise NotOpen(f"the group {name} is stale or mistyped: those are not its records")


_PLACE = attrgetter("place")


def _check(group: Group, count: int) -> "hashlib.blake2b":
    return hashlib.blake2b(b"%s%d " % (group.key, count), digest_size=5)


def _description(failed: Outcome, issue: Issue | None, document: Json) -> tuple[bytes, bytes]:
    """What many groups have in common, and the rest."""
    paths = names(issue) if issue and failed.reason is Reason.NEEDS_CLARIFICATION else ()
    shared: dict[str, Json] = {
        "type": failed.type,
        "reason": str(failed.reason),
        "code": issue and issue.code,
        "path": paths[0] if len(paths) == 1 else issue and starred(issue.path),
    }
    own: dict[str, Json] = {"message": _cut(issue.message if issue else failed.detail or "")}
    if issue and paths:
        shared["candidates"] = issue.candidates
        if len(paths) > 1:
            shared["paths"] = paths
        own["question"], own["found"] = _cut(issue.question or issue.message), {}
        mask = mask_of(failed) if failed.private else Mask((), document)
        for name, path in zip(paths, issue.causes, strict=True):
            if (value := mask.at(path)) is not MISSING:
                own["found"][name] = _brief(value)
    # A copy, since orjson leaves each result a kilobyte to grow in.
    return dumps_checked(shared), bytes(memoryview(dumps_checked(own)))


def _brief(value: Json) -> Json:
    text = value if isinstance(value, str) else dumps_checked(value).decode()
    return value if len(text) <= _LONGEST else _cut(text)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
