"""Logging in again before a SASL session ends. Like `internals.py`, it reaches into aiokafka.

A broker closes a connection that is used after its session has ended, and aiokafka never renews
one. Nor does it notice that a token was refused.
"""

import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.client import ConnectionGroup
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.admin import SaslAuthenticateRequest

from .tokens import Token, TokenError, Tokens

RENEW_AT = 0.7
"""Of a session. The rest is for a request that waits its turn behind others."""
SOONEST_SECONDS = 1
"""A broker refuses to renew one connection more often."""
_SETTINGS = (
    *("client_id", "request_timeout_ms", "ssl_context", "security_protocol", "sasl_mechanism"),
    *("sasl_plain_username", "sasl_plain_password", "sasl_oauth_token_provider"),
)

AbstractTokenProvider.register(Tokens)


class Link(AIOKafkaConnection):  # type: ignore[misc]
    """`due` is when it must next log in, on the monotonic clock."""

    due = _session_seconds = math.inf
    _token: Token

    @classmethod
    async def open(cls, host: str, port: int, **settings: Any) -> "Link":
        link = cls(host, port, **settings)
        await link.connect()
        return link

    @property
    def usable(self) -> bool:
        return bool(self.connected()) and time.monotonic() < self.due

    async def renew(self) -> None:
        """Nothing else may be sent meanwhile. A link that fails at it is left closed."""
        try:
            await self._do_sasl_handshake()
        except (OSError, errors.KafkaError):
            self.close()
        except BaseException:
            self.close()
            raise

    async def _do_sasl_handshake(self) -> None:
        if self._sasl_oauth_token_provider:
            await self._show_token(self._sasl_oauth_token_provider)
        else:
            await super()._do_sasl_handshake()
        self.due = time.monotonic() + max(RENEW_AT * self._session_seconds, SOONEST_SECONDS)

    async def _show_token(self, tokens: Tokens) -> None:
        try:
            self._token = await tokens.token()
        except TokenError as error:
            raise errors.SaslAuthenticationFailed from error
        try:
            await super()._do_sasl_handshake()
        except errors.SaslAuthenticationFailed:
            # A renewal must keep the user's name, which in MSK's tokens may change each time.
            # So only a new connection tells that a token is bad.
            if self.due == math.inf:
                tokens.judged(self._token, accepted=False)
            raise
        tokens.judged(self._token, accepted=True)

    def authenticator_oauth(self) -> "_Bearer":
        return _Bearer(self._token)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        sent = super().send(request, expect_response)
        return self._note_session(sent) if isinstance(request, SaslAuthenticateRequest) else sent

    async def _note_session(self, sent: Awaitable[Any]) -> Any:
        response = await sent
        self._session_seconds = getattr(response, "session_lifetime_ms", 0) / 1000 or math.inf
        return response


class _Bearer:
    """The client's side of RFC 7628. A refusal comes as a challenge, which must be answered."""

    def __init__(self, token: Token) -> None:
        fields = {"auth": f"Bearer {token.text}", **token.extensions}
        pairs = "".join(f"{name}={value}\1" for name, value in fields.items())
        self._opening = f"n,,\1{pairs}\1".encode()

    async def step(self, challenge: bytes | None) -> tuple[bytes, bool] | None:
        if challenge is None:
            return self._opening, True
        return (b"\1", True) if challenge else None


class RenewingClient(AIOKafkaClient):  # type: ignore[misc]
    async def _get_conn(self, node_id: object, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        """None if there is none to be had. The caller holds a lock for this one connection."""
        key = node_id, group
        link: Link | None = self._conns.get(key)
        if link and link.connected() and not link.usable:
            await link.renew()
        if link and link.connected():
            return link
        try:
            if broker := self.cluster.broker_metadata(node_id):
                self._conns[key] = await Link.open(
                    broker.host,
                    broker.port,
                    on_close=self._on_connection_closed,
                    max_idle_ms=self._connections_max_idle_ms,
                    **{name: getattr(self, f"_{name}") for name in _SETTINGS},
                )
                return self._conns[key]
        except (OSError, errors.KafkaError):
            pass
        self.force_metadata_update()
        return None
