"""The critic loop's five parts, each a small protocol with a default.

    gather    critics       what is wrong?                 validator and applier
    plan      path finder   which value is the cause?      router; tier 2 if it needs the model
              narrowing     what must be shown?            tier 2
    execute   patcher       what should the value be?      tier 2
              convergence   is another round worth it?     router

A part only proposes. Authority comes from the type alone, and the applier has the last word.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol

from ..schemas.contract_type import ContractType
from ..schemas.errors import ContractTypeError
from ..schemas.issue import Issue, Refused
from ..schemas.json.values import Context, Json, parse_trusted
from ..schemas.target import Target
from .model_repair.causes.path_finder import find_causes
from .model_repair.convergence import hard_cap, quality_stable
from .model_repair.dialogue import Answer, Talk
from .model_repair.micro_patch.narrowing import narrow
from .model_repair.micro_patch.patcher import ask_for_values
from .round import Round


class Critic(Protocol):
    """Reports defects in a contract that fits its schema. It adds to the type's own checks."""

    def __call__(self, contract: Json, context: Context, /) -> Iterable[Issue] | Issue | None: ...


class PathFinder(Protocol):
    """Gives back those of the round's issues that it can place, each with its `cause`.

    The router calls it first, and lets it make no call. Tier 2 calls it again, with the model.
    """

    def __call__(self, round: Round, /) -> Iterable[Issue] | Talk[Iterable[Issue] | Refused]: ...


class Narrowing(Protocol):
    """Turns the round's issues into targets. An issue left without one goes on to tier 3."""

    def __call__(self, round: Round, /) -> Iterable[Target]: ...


class Patcher(Protocol):
    """Gives an RFC 6902 patch for the targets, or None to abstain."""

    def __call__(
        self, round: Round, targets: Sequence[Target], /
    ) -> Answer | Talk[Answer | None] | None: ...


class Convergence(Protocol):
    """Says, after each attempt by a model tier, why that tier should stop; None to go on."""

    def __call__(self, round: Round, /) -> str | None: ...


def near_the_cause(round: Round) -> list[Target]:
    # A copy, since the targets hold parts of it and go to a patcher that may be the user's own.
    return narrow(round, parse_trusted(round.case.text))


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The parts to use. `Loop()` holds the defaults, which a part of your own may call.

    A path finder or a patcher that needs the small model is a generator: it yields each
    ModelRequest, is sent the ModelReply, and returns its result. The first convergence policy
    that gives a reason stops the tier. The type's `max_attempts` and budget hold regardless.
    """

    critics: Sequence[Critic] = ()
    path_finder: PathFinder = find_causes
    narrowing: Narrowing = near_the_cause
    patcher: Patcher = ask_for_values
    convergence: Sequence[Convergence] = (quality_stable, hard_cap)

    def __post_init__(self) -> None:
        for field in fields(self):
            given, several = getattr(self, field.name), isinstance(field.default, tuple)
            parts = given if several else [given]
            if not isinstance(parts, list | tuple) or not all(map(callable, parts)):
                wanted = "a list of functions" if several else "a function"
                raise ContractTypeError(f"expected {wanted} as {field.name}, got {given!r:.80}")


_DEFAULT = Loop()


def loop_of(contract_type: ContractType) -> Loop:
    return contract_type.loop if isinstance(contract_type.loop, Loop) else _DEFAULT


def with_loop(contract_type: ContractType, loop: object) -> ContractType:
    """The type with these parts. The critics join its rules, so every validation runs them."""
    if not isinstance(loop, Loop):
        raise ContractTypeError(f"expected a micropatch.Loop, got {loop!r:.80}")
    rules = dict(contract_type.rules)
    for critic in loop.critics:
        name = getattr(critic, "__name__", type(critic).__name__)
        rules[f"{name} (critic {len(rules) + 1})"] = critic
    return replace(contract_type, rules=rules, loop=loop)
