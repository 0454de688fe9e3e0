import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from micropatch import Gate
from micropatch.cli.main import main
from micropatch.streams.loader import load_type
from support.types import ORDER_SCHEMA, order

MODEL = "import pydantic\nclass SalesOrder(pydantic.BaseModel):\n  n: int"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app").mkdir()
    Path("app/order.schema.json").write_text(json.dumps(ORDER_SCHEMA))
    Path("app/models.py").write_text(MODEL)


def init(*arguments):
    return CliRunner().invoke(main, ["init", *arguments])


def turned_on(path):
    Path(path).write_text(re.sub("(?m)^# ", "", Path(path).read_text()))
    return load_type(path)


def test_the_type_only_validates_until_its_comments_are_turned_on():
    assert init("app/order.schema.json").exit_code == 0
    reply = json.dumps(order(status="open"))
    assert Gate.load("app/order.yaml").repair(reply).reason == "invalid"
    assert Gate(turned_on("app/order.yaml")).repair(reply).contract == order()


@pytest.mark.parametrize(
    ("arguments", "written", "name"),
    [
        (["app/models.py:SalesOrder"], "app/sales_order.yaml", "sales_order"),
        (["app.models:SalesOrder"], "sales_order.yaml", "sales_order"),
        (["app/order.schema.json", "--output", "mine.yaml"], "mine.yaml", "order"),
    ],
)
def test_the_written_type_finds_its_shape(arguments, written, name):
    assert written in init(*arguments).output
    assert load_type(written).name == name


@pytest.mark.parametrize(
    "schema",
    [
        {"enum": ["a"]},
        {"items": {"$ref": "#"}},
        {"properties": {key: {"enum": ["a"]} for key in ("a, b", "c\nd: e", "#", "{x}", "f/g")}},
        {"properties": {f"k{n}": {"enum": ["a"]} for n in range(300)}},
    ],
)
def test_the_comments_are_valid_for_any_schema(schema):
    Path("2026.json").write_text(json.dumps(schema))
    assert init("2026.json").exit_code == 0
    assert turned_on("2026.yaml").policy.framing


def test_an_existing_file_is_left_alone():
    Path("app/order.yaml").write_text("mine")
    result = init("app/order.schema.json")
    assert (result.exit_code, Path("app/order.yaml").read_text()) == (2, "mine")
    assert "already exists" in result.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gone.json"], "no such file"),
        (["app/models.py"], "app/models.py:Order"),
        (["app/models.py:Order"], "did you mean SalesOrder?"),
        (["app/models.py:SalesOrder", "--output", "t.yaml"], "put t.yaml beside app/models.py"),
    ],
)
def test_nothing_is_written_for_a_wrong_call(arguments, words):
    result = init(*arguments)
    assert (result.exit_code, list(Path().rglob("*.yaml"))) == (2, [])
    assert words in result.output


def test_a_sample_contract_is_no_schema():
    Path("sample.json").write_text('{"title": "Order 7", "total": 3, "lineItems": []}')
    assert "is it a sample?" in init("sample.json").output


def test_a_large_schema_shows_every_top_level_key_and_the_objects_that_are_likely_to_be_used():
    def holding(**members):
        return {"type": "object", "properties": members}

    themes = {f"theme{n}": holding(**{f"ink{n}_{m}": {} for m in range(30)}) for n in range(90)}
    schema = holding(config=holding(**themes), encoding=holding(x=holding(field={}, type={})))
    Path("chart.json").write_text(json.dumps(schema))
    assert init("chart.json").exit_code == 0
    listed = re.findall(r"^##   (.*)", Path("chart.yaml").read_text(), re.MULTILINE)
    assert listed[0] == "/config, /encoding"
    assert "/encoding/x: field, type" in listed
    assert len(listed) <= 61
