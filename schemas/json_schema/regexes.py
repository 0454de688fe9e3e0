"""Patterns that JavaScript reads without its `u` flag, spelled so that the engine reads them too.

What other languages read differently, such as `\\Z` or `a{,2}`, is left for the engine to refuse.
"""

import re
from functools import lru_cache

import jsonschema_rs as rs

_ESCAPE = r"""
      \\u[dD][89abAB][0-9a-fA-F]{2} \\u[dD][c-fC-F][0-9a-fA-F]{2}
    | \\[pPu]\{[^{}]*+\} | \\u[0-9a-fA-F]{4} | \\x[0-9a-fA-F]{2} | \\c[A-Za-z] | \\.
"""
_FLAGS = re.VERBOSE | re.DOTALL
_PIECE = re.compile(
    rf"""
      (?P<escape>{_ESCAPE})
    | \[ (?P<negated>\^?+) (?P<members>(?:\\.|[^\]\\])*+) \]
    | \{{ (?:[0-9]++,?[0-9]*+|,[0-9]++) \}}
    | (?P<bracket>[]{{}}])
    """,
    _FLAGS,
)
_MEMBER = re.compile(rf"(?P<first>{_ESCAPE}|.) (?:-(?P<last>{_ESCAPE}|.))?", _FLAGS)
_SET = re.compile(r"\\[dDsSwWpP]")
_FOREIGN = re.compile(r"\[:\^?[a-z]++:\]|(?<!\\)\[\^?\](?=[^\[]*\])")


@lru_cache(maxsize=1024)
def for_engine(pattern: str) -> str:
    """The pattern itself if the engine reads it rightly, or if no spelling of it would do."""
    # The engine takes `\<` and `\>` for the edges of a word.
    if (_loads(pattern) and not re.search(r"\\[<>]", pattern)) or _FOREIGN.search(pattern):
        return pattern
    respelled = _PIECE.sub(_piece, pattern)
    return respelled if _loads(respelled) else pattern


def _loads(pattern: str) -> bool:
    try:
        rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True


def _piece(found: re.Match[str]) -> str:
    if found["members"] == "":
        return r"[\s\S]" if found["negated"] else r"[^\s\S]"
    if found["members"]:
        return f"[{found['negated']}{_MEMBER.sub(_member, found['members'])}]"
    return _atom(found[0]) if found["escape"] or found["bracket"] else found[0]


def _member(found: re.Match[str]) -> str:
    first, last = found["first"], found["last"]
    if last is None:
        return _atom(first)
    # A set such as `\w` cannot bound a range, so the hyphen beside it is a hyphen.
    hyphen = r"\-" if _SET.match(first) or _SET.match(last) else "-"
    return _atom(first) + hyphen + _atom(last)


def _atom(written: str) -> str:
    if written.startswith("\\u") and written[6:8] == "\\u":
        return bytes.fromhex(written.replace("\\u", "")).decode("utf-16-be")
    if len(written) > 2 or (written[-1].isascii() and written[-1].isalnum()):
        return written
    return "\\" + written[-1] if written[-1] in r"\^$.*+?()[]{}|-&~# " else written[-1]
