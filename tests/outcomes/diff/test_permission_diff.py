import pytest
from pydantic import BaseModel, RootModel, field_validator, model_validator

from micropatch.outcomes.diff.permission_diff import EFFECTS, diff_permissions
from micropatch.schemas import policy
from micropatch.streams.loader import load_types
from support.make_type import make_type
from support.types import ORDER_SCHEMA, write_type

CODE = """
def same(value): return None
def fine(order): return None
"""
TABLE = "identity,aliases\nA,first\nB,\n"
SMALL = {"allow": ["/lines/*/unit"]}


@pytest.fixture
def between(tmp_path):
    def load(side, keys):
        folder = tmp_path / side
        folder.mkdir(exist_ok=True)
        keys = dict(keys)
        (folder / "skus.csv").write_text(keys.pop("table", TABLE))
        return load_types([write_type(folder, code=CODE, **keys)])

    return lambda old, new: diff_permissions(load("old", old), load("new", new))


def repair(**keys):
    return {"repair": keys}


def small(**keys):
    return repair(micro_patch=SMALL | keys)


def primary(**keys):
    return repair(reconsider={"allow": ["/status"]} | keys)


def places(found):
    return [(shift.key, shift.path) for shift in found]


WIDENINGS = [
    ({}, repair(framing=True), "repair.framing", None),
    ({}, repair(yaml=True), "repair.yaml", None),
    (repair(lossless=["/lines"]), repair(lossless=[""]), "repair.lossless", ""),
    (repair(casts=["/total"]), repair(lossless=["/total"]), "repair.lossless", "/total"),
    (repair(), repair(enums=["/status"]), "repair.enums", "/status"),
    (repair(), repair(forced=["/status"]), "repair.forced", "/status"),
    (repair(), repair(convert={"/total": "checks:same"}), "repair.convert", "/total"),
    (repair(), repair(defaults={"/currency": "EUR"}), "repair.defaults", "/currency"),
    (repair(), repair(drop={"/lines/*": ["copy"]}), "repair.drop", "/lines/*"),
    (
        repair(aliases={"/status": {"wip": "IN_PROGRESS"}}),
        repair(aliases={"/status": {"WIP": "IN_PROGRESS", "shut": "DONE"}}),
        "repair.aliases",
        "/status",
    ),
    (
        repair(resolvers={"/lines/*/sku": "skus.csv"}),
        repair(resolvers={"/lines/*/sku": "skus.csv"}) | {"table": TABLE + "B,second\n"},
        "repair.resolvers",
        "/lines/*/sku",
    ),
    (
        repair(resolvers={"/lines/*/sku": "skus.csv"}) | {"table": TABLE + "B,a\n"},
        repair(resolvers={"/lines/*/sku": "skus.csv"}),
        "repair.resolvers",
        "/lines/*/sku",
    ),
    ({"locked": ["/lines"]}, {"locked": ["/lines/*/sku"]}, "locked", "/lines"),
    ({"rules": ["checks:fine"]}, {}, "rules", None),
    (repair(), small(), "repair.micro_patch.allow", "/lines/*/unit"),
    (small(allow=["/lines/0/unit"]), small(), "repair.micro_patch.allow", "/lines/*/unit"),
    (small(), small(remove=["/lines/*/unit"]), "repair.micro_patch.remove", "/lines/*/unit"),
    (small(locked=["/lines/0"]), small(), "repair.micro_patch.locked", "/lines/0"),
    (small(), small(max_attempts=3), "repair.micro_patch.max_attempts", None),
    (small(), small(max_operations=9), "repair.micro_patch.max_operations", None),
    (small(), small(min_confidence=0.1), "repair.micro_patch.min_confidence", None),
    (small(guards=["evidence"]), small(guards=[]), "repair.micro_patch.guards", None),
    (primary(), primary(guards=["evidence", "second_question"]), "repair.reconsider.guards", None),
    (repair(budget={"usd": 1.0}), repair(), "repair.budget.usd", None),
    (repair(), repair(budget={"calls": 13}), "repair.budget.calls", None),
]


