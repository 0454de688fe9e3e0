"""The interface to the stored failures (`Store`), and the index that each store keeps (`Queue`).

There may be hundreds of thousands of failures, so the queue keeps only where each one is stored,
whether it is open, and which groups it is in. `Store.load` fetches the records themselves. It
passes them to a callback, because they may not fit in memory and because the Kafka store reads them
inside an event loop of its own.

When a group is listed, it gets a name of the form `KEY-COUNT-CHECK`. KEY is the start of the
group's key, and CHECK is a hash of every record that had joined the group by then, in order. So
the name later finds those same records, and none that arrived after the person looked. Nothing
has to be stored between the listing and the answer.
"""

import hashlib
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Protocol, TypeAlias

from ..router.private import mask_of
from ..schemas.errors import MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.pointer import starred
from ..schemas.json.values import MISSING, Json, dumps_checked, parse_trusted, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.private.mask import Mask
from ..schemas.review import AuditEntry, Dismissal
from ..schemas.submission import Submission
from ..streams.files import Damaged
from .grouping import group_keys, path_names, questioned_document
from .resubmit import Decision, fingerprint, kept_answer

_GROUP_NAME = re.compile(r"([0-9a-f]{6})-([0-9]{1,12})-([0-9a-f]{10})")
_LONGEST_QUOTE = 200
_HASH_PREFIX, _HASH_BYTES = "sha256:", 32
_BY_ARRIVAL = attrgetter("place")


class NotOpen(MicropatchError):
    """The record or group that a person chose does not exist, or has been closed meanwhile."""


@dataclass(slots=True)
class Member:
    """One stored failure. `key` is the fingerprint of its input.

    `place` tells the store where the record is, and sorts in the order of arrival. `quote` is a
    JSON object with the record's error message and question, which are shown when its group is
    listed.
    """

    key: str
    id: str
    place: int
    quote: bytes = field(default=b"{}", compare=False)


@dataclass(slots=True)
class Group:
    """Failures that look alike. `members` has all that ever joined, including the closed ones.

    `facts` is a JSON object with what they have in common: `type`, `reason`, `code` and `path`. It
    stays serialized because there can be as many groups as failures. `last_quote` caches the newest
    member's `quote`, and `last_wording` is a hash of the message and question in it.
    """

    key: bytes
    type: str | None
    reason: Reason | None
    members: list[Member]
    facts: bytes
    last_wording: int | None = None
    last_quote: bytes = b""


@dataclass(frozen=True, slots=True)
class Listing:
    """A group of failures as it was shown to a person.

    `count` is how many were open then, and `members` are those that are still open now.
    """

    name: str
    group: Group
    count: int
    members: Sequence[Member]

    @property
    def description(self) -> bytes:
        """One JSON object with the group's shared fields and its first open failure's message."""
        return b"%s,%s" % (self.group.facts[:-1], self.members[0].quote[1:])

    @property
    def about(self) -> dict[str, Json]:
        return dict(parse_trusted(self.description))


@dataclass(frozen=True, slots=True)
class Scope:
    """The types and reasons that a person asked to see. An empty filter matches everything."""

    types: Sequence[str] = ()
    reasons: Sequence[str] = ()

    def has_type(self, type: str | None) -> bool:
        return not self.types or type in self.types

    def has_reason(self, reason: Reason | None) -> bool:
        return not self.reasons or reason in self.reasons


@dataclass(frozen=True, slots=True)
class Subset:
    """The only failures that a command needs in its queue: those for which `wants` is true.

    `ids` and `since` are extra filters that let a store skip records without parsing them.
    """

    wants: Callable[[Outcome], bool]
    ids: Sequence[str] = ()
    since: datetime | None = None


class Chains:
    """Links each failure to its resubmission, to tell which failures are closed.

    A chain is an input followed by all its resubmissions. Every key is a fingerprint, and outcomes
    may be added in any order. `taken` holds the failures that were resubmitted or dismissed.
    """

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._parents: dict[str, str] = {}
        self._children: dict[str, str] = {}
        # Nearly all outcomes are accepted, so their fingerprints are packed to save memory.
        self._accepted = bytearray()

    def add(self, key: str, outcome: Outcome) -> None:
        """`key` is the fingerprint of the outcome's input."""
        if link := outcome.input.resubmission:
            self._parents[key], self._children[link.of] = link.of, key
            self.taken.add(link.of)
        if outcome.accepted:
            self._accepted += bytes.fromhex(key.removeprefix(_HASH_PREFIX))

    def closed(self, failures: Container[str]) -> set[str]:
        """A set of closed fingerprints, which includes every one of `failures` that is closed."""
        parents = self._parents
        # The same input may have been run through `repair` again and accepted. That closes the
        # input's failure, and those of all its resubmissions.
        accepted = {
            self.first(key)
            for key in self._accepted_keys()
            if key in failures or key in parents or key in self.taken
        }
        return self.taken | accepted | {key for key in parents if self.first(key) in accepted}

    def first(self, key: str) -> str:
        """Follow resubmissions back from `key`, and return the earliest known fingerprint."""
        while key in self._parents:  # no cycles: each fingerprint hashes its parent's
            key = self._parents[key]
        return key

    def whole(self, key: str) -> list[str]:
        """The fingerprints of an input and all its resubmissions, in order, given any of them."""
        chain = [self.first(key)]
        while chain[-1] in self._children:
            chain.append(self._children[chain[-1]])
        return chain

    def _accepted_keys(self) -> Iterator[str]:
        for at in range(0, len(self._accepted), _HASH_BYTES):
            yield _HASH_PREFIX + self._accepted[at : at + _HASH_BYTES].hex()


