"""Which changes of the user's code `diff` lets pass."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from micropatch.schemas import bundled
from support.operating import call
from support.types import ORDER_SCHEMA

TYPE = {"name": "order", "schema": "order.json", "rules": ["checks:rule"]}


@pytest.fixture
def wider(tmp_path):
    """What `diff` calls wider between two folders, each given as the text of its files."""

    def compare(old, new, name=""):
        for side, files in (("old", old), ("released/new", new)):
            files = {"order.json": json.dumps(ORDER_SCHEMA), "order.yaml": TYPE} | files
            for file, text in files.items():
                (path := tmp_path / side / file).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text if isinstance(text, str) else json.dumps(text))
        result = call("diff", tmp_path / "old" / name, tmp_path / "released/new" / name, "--json")
        assert result.exit_code in (0, 1) and result.stdout, result.output
        found = [shift["change"] for shift in json.loads(result.stdout)["wider"]]
        assert result.exit_code == bool(found)
        return found

    return compare


def with_limit(files, limit):
    files = {"checks.py": files} if isinstance(files, str) else files
    return {
        name: text.replace("100", limit) if isinstance(text, str) else text
        for name, text in files.items()
    }


RULE = "def rule(order):\n    return "
HELPERS = {"helpers.py": "MOST = 100\ndef most(): return MOST"}
PYDANTIC = "from pydantic import *\n"
USES = {
    "body": RULE + "100",
    "constant": "MOST = 100\n" + RULE + "MOST",
    "helper": "def most(): return 100\n" + RULE + "[most() for _ in order]",
    "mutated": "MOST = {}\nMOST['a'] = 100\n" + RULE + "MOST",
    "default": "MOST = 100\ndef rule(order, MOST=MOST): return MOST",
    "closure": "def make(n): return lambda order: n\nrule = make(100)",
    "lambda": "rule = [lambda o: 1, lambda o: 100][1]",
    "partial": "from functools import partial\nrule = partial(lambda n, o: n, 100)",
    "instance": "class R:\n  def __call__(s, o): return s.n\nrule = R()\nrule.n = 100",
    "held connection": "import sqlite3\nclass R:\n  def __call__(s, o): return s.db\nrule = R()\n"
    "rule.db = sqlite3.connect(':memory:', 100)",
    "base class": "class B:\n  def n(s): return 100\nclass R(B): pass\n" + RULE + "R().n()",
    "property": "class R:\n  @property\n  def n(s): return 100\n" + RULE + "R().n",
    "static": "class R:\n  @staticmethod\n  def n(): return 100\n" + RULE + "R.n()",
    "cached": "import functools\n@functools.cache\ndef most(): return 100\n" + RULE + "most()",
    "dispatch": "import functools\n@functools.singledispatch\ndef f(x): pass\n"
    "@f.register\ndef _(x: int): return 100\n" + RULE + "f(1)",
    "decorator": "def d(f): return lambda o: f(o) or 100\n@d\n" + RULE + "None",
    "registry": "ALL = []\n@ALL.append\ndef one(): return 100\n" + RULE + "ALL",
    "regex": "import re\nMATCH = re.compile('a{100}').match\n" + RULE + "MATCH",
    "decimal": "from decimal import Decimal\nMOST = {Decimal('100'), 'a'}\n" + RULE + "MOST",
    "enum": "import enum\nclass E(enum.Enum):\n  A = 100\n" + RULE + "E(1)",
    "dataclass": "from dataclasses import *\n@dataclass\nclass C:\n"
    "  n: list = field(default_factory=lambda: [100])\n" + RULE + "C()",
    "named tuple": "from typing import *\nclass C(NamedTuple):\n  n: int = 100\n" + RULE + "C()",
    "model": PYDANTIC + "class M(BaseModel):\n  n: int = Field(le=100)\n" + RULE + "M(**order)",
    "adapter": PYDANTIC
    + "class M(BaseModel):\n  n: int = Field(le=100)\nA = TypeAdapter(list[M])\n"
    + RULE
    + "A",
    "connection": "import sqlite3\nDB = sqlite3.connect(':memory:')\n"
    "DB.execute('create view v as select 100')\n" + RULE + "DB",
    "globals": "MOST = 100\n" + RULE + "globals()['MO' + 'ST']",
    "exec": "exec('def rule(order): return 100')",
    "sibling": HELPERS | {"checks.py": "import helpers\n" + RULE + "helpers.most()"},
    "imported name": HELPERS | {"checks.py": "from helpers import *\n" + RULE + "most()"},
    "late import": HELPERS | {"checks.py": "def rule(o):\n  import helpers\n  return helpers.MOST"},
    "whole module": HELPERS | {"checks.py": "import helpers\n" + RULE + "getattr(helpers, 'x')"},
    "package": {
        "lib/limits.py": "MOST = 100",
        "checks.py": "import lib.limits\n" + RULE + "lib.limits.MOST",
    },
    "data at import": {
        "data/most": "100",
        "checks.py": "from pathlib import Path\nHERE = Path(__file__).parent\n"
        "MOST = (HERE / 'data' / 'most').read_text()\n" + RULE + "HERE, MOST",
    },
    "data file": {
        "most.txt": "100",
        "checks.py": "from pathlib import Path\n" + RULE + "Path(__file__).with_name('most.txt')",
    },
    "converter": {
        "checks.py": RULE + "100",
        "order.yaml": TYPE | {"rules": [], "repair": {"convert": {"/note": "checks:rule"}}},
    },
    "derived": {
        "checks.py": RULE + "100",
        "order.yaml": TYPE | {"rules": [], "repair": {"derived": {"/total": "checks:rule"}}},
    },
    "resolver": {
        "checks.py": RULE + "100",
        "order.yaml": TYPE | {"rules": [], "repair": {"resolvers": {"/note": "checks:rule"}}},
    },
    "loop": {
        "checks.py": "from micropatch import Loop\nloop = Loop(patcher=lambda r, t: 100)",
        "order.yaml": TYPE | {"rules": [], "loop": "checks:loop"},
    },
}

MODEL_TYPE = {"order.yaml": {"name": "order", "model": "checks:Order"}}
MODEL = (
    PYDANTIC
    + "from typing import *\nfrom datetime import date\nclass Order(BaseModel):\n  n: int\n"
)
AFTER = "  @model_validator(mode='after')\n  def check(self): return "
IN_A_MODEL = {
    "field validator": "  @field_validator('n')\n  @classmethod\n  def check(cls, n): return 100",
    "annotated": "  m: Annotated[int, AfterValidator(lambda n: 100)] | None",
    "method": "  def most(self): return 100\n" + AFTER + "self.most()",
    "class variable": "  MOST: ClassVar[int] = 100\n" + AFTER + "self.MOST",
    "private attribute": "  _most: int = 100\n" + AFTER + "self._most",
    "post init": "  def model_post_init(self, _): assert self.n < 100",
    "init": "  def __init__(self, **data): super().__init__(n=100)",
    "bound on a date": "  day: date = Field(le=date(2100, 1, 1))",
    "hidden bound": "  m: Annotated[int, Field(le=100), WithJsonSchema({'type': 'integer'})]",
    "config": "  model_config = ConfigDict(str_max_length=100)\n  o: 'list[Order]'",
}
USES |= {name: MODEL_TYPE | {"checks.py": MODEL + body} for name, body in IN_A_MODEL.items()}


@pytest.mark.parametrize("name", USES)
def test_a_change_in_anything_that_the_code_uses_is_wider(wider, name):
    assert wider(with_limit(USES[name], "100"), with_limit(USES[name], "999"))


@pytest.mark.parametrize("name", USES)
def test_the_same_code_with_a_comment_in_another_folder_is_no_change(wider, name):
    files = with_limit(USES[name], "100")
    commented = '"""The checks."""\n# More.\n\n' + files["checks.py"]
    assert wider(files, files | {"checks.py": commented}) == []


def test_it_names_the_part_that_changed_but_not_its_value(wider):
    files = USES["sibling"]
    assert wider(files, with_limit(files, "999")) == ["checks:rule changed, in MOST"]


def test_layout_docstrings_and_unused_code_are_no_change(wider):
    old = """
