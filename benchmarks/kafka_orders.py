"""Orders for the Kafka benchmarks. They differ, or they would compress better than real ones."""

import json
import random
import string
from pathlib import Path

from support.types import write_type

_RANDOM = random.Random(0)
_WORDS = [
    "".join(_RANDOM.choices(string.ascii_lowercase, k=_RANDOM.randint(3, 9))) for _ in range(20_000)
]
TABLE_ROWS = 100_000


def plain_type(folder: Path) -> Path:
    """A JSON Schema with no rules: the cheapest valid path, and so the hardest to compare with."""
    return write_type(folder, repair={"framing": True, "enums": ["/status", "/lines/*/unit"]})


def type_with_table(folder: Path) -> Path:
    rng = random.Random(1)
    names = {"A", *(" ".join(rng.choices(_WORDS, k=3)) for _ in range(TABLE_ROWS - 1))}
    (folder / "products.csv").write_text("identity\n" + "\n".join(sorted(names)))
    return write_type(folder, name="named", repair={"resolvers": {"/lines/*/sku": "products.csv"}})


def order(number: int, size: int = 1000, faults: int = 0) -> bytes:
    """Of about `size` bytes. With `faults`, so many units are in capitals, and it is in a fence."""
    rng = random.Random(number)
    count = size // 77
    lines = [
        {"sku": f"SKU-{rng.randrange(10**6):06}", "qty": rng.randint(1, 500), "unit": "kg"}
        for _ in range(count)
    ]
    for fault in range(faults):
        lines[fault * count // faults]["unit"] = "KG"
    contract = {"customer": f"c{number}", "status": "OPEN", "currency": "EUR", "lines": lines}
    left = size - len(json.dumps(contract | {"note": ""}))
    text = json.dumps(contract | {"note": " ".join(rng.choices(_WORDS, k=left // 4))[:left]})
    return (f"```json\n{text}\n```" if faults else text).encode()


def naming(number: int, unknown: int) -> bytes:
    """For `type_with_table`: an order with so many products that the table does not have."""
    rng = random.Random(f"names {number}")
    names = ["A", *(" ".join(rng.choices(_WORDS, k=3)) for _ in range(unknown))]
    lines = [{"sku": name, "qty": 1, "unit": "kg"} for name in names]
    return json.dumps(
        {"customer": "c", "status": "OPEN", "currency": "EUR", "lines": lines}
    ).encode()


def record(number: int, value: bytes, **more) -> dict:
    headers = [("micropatch-id", b"%d" % number)]
    return {"key": b"key-%d" % number, "value": value, "headers": headers, **more}
