"""A Faust app whose agents read only from memory."""

import faust
from faust.transport import base


class _IdleConsumer(base.Consumer):
    """A stream looks at its app's consumer even when it reads a channel. It never calls one."""


_IdleConsumer.__abstractmethods__ = frozenset()


class _NoTransport(base.Transport):
    Consumer = _IdleConsumer


def channel_app() -> faust.App:
    """Start its agents, not the app itself, which would make a data folder and look for Kafka."""
    app = faust.App("micropatch", web_enabled=False)
    # Faust's own driver is never used, and with aiokafka 0.15 it cannot even be imported.
    app.transport = _NoTransport([], app)
    app.flow_control.resume()
    return app
