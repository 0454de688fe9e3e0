import json

import pytest

from micropatch import Issue
from micropatch.router.applier.apply import changes_to_valid_values, semantic
from micropatch.router.applier.diff import diff


def refused(before, after, *issues, needed=True):
    difference = json.loads(json.dumps(list(diff(before, after))))
    issues = [Issue(*json.loads(json.dumps(i)), "") if isinstance(i, tuple) else i for i in issues]
    return [
        fault.path
        for fault in changes_to_valid_values(before, difference, issues, lambda _: needed)
    ]


def test_only_a_semantic_issue_that_names_no_suspects_opens_valid_values():
    kinds = json.loads('["local", "semantic", "identity", "unheard of"]')
    issues = [Issue(kind, "/a", "", kind=kind) for kind in kinds]
    issues.append(Issue("narrow", "/b", "", kind="semantic", suspects=["/b"]))
    assert semantic(issues) == {("semantic", "/a")}


def test_a_refusal_names_the_value_and_the_key_that_would_permit_it():
    (fault,) = changes_to_valid_values({"a": 1}, list(diff({"a": 1}, {"a": 2})), [], lambda _: True)
    assert (fault.code, fault.path) == ("not_allowed", "/a")
    assert fault.message == "/a has no issue, so it must stay as it is (reconsider.failing_only)"


def test_a_failing_value_may_be_changed_added_or_removed_and_no_other():
    before, after = {"a": 1, "b": 1, "x": 1, "y": 1}, {"a": 2, "c": 2, "x": 2, "z": 1}
    issues = [("enum", "/a"), ("enum", "/b"), ("required", "/c")]
    assert refused(before, after, *issues, needed=False) == ["/x", "/y", "/z"]
    assert refused(before, after, *issues) == ["/x", "/y", "/z"]


def test_a_cause_or_the_suspects_take_the_place_of_the_symptom():
    before, after = dict.fromkeys("abc", 1), dict.fromkeys("abc", 2)
    assert refused(before, after, Issue("sum", "/a", "", cause="/b")) == ["/a", "/c"]
    assert refused(before, after, Issue("sum", "/a", "", suspects=["/b", "/c"])) == ["/a"]


def test_a_failing_item_may_go_but_is_no_reason_to_insert_one():
    assert refused(["bad", "b", "c"], ["b", "c"], ("enum", "/0")) == []
    assert refused(["bad", "b"], ["new", "bad", "b"], ("enum", "/0")) == ["/0"]


@pytest.mark.parametrize("code", ["a_rule", "one_of", "min_items"])
def test_the_values_in_a_failing_container_stay(code):
    assert refused({"a": [1, 2]}, {"a": [1, 3]}, (code, "/a"), (code, "")) == ["/a/1"]


@pytest.mark.parametrize("code", ["a_rule", "one_of"])
@pytest.mark.parametrize("needed", [True, False])
def test_a_member_of_a_failing_container_comes_or_goes_only_if_that_is_needed(code, needed):
    before = {"gone": 1, "blank": None, "in": {"list": [1]}}
    after = {"blank": 2, "in": {"list": [1, 2]}, "new": 1}
    paths = ["/gone", "/blank", "/in/list/1", "/new"]
    assert refused(before, after, (code, ""), needed=needed) == ([] if needed else paths)


def test_a_short_list_and_an_empty_container_may_gain_any_number_of_members():
    before = {"short": [1], "empty": {}, "sound": []}
    after = {"short": [1, 2, 3], "empty": {"a": 1, "b": 2}, "sound": [1]}
    issues = [("min_items", "/short"), ("a_rule", "/empty")]
    assert refused(before, after, *issues, needed=False) == ["/sound/0"]


def test_the_value_of_an_unknown_key_may_move_to_one_other_key():
    unknown = ("additional_properties", "/town")
    assert refused({"town": "Oslo"}, {"city": "Oslo", "x": 1}, unknown) == ["/x"]
    assert refused({"town": {"a": 1, "b": 2}}, {"a": 1, "b": 2}, unknown) == []
    assert refused({"town": {"a": 1, "b": 2}}, {"b": 2, "c": 2}, unknown) == ["/c"]
    assert refused({"town": "Oslo"}, {"city": "Bergen"}, unknown) == ["/city"]
    assert refused({"town": "Oslo"}, {"city": "Oslo", "to": "Oslo"}, unknown) == ["/to"]
    twice = {"to": "Oslo", "city": "Oslo"}
    assert refused({"town": "Oslo"}, twice, unknown, ("required", "/city")) == ["/to"]
    assert refused({"town": "Oslo"}, {"town": "x", "city": "Oslo"}, unknown) == ["/city"]
    assert refused({"town": "Oslo"}, {"city": "Oslo"}, ("enum", "/town")) == ["/city"]
    assert refused({"town": "Oslo", "to": "x"}, {"to": "Oslo"}, unknown) == ["/to"]


def test_past_the_limit_no_change_is_shown_to_be_needed():
    after = {str(number): 1 for number in range(52)}
    assert refused({"a": 1}, {"a": 1} | after, ("a_rule", "")) == ["/50", "/51"]
