import json

import pytest

from micropatch.router.applier.authority import Authority
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.private.places import Privacy


def may(**fields):
    return Authority("tier", **{"allow": [""], **fields})


def told(issues):
    return [f"{issue.code} {issue.path}" for issue in issues]


def claimed(authority, *patch):
    return told(authority.check_patch(json.loads(json.dumps(patch))))


def result(authority, before, after):
    return told(authority.check_result(before, json.loads(json.dumps(after))))


def test_an_authority_cannot_be_widened_once_granted():
    with pytest.raises(AttributeError):
        Authority("tier").allow = [""]


@pytest.mark.parametrize(
    ("fields", "code", "message"),
    [
        ({"allow": ["/b"]}, "not_allowed", "/a/0 is outside tier.allow"),
        ({"locked": ["/b", "/a/*"], "reserved": ["/a"]}, "locked", "/a/0 is locked by /a/*"),
        ({"reserved": ["/a"]}, "reserved", "/a/0 is set by code or a resolver, never by a model"),
        ({"cleared": ["/a"]}, "symptom", "/a/0 is not the cause; changing it would hide it"),
        ({"failing_only": True}, "not_allowed", "/a/0 is not one of the failing paths"),
    ],
)
def test_a_denial_names_the_rule_that_made_it(fields, code, message):
    denial = may(**fields).denial("/a/0")
    assert (denial.code, denial.path, denial.message) == (code, "/a/0", message)


def test_rules_about_other_paths_deny_nothing():
    assert may(locked=["/b"], reserved=["/c"], cleared=["/d"]).denial("/a/0") is None
    assert may(failing=["/a"], failing_only=True).denial("/a/0") is None


def test_a_path_is_reached_if_anything_at_or_below_it_may_change():
    authority = may(allow=["/a/b", "/l", "/r"], locked=["/l"], reserved=["/r"])
    paths = ["", "/a", "/a/b/c", "/a/c", "/l", "/r/0"]
    assert [path for path in paths if authority.reaches(path)] == ["", "/a", "/a/b/c"]


def test_too_many_operations_is_the_only_fault_told():
    add = {"op": "add", "path": "/a"}
    authority = may(allow=[], max_operations=2)
    assert claimed(authority, add) == ["not_allowed /a"]
    assert claimed(authority, add, add) == ["not_allowed /a"] * 2
    assert claimed(authority, add, add, add) == ["too_many_operations "]


@pytest.mark.parametrize("op", ["move", "copy"])
def test_both_ends_of_a_move_or_a_copy_need_authority(op):
    operation = {"op": op, "path": "/a", "from": "/b"}
    assert claimed(may(allow=[]), operation) == ["not_allowed /a", "not_allowed /b"]


def test_only_remove_needs_the_permission_to_remove():
    patch = [{"op": op, "path": f"/{op}"} for op in ("add", "remove", "replace")]
    assert claimed(may(), *patch) == ["removal /remove"]
    assert claimed(may(remove=["/remove"]), *patch) == []


def test_a_shifted_item_needs_authority_too():
    assert result(may(allow=["/0"]), [1], [0, 1]) == ["not_allowed /1"]


def test_a_lock_holds_inside_a_value_that_arrives_leaves_or_changes_shape():
    authority = may(locked=["/l/*/o/id"], remove=[""])
    item = {"o": {"id": 1}}
    assert result(authority, {"l": []}, {"l": [item]}) == ["locked /l/0/o/id"]
    assert result(authority, {"l": [item]}, {"l": []}) == ["locked /l/0/o/id"]
    assert result(authority, {"l": [item]}, {"l": 0}) == ["locked /l/0/o/id"]
    assert result(authority, {"l": [item]}, 0) == ["locked /l/0/o/id"]
    assert result(authority, {"l": [{"o": 0}]}, {"l": [item]}) == ["locked /l/0/o/id"]
    assert result(authority, {"l": [item]}, {"l": {"0": item}}) == []
    assert result(authority, {}, {"other": [item]}) == []


