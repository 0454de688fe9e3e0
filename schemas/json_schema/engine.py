"""What we add to the validation engine, jsonschema-rs.

There are three things: extra `format` checks, a cache of validators for the parts of a schema, and
a translation of the JavaScript regular expressions that the engine cannot read.
"""

import re
import threading
from collections.abc import Callable
from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial

import jiter
import jsonschema_rs as rs
from pydantic_core import SchemaValidator, core_schema

from ..json.values import Json, dumps, is_plain
from .normal_form import ANNOTATIONS, DEFS, NormalSchema, Schema, SchemaObject, rewrite, subschemas

WHOLE_NUMBER = "micropatch-whole-number"
"""A format for an integer that is written without a fraction: 1 passes, and 1.0 does not."""
MAX_DIGITS = "max-digits-"
"""The start of a format that limits a number's digits, as in `max-digits-5`."""
LARGE = 100_000
"""With more bytes of definitions than this, `Validators` compiles references lazily."""

_LAZY = "$refer"
_MAX_NESTED = 100  # more nested lazy references could overflow Python's stack

_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")
_TIME = re.compile(r"\d\d:\d\d")
# ISO 8601 also allows a sign, fractions and gaps between the units, which RFC 3339 does not.
_DURATION = re.compile(
    "[-+]?P(?!$)(#Y)?(#M)?(#W)?(#D)?(T(?!$)(#H)?(#M)?(#S)?)?".replace("#", "[0-9]+([.,][0-9]+)?")
)


def for_engine(value: Json) -> Json:
    """The value with its floats as Decimals, so that jsonschema-rs rounds no number or bound."""
    return value if is_plain(value) else jiter.from_json(dumps(value), float_mode="decimal")


@cache
def formats(draft: int = rs.Draft202012) -> dict[str, Callable[..., bool]]:
    """Extra `format` checks for a draft: the formats of later drafts, and ours for pydantic."""
    later = set(rs.known_formats(rs.Draft202012)) - set(rs.known_formats(draft))
    return {
        **{n: rs.validator_for({"format": n}, validate_formats=True).is_valid for n in later},
        WHOLE_NUMBER: rs.number_format(int.__instancecheck__),
        **{f"{MAX_DIGITS}{n}": rs.number_format(partial(_has_digits, n)) for n in range(1, 100)},
        "iso-date-time": lambda text: _DATE_AND_TIME.match(text) is not None,
        "iso-time": lambda text: _TIME.match(text) is not None,
        "iso-duration": lambda text: _DURATION.fullmatch(text) is not None,
        "lax-duration": SchemaValidator(core_schema.timedelta_schema()).isinstance_python,
        "lax-uri": SchemaValidator(core_schema.url_schema()).isinstance_python,
        "lax-uuid": SchemaValidator(core_schema.uuid_schema()).isinstance_python,
    }


def _has_digits(limit: int, number: float | Decimal) -> bool:
    """Whether a number has at most `limit` digits, counted as pydantic does: 0.50 has one."""
    exact = Decimal(str(number))
    significant = len(bytes(exact.as_tuple().digits).rstrip(b"\0"))
    whole = exact.adjusted() + 1
    return not exact or max(whole, 0) + max(significant - whole, 0) <= limit


class _OpenReferences(threading.local):
    """The `$ref`s that this thread is now checking, each as (reference, id of the value)."""

    def __init__(self) -> None:
        self.references: set[tuple[str, int]] = set()