class Queue:
    """An in-memory index of the stored failures, their groups, and which are still open.

    A store calls `add` for each outcome and `close` for each dismissal. `failures` is keyed by
    fingerprint. If one input was stored twice, the later record counts.
    """

    def __init__(self, subset: Subset | None = None) -> None:
        self.failures: dict[str, Member] = {}
        self.groups: dict[bytes, Group] = {}
        self._subset = subset
        self._chains = Chains()
        self._facts: dict[bytes, bytes] = {}  # so that groups with equal facts share one object
        self._closed: set[str] | None = None  # a cache, which every change resets

    def add(self, outcome: Outcome, place: int) -> None:
        subset = self._subset
        if subset and subset.ids and outcome.id not in subset.ids:
            return
        key, self._closed = fingerprint(outcome.input), None
        self._chains.add(key, outcome)
        if outcome.accepted or (subset and not subset.wants(outcome)):
            return
        document = questioned_document(outcome)
        for group_key, issues in group_keys(outcome, document).items():
            issue = issues[0] if issues else None
            if (group := self.groups.get(group_key)) is None:
                facts = _facts(outcome, issue)
                facts = self._facts.setdefault(facts, facts)
                group = Group(group_key, outcome.type, outcome.reason, [], facts)
                self.groups[group_key] = group
            # Failures in one group usually have the same message, so reuse its JSON if we can.
            wording = hash((issue.message, issue.question) if issue else outcome.detail)
            if wording != group.last_wording or outcome.private:
                group.last_wording, group.last_quote = wording, _quote(outcome, issue, document)
            self.failures[key] = Member(key, outcome.id, place, group.last_quote)
            group.members.append(self.failures[key])

    def close(self, key: str) -> None:
        self._chains.taken.add(key)
        self._closed = None

    def still_open(self, members: Sequence[Member]) -> list[Member]:
        if self._closed is None:
            self._closed = self._chains.closed(self.failures)
        closed, latest = self._closed, self.failures
        return [each for each in members if each.key not in closed and latest.get(each.key) == each]

    def open_members(self, group: Group) -> list[Member]:
        """The group's open members as they are now, in the order of arrival."""
        group.members.sort(key=_BY_ARRIVAL)
        return self.still_open(group.members)

    def history(self, key: str) -> list[Member]:
        """Every stored failure of the same input as the failure `key`, the oldest first."""
        return [self.failures[each] for each in self._chains.whole(key) if each in self.failures]

    def listings(self) -> Iterator[Listing]:
        """The groups that have an open member, the largest first."""
        found = []
        for group in self.groups.values():
            if members := self.open_members(group):
                found.append((group, members))
        for group, members in sorted(found, key=lambda each: -len(each[1])):
            check = _start_check(group, len(members))
            check.update("".join([member.key for member in group.members]).encode())
            name = f"{group.key[:3].hex()}-{len(members)}-{check.hexdigest()}"
            yield Listing(name, group, len(members), members)

    def listing(self, name: str) -> Listing:
        """Find the group that was listed under this name. Raises NotOpen if all of it is closed."""
        parts = _GROUP_NAME.fullmatch(name)
        start = bytes.fromhex(parts[1]) if parts else None
        possible = [group for key, group in self.groups.items() if key[:3] == start]
        if not parts or not possible:
            raise NotOpen(f"there is no group {show(name)}")
        for group in possible:
            group.members.sort(key=_BY_ARRIVAL)
            check = _start_check(group, int(parts[2]))
            for size, member in enumerate(group.members, 1):
                check.update(member.key.encode())
                if check.hexdigest() != parts[3]:
                    continue
                if members := self.still_open(group.members[:size]):
                    return Listing(name, group, int(parts[2]), members)
                raise NotOpen(f"the group {name} is stale: it has already been answered or closed")
        raise NotOpen(f"the group {name} is stale or mistyped: those are not its records")