@pytest.mark.parametrize(("old", "new", "key", "path"), WIDENINGS)
def test_what_widens_one_way_narrows_the_other(between, old, new, key, path):
    if "repair" in new:  # each side keeps some repair, and so checks its keys
        old, new = (
            side | repair(composed=["/note"], **side.get("repair", {})) for side in (old, new)
        )
    forth, back = between(old, new), between(new, old)
    assert (places(forth.wider), forth.narrower) == ([(key, path)], [])
    assert (places(back.narrower), back.wider) == ([(key, path)], [])


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ({"locale": "de_DE"}, {"locale": "en_US"}, "locale"),
        ({}, {"calendar": {"week_starts": "sunday"}}, "calendar.week_starts"),
        (
            repair(defaults={"/currency": "EUR"}),
            repair(defaults={"/currency": "USD"}),
            "repair.defaults",
        ),
        (
            repair(framing=True),
            repair(framing=True, derived={"/total": "checks:same"}),
            "repair.derived",
        ),
    ],
)
def test_what_gives_other_values_or_drops_a_check_widens_both_ways(between, old, new, key):
    for found in (between(old, new), between(new, old)):
        assert [shift.key for shift in found.wider] == [key]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (repair(lossless=[""]), repair(lossless=["", "/lines"], casts=["/total"])),
        (repair(casts=["/total", "/lines"]), repair(casts=["/lines", "/total"])),
        ({}, repair(enabled=False, framing=True) | {"description": "Orders"}),
        (small(), small(max_attempts=2)),
    ],
)
def test_another_spelling_of_the_same_authority_is_no_change(between, old, new):
    found = between(old, new)
    assert found.wider == found.narrower == found.other == []


def aliases(table, **keys):
    return repair(aliases=table, **keys)


SETTLING = {"resolvers": {"/lines/*/sku": "skus.csv"}, "settle_names": True}
DONE, OPEN = {"ok": "DONE"}, {"ok": "OPEN"}


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        (aliases({"/status": DONE | {"OK": "OPEN"}}), aliases({"/status": DONE}), "/status"),
        (aliases({"/status": DONE, "": OPEN}), aliases({"": OPEN, "/status": DONE}), ""),
        (aliases({"/status": DONE, "": OPEN}), aliases({"": OPEN}), ""),
        (aliases({"/status": {"mW": "DONE"}}), aliases({"/status": {"MW": "DONE"}}), "/status"),
        (
            repair(**SETTLING) | {"table": TABLE + "B,mW\n"},
            repair(**SETTLING) | {"table": TABLE + "B,mW|MW\n"},
            "/lines/*/sku",
        ),
        (
            aliases({"/lines": {"x": "A"}}, **SETTLING),
            aliases({"/lines/*/sku": {"x": "A"}}, **SETTLING),
            "/lines/*/sku",
        ),
        (
            repair(defaults={"/lines/0/unit": "kg", "/lines/*/unit": "each"}),
            repair(defaults={"/lines/*/unit": "each"}),
            "/lines/*/unit",
        ),
        (
            repair(derived={"/total": "checks:same", "/note": "checks:same"}),
            repair(derived={"/note": "checks:same", "/total": "checks:same"}),
            "/note",
        ),
        (
            repair(enabled=False, derived={"/total": "checks:same"}),
            repair(enabled=False, derived={"/total": "checks:fine"}),
            "/total",
        ),
    ],
)
def test_an_entry_that_now_acts_where_it_did_not_is_wider(between, old, new, path):
    assert [shift.path for shift in between(old, new).wider] == [path]
    assert between(old, old).wider == between(new, new).wider == []


