"""How a pipeline's records are laid out, for every command that reads them.

Decorate a command with `layout_options`, and it takes one more argument, `layout: Layout`.
With `kafka_options` it is `cluster.layout`.
"""

import functools
from collections.abc import Callable
from typing import Any

import click

from ..schemas.json.pointer import is_pointer
from ..streams.layout import PLAIN, Layout
from .options import option, under_heading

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


_OPTIONS = under_heading(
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

    return _OPTIONS(with_layout)
