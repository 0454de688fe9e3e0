"""Which failures are listed together, and which of those may share one answer.

These are two separate questions. A group only says that failures look alike:

- questions are alike if they have the same type, path pattern, faulty value and candidates;
- other failures are alike if they have the same type and reason, and their first issues have the
  same code and path pattern.

Failures that look alike can still need different answers. Fifteen trips may all have `nights: 0`,
and each request asks for another length of stay. `sharing` decides how far one answer may go.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from ..router.history import last_document
from ..router.triage import questions
from ..schemas.issue import UNRESOLVED, Issue
from ..schemas.json.pointer import covered, get, starred
from ..schemas.json.values import MISSING, Json, canonical, parse_again
from ..schemas.outcome import Outcome, Reason
from ..schemas.private.mask import real_path
from .resubmit import fingerprint

_WRONG_NAME = (*UNRESOLVED, "enum")
"""The codes of issues whose faulty value is meant to name one of a fixed set of things."""


def group_keys(failed: Outcome, document: Json) -> dict[bytes, list[Issue]]:
    """Map the key of each group that a failure belongs to, to the issues that put it there.

    `document` is the parsed contract, needed only if the failure asks a question. A failure is in
    several groups only if it asks several different questions.
    """
    asked = questions(failed.issues) if failed.reason is Reason.NEEDS_CLARIFICATION else ()
    if not asked:
        first = list(failed.issues[:1])
        place = (first[0].code, starred(first[0].path)) if first else ()
        return {_hash(failed.type, str(failed.reason), *place): first}
    keys: dict[bytes, list[Issue]] = {}
    for issue in asked:
        values = _faulty_values(failed, issue, document)
        # If the faulty values are private or unreadable, the question gets a group of its own.
        found = (failed.id, failed.input.raw) if values is None else tuple(map(_spelling, values))
        key = _hash(failed.type, path_names(issue), found, sorted(map(_spelling, issue.candidates)))
        keys.setdefault(key, []).append(issue)
    return keys


def issues_in_group(group_key: bytes, failed: Outcome) -> list[Issue]:
    """Those of a failure's issues that put it in the group with this key."""
    return group_keys(failed, questioned_document(failed)).get(group_key, [])


def questioned_document(failed: Outcome) -> Json:
    """Parse the contract of a `needs_clarification` failure. For other failures, return MISSING.

    This runs for every stored failure, so it uses the fast parser where there are no repairs.
    """
    if failed.reason is not Reason.NEEDS_CLARIFICATION:
        return MISSING
    if failed.repairs:
        return last_document(failed)
    try:
        return parse_again(failed.input.raw or b"")
    except ValueError:
        return last_document(failed)


def path_names(issue: Issue) -> tuple[str, ...]:
    """The names by which a whole group refers to an issue's paths, such as `/lines/*/unit`.

    If two of the paths have the same pattern, the exact paths are used instead.
    """
    return _path_names(tuple(issue.causes))


@lru_cache(maxsize=256)
def _path_names(causes: tuple[str, ...]) -> tuple[str, ...]:
    patterns = tuple(map(starred, causes))
    return patterns if len(patterns) == len(set(patterns)) else causes


class Sharing(Enum):
    """Whether some failures of one group may be given a single answer."""

    IDENTICAL = auto()
    """One answer fits all. The failures have the same request, context and contract."""
    SAME_WORD = auto()
    """A person must read the requests and pick the failures to answer. All have the same wrong
    name, such as "margin" or "kilo", but a name can mean different things in different requests.
    """
    NEVER = auto()
    """Each failure needs its own answer. Their faulty values differ or, like `nights: 0`, say
    nothing about the right value.
    """


@dataclass(frozen=True, slots=True)
class SharingFacts:
    """The facts about a failure that decide whether it may share an answer with others.

    `content` is a hash of the contract and its context. `word` is the faulty value, if that is a
    wrong name for an identity or for an enum's option. `repeats` says that the contract has the
    group's fault in several places, such as two order lines, which may need different values too.
    """

    content: bytes
    word: str | None
    repeats: bool

    @classmethod
    def of(cls, failed: Outcome, issues: Sequence[Issue]) -> "SharingFacts":
        """`issues` are those that put the failure in its group."""
        document = last_document(failed)
        contract = failed.input.raw if document is MISSING else canonical(document)
        word = None
        if issues and issues[0].code in _WRONG_NAME:
            match _faulty_values(failed, issues[0], document):
                case [str(text)] if any(map(str.isalnum, text)):  # "" and "?" name nothing
                    word = text
        # Equal contracts can come from different requests. So if the request is unknown, use the
        # input's fingerprint, which matches no other failure.
        context = failed.input.context
        origin = canonical(context) if context.get("request") else fingerprint(failed.input)
        return cls(_hash(contract, origin), word, len(issues) > 1)


def sharing(failures: Sequence[SharingFacts]) -> Sharing:
    repeats = any(each.repeats for each in failures)
    if len({each.content for each in failures}) <= 1 and not repeats:
        return Sharing.IDENTICAL
    words = {each.word for each in failures}
    return Sharing.SAME_WORD if len(words) == 1 and None not in words else Sharing.NEVER


def _faulty_values(failed: Outcome, issue: Issue, document: Json) -> list[Json] | None:
    """The values that an issue is about, or None if they are private or cannot be read."""
    paths = [real_path(path, document) for path in issue.causes]
    if document is MISSING or any(covered(failed.private, path) for path in paths):
        return None
    return [get(document, path) for path in paths]


def _spelling(value: Json) -> str:
    """A text that is equal for two values only if the values are equal."""
    if isinstance(value, str):
        return '"' + value
    return "" if value is MISSING else canonical(value)


def _hash(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()
