"""Settings for every test, and the real broker for the tests that ask for it.

Each test process starts its own broker, so a test can look at the whole cluster while others run.
"""

import gc
import os

import pytest

from support.broker import BrokerUnavailable, running
from support.model_server import is_provider_setting

gc.set_threshold(50_000)  # as the command does, which many tests call in this process


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """What earlier files have imported stays, and every full collection would walk it again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """A developer's own keys and options must never steer a test."""
    for name in list(os.environ):
        if is_provider_setting(name) or name.startswith(("MICROPATCH_", "OTEL_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_system_certificates(request, monkeypatch):
    """Each HTTP client would load them all, which takes longer than most tests do."""
    if not request.node.get_closest_marker("install"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", os.devnull)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """The folder that holds the broker's certificates, and a client's."""
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture(scope="session")
def broker(certificates):
    """`broker.address` is open to all. `broker.address_for` gives `SSL` and `SASL_SSL`."""
    from support.kafka_security import secure

    try:
        with running(**secure(certificates)) as started:
            yield started
    except BrokerUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def topics(broker):
    """An independent client, on a prefix of this test's own."""
    from support.kafka_client import Topics

    return Topics(broker.address)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)
    # The longest tests start first, so that no process is left to finish one alone.
    items.sort(key=lambda item: not item.get_closest_marker("kafka"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("kafka") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"A Kafka test may not be skipped in CI: {report.longrepr}"
    return report
