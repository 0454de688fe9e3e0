import importlib
import sys

import pytest

from micropatch import ContractTypeError, Gate
from micropatch.streams.loader import load_type
from support.make_type import make_type

RULED = "name: t\nschema: s.json\nrules: [checks:rule]"
MODELS = """
    from __future__ import annotations
    from pydantic import BaseModel
    import parts.line

    class Line(BaseModel):
        note: str

    class Order(BaseModel):
        first: parts.line.Line
        own: Line | None = None
        later: Later | None = None

    class Later(BaseModel):
        n: int
"""


def with_models(save, folder):
    save(f"{folder}/schemas.py", MODELS)
    save(f"{folder}/parts/line.py", "import pydantic\nclass Line(pydantic.BaseModel):\n  n: int")
    return load_type(save(f"{folder}/t.yaml", "name: t\nmodel: schemas:Order"))


def test_a_users_schemas_module_with_siblings_and_forward_references(save):
    outcome = Gate(with_models(save, "a")).repair('{"first": {"n": "1"}, "later": {}}')
    assert [issue.path for issue in outcome.issues] == ["/first/n", "/later/n"]


def test_a_models_hash_does_not_depend_on_its_folder(save):
    assert with_models(save, "a").schema_hash == with_models(save, "b").schema_hash


@pytest.mark.parametrize(
    "code",
    [
        "from helpers import NAME\ndef rule(contract): return NAME",
        "from . import helpers\ndef rule(contract): return helpers.NAME",
        "def rule(contract):\n  import helpers\n  return helpers.NAME",
    ],
)
def test_two_folders_keep_their_own_modules(save, code):
    path, rules = list(sys.path), {}
    for folder in ("a", "b"):
        save(f"{folder}/s.json", "{}")
        save(f"{folder}/helpers.py", f"NAME = {folder!r}")
        save(f"{folder}/checks.py", code)
        rules[folder] = load_type(save(f"{folder}/t.yaml", RULED)).rules["checks:rule"]
    assert {folder: rule({}, {}) for folder, rule in rules.items()} == {"a": "a", "b": "b"}
    assert sys.path == path
    assert not {"checks", "helpers"} & set(sys.modules)


def test_a_module_that_the_application_imports_is_shared_with_it(save, tmp_path, monkeypatch):
    save("own_state.py", "SEEN = []")
    save("checks.py", "import own_state\ndef rule(contract): own_state.SEEN.append(contract)")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        Gate.load(save("t.yaml", RULED)).repair("7")
        assert importlib.import_module("own_state").SEEN == [7]
    finally:
        del sys.modules["own_state"], sys.modules["checks"]


def test_a_file_named_like_a_standard_module_can_be_named_and_shadows_nothing(save):
    save("types.py", "import types\ndef rule(contract): return types.SimpleNamespace.__name__")
    kind = load_type(save("t.yaml", RULED.replace("checks", "types")))
    assert kind.rules["types:rule"]({}, {}) == "SimpleNamespace"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda value: (value, None), None),
        (lambda value, facts: (value, facts), "facts"),
        (lambda value, context=None: (value, context), "facts"),
        (lambda value, *, context: (value, context), "facts"),
        (lambda value, context=None, /: (value, context), "facts"),
        (lambda value, limit=3: (value, limit), 3),
    ],
)
def test_a_function_gets_the_context_only_if_it_asks(function, expected):
    spec = {"rules": ["f"], "repair": {"derived": {"/a": "f"}, "resolvers": {"/b": "f"}}}
    kind = make_type(spec, {}, functions={"f": function})
    for adapted in (kind.rules["f"], kind.derived["/a"], kind.resolvers["/b"]):
        assert adapted(1, "facts") == (1, expected)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def rules(contract): ...", "checks has no rule; did you mean rules?"),
        ("rule = 3", "expected checks:rule to be a function"),
        ("def rule(): ...", "to take (value) or (value, context), but it takes ()"),
        ("def rule(a, b, c): ...", "but it takes (a, b, c)"),
        ("async def rule(contract): ...", "not `async def`"),
        ("\n\n1 / 0", "raised ZeroDivisionError: division by zero (checks.py, line 3)"),
        ("def rule(:", "raised SyntaxError"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("import not_installed", "No module named 'not_installed' (checks.py, line 1)"),
    ],
)
def test_wrong_code_is_named(save, fault, code, words):
    save("checks.py", code)
    message = fault(RULED)
    assert message.startswith("rules[checks:rule]: ")
    assert words in message


def test_a_wrong_reference_is_named(save, fault):
    save("check.py", "Order = dict")
    assert fault(RULED).endswith("among the installed packages; did you mean check?")
    assert "model: expected module:name" in fault("name: t\nmodel: check.Order")
    assert "model: expected a pydantic model" in fault("name: t\nmodel: check:Order")


def test_a_type_made_in_memory_is_checked_like_a_file():
    with pytest.raises(ContractTypeError, match="did you mean locked"):
        make_type({"lockd": []}, {})
