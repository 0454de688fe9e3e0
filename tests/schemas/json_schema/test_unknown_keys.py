"""A known key in disguise is an issue, with no need for `closed`."""

import json
from typing import Annotated, Literal

import pytest
from pydantic import AliasChoices, BaseModel, Field

from micropatch import Gate, Tools
from support.lossless import FLAG, LOSSLESS, TEXT, WHOLE, listed, nullable, repaired


def having(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def hidden(schema, sent, **repair):
    """The paths of the issues, under a policy that mends none of them."""
    outcome = repaired(schema, sent, repair={"framing": True} | repair)
    assert {issue.code for issue in outcome.issues} <= {"additional_properties"}
    return [issue.path for issue in outcome.issues]


JOB = having(path=TEXT, dry_run=FLAG)
SENT, MEANT = {"path": "a", "dryRun": True}, {"path": "a", "dry_run": True}
OTHER = having("kind", kind={"const": "other"}, dryRun=FLAG)
TAGGED = having("kind", kind={"const": "job"}, path=TEXT, dry_run=FLAG)


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        (JOB, lambda job: job),
        (having(jobs=listed(JOB)), lambda job: {"jobs": [MEANT, job]}),
        (listed(listed(nullable(JOB))), lambda job: [[None, job]]),
        ({"prefixItems": [TEXT, JOB], "items": WHOLE}, lambda job: ["a", job, 1]),
        ({"additionalProperties": JOB}, lambda job: {"first": MEANT, "second": job}),
        ({"patternProperties": {"^j": JOB}}, lambda job: {"x": SENT, "j": job}),
        (
            having(job=nullable({"$ref": "#/$defs/J"})) | {"$defs": {"J": JOB}},
            lambda job: {"job": job},
        ),
        (having(job=JOB) | {"additionalProperties": False}, lambda job: {"job": job}),
        (having(job=JOB) | {"additionalProperties": True}, lambda job: {"job": job, "Job": 1}),
        (having(next={"$ref": "#"}, job=JOB), lambda job: {"next": {"next": {"job": job}}}),
        ({"allOf": [having(path=TEXT), having(dry_run=FLAG)]}, lambda job: job),
        ({"anyOf": [JOB, having("url", url=TEXT)]}, lambda job: job),
        (
            {"oneOf": [TAGGED, having("kind", kind={"const": "x"})]},
            lambda job: {"kind": "job"} | job,
        ),
        (JOB | {"patternProperties": {"^x-": TEXT}}, lambda job: job | {"x-path": "b"}),
        (
            having(kind=TEXT, args={"type": "object"})
            | {"if": having(kind={"const": "job"}), "then": having(args=JOB)},
            lambda job: {"kind": "job", "args": job},
        ),
    ],
)
def test_a_respelled_key_is_found_and_mended_at_any_depth(schema, place):
    assert [path.rpartition("/")[2] for path in hidden(schema, place(SENT))] == ["dryRun"]
    assert repaired(schema, place(SENT)).contract == place(MEANT)
    assert repaired(schema, place(MEANT)).tier == "none"


FIND = having(
    path=TEXT, size_MB=WHOLE, tags=listed(TEXT), options=having(dry_run=FLAG), größe=WHOLE
)


@pytest.mark.parametrize(
    "extra",
    [
        *({"size_Mb": 1}, {"sizemb": 1}, {"--size-MB": 1}, {"GROSSE": 1}, {"tags[]": "a"}),
        *({"Path": "b"}, {"tags[1]": "a"}, {"dry_run": True}, {"optionsDryRun": True}),
        *({"options__dry_run": True}, {"filter.size_MB": 1}, {"filter": {"size_MB": 1}}),
        *({"filter": [{"and": {"Tags": []}}]}, {"filter": '{"tags": ["a"]}'}, {"size_Mb": ""}),
        *({"arguments": {"path": "b"}}, {"size": {"MB": 1}}),
        *({"optoins": {}}, {"option": {}}, {"size_KB": 1}, {"taggs": []}),
    ],
)
def test_a_disguise_that_code_cannot_mend_fails_closed(extra):
    sent = {"path": "a"} | extra
    assert hidden(FIND, sent) == [f"/{key}" for key in extra]
    assert repaired(FIND, sent).reason == "invalid"


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"path": "a", "options.dry_run": True}, {"path": "a", "options": {"dry_run": True}}),
        ({"path": "a", "tags[0]": "b"}, {"path": "a", "tags": ["b"]}),
        ({"Options": {"dryRun": True}}, {"options": {"dry_run": True}}),
        ({"arguments": '{"Path": "a", "Größe": "3"}'}, {"path": "a", "größe": 3}),
        ({"output": {"path": "a"}, "error": None}, {"path": "a"}),
        ({"path": "a", "Tags": None}, {"path": "a"}),
    ],
)
def test_lossless_mends_an_open_object_as_it_does_a_closed_one(sent, meant):
    assert repaired(FIND, sent).contract == meant
    assert repaired(FIND, sent, closed=[""]).contract == meant


