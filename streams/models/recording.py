"""Recording a model's replies in a JSON-lines file, and replaying them later.

A replay looks a request up by a hash of its content, so a reply is only ever given to the question
that it was recorded for. Earlier releases worded a few prompts differently. Where the old prompt
can be rebuilt from the current one, `Replay` looks that up as well.
"""

import hashlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

from ...router.model_repair.micro_patch.prompt import SYSTEM as TIER_2
from ...router.model_repair.reconsideration import ASK_FOR_CHANGES, ASK_FOR_WHOLE, reply_tokens
from ...schemas.errors import FormatError, MicropatchError, ModelUnavailable
from ...schemas.json.values import Json, build, dumps, parse, parse_exact, read_versioned
from ...schemas.json_schema.excerpts import abridged
from ...schemas.json_schema.index import SchemaIndex
from ...schemas.model import Model, ModelReply, ModelRequest, Price
from ..files import append_line, open_owner_only

_VERSION = 1
_WHAT = "a recorded reply"
_APPEND_LOCK = threading.Lock()  # the recorders of several models may share one file


@dataclass(frozen=True, slots=True)
class _Exchange:
    """One line of a recording."""

    model: str
    request: ModelRequest
    reply: ModelReply
    price: Price | None = None


class Recorder:
    """A model that passes each request on to `model`, and appends request and reply to `path`.

    The file holds the prompts, and so parts of contracts. A call that fails is not recorded.
    """

    def __init__(self, model: Model, path: str | os.PathLike[str]) -> None:
        self.name = model.name
        self.price = model.price
        self._model = model
        self._path = Path(path)
        # Check that the file is writable and is a recording now, before any call is paid for.
        with self._writing():
            open_owner_only(self._path, "a+b").close()
        next(_read(self._path), None)

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        reply = await self._model.complete(request)
        line = {
            "version": _VERSION,
            "model": self.name,
            "price": self.price,
            "request": _content(request),
            "reply": {k: v for k, v in asdict(reply).items() if v or k != "thinking_tokens"},
        }
        with self._writing():
            append_line(self._path, dumps(line))
        return reply

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with _APPEND_LOCK:
                yield
        except OSError as error:
            raise MicropatchError(f"cannot record to {self._path}: {error.strerror}") from None


class Replay:
    """A model that answers from a recording, and reports the recorded tokens and cost.

    `name` picks the model in a file that holds several. If a request was recorded more than once,
    the last reply is used, so an answer never depends on the order of the calls.
    """

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, *, price: Price | None = None
    ) -> None:
        exchanges = list(_read(Path(path)))
        chosen = _choose_model(path, name, list(dict.fromkeys(each.model for each in exchanges)))
        exchanges = [each for each in exchanges if each.model == chosen]
        self.name = "replay:" + chosen.removeprefix("replay:")
        self.price = price or exchanges[-1].price
        self._replies = {
            _key(each.request): replace(each.reply, cost_usd=None) if price else each.reply
            for each in exchanges
        }
        tier3 = (each.request for each in exchanges if each.request.system.startswith(_TIER_3))
        found = (_WHOLE_SCHEMA.match(request.prompt) for request in tier3)
        self._schemas = list(dict.fromkeys(match[1] for match in found if match))

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        if reply := self.look_up(request):
            return reply
        for older in _older_wordings(request, self._schemas):
            if reply := self.look_up(older):
                return reply
        raise ModelUnavailable(
            f"{self.name} has no recorded reply to this request ({_key(request)[:12]}); "
            "record it again with a live model"
        )

    def look_up(self, request: ModelRequest) -> ModelReply | None:
        """The reply that was recorded for exactly this wording, if there is one."""
        # Also accept a reply recorded without log-probabilities, since they are optional.
        unscored = replace(request, logprobs=False)
        return self._replies.get(_key(request)) or self._replies.get(_key(unscored))


def _choose_model(path: str | os.PathLike[str], name: str | None, names: list[str]) -> str:
    if not names:
        raise FormatError(f"{path} holds no recorded reply; record some first")
    if name is None and len(names) == 1:
        return names[0]
    if name is not None and name in names:
        return name
    problem = "holds several models" if name is None else f"holds no reply of {name}"
    choices = " or ".join(f"replay:{path}#{each}" for each in names)
    raise MicropatchError(f"{path} {problem}; use {choices}")


def _content(request: ModelRequest) -> dict[str, Json]:
    """The fields of a request that are stored and matched on.

    They are listed by hand, so that a new field of ModelRequest does not break old recordings.
    """
    return {
        "system": request.system,
        "prompt": request.prompt,
        "schema": request.schema,
        # Leave out the allowance for thinking, which varies with earlier calls and the budget left.
        "max_tokens": request.max_tokens - request.thinking_tokens,
        "logprobs": request.logprobs,
    }


