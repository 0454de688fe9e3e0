"""Text as the guards compare it."""

import re

from ...schemas.json.values import Json

_WORD = re.compile(r"[^\W_]+")
PROSE_WORDS = 3


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def is_prose(value: Json) -> bool:
    """Whether a value could rightly be worded in many ways, as a name or a code could not."""
    return isinstance(value, str) and len(value.split()) >= PROSE_WORDS
