"""Room for a model that thinks before it answers, since thinking counts against the token limit."""

import re
from dataclasses import replace

from ...schemas.model import ModelReply, ModelRequest
from ..deterministic.framing.reasoning import CLOSE, OPEN

ROOM = 8192
_TAG = re.compile(f"{OPEN}|{CLOSE}")


def with_room(request: ModelRequest, room: int) -> ModelRequest:
    more = room - request.thinking_tokens
    return replace(request, max_tokens=request.max_tokens + more, thinking_tokens=room)


def starved(reply: ModelReply) -> bool:
    """Whether thinking, hidden or written out, left too few tokens for the answer."""
    if reply.finish != "length":
        return False
    # No token is shorter than a byte, so any count above the text's size went on something else.
    size = len(reply.text.encode(errors="replace"))
    hidden = reply.thinking_tokens > 0 or reply.output_tokens > size
    return hidden or not reply.text.strip() or _TAG.search(reply.text) is not None
