"""Tool calls that a model wrote as the text of its reply, as happens when a server has no parser.

The text must be nothing but calls, after any reasoning block. A call beside prose or in a code
fence may be an example or a proposal, so it is not read. JSON and Python without a template's
marks may also be an ordinary answer, so there every name must be a tool's. Where a marked call
breaks off or is garbled, we cannot tell where any call ends, so they all fail.
"""

import ast
import io
import json
import re
import sys
import tokenize
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from ...schemas.finish import is_cut_off
from ...schemas.json.values import MISSING, Json
from ...schemas.json_schema.schema_index import Outline
from ...schemas.limits import MAX_BYTES
from ..validator.tool_names import tool_named
from .framing import reasoning
from .framing.fault import Fault
from .tool_calls import Call, new_id, read_json

MALFORMED = "malformed_function_call"
"""The finish reason that we give a call whose markup has no one reading, so that it fails."""


class _NotCalls(Exception):
    """The text is something other than calls."""


class _Written(NamedTuple):
    form: str
    name: str
    arguments: Any
    source: str = ""  # for the record of a call whose arguments are MISSING
    id: str | None = None


_Outlines: TypeAlias = Callable[[str], Outline | None]

_MAX_CALLS = 200  # more are a model that has run away

# Each mark that opens a call, with the one that closes it. The end of the text closes one too.
_MARKS = {
    "<tool_call>": "</tool_call>",  # Hermes, Qwen
    "<|python_tag|>": "<|eom_id|>",  # Llama 3
    "<|python_start|>": "<|python_end|>",  # Llama 4
    "<|tool_call_start|>": "<|tool_call_end|>",  # LFM
    "<|tool_call|>": "<|/tool_call|>",  # Granite, Phi
    "[TOOL_CALLS]": "</s>",  # Mistral
}
_OPENER = re.compile("|".join(map(re.escape, _MARKS)))
_REASONING = re.compile(reasoning.OPEN)
_END_OF_TURN = re.compile(r"(?:<\|(?:eot_id|eom_id|eot|im_end|end_of_text)\|>|</s>)\Z")
_GAP = re.compile(r"\s*+(?:[;,]\s*+)?")
_FUNCTION = re.compile(r"<function=([^<>\n]++)>\s*+")
_PARAMETER = re.compile(r"<parameter=([^<>\n]++)>(.*?)</parameter>\s*+", re.DOTALL)
_MISTRAL = re.compile(r"([\w.-]++)(?:\[CALL_ID\](\w++))?(?:\[ARGS\])?\s*+(?=\{)")
_LOOSE_JSON = re.compile(
    r"""\{\s*+["']name["']\s*+:\s*+["']([^"'\\]++)["']\s*+,
    \s*+["'](?:arguments|parameters)["']\s*+:\s*+(\{.*\})[\s,]*+\}\s*+""",
    re.VERBOSE | re.DOTALL,
)
# How a call begins after a mark, with its tool's name. Prose about the mark does not begin so.
_ATTEMPT = re.compile(
    r"""<function=([\w.-]*+)(?!>\s*+[^{<])|\[?\s*+([\w.-]++)(?:[(\[{]|\s*+<)
    |\[?\s*+\{(?:\s*+["']?name["']?\s*+:\s*+["']([\w.-]++)["'])?""",
    re.VERBOSE,
)
_BEFORE_OPENER = re.compile(
    rf"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|(?!{_OPENER.pattern})[^"'])*+""", re.DOTALL
)
_PYTHON_START = re.compile(r"\[?\s*+[\w.]++\(")
_KNOWN_ESCAPES = re.compile(r"""(?:[^\\]|\\[\\'"nrtuUx\n])*+""")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_DECODER = json.JSONDecoder()