@pytest.mark.parametrize(
    "extra",
    [
        *({"why": "tidy up"}, {"Path": "a"}, {"owner": {"path": "b"}}, {"path.kind": "file"}),
        *({"paths": ["b"]}, {"tabs": 1}, {"options2": 1}),
        *({"note": "size_MB: large"}, {"options": {"dry_run": True}, "dry_run": True}, {"": 1}),
    ],
)
def test_an_extra_key_that_hides_nothing_is_valid(extra):
    assert hidden(FIND, {"path": "a"} | extra) == []


@pytest.mark.parametrize("sent", [{"error": "I cannot"}, {"error": ""}, {"a": None, "b": None}])
def test_an_object_with_no_known_key_fails_closed(sent):
    assert hidden(JOB, sent) == [f"/{key}" for key in sent]
    assert repaired(JOB, sent).reason == "invalid"
    assert repaired(having(job=JOB), {"job": sent}).reason == "invalid"


@pytest.mark.parametrize(
    "schema",
    [
        *(JOB | {"additionalProperties": rule} for rule in (True, {}, FLAG)),
        JOB | {"patternProperties": {"Run$": FLAG}},
        {"allOf": [JOB], "unevaluatedProperties": True},
        {"anyOf": [JOB, {"type": "object"}]},
        {"type": "object", "properties": {}},
    ],
)
def test_a_schema_that_invites_other_keys_stays_open(schema):
    assert repaired(schema, {"dryRun": True}).tier == "none"
    assert repaired(schema, {"dryRun": True}).accepted


def test_a_union_is_judged_by_the_branch_that_is_meant():
    gate = Gate.define({"oneOf": [TAGGED, OTHER]}, repair={"framing": True})
    for kind, valid in (("other", True), ("job", False), ("other", True)):
        assert gate.repair({"kind": kind, "dryRun": True}).accepted == valid
    by_keys = {"anyOf": [having("loan_id", loan_id=WHOLE), having(note=TEXT)]}
    assert repaired(by_keys, {"loanId": 4, "note": "a"}).contract == {"loan_id": 4, "note": "a"}


def test_a_declared_alias_is_a_disguise():
    policy = {"key_aliases": {"": {"simulate": "dry_run"}}}
    assert repaired(JOB, {"path": "a", "simulate": True}, repair=policy).contract == MEANT
    assert not repaired(JOB, MEANT | {"simulate": False}, repair=policy).accepted


class Job(BaseModel):
    kind: Literal["job"] = "job"
    dry_run: bool = False


class Note(BaseModel, extra="allow"):
    kind: Literal["note"]
    dry_run: bool = False


class Plan(BaseModel):
    first: Job | None = None
    steps: list[Annotated[Job | Note, Field(discriminator="kind")]] = []


def test_a_model_and_a_tool_are_checked_even_with_no_repair():
    assert Gate.define(JOB).repair(SENT).accepted
    assert Gate.define(JOB, repair=LOSSLESS | {"enabled": False}).repair(SENT).accepted
    refused = Tools.define({"job": JOB}).repair("job", SENT)
    assert (
        "/dryRun: this property is not allowed, since it may stand for dry_run" in refused.feedback
    )
    steps = [{"kind": kind, "dryRun": True} for kind in ("note", "job")]
    outcome = Gate.define(Plan).repair({"first": {"dryRun": True}, "steps": steps})
    assert [issue.path for issue in outcome.issues] == ["/first/dryRun", "/steps/1/dryRun"]


class Aliased(BaseModel):
    path: str = Field("", validation_alias=AliasChoices("file", "name"))
    dry_run: bool = Field(False, alias="simulate")
    kind: str = Field("", alias="type")
    sort: str = Field("", alias="kind")


@pytest.mark.parametrize("closed", [[], [""]])
@pytest.mark.parametrize(
    ("sent", "ignored"),
    [
        ({"name": "a", "simulate": True, "type": "b", "kind": "c"}, []),
        ({"file": "a", "name": "b"}, ["/name"]),
        ({"file": "a", "dry_run": True}, ["/dry_run"]),
    ],
)
def test_a_name_of_a_field_that_pydantic_would_ignore_is_an_issue(sent, ignored, closed):
    outcome = Gate.define(Aliased, closed=closed).repair(sent)
    assert [issue.path for issue in outcome.issues] == ignored


def test_a_lock_holds_against_a_respelled_key():
    assert repaired(JOB, SENT, locked=["/dry_run"]).reason == "invalid"


def test_the_limits_of_one_contract_hold():
    assert repaired(listed(JOB), [SENT] * 5000).reason == "too_large"
    deep = '{"next":' * 190 + json.dumps(SENT) + "}" * 190
    schema = having(next={"$ref": "#"}, path=TEXT, dry_run=FLAG)
    assert hidden(schema, deep.encode()) == ["/next" * 190 + "/dryRun"]


def test_each_object_in_a_list_is_judged_by_its_own_tag_and_keys():
    schema = listed({"oneOf": [TAGGED, OTHER]})
    sound = [{"kind": "other", "dryRun": True}, {"kind": "job", "dry_run": True}] * 2
    assert hidden(schema, sound) == []
    assert hidden(schema, [{"kind": "job", "dryRun": True}, *sound]) == ["/0/dryRun"]
