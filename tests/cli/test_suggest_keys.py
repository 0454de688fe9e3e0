"""`suggest` learns `key_aliases` from the keys that scripted models rename."""

import json

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from micropatch.cli.main import main
from support.types import gate, replying

JOB = {
    "type": "object",
    "properties": {"run": {"type": "string"}, "name": {"type": "string"}},
    "additionalProperties": False,
}
SCHEMA = {"type": "object", "properties": {"jobs": {"additionalProperties": JOB}}}
TIER = {"allow": ["/jobs"], "remove": ["/jobs"], "guards": []}


def suggested(tmp_path, model, tier, *flags):
    which = "patch_model" if tier == "micro_patch" else "primary_model"
    jobs = gate(tmp_path, SCHEMA, repair={tier: TIER}, **{which: model})
    outcomes = [jobs.repair(json.dumps({"jobs": {name: {"script": "make"}}})) for name in "aab"]
    assert all(each.accepted for each in outcomes)
    lines = b"\n".join(each.to_json() for each in outcomes)
    result = CliRunner().invoke(main, ["suggest", "-", *flags], input=lines)
    assert result.exit_code == 0
    return result.stdout


def renaming(*keys):
    jobs = ({name: {key: "make"} if key else {}} for name, key in zip("aab", keys, strict=True))
    return replying(*({"jobs": each} for each in jobs))


@pytest.mark.parametrize("tier", ["micro_patch", "reconsider"])
def test_a_key_that_is_always_renamed_alike_becomes_an_alias(tmp_path, tier):
    model = renaming(*["run"] * 3) if tier == "reconsider" else replying(*[{"script": "run"}] * 3)
    printed = suggested(tmp_path, model, tier, "--type", str(tmp_path / "order.yaml"))
    assert YAML(typ="safe").load(printed) == {
        "repair": {"key_aliases": {"/jobs/*": {"script": "run"}}}
    }
    assert "3 model repairs" in printed


def test_without_the_type_a_map_s_keys_are_taken_as_they_stand(tmp_path):
    printed = suggested(tmp_path, renaming(*["run"] * 3), "reconsider")
    assert YAML(typ="safe").load(printed) == {
        "repair": {"key_aliases": {"/jobs/a": {"script": "run"}}}
    }


@pytest.mark.parametrize("other", ["name", None], ids=["another key", "dropped"])
def test_a_counter_example_keeps_the_key_out(tmp_path, other):
    flags = "--type", str(tmp_path / "order.yaml")
    printed = suggested(tmp_path, renaming("run", "run", other), "reconsider", *flags)
    assert YAML(typ="safe").load(printed) is None
    assert 'Not suggested: the key "script" at /jobs/*' in printed
