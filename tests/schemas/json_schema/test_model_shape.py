import enum
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    HttpUrl,
    Json,
    RootModel,
    SecretStr,
    Tag,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from micropatch.schemas.errors import ContractTypeError
from micropatch.schemas.json.values import parse
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.json_schema.shapes import ModelShape


def issues(model, document):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    return ModelShape(model).check(text, parse(text))


def found(model, document):
    return [issue.key for issue in issues(model, document)]


def holding(annotation, *, lax=False):
    # Any validator that runs first takes the model out of strict mode.
    first = {"other": (Annotated[int, BeforeValidator(int)], 0)} if lax else {}
    return create_model("Holder", v=(annotation, ...), **first)


def refuse(value):
    raise ValueError("not this one")


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Pair(NamedTuple):
    a: int
    b: str


class Keyed(TypedDict):
    a: int


@dataclass
class Data:
    a: date


class Text(BaseModel):
    type: Literal["text"]
    text: str

    @field_validator("text")
    @classmethod
    def _short(cls, text):
        return refuse(text) if len(text) > 3 else text

    @model_validator(mode="after")
    def _not_empty(self):
        return self if self.text else refuse(self)


class Image(BaseModel):
    type: Literal["image"] = "image"
    width: int


Tagged = Annotated[Text | Image, Field(discriminator="type")]
CENTS = Annotated[Decimal, Field(decimal_places=2, ge=0)]


@pytest.mark.parametrize("lax", [False, True])
@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (int, b"123456789012345678901234567890"),
        (float, b"2"),
        (Annotated[float, Field(multiple_of=0.01)], b"19.99"),
        (Colour, b'"red"'),
        (Level, b"1"),
        (date, b'"2026-08-09"'),
        (datetime, b'"2026-08-09T07:30:00"'),
        (datetime, b'"2026-08-09 07:30:00+03:00"'),
        (time, b'"07:30"'),
        (timedelta, b'"PT1.5S"'),
        (CENTS, b"19.90"),
        (CENTS, b'"19.90"'),
        (Annotated[Decimal, Field(max_digits=3)], b"0.0120"),
        (Annotated[Decimal, Field(max_digits=3)], b"100.0"),
        (Annotated[str, Field(json_schema_extra={"required": True})], b'"a"'),
        (UUID, b'"12345678-1234-5678-1234-567812345678"'),
        (HttpUrl, '"https://example.org/Köln"'.encode()),
        (IPv4Address, b'"192.0.2.1"'),
        (Path, b'"a/b"'),
        (SecretStr, b'"a"'),
        (bytes, b'"a"'),
        (Json[list[date]], b'"[\\"2026-08-09\\"]"'),
        (Annotated[str, Field(pattern=r"^\w+$")], '"Köln"'.encode()),
        (tuple[int, str], b'[1, "a"]'),
        (Pair, b'[1, "a"]'),
        (set[int], b"[1, 2]"),
        (deque[date], b'["2026-08-09"]'),
        (Sequence[date], b'["2026-08-09"]'),
        (dict[int, Colour], b'{"1": "red"}'),
        (dict[Colour, int], b'{"red": 1}'),
        (dict[Level, int], b'{"1": 1}'),
        (dict[date, int], b'{"2026-08-09": 1}'),
        (Keyed, b'{"a": 1}'),
        (Data, b'{"a": "2026-08-09"}'),
        (Any, b'[null, {"a": 1.5}]'),
        (int | str | None, b'"5"'),
        (Tagged, b'{"type": "image", "width": 1, "more": 2}'),
    ],
)
def test_a_value_of_the_declared_type_passes(annotation, text, lax):
    assert found(holding(annotation, lax=lax), b'{"v": ' + text + b"}") == []


