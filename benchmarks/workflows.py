"""Invalid Dify workflows of real models, repaired under the contract type in benchmarks/dify.

    python benchmarks/workflows.py FOLDER REPLIES --model openai:NAME --tokenizer tokenizer.json

FOLDER holds `cases.jsonl`, `valid.jsonl`, the `system_prompt.txt` that the writers were given, and
the `workflow.schema.json` and `rules.py` that judge a result. Each request that REPLIES lacks is
sent once and added to it, so a run can go on where it stopped. Without REPLIES, code works alone.
"""

import argparse
import hashlib
import json
import runpy
from collections import Counter
from pathlib import Path
from statistics import median

import jsonpatch
import jsonschema_rs
from guards.once import Once
from ruamel.yaml import YAML

from micropatch import Gate
from micropatch.streams.loader.build import build_type, read_spec

TYPE = Path(__file__).parent / "dify" / "dify.yaml"
HALVES = ("tune", "score")


def read(path):
    with path.open("rb") as lines:
        return list(map(json.loads, lines))


def task_of(case):
    """The turns of one task repeat each other's faults, so a task lies in one half."""
    return case["id"].partition("/")[2].rpartition("_")[0]


def half_of(cases, half):
    tasks = sorted(set(map(task_of, cases)), key=lambda t: hashlib.sha256(t.encode()).digest())
    return [case for case in cases if task_of(case) in tasks[HALVES.index(half) :: 2]]


def judge_in(folder):
    """A function that says whether a workflow is valid. It shares no code with the type."""
    schema = jsonschema_rs.validator_for(json.loads((folder / "workflow.schema.json").read_bytes()))
    faults = runpy.run_path(str(folder / "rules.py"))["faults"]
    return lambda workflow: schema.is_valid(workflow) and not any(faults(workflow))


def ending(case, outcome, is_valid):
    if not outcome.accepted:
        return f"failed closed as {outcome.reason}"
    workflow = json.loads(outcome.text)
    if not is_valid(workflow):
        return "accepted, but invalid to the judge"
    if not case["derived_patch"]:
        return "valid, with no derived patch"
    derived = jsonpatch.apply_patch(json.loads(case["raw"]), case["derived_patch"])
    return (
        "valid, "
        + ("the same as" if workflow == derived else "differs from")
        + " the derived patch"
    )


def print_tokens(folder, tokenizer, asked):
    """A regeneration resends the prompt and the request, and writes the workflow again."""
    from tokenizers import Tokenizer

    encode = Tokenizer.from_file(str(tokenizer)).compile().encode

    def count(text):
        return len(encode(text).ids)

    prompt = count((folder / "system_prompt.txt").read_text(encoding="utf-8"))
    for name, chosen in (("repaired by", [a for a in asked if a[1].accepted]), ("sent to", asked)):
        spent = [outcome.usage.input_tokens + outcome.usage.output_tokens for _, outcome in chosen]
        again = [prompt + count(c["request"]) + count(c["raw"]) for c, _ in chosen]
        if shares := [a / b for a, b in zip(spent, again, strict=True)]:
            print(
                f"{len(chosen)} {name} the model: {median(spent):.0f} tokens at the median, "
                f"against {median(again):.0f} to regenerate; median share {median(shares):.1%}, "
                f"highest {max(shares):.1%}; {sum(spent)} tokens in all"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("replies", type=Path, nargs="?", help="a recording of one model")
    parser.add_argument("--model", help="a live model, such as openai:NAME")
    parser.add_argument("--url", help="its server, such as http://localhost:8080/v1")
    parser.add_argument("--half", choices=HALVES, default="score")
    parser.add_argument(
        "--tokenizer", type=Path, help="the model's; needs the package tokenizers 1.x"
    )
    parser.add_argument("--without-aliases", action="store_true", help="leave those to the model")
    parser.add_argument("--outcomes", type=Path, help="a file to write each outcome to")
    given = parser.parse_args()
    if given.replies and given.model:
        given.replies.touch()
    spec = YAML(typ="safe").load(TYPE)
    if given.without_aliases:
        del spec["repair"]["aliases"]
    model = given.replies and Once(given.replies, given.model, given.url)
    gate = Gate(build_type(read_spec(spec), None, TYPE.parent, {}), patch_model=model)
    is_valid = judge_in(given.folder)
    cases = half_of(read(given.folder / "cases.jsonl"), given.half)

    done = [
        (case, gate.repair(case["raw"], context={"request": case["request"]}, id=case["id"]))
        for case in cases
    ]
    if given.outcomes:
        given.outcomes.write_bytes(b"".join(outcome.to_json() + b"\n" for _, outcome in done))
    counts = Counter((ending(*each, is_valid), bool(each[1].usage.calls)) for each in done)
    print(f"| {len(cases)} workflows ({given.half}) | Code alone | With the model |\n|---|---|---|")
    for name in sorted({name for name, _ in counts}, reverse=True):
        print(f"| {name} | {counts[name, False]} | {counts[name, True]} |")
    valid = sum(count for (name, _), count in counts.items() if name.startswith("valid"))
    print(f"\nValid in the end: {valid} of {len(cases)}, {valid / len(cases):.0%}")
    tasks = set(map(task_of, cases))
    sound = [case["raw"] for case in read(given.folder / "valid.jsonl") if task_of(case) in tasks]
    alone = Gate.load(TYPE)
    untouched = sum(alone.repair(raw).text == raw.encode() for raw in sound)
    print(f"Valid workflows of these tasks that pass byte for byte: {untouched} of {len(sound)}")
    if given.tokenizer:
        print_tokens(given.folder, given.tokenizer, [each for each in done if each[1].usage.calls])


if __name__ == "__main__":
    main()
