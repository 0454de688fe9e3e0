import json
from itertools import product

import jsonpatch
import pytest

from micropatch.router.applier.diff import (
    align,
    alike,
    changes,
    diff,
    equality_key,
    group_equal,
    least_changed,
    unshared,
)
from micropatch.schemas.json.values import MISSING, dumps, parse_exact


def test_only_two_lists_or_two_objects_are_alike():
    values = [[], {}, "", 0]
    assert [(a, b) for a, b in product(values, values) if alike(a, b)] == [([], []), ({}, {})]


def test_likeness_ignores_the_order_of_keys():
    assert (
        equality_key({"a": 1, "b": 2})
        == equality_key({"b": 2, "a": 1})
        != equality_key({"a": 2, "b": 1})
    )


def test_changes_name_each_value_that_differs_with_both_sides():
    before, after = {"a": {"b": 1, "c": [1]}, "gone": 2}, {"a": {"b": True, "c": [1]}, "n/w": 3}
    assert list(changes(before, after)) == [
        ("/a/b", 1, True),
        ("/gone", 2, MISSING),
        ("/n~1w", MISSING, 3),
    ]
    assert list(changes([[1.5]], json.loads("[[1.5]]"))) == []


def test_an_item_that_only_shifted_has_changed():
    assert list(changes(["a"], ["b", "a"])) == [("/0", "a", "b"), ("/1", MISSING, "a")]
    assert list(changes(["b", "a"], ["a"])) == [("/0", "b", "a"), ("/1", "a", MISSING)]


def test_a_shared_member_is_passed_over_and_an_equal_one_is_not():
    shared = [1]
    assert list(unshared({"s": shared, "e": [2]}, {"s": shared, "e": [2]})) == [("e", [2], [2])]
    assert list(unshared([shared, [2]], [shared, [2]])) == [(1, [2], [2])]


def test_a_diff_holds_only_what_differs():
    before, after = {"same": [1.5], "old": 1, "x": [1]}, {"same": [1.5], "x": {}, "new": None}
    assert list(diff(before, json.loads(json.dumps(after)))) == [
        {"op": "remove", "path": "/old"},
        {"op": "replace", "path": "/x", "value": {}},
        {"op": "add", "path": "/new", "value": None},
    ]
    assert list(diff(1.5, json.loads("1.5"))) == []


def test_a_diff_leads_from_any_short_list_to_any_other():
    lists = [list(each) for size in range(4) for each in product("ab", repeat=size)]
    for before, after in product(lists, [*lists, list("cabc")]):
        assert jsonpatch.apply_patch(before, list(diff(before, after))) == after
        assert least_changed(before, after) == after


def edits(before, after):
    """Each pair as `position:old>new`, for lists of one letter an item."""

    def at(text, index):
        return "" if index is None else text[index]

    pairs = align(list(before), list(after))
    return " ".join(f"{place}:{at(before, old)}>{at(after, new)}" for place, old, new in pairs)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("abc", "abc", ""),
        ("abc", "axc", "1:b>x"),
        ("abc", "xabc", "0:>x"),
        ("abc", "abcx", "3:>x"),
        ("abc", "ac", "1:b>"),
        ("abc", "axyc", "1:b>x 2:>y"),
        ("abcdefg", "abcxdeyfg", "3:>x 5:>y"),
        ("abcd", "bcda", "0:a> 4:>a"),
    ],
)
def test_items_are_paired_so_that_few_edits_are_needed(before, after, expected):
    assert edits(before, after) == expected


def test_items_stay_in_place_unless_a_shift_takes_as_few_edits():
    assert edits("xab", "yaa") == "0:x>y 2:b>a"
    assert edits("xaby", "zbbw") == "0:x>z 1:a>b 3:y>w"
    assert edits("abab", "bbaa") == "0:a>b 3:b>a"
    assert edits("ab", "ba") == "0:>b 1:b>"


@pytest.mark.parametrize("size", [1, 2, 3, 5, 300])
def test_a_run_of_equal_items_at_either_end_is_left_alone(size):
    run = "a" * size
    assert edits(run, run + "a") == f"{size}:>a"
    assert edits(run + "a", run) == f"{size}:a>"
    assert edits("x" + run, "yz" + run) == "0:x>y 1:>z"
    assert edits(run + "x" + run, run + "yz" + run) == f"{size}:x>y {size + 1}:>z"


def test_numbers_that_round_to_one_float_still_differ():
    before, after = parse_exact(b"[0, 0.1, 1]"), parse_exact(b"[0.10000000000000000001]")
    assert align(before, after) == [(0, 0, None), (1, 1, 0), (2, 2, None)]


def test_an_edit_in_place_reads_no_shared_item():
    unreadable = [object()] * 300
    assert align([1, *unreadable, 2], [3, *unreadable, 4]) == [(0, 0, 0), (301, 301, 301)]
    assert align([[*unreadable, 1]], [[*unreadable, 2]]) == [(0, 0, 0)]


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ('{"a":1.10,"b":1}', '{"b":2,"a":1.1}', '{"a":1.10,"b":2}'),
        ('{"a":1,"old":2,"z":3}', '{"z":3,"new":2,"a":1}', '{"a":1,"new":2,"z":3}'),
        ("[1.10,[2.20,3],4]", "[0,1.1,[2.2,5]]", "[0,1.10,[2.20,5]]"),
    ],
)
def test_what_did_not_change_keeps_its_order_and_spelling(before, after, kept):
    old = parse_exact(before.encode())
    assert dumps(least_changed(old, parse_exact(after.encode()))).decode() == kept
    assert dumps(old).decode() == before


@pytest.mark.parametrize("size", [600, 12_000], ids=["with a table", "without"])
def test_a_move_among_repeated_values_is_one_removal_and_one_addition(size):
    before = [n % 150 for n in range(size)]
    assert list(diff(before, [*before[1:], 0])) == [
        {"op": "add", "path": f"/{size}", "value": 0},
        {"op": "remove", "path": "/0"},
    ]


@pytest.mark.parametrize(("size", "removed"), [(10, 2), (10_000, 2), (10_001, 0)])
def test_the_most_items_are_kept_up_to_a_size_and_the_fewest_edits_made_beyond(size, removed):
    middle = list(range(size - 4))
    patch = diff(["a", "b", "kept", *middle], ["kept", "c", "d", *middle, "end"])
    assert sum(operation["op"] == "remove" for operation in patch) == removed


def test_equal_values_share_a_group():
    groups = group_equal([{"a": 1, "b": 2}, True, {"b": 2, "a": 1}, 1])
    assert [len(group) for group in groups.values()] == [2, 1, 1]
