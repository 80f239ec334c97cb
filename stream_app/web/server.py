"""The web server: where it listens, what it routes, and its health checks."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import typedefs, web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_app.errors import InputError, ServerError
from stream_app.kafka import Cluster, PolicyLog
from stream_app.settings import HTTP_PORT, Settings
from stream_app.store import Store
from stream_app.store.reader import Reader
from stream_app.web import api
from stream_app.web.changing import Changer
from stream_app.web.guard import HEALTH_CHECKS, add_headers, guard, is_loopback
from stream_app.web.metrics import Metrics
from stream_app.web.openapi import describe
from stream_app.web.pages import Pages, missing
from stream_app.web.posting import MAX_BODY_BYTES, Poster
from stream_app.web.pulse import Pulse
from stream_app.web.rendering import STATIC, Renderer
from stream_app.web.replies import problem, reply, report_errors

READING_THREADS = 4  # of its own, so that slow requests never keep the decide agent from a thread

Handler = Callable[[web.Request], web.Response]

log = logging.getLogger(__name__)


class Web:
    def __init__(self, cluster: Cluster, store: Store, policies: PolicyLog, is_ready: Callable[[], bool]) -> None:
        """Raises InputError if it cannot listen."""
        self._settings, self._cluster, self._is_ready = cluster.settings, cluster, is_ready
        self._reader = Reader(store, policies)
        self._threads = ThreadPoolExecutor(READING_THREADS, "web")
        self._page_threads = ThreadPoolExecutor(READING_THREADS, "page")  # they wait for Kafka, and the API need not
        self._poster = Poster(cluster, self._reader, self._threads)
        self._pulse = Pulse(cluster, self._reader, is_ready)
        self._renderer, self._changer = Renderer(policies, self._pulse), Changer(cluster, policies)
        self.metrics = Metrics(cluster, self._reader)
        self._socket = _listen(self._settings)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        runner = web.AppRunner(self._app(), access_log=None, shutdown_timeout=2)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            log.info("The dashboard and HTTP interface are at %s", self.url)
            yield
        finally:
            await runner.cleanup()
            for threads in (self._threads, self._page_threads, self._poster.threads, self._pulse.threads):
                threads.shutdown(wait=False, cancel_futures=True)

    def _app(self) -> web.Application:
        app = web.Application(
            middlewares=[guard(self._settings), report_errors, self._missing_page], client_max_size=MAX_BODY_BYTES
        )
        app.on_response_prepare.append(add_headers)
        health, readiness = HEALTH_CHECKS
        questions: dict[str, Handler] = {
            readiness: self._readiness,
            "/openapi.json": lambda _: reply(describe()),
            "/v1/experts.csv": partial(api.sheet, self._reader),
            **{endpoint.path: partial(endpoint.answer, self._reader) for endpoint in api.ENDPOINTS},
        }
        routes = Pages(self._reader, self._pulse).routes() | {"/change": self._changer.preview}
        pages: dict[str, Handler] = {path: partial(self._renderer.render, page) for path, page in routes.items()}
        pages["/metrics"] = self._metrics
        for threads, handlers in ((self._threads, questions), (self._page_threads, pages)):
            for path, handler in handlers.items():
                app.router.add_get(path, partial(_in_thread, threads, handler))
        app.router.add_get(health, _health)
        app.router.add_post("/v1/events", self._poster.post)
        app.router.add_post("/v1/experts.csv", self._poster.post_sheet)
        app.router.add_post("/change", self._change)
        app.router.add_static("/static", STATIC)
        return app

    async def _change(self, request: web.Request) -> web.Response:
        """Any site can post a form, so the browser must say whose it is. The guard has refused another's."""
        if "Origin" not in request.headers:
            return problem(403, "only the dashboard's own form may post here: a program uses `minanswers policy set`")
        confirm = partial(self._changer.confirm, dict(await request.post()))
        return await _in_thread(self._poster.threads, partial(self._renderer.render, confirm), request)

    @web.middleware
    async def _missing_page(self, request: web.Request, handler: typedefs.Handler) -> web.StreamResponse:
        if isinstance(request.match_info.http_exception, web.HTTPNotFound) and "text/html" in request.headers.get(
            "Accept", ""
        ):
            return await _in_thread(self._page_threads, partial(self._renderer.render, missing), request)
        return await handler(request)

    def _readiness(self, _: web.Request) -> web.Response:
        """It needs no token, so it names no address."""
        with suppress(ServerError):
            if self._is_ready():
                self._reader.store.about()
                return web.Response(text="ready\n")
        return web.Response(status=503, text="not ready: see the log\n")

    def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self.metrics), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _in_thread(threads: Executor, handler: Handler, request: web.Request) -> web.Response:
    return await asyncio.get_running_loop().run_in_executor(threads, handler, request)


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="alive\n")


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.http_host, settings.http_port
    if not (settings.http_token or is_loopback(host)):
        raise InputError(f"--http-host {host!r} is beyond loopback, so it needs a token: set MINANSWERS_HTTP_TOKEN")
    bind = partial(socket.create_server, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if port is None:
        with suppress(OSError):  # another instance on this machine has it
            return bind((host, HTTP_PORT))
    try:
        return bind((host, port or 0))
    except OSError as error:
        raise InputError(f"cannot listen: {error.strerror}. Choose another --http-host or --http-port") from None
