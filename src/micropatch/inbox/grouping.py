"""What makes two failures the same piece of work for a person.

Questions are alike in their type, path pattern, faulty value and candidates. Other failures are
alike in their type, their reason, and the code and path pattern of their first issue.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..router.escalation.questions import questions
from ..router.receipts.history import last_document
from ..schemas.issue import Issue
from ..schemas.json.pointer import covered, get, starred
from ..schemas.json.values import MISSING, Json, canonical, parse_again
from ..schemas.outcome import Outcome, Reason
from ..schemas.private.mask import real_path


@dataclass(frozen=True, slots=True)
class Asked:
    """One value that a person gives, and every path of one record that it goes to."""

    issue: Issue
    paths: Sequence[str]


def names(issue: Issue) -> tuple[str, ...]:
    """What a whole group calls the issue's causes: their patterns, if those tell them apart."""
    return _names(tuple(issue.causes))


@lru_cache(maxsize=256)
def _names(causes: tuple[str, ...]) -> tuple[str, ...]:
    patterns = tuple(map(starred, causes))
    return patterns if len(patterns) == len(set(patterns)) else causes


def glance(failed: Outcome) -> Json:
    """The contract that the questions are about, for comparing; MISSING for any other failure."""
    if failed.reason is not Reason.NEEDS_CLARIFICATION:
        return MISSING
    if failed.repairs:
        return last_document(failed)
    try:
        return parse_again(failed.input.raw or b"")  # only what was readable has questions
    except ValueError:
        return last_document(failed)


def likenesses(failed: Outcome, document: Json) -> dict[bytes, list[Issue]]:
    """The key of each group that a record is in, with the issues that put it there.

    `document` is what `glance` gave. Only a record with different questions is in several.
    """
    asked = questions(failed.issues) if failed.reason is Reason.NEEDS_CLARIFICATION else ()
    if not asked:
        first = list(failed.issues[:1])
        place = (first[0].code, starred(first[0].path)) if first else ()
        return {_key(failed.type, str(failed.reason), *place): first}
    keys: dict[bytes, list[Issue]] = {}
    for issue in asked:
        # A value that cannot be seen is like no other.
        paths = (real_path(path, document) for path in issue.causes)
        is_unseen = document is MISSING or any(covered(failed.private, path) for path in paths)
        found = (failed.id, failed.input.raw) if is_unseen else faulty(issue, document)
        key = _key(failed.type, names(issue), found, sorted(map(_spelled, issue.candidates)))
        keys.setdefault(key, []).append(issue)
    return keys


def faulty(issue: Issue, document: Json) -> tuple[str, ...]:
    """The values at the issue's causes, in a form that is the same only for the same values."""
    return tuple([_spelled(get(document, real_path(path, document))) for path in issue.causes])


def asked_by(issues: Sequence[Issue]) -> dict[str, Asked]:
    """By name, what the like issues of one record ask."""
    return {
        name: Asked(issues[0], list(dict.fromkeys(issue.causes[at] for issue in issues)))
        for at, name in enumerate(names(issues[0]) if issues else ())
    }


def _spelled(value: Json) -> str:
    if isinstance(value, str):
        return '"' + value
    return "" if value is MISSING else canonical(value)


def _key(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()
