"""The same mistake in many places. The model is scripted."""

import json

import pytest

from micropatch import Gate, Loop, ScriptedModel
from support.types import ORDER_SCHEMA, gate, order, write_type

SMALL = {"micro_patch": {"allow": [""]}}
STEP = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "run": {"type": "string"},
        "uses": {"type": "string"},
    },
    "additionalProperties": False,
    "oneOf": [{"required": ["run"]}, {"required": ["uses"]}],
}
JOBS = {"type": "object", "additionalProperties": STEP}


def giving(value):
    """A model that gives one value for whatever it is asked, and the prompts that it was sent."""
    prompts = []

    def reply(request):
        prompts.append(request.prompt)
        return json.dumps(dict.fromkeys(request.schema["required"], value))

    return ScriptedModel(reply), prompts


def nine(**fields):
    return order(lines=[{"sku": f"S-{c}", "qty": 1, "unit": "kg"} | fields for c in "abcdefghi"])


def repair(folder, contract, model, request=None, schema=ORDER_SCHEMA, small=SMALL):
    made = gate(folder, schema, patch_model=model, repair=small)
    return made.repair(json.dumps(contract), context={"request": request} if request else None)


@pytest.mark.parametrize(("key", "wrong", "right"), [("unit", "kilo", "kg"), ("qty", "twelve", 12)])
def test_nine_like_faults_cost_what_one_does(tmp_path, key, wrong, right):
    model, prompts = giving(right)
    outcome = repair(tmp_path, nine(**{key: wrong}), model)
    assert outcome.contract == nine(**{key: right})
    assert len(outcome.attempts) == 1
    assert len(prompts) <= 2
    assert "S-a" not in prompts[0]


def test_a_key_is_renamed_in_nine_jobs_and_each_keeps_its_value(tmp_path):
    model, prompts = giving("run")
    jobs = {f"job{n}": {"script": f"make part{n}"} for n in range(9)}
    outcome = repair(tmp_path, jobs, model, schema=JOBS)
    assert outcome.contract == {f"job{n}": {"run": f"make part{n}"} for n in range(9)}
    assert len(prompts) <= 2


def test_a_key_never_moves_onto_one_that_is_there(tmp_path):
    jobs = {f"job{n}": {"script": "make"} for n in range(4)}
    jobs["job3"]["run"] = "make docs"
    outcome = repair(tmp_path, jobs, giving("run")[0], schema=JOBS)
    assert [each["path"] for each in outcome.repairs[0].patch] == [f"/job{n}/run" for n in range(3)]
    assert not outcome.accepted


@pytest.mark.parametrize("wrong", ["missing", None, 0, "0", "", "unknown", "a few", "2 or 3"])
def test_nine_quantities_that_are_not_given_are_nine_questions(tmp_path, wrong):
    contract = nine(qty=wrong)
    for line in contract["lines"] if wrong == "missing" else ():
        del line["qty"]
    small = {"micro_patch": {"allow": [""], "remove": [""], "guards": []}}
    model, prompts = giving(3)
    outcome = repair(tmp_path, contract, model, "3 of S-a, and 5 of the others", small=small)
    assert outcome.reason == "attempts_exhausted"
    assert all(f"S-{c}" in "".join(prompts) for c in "bcdefgh")


@pytest.mark.parametrize("said", ["S-a in kg, the rest each", "S-a by weight, the rest each"])
def test_where_the_request_names_another_option_each_place_is_asked_about(tmp_path, said):
    contract = order(lines=nine(unit="usual")["lines"][:3])
    shared, own = {"unit": "kg"}, {"unit": "kg", "unit_2": "each", "unit_3": "each"}
    model = ScriptedModel(lambda r: json.dumps(own if "unit_2" in r.prompt else shared))
    small = {"micro_patch": {"allow": [""], "guards": []}}
    outcome = repair(tmp_path, contract, model, said, small=small)
    assert [line["unit"] for line in outcome.contract["lines"]] == ["kg", "each", "each"]


