"""Seeded properties over generated documents, styles and wrappers."""

import json
import random

import pytest

from micropatch.router.deterministic.framing import Framed, frame
from micropatch.schemas.json.values import Number, dumps, parse_exact
from micropatch.schemas.json_schema.index import SchemaIndex

ANY = SchemaIndex({})
PIECES = [
    *"ab \n\t\r\"'\\/{}[],:#\u00e9\U0001f600\u2028\x00",
    *["```", "<think>", "\n</think>\n", "// ...", "/*", "True", "[1, 2, 3]", '{"a": 1}', "\\n"],
]
NUMBERS = ["0", "-0", "12", "-7", "1.50", "1e-7", "2E+30", "9" * 30, "0." + "3" * 40]
BEFORE = [
    "",
    "\ufeff",
    "Here's the result, as requested:\n",
    '<think>Maybe {"draft": [1, 2]}, or [</think>\n',
    "Sure!\r\n\r\n**Output:**\r\n",
]
AFTER = ["", "\n", "\r\n\r\nLet me know if you need more.", "\n<|end|>"]
FENCES = [("", ""), ("```json\n", "\n```"), ("```\r\n", "\r\n```"), ("~~~json\n", "\n~~~")]


def some_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(5)))


def some_value(rng, depth, kinds="oasnl"):
    kind = rng.choice(kinds if depth else "snl")
    size = range(rng.randrange(4))
    if kind == "o":
        keys = [rng.choice([some_text(rng), f"key_{index}"]) for index in size]
        return {key: some_value(rng, depth - 1) for key in keys}
    if kind == "a":
        return [some_value(rng, depth - 1) for _ in size]
    if kind == "s":
        return some_text(rng)
    return Number(rng.choice(NUMBERS)) if kind == "n" else rng.choice([True, False, None])


def spell(rng, text):
    quote = rng.choice("'\"")
    raw = rng.random() < 0.5

    def character(c):
        if c in (quote, "\\"):
            return "\\" + c
        return c if raw or c in "'\"" else json.dumps(c)[1:-1]

    return quote + "".join(map(character, text)) + quote


def restyle(rng, value):
    if isinstance(value, str):
        return spell(rng, value)
    if isinstance(value, Number):
        return value.text
    if not isinstance(value, dict | list):
        return rng.choice([repr, json.dumps])(value)
    if isinstance(value, list):
        opener, members, closer = "[", [restyle(rng, item) for item in value], "]"
    else:
        keys = [k if k.startswith("key_") and rng.random() < 0.5 else spell(rng, k) for k in value]
        pairs = zip(keys, value.values(), strict=True)
        opener, members, closer = "{", [f"{k}: {restyle(rng, v)}" for k, v in pairs], "}"
    gaps = ["", " ", "\r\n  ", " // it's [so}\n", " /* a {note] */ ", "\n # note\r\n"]
    body = ",".join(rng.choice(gaps) + member for member in members)
    return opener + body + rng.choice(["", ",", ",\n"] if members else [""]) + closer


def replies(seed, count, kinds="oooaasnl"):
    """Each is a value, and its reply in three parts: before, the document, and after."""
    rng = random.Random(seed)
    for _ in range(count):
        value = some_value(rng, 3, kinds)
        # A scalar is never picked out of prose.
        opening, closing = rng.choice(FENCES if isinstance(value, dict | list) else FENCES[1:])
        yield value, rng.choice(BEFORE) + opening, restyle(rng, value), closing + rng.choice(AFTER)


def tightest(value):
    """The schema that leaves the least room, and so gives a cut its best chance."""
    if isinstance(value, dict):
        properties = {key: tightest(item) for key, item in value.items()}
        return {"type": "object", "properties": properties, "additionalProperties": False}
    if isinstance(value, list):
        prefix = {"prefixItems": [tightest(item) for item in value]} if value else {}
        return {"type": "array", "maxItems": len(value), **prefix}
    return {}


def reading(framed):
    return dumps(parse_exact(framed.text))


def test_any_document_wrapped_and_restyled_comes_back_equal():
    for value, *parts in replies(seed=1, count=3000):
        text = "".join(parts)
        framed = frame(text, ANY, None)
        assert isinstance(framed, Framed), (text, framed)
        assert reading(framed) == dumps(value), text


@pytest.mark.parametrize("schema_of", [tightest, lambda value: {}], ids=["tightest", "any"])
def test_no_cut_is_accepted_with_content_lost(schema_of):
    closed = 0
    for value, *parts in replies(seed=2, count=250):
        text, schema_index = "".join(parts), SchemaIndex(schema_of(value))
        for cut in range(len(text)):
            for saved in (text[:cut], text[:cut] + "\n"):
                framed = frame(saved, schema_index, None)
                if isinstance(framed, Framed):
                    assert reading(framed) == dumps(value), saved
                    closed += "closed_brackets" in framed.notes
    assert (closed > 0) == (schema_of is tightest)


def test_a_second_document_is_never_passed_over_however_little_of_it_came():
    for value, *parts in replies(seed=3, count=200, kinds="oa"):
        second = restyle(random.Random(len(parts[1])), {"second": value})
        for cut in range(1, len(second) + 1):
            text = "".join(parts) + "\n" + second[:cut]
            assert not isinstance(frame(text, ANY, "stop"), Framed), text


def test_no_part_of_a_broken_document_passes_for_the_whole():
    rng = random.Random(4)
    for _, before, document, after in replies(seed=4, count=1000, kinds="oa"):
        broken = rng.choice(['{"a": %s, "b": oops}', "[oops, %s]", '{"a" %s}', '"a": %s}', "%s]"])
        text = before + broken % document + after
        assert not isinstance(frame(text, ANY, "stop"), Framed), text
