"""Where a value stands in a JSON text, so that it can be replaced with every other byte kept."""

import json
import re

from .pointer import split

_GAP = re.compile(r"[ \t\r\n,:]*")
_skip = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode


def span(text: bytes, pointer: str) -> tuple[int, int]:
    """The first byte of a value, and the one after its last. `text` is strict JSON that has it."""
    # One character a byte. JSON's own marks are all ASCII, and no part of another letter is.
    letters = text.decode("latin-1")

    def after_gap(at: int) -> int:
        gap = _GAP.match(letters, at)
        assert gap is not None
        return gap.end()

    def after_value(at: int) -> int:
        return after_gap(_skip(letters, at)[1])

    at = after_gap(0)
    for wanted in split(pointer):
        is_list, at = letters[at] == "[", after_gap(at + 1)
        if is_list:
            for _ in range(int(wanted)):
                at = after_value(at)
            continue
        while True:
            key, end = _skip(letters, at)
            if not key.isascii():
                key = json.loads(text[at:end].decode())
            at = after_gap(end)
            if key == wanted:
                break
            at = after_value(at)
    return at, _skip(letters, at)[1]
