"""A type's `choices`: the issues that they give, and their options for the stages that repair."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import islice

from ...schemas.case import Case
from ...schemas.choices import Choice, read_choices
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import names
from ...schemas.json.values import Context, Json, parse_lossless
from ...schemas.json_schema import wording
from ...schemas.json_schema.schema_index import forms
from ...schemas.json_schema.schema_index.offered import OutlineWithOptions, Stray
from ...schemas.limits import MAX_ISSUES
from ...schemas.outcome import Reason
from ...schemas.private.mask import Mask
from ...schemas.text.spelling import closest

_MAX_RANKED = 24  # finding the closest options takes a pass over all of them


class NoOptions(Exception):
    """A value needs options, and their source has none. No repair can cure that."""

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
    """The names that are none of their options, beyond the `known` issues. Raises NoOptions."""
    choices = [
        choice
        for choice in read_choices(contract_type.spec.choices, contract, context)
        if not _is_in_doubt(choice, known)
    ]
    outline = OutlineWithOptions(contract_type.outline, contract, choices)
    strays = list(islice(outline.root.strays(contract), MAX_ISSUES + 1))
    for choice in (choice for choice in choices if not choice.options):
        needy = [stray.path for stray in strays if stray.choice is choice]
        if needy := needy or [issue.path for issue in known if names(choice.pattern, issue.path)]:
            raise NoOptions(choice, needy[0], choice.source.why_empty(contract, context))
    reported = {issue.path for issue in known}
    new = {stray.path: stray for stray in strays if stray.path not in reported}
    words = _Wording(contract_type, text, context)
    return [words.issue(stray, ranked=n < _MAX_RANKED) for n, stray in enumerate(new.values())]


def _is_in_doubt(choice: Choice, issues: Sequence[Issue]) -> bool:
    """Whether a fault of shape may hide some options. The names are checked once it is repaired."""
    if choice.source.in_context or not issues:
        return False
    container = choice.source.container
    return not choice.options or any(
        names(container, issue.path)
        or (names(choice.source.pattern, issue.path) and issue.path.rpartition("/")[2].isdigit())
        for issue in issues
    )


class _Wording:
    """Words an issue as the schema would for an enum, but lists no option that is private."""

    def __init__(self, contract_type: ContractType, text: bytes, context: Context) -> None:
        self._type, self._text, self._context = contract_type, text, context

    def issue(self, stray: Stray, *, ranked: bool) -> Issue:
        options = list(stray.choice.texts) if stray.is_key else stray.choice.options
        shown = self._public(stray, options)
        if ranked and len(shown) > wording.MAX_OPTIONS:
            shown = closest(stray.name, shown, wording.MAX_OPTIONS)
        wanted = f"one of the names at {stray.choice.source}"
        if shown := shown[: wording.MAX_OPTIONS]:
            more = len(options) - len(shown)
            wanted = wording.one_of(shown) + (f" and {more} more" if more else "")
        if stray.is_key:
            return Issue("additional_properties", stray.path, f"expected the key to be {wanted}")
        return Issue("enum", stray.path, wording.expected(wanted, stray.name))

    def _public(self, stray: Stray, options: list[Json]) -> list[Json]:
        if self._mask is None:
            return options
        if self._mask.covers(stray.path):  # even the order of the options would give it away
            return []
        masked = self._masked[stray.choice.pattern]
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
    """The type, with an outline that has this case's options as enums.

    A rule's candidates count only `for_model`. Code acts on those under `forced` alone.
    """
    candidates = dict(_candidates(case)) if for_model else {}
    if not (case.readable and (contract_type.spec.choices or candidates)):
        return contract_type
    read = read_choices(contract_type.spec.choices, case.contract, case.input.context)
    choices = [c for c in read if c.options and not _is_in_doubt(c, case.issues)]
    outline = OutlineWithOptions(contract_type.outline, case.contract, choices, candidates)
    # These are costly and belong to the schema alone, so the original must work them out.
    _ = contract_type.key_check, contract_type.privacy, contract_type.known_keys
    bound = copy(contract_type)
    vars(bound)["outline"] = outline
    return bound


def _candidates(case: Case) -> Iterator[tuple[str, list[Json]]]:
    """By path, the values that every rule with candidates leaves, if there are several.

    A model is never shown one value alone, which it would copy, nor a list that has lost a private
    value, since it would choose among the rest. An identity is not a model's to choose at all.
    """
    left: dict[str, list[Json]] = {}
    for issue, real in zip(case.issues, (case.unmasked or case).issues, strict=True):
        if real.candidates and not issue.suspects:
            usable = issue.kind != "identity" and len(issue.candidates) == len(real.candidates)
            earlier = left.get(issue.target, forms.distinct(issue.candidates)) if usable else []
            left[issue.target] = [each for each in earlier if forms.among(each, issue.candidates)]
    return ((path, values) for path, values in left.items() if len(values) > 1)
