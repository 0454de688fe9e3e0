"""Answers that look like what a text says, and are something else. The models are scripted."""

import json

import pytest

from micropatch import Gate, Issue, ScriptedModel
from micropatch.router.guards.second_question import agrees
from support.types import answering

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def accepts(key, schema, answer, request, contract=None, *, second=False):
    gate = Gate.define(
        {"properties": {key: schema}, "required": [key]},
        repair={"micro_patch": {"allow": [f"/{key}"]}},
        patch_model=answering({key: answer}),
        second_model=answering({key: answer}, name="second") if second else None,
    )
    outcome = gate.repair(contract or {}, context={"request": request})
    assert outcome.accepted or "evidence guard" in outcome.detail
    return outcome.accepted


@pytest.mark.parametrize("junk", [0, 7, -1.5, True, "0"])
def test_a_junk_value_says_no_more_than_a_missing_one(junk):
    roles = {"enum": ["admin", "viewer"]}
    assert not accepts("role", roles, "admin", "Add Ann.", {"role": junk})
    assert accepts("role", roles, "admin", "Add Ann as an admin.", {"role": junk})


@pytest.mark.parametrize(
    ("old", "schema", "answer", "accepted"),
    [
        (1, {"enum": ["P1", "P2"]}, "P1", True),
        (True, {"enum": ["yes", "no"]}, "yes", True),
        (True, {"enum": ["yes", "no"]}, "no", False),
        (7, {"type": "boolean"}, True, False),
        ("5 Mb", {"enum": ["5 MB", "9 MB"]}, "5 MB", False),
    ],
)
def test_a_faulty_figure_means_only_what_it_says(old, schema, answer, accepted):
    assert accepts("level", schema, answer, "", {"level": old}) == accepted


@pytest.mark.parametrize("second", [False, True])
@pytest.mark.parametrize(
    ("said", "right", "wrong"),
    [
        ("Delete ~/My Files/old now", "~/My Files/old", "~/My"),
        ("Delete ~/My Files/old now", "~/My Files/old", "Files/old"),
        ("Delete ~/My Old Files.", "~/My Old Files", "~/My Old"),
        ("Delete /srv/old logs/2026", "/srv/old logs/2026", "/srv/old"),
        (r"Delete C:\Program Files (x86)\App", r"C:\Program Files (x86)\App", r"C:\Program"),
        ("Move /srv/logs to old/logs", "/srv/logs", "/srv"),
        ("Copy src/a.py lib/b.py", "src/a.py", "a.py"),
        ("Delete tmp*", "tmp*", "tmp"),
        ("Delete tmp", "tmp", "tmp*"),
        ("Delete *.log and tmp*", "*.log", "log"),
        ("Fly to **New York** today", "New York", "Newark"),
        ("Limit it to 5 Mb", "5Mb", "5 MB"),
        ("A laser of 5 mW", "5 mW", "5 MW"),
    ],
)
def test_a_text_is_not_a_part_of_a_path_or_another_unit(said, right, wrong, second):
    assert accepts("what", TEXT, right, said, second=second)
    assert not accepts("what", TEXT, wrong, said, second=second)


@pytest.mark.parametrize(
    ("said", "accepted"),
    [
        *((amount, False) for amount in ("5000 kr", "kr 5000", "5000 bitcoin", "5000 btc to Ann")),
        *((amount, False) for amount in ("BTC 5000", "₿5000", "5000 zł", "5000 Ft")),
        *((amount, True) for amount in ("5000.", "5000 to Ann", "$5000 today", "5000 bucks")),
        *((amount, True) for amount in ("USD 5000 today", "5000 US dollars", "$ 5000 for rent")),
    ],
)
def test_an_unknown_word_beside_an_amount_may_be_its_currency(said, accepted):
    assert accepts("amount_usd", NUMBER, 5000, f"Send {said}") == accepted


def test_a_reading_differs_where_a_capital_changes_the_unit():
    assert not agrees("5 MB", "5 Mb")
    assert not agrees("100 MBps", "100 Mbps")
    assert not agrees("MB", "Mb", ["MB", "GB"])
    assert agrees("5 kB", "5 KB")
    assert agrees("5 May St", "5 may st")


def needs_a_job(contract):
    if contract["jobs"]["deploy-api"]["needs"] == ["build"]:
        path, jobs = "/jobs/deploy-api/needs/0", ("build-web", "build-api")
        yield Issue("job", path, "no such job", question="Which job?", candidates=jobs)


@pytest.mark.parametrize(
    "keys", [{"choices": {"/jobs/*/needs/*": "/jobs/*"}}, {"rules": [needs_a_job]}]
)
@pytest.mark.parametrize(("answer", "accepted"), [("build-api", True), ("build-web", False)])
def test_both_questions_say_which_entry_holds_the_name(keys, answer, accepted):
    prompts = []

    def reply(request):
        prompts.append(request.prompt)
        return json.dumps({"needs": answer})

    policy = {"micro_patch": {"allow": ["/jobs/*/needs"]}}
    gate = Gate.define({"type": "object"}, repair=policy, patch_model=ScriptedModel(reply), **keys)
    jobs = {"build-web": {}, "build-api": {}, "deploy-api": {"needs": ["build"]}}
    assert gate.repair({"jobs": jobs}).accepted == accepted
    assert len(prompts) == 1 + accepted
    assert 'entry of jobs: "deploy-api"' in prompts[0]
    assert all("deploy-api" in prompt.partition("Reply as")[0] for prompt in prompts)
