"""An issue is one thing that is wrong with a contract."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .json.values import Json

MAX_ISSUES = 1000
"""A contract with more issues than this fails closed, with no attempt at repair."""

UNRESOLVED = ("ambiguous_identity", "unknown_identity")
"""The issue codes for a name that a resolver matches to several identities, or to none."""

UNCONFIRMED = "unconfirmed"
"""The issue code for a valid value at a `confirm` path that nobody has confirmed yet."""


@dataclass(frozen=True, slots=True)
class Issue:
    """One fault in a contract, found by the validator or reported by a rule.

    `path` is the JSON Pointer of the symptom. A rule may also give:

    - `cause`: the pointer of the value that should change, where that is not `path`.
    - `kind`: `local` if one value is wrong. `semantic` if a decision is wrong and a small patch
      would only hide that, so tier 3 gets the issue. `identity` if only a person can settle it.
    - `evidence`: labelled facts that a model or a person needs, such as the user's own words.
    - `question`: what to ask the model or the person.
    - `candidates`: the only values that would be valid at `cause` (or else at `path`).
    - `suspects`: pointers, any one of which may be the cause. The router works out which.
    - `part`: the wrong name inside a longer text, such as a template. Only that name is replaced.
    - `replacements`: the names that could stand in the place of `part`.
    """

    code: str
    path: str
    message: str
    cause: str | None = field(default=None, kw_only=True)
    kind: Literal["local", "semantic", "identity"] = field(default="local", kw_only=True)
    evidence: Mapping[str, Json] = field(default_factory=dict, kw_only=True)
    question: str | None = field(default=None, kw_only=True)
    candidates: Sequence[Json] = field(default=(), kw_only=True)
    suspects: Sequence[str] = field(default=(), kw_only=True)
    part: str | None = field(default=None, kw_only=True)
    replacements: Sequence[str] = field(default=(), kw_only=True)

    @property
    def target(self) -> str:
        """The pointer of the value that a repair should change."""
        return self.path if self.cause is None else self.cause

    @property
    def causes(self) -> Sequence[str]:
        """The pointers that a repair may have to change: the suspects, or else the target."""
        return self.suspects if self.suspects and self.cause is None else (self.target,)

    @property
    def unknown_key(self) -> bool:
        """Whether `path` is a key that the schema does not allow."""
        return self.code == "additional_properties" and self.path == self.target

    @property
    def key(self) -> tuple[str, str]:
        """Two issues with the same key are the same failure, even if their messages differ."""
        return self.code, self.path

    def to_dict(self) -> dict[str, Json]:
        stored: dict[str, Json] = {"code": self.code, "path": self.path, "message": self.message}
        if self.cause is not None:
            stored["cause"] = self.cause
        if self.kind != "local":
            stored["kind"] = self.kind
        if self.evidence:
            stored["evidence"] = self.evidence
        if self.question is not None:
            stored["question"] = self.question
        if self.candidates:
            stored["candidates"] = self.candidates
        if self.suspects:
            stored["suspects"] = self.suspects
        if self.part is not None:
            stored["part"] = self.part
        if self.replacements:
            stored["replacements"] = self.replacements
        return stored


@dataclass(frozen=True, slots=True)
class Refused:
    """Why a patch or a model's reply was rejected."""

    faults: tuple[Issue, ...]