def test_the_order_of_entries_that_never_meet_is_no_change(between):
    table = {"/status": DONE, "/currency": {"ok": "EUR"}, "": {"other": "OPEN"}}
    found = between(aliases(table), aliases(dict(reversed(table.items()))))
    assert found.wider == found.narrower == []


def test_a_validator_that_a_model_lost_is_wider():
    class Line(BaseModel):
        qty: int

    class CheckedLine(Line):
        @field_validator("qty")
        @classmethod
        def even(cls, qty):
            return qty

        @model_validator(mode="after")
        def adds_up(self):
            return self

    loose, checked = (
        {"order": make_type({"name": "order"}, RootModel[list[line]])}
        for line in (Line, CheckedLine)
    )
    assert {shift.change for shift in diff_permissions(checked, loose).wider} == {
        "removed the validator even of qty",
        "removed the validator adds_up of the model",
    }
    assert diff_permissions(loose, checked).wider == []


def test_a_type_that_takes_anothers_place_inherits_nothing(between):
    old = repair(framing=True, casts=["/total"]) | {"locked": ["/customer"]}
    assert places(between(old, old | {"name": "sale"}).wider) == [("name", None)]
    other = {"name": "refund", "schema": ORDER_SCHEMA | {"maxProperties": 9}, "locked": []}
    assert {shift.key for shift in between(old, old | other).wider} == {
        "name",
        "schema",
        "repair.framing",
        "repair.casts",
        "locked",
    }


def test_a_new_check_narrows_only_where_nothing_can_repair_its_issues(between):
    for check in ({"rules": ["checks:fine"]}, {"closed": [""]}):
        assert between({}, check).wider == []
        assert between(check, {}).wider
        assert between(repair(lossless=[""]), repair(lossless=[""]) | check).wider


def test_authority_in_one_type_says_nothing_about_another(tmp_path):
    def load(**types):
        return load_types([write_type(tmp_path, name=name, **keys) for name, keys in types.items()])

    less, more = repair(casts=["/total"]), repair(casts=["/total"], framing=True)
    found = diff_permissions(load(a=more, b=less, c={}), load(a=less, b=more, d={}))
    assert [shift.type for shift in found.wider] == ["b", "d"]
    assert [shift.type for shift in found.narrower] == ["a"]
    assert [(shift.type, shift.change) for shift in found.other] == [("c", "removed")]


def test_each_key_of_a_type_has_been_given_a_direction():
    sections = (policy.TypeSpec, policy.RepairPolicy, policy.MicroPatch, policy.Reconsider)
    keys = {key for section in (*sections, policy.Budget) for key in section.model_fields}
    holders = {"repair", "micro_patch", "reconsider", "budget"}
    assert keys - holders - EFFECTS.keys() == {"locale", "calendar"}


@pytest.mark.parametrize("old", [None, True, False])
@pytest.mark.parametrize("new", [None, True, False])
def test_any_change_of_failing_only_widens_unless_it_was_false(between, old, new):
    found = between(primary(failing_only=old), primary(failing_only=new))
    assert bool(found.wider) is (old is not new and old is not False)


def test_guards_are_compared_as_they_act_although_the_hash_is_the_same(between):
    assert len(between(primary(), primary(guards=[])).wider) == 3
    found = between(primary(guards=["evidence", "second_question", "planted_text"]), primary())
    assert found.wider == found.narrower == []


def test_giving_up_a_repair_is_wider_where_it_also_checked_keys(between):
    assert places(between(repair(framing=True), {}).wider) == [("repair", None)]
    aliased = repair(framing=True, key_aliases={"": {"remark": "note"}})
    for pair in ((aliased, repair(framing=True)), (repair(framing=True), aliased)):
        assert places(between(*pair).wider) == [("repair.key_aliases", "")]


def test_turning_repair_on_grants_what_it_declares(between):
    found = between(repair(enabled=False, casts=["/total"]), repair(casts=["/total"]))
    assert (places(found.wider), found.narrower) == ([("repair.casts", "/total")], [])
