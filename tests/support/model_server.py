"""A scripted server on loopback that speaks OpenAI's and Anthropic's HTTP APIs. No model runs.

    with ModelServer(['{"unit": "kg"}', Response(503)], delay=0.1) as server:
        subprocess.run([...], env=server.environ())

`server.url` serves as either provider's base URL.
"""

import json
import os
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from micropatch.schemas.model import ModelReply, ModelRequest

KEY = "sk-scripted-server-key"
_OFF = {"type": "disabled"}
_MUST_THINK = {
    "openai": "Unsupported value: 'reasoning_effort' does not support 'none' with this model. "
    "Supported values are: 'low', 'medium', and 'high'.",
    "anthropic": '"thinking.type.disabled" is not supported for this model. '
    'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.',
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Call(ModelRequest):
    """A request as it arrived. As a ModelRequest, it suits a ScriptedModel's function too."""

    provider: str
    model: str
    body: dict
    headers: dict
    size: int


@dataclass(frozen=True)
class Response:
    """An HTTP response sent as it is. A body that is not bytes is sent as JSON.

    A status of 0 hangs up instead. `drip` is the seconds between the body's bytes.
    """

    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: Mapping[str, str] = field(default_factory=dict)
    drip: float = 0


def is_provider_setting(variable):
    """Whether a variable could give a test a real key, or send its requests elsewhere."""
    name = variable.upper()
    return name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_")) or name.endswith("_PROXY")


class ModelServer:
    """Answers from a list, in order, or from a function of the Call, after `delay` seconds.

    A reply is a text (with rough token counts, one for four bytes), a ModelReply or a Response.
    A list that has run out, or a function that raises, gives a 400 and an entry in `errors`.
    `calls` counts requests and `peak` is the most in flight at once. `requests` holds them all,
    unless `keep_requests` is off.
    """

    def __init__(self, replies, *, delay=0.0, keep_requests=True):
        self.delay = delay
        self.requests = []
        self.errors = deque(maxlen=100)
        self.calls = self.peak = self._in_flight = 0
        self._keep = keep_requests
        lines = deque(() if callable(replies) else replies)
        self._answer = replies if callable(replies) else lambda call: lines.popleft()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def variables(self):
        """The variables that point both providers here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def environ(self):
        """A whole environment for a subprocess, in which this is the only provider."""
        return {k: v for k, v in os.environ.items() if not is_provider_setting(k)} | self.variables

    def _respond(self, call):
        with self._lock:
            self.calls += 1
            self._in_flight += 1
            self.peak = max(self.peak, self._in_flight)
            if self._keep:
                self.requests.append(call)
        try:
            reply = self._answer(call)
        except Exception as error:
            self.errors.append(error)
            reply = Response(400)
        self._closed.wait(self.delay)
        with self._lock:
            self._in_flight -= 1
        if self._closed.is_set():
            return Response(0)
        if isinstance(reply, str):
            sizes = [(len(text.encode()) + 3) // 4 for text in (call.system + call.prompt, reply)]
            reply = ModelReply(reply, "stop", *sizes)
        if isinstance(reply, ModelReply):
            return Response(
                200, (openai_body if call.provider == "openai" else anthropic_body)(reply)
            )
        return reply


def thinker(answer, thoughts=1500, *, switch="obeyed", overrun=None):
    """A script for a model that thinks by default, for so many tokens, before it gives `answer`.

    Told not to, it has that `switch` "obeyed", "refused" or "ignored". Out of tokens, it sends
    `overrun`, or else an empty reply. While it thinks it gives no log-probabilities.
    """

    def script(call):
        off = call.body.get("reasoning_effort") == "none" or call.body.get("thinking") == _OFF
        if off and switch == "refused":
            return Response(400, {"error": {"message": _MUST_THINK[call.provider]}})
        if off and switch == "obeyed":
            return ModelReply(answer, "stop", 50, 10, logprobs=((answer, -0.01),))
        if call.max_tokens < thoughts + 10:
            return overrun or ModelReply("", "length", 50, call.max_tokens)
        return ModelReply(answer, "stop", 50, thoughts + 10)

    return script


def openai_body(reply):
    refused = reply.finish == "refusal"
    logprobs = [{"token": token, "logprob": value} for token, value in reply.logprobs or ()]
    choice = {
        "index": 0,
        "message": {
            "role": "assistant",
            "content": None if refused else reply.text,
            "refusal": (reply.text or "No.") if refused else None,
        },
        "finish_reason": "length" if reply.finish == "length" else "stop",
        "logprobs": {"content": logprobs} if logprobs else None,
    }
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
    return head | {"choices": [choice], "usage": usage}


def anthropic_body(reply):
    reasons = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
    return {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [{"type": "text", "text": reply.text}] if reply.text else [],
        "stop_reason": reasons[reply.finish],
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
    }


def _call(provider, data, headers):
    body = json.loads(data)
    said = {message["role"]: message["content"] for message in body["messages"]}
    if provider == "openai":
        form = body.get("response_format", {}).get("json_schema", {})
    else:
        form = body.get("output_config", {}).get("format", {})
    return Call(
        system=said.get("system") or body.get("system", ""),
        prompt=said["user"],
        schema=form.get("schema"),
        max_tokens=body.get("max_tokens") or body.get("max_completion_tokens"),
        logprobs=body.get("logprobs", False),
        provider=provider,
        model=body["model"],
        body=body,
        headers={name.lower(): value for name, value in headers.items()},
        size=len(data),
    )


class _Server(ThreadingHTTPServer):
    request_queue_size = 2048


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the client timed out, or was killed
            self.close_connection = True

    def do_POST(self):
        script = self.server.script
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        provider = {"completions": "openai", "messages": "anthropic"}.get(self.path.split("/")[-1])
        if len(data) < length:
            response = Response(0)
        elif provider is None:
            response = Response(404)
        else:
            response = script._respond(_call(provider, data, self.headers))
        if not response.status:
            self.close_connection = True
            return
        body = response.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(response.status)
        headers = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (headers | {k.lower(): v for k, v in response.headers.items()}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if not response.drip:
            self.wfile.write(body)
            return
        for byte in body:
            script._closed.wait(response.drip)
            self.wfile.write(bytes([byte]))

    def log_message(self, *args):
        pass
