"""Tags and special tokens in a reply, told apart by their form and by the words in their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from .reasoning import is_mention

_MARK = re.compile(
    r"""
      [<\u25c1\uff1c\u27e8](?P<tag>[/|\uff5c]{0,3}+[^\W\d][^\s<>\u25b7\uff1e\u27e9]{0,60}+)
      (?P<rest>[ ][^<>\n]{0,200}+)?[>\u25b7\uff1e\u27e9]
    | [\[\u3010](?P<square>/?[^\W\d][\w :-]{1,40}+)[\]\u3011]
    | \|(?P<bare>(?:start|begin|end)\w{3,30}+)\|
    | (?P<words>assistantfinal|(?<![^\n])(?:
          Thinking\.\.\.(?=\r?\n) | \.\.\.done[ ]thinking\.
        | Here(?:[ ]is|'s)[ ]my[ ](?:thought[ ]process|response):
      ))
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])|[^\W\d_a-z]++")
_JOINED = re.compile(r"\b(begin|start|end)(?:of)?(?=think|thought|reason|text)")
_LABEL = re.compile(r"[ ]?(?:thought|thinking|reasoning|analysis)(?=[\r\n<])")
_STARTS = frozenset({"begin", "start", "open", "prefix", "of"})
_ENDS = frozenset({"end", "stop", "close", "suffix", "done"})
_THOUGHT = re.compile(
    r"think|thought|reasoning|reflect|scratch|monolog|deliberat|ponder|brainstorm|rationale"
    r"|\b(?:cot|inner|internal|denken|gedanken?|pens(?:ee|\u00e9e|ar|amiento|amento|iero))\b"
    r"|r\u00e9flexion|raisonnement|razonamiento|racioc|ragionamento|\u00fcberleg"
    r"|思考|思维|思維|推理|推論|생각|추론|мысл|размышл|рассужд"
)
# fmt: off
_FINAL = frozenset({"answer", "final", "response", "solution", "assistantfinal"})
_ANSWER = _FINAL | {
    "action", "antwort", "args", "arguments", "artifact", "call", "calls", "content", "contract",
    "data", "document", "function", "functioncall", "functions", "input", "invoke", "json",
    "message", "object", "out", "output", "param", "parameter", "parameters", "params", "payload",
    "python", "reply", "respuesta", "result", "results", "r\u00e9ponse", "structured", "text",
    "tool", "toolcall", "tools", "回答", "答案", "结果", "输出",
}
# The ends of turns, and HTML.
_PLAIN = frozenset({
    "assistant", "b", "body", "bos", "box", "br", "code", "constrain", "div", "em", "eom", "eos",
    "eot", "header", "html", "i", "im", "inst", "li", "model", "p", "pad", "pre", "return", "s",
    "script", "sentence", "span", "start", "strong", "system", "turn", "ul", "user",
})
# fmt: on


class Role(Enum):
    THOUGHT = auto()
    ANSWER = auto()
    PLAIN = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Mark:
    """`name` is what an opening mark shares with its closing one.

    A `special` token need not have a partner, and a `weak` mark may be prose unless it has one.
    """

    start: int
    end: int
    name: str
    role: Role
    closes: bool
    special: bool
    weak: bool

    @property
    def starts_answer(self) -> bool:
        return self.role is Role.ANSWER and not self.closes and bool(_FINAL & {*self.name.split()})


def marks(text: str, start: int, end: int) -> Iterator[Mark]:
    """The marks in a stretch of prose, without those that it only talks about."""
    for found in _MARK.finditer(text, start, end):
        written = found["tag"] or found["square"] or found["bare"] or found["words"]
        lone = found[0].endswith("/>") and not written.startswith("/")
        if lone or "@" in written or "://" in written or is_mention(text, *found.span()):
            continue
        words = [word.lower() for word in _WORD.findall(_JOINED.sub(r"\1_", written))]
        piped = written[0] in "|\uff5c", written[-1] in "|\uff5c"
        closes = "/" in written[:3] or piped == (False, True) or bool(_ENDS.intersection(words))
        name = " ".join(word for word in words if word not in _STARTS and word not in _ENDS)
        shouted = bool(found["square"]) and written.isupper()
        special = any(piped) or name == "unused" or shouted or not (found["tag"] or found["square"])
        weak = bool(found["square"]) and not closes and not (shouted and "_" in written)
        role = _role(name, found["rest"] or "")
        if special and name in ("channel", "unused"):
            thought = closes or _LABEL.match(text, found.end())
            role = Role.THOUGHT if thought else Role.PLAIN if name == "channel" else role
            if text.startswith("final", found.end()) and not thought:
                name, role = "final", Role.ANSWER
        if weak and shouted and words[0] in _STARTS:
            weak = False
        yield Mark(*found.span(), name, role, closes, special, weak)


def _role(name: str, attributes: str) -> Role:
    words = set(name.split())
    if _THOUGHT.search(name) or (name == "details" and _THOUGHT.search(attributes)):
        return Role.UNKNOWN if words & (_FINAL | {"result", "output"}) else Role.THOUGHT
    if words & _ANSWER:
        return Role.ANSWER
    return Role.PLAIN if not words or words & _PLAIN else Role.UNKNOWN
