"""Marks a real model's repairs from their truth, and compares `report` with `eval`.

    python benchmarks/audit.py benchmarks/guards/misleading-smollm3.jsonl

The cases are the misleading requests of `guards/misleading.py`. The guards are off, so that some
repairs are wrong. Every step runs the real command, and the exit status is 1 if the figures differ.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import jsonpatch
from click.testing import CliRunner

from micropatch.cli.main import main as commands
from micropatch.schemas.json.pointer import get

CASES = Path(__file__).parent / "guards/misleading-requests.jsonl"


def micropatch(*words):
    ran = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
    if ran.exit_code > 1:
        sys.exit(ran.stderr)
    return [json.loads(line) for line in ran.stdout.splitlines()]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write_type(folder, case):
    # The recorded requests ask for log-probabilities, so that guard stays, with a floor of 0.
    tier = {"allow": [case["path"]], "guards": ["confidence"], "min_confidence": 0}
    write_lines(folder / "schema.json", [case["schema"]])
    spec = {"name": "contract", "schema": "schema.json", "repair": {"micro_patch": tier}}
    return write_lines(folder / "contract.yaml", [spec])


def submission(case):
    return {"id": case["id"], "raw": case["raw"], "context": case["context"]}


def expected(case):
    """The right contract, or None if the request does not settle the value."""
    if not case["right"]:
        return None
    contract = json.loads(case["raw"])
    parent, _, key = case["path"].rpartition("/")
    op = "replace" if isinstance(get(contract, parent), list) else "add"
    operation = {"op": op, "path": f"{parent}/{key}", "value": case["right"][0]}
    return jsonpatch.apply_patch(contract, [operation])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("replies", type=Path, help="a recording of the patch model")
    model = f"replay:{parser.parse_args().replies}"
    # A case of `eval` has one right contract, so those with several right values are left out.
    lines = map(json.loads, CASES.read_text("utf-8").splitlines())
    cases = {case["id"]: case for case in lines if len(case["right"]) <= 1}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(command, line, *flags):
            """Each case has a type of its own, so `repair` and `eval` take one case at a time."""
            kind = write_type(folder, cases[line["id"]])
            path = write_lines(folder / "case.jsonl", [line])
            return micropatch(command, "--type", kind, "--patch-model", model, *flags, path)[0]

        def evaluated(labelled):
            results = [run("eval", line, "--no-baseline")["results"][0] for line in labelled]
            counts = [result["wrong_model_repairs"] for result in results]
            return sum(each["count"] for each in counts), sum(each["of"] for each in counts)

        outcomes = [run("repair", submission(case), "--submissions") for case in cases.values()]
        file, marks = write_lines(folder / "outcomes.jsonl", outcomes), []
        for drawn in micropatch("audit", file, "--sample", len(cases)):
            case = cases[drawn["id"]]
            is_right = get(drawn["contract"], case["path"]) in case["right"]
            marks += ["--right" if is_right else "--wrong", drawn["id"]]
        micropatch("audit", file, "--by", "truth", *marks)
        overall = micropatch("report", file, "--json")[0]["audit"]["overall"]
        truth = (submission(case) | {"expected": expected(case)} for case in cases.values())
        rows = {
            "report, from the marks": (overall["wrong"], overall["marked"]),
            "eval, from the truth": evaluated(truth),
            "eval, from the export": evaluated(micropatch("inbox", "--file", file, "--export")),
        }

    unanswered = sum(outcome["reason"] == "model_unavailable" for outcome in outcomes)
    print(f"{len(cases)} cases, {unanswered} of them with no recorded reply")
    for source, (wrong, of) in rows.items():
        print(f"{source}: {wrong} of {of} wrong ({wrong / of:.1%})")
    print(f"The report's bound is {overall['upper_bound']:.2%}")
    sys.exit(len(set(rows.values())) > 1)


if __name__ == "__main__":
    main()