def test_a_locked_place_gets_no_copy(tmp_path):
    small = {"micro_patch": {"allow": [""], "locked": ["/lines/4"]}}
    outcome = repair(tmp_path, nine(unit="kilo"), giving("kg")[0], small=small)
    assert (outcome.reason, outcome.usage.calls) == ("invalid", 0)


def test_a_patcher_of_your_own_is_given_each_fault(tmp_path):
    seen = []
    loop = Loop(patcher=lambda round, targets: seen.extend(targets))
    Gate.load(write_type(tmp_path, repair=SMALL), loop=loop).repair(json.dumps(nine(unit="kilo")))
    assert [target.path for target in seen] == [f"/lines/{n}/unit" for n in range(4)]


@pytest.mark.parametrize(
    ("key", "wrong", "values", "accepted"),
    [
        ("unit", "kilo", ["kg"] * 9, True),
        ("qty", "some", range(1, 10), False),
        ("qty", 0, [2] * 9, False),
        ("sku", "valid", ["B"] * 9, False),
    ],
)
def test_only_the_same_repair_of_the_same_mistake_counts_once(
    tmp_path, key, wrong, values, accepted
):
    patch = [
        {"op": "replace", "path": f"/lines/{n}/{key}", "value": v} for n, v in enumerate(values)
    ]
    outcome = gate(tmp_path, repair=SMALL).apply(json.dumps(nine(**{key: wrong})), patch)
    assert outcome.accepted == accepted
    assert accepted or [issue.code for issue in outcome.issues] == ["too_many_operations"]


def by_place(shared, *own):
    """A model that gives `shared` to a question about one place, and `own` to one about several."""

    def reply(request):
        names = request.schema["required"]
        return json.dumps(dict(zip(names, own if len(names) > 1 else [shared], strict=False)))

    return ScriptedModel(reply)


@pytest.mark.parametrize("form", [lambda name: [name], lambda name: {name: {"wait": True}}])
def test_a_name_that_is_part_of_several_options_is_asked_about_in_each_place(form):
    needs = {"items": {"type": "string"}, "additionalProperties": {"type": "object"}}
    schema = {"additionalProperties": {"properties": {"needs": needs}}}
    names = ["db-users", "db-orders", "db-mail"]
    contract = {name: {} for name in names} | {name[3:]: {"needs": form("db")} for name in names}
    model = by_place(names[0], *names)
    made = Gate.define(schema, choices={"/*/needs": "/*"}, repair=SMALL, patch_model=model)
    outcome = made.repair(json.dumps(contract))
    assert [outcome.contract[name[3:]]["needs"] for name in names] == list(map(form, names))


def test_an_option_that_the_mistake_does_not_show_is_checked_with_the_places_own_facts(tmp_path):
    units = ["kg", "each", "kg", "each"]
    four = order(lines=nine(unit="üblich")["lines"][:4])
    outcome = repair(tmp_path, four, by_place("kg", *units))
    assert [line["unit"] for line in outcome.contract["lines"]] == units
    outcome = repair(tmp_path, nine(unit="公斤"), giving("kg")[0])
    assert (outcome.contract, len(outcome.attempts)) == (nine(unit="kg"), 1)


def test_a_guess_is_not_copied_to_an_item_that_the_request_singles_out(tmp_path):
    contract = nine(unit="üblich")
    contract["lines"][8]["sku"] = "Eier"
    small = {"micro_patch": {"allow": [""], "guards": []}}
    outcome = repair(tmp_path, contract, giving("kg")[0], "Eier stückweise", small=small)
    assert len(outcome.repairs[0].patch) == 4


def test_a_key_s_new_name_is_not_copied_to_an_object_that_lacks_another_key(tmp_path):
    leg = {"properties": dict.fromkeys(("to", "via"), STEP["properties"]["name"])}
    schema = {"items": leg | {"required": ["to"], "additionalProperties": False}}
    legs = [*({"to": "Oslo", "city": city} for city in ("Rom", "Bern", "Wien")), {"city": "Riga"}]
    model = ScriptedModel(
        lambda r: json.dumps(dict(zip(r.schema["required"], ["via", "to"], strict=False)))
    )
    assert repair(tmp_path, legs, model, schema=schema).contract[3] == {"to": "Riga"}
