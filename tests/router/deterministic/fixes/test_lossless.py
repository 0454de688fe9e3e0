import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from micropatch import ContractTypeError
from support.lossless import (
    FLAG,
    LOSSLESS,
    NUMBER,
    TEXT,
    WHOLE,
    closed,
    listed,
    nullable,
    options,
    repaired,
)

DAYS, DATE = listed(options("mon", "tue", "wed")), {"type": "string", "format": "date"}
STOP = closed(town=TEXT, nightCount=WHOLE, note=TEXT, optional=["note"])
OBAN = {"town": "Oban", "nightCount": 2}


def mapping(values):
    return {"type": "object", "additionalProperties": values}


ONE_READING = [
    (options("in_progress"), "InProgress", "in_progress", "enum_spelling"),
    (options("ＯＫ", "no"), "ok", "ＯＫ", "enum_spelling"),  # noqa: RUF001
    (options("true", "false"), False, "false", "enum_spelling"),
    (options("1", "2"), 2, "2", "cast"),
    (nullable(options("none", "some")), "None", "none", "enum_case"),
    (nullable(listed(TEXT)), "None", None, "quoted_word"),
    (FLAG, " FALSE ", False, "quoted_word"),
    (WHOLE, "1,250,000", 1250000, "written_number"),
    (WHOLE, "12.0", 12, "written_number"),
    (NUMBER, "١٢٣", 123, "written_number"),
    (DATE, "14 mars 2026", "2026-03-14", "written_date"),
    (listed(WHOLE), 5, [5], "one_for_list"),
    (listed(WHOLE), [[1, 2]], [1, 2], "list_of_one"),
    (listed(WHOLE), [[1], [2]], [1, 2], "list_of_one"),
    (listed(WHOLE), ["[1, 2]"], [1, 2], "list_of_one cast"),
    (listed(WHOLE), "['1', '2',]", [1, 2], "quoted_json cast"),
    (WHOLE, "[5]", 5, "quoted_json list_of_one"),
    (WHOLE, {"value": "5"}, 5, "wrapper cast"),
    (DAYS, "Mon、wed", ["mon", "wed"], "joined_options enum_case"),
    (DAYS, ["mon wed"], ["mon", "wed"], "list_of_one joined_options"),
    (listed(options("a, b", "c")), "a, b", ["a, b"], "one_for_list"),
    (listed(TEXT), {"x": ["a"]}, ["a"], "wrapper"),
    (listed(STOP), OBAN, [OBAN], "one_for_list"),
    (listed(STOP), {"item": OBAN}, [OBAN], "wrapper one_for_list"),
    (STOP, [OBAN], OBAN, "list_of_one"),
    (STOP, {"Town": "Oban", "night_count": "2"}, OBAN, "key_spelling cast"),
    (STOP, OBAN | {"Note": None}, OBAN, "key_spelling empty_optional"),
    (STOP, {"result": {"data": json.dumps(OBAN)}}, OBAN, "wrapper wrapper cast"),
    (STOP, {"output": OBAN, "error": None}, OBAN, "empty_optional wrapper"),
    (closed(at=STOP), {"at.town": "Oban", "at[night count]": 2}, {"at": OBAN}, None),
    (closed(ids=listed(WHOLE)), {"ids.1": 8, "ids.0": 7}, {"ids": [7, 8]}, "flattened_keys"),
    (closed(_from=TEXT), {"from": "a"}, {"_from": "a"}, "key_spelling"),
]


