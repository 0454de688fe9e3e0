"""What we use of aiokafka's internals lies in one package, and still exists in aiokafka.

After an upgrade of aiokafka, a failure here names what has moved. The package is parsed and never
imported, so that these tests still run when importing it would fail.
"""

import ast
import asyncio
import inspect
import pkgutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[4]
INTERNALS = {*(ROOT / "streams/kafka/client/internals").glob("*.py")}
SOURCE = {path.resolve() for name in ("streams", "src") for path in (ROOT / name).rglob("*.py")}
DOCUMENTED = {"aiokafka", "aiokafka.admin", "aiokafka.errors"}
UNDOCUMENTED = {"AIOKafkaClient", "codec", "client", "_client", "resources", "topic_errors"}

# For each class: arguments to make one, the attributes that we read or write, and the methods
# that we call or override, with their parameters.
USED = {
    "aiokafka:AIOKafkaProducer": ((), "client", {}),
    "aiokafka:AIOKafkaConsumer": ((), "_client", {}),
    "aiokafka.admin:AIOKafkaAdminClient": (
        (),
        "_client",
        {"_send_request": "request node_id", "_send_to_controller": "request"},
    ),
    "aiokafka:AIOKafkaClient": (
        (),
        "cluster _bootstrap_servers _client_id _sync_task",
        {
            "bootstrap": "",
            "close": "",
            "force_metadata_update": "",
            "get_random_node": "",
            "ready": "node_id group",
            "send": "node_id request group",
            "_md_synchronizer": "",
            "_metadata_update": "cluster_metadata topics",
        },
    ),
    "aiokafka.cluster:ClusterMetadata": (
        (),
        "config controller _bootstrap_brokers",
        {
            "brokers": "",
            "broker_metadata": "broker_id",
            "leader_for_partition": "partition",
            "update_metadata": "metadata",
            "_generate_bootstrap_brokers": "",
        },
    ),
    "aiokafka.conn:AIOKafkaConnection": (
        ("localhost", 9092),
        "_client_id _requests _sasl_oauth_token_provider _versions",
        {
            "authenticator_oauth": "",
            "connected": "",
            "send": "request expect_response",
            "_do_sasl_handshake": "",
        },
    ),
    "aiokafka.protocol.metadata:MetadataRequest": (([],), "_allow_auto_topic_creation", {}),
    "aiokafka.producer.message_accumulator:BatchBuilder": (
        (1000, 0),
        "_buffer _builder _relative_offset",
        {
            "size": "",
            "_build": "",
            "_set_producer_state": "producer_id producer_epoch base_sequence",
        },
    ),
}


def nodes(paths, *kinds):
    trees = (ast.parse(path.read_text()) for path in paths)
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kinds)]


def moved(name):
    """What is missing or changed among the parts of one class that we use."""
    arguments, attributes, methods = USED[name]

    async def make():  # Nothing is started, so nothing connects.
        return pkgutil.resolve_name(name)(*arguments)

    made = asyncio.run(make())
    made._closed = True  # or a producer or consumer warns that it was never stopped
    found = [f"{name}.{a} is gone" for a in [*attributes.split(), *methods] if not hasattr(made, a)]
    for method, expected in methods.items():
        if hasattr(made, method):
            parameters = " ".join(inspect.signature(getattr(made, method)).parameters)
            if parameters != expected:
                found.append(f"{name}.{method} takes ({parameters}), not ({expected})")
    return found


def test_every_name_that_we_import_from_aiokafka_exists():
    missing = []
    for node in nodes(INTERNALS, ast.ImportFrom):
        for alias in node.names if node.module.startswith("aiokafka") else ():
            try:
                pkgutil.resolve_name(f"{node.module}.{alias.name}")
            except (ImportError, AttributeError):
                missing.append(f"{node.module}.{alias.name}")
    assert not missing, f"aiokafka no longer has {missing}"


@pytest.mark.parametrize("name", USED)
def test_every_attribute_that_we_use_or_override_is_still_there(name):
    assert not (found := moved(name)), "; ".join(found)


def test_a_moved_attribute_or_a_changed_method_is_named(monkeypatch):
    name = "aiokafka.conn:AIOKafkaConnection"
    monkeypatch.delattr(pkgutil.resolve_name(name), "_do_sasl_handshake")
    monkeypatch.setattr(pkgutil.resolve_name(name), "send", lambda self, frame: None)
    assert moved(name) == [
        f"{name}._do_sasl_handshake is gone",
        f"{name}.send takes (frame), not (request expect_response)",
    ]


def test_the_list_has_every_private_name_of_aiokafkas_that_we_use():
    """A private name is taken to be aiokafka's if a class in the list has it."""

    async def private_names():
        made = [pkgutil.resolve_name(name)(*USED[name][0]) for name in USED]
        names = {name for each in made for name in dir(each) if name[0] == "_" != name[1]}
        for each in made:
            each._closed = True
        return names

    used = {node.attr for node in nodes(INTERNALS, ast.Attribute)}
    used |= {node.name for node in nodes(INTERNALS, ast.FunctionDef, ast.AsyncFunctionDef)}
    listed = {name for _, names, methods in USED.values() for name in [*names.split(), *methods]}
    also_ours = {"_closed"}
    assert used & asyncio.run(private_names()) <= listed | also_ours


def reached(path):
    """What a module uses of aiokafka beyond its documented API."""
    modules, names = set(), set()
    for node in nodes([path], ast.Import, ast.ImportFrom, ast.Attribute):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif node.module:
            modules.add(node.module)
            names |= {alias.name for alias in node.names}
    modules = {name for name in modules if name.startswith("aiokafka")}
    return modules and (modules - DOCUMENTED) | (names & UNDOCUMENTED)


def test_only_one_package_reaches_into_aiokafka():
    found = {path for path in SOURCE if reached(path)}
    assert found == {path for path in INTERNALS if path.name != "__init__.py"}


def test_no_client_is_made_without_our_safeguards():
    clients = {"AIOKafkaProducer", "AIOKafkaConsumer", "AIOKafkaClient", "AIOKafkaAdminClient"}
    for path in SOURCE - INTERNALS:
        called = {getattr(call.func, "id", None) for call in nodes([path], ast.Call)}
        assert not clients & called, path
