"""Scripted replies in the providers' own formats, for a framework's real model classes.

A call is its id, its tool's name and its arguments' text. A reply with none says "done".
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

USAGE = {"input_tokens": 1, "output_tokens": 1}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        reply, is_stream = self.server.replies.pop(0), self.server.bodies[-1].get("stream")
        body = ("".join(_anthropic_events(reply)) if is_stream else json.dumps(reply)).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _anthropic_events(reply):
    """The same message as server-sent events."""

    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message=reply | {"content": [], "stop_reason": None})
    for index, block in enumerate(reply["content"]):
        is_call = block["type"] == "tool_use"
        opening = block | {"input": {}} if is_call else block
        yield event("content_block_start", index=index, content_block=opening)
        if is_call:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage=USAGE)
    yield event("message_stop")


@contextmanager
def provider(monkeypatch, *replies):
    """Serves the replies on loopback, as both providers. `bodies` are the requests."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.bodies = list(replies), []
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{name}_API_KEY", "scripted")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def chat_reply(*calls, text="done", ending="stop"):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant"} | ({"tool_calls": listed} if calls else {"content": text})
    choice = {"index": 0, "message": message, "finish_reason": ending}
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def responses_reply(*calls):
    items = [
        {"type": "function_call", "id": f"fc_{n}", "call_id": id, "name": name, "arguments": text}
        for n, (id, name, text) in enumerate(calls)
    ]
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    done = {"type": "output_text", "text": "done", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [done]}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5"}
    return head | {"status": "completed", "output": [reasoning, *items] if calls else [message]}


def anthropic_reply(*calls, ending="end_turn"):
    blocks = [
        {"type": "tool_use", "id": id, "name": name, "input": json.loads(text)}
        for id, name, text in calls
    ]
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    content = blocks or [{"type": "text", "text": "done"}]
    return head | {"content": content, "stop_reason": ending, "usage": USAGE}