@pytest.mark.parametrize(("schema", "sent", "meant", "by"), ONE_READING)
def test_one_reading_is_taken_and_recorded_by_name(schema, sent, meant, by):
    outcome = repaired(closed(x=schema), {"x": sent})
    assert outcome.text == json.dumps({"x": meant}, separators=",:", ensure_ascii=False).encode()
    assert by in (None, " ".join(repair.by for repair in outcome.repairs))


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (options("in_progress", "inProgress"), "IN PROGRESS!"),
        (options("a_b", "ab"), "A.B"),
        (options("12"), "1 2"),
        (options("price"), "-price"),
        (options("None", "low"), None),
        (FLAG, "yes"),
        (FLAG, 1),
        (TEXT, True),
        (WHOLE, "12 kg"),
        (WHOLE, "007"),
        (WHOLE, "2.5"),
        (NUMBER, "15%"),
        (DATE, "March 14"),
        ({"type": "string", "maxLength": 10}, "March 14, 2026"),
        (listed(TEXT), ""),
        (listed(TEXT), "None"),
        (listed(TEXT), "..."),
        (listed(TEXT), "tea and milk"),
        (listed(TEXT), "赤、青"),
        (listed(TEXT), "one\ntwo"),
        (listed(TEXT), "['a', 'b'"),
        (listed(TEXT), "['a'] and so on ['a']"),
        (listed(TEXT), "['a' /* the rest is secret */]"),
        (listed(WHOLE), "1,250"),
        (listed(WHOLE), "5"),
        (listed(TEXT), 3),
        (listed(TEXT), True),
        (listed({}), 3),
        (closed(tags=listed(TEXT), optional=["tags"]), ["a"]),
        (mapping(TEXT), {"global": ["A=1"]}),
        (mapping(TEXT), {"global": "['A=1']", "other": ["B=2"]}),
        (mapping(TEXT), {"global": {"DATA": "x"}}),
        (listed(listed(WHOLE)), [1, 2]),
        (listed(options("a", "b", "a, b", "c")), "a, b, c"),
        (listed({"type": "object"}), {"ann": {"age": 3}, "bo": {"age": 4}}),
        (listed({"type": "object", "properties": {"a": TEXT}}), {"error": "none found"}),
        ({"anyOf": [{"type": "integer", "minimum": 1}, listed(WHOLE)]}, 0),
        ({"type": "object", "additionalProperties": WHOLE}, {"data": {"a": 1}}),
        ({"type": "object", "properties": {"a": TEXT}}, [{"b": 1}]),
        (closed(tags=listed(TEXT), optional=["tags"]), []),
        (STOP, {"town": "Oban", "nightCounts": 2}),
        (STOP, {"town": "Oban", "night_count": 2, "night-count": 2}),
        (STOP, {"name": "contract", "arguments": OBAN}),
        (STOP, {"example": OBAN}),
        (STOP, OBAN | {"note": [], "pets": 0}),
        (STOP, OBAN | {"pets": False}),
        (closed(a=closed(b=WHOLE), aB=WHOLE, optional=["a", "aB"]), {"a.b": 1}),
        (closed(a=listed(WHOLE)), {"a[0]": 1, "a.0": 2}),
        (closed(a=listed(WHOLE)), {"a[1]": 1}),
        (closed(a=listed(WHOLE)), {"a": [1], "a[1]": 2}),
    ],
)
def test_no_reading_or_several_fail_closed(schema, sent):
    assert repaired(closed(x=schema), {"x": sent}).reason == "invalid"


def test_a_renamed_key_keeps_its_place_and_numbers_their_spelling():
    schema = closed(a=NUMBER, loanId=NUMBER, z=NUMBER)
    outcome = repaired(schema, b'{"output": {"a": 1.50, "loan_id": 1e3, "z": -0}}')
    assert outcome.text == b'{"a":1.50,"loanId":1e3,"z":-0}'


def test_the_types_name_is_a_wrapper():
    assert repaired(STOP, {"TravelStop": OBAN}, name="travel_stop").contract == OBAN
    assert not repaired(STOP, {"TravelStop": OBAN}, name="leg").accepted


def test_a_wrapper_comes_off_so_that_another_fix_can_reach_the_fault():
    policy = LOSSLESS | {"aliases": {"/unit": {"kilos": "kg"}}}
    outcome = repaired(closed(unit=options("kg")), {"args": {"unit": "kilos"}}, repair=policy)
    assert outcome.contract == {"unit": "kg"}


def test_it_acts_only_below_its_patterns_and_yields_to_a_lock():
    schema = closed(a=listed(WHOLE), b=WHOLE)
    narrow = {"lossless": ["/a"]}
    assert repaired(schema, {"a": 1, "b": 2}, repair=narrow).contract == {"a": [1], "b": 2}
    for sent in ({"a": [1], "b": "2"}, {"_a": [1], "b": 2}, {"output": {"a": [1], "b": 2}}):
        assert not repaired(schema, sent, repair=narrow | {"casts": ["/a"]}).accepted
    for sent in ({"a": [1], "b": "2"}, {"a": [1], "_b": 2}, {"output": {"a": [1], "b": 2}}):
        assert not repaired(schema, sent, locked=["/b"]).accepted
    assert repaired(schema, {"_a": 1, "b": 2}, locked=["/b"]).accepted


