"""Who may use the page: a browser on this machine that has the link's token.

The token is in every address and never in a cookie, which the browser would also send to any
other port of this machine.
"""

import asyncio
import contextlib
import secrets
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

from aiohttp import web

from ...schemas.errors import MicropatchError
from ..store import Store
from ..work import Scope
from .pages import Pages, Reply
from .rendering import STYLE_HASH, problem

HOST = "127.0.0.1"
MAX_FORM = 2**20
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src '{STYLE_HASH}'; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
}


def serve(store: Store, scope: Scope, person: str, port: int, say: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM. A decision that is being written is finished first."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        advice = "give another --port, or none"
        raise MicropatchError(
            f"cannot listen on {HOST}:{port}: {error.strerror}; {advice}"
        ) from None
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    # One thread, since a store takes one call at a time, and on Kafka runs a loop of its own.
    with listener, ThreadPoolExecutor(1) as desk:
        door = _Door(Pages(store, scope, person, token), desk, port, token)
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_run(door, listener, lambda: say(f"http://{HOST}:{port}/?token={token}")))


async def _run(door: "_Door", listener: socket.socket, ready: Callable[[], None]) -> None:
    app = web.Application(client_max_size=MAX_FORM)
    app.router.add_route("*", "/{path:.*}", door.handle)
    runner, stop = web.AppRunner(app, access_log=None), asyncio.Event()
    with contextlib.suppress(NotImplementedError):  # Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ready()
        await stop.wait()
    finally:
        await runner.cleanup()


class _Door:
    def __init__(self, pages: Pages, desk: ThreadPoolExecutor, port: int, token: str) -> None:
        self._pages, self._desk, self._token = pages, desk, token.encode()
        self._hosts = {name + f":{port}" * (port != 80) for name in (HOST, "localhost")}

    async def handle(self, request: web.Request) -> web.Response:
        if why := self._refusal(request):
            reply = Reply(403, problem("This link does not open the inbox", why))
        else:
            reply = await self._reply(request)
        headers = _HEADERS | ({"Location": reply.location} if reply.location else {})
        return web.Response(
            status=reply.status, text=reply.html, content_type="text/html", headers=headers
        )

    def _refusal(self, request: web.Request) -> str | None:
        host = request.headers.get("Host", "").lower()
        if host not in self._hosts:
            return "It was opened under another name than this machine's own."
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "The request came from another site."
        given = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(given, self._token):
            return (
                "Its token is missing or out of date. Use the whole link that was printed when "
                "the inbox was last started."
            )
        return None

    async def _reply(self, request: web.Request) -> Reply:
        form = None
        if request.method == "POST":
            try:
                text = (await request.read()).decode()
                form = parse_qs(text, keep_blank_values=True, errors="strict")
            except web.HTTPRequestEntityTooLarge:
                return Reply(413, problem("Nothing was done", "The form is over 1 MiB."))
            except ValueError:
                return Reply(400, problem("Nothing was done", "The form is not UTF-8 text."))
        elif request.method not in ("GET", "HEAD"):
            return Reply(405, problem("Nothing was done", "The inbox takes only GET and POST."))
        return await asyncio.get_running_loop().run_in_executor(
            self._desk, self._pages.reply, request.path, dict(request.query), form
        )
