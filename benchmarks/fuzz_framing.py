"""Fuzz framing with coverage guidance, under caps on time and memory. Needs `pip install atheris`.

    python benchmarks/fuzz_framing.py [-max_total_time=600] [other libFuzzer options]

It stops at the first crash, hang or broken promise, and saves the input in the current folder.
"""

import ast
import re
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

# Any earlier import of the package would load framing without the coverage probes.
with atheris.instrument_imports(include=["micropatch.router.deterministic.framing"]):
    from micropatch.router.deterministic.framing import EXTRA_TEXT, Framed, find_document, frame
    from micropatch.schemas.json.values import dumps, parse, parse_exact, same
    from micropatch.schemas.json_schema.index import SchemaIndex

CAPS = ["-max_total_time=600", "-timeout=2", "-rss_limit_mb=512", "-max_len=4096", "-seed=1"]
FULL = {"properties": {"a": {"maxItems": 2}}, "additionalProperties": False, "maxItems": 1}
INDEXES = [SchemaIndex(s) for s in ({}, {"type": "object"}, {"type": "array"}, FULL)]
FINISH_REASONS = [None, "stop"]
ANY = INDEXES[0]

# Coverage cannot see inside a regular expression, so the fuzzer is given its words.
WORDS = [
    *"{}[],:\"'\\\n",
    *["```", "```json\n", "~~~", "<think>", "</think>", "[THINK]", "<|channel|>analysis"],
    *["<|end|>", "//", "/*", "*/", "# ", "...", "True", "None", "null", "NaN", "-.5", "1e9"],
    *["\\u00e9", "\\ud83c", "\\udc00", "\\'", "\\[", "\r\n", "\ufeff", '"a":', "[1]", "{name}"],
    *["Sure! ", "Here is the JSON", "Hope this helps.", "<answer>", "</answer>", "`", "**"],
]
SEEDS = [
    'Here it is:\n```json\n{"a": [1, 2.50, "x\\n"], "b": {"c": null}}\n```\nAnything else?',
    "<think>{a: 1}</think>{a: ['x', True,], // note\n b: .5, a: ['x', True]}",
    "{'a': {'x': 1, 'y': [None, 'it\\'s']}",
    '{"a": ["x", "y"',
    "```\n'text'\n```",
    "As [1] says of {name}: {a: 1}",
]


def check(data):
    if not data:
        return
    schema_index, finish_reason = INDEXES[data[0] % 4], FINISH_REASONS[data[0] // 4 % 2]
    try:
        text = data[1:].decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return
    result = frame(text, schema_index, finish_reason)
    found = find_document(text, schema_index, finish_reason)
    if getattr(result, "code", None) == EXTRA_TEXT:
        assert isinstance(found, Framed), "only the prose was in the way, yet there is no document"
    else:
        assert found == result
    if not isinstance(result, Framed):
        assert re.search(r"line \d+, column \d+", result.message), result
        dumps(result)
        assert schema_index is not ANY or not is_strict(text), "strict JSON was refused"
        return
    value = parse_exact(result.text)
    disowned = frame(f"{text}\nDo not send this.", schema_index, finish_reason)
    assert not isinstance(disowned, Framed), "a reply that disowns its document was read"
    if is_strict(text):
        assert schema_index is not ANY or dumps(value) == dumps(parse_exact(text.encode()))
    else:
        agrees_with_python(text, parse(result.text))
    # A comma makes the scanner read what the native parser would have.
    again = frame(f"[{result.text.decode()},]", ANY, None)
    if isinstance(again, Framed):
        assert dumps(parse_exact(again.text)) == dumps([value]), "reading it again changed it"
    else:
        assert again.code == "too_deep", again


def is_strict(text):
    try:
        parse(text.encode())
    except ValueError:
        return False
    return True


def agrees_with_python(text, value):
    """Where the text is one Python literal too, an independent reader must give the same value."""
    # Python joins lines at a backslash, keeps `\/` and surrogate pairs, and ends a comment sooner.
    if re.search(r"\\[\r\n/]|\\u[dD]|#", text) or not text.startswith(("{", "[")):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = ast.literal_eval(text)
        theirs = parse(dumps(theirs))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return
    assert same(theirs, value), (theirs, value)


def main():
    with tempfile.TemporaryDirectory() as temporary:
        words, seeds = Path(temporary, "words"), Path(temporary, "seeds")
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
        words.write_text("".join(f'"{word}"\n' for word in escaped))
        seeds.mkdir()
        for index, seed in enumerate(SEEDS):
            for choice in range(8):
                (seeds / f"{index}-{choice}").write_bytes(bytes([choice]) + seed.encode())
        atheris.Setup([sys.argv[0], *CAPS, f"-dict={words}", *sys.argv[1:], str(seeds)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