def test_a_reserved_value_may_shift_or_arrive_with_its_item():
    authority, items = may(reserved=["/*/id"], resolved=["/*/id"]), [{"id": "a"}, {"id": "b"}]
    assert result(authority, items, [{"id": "c"}, *items]) == []
    assert result(authority, items, [{"id": "a"}, {"id": "c"}]) == ["reserved /1/id"]


def test_a_reserved_value_may_shift_only_where_changes_are_allowed():
    authority = may(allow=["/0"], reserved=["/*/id"])
    assert result(authority, [{"id": 1}, {"id": 2}], [{"id": 0}, {"id": 1}, {"id": 2}]) == [
        "reserved /1/id",
        "not_allowed /2",
    ]


@pytest.mark.parametrize("fields", [{"cleared": ["/a"]}, {"failing_only": True}, {"locked": [""]}])
def test_no_other_denial_is_lifted_by_allow(fields):
    authority = may(**fields)
    assert authority.denial("/a") in authority.check_result({"a": 1}, {"a": 2})


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("a", ["a"], []),
        (7, ["7"], []),
        ("a", ["a", "b"], ["reserved /who/1"]),
        (7, ["8"], ["reserved /who/0"]),
        ("a", [3], []),
        (None, ["b"], []),
        (" ", ["b"], []),
    ],
)
def test_a_name_may_change_shape_but_not_become_another_identity(old, new, faults):
    authority = may(reserved=["/who/*"], resolved=["/who/*"])
    assert result(authority, {"who": old}, {"who": new}) == faults
    assert result(authority, {"what": old}, {"what": new}) == []


def test_lost_content_needs_the_permission_to_remove():
    before, after = {"a": "x", "b": "y", "c": "z"}, {"b": "", "c": "other"}
    assert result(may(), before, after) == ["removal /a", "removal /b"]
    assert result(may(remove=["/a"], reserved=["/r"]), before, after) == ["removal /b"]
    assert may().removal("/a").message.endswith("/a would be lost, and it is outside tier.remove")


def test_an_item_is_written_over_unless_only_its_failing_values_changed():
    before, after = [{"a": 1, "b": 2}, {"a": 1, "b": 3}], [{"a": 1, "b": 3}, {"a": 1, "b": 3}]
    assert result(may(remove=["/*/b"], failing=["/0/b"]), before, after) == []
    assert result(may(remove=["/*/b"]), before, after) == ["removal /0"]


def test_an_item_is_lost_where_failing_values_only_shift():
    authority = may(remove=["/*/a"], failing=["/0/a", "/1/a"])
    assert result(authority, [{"a": 1}, {"a": 2}], [{"a": 2}, {"a": 3}]) == ["removal /0"]


def test_one_failing_value_that_may_be_removed_is_changed_without_reading_its_item():
    unreadable = object()
    before, after = [{"a": 1, "b": unreadable}], [{"a": 2, "b": unreadable}]
    authority = may(remove=["/*/a"], failing=["/0/a"])
    assert [*authority.check_result(before, after), *authority.check_result(before, before)] == []


