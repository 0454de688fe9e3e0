"""Invalid tool calls of real models, repaired with no model by micropatch, json-repair and BAML.

    pip install baml-py jsonschema
    python benchmarks/tool_calls.py FOLDER

FOLDER holds `calls.jsonl`, each line with `tool`, `schema` and `raw`, and the `score.py` that
judges a result. A result counts as accepted only if it fits the tool's schema.
"""

import argparse
import json
import os
import runpy
from collections import Counter
from pathlib import Path
from types import ModuleType, SimpleNamespace

import json_repair
import jsonschema_rs

from micropatch import Gate

_SCALARS = {"string": "string", "integer": "int", "number": "float", "boolean": "bool"}
_ANY = "type Any = int | float | bool | string | null | Any[] | map<string, Any>"
# Parsing needs a function, and a function a client. It is never called.
_CLIENT = 'client<llm> Unused {\n provider openai-generic\n options {\n base_url "http://127.0.0.1:9"\n model "none"\n }\n}'  # noqa: E501


class Refused(Exception):
    pass


class Unloadable(Exception):
    pass


def ours(repair):
    def run(case):
        gate = Gate.define(case["schema"], name=case["tool"], repair=repair)
        if not (outcome := gate.repair(case["raw"])).accepted:
            raise Refused
        return json.loads(outcome.text)

    return run


def by_json_repair(case):
    try:
        return json_repair.loads(case["raw"], schema=case["schema"])
    except ValueError:
        raise Refused from None


def by_baml(case):
    from baml_py import BamlRuntime
    from baml_py.baml_py import BamlError

    classes, keys = [], {}

    def declared(schema):
        """BAML's names are identifiers, so each key goes by its alias."""
        if "enum" in schema:
            return "(" + " | ".join(json.dumps(v, ensure_ascii=False) for v in schema["enum"]) + ")"
        if schema.get("type") == "array":
            return declared(schema.get("items", {})) + "[]"
        if not schema.get("properties"):
            plain = "map<string, Any>" if schema.get("type") == "object" else "Any"
            return _SCALARS.get(schema.get("type"), plain)
        fields = []
        for key, inner in schema["properties"].items():
            optional = key not in schema.get("required", ())
            keys[name := f"field_{len(keys)}"] = key, optional
            fields.append(f" {name} {declared(inner)}{'?' * optional} @alias({json.dumps(key)})")
        classes.append(f"class C{len(classes)} {{\n" + "\n".join(fields) + "\n}")
        return f"C{len(classes) - 1}"

    def renamed(value):
        """BAML gives null for each optional key that is absent, and those are left out."""
        if isinstance(value, dict):
            named = ((*keys.get(key, (key, False)), item) for key, item in value.items())
            return {key: renamed(v) for key, optional, v in named if v is not None or not optional}
        return list(map(renamed, value)) if isinstance(value, list) else value

    root = declared(case["schema"])
    function = f'function Call() -> {root} {{\n client Unused\n prompt #""#\n}}'
    try:
        source = "\n".join([_ANY, _CLIENT, *classes, function])
        runtime = BamlRuntime.from_files("baml_src", {"call.baml": source}, {})
    except BamlError:
        raise Unloadable from None
    none, context = ModuleType("none"), runtime.create_context_manager()
    try:
        arguments = ("Call", case["raw"], none, none, none, False, context, None, None, {})
        return renamed(runtime.parse_llm_response(*arguments))
    except BamlError:
        raise Refused from None


FIXERS = {
    "micropatch, `framing` and `lossless`": ours({"framing": True, "lossless": [""]}),
    "json-repair, with the schema": by_json_repair,
    "BAML's parser": by_baml,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    os.environ["BAML_LOG"] = "off"
    judge = SimpleNamespace(**runpy.run_path(str(folder / "score.py")))
    with (folder / "calls.jsonl").open("rb") as lines:
        cases = list(map(json.loads, lines))
    columns = ("accepted", "right", "wholly right", "changed or lost", "schema did not load")
    print(f"| {len(cases)} calls |", " | ".join(columns), "|")
    for name, fixer in FIXERS.items():
        counts = Counter()
        for case in cases:
            try:
                contract = fixer(case)
            except (Refused, Unloadable) as error:
                counts["schema did not load"] += isinstance(error, Unloadable)
                continue
            if jsonschema_rs.is_valid(case["schema"], contract):
                counts["accepted"] += 1
                counts["right"] += judge.score(case, contract) == "right"
                counts["wholly right"] += judge.whole(case, contract)
                counts["changed or lost"] += judge.faithful(case, contract) is False
        print(f"| {name} |", " | ".join(str(counts[column]) for column in columns), "|")


if __name__ == "__main__":
    main()
