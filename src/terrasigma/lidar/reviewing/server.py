"""An HTTP server for one person on this machine, which other sites in their browser cannot use."""

import json
import os
import secrets
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from terrasigma.errors import InputError, TerrasigmaError

MAX_BODY_BYTES = 8 << 20
_LOOPBACK = "127.0.0.1"
_SAFEGUARDS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}

Message = Mapping[str, Any]
Call = Callable[[Message], Message | bytes]
Page = tuple[str, bytes]
"""A media type and its content."""


class RequestError(Exception):
    """A request that the page would not have sent."""

    def __init__(self, finding: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(finding)
        self.status = status


def value(message: Message, name: str, kind: type, *, optional: bool = False) -> Any:
    found = message.get(name)
    if type(found) is not kind and not (optional and found is None):
        raise RequestError(f"{name!r} must be of type {kind.__name__}")
    return found


class LocalServer(socketserver.ThreadingTCPServer):
    """Answers GET with `pages` and POST with `calls`, by their paths below the secret `url`.

    Each call, and the sending of its answer, takes place within `priority()`.
    """

    daemon_threads = True
    request_queue_size = 64
    # On Windows it would let two servers share a port.
    allow_reuse_address = os.name != "nt"

    def __init__(
        self,
        port: int,
        pages: Mapping[str, Page],
        calls: Mapping[str, Call],
        priority: Callable[[], AbstractContextManager[None]],
    ) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"port {port} cannot be used ({error}); choose another, or leave out --port"
            ) from error
        self.pages, self.calls, self.priority, self.is_closed = pages, calls, priority, False
        self.secret = secrets.token_urlsafe(24)
        self.url = f"http://{_LOOPBACK}:{self.server_address[1]}/{self.secret}/"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.is_closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: LocalServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 600

    def do_GET(self) -> None:
        self._answer(lambda: self._route(self.server.pages))

    def do_POST(self) -> None:
        with self.server.priority():
            self._answer(self._call)

    def end_headers(self) -> None:
        for name, text in _SAFEGUARDS.items():
            self.send_header(name, text)
        super().end_headers()

    def log_message(self, *_: object, **__: object) -> None:
        """A log would repeat the secret."""

    def _answer(self, reply: Callable[[], Page]) -> None:
        try:
            self._send(HTTPStatus.OK, *reply())
        except RequestError as error:
            self._refuse(error.status, str(error))
        except TerrasigmaError as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))
        except ConnectionError, TimeoutError:
            raise
        except Exception:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "terrasigma failed; see its terminal")
            raise

    def _route(self, routes: Mapping[str, Any]) -> Any:
        # Any port will do, so that a tunnel can lead here; another name means DNS rebinding.
        host = self.headers.get("Host", "")
        is_local = host.partition(":")[0] in (_LOOPBACK, "localhost")
        is_own = self.headers.get("Origin") in (None, f"http://{host}")
        secret, _, path = self.path.partition("?")[0].removeprefix("/").partition("/")
        knows_secret = secrets.compare_digest(secret.encode(), self.server.secret.encode())
        if not (is_local and is_own and knows_secret) or self.server.is_closed:
            advice = "open the whole address that the running `terrasigma review` printed"
            raise RequestError(advice, HTTPStatus.FORBIDDEN)
        if path not in routes:
            raise RequestError("there is no such page", HTTPStatus.NOT_FOUND)
        return routes[path]

    def _call(self) -> Page:
        call = self._route(self.server.calls)
        # No form can send this type, and another site's script may not without asking first.
        if self.headers.get_content_type() != "application/json":
            raise RequestError("send application/json", HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= MAX_BODY_BYTES:
                raise RequestError("the request is too large", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            message = json.loads(self.rfile.read(length))
        except (ValueError, RecursionError) as error:
            raise RequestError("send JSON, with its length") from error
        if not isinstance(message, dict):
            raise RequestError("send a JSON object")
        reply = call(message)
        if isinstance(reply, bytes):
            return "application/octet-stream", reply
        return "application/json", json.dumps(reply).encode()

    def _refuse(self, status: HTTPStatus, finding: str) -> None:
        self._send(status, "text/plain; charset=utf-8", finding.encode(errors="replace"))

    def _send(self, status: HTTPStatus, media_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        if status != HTTPStatus.OK:
            # The request's body may be unread, and must not be taken for the next request.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
