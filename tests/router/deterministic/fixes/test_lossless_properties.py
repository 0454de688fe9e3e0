"""Seeded: a valid contract, put into other forms, comes back equal or fails closed."""

import json
import random
from collections import Counter
from datetime import date

import pytest

from support.lossless import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    closed,
    listed,
    nullable,
    options,
    repaired,
)

KEYS = ["loanId", "due_date", "town", "größe", "itemCount", "data", "名前", "isOpen"]
WORDS = ["Oban", "a, b", "12", "True", "None", "[1]", "größer", "東京", "x.y", " pad "]
UNITS = ["kg", "Each", "in_stock", "Zürich"]


def sample(rng, depth):
    """A schema, and a function that gives a value for it."""
    match rng.choice(["object", "list"] * (3 - depth) + ["scalar"] * depth):
        case "object":
            inner = {key: sample(rng, depth + 1) for key in rng.sample(KEYS, rng.randint(1, 4))}
            spare = {"spare": rng.choice([WHOLE, listed(TEXT)])}
            schema = closed(**{k: s for k, (s, _) in inner.items()}, **spare, optional=["spare"])
            return schema, lambda: {key: make() for key, (_, make) in inner.items()}
        case "list":
            schema, make = sample(rng, depth + 1)
            return listed(schema), lambda: [make() for _ in range(rng.randint(1, 3))]
    return rng.choice(
        [
            (TEXT, lambda: rng.choice(WORDS)),
            (WHOLE, lambda: rng.choice([0, -7, 1250, 1234567])),
            (NUMBER, lambda: rng.choice([0.5, 12480.75, 1.125])),
            (FLAG, lambda: rng.random() < 0.5),
            (nullable(WHOLE), lambda: rng.choice([None, 3])),
            (options(*UNITS), lambda: rng.choice(UNITS)),
            (options("True", "False"), lambda: rng.choice(["True", "False"])),
            ({"type": "string", "format": "date"}, lambda: f"2027-03-{rng.randint(10, 28)}"),
        ]
    )


def reshaped(rng, schema, value):
    """The same content, in forms that the schema rejects."""
    if isinstance(value, dict):
        members = {}
        for key, item in value.items():
            name = rng.choice([key.upper(), key.replace("_", "-")]) if rng.random() < 0.15 else key
            item = reshaped(rng, schema["properties"][key], item)
            if isinstance(item, list) and rng.random() < 0.1:
                members |= {f"{name}[{index}]": each for index, each in enumerate(item)}
            else:
                members[name] = item
        value = members | rng.choice([{}] * 8 + [{"spare": None}, {"spare": ""}, {"aside": ""}])
    elif isinstance(value, list):
        value = [reshaped(rng, schema["items"], item) for item in value]
    return rng.choice(other_forms(schema, value)) if rng.random() < 0.2 else value


def other_forms(schema, value):
    forms = [{"output": value}]
    if isinstance(value, list):
        forms += [json.dumps(value), repr(value)]
        if len(value) == 1 and not isinstance(value[0], list) and value[0] != "[1]":
            forms.append(value[0])
        if "enum" in schema["items"] and all(isinstance(item, str) for item in value):
            forms.append(", ".join(value))
        return forms
    forms.append([value])
    if isinstance(value, dict):
        return [*forms, json.dumps(value), repr(value)]
    if "enum" in schema:
        return [*forms, value.swapcase(), {"True": True, "False": False}.get(value, value)]
    if "format" in schema:
        return [*forms, *map(date.fromisoformat(value).strftime, ["%B %d, %Y", "%d.%m.%Y"])]
    if isinstance(value, str):
        return forms
    return [*forms, str(value), str(value) if value in (None, True, False) else f"{value:,}"]


def content(value):
    """Every letter and digit of every value, however it is nested or quoted."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return sum(map(content, items), Counter())
    return Counter(filter(str.isalnum, "" if value is None else str(value).casefold()))


@pytest.mark.parametrize("seed", range(4))
def test_a_reshaped_contract_comes_back_equal_or_fails_closed(seed):
    rng, results = random.Random(seed), Counter()
    for _ in range(120):
        schema, make = sample(rng, 0)
        value = make()
        sent = reshaped(rng, schema, value)
        outcome = repaired(schema, sent)
        if outcome.accepted:
            assert json.dumps(outcome.contract) == json.dumps(value), (schema, sent)
        results[outcome.accepted, bool(outcome.repairs)] += 1
    assert results[True, True] > 3 * (results[False, True] + results[False, False])


@pytest.mark.parametrize("seed", range(4))
def test_no_fix_adds_drops_or_alters_a_value(seed):
    """Here the contract is not one that was once valid: any junk may stand anywhere in it."""
    rng, changed = random.Random(seed), 0
    junk = ["Oban", "KG", "kg, each", "7", 7, 0, 2.5, True, False, "TRUE", None, "", [], {}]

    def spoiled(value):
        if rng.random() < 0.15:
            other = rng.choice(junk)
            return rng.choice(
                [other, [value], [value, other], {rng.choice(["item", *KEYS]): value}]
            )
        if isinstance(value, dict):
            extra = {rng.choice(KEYS).upper(): rng.choice(junk)} if rng.random() < 0.2 else {}
            return {key: spoiled(item) for key, item in value.items()} | extra
        return list(map(spoiled, value)) if isinstance(value, list) else value

    for _ in range(150):
        schema, make = sample(rng, 0)
        sent = spoiled(make())
        outcome = repaired(schema, sent)
        if outcome.accepted and "quoted_word" not in {repair.by for repair in outcome.repairs}:
            assert content(outcome.contract) == content(sent), (schema, sent)
            changed += bool(outcome.repairs)
    assert changed > 10
