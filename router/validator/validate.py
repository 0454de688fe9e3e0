"""The validator: strict JSON, then shape and choices, then identities, derived values and rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import orjson

from ...schemas.calendar import CalendarError
from ...schemas.contract_type import ContractType
from ...schemas.errors import BadResult, FormatError, describe_error
from ...schemas.identity import Matches
from ...schemas.issue import Issue
from ...schemas.json.pointer import find, is_pointer, leaves
from ...schemas.json.values import (
    Context,
    Json,
    as_json,
    not_text,
    parse,
    parse_lossless,
    parse_trusted,
    show,
)
from ...schemas.limits import MAX_BYTES, MAX_DEPTH, MAX_ISSUES
from ...schemas.outcome import Reason
from ...schemas.private.mask import unreadable
from ...schemas.references import References
from ...schemas.stored import build
from .choices import NoOptions, choice_issues
from .derive import stale_dates, stale_field
from .ranges import out_of_range


class Findings(NamedTuple):
    """`shaped` says that the rules have run. With a `fatal` reason, no repair may be tried."""

    issues: tuple[Issue, ...] = ()
    readable: bool = True
    shaped: bool = True
    fatal: Reason | None = None


VALID = Findings()


def fatal(reason: Reason, code: str, message: str) -> Findings:
    return Findings((Issue(code, "", message),), readable=False, shaped=False, fatal=reason)


def validate(contract_type: ContractType, text: bytes, context: Context) -> Findings:
    """Everything that is wrong with a contract. Never raises, whatever the user's code does."""
    if len(text) > MAX_BYTES:
        message = f"{len(text):,} bytes, over the limit of {MAX_BYTES:,} for one contract"
        return fatal(Reason.TOO_LARGE, "too_large", message)
    try:
        contract = parse(text)
    except ValueError as error:
        return _unreadable(contract_type, text, error)

    running = contract_type.spec.model or "the schema"
    context = dict(context) if context else {}  # what the user's code keeps in it is not ours
    try:
        issues = out_of_range(text) or _shape_issues(contract_type, text, contract)
        if contract_type.spec.choices:
            running = "the choices"
            issues += choice_issues(contract_type, text, contract, context, issues)
        shaped, of_shape = not issues, len(issues)
        for pattern in contract_type.resolvers:
            running = f"the resolver {contract_type.policy.resolvers[pattern]}"
            issues += _identities(contract_type, pattern, contract, context)
        if shaped and contract_type.checks_content:
            for pattern in contract_type.policy.time_windows:
                running = f"the time window {pattern}"
                issues += stale_dates(contract_type, pattern, contract, context)
            for pattern in contract_type.derived:
                running = f"the derived field {contract_type.policy.derived[pattern]}"
                issues += stale_field(contract_type, pattern, parse_trusted(text), context)
            if contract_type.spec.references:
                running = "the references"
                issues += References(contract_type.spec.references, contract).broken()
            # The rules share one parse, until one of them changes it, as by sorting a list.
            before = _snapshot(contract) if len(contract_type.rules) > 1 else None
            for turn, (name, rule) in enumerate(contract_type.rules.items()):
                running = f"the rule {name}"
                if turn and (before is None or before != _snapshot(contract)):
                    contract = parse(text)
                issues += _reported(rule(contract, context))
    except NoOptions as error:
        return Findings((error.issue,), shaped=False, fatal=error.reason)
    except CalendarError as error:
        return fatal(Reason.BAD_INPUT, "bad_context", str(error))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # such as SystemExit, or asyncio's CancelledError
        return fatal(Reason.RULE_ERROR, "rule_error", f"{running} raised {describe_error(error)}")

    if issues and contract_type.privacy:
        mask = contract_type.privacy.mask(parse_lossless(text), issues)
        issues = [mask.issue_words(i, of_shape=n < of_shape) for n, i in enumerate(issues)]
    if len(issues) > MAX_ISSUES:
        message = f"more than {MAX_ISSUES:,} issues, the limit for one contract; the first follow"
        listed = (Issue("too_many_issues", "", message), *issues[:10])
        return Findings(listed, shaped=shaped, fatal=Reason.TOO_LARGE)
    return Findings(tuple(issues), shaped=shaped) if issues else VALID


def _shape_issues(contract_type: ContractType, text: bytes, contract: Json) -> list[Issue]:
    issues = contract_type.shape.check(text, contract)
    if contract_type.checks_keys and (hidden := contract_type.key_check.issues(contract)):
        reported = {issue.key for issue in issues}
        issues += [issue for issue in hidden if issue.key not in reported]
    return issues


def _snapshot(contract: Json) -> bytes | None:
    try:
        return orjson.dumps(contract)
    except TypeError:  # such as an integer of over 64 bits
        return None


def _unreadable(contract_type: ContractType, text: bytes, error: ValueError) -> Findings:
    if message := not_text(text):
        return fatal(Reason.BAD_INPUT, "not_text", message)
    if not text.strip():
        return fatal(Reason.BAD_INPUT, "empty", "the input is empty")
    if "recursion limit" in str(error):
        return fatal(Reason.TOO_LARGE, "too_deep", f"nested deeper than the limit of {MAX_DEPTH}")
    issue = Issue("not_json", "", f"not strict JSON: {str(error)[:300]}")
    issue = unreadable(issue) if contract_type.privacy else issue
    return Findings((issue,), readable=False, shaped=False)


def _identities(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> Iterator[Issue]:
    for path, name in dict(_names(contract, pattern)).items():
        found = contract_type.resolvers[pattern](name, context)
        if isinstance(found, Mapping):
            raise BadResult("expected it to return a list of identities, got a mapping")
        if not isinstance(found, Matches):
            found = Matches([found] if isinstance(found, str) else list(found or ()))
        if name in (exact := tuple(found.exact)):
            continue
        if not all(isinstance(each, str) for each in (*exact, *found.near)):
            raise BadResult("expected each identity that it returns to be text")
        exact = tuple(dict.fromkeys(exact))
        if len(exact) == 1:
            message = f"{show(name)} is another name for a known identity"
            yield Issue("alias", path, message, candidates=as_json(exact))
            continue
        yield Issue(
            "ambiguous_identity" if exact else "unknown_identity",
            path,
            f"{show(name)} names {len(exact) or 'no'} known identities",
            kind="identity",
            question=f"Which one is meant by {show(name)}?",
            candidates=as_json(list(exact or found.near)),
        )


def _names(contract: Json, pattern: str) -> Iterator[tuple[str, str]]:
    for path, value in find(contract, pattern):
        if isinstance(value, str):
            yield path, value
        else:
            yield from (leaf for leaf in leaves(value, path) if isinstance(leaf[1], str))


def _reported(result: Iterable[Issue] | Issue | None) -> Iterator[Issue]:
    """A rule's issues, each checked now so that it cannot break a later stage."""
    if result is None:
        return
    for issue in islice([result] if isinstance(result, Issue) else result, MAX_ISSUES + 1):
        if not isinstance(issue, Issue):
            raise BadResult(f"expected it to yield micropatch.Issue, got {type(issue).__name__}")
        listed = replace(issue, candidates=list(issue.candidates))
        try:
            sound = build(Issue, as_json(listed), "an Issue")
        except (FormatError, ValueError) as error:  # these name a field or a class, and no value
            raise BadResult(str(error)) from None
        if not all(map(is_pointer, (sound.path, sound.target, *sound.suspects))):
            raise BadResult(f"expected JSON Pointers such as /lines/0/unit in its {sound.code}")
        yield sound
