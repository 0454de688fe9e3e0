"""The flags that say how to reach Kafka, shared by every command that uses it.

Decorate a command with `kafka_options`, and it receives one more argument, `cluster: Cluster`. No
flag takes a secret as its value, because other users of a machine can read command lines.
"""

import contextlib
import functools
import inspect
import os
import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..schemas.errors import MicropatchError
from ..schemas.text.spelling import suggestion
from ..streams.kafka.client.cluster import ROLES, Cluster, PasswordLogin, TokenProvider
from ..streams.loader.code import find
from .options import layout_options, option, together, under_heading

PASSWORD = "MICROPATCH_SASL_PASSWORD"
KEY_PASSWORD = "MICROPATCH_TLS_KEY_PASSWORD"

_MECHANISMS = ("plain", "scram-sha-256", "scram-sha-512", "oauthbearer")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_ADDRESS = re.compile(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})")


def _brokers(context: click.Context, parameter: click.Parameter, text: str) -> str:
    addresses = [address.strip() for address in text.split(",")]
    for address in addresses:
        found = _ADDRESS.fullmatch(address)
        if not found or not 0 < int(found[1]) < 65536:
            # Do not quote the value in the message, since it may be a URL with a password in it.
            raise click.BadParameter("expected HOST:PORT, or several joined by commas")
    return ",".join(addresses)


def _prefix(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", text):
        raise click.BadParameter("expected up to 200 letters, digits, dots, dashes or underscores")
    return text


def _topics(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in " ".join(given).replace(",", " ").split():
        role, equals, name = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"expected ROLE=NAME, such as accepted=orders, got {pair!r}")
        if role not in ROLES:
            roles = suggestion(role, ROLES) or f"; expected one of {', '.join(ROLES)}"
            raise click.BadParameter(f"there is no role {role!r}{roles}")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
            raise click.BadParameter(
                f"{name!r} cannot name a topic; "
                "expected up to 249 letters, digits, dots, dashes or underscores"
            )
        if names.setdefault(role, name) != name:
            raise click.BadParameter(f"`{role}` is named twice, as {names[role]} and {name}")
    return names


_CONNECTION = under_heading(
    "Kafka connection",
    option(
        "--broker",
        default="localhost:9092",
        show_default=True,
        callback=_brokers,
        metavar="HOST:PORT",
        help="A Kafka broker, or several joined by commas.",
    ),
    option(
        "--prefix",
        default="contracts",
        show_default=True,
        callback=_prefix,
        help="What the names of the topics and the consumer groups start with.",
    ),
    option(
        "--topic",
        "topic_names",
        multiple=True,
        callback=_topics,
        metavar="ROLE=NAME",
        help="Another name for one topic, such as generated=llm.raw. Repeatable.",
    ),
)
_LAYOUT = under_heading(
    "Layout of records",
    layout_options,
    option("--keep-time", is_flag=True, help="Give an accepted record its input's timestamp."),
)
_TLS = under_heading(
    "Kafka TLS",
    option("--tls", is_flag=True, help="Use TLS. The other --tls-* options imply it."),
    option("--tls-ca", type=_FILE, help="Trust these PEM certificates, not the system's."),
    option("--tls-cert", type=_FILE, help="This client's PEM certificate, for mutual TLS."),
    option(
        "--tls-key",
        type=_FILE,
        help=f"Its private key, if that is in another file. {KEY_PASSWORD} unlocks it.",
    ),
)
_LOGIN = under_heading(
    "Kafka login",
    option(
        "--sasl",
        type=click.Choice(_MECHANISMS, case_sensitive=False),
        help="Log in with this mechanism.",
    ),
    option("--sasl-user", metavar="NAME", help="The user name to log in with."),
    option(
        "--sasl-password-file", type=_FILE, help=f"A file with the password. Or set {PASSWORD}."
    ),
    option(
        "--sasl-token-from",
        metavar="MODULE:FUNCTION",
        help="For oauthbearer: a function that returns a token, or (token, expiry).",
    ),
    option(
        "--sasl-without-tls",
        is_flag=True,
        help="Let plain or oauthbearer send its secret unencrypted to another machine.",
    ),
)


def kafka_options(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def with_cluster(*args: Any, **given: Any) -> Any:
        take = given.pop
        cluster = Cluster(
            brokers=take("broker"),
            prefix=take("prefix"),
            names=take("topic_names"),
            tls=_tls(take("tls"), take("tls_ca"), take("tls_cert"), take("tls_key")),
            login=_login(
                take("sasl"), take("sasl_user"), take("sasl_password_file"), take("sasl_token_from")
            ),
            sasl_without_tls=take("sasl_without_tls"),
            layout=take("layout"),
            keep_time=take("keep_time"),
        )
        return command(*args, cluster=cluster, **given)

    return together(_CONNECTION, _TLS, _LOGIN, _LAYOUT)(with_cluster)


def _tls(
    wanted: bool, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext | None:
    if not (wanted or ca or cert or key):
        return None
    if key and not cert:
        raise MicropatchError("--tls-key needs --tls-cert")
    try:
        context = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise MicropatchError(f"--tls-ca: {ca} holds no PEM certificate") from None
    if cert:
        try:
            # Always pass a password, even an empty one, or OpenSSL may prompt for it on the
            # terminal.
            context.load_cert_chain(cert, key, os.environ.get(KEY_PASSWORD, ""))
        except ssl.SSLError:
            raise MicropatchError(
                f"cannot use the certificate {cert} with the key in {key or cert}; check that "
                f"both are PEM, that they match, and {KEY_PASSWORD} if the key is locked"
            ) from None
    return context


def _tokens(reference: str | None) -> TokenProvider:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", reference or ""):
        # Do not quote the value in the message, since it may be the token itself.
        raise MicropatchError(
            "--sasl oauthbearer needs --sasl-token-from MODULE:FUNCTION, "
            "such as auth:token for an auth.py in this folder"
        )
    assert reference is not None
    try:
        function = find(reference, Path.cwd())
    except MicropatchError as error:
        raise MicropatchError(f"--sasl-token-from: {error}") from None
    if callable(function):
        # A callback written for confluent-kafka takes one argument, its configuration.
        for arguments in ((), (None,)):
            with contextlib.suppress(TypeError, ValueError):
                inspect.signature(function).bind(*arguments)
                return TokenProvider(reference, functools.partial(function, *arguments))
    raise MicropatchError(
        f"--sasl-token-from: expected {reference} to be a function of no arguments"
    )


def _login(
    mechanism: str | None, user: str | None, file: Path | None, tokens: str | None
) -> PasswordLogin | TokenProvider | None:
    if mechanism == "oauthbearer":
        if user or file:
            raise MicropatchError("--sasl oauthbearer takes no user or password, only a token")
        return _tokens(tokens)
    if tokens:
        raise MicropatchError("--sasl-token-from needs --sasl oauthbearer")
    if mechanism is None:
        if user or file:
            raise MicropatchError("a user or a password needs a mechanism; add --sasl")
        return None
    try:
        password = file.read_text("utf-8").rstrip("\r\n") if file else os.environ.get(PASSWORD)
    except UnicodeDecodeError:
        raise MicropatchError(f"--sasl-password-file: {file} is not UTF-8 text") from None
    if not user or not password:
        raise MicropatchError(
            f"--sasl needs --sasl-user, and a password in {PASSWORD} or --sasl-password-file"
        )
    return PasswordLogin(mechanism.upper(), user, password)
