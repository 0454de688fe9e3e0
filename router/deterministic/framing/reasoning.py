"""Recognizes the reasoning blocks, such as `<think>...</think>`, that precede a model's answer.

JSON inside such a block is only a draft, so framing never takes it for the answer.
"""

import re

from .errors import FramingError

# A tag may have a vendor's prefix, as in <mm:think>.
_NAMES = (
    r"(?:[a-z]{1,12}+:)?"
    r"(?:think|thinking|thoughts?|reasoning|reflection|scratch_?pad|think_never_used_\w++|思考)"
)
# Each opening token with its closing token, in lower case. These closing tokens end a block even if
# the reply has no opening token, because a chat template may have put that in the prompt.
_TOKENS = {
    "[think]": "[/think]",
    "[reasoning]": "[/reasoning]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|think|>": "<|/think|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel>thinking": "<channel|>",
    "<unused94>thought": "<unused95>",
}
# `<|end|>` also ends ordinary messages, so it closes a block only after its own opening token.
_CLOSERS = _TOKENS | {"<|channel|>analysis": "<|end|>"}

OPEN = rf"(?i:<(?:{_NAMES})(?:\s[^<>]{{0,200}}+)?>|{'|'.join(map(re.escape, _CLOSERS))})"
CLOSE = rf"(?i:</(?:{_NAMES})>|{'|'.join(map(re.escape, _TOKENS.values()))})"
TAG = re.compile(f"(?P<open>{OPEN})|{CLOSE}")

_SENTENCE_GOES_ON = re.compile(r"""[.,;:)"'`]\s| [a-z]""")
_QUOTES = ("`", "'", '"')


def skip_block(text: str, start: int, end: int) -> int:
    """Return the offset just past the reasoning block whose opening tag is `text[start:end]`."""
    tag = text[start:end].lower()
    closer = _CLOSERS.get(tag) or f"</{tag[1:-1].split()[0]}>"
    for closing in re.compile(re.escape(closer), re.IGNORECASE).finditer(text, end):
        if not is_mention(text, *closing.span()):
            return closing.end()
    cause = "the text ends inside the reasoning block that opens"
    raise FramingError("cut_off", cause, start, reach=len(text))


def is_mention(text: str, start: int, end: int) -> bool:
    """Whether the model only mentions the closing tag at `text[start:end]`.

    A tag in quotes, or in the middle of a sentence, does not close anything.
    """
    before = text[max(start - 1, 0) : start]
    if before in _QUOTES and text.startswith(before, end) and not text.startswith("```", end):
        return True
    return before == " " and _SENTENCE_GOES_ON.match(text, end) is not None


def end_of_unopened(text: str, start: int) -> int | None:
    """Find the end of a reasoning block whose opening tag was in the prompt, not in the reply.

    The next tag after `start` must be a closing tag at the start of a line, or the result is None.
    A tag in the middle of a line is not trusted, because it could be inside a JSON string.
    """
    tag = TAG.search(text, start)
    if tag is None or tag["open"] or text[tag.start() - 1 : tag.start()] != "\n":
        return None
    return tag.end()
