"""Options that several commands share: types, models, filters and the layout of records.

Every option also has a MICROPATCH_* environment variable. Kafka's are in `kafka_options.py`.
"""

import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

from ..router.flow import Flow
from ..router.model_repair.calls import OptionNames, Role
from ..schemas.errors import ContractTypeError, MicropatchError
from ..schemas.json.pointer import is_pointer
from ..schemas.json.values import Json, parse_exact
from ..schemas.model import Model, Price
from ..schemas.outcome import Reason
from ..streams.layout import PLAIN, Layout
from ..streams.loader import is_reference, load_types
from ..streams.models import open_at, own_server
from ..streams.models.recording import Recorder

F = TypeVar("F", bound=Callable[..., Any])
MODEL_FLAGS = {
    Role.PATCH: OptionNames("--patch-model", "--patch-price IN,OUT"),
    Role.PRIMARY: OptionNames("--primary-model", "--primary-price IN,OUT"),
    Role.SECOND: OptionNames("--second-model", "--second-price IN,OUT"),
}


class Option(click.Option):
    """An option that `--help` lists under a heading."""

    heading = "Options"


class Command(click.Command):
    """A command whose `--help` groups its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {Option.heading: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                rows.setdefault(getattr(parameter, "heading", Option.heading), []).append(row)
        for heading, options in rows.items():
            with formatter.section(heading):
                formatter.write_dl(options)


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """`click.option`, plus an environment variable: --patch-model gets MICROPATCH_PATCH_MODEL."""
    flag = next(name for name in names if name.startswith("--")).split("/")[0]
    variable = "MICROPATCH_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(*names, cls=Option, **{"envvar": variable, "show_envvar": True, **settings})


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several option decorators into one."""

    def decorate(function: F) -> F:
        for each in reversed(options):
            function = each(function)
        return function

    return decorate


