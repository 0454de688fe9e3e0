"""What a failure asks of a person, which values could answer it, and what the person typed.

A question is known by a name. For a single record that is the path of the value. For a group it
is the path's pattern, such as `/lines/*/unit`, because the members may have it at different
indexes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..display import plain
from ..router.history import last_document
from ..router.private import mask_of
from ..router.triage import open_to_answer
from ..schemas.contract_type import ContractType
from ..schemas.errors import MicropatchError
from ..schemas.issue import UNCONFIRMED, Issue
from ..schemas.json.pointer import covered, get, label, names, parent
from ..schemas.json.values import MISSING, Json, parse_exact, same
from ..schemas.outcome import Outcome, Reason
from ..schemas.private.mask import Mask, real_path
from ..schemas.references import Table
from .grouping import issues_in_group, path_names
from .resubmit import obstacle

_MOST_OPTIONS = 1000
_LISTED_OPTIONS = re.compile(r"expected one of (.+?), got ")
_NAMED_FORMAT = re.compile(r'expected the format "([a-z0-9-]+)"|a valid (datetime|date|time)\b')
_FORMS = {
    "date": "A date as YYYY-MM-DD, such as 2026-08-09",
    "date-time": "A date and time with its offset, such as 2026-08-09T14:30:00+02:00",
    "datetime": "A date and time, such as 2026-08-09T14:30:00+02:00",
    "time": "A time with its offset, such as 14:30:00+02:00",
    "duration": "A duration in ISO 8601, such as P3D or PT90M",
    "email": "An email address",
    "uri": "An address, such as https://example.com/page",
    "uuid": "A UUID, such as 123e4567-e89b-12d3-a456-426614174000",
    "integer": "A whole number, such as 12",
    "number": "A number, such as 12 or 0.5",
    "string": "Text",
    "array": 'A list in JSON, such as ["a", "b"]',
    "object": 'An object in JSON, such as {"a": 1}',
}
_ANY_FORM = '12 is read as a number, and "12" in quotes as text'


@dataclass(frozen=True, slots=True)
class Question:
    """One value that a person is asked for. The answer goes to each of `paths` in the contract."""

    failed: Outcome
    issue: Issue
    paths: Sequence[str]

    def present_value(self) -> Json:
        """The value that the contract has now, unmasked. Answering with it confirms it."""
        document = last_document(self.failed)
        value = get(document, real_path(self.paths[0], document))
        return None if value is MISSING else value


def questions_of(failed: Outcome, group_key: bytes | None = None) -> dict[str, Question]:
    """A failure's questions, keyed by path. With `group_key`, only that group's, by pattern."""
    if obstacle(failed) or not (issues := open_to_answer(failed)):
        return {}
    if group_key is None:
        return {path: Question(failed, issue, [path]) for issue in issues for path in issue.causes}
    issues = issues_in_group(group_key, failed)
    return {
        name: Question(failed, issues[0], list(dict.fromkeys(issue.causes[at] for issue in issues)))
        for at, name in enumerate(path_names(issues[0]) if issues else ())
    }


def why_unanswerable(failed: Outcome, contract_type: ContractType | None) -> str | None:
    """Explain in full sentences why no answer could get this contract accepted, or return None.

    If `contract_type` is None, a value is known to be locked only after the gate has refused a
    change to it.
    """
    if why := obstacle(failed):
        return f"It cannot be sent again, because {why}."
    if failed.reason is Reason.UNKNOWN_TYPE:
        return (
            "The gate did not know which contract type to check this against. If the type was "
            "only missing from the gate, add it and redrive this record."
        )
    if not (issues := open_to_answer(failed)):
        return (
            "The gate found no value that a person could correct. Once the cause is fixed, "
            "the command micropatch redrive sends it through the gate again."
        )
    remedy = "Have the contract written again, or change its type and redrive this record."
    for issue in issues:
        if issue.unknown_key:
            absent = [each.path for each in issues if each.code == "required"]
            meant = [path for path in absent if parent(path) == parent(issue.path)]
            guess = f" It may be a misspelling of {meant[0]}." if len(meant) == 1 else ""
            if failed.reason is not Reason.INVALID:  # the type lets a model try
                remedy = "A model may still repair it, if you redrive this record."
            return (
                f"The key {issue.path} is not allowed there.{guess} An answer can only set a "
                f"value, and cannot remove or rename a key. {remedy}"
            )
        locked = [path for path in issue.causes if _is_locked(path, failed, contract_type)]
        if len(locked) == len(issue.causes) and issue.code != UNCONFIRMED:
            return (
                f"The contract's type locks {label(locked[0])}, so nobody may change it, not even "
                f"a person. {remedy}"
            )
    return None


def _is_locked(path: str, failed: Outcome, contract_type: ContractType | None) -> bool:
    if contract_type:
        return covered(contract_type.spec.locked, path)
    faults = (fault for attempt in failed.attempts for fault in attempt.faults)
    return any(fault.key == ("locked", path) for fault in faults)


@dataclass(frozen=True, slots=True)
class AnswerField:
    """What a form should offer for one question. `found` is the present value, masked.

    `choices` are the values to pick from. `format` describes what may be typed instead, and is
    None if only a choice can work. `suggestions` are further names, for completing what is typed.
    `is_text` says that whatever is typed is a string, so that 01234 needs no quotes.
    """

    issue: Issue
    found: Json
    choices: Sequence[Json] = ()
    format: str | None = None
    suggestions: Sequence[Json] = ()
    is_text: bool = False

    @property
    def can_confirm(self) -> bool:
        """Whether the present value is valid, so that keeping it is an answer too."""
        return self.issue.code == UNCONFIRMED


def answer_fields(
    failed: Outcome, questions: Mapping[str, Question], contract_type: ContractType | None
) -> dict[str, AnswerField]:
    """A field for each question that an answer could settle, by the question's name."""
    mask, fields = mask_of(failed), {}
    for name, question in questions.items():
        issue, path = question.issue, question.paths[0]
        if not _is_locked(path, failed, contract_type):
            fields[name] = _field(issue, real_path(path, mask.document), mask, contract_type)
        elif issue.code == UNCONFIRMED:  # a locked value can still be confirmed as it stands
            fields[name] = AnswerField(issue, mask.at(path))
    return fields