def calls_in_text(
    text: str,
    finish_reason: str | None,
    names: Collection[str],
    outline_of: Callable[[str], Outline],
) -> list[Call]:
    """The calls that a text consists of, or none. `outline_of` gives a tool's schema."""

    def outline(written: str) -> Outline | None:
        return outline_of(name) if (name := tool_named(written, names)) else None

    if len(text) > MAX_BYTES:
        return []
    try:
        text = _END_OF_TURN.sub("", text.strip()).rstrip()
        if thinking := _REASONING.match(text):
            text = text[reasoning.skip_block(text, *thinking.span()) :].lstrip()
        elif text[:1] not in "<[{" and (end := reasoning.end_of_unopened(text, 0)):
            text = text[end:].lstrip()  # some templates open the reasoning block in the prompt
        reader = _Reader(text, outline)
        found = list(islice(reader.calls(), _MAX_CALLS + 1))
    except (_NotCalls, Fault, RecursionError):
        return []
    is_marked = _OPENER.match(text) or _FUNCTION.match(text)
    if not (is_marked or all(tool_named(each.name, names) for each in found)):
        return []
    # We cannot tell how far a stopped reply would have gone, so none of its calls runs.
    is_broken = reader.is_broken or len(found) > _MAX_CALLS
    ended = finish_reason if is_cut_off(finish_reason) else MALFORMED if is_broken else None
    return [
        Call(new_id(), name, source, ended or MALFORMED, form)
        if arguments is MISSING
        else Call(new_id(), name, arguments, ended, form, written_id=id)
        for form, name, arguments, source, id in found
    ]


class _Reader:
    """Reads from left to right, so that a mark inside an argument's string is only text."""

    def __init__(self, text: str, outline: _Outlines) -> None:
        self._text, self._outline, self._at = text, outline, 0
        self.is_broken = False

    def calls(self) -> Iterator[_Written]:
        while self._at < len(self._text):
            opener = self._take(_OPENER)
            closer = _MARKS[opener[0]] if opener else None
            self._take(_GAP)
            start = self._at
            try:
                yield from self._body(closer)
            except _NotCalls:
                attempt = _ATTEMPT.match(self._text, start)
                if not (attempt and (opener or attempt[1] is not None)):
                    raise
                self._at, self.is_broken = start, True
                name = attempt[1] or attempt[2] or attempt[3] or ""
                yield _Written("markup", name, MISSING, self._until(closer))
            self._take(_GAP)
            if closer and self._text.startswith(closer, self._at):
                self._at += len(closer)
                self._take(_GAP)

    def _take(self, pattern: re.Pattern[str], end: int = sys.maxsize) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at, end):
            self._at = found.end()
        return found

    def _until(self, closer: str | None) -> str:
        """The rest of a call that is no strict JSON: up to its closing mark, or the next call."""
        text, start = self._text, self._at
        end = text.find(closer, start) if closer else -1
        end = len(text) if end < 0 else end
        self._take(_BEFORE_OPENER, end)
        if self._at < end and not _OPENER.match(text, self._at):
            # A string is still open, so any call after this may only be quoted in it.
            self.is_broken |= bool(_OPENER.search(text, end) or _FUNCTION.search(text, end))
            self._at = end
        return text[start : self._at]

    def _body(self, closer: str | None) -> list[_Written]:
        if function := self._take(_FUNCTION):
            return [self._function(function[1].strip())]
        if closer == _MARKS["[TOOL_CALLS]"] and (named := self._take(_MISTRAL)):
            arguments = self._json_text() or self._until(closer)
            return [_Written("json", named[1], arguments, id=named[2])]
        if _PYTHON_START.match(self._text, self._at):
            return _python_calls(self._until(closer).strip())
        start = self._at
        if (value := read_json(self._json_text())) is not MISSING:
            return [_json_call(each) for each in (value if type(value) is list else [value])]
        # The arguments go on as they were written, for `framing` to read or refuse.
        self._at = start
        if closer and (loose := _LOOSE_JSON.fullmatch(self._until(closer))):
            return [_Written("json", loose[1], loose[2])]
        raise _NotCalls

    def _json_text(self) -> str:
        """The JSON value that starts here, or "" if none does."""
        start = self._at
        try:
            self._at = _DECODER.raw_decode(self._text, start)[1]
        except ValueError:
            return ""
        return self._text[start : self._at]

    def _function(self, name: str) -> _Written:
        """What `<function=name>` holds: JSON from Llama, or `<parameter=key>` tags from Qwen."""
        if self._text.startswith("{", self._at):
            found = _Written("json", name, self._json_text() or self._until("</function>"))
            self._take(_GAP)
        else:
            pairs, start = [], self._at
            while parameter := self._take(_PARAMETER):
                pairs.append((parameter[1].strip(), parameter[2]))
            self.is_broken |= any("<function=" in value for _, value in pairs)
            arguments = _xml_arguments(pairs, self._outline(name))
            found = _Written("xml", name, arguments, self._text[start : self._at])
        if not self._text.startswith("</function>", self._at):
            raise _NotCalls
        self._at += len("</function>")
        return found


