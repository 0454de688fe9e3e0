"""Validates one contract, and opens a case for it.

`validate` runs the checks in this order: strict JSON, the schema, `choices` and identities. If the
contract fits its schema, then time windows, derived fields, references and the type's own rules
follow.

A new submission goes through `examine`, which also considers how it arrived. Nothing can be
validated until the tool is known, so a misspelled tool name is corrected here, before any tier
runs, and the correction is recorded as a repair.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import orjson

from ...schemas.calendar import CalendarError
from ...schemas.case import Case, Stage
from ...schemas.contract_type import ContractType
from ...schemas.errors import BadResult, FormatError, describe_error
from ...schemas.issue import MAX_ISSUES, Issue
from ...schemas.json.pointer import child, find, get, is_pointer, leaves, parent, slots
from ...schemas.json.values import (
    MISSING,
    Context,
    Json,
    as_json,
    build,
    dumps,
    is_number,
    not_text,
    parse,
    parse_lossless,
    parse_trusted,
    same,
    show,
)
from ...schemas.outcome import Reason
from ...schemas.patch import Repair, Tier
from ...schemas.private.mask import unreadable
from ...schemas.references import Matches, References
from ...schemas.submission import MAX_BYTES, MAX_DEPTH, Submission, is_cut_off, stopped_by_itself
from ...schemas.text.spelling import listing, near, respells
from ...schemas.text.words import bare
from .choices import NoOptions, choice_issues


class Findings(NamedTuple):
    """The result of validation.

    `readable` says that the text is strict JSON. `shaped` says that it fits its schema, so the
    rules have run. If `fatal` is set, the contract fails for that reason and no repair is tried.
    """

    issues: tuple[Issue, ...] = ()
    readable: bool = True
    shaped: bool = True
    fatal: Reason | None = None


VALID = Findings()
NUMBER_RANGE = "number_range"
_RANGE = "expected a number that a 64-bit float can hold: 0, or a size from 5e-324 to 1.7e308"
# A number outside a float's range has a three-digit exponent, or over 200 digits. Both are quick to
# search for once every digit has been turned into 0 and the signs have been removed.
_ZEROS = bytes.maketrans(b"123456789E", b"000000000e")
_LONG_EXPONENT = re.compile(rb"e000++(?![^\s,\]}])")
_LONG_DIGITS = b"0" * 200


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
    context = dict(context) if context else {}  # a copy, since the user's code may change it
    try:
        issues = out_of_range(text) or _shape_issues(contract_type, text, contract)
        if contract_type.spec.choices:
            running = "the choices"
            issues += choice_issues(contract_type, text, contract, context, issues)
        shaped, of_shape = not issues, len(issues)
        for pattern in contract_type.resolvers:
            running = f"the resolver {contract_type.policy.resolvers[pattern]}"
            issues += _identity_issues(contract_type, pattern, contract, context)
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
            # The rules share one parsed contract. Parse it again if a rule has changed it.
            before = _snapshot(contract) if len(contract_type.rules) > 1 else None
            for turn, (name, rule) in enumerate(contract_type.rules.items()):
                running = f"the rule {name}"
                if turn and (before is None or before != _snapshot(contract)):
                    contract = parse(text)
                issues += _issues_of_rule(rule(contract, context))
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
        issues = [
            mask.issue_with_masked_text(i, of_shape=n < of_shape) for n, i in enumerate(issues)
        ]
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


def _identity_issues(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> Iterator[Issue]:
    """An issue for each name under `pattern` that its resolver does not know as an identity."""
    scalars = (leaf for at, value in find(contract, pattern) for leaf in leaves(value, at))
    for path, name in {path: name for path, name in scalars if isinstance(name, str)}.items():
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


def _issues_of_rule(result: Iterable[Issue] | Issue | None) -> Iterator[Issue]:
    """The issues that a rule returned. A malformed issue raises now, not in a later stage."""
    if result is None:
        return
    for issue in islice([result] if isinstance(result, Issue) else result, MAX_ISSUES + 1):
        if not isinstance(issue, Issue):
            raise BadResult(f"expected it to yield micropatch.Issue, got {type(issue).__name__}")
        listed = replace(issue, candidates=list(issue.candidates))
        try:
            checked = build(Issue, as_json(listed), "an Issue")
        except (FormatError, ValueError) as error:  # these messages quote no contract data
            raise BadResult(str(error)) from None
        if not all(map(is_pointer, (checked.path, checked.target, *checked.suspects))):
            raise BadResult(f"expected JSON Pointers such as /lines/0/unit in its {checked.code}")
        yield checked


def out_of_range(text: bytes) -> list[Issue]:
    """An issue for each number in strict JSON that a consumer would read as infinity or zero."""
    shape = text.translate(_ZEROS, b"+-")
    # On text with many zeros, `rfind` takes half the time of `in`.
    has_exponent = shape.rfind(b"e000") >= 0 and _LONG_EXPONENT.search(shape)
    if not has_exponent and shape.rfind(_LONG_DIGITS) < 0:
        return []
    numbers = (leaf for leaf in leaves(parse_trusted(text)) if is_number(leaf[1]))
    return [
        Issue(NUMBER_RANGE, path, _RANGE) for path, number in numbers if _is_out_of_range(number)
    ]


def _is_out_of_range(number: Json) -> bool:
    written = dumps(number).lower()
    read = float(written)
    return math.isinf(read) or (read == 0 and bool(written.partition(b"e")[0].strip(b"-0.")))


def stale_field(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> list[Issue]:
    """An issue wherever the derived field at `pattern` differs from what its function computes.

    `contract` must be a copy, since the function may change what it is given.
    """
    issues: list[Issue] = []
    for path, found in list(slots(contract, pattern)):
        found = as_json(found) if isinstance(found, dict | list) else found
        value = contract_type.derived[pattern](get(contract, parent(path)), dict(context))
        if same(found, as_json(value), loose_numbers=True):
            continue
        value = _without_float_noise(value)
        whole = type(value) is float and value.is_integer()
        if whole and "number" not in contract_type.schema_index.types(path, contract):
            value = int(value)
        issues += _stale("derived", found, path, as_json(value), "the other fields give")
    return issues


def _without_float_noise(value: Json) -> Json:
    """Round away floating-point noise, so that 3 * 1.1 gives 3.3 and 20 - 19.99 gives 0.01."""
    if isinstance(value, dict):
        return {key: _without_float_noise(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_float_noise(item) for item in value]
    if type(value) is not float or value.is_integer():
        return value
    for digits, noise in ((9, min(abs(value) * 1e-12, 1e-9)), (14, 2 * math.ulp(value))):
        if abs((short := float(f"{value:.{digits}g}")) - value) <= noise:
            return short
    return value


def stale_dates(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> list[Issue]:
    """An issue for each date of the time window at `pattern` that disagrees with its scope."""
    keys = contract_type.policy.time_windows[pattern]
    issues: list[Issue] = []
    for path, holder in find(contract, pattern):
        scope = holder.get(keys.scope) if isinstance(holder, dict) else None
        if not isinstance(scope, str):
            continue
        window = contract_type.spec.calendar.window(scope, context)
        for key, day in zip((keys.start, keys.end), window or (), strict=False):
            found, place = holder.get(key, MISSING), child(path, key)
            issues += _stale("time_window", found, place, day.isoformat(), f"{scope} gives")
    return issues


def _stale(code: str, found: Json, path: str, value: Json, source: str) -> Iterator[Issue]:
    if not same(found, value, loose_numbers=True):
        message = f"found {show(found)}, but {source} {show(value)}"
        yield Issue(code, path, message, candidates=(value,))


# Checking a new submission: its finish reason, and the name of its tool

_CALL = re.compile("tool|function", re.IGNORECASE)
_ARGUMENTS = re.compile(r"(?<=[({=>]).{2,}", re.DOTALL)
_MAX_NAMES = 15
_MAX_BLANK = 100  # more white space than this means that the model got stuck in a loop
TOOL_NAME, TOOL_CALL = CALL_REPAIRS = ("tool_name", "tool_call")
"""Names of repairs to a tool call's name or format. They come first, and have an empty patch."""
_MAX_NAME = 300
# What chat templates add to a tool's name, as in `functions.search:0`. No other prefix is removed,
# since it may be another tool's namespace.
_PREFIX = re.compile(r"(?:functions?|default_api)[.:/](.+?)(?::\d+)?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:\(\)|<\|channel\|>(?:commentary|analysis|final)?(?: ?json)?)$")
# Punctuation between two digits is not a separator. It is part of a number, such as a version.
_SEPARATOR = re.compile(r"(?<=[^\W\d])[-./:\s]+(?=\w)|(?<=\d)[-./:\s]+(?=[^\W\d])")