def _field(issue: Issue, path: str, mask: Mask, contract_type: ContractType | None) -> AnswerField:
    """Build a form field from the contract type or, if that is None, from the issue's message."""
    options, form, identities = _listed_options(issue), _named_form(issue), []
    is_text = may_be_null = False
    if contract_type:
        index = contract_type.schema_index
        types = index.types(path, mask.document)
        options = _schema_options(index.choices(path, mask.document), types)
        form = _schema_form(index.at(path, mask.document), types)
        is_text, may_be_null = types - {"null"} == {"string"}, "null" in types
        if not mask.covers(path):  # at a private path, the known identities are private too
            identities = [
                each for each in _identities(contract_type, path) if mask.text(each) == each
            ]

    found = mask.at(path)
    # If the issue has several possible causes, we cannot tell which one its candidates are for.
    candidates = list(issue.candidates) if len(issue.causes) == 1 else []
    others = [each for each in options or identities if each not in candidates]
    choices, suggestions = (
        (candidates + others, []) if options or not candidates else (candidates, others)
    )
    if may_be_null and None not in choices:
        choices = [*choices, None]
    if issue.code == UNCONFIRMED:  # the form offers the present value separately
        choices = [each for each in choices if not same(each, found, loose_numbers=True)]
    hint = "The name of a known identity" if identities else _FORMS.get(form, _ANY_FORM)
    return AnswerField(issue, found, choices, None if options else hint, suggestions, is_text)


def _schema_options(listed: list[Json], types: frozenset[str]) -> list[Json]:
    """Every value that is valid at a path, or nothing if they are too many to list."""
    options = [True, False] if not listed and types - {"null"} == {"boolean"} else listed
    return options if len(options) <= _MOST_OPTIONS else []


def _schema_form(schema: Mapping[str, Json], types: frozenset[str]) -> str:
    """The key in `_FORMS` that describes a value's schema: its format, or else its only type."""
    for branch in (schema, *schema.get("anyOf", ())):
        if isinstance(branch, dict) and branch.get("format") in _FORMS:
            return str(branch["format"])
    kinds = types - {"null", "integer"} if "number" in types else types - {"null"}
    return next(iter(kinds)) if len(kinds) == 1 else ""


def _identities(contract_type: ContractType, path: str) -> Sequence[str]:
    """The identities that the type's table has for a path. A custom resolver has no list."""
    for pattern, resolver in contract_type.resolvers.items():
        if names(pattern, path) and isinstance(resolver, Table):
            return resolver.identities if len(resolver.identities) <= _MOST_OPTIONS else ()
    return ()


def _listed_options(issue: Issue) -> list[Json]:
    """An enum's options as the issue's message lists them, unless that list was cut short."""
    if issue.code != "enum" or not (listed := _LISTED_OPTIONS.match(issue.message)):
        return []
    try:
        options = list(parse_exact(f"[{listed[1]}]".encode()))
    except ValueError:  # as for `"a", "b" and 48 more`
        return []
    return [] if any(str(each).endswith("...") for each in options) else options


def _named_form(issue: Issue) -> str:
    named = _NAMED_FORMAT.search(issue.message)
    return named[1] or named[2] if named else ""


def read_arguments(
    typed: Sequence[str], questions: Mapping[str, Question], *, needs_path: bool = False
) -> dict[str, Json]:
    """Read command-line arguments of the form PATH=VALUE or VALUE, as a value for each question.

    A bare VALUE is accepted only where it cannot be meant for another question. Set `needs_path`
    if the record has had an answer before. Otherwise, running one command twice would give the
    first question's answer to the second question.
    """
    values: dict[str, Json] = {}
    for text in typed:
        matches = (name for name in questions if text.startswith(name + "="))
        if (name := max(matches, key=len, default=None)) is not None:
            text = text[len(name) + 1 :]
        elif text.startswith("/") and "=" in text:
            raise _unclear(f"{text.partition('=')[0]} was not asked for", questions)
        elif len(questions) > 1 or len(typed) > 1:
            raise _unclear("say what each value is for, as PATH=VALUE", questions)
        elif needs_path:
            raise _unclear("this is a further question, so give it as PATH=VALUE", questions)
        else:
            (name,) = questions
        if name in values:
            raise MicropatchError(f"{label(name)} is given twice; give it one value")
        values[name] = read_value(text, name, questions[name].issue.candidates)
    return values


def read_value(text: str, path: str, candidates: Sequence[Json] = ()) -> Json:
    """Read a typed value: as a candidate if it spells one, else as JSON if it is, else as text."""
    if text in candidates:
        return text
    try:
        return parse_exact(text.encode())
    except ValueError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise MicropatchError(
                f"the value for {label(path)} starts like JSON but is not ({error}); "
                "correct it, or write it as a JSON string"
            ) from None
        return text


def _unclear(problem: str, questions: Mapping[str, Question]) -> MicropatchError:
    lines = [f"{problem}. The record asks:"]
    for name, question in questions.items():
        lines.append(f"  {name}=  {question.issue.question or question.issue.message}")
    return MicropatchError("\n".join(map(plain, lines)))
