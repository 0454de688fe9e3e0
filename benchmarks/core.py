"""What the gate costs on valid input, and its memory on long files.

python benchmarks/core.py [--lines 1000000]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from metered import metered
from pydantic import create_model

from micropatch import Gate, Tools

MODELS = """
from datetime import date
from typing import Literal
from pydantic import BaseModel, Field

class Line(BaseModel):
    sku: str
    description: str
    quantity: int = Field(ge=1)
    unit: Literal["kg", "each"]
    price: float

class Order(BaseModel):
    customer: str
    placed: date
    status: Literal["OPEN", "DONE"]
    note: str | None = None
    lines: list[Line]
"""
COMMAND = [str(Path(sys.executable).with_name("micropatch"))]


def order(status: str = "OPEN") -> bytes:
    lines = [
        {
            "sku": f"SKU-{n:05}",
            "description": "Washers, zinc plated",
            "quantity": n + 1,
            "unit": "each",
            "price": n + 0.25,
        }
        for n in range(9)
    ]
    head = {"customer": "C-1042", "placed": "2026-08-09", "status": status, "note": None}
    return json.dumps(head | {"lines": lines}).encode()


def write_types(folder: Path) -> type:
    """One type on the pydantic model and one on its JSON Schema. Returns the model."""
    namespace: dict = {}
    exec(MODELS, namespace)
    (folder / "orders.py").write_text(MODELS)
    (folder / "order.schema.json").write_text(json.dumps(namespace["Order"].model_json_schema()))
    policy = "repair: {framing: true, enums: [/status]}"
    (folder / "model.yaml").write_text(f"name: order\nmodel: orders:Order\n{policy}")
    (folder / "schema.yaml").write_text(f"name: order\nschema: order.schema.json\n{policy}")
    return namespace["Order"]


def valid_path(folder: Path, model: type) -> None:
    text = order()
    calls = {
        "pydantic's model_validate_json": model.model_validate_json,
        "Gate.repair, pydantic model": Gate.load(folder / "model.yaml").repair,
        "Gate.repair, JSON Schema": Gate.load(folder / "schema.yaml").repair,
    }
    assert all(call(text).accepted for call in list(calls.values())[1:])
    print(f"A valid contract of {len(text):,} bytes; CPU time, median of 41 rounds")
    compare({name: partial(call, text) for name, call in calls.items()})


def compare(calls: dict) -> None:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(41):  # short rounds in turn, so that a busy machine slows all alike
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(500):
                call()
            times[name].append((time.process_time() - start) / 500)
    base = next(iter(times.values()))
    for name, rounds in times.items():
        ratio = statistics.median(t / b for t, b in zip(rounds, base, strict=True))
        print(f"  {name:32} {statistics.median(rounds) * 1e6:6.1f} us  {ratio:.2f}x")


def tool_sets(model: type) -> None:
    """No two tools have the same schema, and the shared lock fits only one of them."""
    keys = {"locked": ["/own_0"], "repair": {"framing": True, "lossless": [""]}}
    models = {
        f"tool_{n}": create_model(f"Tool{n}", __base__=model, **{f"own_{n}": (int, 0)})
        for n in range(200)
    }
    schemas = {name: each.model_json_schema() for name, each in models.items()}
    for kind, shapes in (("pydantic models", models), ("JSON Schemas", schemas)):
        start = time.process_time()
        tools = Tools.define(shapes, **keys)
        print(f"200 tools from {kind} load in {time.process_time() - start:.2f} s of CPU")
    gate = Gate.define(schemas["tool_0"], **keys)
    short = {"customer": "C-1042", "placed": "2026-08-09", "status": "OPEN", "lines": []}
    for text in (json.dumps(short), order().decode()):
        call = {"id": "c1", "type": "function", "function": {"name": "tool_0", "arguments": text}}
        message = {"role": "assistant", "tool_calls": [call]}
        assert tools.repair("tool_0", text).accepted and tools.repair_calls(message)[0].accepted
        print(f"A valid call of {len(text):,} bytes")
        compare(
            {
                "Gate.repair": partial(gate.repair, text),
                "Tools.repair": partial(tools.repair, "tool_0", text),
                "Tools.repair_calls, one call": partial(tools.repair_calls, message),
            }
        )


def measured(arguments: list[str], output: Path) -> str:
    cost = metered(COMMAND + arguments, output, (0, 1))
    return f"{cost.megabytes:.0f} MB at most, {cost.cpu:.0f} s of CPU"


def long_files(folder: Path, count: int) -> None:
    inputs, outcomes, report = (folder / name for name in ("in.jsonl", "out.jsonl", "report.json"))
    mix = [order() + b"\n"] * 98 + [order("open") + b"\n", order("lost") + b"\n"]
    with inputs.open("wb") as out:
        out.writelines(mix[n % 100] for n in range(count))
    print(f"{count:,} lines: 98% valid, 1% repaired by code, 1% failed closed")
    repair = ["repair", "--type", str(folder / "model.yaml"), str(inputs)]
    print("  repair:", measured(repair, outcomes))
    print("  report:", measured(["report", str(outcomes), "--json"], report))
    figures = json.loads(report.read_bytes())
    assert (figures["inputs"], figures["failed"].get("invalid", 0)) == (count, count // 100)
    old, new = folder / "model.yaml", folder / "next.yaml"
    new.write_text(old.read_text().replace("enums:", "aliases: {/status: {lost: DONE}}, enums:"))
    print("  diff:", measured(["diff", str(old), str(new), str(outcomes), "--json"], report))
    figures = json.loads(report.read_bytes())
    assert (figures["inputs"], figures["newly_accepted"]) == (count, count // 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000, help="0 skips the long files")
    count = parser.parse_args().lines
    with tempfile.TemporaryDirectory() as name:
        model = write_types(Path(name))
        valid_path(Path(name), model)
        tool_sets(model)
        if count:
            long_files(Path(name), count)


if __name__ == "__main__":
    main()
