"""Strings in either kind of quotes. Their spelling may change; their content never does."""

import re

from .fault import Fault

_STRING = {
    '"': re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL),
    "'": re.compile(r"'(?:[^'\\]++|\\.)*+'", re.DOTALL),
}
_SPECIAL = re.compile(
    r"""
      (?P<sound>(?:
          \\["\\bfnrt]
        | \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
        | \\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}
      )++)
    | (?P<half>\\u[0-9a-fA-F]{4})
    | \\.
    | ["\x00-\x1f]
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPED_NEWLINE = re.compile(r"(?:[^\\]++|\\[^n])*+(?=\\n)")
_SHORT = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def read_string(text: str, start: int, notes: set[str]) -> tuple[str, int]:
    """The string that opens at `start` as strict JSON, and the offset after it."""
    quote = text[start]
    whole = _STRING[quote].match(text, start)
    if whole is None:
        raise Fault("cut_off", "the text ends inside the string that opens", start, reach=len(text))
    if quote == "'":
        notes.add("single_quotes")
    # A writer who leaves line breaks raw may have left the backslash of `print("a\n")` raw too.
    if "\n" in whole[0] and (before := _ESCAPED_NEWLINE.match(whole[0])):
        cause = "in a string with raw line breaks, \\n may be a line break or two characters"
        raise Fault("ambiguous_escape", cause, start + before.end(), reach=whole.end())

    def respell(found: re.Match[str]) -> str:
        piece = found[0]
        # In single quotes `\/` is one character to JavaScript and two to Python.
        if found["sound"] or (piece == "\\/" and quote == '"'):
            return piece
        if piece == '"':
            return '\\"'
        if piece == "\\'":
            if quote == '"':
                notes.add("escaped_apostrophe")
            return "'"
        if len(piece) == 1:
            notes.add("raw_newline" if piece in "\r\n" else "raw_control")
            return _SHORT.get(piece) or f"\\u{ord(piece):04x}"
        at = start + 1 + found.start()
        if found["half"]:
            raise Fault("bad_unicode", f"{piece} is half of a character", at, reach=whole.end())
        cause = f"the backslash before {piece[1]!r} may be an escape or a character"
        raise Fault("ambiguous_escape", cause, at, reach=whole.end())

    return f'"{_SPECIAL.sub(respell, whole[0][1:-1])}"', whole.end()