@pytest.mark.parametrize("schema", [True, {}, TEXT, listed({}), {"$ref": "#"}])
def test_it_loads_on_any_schema_and_beside_any_lock(schema):
    assert repaired(schema, b"", locked=[""]).reason == "bad_input"


def test_a_type_without_the_key_gains_nothing():
    policy = {"framing": True, "enums": ["/d"], "casts": [""]}
    for sent in ({"d": "mon"}, {"_d": ["mon"]}, {"d": ["mon"], "e": None}, {"d": "['mon']"}):
        assert not repaired(closed(d=DAYS), sent, repair=policy).accepted


def test_the_context_overrides_the_locale():
    def read(**context):
        return repaired(closed(x=DATE), {"x": "05/03/2027"}, locale="en_US", context=context)

    assert read().contract == {"x": "2027-05-03"}
    assert read(locale="fr-FR").contract == {"x": "2027-03-05"}
    assert (read(locale="zz").reason, "locale" in read(locale="zz").detail) == ("bad_input", True)
    with pytest.raises(ContractTypeError, match="locale"):
        repaired(DATE, "", locale="german")


@pytest.mark.parametrize(
    ("schema", "finish_reason", "accepted"),
    [
        (closed(), None, True),
        ({"type": "object", "properties": {}}, "stop", True),
        (closed(), "length", False),
        (closed(a=TEXT, optional=["a"]), "tool_calls", True),
        (closed(a=TEXT, optional=["a"]), "stop", False),
        ({"type": "object"}, None, False),
        (closed(a=TEXT), "tool_calls", False),
    ],
)
def test_a_blank_is_a_call_without_arguments(schema, finish_reason, accepted):
    outcome = repaired(schema, b" ", finish_reason=finish_reason, repair={"lossless": [""]})
    assert outcome.text == (b"{}" if accepted else None)
    assert not repaired(
        schema, b" ", finish_reason=finish_reason, repair={"framing": True}
    ).accepted


def test_a_declared_alias_needs_no_other_key_and_brings_no_other_fix():
    schema, policy = (
        closed(rows=listed(closed(id=WHOLE))),
        {"key_aliases": {"/rows/*": {"no": "id"}}},
    )
    assert repaired(schema, {"rows": [{"no": 4}]}, repair=policy).contract == {"rows": [{"id": 4}]}
    for row in ({"No": 4}, {"no": "4"}, {"ID": 4}, {"no": 4, "id": 5}):
        assert not repaired(schema, {"rows": [row]}, repair=policy).accepted
    assert repaired(schema, {"rows": [{"No": "4"}]}, repair=policy | LOSSLESS).accepted


@pytest.mark.parametrize(
    ("aliases", "said"),
    [({"no": "idd"}, "did you mean id"), ({"name": "id"}, "key of its own"), ({"*": "id"}, "any")],
)
def test_a_wrong_alias_stops_the_start(aliases, said):
    with pytest.raises(ContractTypeError, match=said):
        repaired(closed(id=WHOLE, name=TEXT), {}, repair={"key_aliases": {"": aliases}})


def test_readings_that_multiply_are_given_up_quickly():
    schema = {"type": "array", "items": {"$ref": "#"}}
    assert repaired(schema, b"[" * 150 + b"1" + b"]" * 150).reason == "invalid"


def test_it_mends_what_only_a_pydantic_model_refuses():
    class Order(BaseModel):
        qty: int
        due_on: date | None = None
        fee: Decimal = Decimal(0)
        tip: Decimal = Decimal(0)

    outcome = repaired(Order, {"params": {"qty": 12.0, "dueOn": "5 March 2027"}}, closed=[""])
    assert outcome.text == b'{"qty":12,"due_on":"2027-03-05"}'
    outcome = repaired(Order, {"qty": 1, "fee": "1,200.50", "tip": None})
    assert outcome.text == b'{"qty":1,"fee":1200.50}'


