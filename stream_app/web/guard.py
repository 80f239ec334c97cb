"""Who may ask. With a token, whoever has it; without, programs on this machine, but no page of another site."""

import hmac
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_app.settings import Settings
from stream_app.web.replies import problem

HEALTH_CHECKS = "/healthz", "/readyz"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def guard(settings: Settings) -> Middleware:
    token = settings.http_token.get_secret_value().encode() if settings.http_token else None

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in HEALTH_CHECKS:
            return await handler(request)
        if token is None and not _names_loopback(request):  # any site can point a name of its own at 127.0.0.1
            return problem(403, "without a token, the address must be localhost or 127.0.0.1")
        if _is_from_another_site(request):
            return problem(403, "a page of another site may not use this service")
        if token is not None and not hmac.compare_digest(_offered_token(request), token):
            refusal = problem(401, "send the token as `Authorization: Bearer TOKEN`, or as a browser's password")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="minanswers", charset="UTF-8"'
            return refusal
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _names_loopback(request: web.Request) -> bool:
    try:
        return is_loopback(urlsplit(f"//{request.host}").hostname or "")
    except ValueError:
        return False


def _is_from_another_site(request: web.Request) -> bool:
    """Following a link to a page of the dashboard is harmless: the other site cannot see it."""
    headers = request.headers
    if "Origin" in headers and headers["Origin"].partition("://")[2] != request.host:
        return True
    is_page = request.method == "GET" and not request.path.startswith("/v1/")
    follows_link = is_page and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not follows_link


def _offered_token(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return b64decode(value).partition(b":")[2]
        if scheme.lower() == "bearer":
            return value.strip().encode()
    return b""
