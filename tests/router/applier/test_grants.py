from types import SimpleNamespace

import pytest

from micropatch import Issue
from micropatch.router.applier.authority import Authority, authority_of, authority_of_person
from micropatch.schemas.patch import Tier
from micropatch.schemas.policy import RepairPolicy

CODE = {
    "enums": ["/enum"],
    "aliases": {"/alias": {}},
    "casts": ["/cast"],
    "resolvers": {"/name": "names.csv"},
    "drop": {"/drop": []},
    "defaults": {"/default": 0},
    "forced": ["/forced"],
    "restore": {"/items/*/id": "/source"},
}
SMALL = {"allow": ["/small"], "locked": ["/own"], "remove": ["/s"], "max_operations": 7}
PRIMARY = {"allow": ["/primary"], "remove": ["/p"]}
MODELS = [Tier.MICRO_PATCH, Tier.RECONSIDERATION]


def declaring(**repair):
    """As much of a contract type as a grant depends on."""
    spec = SimpleNamespace(locked=("/locked",), choices={"/names": "/known/*"})
    return SimpleNamespace(
        policy=RepairPolicy(**repair), spec=spec, computed=("/derived",), privacy=None
    )


@pytest.mark.parametrize("tier", [Tier.DETERMINISTIC, *MODELS])
def test_a_disabled_policy_grants_nothing(tier):
    off = declaring(enabled=False, micro_patch=SMALL, reconsider=PRIMARY, **CODE)
    assert authority_of(off, tier) == Authority("repair", locked=("/locked",))


@pytest.mark.parametrize(("tier", "name"), [(MODELS[0], "micro_patch"), (MODELS[1], "reconsider")])
def test_an_undeclared_tier_gets_nothing(tier, name):
    assert authority_of(declaring(**CODE), tier) == Authority(name, locked=("/locked",))


def test_code_may_change_what_its_fixes_name_and_lose_only_what_it_rewrites():
    code = authority_of(declaring(micro_patch=SMALL, **CODE), Tier.DETERMINISTIC)
    assert set(code.remove) == {"/enum", "/alias", "/cast", "/name", "/drop", "/derived"}
    assert set(code.allow) == {*code.remove, "/default", "/forced", "/items/*"}
    assert code.locked == ("/locked",)


def test_a_model_gets_its_own_section_less_what_belongs_to_code():
    both = declaring(micro_patch=SMALL, reconsider=PRIMARY | {"failing_only": True}, **CODE)
    small, primary = (authority_of(both, tier) for tier in MODELS)
    assert (small.allow, small.remove, small.locked) == (("/small",), ("/s",), ("/locked", "/own"))
    assert (small.reserved, small.resolved) == (("/name", "/derived"), ("/name",))
    assert (small.moves_levels, primary.moves_levels) == (True, False)
    assert (small.failing_only, small.max_operations) == (False, 7)
    assert (primary.allow, primary.remove) == (("/primary",), ("/p",))
    assert (primary.failing_only, primary.max_operations) == (True, None)


def test_suspects_count_as_failing_and_are_cleared_once_the_cause_is_known():
    def granted(*issues):
        authority = authority_of(declaring(micro_patch=SMALL), Tier.MICRO_PATCH, issues)
        return list(authority.failing), list(authority.cleared)

    assert granted(Issue("c", "/at", "", cause="/cause")) == (["/cause"], [])
    assert granted(Issue("c", "/at", "", suspects=["/a", "/b"])) == (["/a", "/b"], [])
    placed = Issue("c", "/at", "", suspects=["/a", "/b"], cause="/a")
    assert granted(placed) == (["/a", "/b"], ["/b"])
    assert granted(placed, Issue("c", "/b/inner", ""))[1] == []


def test_a_person_may_set_only_what_was_asked_and_never_a_locked_value():
    both = declaring(micro_patch=SMALL, reconsider=PRIMARY, **CODE)
    person = authority_of_person(both, ["/name", "/locked"])
    assert person.denial("/name") is None
    assert person.denial("/locked").code == "locked"
    assert person.denial("/small").code == "not_allowed"
    assert person.remove == ["/s", "/p"]


def test_code_may_lose_an_alias_but_not_the_key_that_it_stands_for():
    renaming = declaring(key_aliases={"/lines/*": {"quantity": "qty"}})
    code = authority_of(renaming, Tier.DETERMINISTIC)
    assert set(code.remove) == {"/derived", "/lines/*/quantity"}
    assert set(code.allow) == {*code.remove, "/lines/*/qty"}


def test_only_the_small_model_may_rename_an_unknown_key():
    kind = declaring(micro_patch=SMALL, reconsider=PRIMARY)
    issues = [Issue("additional_properties", "/odd", "not allowed"), Issue("enum", "/small", "no")]
    assert [set(authority_of(kind, tier, issues).unknown) for tier in MODELS] == [{"/odd"}, set()]


def test_tier_3_may_rename_a_key_under_choices():
    issues = [Issue("additional_properties", "/names/odd", "no"), Issue("enum", "/names/0", "no")]
    authority = authority_of(declaring(reconsider=PRIMARY), Tier.RECONSIDERATION, issues)
    assert set(authority.unknown) == {"/names/odd"}


@pytest.mark.parametrize("declared", [None, True, False])
def test_tier_3_keeps_valid_values_unless_failing_only_is_declared(declared):
    kind = declaring(micro_patch=SMALL, reconsider=PRIMARY | {"failing_only": declared})
    small, primary = (authority_of(kind, tier) for tier in MODELS)
    assert (primary.keeps_valid, primary.failing_only) == (declared is None, declared is True)
    assert not small.keeps_valid