def examine(contract_type: ContractType, submission: Submission) -> Findings:
    """Validate a new submission, taking into account how it arrived and why the model stopped."""
    raw = submission.raw
    if raw is None:
        return fatal(Reason.BAD_INPUT, "tombstone", "the record has no value")
    if contract_type.is_tool and is_cut_off(submission.finish_reason):
        return fatal(Reason.UNREADABLE, "cut_off", stopped_call(submission).message)
    if submission.found_in and not contract_type.policy.mends_calls:
        message = "this did not come as a tool call, and the tool has no repair.tool_calls"
        return fatal(Reason.UNREADABLE, "not_a_call", message)
    findings = validate(contract_type, raw, submission.context)
    # A bare number is the one JSON text that is still valid when its end is missing.
    if findings.readable and raw[-1:].isdigit() and is_cut_off(submission.finish_reason):
        return fatal(Reason.UNREADABLE, "cut_off", "the model was cut off inside a number")
    if findings.fatal and is_call_without_arguments(contract_type, submission):
        return findings._replace(fatal=None)
    return findings


def stopped_call(submission: Submission) -> Issue:
    """The issue for a cut-off call. SDKs close its JSON, so even valid arguments may be partial."""
    reason = show(submission.finish_reason)
    return Issue("cut_off", "", f"the finish reason {reason} does not say that the call is whole")


