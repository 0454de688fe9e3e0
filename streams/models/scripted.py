"""A stand-in for a model, for tests and demonstrations, which gives prepared replies."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from ...schemas.errors import ModelUnavailable
from ...schemas.model import ModelReply, ModelRequest, Price

_Reply = str | ModelReply | BaseException | type[BaseException]


class ScriptedModel:
    """Answers from a list, in order, or from a function of the request, sync or async.

    Each reply is a text, a ModelReply, or an exception to raise. For a text, tokens are estimated
    at one for every four bytes. Once a list has run out, each call raises ModelUnavailable.

    With a list, `requests` collects the requests. A function may be called without end, so its
    requests are kept only if you set `keep_requests`.
    """

    def __init__(
        self,
        replies: Iterable[_Reply] | Callable[[ModelRequest], _Reply | Awaitable[_Reply]],
        name: str = "scripted",
        price: Price | None = None,
        *,
        keep_requests: bool = False,
    ) -> None:
        if isinstance(replies, str):
            raise TypeError("replies must be a list or a function; put a single text in a list")
        self.name = name
        self.price = price
        self.requests: list[ModelRequest] = []
        self._keep = keep_requests or not callable(replies)
        self._replies = deque(() if callable(replies) else replies)
        self._answer = replies if callable(replies) else self._next

    def _next(self, request: ModelRequest) -> _Reply:
        try:
            return self._replies.popleft()
        except IndexError:
            return ModelUnavailable(f"{self.name} has no scripted reply left")

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        if self._keep:
            self.requests.append(request)
        answer = self._answer(request)
        reply = await answer if inspect.isawaitable(answer) else answer
        if isinstance(reply, ModelReply):
            return reply
        if isinstance(reply, str):
            return ModelReply(
                reply,
                input_tokens=_estimate_tokens(request.system + request.prompt),
                output_tokens=_estimate_tokens(reply),
            )
        raise reply


def _estimate_tokens(text: str) -> int:
    return (len(text.encode(errors="replace")) + 3) // 4
