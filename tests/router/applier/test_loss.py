import json

import pytest

from micropatch.router.applier.diff import is_lost, successors
from micropatch.schemas.json.values import MISSING, parse_exact

A, B, C = ({"sku": sku, "qty": qty} for qty, sku in enumerate("ABC"))


def key_options(before, after, failing=()):
    return list(successors(before, json.loads(json.dumps(after)), failing))


@pytest.mark.parametrize("old", ["a", 0, False, [0], {"a": 0}])
@pytest.mark.parametrize("new", [MISSING, None, "", " \n", [], {}])
def test_content_that_is_gone_or_blank_is_lost(old, new):
    assert is_lost(old, new)


def test_an_empty_value_is_lost_only_with_its_place():
    for old in (None, "", [], {}):
        assert is_lost(old, MISSING)
        assert not is_lost(old, " ")


def test_a_scalar_may_become_anything_but_a_container_may_not():
    assert not any(is_lost("a", new) for new in ("b", 0, False, ["a"], {"a": 1}))
    assert is_lost(["a"], "a")
    assert is_lost({"a": 1}, [1])


def test_what_stayed_or_arrived_has_no_successor():
    before = {"kept": 1.5, "changed": {"x": 1}, "gone": 2}
    after = {"kept": 1.5, "changed": {"x": 2}, "new": 3}
    assert key_options(before, after) == [("/changed/x", 1, 2), ("/gone", 2, MISSING)]


def test_an_item_that_only_moved_has_stayed():
    assert key_options([A, B, C], [C, A, B]) == []
    assert key_options([A, B, C], [B, C, A]) == []


def test_a_removal_is_seen_past_an_insertion_or_a_move():
    assert key_options([A, B, C], ["new", A, B]) == [("/2", C, MISSING)]
    assert key_options([1, 2, 3, 4, 5], [2, 3, 4, 1]) == [("/4", 5, 1)]


def test_one_arrival_stands_for_only_one_of_two_equal_items():
    assert key_options([A, A, 1, 2, 3], [1, 2, 3, A]) == [("/1", A, MISSING)]


def test_a_number_that_rounds_alike_has_not_moved():
    before, after = parse_exact(b"[0.1]"), parse_exact(b"[0.10000000000000000001]")
    assert [path for path, _, _ in successors(before, after, ())] == ["/0"]


def test_an_item_that_keeps_some_of_its_values_was_edited():
    assert key_options([A, B], [A, B | {"qty": 9}]) == [("/1/qty", 1, 9)]
    assert key_options([{"qty": 1}], [{"qty": 9}]) == [("/0/qty", 1, 9)]


@pytest.mark.parametrize("size", [2, 3, 300])
def test_an_item_that_keeps_none_of_its_values_was_written_over(size):
    old = {str(key): 0 for key in range(size)}
    assert key_options([old], [dict.fromkeys(old, 1)]) == [("/0", old, MISSING)]


def test_an_item_that_became_a_copy_of_its_sibling_was_written_over():
    near = A | {"qty": 9}
    assert key_options([A, near], [A, A]) == [("/1", near, MISSING)]
    assert key_options([[1], [2]], [[1], [1]]) == [("/1", [2], MISSING)]
    assert key_options(["a", "b"], ["a", "a"]) == [("/1", "b", "a")]


def test_failing_values_are_expected_to_be_rewritten():
    assert key_options([A, A | {"qty": 9}], [A, A], ["/1/qty"]) == [("/1/qty", 9, 0)]
    assert key_options([A], [B], ["/0/qty"]) == [("/0/sku", "A", "B"), ("/0/qty", 0, 1)]
    assert len(key_options([{"in": A}], [{"in": B}], ["/0/in"])) == 2


def test_a_whole_failing_item_may_still_not_be_written_over():
    assert key_options([A], [B], ["/0"]) == [("/0", A, MISSING)]


def test_nothing_is_said_of_what_is_spared():
    before, after = {"a": [{"b": 1, "c": 1}], "d": 1}, {"a": [{"c": 1}]}
    assert [path for path, _, _ in successors(before, after, (), ["/a/*"])] == ["/d"]
    assert list(successors(before, after, (), [""])) == []
