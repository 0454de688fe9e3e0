"""OAUTHBEARER tokens, fetched by calling the function that `--sasl-token-from` names."""

import asyncio
import base64
import inspect
import json
import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime

from ....schemas.errors import describe_error

CALL_SECONDS = 8
"""The timeout for the token function. It is shorter than the connection timeout, so that a slow
function is not reported as a slow broker.
"""
REST_SECONDS = 1
"""The shortest pause between two calls of the token function, even after a failure."""
PROVEN_SECONDS = 10
"""If a token is refused this soon after it was accepted, we assume that the broker is rate-limiting
logins.
"""
_LATEST_SECONDS = 1e11
"""An expiry above this must be in milliseconds. In seconds it would be after the year 5138."""


class TokenError(Exception):
    """The token function failed. We never quote its result or exception, which may be secret."""


@dataclass(frozen=True, slots=True)
class Token:
    """A bearer token. `expires` is in seconds since 1970, or None if it is unknown."""

    text: str = field(repr=False)
    expires: float | None = None
    extensions: Mapping[str, str] = field(default_factory=dict)


class TokenProvider:
    """Caches one token for all of a process's connections.

    A new token is fetched when half of the cached one's lifetime has passed. If that fails, the
    cached token is used until it expires. `on_fault` is called with the reason when logins start to
    fail, and with None when they work again.
    """

    mechanism = "OAUTHBEARER"

    def __init__(self, name: str, function: Callable[[], object]) -> None:
        self.name = name
        self.on_fault: Callable[[str | None], None] = lambda why: None
        self._function = function
        self._cached: Token | None = None
        self._renew_at = self._rest_until = -math.inf
        self._call: Future[Token] | None = None
        self._fault: str | None = None
        self._proven = "", -math.inf

    async def token(self) -> Token:
        """Return the cached token, or fetch a new one if that is due. Raises TokenError."""
        if self._cached and time.time() < self._renew_at:
            return self._cached
        if self._call is None or time.monotonic() >= self._rest_until:
            self._call, self._rest_until = Future(), time.monotonic() + CALL_SECONDS
            # Several connections wait on this future, and none of them may cancel it.
            self._call.set_running_or_notify_cancel()
            # A daemon thread, so that a token function that hangs cannot stop the process from
            # exiting.
            threading.Thread(target=self._fetch, args=[self._call], daemon=True).start()
        try:
            async with asyncio.timeout(self._rest_until - time.monotonic() + REST_SECONDS):
                return await asyncio.wrap_future(self._call)
        except (TokenError, TimeoutError) as error:
            why = f"{self.name} {str(error) or f'gave no token in {CALL_SECONDS} seconds'}"
        self._report_fault(why)
        if self._cached and time.time() < (self._cached.expires or 0):
            return self._cached
        raise TokenError(why)

    def record_login(self, token: Token, *, accepted: bool) -> None:
        """Note whether a broker accepted `token`. A refused token is dropped from the cache."""
        if not accepted:
            self._report_fault(f"Kafka refused the token from {self.name}")
            if token is self._cached:
                self._cached = None
            return
        self._proven = token.text, min(time.time() + PROVEN_SECONDS, token.expires or math.inf)
        if time.time() < self._renew_at:
            self._report_fault(None)

    def was_just_accepted(self, token: Token) -> bool:
        text, until = self._proven
        return token.text == text and time.time() < until

    def _report_fault(self, fault: str | None) -> None:
        if fault != self._fault:
            self._fault = fault
            self.on_fault(fault)

    def _fetch(self, call: Future[Token]) -> None:
        try:
            result = self._function()
            token = _parse_token(asyncio.run(result) if inspect.iscoroutine(result) else result)
        except BaseException as error:
            self._rest_until = time.monotonic() + REST_SECONDS
            told = TokenError(f"raised {describe_error(error)}")
            call.set_exception(error if isinstance(error, TokenError) else told)
            return
        now = time.time()
        self._cached = token
        self._renew_at = max(now + REST_SECONDS, (now + (token.expires or now)) / 2)
        self._rest_until = time.monotonic() + REST_SECONDS
        call.set_result(token)


def _parse_token(result: object) -> Token:
    """Read what the token function returned: a bare token, `(token, expiry)` as from AWS's signer,
    or `(token, expiry, principal, extensions)` as from a confluent-kafka callback.
    """
    parts = result if isinstance(result, tuple | list) else [result]
    text, expiry, _, extensions = [*parts, *[None] * 4][:4]
    text = text.decode("latin-1") if isinstance(text, bytes) else text
    if not isinstance(text, str):
        raise TokenError(f"returned {type(text).__name__}; expected a token, or (token, expiry)")
    # A token that was read from a file often ends in a newline.
    text = text.strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise TokenError("returned text that is no token; expected ASCII with no spaces")
    if isinstance(expiry, datetime):
        expiry = expiry.timestamp()
    if expiry is None:
        expiry = _jwt_expiry(text)
    elif not isinstance(expiry, int | float) or not math.isfinite(expiry):
        raise TokenError("returned an expiry that is no time; expected seconds since 1970")
    if not isinstance(extensions, Mapping | None):
        raise TokenError("returned extensions that are not a dict")
    expires = expiry / 1000 if expiry and expiry > _LATEST_SECONDS else expiry
    return Token(text, expires, dict(extensions or {}))


def _jwt_expiry(text: str) -> float | None:
    """The `exp` claim, if `text` is a JSON Web Token. The signature is not checked, because the
    value only decides when to fetch the next token.
    """
    try:
        return float(json.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return None
