"""An upgrade of aiokafka should mean reading one module of ours."""

import ast
from pathlib import Path

from micropatch.streams.kafka.client import internals

ROOT = Path(__file__).resolve().parents[4]
SOURCE = [path.resolve() for name in ("streams", "src") for path in (ROOT / name).rglob("*.py")]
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


def test_only_one_module_reaches_into_aiokafka():
    found = {path: reached(path) for path in SOURCE}
    assert {path for path in found if found[path]} == {Path(internals.__file__).resolve()}


def test_no_client_is_made_without_our_safeguards():
    clients = {"AIOKafkaProducer", "AIOKafkaConsumer", "AIOKafkaClient", "AIOKafkaAdminClient"}
    for path in {*SOURCE} - {Path(internals.__file__).resolve()}:
        calls = [node for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Call]
        assert not clients & {getattr(call.func, "id", None) for call in calls}, path