@pytest.mark.parametrize(
    "sent",
    [
        *("Berlin und Bonn", "Lyon ou Nice", "Vigo y Lugo", "Омск и Томск", "北京和上海"),
        *("서울 및 부산", "دبي وعمان", "Leeds AND York", "Leeds\u2028York", "Leeds\uff5cYork"),
        *("red/green", "a.txt/b.txt", "N/A", "/usr/bin:/opt/bin", "http://a.com/http://b.com"),
        *("3-7", "A1-A5", "1..9", "9:00-9:30", "#a#b", "@ann@bob", "a=1=2"),
        *("1. Leeds 2. York", "- Leeds - York", {"value": "Leeds, York"}, {"x": "None"}),
        *(
            "Praha a Brno",
            "ls -la",
            "a@x.com/b@y.com",
            "a+b",
            "กรุงเทพและเชียงใหม่",
            "Leeds\u00a0York",
        ),
    ],
)
def test_what_may_be_several_items_is_not_made_one(sent):
    assert repaired(closed(x=listed(TEXT)), {"x": sent}).reason == "invalid"


EMAIL, URI = TEXT | {"format": "email"}, TEXT | {"format": "uri"}


@pytest.mark.parametrize(
    ("item", "sent", "is_one"),
    [
        *((TEXT, token, True) for token in ("attic", "a@x.com", "src/*.py", "Zürich", "서울", "*")),
        *((TEXT, name, True) for name in ("us-east-1", "2026-03-14", "redis:7", "#news", "A=1")),
        *((TEXT, path, True) for path in ("/tmp/x", "../a", "C:/x", "src/", ".github/ci.yml")),
        (TEXT, "https://x.org:8443/a/b#top", True),
        (TEXT, "हिन्दी", True),
        (EMAIL, "a+b@x.com", True),
        (URI, "https://x.com/find?a=1&b=2", True),
        (TEXT | {"pattern": "^[A-Z][a-z]+ [A-Z][a-z]+$"}, "Ann Lee", True),
        (URI, "https://x.com/a,https://y.com/b", False),
        (TEXT | {"pattern": "^.+$"}, "ls -la", False),
        (TEXT | {"pattern": "@"}, "a@x.com b@y.com", False),
        (TEXT | {"format": "command"}, "ls -la", False),
        (TEXT | {"minLength": 5}, "ls -la", False),
    ],
)
def test_a_text_is_one_item_only_as_a_token_or_by_its_format(item, sent, is_one):
    outcome = repaired(closed(x=listed(item)), {"x": sent})
    assert outcome.contract == ({"x": [sent]} if is_one else None)


@pytest.mark.parametrize(
    ("field", "empty", "dropped"),
    [
        (TEXT | {"minLength": 1}, None, True),
        (WHOLE, "", True),
        (options("wide", "tall"), "", True),
        (TEXT | {"minLength": 1}, "", False),
        (nullable(TEXT | {"pattern": "^C"}), "", False),
        (TEXT | {"format": "uuid"}, "", False),
        (TEXT | {"not": {"const": ""}}, "", False),
        (listed(WHOLE) | {"minItems": 1}, "", False),
    ],
)
def test_an_empty_value_goes_only_if_it_is_no_attempt_at_a_text(field, empty, dropped):
    schema = closed(table=TEXT, where=field, optional=["where"])
    for key in ("where", "Where"):
        outcome = repaired(schema, {"table": "t", key: empty})
        assert outcome.contract == ({"table": "t"} if dropped else None)


@pytest.mark.parametrize(
    "votes",
    [
        mapping(WHOLE),
        mapping(WHOLE) | {"properties": {"ann": WHOLE}},
        {"patternProperties": {"^[a-z]+$": WHOLE}, "additionalProperties": False},
        {"propertyNames": options("ann")},
    ],
)
@pytest.mark.parametrize("empty", [None, ""])
def test_a_map_keeps_its_empty_entries(votes, empty):
    assert repaired(closed(votes=votes), {"votes": {"ann": 3, "bob": empty}}).reason == "invalid"


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (listed(options("read", "write", "read_write")), "read write"),
        (listed(options("read", "write", "read_write")), {"value": "Read Write"}),
        (listed(WHOLE), "10 200 300"),
        (WHOLE, "+4917012345678"),
    ],
)
def test_a_rival_reading_counts_however_it_is_reached(schema, sent):
    assert repaired(closed(x=schema), {"x": sent}).reason == "invalid"


def test_the_title_of_one_choice_is_no_wrapper_since_it_says_which_is_meant():
    approve, reject = (closed(why=TEXT) | {"title": title} for title in ("Approve", "Reject"))
    sent = {"x": {"Reject": {"why": "late"}}}
    assert repaired(closed(x={"anyOf": [approve, reject]}), sent).reason == "invalid"
    assert repaired(closed(x=nullable(reject)), sent).contract == {"x": {"why": "late"}}
