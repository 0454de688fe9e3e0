"""A value that tier 2 asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from .issue import Issue
from .json.values import Json


@dataclass(frozen=True, slots=True)
class Target:
    """A value to ask for. The model knows it by `name`; only code knows its `path`.

    `choices` are all the values that the schema lists, or none: never some of them.
    """

    name: str
    path: str
    issues: tuple[Issue, ...]
    schema: Json
    choices: Sequence[Json]
    facts: dict[str, Json]
