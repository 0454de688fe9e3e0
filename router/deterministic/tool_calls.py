"""Prepares the tool calls of one reply, before their arguments are validated.

The first part drops repeated calls, unpacks nested ones and makes ids unique. The second part, from
`calls_in_text` on, reads calls that a model wrote as plain text because its server did not parse
them. Tool names are corrected later, by the validator, which records all of these changes.
"""

import ast
import io
import json
import re
import secrets
import string
import sys
import tokenize
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from ...schemas.json.values import MISSING, Json, as_json, dumps, parse_exact, same
from ...schemas.json_schema.index import SchemaIndex
from ...schemas.outcome import Outcome
from ...schemas.submission import MAX_BYTES, is_cut_off
from ..validator.validate import tool_named
from .framing.errors import FramingError
from .framing.reply import REASONING_OPEN, end_of_unopened_reasoning, skip_reasoning

PARALLEL = "multi_tool_use.parallel"
MALFORMED = "malformed_function_call"
"""The finish reason that we assign to a call with broken markup, so that the call is refused."""

_MAX_CALLS = 200  # a reply with more calls is from a model that is stuck in a loop

# Each marker that opens a call, and the marker that closes it. The last closer may be left out.
_MARKS = {
    "<tool_call>": "</tool_call>",  # Hermes, Qwen
    "<|python_tag|>": "<|eom_id|>",  # Llama 3
    "<|python_start|>": "<|python_end|>",  # Llama 4
    "<|tool_call_start|>": "<|tool_call_end|>",  # LFM
    "<|tool_call|>": "<|/tool_call|>",  # Granite, Phi
    "[TOOL_CALLS]": "</s>",  # Mistral
}
_OPENER = re.compile("|".join(map(re.escape, _MARKS)))
_REASONING = re.compile(REASONING_OPEN)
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
# Matches the start of a call after a marker, and captures the tool's name. This tells a broken call
# from prose that merely mentions the marker.
_CALL_START = re.compile(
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


@dataclass(slots=True)
class ToolCall:
    """One tool call, with the name and arguments that the model wrote.

    `found_in` names the pseudo-tool or the text format that the call was extracted from, and is
    None for an ordinary call. `position` is the index of the message part that held the call.
    `written_id` is the id that the model gave, if we had to replace that id.
    """

    id: str | None
    name: str
    arguments: str | bytes | Mapping[str, Any] | list[Any]
    finish_reason: str | None
    found_in: str | None = None
    position: int = 0
    written_id: str | None = None

    @property
    def original_id(self) -> str | None:
        return self.written_id or self.id

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else dumps(self.arguments).decode()


def without_repeats(calls: list[ToolCall], names: Collection[str]) -> list[ToolCall]:
    """Drop any call that has the same id, tool and arguments as an earlier one.

    Streaming clients sometimes deliver a call twice. Equal calls with different ids are both kept,
    since the model meant to make two.
    """
    if len(calls) < 2:
        return calls
    kept: list[ToolCall] = []
    by_id: dict[str | None, list[ToolCall]] = {}
    for call in calls:
        earlier = by_id.setdefault(call.id, [])
        if not (call.id and any(_is_same_call(call, other, names) for other in earlier)):
            earlier.append(call)
            kept.append(call)
    return kept


def _is_same_call(call: ToolCall, other: ToolCall, names: Collection[str]) -> bool:
    if len({tool_named(each.name, names) or each.name for each in (call, other)}) > 1:
        return False
    value = read_json(call.arguments)
    if value is MISSING:
        return call.arguments == other.arguments
    return same(value, read_json(other.arguments), loose_numbers=True)


class RepeatFinder:
    """Detects calls that share an id and become identical only after they are repaired."""

    def __init__(self) -> None:
        self._accepted: dict[tuple[str, str | None], list[Outcome]] = {}

    def is_repeat(self, call: ToolCall, outcome: Outcome) -> bool:
        """Whether an accepted call equals one that was passed to this method before."""
        if not (call.original_id and outcome.accepted):
            return False
        earlier = self._accepted.setdefault((call.original_id, outcome.type), [])
        if any(same(each.contract, outcome.contract, loose_numbers=True) for each in earlier):
            return True
        earlier.append(outcome)
        return False


def unpack_parallel(calls: Iterable[ToolCall], names: Collection[str]) -> list[ToolCall]:
    """Replace each `multi_tool_use.parallel` call with the calls inside it, and make ids unique."""
    return with_unique_ids(
        call for outer in calls for call in _calls_inside(outer, names) or [outer]
    )


def with_unique_ids(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """Give a new id to each call whose id is missing or taken. Results are matched by id."""
    result, taken = [], set()
    for call in calls:
        is_free = call.id and call.id not in taken
        result.append(call if is_free else replace(call, id=new_id(), written_id=call.original_id))
        taken.add(result[-1].id)
    return result


def _calls_inside(call: ToolCall, names: Collection[str]) -> list[ToolCall]:
    """Return the calls inside OpenAI's `multi_tool_use.parallel`, or [] if it is malformed."""
    if "parallel" not in call.name or call.name in names or is_cut_off(call.finish_reason):
        return []
    packed = read_json(call.arguments) if tool_named(call.name, [PARALLEL]) else None
    uses = packed.get("tool_uses") if isinstance(packed, dict) and len(packed) == 1 else None
    calls: list[ToolCall] = []
    for use in uses if isinstance(uses, list) else ():
        if not (isinstance(use, dict) and use.keys() == {"recipient_name", "parameters"}):
            return []
        name, arguments = use["recipient_name"], use["parameters"]
        if not (isinstance(name, str) and isinstance(arguments, dict | str)):
            return []
        # Two equal calls in one `parallel` call are intentional. Numbering their ids keeps
        # RepeatFinder from dropping the second.
        written_id = f"{call.id or new_id()}/{len(calls)}"
        calls.append(ToolCall(call.id, name, arguments, None, PARALLEL, call.position, written_id))
    return calls


def new_id() -> str:
    """Make a random id of nine letters and digits, the only form that Mistral's models accept."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def read_json(given: Any) -> Json:
    """Read JSON text or an SDK's data, keeping numbers exact. Return MISSING if it is not JSON."""
    try:
        if isinstance(given, str | bytes):
            return parse_exact(given.encode() if isinstance(given, str) else given)
        return as_json(given)
    except ValueError:
        return MISSING


class _NotCalls(Exception):
    """Raised when the text turns out to be something other than tool calls."""


class _TextCall(NamedTuple):
    form: str  # "json", "xml", "python", or "markup" for a call that is garbled
    name: str
    arguments: Any
    source: str = ""  # the original text, which is recorded if `arguments` is MISSING
    id: str | None = None


_SchemaLookup: TypeAlias = Callable[[str], SchemaIndex | None]


def calls_in_text(
    text: str,
    finish_reason: str | None,
    names: Collection[str],
    index_of_tool: Callable[[str], SchemaIndex],
) -> list[ToolCall]:
    """Return the calls that a text consists of, or [] if it is not purely calls.

    `names` are the available tools, and `index_of_tool` returns the schema of one of them.

    A call next to prose or in a code fence may be just an example, so it is left alone. JSON or
    Python without a marker such as `<tool_call>` could be an ordinary answer, so it counts only if
    every name is a real tool's. If one call is garbled, we cannot be sure where any call ends, so
    all get the finish reason `MALFORMED`. They are then refused, and the model is told why.
    """

    def schema_of(written: str) -> SchemaIndex | None:
        return index_of_tool(name) if (name := tool_named(written, names)) else None

    if len(text) > MAX_BYTES:
        return []
    try:
        text = _END_OF_TURN.sub("", text.strip()).rstrip()
        if thinking := _REASONING.match(text):
            text = text[skip_reasoning(text, *thinking.span()) :].lstrip()
        elif text[:1] not in "<[{" and (end := end_of_unopened_reasoning(text, 0)):
            text = text[end:].lstrip()  # some templates open the reasoning block in the prompt
        reader = _CallReader(text, schema_of)
        found = list(islice(reader.calls(), _MAX_CALLS + 1))
    except (_NotCalls, FramingError, RecursionError):
        return []
    is_marked = _OPENER.match(text) or _FUNCTION.match(text)
    if not (is_marked or all(tool_named(each.name, names) for each in found)):
        return []
    # If the reply was cut off, we cannot tell what else it would have said, so no call may run.
    is_broken = reader.is_broken or len(found) > _MAX_CALLS
    ended = finish_reason if is_cut_off(finish_reason) else MALFORMED if is_broken else None
    return [
        ToolCall(new_id(), name, source, ended or MALFORMED, form)
        if arguments is MISSING
        else ToolCall(new_id(), name, arguments, ended, form, written_id=id)
        for form, name, arguments, source, id in found
    ]


class _CallReader:
    """Reads calls from left to right, so that a marker inside a string argument is just text."""

    def __init__(self, text: str, schema_of: _SchemaLookup) -> None:
        self._text, self._schema_of, self._at = text, schema_of, 0
        self.is_broken = False

    def calls(self) -> Iterator[_TextCall]:
        while self._at < len(self._text):
            opener = self._take(_OPENER)
            closer = _MARKS[opener[0]] if opener else None
            self._take(_GAP)
            start = self._at
            try:
                yield from self._body(closer)
            except _NotCalls:
                attempt = _CALL_START.match(self._text, start)
                if not (attempt and (opener or attempt[1] is not None)):
                    raise
                self._at, self.is_broken = start, True
                name = attempt[1] or attempt[2] or attempt[3] or ""
                yield _TextCall("markup", name, MISSING, self._until(closer))
            self._take(_GAP)
            if closer and self._text.startswith(closer, self._at):
                self._at += len(closer)
                self._take(_GAP)

    def _take(self, pattern: re.Pattern[str], end: int = sys.maxsize) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at, end):
            self._at = found.end()
        return found

    def _until(self, closer: str | None) -> str:
        """Consume and return the text up to `closer`, or up to the next call's opening marker."""
        text, start = self._text, self._at
        end = text.find(closer, start) if closer else -1
        end = len(text) if end < 0 else end
        self._take(_BEFORE_OPENER, end)
        if self._at < end and not _OPENER.match(text, self._at):
            # We stopped at an unclosed quote, so a later call may be just text in that string.
            self.is_broken |= bool(_OPENER.search(text, end) or _FUNCTION.search(text, end))
            self._at = end
        return text[start : self._at]

    def _body(self, closer: str | None) -> list[_TextCall]:
        if function := self._take(_FUNCTION):
            return [self._function(function[1].strip())]
        if closer == _MARKS["[TOOL_CALLS]"] and (named := self._take(_MISTRAL)):
            arguments = self._json_text() or self._until(closer)
            return [_TextCall("json", named[1], arguments, id=named[2])]
        if _PYTHON_START.match(self._text, self._at):
            return _python_calls(self._until(closer).strip())
        start = self._at
        if (value := read_json(self._json_text())) is not MISSING:
            return [_json_call(each) for each in (value if type(value) is list else [value])]
        # The call is loose JSON. Pass its arguments on as text, for framing to read or refuse.
        self._at = start
        if closer and (loose := _LOOSE_JSON.fullmatch(self._until(closer))):
            return [_TextCall("json", loose[1], loose[2])]
        raise _NotCalls

    def _json_text(self) -> str:
        """Consume and return the strict JSON value that starts here, or "" if there is none."""
        start = self._at
        try:
            self._at = _DECODER.raw_decode(self._text, start)[1]
        except ValueError:
            return ""
        return self._text[start : self._at]

    def _function(self, name: str) -> _TextCall:
        """Read the body of `<function=name>`: JSON for Llama, `<parameter=key>` tags for Qwen."""
        if self._text.startswith("{", self._at):
            found = _TextCall("json", name, self._json_text() or self._until("</function>"))
            self._take(_GAP)
        else:
            pairs, start = [], self._at
            while parameter := self._take(_PARAMETER):
                pairs.append((parameter[1].strip(), parameter[2]))
            self.is_broken |= any("<function=" in value for _, value in pairs)
            arguments = _xml_arguments(pairs, self._schema_of(name))
            found = _TextCall("xml", name, arguments, self._text[start : self._at])
        if not self._text.startswith("</function>", self._at):
            raise _NotCalls
        self._at += len("</function>")
        return found


def _json_call(value: Json) -> _TextCall:
    """Read a call such as `{"name": ..., "arguments": ...}`, which may be wrapped in "function"."""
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
        raise _NotCalls  # this is a tool's definition, not a call
    return _TextCall("json", name, arguments, id=id)


def _xml_arguments(pairs: list[tuple[str, str]], index: SchemaIndex | None) -> Json:
    """Build the arguments from the keys and texts of `<parameter>` tags.

    XML has no types, so the schema decides whether `12` is a number or a string. If the schema
    accepts both, or the tags are broken, the result is MISSING.
    """
    arguments: dict[str, Json] = {}
    for key, tagged in pairs:
        if key in arguments or "<parameter=" in tagged or "<function=" in tagged:
            return MISSING  # a repeated key, or a lost closing tag that merged two values
        text = tagged.removeprefix("\n").removesuffix("\n")  # the chat template adds these
        value: Json = _WORDS.get(text.strip(), read_json(text))
        place = index.root.member(key, {}) if index else None
        if not place or value is MISSING or isinstance(value, str) or not place.allows_type(value):
            value = text
        elif place.accepts(text):
            if place.accepts(value):
                return MISSING
            value = text
        arguments[key] = value
    return arguments


def _python_calls(source: str) -> list[_TextCall]:
    """Read Python calls, either as a list `[f(a=1), g()]` or one per line. Nothing is executed."""
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, MemoryError, tokenize.TokenError):
        raise _NotCalls from None
    if any(token.type == tokenize.COMMENT for token in tokens):
        raise _NotCalls  # a comment might retract the call
    # An unknown escape suggests that backslashes were meant literally. In "C:\new\maps", Python
    # would turn the \n into a line break and only warn about the \m.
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
            # Positional arguments cannot be matched to keys, since a schema's keys have no order.
            is_read = is_clear and not node.args
            calls.append(
                _TextCall("python", name, arguments if is_read else MISSING, ast.unparse(node))
            )
    return calls


def _members(pairs: list[tuple[Json, ast.expr]], lines: list[bytes]) -> dict[str, Json]:
    members = {key: _literal(node, lines) for key, node in pairs if isinstance(key, str)}
    if len(members) < len(pairs):
        raise ValueError("a key is repeated, or is not text")
    return members


def _literal(node: ast.expr | None, lines: list[bytes]) -> Json:
    """Convert a Python literal to JSON, keeping a number's digits, or raise ValueError."""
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