def test_a_failing_value_needs_the_permission_to_remove_too():
    authority = may(remove=["/a"], failing=["/a", "/b"])
    assert result(authority, {"a": 1, "b": 2}, {}) == ["removal /b"]
    assert result(authority, {"a": 1, "b": 2}, {"a": 1}) == ["removal /b"]


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        ({"odd": "x"}, {"new": "x"}, []),
        ({"in": {"odd": "x"}}, {"in": {"new": "x"}}, []),
        ({"odd": "x", "rare": "y"}, {"next": "y", "new": "x"}, []),
        ({"odd": "x"}, {"new": "other"}, ["/odd"]),
        ({"odd": 1}, {"new": True}, ["/odd"]),
        ({"odd": "x", "rare": "x"}, {"new": "x"}, ["/rare"]),
        ({"odd": "x", "old": "y"}, {"old": "x"}, ["/odd"]),
        ({"odd": "x", "in": {}}, {"in": {"new": "x"}}, ["/odd"]),
        ({"in": {"odd": "x"}}, {"in": {}, "new": "x"}, ["/in/odd"]),
        ({"known": "x"}, {"new": "x"}, ["/known"]),
    ],
)
def test_an_unknown_key_is_not_lost_if_its_value_arrives_at_a_new_key_beside_it(
    before, after, lost
):
    authority = may(unknown={"/odd", "/rare", "/in/odd"})
    assert result(authority, before, after) == [f"removal {path}" for path in lost]


def test_only_a_grant_that_asks_for_it_has_tier_3_s_scope():
    assert not Authority("tier").keeps_valid


def with_a_private_pin():
    schema = {"properties": {"card": {"properties": {"pin": {}, "name": {}}}, "note": {}}}
    return may(remove=[""], private=Privacy(SchemaIndex(schema), ["/card/pin"]))


@pytest.mark.parametrize(
    ("operation", "path"),
    [
        ({"op": "copy", "from": "/card/pin", "path": "/note"}, "/card/pin"),
        ({"op": "move", "from": "/card", "path": "/note"}, "/card"),
        ({"op": "test", "path": "/card/pin", "value": 1}, "/card/pin"),  # though it is absent
        ({"op": "copy", "from": "/Pin", "path": "/note"}, "/Pin"),  # in the wrong place
        ({"op": "copy", "from": "/note", "path": "/other"}, None),
        ({"op": "replace", "path": "/note", "value": 1}, None),
    ],
)
def test_a_patch_may_not_read_a_private_value(operation, path):
    before = {"card": {}, "Pin": 1234, "note": "x"}
    assert told(with_a_private_pin().check_reads(before, [operation])) == (
        [f"private {path}"] if path else []
    )
    assert told(may().check_reads(before, [operation])) == []


@pytest.mark.parametrize(
    ("before", "after", "faults"),
    [
        ({"pin": 1}, {"pin": 2}, {"private /card/pin"}),
        ({"pin": 1}, {}, {"private /card/pin"}),
        ({}, {"pin": 1}, {"private /card/pin"}),
        ({"pin": 1, "name": "a"}, {"pin": 1, "name": "b"}, set()),
    ],
)
def test_a_private_value_may_not_change_go_or_arrive(before, after, faults):
    assert set(result(with_a_private_pin(), {"card": before}, {"card": after})) == faults


def replacing(path, value="new"):
    return {"op": "replace", "path": path, "value": value}


def moving(source, path):
    return {"op": "move", "from": source, "path": path}


def removing(path):
    return {"op": "remove", "path": path}


def adding(path, value):
    return {"op": "add", "path": path, "value": value}