def under_heading(heading: str, *options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several option decorators into one, and list them under `heading` in `--help`."""

    def decorate(function: F) -> F:
        earlier = len(getattr(function, "__click_params__", ()))
        function = together(*options)(function)
        for added in vars(function)["__click_params__"][earlier:]:
            vars(added).setdefault("heading", heading)  # keep a nested `under_heading`'s heading
        return function

    return decorate


def parse_price(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> Price | None:
    if text is None:
        return None
    try:
        price_in, price_out = map(float, text.split(","))
    except ValueError:
        price_in = price_out = math.nan
    if not (0 <= price_in < math.inf and 0 <= price_out < math.inf):
        raise click.BadParameter(f"expected two prices such as 0.15,0.60, got {text!r}")
    return Price(price_in, price_out)


def _context(context: click.Context, parameter: click.Parameter, text: str | None) -> Json:
    try:
        value = {} if text is None else parse_exact(text.encode())
    except ValueError as error:
        raise click.BadParameter(f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise click.BadParameter('expected a JSON object, such as {"today": "2026-08-09"}')
    return value


class TypeSource(click.Path):
    """A `--type` value. MICROPATCH_TYPE is split at colons like PATH, except in `module:name`."""

    def split_envvar_value(self, rv: str) -> list[str]:
        sources: list[str] = []
        for part in super().split_envvar_value(rv):
            if sources and is_reference(sources[-1], part):
                sources[-1] += f":{part}"
            else:
                sources.append(part)
        return sources


type_option = option(
    "--type",
    "types",
    multiple=True,
    required=True,
    type=TypeSource(),
    metavar="TYPE",
    help="A contract type or tool set: a YAML file, a folder of them, a bundled name, or "
    "module:name for one defined in Python. Repeatable.",
)

context_option = option(
    "--context",
    callback=_context,
    metavar="JSON",
    help="Facts for the rules and the repairs, such as today, timezone and request.",
)

json_option = option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too.")

_MODELS = {
    "patch": "Tier 2's small model: openai:NAME, anthropic:NAME or replay:FILE[#MODEL].",
    "primary": "Tier 3's model, in the same form.",
    "second": "A model that reads the request blind, to check repairs and `confirm` paths.",
}


def _options_of(role: str) -> Callable[[F], F]:
    return together(
        option(f"--{role}-model", metavar="MODEL", help=_MODELS[role]),
        option(
            f"--{role}-url",
            metavar="URL",
            help=f"Its own server, which gets no key but the one in {_key_variable(role)}.",
        ),
        option(
            f"--{role}-price",
            callback=parse_price,
            metavar="IN,OUT",
            help="Its price in dollars for a million tokens, in place of the listed one.",
        ),
    )


def _key_variable(role: str) -> str:
    """The environment variable for a model's API key. A flag would expose the key to `ps`."""
    return f"MICROPATCH_{role.upper()}_KEY"


second_model_options = _options_of("second")
model_options = under_heading(
    "Models",
    *map(_options_of, _MODELS),
    option(
        "--record",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Append each model request and reply to this file, for replay:FILE.",
    ),
)


def build_flow(types: Iterable[str], **model_options: Any) -> Flow:
    """Build the flow from the values of `type_option` and `model_options`."""
    loaded, models = load_types(list(types)), open_models(**model_options)
    patch, primary, second = (models.get(f"{role}_model") for role in _MODELS)
    return Flow(loaded, patch, primary, second, settings=MODEL_FLAGS)


def open_models(*, record: Path | None = None, **given: Any) -> dict[str, Model]:
    """Open the models that the flags name. The keys are the parameter names of `Flow`."""
    models: dict[str, Model] = {}
    for role in _MODELS:
        if (spec := given.get(f"{role}_model")) is None:
            continue
        url, key = given.get(f"{role}_url"), os.environ.get(_key_variable(role))
        server = own_server(url, key, f"--{role}-url", _key_variable(role))
        model = open_at(spec, given.get(f"{role}_price"), server)
        models[f"{role}_model"] = Recorder(model, record) if record else model
    if record and not models:
        raise MicropatchError("--record needs --patch-model, --primary-model or --second-model")
    return models


def check_one_source(files: Sequence[str]) -> None:
    """Refuse a call that gives both files and `--broker`, or neither."""
    source = click.get_current_context().get_parameter_source("broker")
    if files and source is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("give files of outcomes or --broker, not both")
    if not files and source is click.core.ParameterSource.DEFAULT:
        raise click.UsageError("give a file of outcomes, or --broker to read the topics")


_AGO = re.compile(r"([0-9]{1,6})([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def optional_types(help: str) -> Callable[[F], F]:
    """Make an optional `--type` flag with this help text."""
    return option("--type", "types", multiple=True, type=TypeSource(), metavar="TYPE", help=help)


def type_names(given: Iterable[str]) -> tuple[str, ...]:
    """Turn `--type` values into type names. Each may be a name, or a file or folder to load."""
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


_HEADER = "header:"


def _pointer(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not (is_pointer(text) and text.isprintable()):
        raise click.BadParameter(f"expected a JSON Pointer such as /data/text, got {text!r}")
    return text


def _source(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    named = is_pointer(text) or (text.startswith(_HEADER) and text != _HEADER)
    if not (named and text.isprintable()):
        raise click.BadParameter(
            f"expected a JSON Pointer such as /data/name, or header:NAME, got {text!r}"
        )
    return text


_LAYOUT_OPTIONS = under_heading(
    "Layout of records",
    option(
        "--contract-at",
        callback=_pointer,
        metavar="POINTER",
        help="Each input is a JSON event, with the model's text or its object here.",
    ),
    option(
        "--context-at",
        callback=_pointer,
        metavar="POINTER",
        help="Where the event has its context.",
    ),
    option(
        "--type-from",
        callback=_source,
        metavar="POINTER|header:NAME",
        help="Where the event, or which header, names the contract's type.",
    ),
    option(
        "--wire",
        type=click.Choice(["confluent"], case_sensitive=False),
        help="Read Schema Registry framing, and keep it on the accepted record.",
    ),
)


def layout_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the layout flags to a command, which receives them as one argument, `layout`."""

    @functools.wraps(command)
    def with_layout(*args: Any, **given: Any) -> Any:
        take = given.pop
        source = take("type_from")
        header = source.removeprefix(_HEADER) if source and not is_pointer(source) else None
        layout = Layout(
            contract_at=take("contract_at"),
            context_at=take("context_at"),
            type_at=None if header else source,
            type_header=header,
            confluent=take("wire") is not None,
        )
        return command(*args, layout=PLAIN if layout == PLAIN else layout, **given)

    return _LAYOUT_OPTIONS(with_layout)