import logging, helpers
log = logging.getLogger(__name__)
UNUSED = 1
def rule(order):
    if order['a'] and helpers.most() or not order: log.info('odd')
"""
    new = '''
import logging

import helpers

log = logging.getLogger(__name__)
UNUSED = 2


def rule(order: dict) -> None:
    """Notes odd orders."""
    if (
        order["a"]  # the usual case
        and helpers.most()
        or not order
    ):
        log.info("odd")
'''
    more = {"helpers.py": HELPERS["helpers.py"] + "\ndef least(): return 1"}
    assert wider(HELPERS | {"checks.py": old}, more | {"checks.py": new}) == []


@pytest.mark.parametrize("limit", ["100", "999"])
def test_a_function_that_moved_is_compared_by_its_code(wider, limit):
    old = {"checks.py": HELPERS["helpers.py"] + "\n" + RULE + "most()"}
    new = with_limit(HELPERS, limit) | {
        "rules.py": "from helpers import most\ndef renamed(order): return most()",
        "order.yaml": TYPE | {"rules": ["rules:renamed"]},
    }
    assert bool(wider(old, new)) is (limit != "100")


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("  at: AwareDatetime", "  at: NaiveDatetime", False),
        ("  day: PastDate", "  day: date", False),
        ("  key: SecretStr", "  key: str", False),
        ("", "  @field_validator('n', mode='before')\n  def v(cls, n): return n", False),
        (AFTER + "self", AFTER + "self\n  @field_validator('n')\n  def v(cls, n): return 1", False),
        (AFTER + "self", "", False),
        ("", AFTER + "self", True),
        ("  m: int = Field(le=9)", "  m: int = Field(le=5, description='Few')", True),
        ("  m: Literal['a', 'b']\n" + AFTER + "self", "  m: Literal['a']\n" + AFTER + "self", True),
        ("  a: str\n  b: str", "  b: str\n  a: str", True),
        (AFTER + "self", AFTER + "self\n  def pretty(self): return 1", True),
    ],
)
def test_a_pydantic_model(wider, old, new, passes):
    found = wider(*(MODEL_TYPE | {"checks.py": MODEL + body} for body in (old, new)))
    assert bool(found) is not passes, found


def test_the_order_of_fields_counts_for_a_validator_that_reads_earlier_ones(wider):
    check = "  @field_validator('b')\n  def v(cls, b, info): return info.data.get('a')"
    bodies = ("  a: str\n  b: str\n" + check, "  b: str\n  a: str\n" + check)
    assert wider(*(MODEL_TYPE | {"checks.py": MODEL + body} for body in bodies))


@pytest.mark.parametrize("limit", ["100", "999"])
def test_a_gate_defined_in_python(wider, limit):
    app = {
        "app.py": "from micropatch import Gate\n"
        "gate = Gate.define({'type': 'object'}, rules=[lambda order: 100])"
    }
    assert bool(wider(app, with_limit(app, limit), "app.py:gate")) is (limit != "100")


@pytest.mark.parametrize("limit", ["100", "999"])
def test_code_that_only_one_checkout_could_load_is_compared_as_a_file(
    wider, tmp_path, monkeypatch, limit
):
    files = {"src/shop_rules.py": RULE + "100", "types/order.json": "{}"}
    files["types/order.yaml"] = TYPE | {"rules": ["shop_rules:rule"]}
    monkeypatch.syspath_prepend(tmp_path / "released/new/src")
    try:
        found = wider(files, with_limit(files, limit), "types")
    finally:
        del sys.modules["shop_rules"]
    assert ["both versions import" in each for each in found] == [True] * (limit != "100")


@pytest.mark.parametrize("name", ["analysis", "graph", "trip"])
def test_a_copy_of_a_bundled_type_is_the_same(tmp_path, name):
    for side in ("old", "new"):
        shutil.copytree(Path(bundled.__file__).with_name(name), tmp_path / side)
    result = call("diff", tmp_path / "old", tmp_path / "new")
    assert (result.exit_code, result.stdout) == (
        0,
        "Authority is the same.\n\nNo authority widens.\n",
    )
