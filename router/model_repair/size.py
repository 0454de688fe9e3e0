"""How much a small model is shown."""

from ...schemas.json.values import Json, dumps

MAX_BYTES = 1200  # about one value: its facts, its choices and its schema together


def size_of(value: Json) -> int:
    return len(dumps(value))


def cut(text: str, size: int) -> str:
    """The text in at most `size` bytes of JSON, marked where its end is missing."""
    if size_of(text) <= size:
        return text
    text = text[:size]
    while text and (over := size_of(text + "...") - size) > 0:
        text = text[: -max(1, over // 6)]
    return text + "..."
