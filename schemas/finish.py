"""What a producer's `finish_reason` says about the end of the text."""

import re
from functools import lru_cache

# Providers keep coining names and add details to them, so a reason is known by any of its words.
_CUT_OFF = re.compile(
    r"""\b(?:
        # A limit.
          length | max | limit | exceed | exhaust | overflow | truncat | quota | budget | too[ ]
        | context[ ]window | time[ ]?out | timed[ ]out | deadline | expired
        # A filter.
        | filter | block | blacklist | safety | unsafe | recitation | refus | reject | prohibit
        | guardrail | moderat | censor | sensitive | toxic | spii | violat | policy | flagged
        | copyright | language$
        # An interruption or a failure.
        | abort | cancel | interrupt | pause | incomplete | unfinished | partial | disconnect
        | error | exception | fail | malformed | invalid | insufficient | overload | repetition
    )""",
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])")

# `stop_sequence` is no cut, nor in this set: the caller's marker may have come up in the document.
_BY_ITSELF = frozenset(
    {
        "complete",
        "completed",
        "end_turn",
        "eos",
        "eos_token",
        "function_call",
        "stop",
        "tool_call",
        "tool_calls",
        "tool_use",
    }
)


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether the producer says that a limit, a filter or an error ended the reply."""
    return finish_reason is not None and _names_a_cut(finish_reason[:200])


@lru_cache(maxsize=64)
def _names_a_cut(reason: str) -> bool:
    words = " ".join(_WORD.findall(reason)).lower()
    return bool(_CUT_OFF.search(words) or _CUT_OFF.search(reason.lower()))


def stopped_by_itself(finish_reason: str | None) -> bool:
    """Whether the producer says that the model chose to stop. An unknown name says nothing."""
    # An SDK's enum prints as `FinishReason.STOP`.
    name = (finish_reason or "").rpartition(".")[2].strip().lower().replace("-", "_")
    return name in _BY_ITSELF and not is_cut_off(finish_reason)
