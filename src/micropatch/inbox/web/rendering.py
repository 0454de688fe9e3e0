"""Templates. Every value is escaped, and its control characters are spelled out."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from ...cli.terminal import plain
from ...schemas.json.pointer import label
from ...schemas.json.values import Json, dumps, show


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _visible(value: object) -> object:
    if hasattr(value, "__html__") or not isinstance(value, str):
        return value
    return "\n".join(map(plain, value.replace("\r\n", "\n").split("\n")))


def _words(value: Json, limit: int = 200) -> str:
    """Text without its quotes, unless it could then be taken for another value."""
    bare = isinstance(value, str) and value == value.strip() and 0 < len(value) <= limit
    return value if bare else show(value, limit)


_STYLE = _source("style.css")
STYLE_HASH = "sha256-" + base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_TEMPLATES = Environment(
    loader=FunctionLoader(_source),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["style"] = _STYLE
_TEMPLATES.filters.update(
    label=label,
    show=show,
    words=_words,
    json=lambda value: dumps(value).decode(),
    reason=lambda reason: str(reason).replace("_", " "),
    number="{:,}".format,
    counted=lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


def problem(title: str, why: str, home: str | None = None) -> str:
    """`home` holds the token, so it is only for someone who has shown that."""
    return render("problem", title=title, why=why, home=home, source=None)
