"""The HTTP server. It lets in only a browser on this machine that has the link's token.

The token is part of every URL. It is not kept in a cookie, because a browser would send that cookie
to every other port of this machine too.
"""

import asyncio
import contextlib
import secrets
import signal
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

from aiohttp import web

from ...schemas.errors import MicropatchError
from . import audit, forms, review
from .site import SCRIPT_SOURCE, STYLE_SOURCE, Reply, Route, Site, render

ROUTES = [*review.ROUTES, *forms.ROUTES, *audit.ROUTES]
HOST = "127.0.0.1"
MAX_FORM = 2**20
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {STYLE_SOURCE}; script-src {SCRIPT_SOURCE}; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # with `no-referrer`, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
}


def serve(
    site: Site, port: int, say: Callable[[str], None], routes: Sequence[Route] = ROUTES
) -> None:
    """Serve the pages until SIGINT or SIGTERM. `say` is called with the start page's URL.

    A decision that is being written when the signal comes is finished first.
    """
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        advice = "give another --port, or none"
        raise MicropatchError(
            f"cannot listen on {HOST}:{port}: {error.strerror}; {advice}"
        ) from None
    site.routes, port = routes, listener.getsockname()[1]
    link = f"http://{HOST}:{port}{routes[0].path}?token={site.token}"
    # Page handlers run on a single worker thread, because a store is not thread-safe and the Kafka
    # store starts an event loop of its own.
    with listener, ThreadPoolExecutor(1) as executor, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_run(_Handler(site, executor, port), listener, lambda: say(link)))


async def _run(handler: "_Handler", listener: socket.socket, ready: Callable[[], None]) -> None:
    app = web.Application(client_max_size=MAX_FORM)
    app.router.add_route("*", "/{path:.*}", handler.handle)
    runner, stop = web.AppRunner(app, access_log=None), asyncio.Event()
    with contextlib.suppress(NotImplementedError):  # Windows has no signal handlers
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        ready()
        await stop.wait()
    finally:
        await runner.cleanup()


class _Handler:
    def __init__(self, site: Site, executor: ThreadPoolExecutor, port: int) -> None:
        self._site, self._executor = site, executor
        self._hosts = {name + f":{port}" * (port != 80) for name in (HOST, "localhost")}

    async def handle(self, request: web.Request) -> web.Response:
        if why := self._refusal(request):
            reply = _error(403, "This link does not open the inbox", why)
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
        if not secrets.compare_digest(given, self._site.token.encode()):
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
                return _error(413, "Nothing was done", "The form is over 1 MiB.")
            except ValueError:
                return _error(400, "Nothing was done", "The form is not UTF-8 text.")
        elif request.method not in ("GET", "HEAD"):
            return _error(405, "Nothing was done", "The inbox takes only GET and POST.")
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, self._site.reply, request.path, dict(request.query), form
        )


def _error(status: int, title: str, why: str) -> Reply:
    """An error page with no links, so that it cannot give the token away."""
    return Reply(status, render("problem", title=title, why=why, request=None))
