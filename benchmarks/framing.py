"""Framing against json-repair on real model outputs, and its growth from 100 KB to 1 MB.

    python benchmarks/framing.py FOLDER

FOLDER holds `llm-*/outputs.jsonl`, each line with `raw`, `schema` and `kind`, and perhaps
`finish_reason` and `reading`. Without it, only the growth is measured.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import json_repair

from micropatch.router.deterministic.framing import Framed, frame
from micropatch.schemas.json.values import parse, same
from micropatch.schemas.json_schema.index import SchemaIndex

SMALL, LARGE = 100_000, 1_000_000
PADDING = " " * 100  # keeps a megabyte of separate brackets under the limit on their number

# Each text is a head, a piece repeated up to the size, and a tail.
TEXTS = {
    "strict JSON in a fence": ("```json\n[", '{"sku": "K2", "count": 12}, ', "1]\n```"),
    "restyled records": ("Here:\n[", "{sku: 'K2', ok: True,}, // a note\n", "1]"),
    "tiny tokens": ("[", "1,", "]"),
    "repeated keys": ("{", "a:[1],", "}"),
    "deep, again and again": ("[", "[" * 190 + "]" * 190 + ",", "]"),
    "escapes and raw newlines": ("['", "\\'\n\"", "']"),
    "a string that never ends": ('{"a": "', "{[\\\\", ""),
    "comments": ("[1,", "/* a */", "2]"),
    "one comment of near omissions": ("[1, //", " and 'add the 1", "\n2]"),
    "one comment of examples": ("{a: 1, //", " one of", "\nb: 2}"),
    "comment openers": ("", "[/*] ", ""),
    "copies inside a comment": ("[{}]", " // [{}]" + PADDING, ""),
    "copies of the document": ("", "{a: 1}" + PADDING, ""),
    "citations": ("{a: 1}\n", "x [1]" + PADDING, ""),
    "placeholders": ("{a: 1}\n", "x {name}" + PADDING, ""),
    "one long prose bracket": ("{a: 1} x [", "[a{b}]", ""),
    "fences": ("{a: 1}", "\n```" + PADDING, ""),
    "backticks": ("{a: 1} x", "`` ", ""),
    "unfinished tags": ("{a: 1}", "<think ", ""),
    "reasoning blocks": ("", "<think></think>", "{a: 1}"),
    "mentions of a closing tag": ("{a}" + PADDING, "x </think> y" + PADDING + "{a}", ""),
    "unknown tags": ("{a: 1}", "x <a-b> y </a-b>" + PADDING, ""),
    "unknown reasoning": ("", "<mm:think>So {a: 2}</mm:think>" + PADDING, "{a: 1}"),
    "surplus brackets": ("[", "{a: 1}}," + PADDING * 20, "1]"),
    "formula openers": ("{a: 1}", "\\[ ", ""),
    "announcements": ("", "Here is the requested JSON:" + PADDING + "{a: 1}", ""),
    "one long sentence": ("{a: 1}", "let me know `x` ", ""),
    "white space": ("{a: 1}", " \n", "x"),
}


def fastest(*jobs, rounds):
    """The least CPU time of each job. They take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[index] = min(best[index], time.process_time() - start)
    return best


def is_strict(raw):
    try:
        parse(raw.encode())
    except ValueError:
        return False
    return True


def compare(rows):
    calls = [(row["raw"], SchemaIndex(row["schema"]), row.get("finish_reason")) for row in rows]
    ours, theirs = fastest(
        lambda: [frame(*call) for call in calls],
        lambda: [json_repair.loads(row["raw"]) for row in rows],
        rounds=15,
    )
    framed = [frame(*call) for call in calls]
    repaired = [json_repair.loads(row["raw"]) for row in rows]
    readings = {
        "framing": [parse(f.text) if isinstance(f, Framed) else None for f in framed],
        "json-repair": [None if value == "" else value for value in repaired],
    }
    labelled = sum("reading" in row for row in rows)
    print(f"{len(rows)} real outputs that are not strict JSON; {labelled} have one reading\n")
    print("| | µs each | Gives that reading | Gives a value where there is none |")
    print("|---|---|---|---|")
    for (name, values), seconds in zip(readings.items(), (ours, theirs), strict=True):
        pairs = list(zip(rows, values, strict=True))
        right = sum("reading" in row and same(row["reading"], value) for row, value in pairs)
        guessed = sum("reading" not in row and value is not None for row, value in pairs)
        print(f"| {name} | {seconds / len(rows) * 1e6:.0f} | {right} | {guessed} |")
    print(f"\njson-repair takes {theirs / ours:.2f} times as long\n")


def growth():
    schema_index = SchemaIndex({})
    print("| Text | Result | 100 KB, ms | 1 MB, ms | Ratio |\n|---|---|---|---|---|")
    for name, (head, piece, tail) in TEXTS.items():
        texts = [head + piece * (size // len(piece)) + tail for size in (SMALL, LARGE)]
        small, large = fastest(
            *(partial(frame, text, schema_index, None) for text in texts), rounds=3
        )
        result = frame(texts[1], schema_index, None)
        verdict = "read" if isinstance(result, Framed) else f"`{result.code}`"
        times = f"{small * 1e3:.1f} | {large * 1e3:.0f} | {large / small:.1f}"
        print(f"| {name} | {verdict} | {times} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    if folder:
        files = sorted(folder.glob("llm-*/outputs.jsonl"))
        if not files:
            parser.error(f"expected llm-*/outputs.jsonl under {folder}")
        rows = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
        compare([row for row in rows if not is_strict(row["raw"])])
    growth()


if __name__ == "__main__":
    main()
