"""What a producer's `finish_reason` says about the end of the text.

Providers keep adding reasons for stopping a reply, so only the good endings are listed. Any other
name means that the reply was stopped.
"""

import re
from functools import lru_cache

from .text.spelling import bare

# The names are without case and separators. Joining a stream's chunks may repeat one: `stopstop`.
_BY_ITSELF = re.compile(
    "(?:stop|end|endturn|endofturn|endoftext|eos|eostoken|eot|completed?|finished|done"
    "|toolcalls?|tooluse|functioncall)+"
)
# Nothing went wrong here, but the caller's marker may have come up inside the document.
_AT_A_MARKER = re.compile("(?:stopsequence)+")
_TOKEN_LIMIT = re.compile(
    "(?:length|modellength|max(?:output|completion)?tokens|tokenlimit|modelcontextwindowexceeded)+"
)


@lru_cache(maxsize=64)
def _name(finish_reason: str) -> str:
    # An SDK's enum prints as `FinishReason.STOP`.
    return bare(re.sub(r"^\w*Reason\.", "", finish_reason[:200]))


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether a reason is given, and it is not one of the known good endings."""
    if not finish_reason or finish_reason.isspace():
        return False
    name = _name(finish_reason)
    return not (_BY_ITSELF.fullmatch(name) or _AT_A_MARKER.fullmatch(name))


def stopped_by_itself(finish_reason: str | None) -> bool:
    """Whether the producer says that the model chose to stop."""
    return bool(finish_reason and _BY_ITSELF.fullmatch(_name(finish_reason)))


def hit_token_limit(finish_reason: str | None) -> bool:
    """Whether the reply ran out of tokens. Unlike a refusal, that spoils only its last part."""
    return bool(finish_reason and _TOKEN_LIMIT.fullmatch(_name(finish_reason)))