def _start_check(group: Group, count: int) -> "hashlib.blake2b":
    return hashlib.blake2b(b"%s%d " % (group.key, count), digest_size=5)


def _facts(failed: Outcome, issue: Issue | None) -> bytes:
    names = path_names(issue) if issue and failed.reason is Reason.NEEDS_CLARIFICATION else ()
    facts: dict[str, Json] = {
        "type": failed.type,
        "reason": str(failed.reason),
        "code": issue and issue.code,
        "path": names[0] if len(names) == 1 else issue and starred(issue.path),
    }
    if issue and names:
        facts["candidates"] = issue.candidates
        if len(names) > 1:
            facts["paths"] = names
    return dumps_checked(facts)


def _quote(failed: Outcome, issue: Issue | None, document: Json) -> bytes:
    quote: dict[str, Json] = {"message": _cut(issue.message if issue else failed.detail or "")}
    if issue and failed.reason is Reason.NEEDS_CLARIFICATION:
        quote["question"], quote["found"] = _cut(issue.question or issue.message), {}
        mask = mask_of(failed) if failed.private else Mask((), document)
        for name, path in zip(path_names(issue), issue.causes, strict=True):
            if (value := mask.at(path)) is not MISSING:
                text = value if isinstance(value, str) else dumps_checked(value).decode()
                quote["found"][name] = value if len(text) <= _LONGEST_QUOTE else _cut(text)
    # Copy the bytes, because orjson allocates a spare kilobyte with each result.
    return bytes(memoryview(dumps_checked(quote)))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."


Take: TypeAlias = Callable[[Outcome], None]
Warn: TypeAlias = Callable[[object], None]


@dataclass(slots=True)
class Settled:
    """Counts of what happened to the failures that a person chose."""

    accepted: int = 0
    saved: int = 0
    """The answer was applied, but the contract has another fault, so it is open again."""
    failed: int = 0
    dismissed: int = 0
    pending: int = 0
    """Sent to a Kafka worker, whose verdict had not come when we stopped waiting."""
    late: int = 0
    """Someone else had closed the failure first."""
    left_out: int = 0
    """The failure could not be sent, and the store has printed a warning that says why."""

    def count(self, verdict: Outcome) -> None:
        if verdict.accepted:
            self.accepted += 1
        elif kept_answer(verdict):
            self.saved += 1
        else:
            self.failed += 1

    @property
    def resubmitted(self) -> int:
        return self.accepted + self.saved + self.failed + self.pending


class Store(Protocol):
    """A file of outcomes, or the Kafka topics. It is not safe for concurrent calls.

    `name` is the file or topic, for messages. `damaged` lists the records that could not be read.
    Any method raises VersionError if it meets a record that a newer release wrote.

    `resubmit` and `dismiss` must first lock out other writers, and then check again which failures
    are open. That is what keeps two people from closing the same failure.
    """

    name: str
    damaged: list[Damaged]

    def queue(self) -> Queue:
        """Read whatever has been stored since the last call, and return the updated queue."""

    def load(self, members: Sequence[Member], take: Take) -> None:
        """Call `take` with each member's record, in any order. Expired records are skipped."""

    def decision(self, failed: Outcome) -> Decision | None:
        """Say how a failure was closed, as far as the last call of `queue` has seen."""

    def resubmit(
        self,
        members: Sequence[Member],
        build: Callable[[Outcome], Submission],
        on_verdict: Take,
        on_sent: Take | None = None,
    ) -> Settled:
        """Resubmit each failure in `members`. `build` makes the new submission from its outcome.

        `on_verdict` gets each new outcome once it is stored. The Kafka store also calls `on_sent`
        with each failure whose resubmission it has committed.
        """

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled: ...

    def dismissals(self, take: Callable[[Dismissal], None]) -> None: ...

    def accepted(self, take: Take) -> None:
        """Call `take` with every accepted outcome that has repairs, and perhaps with others."""

    def audit_entries(self, take: Callable[[AuditEntry], None]) -> None:
        """Call `take` with every stored draw and mark, the oldest first."""

    def add_audit_entries(self, entries: Sequence[AuditEntry]) -> None: ...


def load_in_order(store: Store, members: Sequence[Member]) -> list[tuple[Member, Outcome]]:
    """Load each failure's outcome, in the order of `members`. Expired records are left out."""
    found: dict[str, Outcome] = {}
    store.load(members, lambda failed: found.update({fingerprint(failed.input): failed}))
    return [(member, found[member.key]) for member in members if member.key in found]
