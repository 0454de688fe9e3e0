"""Choosing records by type, reason, id and time, as `tail` and `redrive` do."""

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from ..schemas.errors import ContractTypeError
from ..schemas.outcome import Outcome, Reason
from ..streams.loader import is_reference, load_types
from .options import F, TypeSource, option, together

_AGO = re.compile(r"([0-9]{1,6})([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@dataclass(frozen=True, slots=True)
class Selection:
    """A record must match each filter that is not empty."""

    types: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None

    def matches(self, id: str | None, type: str | None, reason: object) -> bool:
        filters = ((self.ids, id), (self.types, type), (self.reasons, reason))
        return all(not wanted or found in wanted for wanted, found in filters)

    def wants(self, outcome: Outcome) -> bool:
        return self.matches(outcome.id, outcome.type, outcome.reason) and self.spans(outcome.time)

    def spans(self, time: datetime | None) -> bool:
        if time is None:
            return not (self.since or self.until)
        return (self.since or time) <= time and (self.until is None or time < self.until)


def optional_types(help: str) -> Callable[[F], F]:
    """`--type` for a command that can do without one."""
    return option("--type", "types", multiple=True, type=TypeSource(), metavar="TYPE", help=help)


def type_names(given: Iterable[str]) -> tuple[str, ...]:
    """On Kafka a name is enough, but the path that a worker was given stands for its names too."""
    names: list[str] = []
    for each in given:
        path = Path(each)
        module, _, name = each.partition(":")
        is_file = path.name != each or Path(each.partition("#")[0]).suffix in (".yaml", ".yml")
        if is_file or is_reference(module, name):
            names += load_types([each])
            continue
        found: Iterable[str] = ()
        if path.is_dir():
            with contextlib.suppress(ContractTypeError):  # a folder that merely has the type's name
                found = load_types([each])
        names += found if found and each not in found else [each]
    return tuple(names)


def moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"expected a time such as 2026-08-09T07:30Z, or an age such as 45m, 2h or 3d; "
            f"got {text!r}"
        ) from None


reason_option = option(
    "--reason",
    "reasons",
    multiple=True,
    type=click.Choice([reason.value for reason in Reason]),
    metavar="REASON",
    help="Only this reason, such as needs_clarification or model_unavailable. Repeatable.",
)
filter_options = together(
    reason_option,
    option("--id", "ids", multiple=True, metavar="ID", help="Only this id. Repeatable."),
    option(
        "--since",
        callback=moment,
        metavar="TIME",
        help="Start here: an age such as 2h, or an ISO time, which is local without an offset.",
    ),
)
