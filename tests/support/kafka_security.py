"""Certificates, users and listeners that make the test broker a secured cluster as well."""

import base64
import json
import time
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from support.broker import HOST

PASSWORD = "correct-horse-7f3a"
KEY_PASSWORD = "key-phrase-91bc"
ADMIN = "admin"
"""May do anything, as may the holder of `client.pem`, and anyone on the PLAINTEXT listener."""
LIMITED = "limited"
"""May do only what a test grants."""


def secure(folder: Path) -> dict:
    """Write the certificates to `folder`, and return the options for a `Broker`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    server = authority.issue_cert(HOST)
    (folder / "server.pem").write_bytes(_key(server) + server.cert_chain_pems[0].bytes())
    client = authority.issue_cert("client.test", common_name=ADMIN)
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(_key(client, KEY_PASSWORD))

    modules = "org.apache.kafka.common.security"
    scram = f"{modules}.scram.ScramLoginModule required;"
    plain = f'{modules}.plain.PlainLoginModule required user_{ADMIN}="{PASSWORD}";'
    bearer = f"{modules}.oauthbearer.OAuthBearerLoginModule required"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": (folder / "server.pem").as_posix(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": (folder / "ca.pem").as_posix(),
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        # Kafka's own checker of unsigned tokens. It ends a session when its token expires.
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
            f'{bearer} unsecuredLoginStringClaim_sub="{ADMIN}";'
        ),
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{ADMIN}",
    }
    users = [("256", ADMIN), ("512", ADMIN), ("512", LIMITED)]
    format_args = [
        argument
        for bits, user in users
        for argument in ("--add-scram", f"SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]")
    ]
    return {"listeners": ["SSL", "SASL_SSL"], "settings": settings, "format_args": format_args}


def token(seconds: float, user: str = ADMIN) -> str:
    """An unsigned JSON Web Token with so long to live."""
    now = time.time()
    parts = {"alg": "none"}, {"sub": user, "iat": now - 60, "exp": now + seconds}
    coded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join(coded).decode() + "."


def _key(certificate: trustme.LeafCert, password: str | None = None) -> bytes:
    """As PKCS #8, the one form that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else None
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        lock or serialization.NoEncryption(),
    )
