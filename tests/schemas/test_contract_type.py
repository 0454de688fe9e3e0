import pytest

from micropatch import ContractTypeError, Gate
from support.make_type import make_type

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {
        "customer": TEXT,
        "currency": {"enum": ["EUR", "USD"]},
        "tags": {"type": "array", "items": {"enum": ["new", "old"]}},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "when": {"properties": {"canonical_scope": TEXT, "start": TEXT, "end_date": TEXT}},
        "prices": {"additionalProperties": {"properties": {"net": {"type": "number"}}}},
        "extra": {"type": "object"},
        "open": {"properties": {"colour": TEXT}, "additionalProperties": True},
        "pair": {"type": "array", "prefixItems": [TEXT, {"enum": ["a"]}], "items": False},
        "pet": {"anyOf": [{"properties": {"fur": {"enum": ["x"]}}}, {"required": ["fins"]}]},
    },
    "if": {"required": ["extra"]},
    "then": {"properties": {"reason": TEXT}},
    "$defs": {
        "Line": {
            "type": "object",
            "properties": {
                "sku": TEXT,
                "qty": {"type": "integer", "minimum": 1},
                "parts": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
            },
        }
    },
}


def load(locked=(), **repair):
    spec = {"locked": locked, "repair": repair}
    return make_type(spec, SCHEMA, functions={"f": lambda value: value})


def fault(locked=(), **repair):
    with pytest.raises(ContractTypeError) as caught:
        load(locked, **repair)
    return str(caught.value)


@pytest.mark.parametrize(
    "pattern",
    [
        *("", "/*", "/*/*/sku", "/lines/0/sku", "/lines/*/parts/*/parts/3/qty", "/prices/EUR/net"),
        *("/prices/*/net", "/extra/any/thing", "/open/size", "/pair/1", "/pet/fins", "/reason"),
    ],
)
def test_a_pattern_that_can_match_is_kept(pattern):
    assert load([pattern]).spec.locked == (pattern,)


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("/custmer", "did you mean /customer?"),
        ("/Lines/*/skus", "did you mean /lines/*/sku?"),
        ("/lines/sku", "did you mean /lines/*/sku?"),
        ("/lines/", "did you mean /lines?"),
        ("/prices/*/nett", "did you mean /prices/*/net?"),
        ("/open/color", "did you mean /open/colour?"),
        ("/pet/furr", "did you mean /pet/fur?"),
        ("/lines/*/zzz", "/lines/* has sku, qty, parts"),
        ("/when/0", "/when has canonical_scope, start, end_date"),
        ("/customer/name", "/customer has nothing below it"),
        ("/pair/2", "/pair has 0, 1"),
        ("/", 'the whole contract is the empty pattern, ""'),
    ],
)
def test_a_pattern_that_matches_nothing_is_named(pattern, hint):
    assert fault([pattern]) == f"locked: {pattern} matches nothing in the schema; {hint}"


@pytest.mark.parametrize(
    ("repair", "key"),
    [
        *(({key: ["/zzz"]}, key) for key in ("enums", "casts", "forced")),
        *(({key: {"/zzz": {}}}, key) for key in ("aliases", "defaults", "time_windows")),
        *(({key: {"/zzz": "f"}}, key) for key in ("derived", "resolvers")),
        ({"micro_patch": {"allow": ["/zzz"]}}, "micro_patch.allow"),
        ({"reconsider": {"allow": [""], "locked": ["/zzz"]}}, "reconsider.locked"),
        ({"reconsider": {"allow": [""], "remove": ["/zzz"]}}, "reconsider.remove"),
    ],
)
def test_the_patterns_of_every_key_are_checked(repair, key):
    assert fault(**repair).startswith(f"repair.{key}: /zzz matches nothing")


@pytest.mark.parametrize(
    ("repair", "words"),
    [
        ({"defaults": {"/currency": "EURO"}}, 'rejects "EURO"; did you mean EUR?'),
        ({"defaults": {"/lines/*/qty": 0}}, '"minimum":1'),
        ({"defaults": {"/lines/*/qty": True}}, "rejects true"),
        ({"defaults": {"/pet/fur": "y"}}, 'expected "x"'),
        ({"defaults": {"/tags/*": "new"}}, "ends in a key"),
        ({"defaults": {"/pair/0": "a"}}, "ends in a key"),
        ({"aliases": {"/currency": {"$": "usd"}}}, '[/currency].$: the schema rejects "usd"; did'),
        ({"aliases": {"/tags": {"fresh": "neww"}}}, "did you mean new?"),
        ({"enums": ["/lines"]}, "no enum at or below /lines"),
        ({"resolvers": {"/tags": "f"}}, "did you mean /tags/*?"),
        ({"time_windows": {"/when": {}}}, "no key start_date in /when; did you mean start?"),
    ],
)
def test_a_fix_that_could_never_work_is_named(repair, words):
    assert words in fault(**repair)


def test_sound_fixes_load():
    policy = load(
        enums=["", "/pet/fur", "/pair/*"],
        aliases={"/tags": {"fresh": "new"}},
        defaults={"/lines/*/qty": 1, "/tags": []},
        time_windows={"/when": {"start": "start"}},
    ).policy
    assert policy.defaults == {"/lines/*/qty": 1, "/tags": []}


@pytest.mark.parametrize(
    ("locked", "repair", "words"),
    [
        (["/lines"], {"micro_patch": {"allow": ["/lines/*/qty"]}}, "under /lines in `locked`"),
        (["/*"], {"enums": ["/currency"]}, "repair.enums: /currency can never change"),
        (["/when/start"], {"time_windows": {"/when": {"start": "start"}}}, "/when/start can never"),
        ([], {"reconsider": {"allow": ["/tags"], "locked": ["/tags"]}}, "repair.reconsider.locked"),
        (
            [],
            {"resolvers": {"/customer": "f"}, "micro_patch": {"allow": ["/customer"]}},
            "`repair.resolvers`, which only code may change",
        ),
    ],
)
def test_a_permission_that_a_lock_overrules_is_named(locked, repair, words):
    assert words in fault(locked, **repair)


def test_a_lock_on_a_part_or_on_another_tier_overrules_nothing():
    kind = load(
        ["/lines/0/qty"],
        enums=["/currency"],
        micro_patch={"allow": ["/lines/*/qty"], "locked": ["/currency"]},
        reconsider={"allow": ["/currency", "/lines"]},
    )
    assert kind.policy.reconsider.allow == ("/currency", "/lines")


def test_all_faults_are_shown_at_once():
    assert fault(["/custmer"], casts=["/line"]).splitlines() == [
        "2 faults:",
        "  locked: /custmer matches nothing in the schema; did you mean /customer?",
        "  repair.casts: /line matches nothing in the schema; did you mean /lines?",
    ]


def test_a_permission_that_could_never_act_is_named():
    assert "matches nothing" in fault(["/lines/-"])
    assert "must be in `allow`" in fault(reconsider={"allow": ["/tags"], "remove": ["/lines"]})


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"name": TEXT, "legacy": False}},
        {"properties": {"name": TEXT, "legacy": False, "legacy_id": False}},
        {"properties": {"name": TEXT}, "required": ["legacy"], "additionalProperties": False},
    ],
)
def test_a_key_that_the_schema_names_only_to_refuse_it_matches_nothing(schema):
    with pytest.raises(ContractTypeError, match=r"/legacy matches nothing.*the root has name$"):
        Gate.define(schema, name="t", locked=["/legacy"])
