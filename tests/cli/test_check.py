import re

import pytest
from click.testing import CliRunner

from micropatch.cli.main import main
from support.types import write_type


def check(*types):
    return CliRunner().invoke(main, ["check", *map(str, types)])


def rows(result):
    cells = (re.split(r"\s{2,}", line.strip()) for line in result.output.splitlines())
    return {first: rest for first, *rest in cells if first.startswith("/")}


def test_each_field_shows_who_may_change_it(tmp_path):
    repair = {
        "enums": [""],
        "defaults": {"/currency": "EUR"},
        "derived": {"/total": "checks:total"},
        "micro_patch": {"allow": ["/lines/0/qty", "/note"], "locked": ["/status"]},
        "reconsider": {"allow": [""], "remove": ["/note"], "failing_only": True},
    }
    code = "def total(order): ..."
    result = check(write_type(tmp_path, locked=["/lines/*/sku"], repair=repair, code=code))
    assert result.exit_code == 0
    assert rows(result) == {
        "/customer": ["-", "-", "change"],
        "/status": ["enums", "locked", "change"],
        "/currency": ["enums, defaults", "-", "change"],
        "/note": ["-", "change", "change, remove"],
        "/total": ["derived", "-", "-"],
        "/lines/*/sku": ["locked"] * 3,
        "/lines/*/qty": ["-", "-", "change"],
        "/lines/*/unit": ["enums", "-", "change"],
        "/lines/0/sku": ["locked"] * 3,
        "/lines/0/qty": ["-", "change", "change"],
        "/lines/0/unit": ["enums", "-", "change"],
    }


def test_a_type_with_repair_off_shows_no_authority(tmp_path):
    result = check(write_type(tmp_path, repair={"enabled": False, "enums": ["/status"]}))
    assert rows(result) == {}
    assert "only validates" in result.output


def test_a_wrong_type_gives_the_file_the_key_and_status_2(tmp_path):
    result = check(write_type(tmp_path, locked=["/custmer"]))
    assert result.exit_code == 2
    assert re.search(r"order\.yaml: locked: .* did you mean /customer\?", result.stderr)


def test_a_key_cannot_control_the_terminal(tmp_path):
    result = check(write_type(tmp_path, {"properties": {"a\x1b[2J": {}}}, repair={}))
    assert list(rows(result)) == ["/a\\u001b[2J"]


@pytest.mark.parametrize(
    ("tier", "shown"),
    [
        ({}, "tier 3 guards  planted_text, evidence, second_question"),
        ({"guards": []}, "tier 3 guards  off"),
        ({}, "valid values change only for a semantic issue"),
        ({"failing_only": False}, "valid values may change too"),
    ],
)
def test_tier_3_is_shown_with_its_defaults(tmp_path, tier, shown):
    result = check(write_type(tmp_path, repair={"reconsider": {"allow": ["/note"], **tier}}))
    assert shown in result.stdout
    assert result.stderr == ""


def test_a_composed_field_must_be_in_the_schema(tmp_path):
    result = check(write_type(tmp_path, repair={"composed": ["/notes"]}))
    assert result.exit_code == 2
    assert re.search(r"repair\.composed: .* did you mean /note\?", result.stderr)
