"""How tier 2 is shown the user's request. The model is scripted."""

import json
import random

import pytest

from micropatch.router.model_repair.micro_patch.prompt import excerpt, passages, sent_size
from support.types import answering, gate, replying

STAY = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "nights": {"type": "integer", "description": "Length of the stay."},
        "breakfast": {"type": "boolean"},
    },
    "required": ["city", "nights", "breakfast"],
}
SMALL = {"micro_patch": {"allow": [""]}}


def repair(folder, request, model, **contract):
    text = json.dumps(contract or {"city": "Porto", "breakfast": True})
    made = gate(folder, STAY, repair=SMALL, patch_model=model)
    return made.repair(text, context={"request": request})


def shown(folder, request, **contract):
    model = replying({"nights": 4}, {"nights": 4})
    assert repair(folder, request, model, **contract).contract["nights"] == 4
    return [each.prompt for each in model.requests]


@pytest.mark.parametrize(
    ("request_", "line"),
    [
        ("4 nights\nin Porto", r'Request: "4 nights\nin Porto"'),
        ([{"role": "user", "content": "4 nights"}], r'Request: "role: user\ncontent: 4 nights"'),
        ({"stay": {"days": 4}}, 'Request: "days: 4"'),
    ],
)
def test_both_questions_have_the_request_and_the_description(tmp_path, request_, line):
    for prompt in shown(tmp_path, request_):
        assert prompt.splitlines()[0] == line
        assert "Length of the stay." in prompt


def test_the_type_is_named_only_beside_a_request(tmp_path):
    model = replying(*[{"nights": 4}] * 3)
    heading = f"Fields of {repair(tmp_path, '4 nights', model).type}:"
    assert [each.prompt.splitlines()[1] for each in model.requests] == [heading] * 2
    repair(tmp_path, None, model)
    assert model.requests[-1].prompt.startswith("city: ")


@pytest.mark.parametrize(
    ("filler", "wanted", "city"),
    [
        ("Report {} was filed on time. ", "We would like to stay 4 nights. ", "Porto"),
        ("Der Bericht {} liegt vor. ", "Wir bleiben 4 Nächte in Köln. ", "Köln"),
        ("第{}回の会議は終わりました。", "京都に4泊したいです。", "京都"),
        ("and item {} was fine ", "and we stay 4 nights ", "Porto"),
    ],
)
@pytest.mark.parametrize("place", [0, 170, 400])
def test_a_long_request_is_cut_to_what_matters(tmp_path, filler, wanted, city, place):
    parts = [filler.format(n) for n in range(100, 500)]
    parts.insert(place, wanted)
    for prompt in shown(tmp_path, "".join(parts), city=city, breakfast=True):
        assert wanted.strip() in prompt
        assert len(prompt.encode()) < 1750


def test_an_excerpt_fits_its_room_and_splits_no_number():
    draw = random.Random(7)
    for _ in range(200):
        bits = draw.choices(["語語", "word ", '"\\', "。", ", ", "\x01", "x12 500,75x"], k=300)
        text, room = "".join(bits), draw.randrange(20, 1500)
        assert sent_size(excerpt(text, [("word", 1)], room, "integer")) <= room
        assert sum(part.count("12 500,75") for part in passages(text)) == text.count("12 500,75")


def test_targets_that_do_not_fit_together_are_asked_one_by_one(tmp_path):
    fields = {key: {"enum": [f"{key} {c * 20}" for c in "abcdefghijklmnop"]} for key in "pqrs"}
    right = {key: field["enum"][0] for key, field in fields.items()}
    model = answering(right, keep_requests=True)
    made = gate(tmp_path, {"properties": fields}, repair=SMALL, patch_model=model)
    outcome = made.repair(json.dumps(dict.fromkeys(fields, "the first")))
    assert outcome.contract == right
    assert len(model.requests) == 8
    assert all(len(r.system + r.prompt + json.dumps(r.schema)) < 1750 for r in model.requests)