def _key(request: ModelRequest) -> str:
    # The hash keeps key order, since a schema in another order can get another answer from a model.
    # Parsing the JSON once more makes 0.50 and 0.5 alike, in case a tool has reformatted the file.
    return hashlib.sha256(dumps(parse(dumps(_content(request))))).hexdigest()


def _read(path: Path) -> Iterator[_Exchange]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield _parse_line(line, f"{path}, line {number}")
    except OSError as error:
        raise MicropatchError(f"cannot read the recording {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _parse_line(line: str, place: str) -> _Exchange:
    try:
        fields = read_versioned(line, _WHAT, _VERSION)
        exchange = build(_Exchange, fields, _WHAT)
        _check(exchange, fields["reply"])
    except FormatError as error:
        raise type(error)(f"{place}: {error}") from None
    except ValueError as error:
        raise FormatError(f"{place}: not {_WHAT}: {error}") from None
    return exchange


def _check(exchange: _Exchange, stored_reply: Json) -> None:
    # These two calls raise on a lone surrogate or an infinite number, which would fail later on.
    _key(exchange.request)
    dumps(exchange.reply)
    # ModelReply's defaults would turn a damaged line into a finished reply that cost nothing.
    for key in ("finish", "input_tokens", "output_tokens"):
        if key not in stored_reply:
            raise ValueError(f"reply.{key} is missing")
    reply, price = exchange.reply, exchange.price or Price(0, 0)
    if min(reply.input_tokens, reply.output_tokens, reply.cost_usd or 0, *astuple(price)) < 0:
        raise ValueError("a count or a price is below 0")


# Recordings made by earlier releases

_TIER_3 = "A JSON contract failed validation."
_WHOLE_SCHEMA = re.compile(r"Schema:\n(.*)\n")
_REJECTED_FALSE = re.compile(r"^.*, rejected: false\n", re.MULTILINE)
_USER_REQUEST = re.compile(r"\ARequest: .*\n(?:Fields of .*:\n)?")


def _older_wordings(request: ModelRequest, schemas: Sequence[str]) -> Iterator[ModelRequest]:
    """The request as an earlier release would have sent it for the same contract and context.

    `schemas` are the whole schemas in the recording's tier 3 prompts.
    """
    if request.system.startswith(_TIER_3):
        yield from _unabridged(request, schemas)
    elif request.system.startswith("Correct the JSON so that it is valid."):
        # This is `eval` asking a model to rewrite a whole contract. Earlier releases put the
        # contract's schema only in the system text, not in the request's `schema`.
        yield replace(request, schema={"type": "object"})
        yield replace(request, schema=None)
    elif request.system == TIER_2 and not request.for_second:
        # Earlier tier 2 prompts left out a rejected value of `false`, and still earlier ones left
        # out the user's request. A second model's prompt is never matched this loosely, because its
        # answer depends entirely on the request.
        prompt = _REJECTED_FALSE.sub("", request.prompt)
        yield replace(request, prompt=prompt)
        yield replace(request, prompt=_USER_REQUEST.sub("", prompt))


def _unabridged(request: ModelRequest, schemas: Sequence[str]) -> Iterator[ModelRequest]:
    """The old tier 3 request, which had the whole schema and no options, and asked for the whole
    contract back.
    """
    lines = request.prompt.split("\n")
    if "Contract:" not in lines[:-1]:
        return
    contract = lines[lines.index("Contract:") + 1]
    start = lines.index("Request:" if "Request:" in lines else "Contract:")
    options = ("Options for ", "Some of the options for ")
    rest = [line for line in lines[start:] if not line.startswith(options)]
    is_abridged = lines[0] != "Schema:"
    for schema in schemas if is_abridged else lines[1:2]:
        if not is_abridged or _are_parts_of(lines[1:start], schema, contract):
            yield ModelRequest(
                system=request.system.replace(ASK_FOR_CHANGES, ASK_FOR_WHOLE),
                prompt="\n".join(["Schema:", schema, *rest]),
                max_tokens=reply_tokens(len(contract.encode())),
                logprobs=request.logprobs,
            )


def _are_parts_of(lines: Sequence[str], schema: str, contract: str) -> bool:
    """Whether each `PATH: PART` line of an abridged prompt is what `schema` has at that path."""
    walker = SchemaIndex(parse_exact(schema.encode())).walker
    document = parse_exact(contract.encode())
    for line in lines:
        label, _, rest = line.partition(": {")
        path, shown = label if label.startswith("/") else "", ("{" + rest).encode()
        recorded = (abridged(walker, path, document, len(shown), depth) for depth in (3, 1))
        if shown not in map(dumps, recorded):
            return False
    return True
