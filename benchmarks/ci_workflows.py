"""GitHub Actions files that real models wrote: what code repairs, and what gets a question.

    python benchmarks/ci_workflows.py FOLDER

FOLDER holds `github-workflow.schema.json`, `valid.jsonl` and `cases.jsonl`, each line with `id`,
`request`, `raw` (YAML) and `as_json`. The model is scripted and always abstains, so this counts
the files that it is asked about, and says nothing of how a real one would answer.
"""

import argparse
import json
from pathlib import Path

from micropatch import Gate, ScriptedModel

CODE = {"framing": True, "yaml": True, "lossless": [""]}
POLICIES = {
    "may move and remove keys": {"allow": [""], "remove": [""]},
    "may remove nothing": {"allow": [""]},
}


def abstain(request):
    return json.dumps(dict.fromkeys(request.schema.get("required", ())))


def read_lines(path):
    with path.open("rb") as lines:
        return [json.loads(line) for line in lines]


def repair(gate, case):
    # The files were stored whole, so each model had stopped by itself.
    return gate.repair(case["raw"], context={"request": case["request"]}, finish_reason="stop")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    schema = json.loads((folder / "github-workflow.schema.json").read_bytes())
    valid, invalid = (read_lines(folder / name) for name in ("valid.jsonl", "cases.jsonl"))

    gate = Gate.define(schema, name="workflow", repair=CODE)
    passed = sum(repair(gate, case).contract == case["as_json"] for case in valid)
    print(f"valid files that pass with the same data: {passed} of {len(valid)}")
    outcomes = [(case, repair(gate, case)) for case in invalid]
    rest = [case for case, outcome in outcomes if not outcome.accepted]
    print(f"repaired by code: {len(invalid) - len(rest)} of {len(invalid)}")
    for case, outcome in outcomes:
        for each in outcome.repairs if outcome.accepted else ():
            if each.patch:
                print(f"  {case['id']}: {each.by} {json.dumps(each.patch)}")

    for name, policy in POLICIES.items():
        allowed, model = CODE | {"micro_patch": policy}, ScriptedModel(abstain)
        gate = Gate.define(schema, name="workflow", repair=allowed, patch_model=model)
        unasked = [(c, outcome) for c in rest if not (outcome := repair(gate, c)).usage.calls]
        print(f"asked about, if tier 2 {name}: {len(rest) - len(unasked)} of {len(rest)}")
        for case, outcome in unasked:
            print(f"  {case['id']}: {outcome.detail[:100]}")


if __name__ == "__main__":
    main()
