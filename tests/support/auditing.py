"""Accepted repairs to audit. The model is scripted: it repeats the number in the request."""

import json
import re

from micropatch import Gate
from micropatch.streams.models.scripted import ScriptedModel
from support.operating import call, lines
from support.types import order, write_type

POLICY = {"enums": ["/status"], "micro_patch": {"allow": ["/total"], "guards": []}}


def _model():
    def answer(request):
        return json.dumps({"total": int(re.search(r"Make it (\d+)", request.prompt)[1])})

    return ScriptedModel(answer)


def _orders(by_model, by_code):
    """Ids start with m (repaired by the model), c (by code), v (valid) or f (fails)."""
    kinds = [
        ("m", by_model, order(total="many")),
        ("c", by_code, order(status="open")),
        ("v", 10, order()),
        ("f", 10, order(currency="GBP")),
    ]
    for letter, count, contract in kinds:
        for n in range(count):
            yield f"{letter}{n}", json.dumps(contract), {"request": f"Make it {n}"}


def orders_file(folder, by_model, by_code):
    file = folder / "outcomes.jsonl"
    gate = Gate.load(write_type(folder, repair=POLICY), patch_model=_model(), keep=file)
    for id, raw, context in _orders(by_model, by_code):
        gate.repair(raw, id=id, context=context)
    return file


def sent_orders(folder, by_model, by_code):
    """The type, the model and the records for the same orders on Kafka."""
    records = [
        {"value": raw, "headers": {"micropatch-id": id, "micropatch-context": json.dumps(context)}}
        for id, raw, context in _orders(by_model, by_code)
    ]
    return write_type(folder, repair=POLICY), _model(), records


def audit(*words):
    return call("audit", "--by", "me", *words)


def drawn_ids(*words):
    ran = audit(*words)
    assert ran.exit_code == 0, ran.stderr
    return [line["id"] for line in lines(ran.stdout)]


def mark(*where, right=(), wrong=()):
    flags = [f"--right={id}" for id in right] + [f"--wrong={id}" for id in wrong]
    assert audit(*where, *flags).exit_code == 0


def figures(*words):
    return json.loads(call("report", *words, "--json").stdout)["audit"]