@pytest.mark.parametrize("lax", [False, True])
@pytest.mark.parametrize(
    ("annotation", "text", "code"),
    [
        (int, b'"12"', "type"),
        (int, b"12.0", "type"),
        (int, b"true", "type"),
        (int | None, b"12.0", "type"),
        (float, b'"1.5"', "type"),
        (bool, b"1", "type"),
        (bool, b'"yes"', "type"),
        (Literal[1], b"true", "type"),
        (Literal[1, "a"], b"true", "enum"),
        (Literal[True], b"1", "type"),
        (Level, b'"1"', "type"),
        (Annotated[int, Field(strict=False)], b'"12"', "type"),
        (Annotated[int, BeforeValidator(int)], b'"12"', "type"),
        (Annotated[Literal["a", "b"], BeforeValidator(str.lower)], b'"A"', "enum"),
        (Annotated[list[str], BeforeValidator(str.split)], b'"a b"', "type"),
        (date, b"1786233600", "type"),
        (date, b'"2026-08-09T00:00:00"', "format"),
        (datetime, b'"1786233600"', "format"),
        (datetime, b'"2026-08-09"', "format"),
        (datetime, b'"2026-13-09T00:00:00"', "format"),
        (set[int], b"[1, 1]", "unique_items"),
        (Annotated[float, Field(le=1)], b"1.0000000000000000000001", "maximum"),
        (Annotated[float, Field(ge=0)], b"-1e-400", "minimum"),
        (Annotated[float, AfterValidator(abs), Field(le=1)], b"1.00000000000000000001", "maximum"),
        (CENTS, b"0.10000000000000000001", "multiple_of"),
        (Annotated[Decimal, Field(max_digits=5)], b"1.00000000000000000001", "format"),
        (Annotated[Decimal, Field(max_digits=20)], b"1234567890123456789.123", "format"),
        (Annotated[int | float, Field(le=1)], b"1.00000000000000000001", "maximum"),
        (CENTS, b'"-1"', "minimum"),
        (Annotated[str, Field(pattern="^a")], b'"b"', "pattern"),
        (Annotated[list[int], Field(min_length=1)], b"[]", "min_items"),
        (UUID, b'"12"', "format"),
    ],
)
def test_a_value_that_needs_a_cast_or_breaks_a_bound_is_refused(annotation, text, code, lax):
    assert found(holding(annotation, lax=lax), b'{"v": ' + text + b"}") == [(code, "/v")]


def test_a_cast_does_not_choose_the_branch_of_a_union():
    model = holding(int | Annotated[str, AfterValidator(refuse)])
    assert found(model, {"v": "5"}) == [("value_error", "/v")]


def test_a_validator_cannot_supply_what_the_text_lacks():
    class Filled(BaseModel):
        a: int
        b: int = 2

        @model_validator(mode="before")
        @classmethod
        def _fill(cls, data):
            return {"a": 1, **data}

    assert found(Filled, {}) == [("required", "/a")]
    assert found(Filled, {"a": 1}) == []


@pytest.mark.parametrize("union", [Tagged, Text | Image])
@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"type": "text", "text": "long"}, ("value_error", "/v/0/text")),
        ({"type": "text", "text": ""}, ("value_error", "/v/0")),
        ({"type": "text"}, ("required", "/v/0/text")),
        ({"type": "image", "width": "1"}, ("type", "/v/0/width")),
        ({"type": "Image", "width": 1}, ("enum", "/v/0/type")),
        (3, ("type", "/v/0")),
    ],
)
def test_a_union_reports_the_real_field(union, item, expected):
    assert found(holding(list[union]), {"v": [item]}) == [expected]


def test_a_tag_with_a_default_must_still_be_written():
    assert found(holding(Tagged), {"v": {"width": 1}}) == [("required", "/v/type")]


def test_a_discriminator_function_may_tell_overlapping_branches_apart():
    by_sign = Discriminator(lambda value: "up" if value > 0 else "down")
    union = Annotated[int, Tag("up")] | Annotated[int, AfterValidator(refuse), Tag("down")]
    model = holding(Annotated[union, by_sign])
    assert found(model, {"v": 1}) == []
    assert found(model, {"v": -1}) == [("value_error", "/v")]


def test_a_key_is_reported_at_its_own_pointer():
    assert found(holding(dict[int, int]), {"v": {"a/b": 1}}) == [("property_names", "/v/a~1b")]