class Validators:
    """Compiles validators for the parts of one schema, and caches them.

    The engine compiles everything that a part refers to, again for each part. In a schema as large
    as Vega-Lite's, that is most of the schema each time. So in a large schema we replace `$ref`
    with a keyword of our own, which compiles its target once, when a value first reaches it.

    The cache is keyed by `id`, so a caller must keep alive the schemas that it passes to `of`.
    """

    def __init__(self, schema: NormalSchema) -> None:
        self._schema = schema
        self._cache: dict[object, rs.Validator] = {}
        self._open = _OpenReferences()

    def of(self, form: tuple[Schema, ...]) -> rs.Validator:
        """The cached validator for a value that must fit all of these schemas."""
        key = id(form[0]) if len(form) == 1 else tuple(map(id, form))
        if (validator := self._cache.get(key)) is None:
            validator = self._cache[key] = self.compile(form)
        return validator

    def compile(self, form: tuple[Schema, ...], *, lazily: bool = True) -> rs.Validator:
        """A new validator for a value that must fit all of these schemas."""
        keywords = {key for schema in form for inner in subschemas(schema) for key in inner}
        # `unevaluatedProperties` and `unevaluatedItems` need to know which members a `$ref`
        # checked, so their references cannot be compiled lazily.
        looks_inside = keywords & {"unevaluatedProperties", "unevaluatedItems"}
        lazily = lazily and "$ref" in keywords and self._is_large and not looks_inside
        parts = [rewrite(schema, _with_lazy_reference) for schema in form] if lazily else form
        references = (s["$ref"] for s in self._schema.reachable(parts) if "$ref" in s)
        needed = {each.removeprefix(DEFS): self._schema.target(each) for each in references}
        return rs.validator_for(
            for_engine({"allOf": [True, *parts], "$defs": needed}),
            formats=formats(),
            validate_formats=True,
            offline=True,
            keywords={_LAZY: self._keyword} if lazily else None,
        )

    def _holds(self, reference: str, value: Json) -> bool:
        """Whether a value fits the target of a `$ref`. The target is compiled on first use."""
        target, inside = self._schema.target(reference), self._open.references
        if (step := (reference, id(value))) in inside:
            return True  # a circular reference adds no constraint
        if len(inside) >= _MAX_NESTED:
            if reference not in self._cache:
                self._cache[reference] = self.compile((target,), lazily=False)
            return self._cache[reference].is_valid(value)
        inside.add(step)
        try:
            return self.of((target,)).is_valid(value)
        finally:
            inside.discard(step)

    @cached_property
    def _is_large(self) -> bool:
        return len(dumps(self._schema.definitions)) > LARGE

    @cached_property
    def _keyword(self) -> Json:
        """The custom keyword class that jsonschema-rs calls for each lazily compiled `$ref`."""
        holds = self._holds

        class LazyReference:
            def __init__(self, parent_schema: Json, value: str, schema_path: Json) -> None:
                self._reference = value

            def validate(self, instance: Json) -> None:
                if not holds(self._reference, instance):
                    raise ValueError(self._reference)

        return LazyReference


def _with_lazy_reference(schema: SchemaObject) -> SchemaObject:
    return {_LAZY if k == "$ref" else k: v for k, v in schema.items() if k not in ANNOTATIONS}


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
_NOT_JAVASCRIPT = re.compile(r"\[:\^?[a-z]++:\]|(?<!\\)\[\^?\](?=[^\[]*\])")


@lru_cache(maxsize=1024)
def regex_for_engine(pattern: str) -> str:
    """Respell a regular expression so that the engine reads it as JavaScript does.

    JavaScript without its `u` flag allows spellings such as `[\\w-.]` and `\\_`, which the engine
    refuses. A pattern is returned unchanged if the engine already reads it correctly, or if no
    respelling helps. Syntax that other languages read differently, such as `\\Z` or `a{,2}`, is
    left for the engine to refuse.
    """
    # jsonschema-rs reads `\<` and `\>` as word boundaries, but JavaScript reads plain < and >.
    is_read_right = _compiles(pattern) and not re.search(r"\\[<>]", pattern)
    if is_read_right or _NOT_JAVASCRIPT.search(pattern):
        return pattern
    respelled = _PIECE.sub(_piece, pattern)
    return respelled if _compiles(respelled) else pattern


def _compiles(pattern: str) -> bool:
    try:
        rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True


def _piece(found: re.Match[str]) -> str:
    """Respell one escape, character class or stray bracket."""
    if found["members"] == "":
        return r"[\s\S]" if found["negated"] else r"[^\s\S]"
    if found["members"]:
        return f"[{found['negated']}{_MEMBER.sub(_member, found['members'])}]"
    return _atom(found[0]) if found["escape"] or found["bracket"] else found[0]


def _member(found: re.Match[str]) -> str:
    """Respell one character or range inside a character class."""
    first, last = found["first"], found["last"]
    if last is None:
        return _atom(first)
    # A class such as `\w` cannot be the end of a range, so the hyphen in `[\w-.]` is literal.
    hyphen = r"\-" if _SET.match(first) or _SET.match(last) else "-"
    return _atom(first) + hyphen + _atom(last)


def _atom(written: str) -> str:
    """Respell one character or escape, with a backslash only where jsonschema-rs needs one."""
    if written.startswith("\\u") and written[6:8] == "\\u":
        return bytes.fromhex(written.replace("\\u", "")).decode("utf-16-be")
    if len(written) > 2 or (written[-1].isascii() and written[-1].isalnum()):
        return written
    return "\\" + written[-1] if written[-1] in r"\^$.*+?()[]{}|-&~# " else written[-1]
