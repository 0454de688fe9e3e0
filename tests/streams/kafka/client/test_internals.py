"""An upgrade of aiokafka should mean reading a few modules of ours."""

import ast
from pathlib import Path

from micropatch import streams
from micropatch.streams.kafka.client import batch, internals, offsets, sessions

DOCUMENTED = {"aiokafka", "aiokafka.admin", "aiokafka.errors"}
UNDOCUMENTED = {"AIOKafkaClient", "codec", "client", "_client", "resources", "topic_errors"}


def reached(path):
    """What a module uses of aiokafka's insides."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    modules, names = set(), {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.add(node.module)
            names |= {alias.name for alias in node.names}
    modules = {name for name in modules if name.startswith("aiokafka")}
    return modules and (modules - DOCUMENTED) | (names & UNDOCUMENTED)


def test_only_these_modules_reach_into_aiokafka():
    found = {path: reached(path) for path in Path(streams.__file__).parent.rglob("*.py")}
    allowed = {Path(module.__file__) for module in (batch, internals, offsets, sessions)}
    assert {path for path in found if found[path]} == allowed


def test_no_client_is_left_to_wait_for_a_frozen_broker():
    clients = {"AIOKafkaProducer", "AIOKafkaConsumer", "AIOKafkaClient", "AIOKafkaAdminClient"}
    for path in Path(streams.__file__).parent.rglob("*.py"):
        calls = [node for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Call]
        names = [getattr(call.func, "id", None) for call in calls]
        assert sum(name in clients for name in names) <= names.count("wary"), path