class Aliased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")

    unit_count: Annotated[Literal[1, 2], AfterValidator(lambda n: refuse(n) if n == 2 else n)]


class Paths(BaseModel):
    a: Literal[1] = Field(validation_alias=AliasChoices("x", "y"))
    b: Literal[1] = Field(validation_alias=AliasPath("deep", "b"))


@pytest.mark.parametrize(
    ("model", "document", "expected"),
    [
        (Aliased, {"unitCount": 1}, []),
        (Aliased, {"unit_count": 1}, []),
        (Aliased, {"unit_count": True}, [("type", "/unit_count")]),
        (Aliased, {"unitCount": 2}, [("value_error", "/unitCount")]),
        (Aliased, {"unitCount": 1, "z": 1}, [("additional_properties", "/z")]),
        (Aliased, {}, [("required", "/unitCount")]),
        (Paths, {"y": 1, "deep": {"b": 1}}, []),
        (Paths, {"y": True, "deep": {"b": True}}, [("type", "/y"), ("type", "/deep/b")]),
        (Paths, {"x": 1, "deep": {}}, [("required", "/deep/b")]),
        (Paths, {"x": 1}, [("required", "/deep")]),
    ],
)
def test_pointers_use_the_names_in_the_text(model, document, expected):
    assert found(model, document) == expected


class Tree(BaseModel):
    name: Annotated[str, AfterValidator(lambda name: name or refuse(name))]
    children: list["Tree"] = []
    size: float = float("inf")


def test_every_failing_path_of_a_recursive_model_is_named():
    document = {"name": 1, "children": [{"name": "a", "children": [{"name": ""}]}]}
    first, second = issues(Tree, document)
    assert first.key == ("type", "/name")
    assert (second.path, second.message) == ("/children/0/children/0/name", "not this one")


def test_a_default_that_the_model_validates_is_no_fault_of_the_text():
    model = create_model("Dated", day=(date, Field("2026-08-09", validate_default=True)))
    assert found(model, {}) == []


def test_any_root():
    assert found(RootModel[list[int]], [1, "2"]) == [("type", "/1")]
    assert found(RootModel[Colour], "RED") == [("enum", "")]
    assert found(RootModel[int], 1) == []


def test_an_exception_in_a_validator_propagates():
    with pytest.raises(ZeroDivisionError):
        issues(holding(Annotated[int, AfterValidator(lambda n: 1 / n)]), {"v": 0})


def test_the_index_takes_a_time_without_an_offset():
    index = SchemaIndex(ModelShape(holding(datetime)).schema)
    assert index.accepts("/v", "2026-08-09T07:30:00")
    assert not index.accepts("/v", "tomorrow")


def test_a_pattern_in_pydantics_own_syntax_is_left_to_pydantic():
    model = holding(Annotated[str, Field(pattern=r"^a\@$")])
    assert SchemaIndex(ModelShape(model).schema).accepts("/v", "a@")
    assert found(model, {"v": "b"}) == [("pattern", "/v")]


def test_an_unfinished_model_is_named():
    with pytest.raises(ContractTypeError, match=r"Holder is not complete.*Nowhere"):
        ModelShape(holding("Nowhere"))


@pytest.mark.parametrize("name", ["default", "serialization", "metadata"])
def test_a_field_or_a_tag_may_be_named_like_a_keyword_of_pydantic(name):
    def unchanged(value):
        return value

    day = Annotated[date, BeforeValidator(unchanged)]
    by_field = create_model("ByField", **{name: (day, ...)})
    assert found(by_field, {name: "2026-08-09"}) == []
    assert ModelShape(by_field).validators() == [f"the validator unchanged of {name}"]

    tagged = create_model("Tagged", kind=(Literal[name], ...), day=(day, ...))
    other = create_model("Other", kind=(Literal["other"], ...))
    by_tag = holding(Annotated[tagged | other, Field(discriminator="kind")])
    assert found(by_tag, {"v": {"kind": name, "day": "2026-08-09"}}) == []
    assert ModelShape(by_tag).validators() == ["the validator unchanged of day"]