def _json_call(value: Json) -> _Written:
    if not isinstance(value, dict) or value.get("type", "function") != "function":
        raise _NotCalls
    members = {key: member for key, member in value.items() if key not in ("id", "type")}
    id = None if value.get("id") is None else str(value["id"])
    if members.keys() == {"function"}:
        return _json_call(members["function"])._replace(id=id)
    name = members.pop("name", None)
    if not isinstance(name, str) or list(members) not in (["arguments"], ["parameters"]):
        raise _NotCalls
    [arguments] = members.values()
    if not isinstance(arguments, dict | str):
        raise _NotCalls
    is_schema = isinstance(arguments, dict) and arguments.get("type") == "object"
    if is_schema and "parameters" in members and "properties" in arguments:
        raise _NotCalls  # the model has repeated a tool's definition
    return _Written("json", name, arguments, id=id)


def _xml_arguments(pairs: list[tuple[str, str]], outline: Outline | None) -> Json:
    """XML has only text, so the schema decides whether 12 is a number. MISSING if it cannot."""
    arguments: dict[str, Json] = {}
    for key, tagged in pairs:
        if key in arguments or "<parameter=" in tagged or "<function=" in tagged:
            return MISSING  # a closing tag was lost, and this value has swallowed the next
        text = tagged.removeprefix("\n").removesuffix("\n")  # the template's own line breaks
        value: Json = _WORDS.get(text.strip(), read_json(text))
        place = outline.root.member(key, {}) if outline else None
        if not place or value is MISSING or isinstance(value, str) or not place.allows_type(value):
            value = text
        elif place.accepts(text):
            if place.accepts(value):
                return MISSING
            value = text
        arguments[key] = value
    return arguments


def _python_calls(source: str) -> list[_Written]:
    """`[f(a=1), g()]`, or a call to a line. The source is parsed and never run."""
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, MemoryError, tokenize.TokenError):
        raise _NotCalls from None
    if any(token.type == tokenize.COMMENT for token in tokens):
        raise _NotCalls  # it may take the call back
    # Python would read the path "C:\new\maps" with a line break in it, and only warn of the "\m".
    strings = (token.string for token in tokens if token.type == tokenize.STRING)
    is_clear = all(text[0] in "rR" or _KNOWN_ESCAPES.fullmatch(text) for text in strings)
    lines = source.encode().splitlines()
    calls = []
    for statement in statements:
        if not isinstance(statement, ast.Expr):
            raise _NotCalls
        whole = statement.value
        for node in whole.elts if isinstance(whole, ast.List | ast.Tuple) else [whole]:
            if not isinstance(node, ast.Call):
                raise _NotCalls
            name = ast.unparse(node.func)
            if not re.fullmatch(r"[\w.]+", name):
                raise _NotCalls
            try:
                arguments: Json = _members([(kw.arg, kw.value) for kw in node.keywords], lines)
            except ValueError:
                arguments = MISSING
            # A schema's properties have no order, so an argument without a name has no place.
            is_read = is_clear and not node.args
            calls.append(
                _Written("python", name, arguments if is_read else MISSING, ast.unparse(node))
            )
    return calls


def _members(pairs: list[tuple[Json, ast.expr]], lines: list[bytes]) -> dict[str, Json]:
    members = {key: _literal(node, lines) for key, node in pairs if isinstance(key, str)}
    if len(members) < len(pairs):
        raise ValueError("a key is repeated, or is not text")
    return members


def _literal(node: ast.expr | None, lines: list[bytes]) -> Json:
    """Raises ValueError for what is not plain data. A number keeps the digits that it has."""
    match node:
        case ast.Constant(str() | bool() | None):
            return node.value
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item, lines) for item in items]
        case ast.Dict(keys, values):
            pairs = zip((_literal(key, lines) for key in keys), values, strict=True)
            return _members(list(pairs), lines)
        case ast.Constant() | ast.UnaryOp() if node.lineno == node.end_lineno:
            number = read_json(lines[node.lineno - 1][node.col_offset : node.end_col_offset])
            if number is not MISSING:
                return number
    raise ValueError("not a literal")