def is_call_without_arguments(contract_type: ContractType, submission: Submission) -> bool:
    """Whether a blank input stands for `{}`, which `repair.lossless` may then write.

    If the tool has optional arguments, a blank could also be a reply that never arrived. It then
    stands for `{}` only if the finish reason says that the model called a tool.
    """
    policy, finish_reason = contract_type.policy, submission.finish_reason
    if not (policy.enabled and "" in policy.lossless) or submission.raw is None:
        return False
    root = contract_type.schema_index.root
    if len(submission.raw) > _MAX_BLANK or submission.raw.strip() or not root.accepts({}):
        return False
    takes_none = root.keywords("properties") or False in root.keywords("additionalProperties")
    if takes_none and not root.names:
        return not is_cut_off(finish_reason)
    return stopped_by_itself(finish_reason) and bool(_CALL.search(finish_reason or ""))


def open_case(contract_type: ContractType, submission: Submission, findings: Findings) -> Case:
    return Case(
        stage=Stage.VALIDATOR,
        type=contract_type.name,
        schema_hash=contract_type.schema_hash,
        policy_hash=contract_type.policy_hash,
        input=submission,
        readable=findings.readable,
        shaped=findings.shaped,
        issues=findings.issues,
        found=findings.issues,
        repairs=_call_repairs(contract_type, submission),
    )


def unknown_type(name: str | None, loaded: Iterable[str]) -> Issue:
    # A model may write the arguments into the name, and those may be private.
    shown = _ARGUMENTS.sub("...", name or "")
    problem = "the input names no type" if name is None else f"there is no type {show(shown)}"
    names, wanted = list(loaded), (name or "")[:200]
    if close := near(wanted, names):
        return Issue("unknown_type", "", f"{problem}; did you mean {' or '.join(close)}?")
    if wanted and len(names) > _MAX_NAMES:
        names = near(wanted, names, _MAX_NAMES + 1, cutoff=0)
    return Issue("unknown_type", "", f"{problem}; expected one of {listing(names, _MAX_NAMES)}")


def tool_named(written: str, names: Collection[str]) -> str | None:
    """The one tool that `written` names, ignoring case, separators and chat template markup."""
    if written in names:
        return written
    if len(written) > _MAX_NAME:
        return None
    text = _SUFFIX.sub("", written.strip().strip("\"'`")).strip()
    readings = [text, inner[1].strip()] if (inner := _PREFIX.fullmatch(text)) else [text]
    if text in names:
        return text
    alike = [(each, name) for each in readings for name in names if bare(each) == bare(name)]
    # `function.list` may be `list` with a prefix, or `function_list` with another separator.
    if readings[-1] in names and all(each == readings[-1] for each, _ in alike):
        return readings[-1]
    if len(alike) != 1:
        return None
    text, name = alike[0]
    return name if respells(_SEPARATOR.sub("_", text), _SEPARATOR.sub("_", name)) else None


def _call_repairs(contract_type: ContractType, submission: Submission) -> tuple[Repair, ...]:
    """The repairs that record how the call was found and how its tool's name was corrected."""
    if not contract_type.policy.mends_calls:
        return ()
    repairs, written = [], submission.type
    if submission.found_in:
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_CALL, [], (submission.found_in,)))
    if written and written != contract_type.name and tool_named(written, [contract_type.name]):
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_NAME, [], (written,)))
    return tuple(repairs)
