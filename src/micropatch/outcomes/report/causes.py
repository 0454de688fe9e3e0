"""Reasons and issue codes in plain words.

The report cannot quote an issue's own message, because that may hold a value from the contract.
"""

from ...schemas.outcome import Reason
from .inputs import EXPIRED

REASONS: dict[str, str] = {
    Reason.BAD_INPUT: "the input is empty or malformed",
    Reason.UNKNOWN_TYPE: "its type is not loaded",
    Reason.TOO_LARGE: "it is over a size limit",
    Reason.UNREADABLE: "it cannot be read as JSON",
    Reason.INVALID: "the type allows no repair for it",
    Reason.RULE_ERROR: "one of the type's rules crashed",
    Reason.PATCH_REFUSED: "the patch was not allowed",
    Reason.NEEDS_CLARIFICATION: "only a person can settle it",
    Reason.REPAIR_ABANDONED: "repair made no progress",
    Reason.ATTEMPTS_EXHAUSTED: "the attempts ran out",
    Reason.BUDGET_EXHAUSTED: "the budget ran out",
    Reason.NO_MODEL: "it needs a model, and none is set",
    Reason.MODEL_UNAVAILABLE: "the model did not answer",
    Reason.TYPE_CHANGED: "its type changed during the repair",
    Reason.BAD_MESSAGE: "an inner topic held a foreign record",
    Reason.INTERNAL_ERROR: "the gate had an internal error",
    EXPIRED: "its first record has expired or was not given",
}

_CODES = {
    "required": "a value is missing",
    "type": "a value has the wrong JSON type",
    "enum const": "a value is not one of those allowed",
    "additional_properties unevaluated_properties property_names": "a key is not allowed",
    "items unevaluated_items false_schema not": "a value is not allowed there",
    "minimum exclusive_minimum": "a number is too small",
    "maximum exclusive_maximum": "a number is too large",
    "multiple_of": "a number is not an allowed multiple",
    "min_length min_items min_properties": "a value is too short",
    "max_length max_items max_properties": "a value is too long",
    "contains min_contains max_contains": "a list has too few or too many items of a kind",
    "unique_items": "a list repeats an item",
    "pattern format": "a text has the wrong format",
    "any_of one_of": "a value does not fit one of the allowed shapes",
    "value_error assertion_error": "a validator refused a value",
    "ambiguous_identity ambiguous_reference": "a name has several matches",
    "unknown_identity unknown_reference": "a name has no match",
    "alias": "a value is written as an alias",
    "unconfirmed": "the second model did not confirm a value",
    "not_json": "the text is not JSON",
    "cut_off": "the text was cut off",
}
_PROBLEMS = {code: words for codes, words in _CODES.items() for code in codes.split()}


def cause_of(reason: str, code: str) -> str:
    """Return words such as "a name has several matches; only a person can settle it".

    A code that comes from a user's own rule is shown with spaces for its underscores.
    """
    why = REASONS.get(reason, reason)
    if not code or code == reason:
        return why
    return f"{_PROBLEMS.get(code, code.replace('_', ' '))}; {why}"
