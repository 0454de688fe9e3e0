"""Checks a contract against its type's `choices`, and passes the options on to the repairs."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import islice

from ...schemas.case import Case
from ...schemas.choices import Choice, IndexWithOptions, Violation, read_choices
from ...schemas.contract_type import ContractType
from ...schemas.issue import MAX_ISSUES, Issue
from ...schemas.json.pointer import names
from ...schemas.json.values import Context, Json, parse_lossless
from ...schemas.json_schema import forms, messages
from ...schemas.outcome import Reason
from ...schemas.private.mask import Mask
from ...schemas.text.spelling import closest

# The most issues whose messages list the closest options. Each takes a pass over all the options.
_MAX_RANKED = 24


class NoOptions(Exception):
    """Raised if a value needs options but their source has none. No repair can help with that."""

    def __init__(self, choice: Choice, path: str, why: str) -> None:
        in_context = choice.source.in_context
        self.reason = Reason.BAD_INPUT if in_context else Reason.INVALID
        message = f"{choice.pattern} takes its options from {choice.source}, but {why}"
        self.issue = (
            Issue("bad_context", "", message) if in_context else Issue("enum", path, message)
        )


def choice_issues(
    contract_type: ContractType,
    text: bytes,
    contract: Json,
    context: Context,
    known: Sequence[Issue],
) -> list[Issue]:
    """An issue for each value that is not among its options, unless `known` has one at its path."""
    choices = [
        choice
        for choice in read_choices(contract_type.spec.choices, contract, context)
        if not _is_in_doubt(choice, known)
    ]
    index = IndexWithOptions(contract_type.schema_index, contract, choices)
    violations = list(islice(index.root.violations(contract), MAX_ISSUES + 1))
    for choice in (choice for choice in choices if not choice.options):
        paths = [violation.path for violation in violations if violation.choice is choice]
        if paths := paths or [issue.path for issue in known if names(choice.pattern, issue.path)]:
            raise NoOptions(choice, paths[0], choice.source.why_empty(contract, context))
    reported = {issue.path for issue in known}
    new = {violation.path: violation for violation in violations if violation.path not in reported}
    words = _Wording(contract_type, text, context)
    return [
        words.issue(violation, ranked=n < _MAX_RANKED) for n, violation in enumerate(new.values())
    ]


def _is_in_doubt(choice: Choice, issues: Sequence[Issue]) -> bool:
    """Whether the list of options may be incomplete, as the place that it is read from is invalid.

    Such a choice is checked only after that issue is repaired.
    """
    if choice.source.in_context or not issues:
        return False
    container = choice.source.container
    return not choice.options or any(
        names(container, issue.path)
        or (names(choice.source.pattern, issue.path) and issue.path.rpartition("/")[2].isdigit())
        for issue in issues
    )


class _Wording:
    """Words an issue like an `enum` issue of the schema, but never lists a private option."""

    def __init__(self, contract_type: ContractType, text: bytes, context: Context) -> None:
        self._type, self._text, self._context = contract_type, text, context

    def issue(self, violation: Violation, *, ranked: bool) -> Issue:
        options = list(violation.choice.texts) if violation.is_key else violation.choice.options
        shown = self._public(violation, options)
        if ranked and len(shown) > messages.MAX_OPTIONS:
            shown = closest(violation.name, shown, messages.MAX_OPTIONS)
        wanted = f"one of the names at {violation.choice.source}"
        if shown := shown[: messages.MAX_OPTIONS]:
            more = len(options) - len(shown)
            wanted = messages.one_of(shown) + (f" and {more} more" if more else "")
        if violation.is_key:
            return Issue(
                "additional_properties", violation.path, f"expected the key to be {wanted}"
            )
        return Issue("enum", violation.path, messages.expected(wanted, violation.name))

    def _public(self, violation: Violation, options: list[Json]) -> list[Json]:
        if self._mask is None:
            return options
        if self._mask.covers(violation.path):  # listing the closest options would reveal the value
            return []
        masked = self._masked[violation.choice.pattern]
        return list(filter(masked.has, options))

    @cached_property
    def _mask(self) -> Mask | None:
        privacy = self._type.privacy
        return privacy.mask(parse_lossless(self._text)) if privacy else None

    @cached_property
    def _masked(self) -> dict[str, Choice]:
        assert self._mask is not None
        contract, context = self._mask.contract, self._mask.value(dict(self._context))
        return {c.pattern: c for c in read_choices(self._type.spec.choices, contract, context)}


def with_options(
    contract_type: ContractType, case: Case, *, for_model: bool = False
) -> ContractType:
    """A copy of the type whose schema index shows this case's options as enums.

    With `for_model`, a rule's candidates count as options too. They are not given to tier 1, which
    may use a candidate only under `forced`.
    """
    candidates = dict(_candidates(case)) if for_model else {}
    if not (case.readable and (contract_type.spec.choices or candidates)):
        return contract_type
    read = read_choices(contract_type.spec.choices, case.contract, case.input.context)
    choices = [c for c in read if c.options and not _is_in_doubt(c, case.issues)]
    index = IndexWithOptions(contract_type.schema_index, case.contract, choices, candidates)
    # Fill these caches on the original type now, so that they do not depend on this case's options.
    _ = contract_type.key_check, contract_type.privacy, contract_type.known_keys
    bound = copy(contract_type)
    vars(bound)["schema_index"] = index
    return bound


def _candidates(case: Case) -> Iterator[tuple[str, list[Json]]]:
    """Yield (path, candidates) wherever the rules offer several candidates for a model to pick.

    A single candidate is never shown, because a model would just copy it. Nor do we show a list
    from which a private value was removed, or candidates for an identity, which a model may not
    choose.
    """
    left: dict[str, list[Json]] = {}
    for issue, real in zip(case.issues, (case.unmasked or case).issues, strict=True):
        if real.candidates and not issue.suspects:
            usable = issue.kind != "identity" and len(issue.candidates) == len(real.candidates)
            earlier = left.get(issue.target, forms.distinct(issue.candidates)) if usable else []
            left[issue.target] = [each for each in earlier if forms.among(each, issue.candidates)]
    return ((path, values) for path, values in left.items() if len(values) > 1)
