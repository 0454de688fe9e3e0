"""JSON on a terminal is the same value, but cannot control it. A pipe gets the bytes."""

import json
import sys
import unicodedata

import pytest

from micropatch.display import plain_json
from support.operating import call, lines, on_a_terminal, repaired
from support.types import order, write_type

HOSTILE = "é\\\x9b2J\x7f\u202e\u2066\u2028"
RAW = set("\x9b\x7f\u202e\u2066\u2028")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good = json.dumps(order(customer=HOSTILE), ensure_ascii=False)
    bad = json.dumps(order(status="?"))
    failing = {"id": HOSTILE, "raw": bad, "context": {"agent": HOSTILE}}
    repaired(tmp_path, failing, type=write_type(tmp_path))
    (tmp_path / "order.json").write_bytes(good.encode())
    (tmp_path / "patch.json").write_text("[]")
    (tmp_path / "cases.jsonl").write_text(json.dumps(failing | {"expected": None}))
    return tmp_path


def steady(value):
    """Without the times, which differ from run to run."""
    if isinstance(value, dict):
        return {k: steady(v) for k, v in value.items() if "seconds" not in k and k != "time"}
    return list(map(steady, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    "command",
    [
        "repair --type order.yaml order.json",
        "apply --type order.yaml order.json patch.json",
        "eval --type order.yaml cases.jsonl",
        "report outcomes.jsonl",
        "redrive --type order.yaml --file outcomes.jsonl --reason invalid --dry-run",
        "repair --type order.yaml --submissions batch.jsonl --events -",
    ],
)
def test_a_terminal_gets_escapes_and_a_pipe_gets_the_characters(folder, command):
    words = [*command.split(), "--json"]
    piped, shown = call(*words).stdout_bytes, on_a_terminal(*words)
    assert set(piped.decode()) >= RAW
    assert not set(shown) & RAW
    assert "é" in shown
    assert steady(lines(shown)) == steady(lines(piped))


def test_every_character_keeps_its_value_and_none_that_controls_is_left():
    every = "".join(chr(n) for n in range(sys.maxunicode + 1) if not 0xD800 <= n <= 0xDFFF)
    value = {"\\\x85": [every, 1]}
    shown = plain_json(json.dumps(value, ensure_ascii=False, indent="\t\r"))
    assert json.loads(shown) == value
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Zl", "Zp")]
    assert not [c for c in shown if unicodedata.bidirectional(c) in reordering]