@pytest.mark.parametrize(
    ("patch", "count"),
    [
        ([replacing("/a/v"), replacing("/b/v")], 1),
        ([replacing("/a/v"), replacing("/b/v", "other")], 2),
        ([replacing("/a/v"), replacing("/c/v")], 2),
        ([replacing("/a/list"), replacing("/b/list")], 1),
        ([replacing("/a/n"), replacing("/b/n")], 2),
        ([replacing("/a/blank"), replacing("/b/blank")], 2),
        ([replacing("/a/sound"), replacing("/b/sound")], 2),
        ([replacing("/a/x"), replacing("/b/x")], 2),
        ([adding("/a/v", "new"), adding("/b/v", "new")], 2),
        ([{"op": "test", "path": p, "value": "old"} for p in ("/a/v", "/b/v")], 2),
        ([moving("/a/x", "/a/z"), moving("/b/x", "/b/z"), moving("/c/d/x", "/c/d/z")], 1),
        ([moving("/a/x", "/a/z"), moving("/b/x", "/b/w")], 2),
        ([moving("/a/x", "/a/z"), moving("/a/y", "/b/z")], 2),
        ([moving("/x", "/z"), moving("/a/x", "/a/z")], 1),
        ([moving("/a/sound", "/a/z"), moving("/b/sound", "/b/z")], 2),
        ([removing("/a/x"), removing("/b/x")], 1),
        ([removing("/a/x"), removing("/a/y")], 2),
        ([removing("/a/x"), moving("/b/x", "/c/x")], 2),
        ([adding("/a/in", {}), moving("/a/x", "/a/in/x")], 1),
        ([adding("/a/in", {"k": 1}), moving("/a/x", "/a/in/x")], 2),
        ([adding("/a/other", {}), moving("/a/x", "/a/in/x")], 2),
        ([replacing("/a/in", {}), moving("/a/x", "/a/in/x")], 2),
        ([adding("/a/in", {}), adding("/a/in/x", 1), removing("/a/in/y")], 3),
    ],
)
def test_the_same_repair_of_the_same_mistake_counts_once(patch, count):
    item = {"v": "old", "list": ["old"], "n": 5, "blank": "", "sound": "old", "x": "old"}
    before = {"a": item, "b": item, "c": {"v": "else"}}
    authority = may(
        max_operations=0,
        failing=[f"/{at}/{key}" for at in "abc" for key in ("v", "list", "n", "blank")],
        unknown=["/x", "/a/x", "/a/y", "/b/x", "/c/d/x"],
    )
    (fault,) = authority.check_patch(json.loads(json.dumps(patch)), before)
    assert fault.message == f"{count} operations, but tier allows 0"
    for most in (count, count + 1):
        within = authority._replace(max_operations=most, remove=[""])
        assert not list(within.check_patch(patch, before))


@pytest.mark.parametrize(
    ("to", "kept"),
    [
        ("/a/b/c/other", True),
        ("/a/b/c/new/key", True),
        ("/a/b/c/old/key", True),
        ("/a/b/key", True),
        ("/a/key", True),
        ("/key", False),
        ("/a/b/other", False),
        ("/a/b/another", False),
        ("/a/b/c/old/other", False),
        ("/a/b/c/new/deeper/key", False),
        ("/a/b/beside/key", False),
        ("/z/y/x/w/key", False),
    ],
)
def test_an_unknown_key_s_value_may_go_beside_it_or_to_its_own_name_a_level_away(to, kept):
    def holding(**members):
        far = {"y": {"x": {"w": {}}}}
        return {"a": {"b": {"c": {"old": {}, **members}, "beside": {}}}, "z": far}

    holder = after = holding()
    *above, last = to.split("/")[1:]
    for key in above:
        holder = holder.setdefault(key, {})
    holder[last] = "value"
    found = result(may(unknown=["/a/b/c/key"]), holding(key="value"), after)
    assert found == ([] if kept else ["removal /a/b/c/key"])


@pytest.mark.parametrize(
    ("ops", "faults"),
    [(["move"], []), (["copy"], ["private /x"]), (["test", "move"], ["private /x"] * 2)],
)
def test_an_unknown_key_that_could_hold_a_private_value_may_only_move(ops, faults):
    authority = may(unknown={"/x"}, private=Privacy(SchemaIndex({}), ["/**/pin"]))
    patch = [{"op": op, "from": "/x", "path": "/x" if op == "test" else "/y"} for op in ops]
    assert told(authority.check_reads({"x": {"a": 1}}, patch)) == faults


def test_without_moves_levels_an_unknown_key_may_only_be_renamed():
    authority, before = may(unknown={"/a/x"}, moves_levels=False), {"a": {"x": 1}}
    assert result(authority, before, {"a": {"y": 1}}) == []
    assert result(authority, before, {"a": {}, "x": 1}) == ["removal /a/x"]
