"""OpenAI's Chat Completions API, and the local servers and gateways that speak it."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import openai

from ...schemas.errors import MicropatchError, ModelUnavailable, RequestRefused
from ...schemas.model import ModelRequest
from . import dialects
from .completion import read_completion
from .options import TEMPERATURE, Form, Option, Wishes
from .prices import is_local
from .provider import Answer, ProviderModel, with_schema_in_words
from .server import Server, checked_key, checked_url, custom_headers

_HOST = "api.openai.com"
_ACCOUNT_HEADERS = ("OpenAI-Organization", "OpenAI-Project")

_SCHEMA = Option("json_schema", ("response_format", "schema", "grammar"), lasting=False)
_JSON_MODE = Option("json_object", ("response_format",), lasting=False)
_LOGPROBS = Option("true", ("logprobs",))
_EFFORTS = Option("none", ("reasoning_effort",)), Option("low", ("reasoning_effort",))

# A word, or several marks in a row. Tokenizers spend at least one token on each.
_MARKS = r"!-/:-@\[-`{-~"
_PIECE = re.compile(rf"[^\s{_MARKS}]+|[{_MARKS}]{{2,}}")
_FULL_CONTEXTS = {2**power - spare for power in range(11, 16) for spare in (0, 1)}


class OpenAIModel(ProviderModel):
    provider = "openai"
    sdk = openai

    def _open(self, own: Server | None) -> openai.AsyncOpenAI:
        others: list[str] = []  # headers that the environment has for another server
        if own:
            url, key = own.url, own.key
            others = [*_ACCOUNT_HEADERS, *custom_headers("OPENAI_CUSTOM_HEADERS")]
        else:
            url = os.environ.get("OPENAI_BASE_URL", "").strip() or f"https://{_HOST}/v1"
            url = checked_url("OPENAI_BASE_URL", url)
            key = checked_key("OPENAI_API_KEY", os.environ.get("OPENAI_API_KEY", ""))
        if _is_hosted(url) and not key:
            raise MicropatchError(
                f"{self.name} needs a key: set {self._key_setting}, "
                f"or {self._url_setting} for a local server"
            )
        headers: dict[str, Any] = dict.fromkeys(others, openai.Omit())
        if own:
            headers["Authorization"] = f"Bearer {key or 'none'}"
        # The SDK insists on a key. Its own retries and timeouts know nothing of our deadline.
        return openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=url,
            default_headers=headers,
            max_retries=0,
            timeout=None,
        )

    def _endpoint(self, client: Any) -> Any:
        return client.chat.completions.with_raw_response

    def _schema(self, request: ModelRequest) -> Any:
        dialect = dialects.for_openai if _is_hosted(self._url) else dialects.for_local
        return None if request.schema is None else dialect(request.schema)

    def _wishes(self, request: ModelRequest) -> Wishes:
        formats = [_SCHEMA] if self._schema(request) else []
        if request.schema is not None and dialects.is_object(request.schema):
            formats.append(_JSON_MODE)  # which can only write an object
        return formats, [_LOGPROBS] if request.logprobs else [], [TEMPERATURE], _EFFORTS

    def _body(self, request: ModelRequest, form: Form) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model}
        hosted, system = _is_hosted(self._url), request.system
        # Some local servers ignore the newer name, and would then write without a limit.
        form.newer_limit |= hosted
        body["max_completion_tokens" if form.newer_limit else "max_tokens"] = form.max_tokens
        if TEMPERATURE in form.options:
            body["temperature"] = 0
        if _LOGPROBS in form.options:
            body["logprobs"] = True
        for effort in form.options.intersection(_EFFORTS):
            body["extra_body"] = {"reasoning_effort": effort.value}  # older SDKs do not know it
        if _SCHEMA in form.options:
            strict = hosted or dialects.for_openai(request.schema) is not None
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": strict, "schema": self._schema(request)},
            }
        elif request.schema is not None:
            system = with_schema_in_words(request)
            if _JSON_MODE in form.options:
                body["response_format"] = {"type": "json_object"}
        body["messages"] = [{"role": "system", "content": system}] if system else []
        body["messages"].append({"role": "user", "content": request.prompt})
        return body

    def _read(self, body: bytes, request: ModelRequest) -> Answer | ModelUnavailable:
        answer = read_completion(body)
        if answer.tokens and self._was_cut(request, answer.tokens.input):
            return RequestRefused(
                f"the server read only {answer.tokens.input} tokens of the prompt; give the model "
                "a longer context (on Ollama, set OLLAMA_CONTEXT_LENGTH=32768 for the server)"
            )
        return answer

    def _was_cut(self, request: ModelRequest, read: int) -> bool:
        """Ollama drops what does not fit its context, and answers as if it had read it all.

        That shows as a count that just fills a context, or is too low for the prompt.
        """
        if read < 1000 or _is_hosted(self._url):  # no context is that short
            return False
        if read in _FULL_CONTEXTS and is_local(self._url):
            return True
        return read < 0.9 * len(_PIECE.findall(f"{request.system} {request.prompt}"))


def _is_hosted(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(f".{_HOST}")  # regions are below it
