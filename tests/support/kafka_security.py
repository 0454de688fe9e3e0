"""Certificates, users and listeners that make the test broker a secured cluster as well."""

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
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": (folder / "server.pem").as_posix(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": (folder / "ca.pem").as_posix(),
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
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


def _key(certificate: trustme.LeafCert, password: str | None = None) -> bytes:
    """As PKCS #8, the one form that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else None
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        lock or serialization.NoEncryption(),
    )
