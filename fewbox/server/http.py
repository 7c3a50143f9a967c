"""Serving a review to this machine's browser, and to nothing else."""

import json
import secrets
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any

from fewbox.server.session import Session
from fewbox.storage.corrections import parse_box
from fewbox_common.errors import UserError

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
MAX_BODY_BYTES = 1000
DEBOUNCE_SECONDS = 2.0  # after the last edit, until the outputs are written again
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
PAGE = {"": ("page.html", "text/html"), "page.js": ("page.js", "text/javascript")}

Response = tuple[bytes, str]  # the body and its type


class ReviewServer(ThreadingTCPServer):
    """Every address begins with a token, which other sites and other users do not know."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, session: Session, port: int = 0) -> None:
        super().__init__((LOOPBACK_NAMES[0], port), Handler)
        self.session, self.token = session, secrets.token_urlsafe(16)
        self.url = f"http://{LOOPBACK_NAMES[0]}:{self.server_address[1]}/{self.token}/"
        self._timer: threading.Timer | None = None

    def schedule_publish(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(DEBOUNCE_SECONDS, self._publish)
        self._timer.daemon = True
        self._timer.start()

    def _publish(self) -> None:
        try:
            self.session.publish()
        except (OSError, UserError) as error:
            print(f"fewbox: the edits are saved, but not yet the outputs: {error}", file=sys.stderr)

    def server_close(self) -> None:
        if self._timer:
            self._timer.cancel()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    server: ReviewServer

    def do_GET(self) -> None:
        token, *route = self.path.removeprefix("/").split("/")
        if not self._is_authorized(token):
            self._send(HTTPStatus.FORBIDDEN, _encode_text("Use the URL that fewbox printed."))
            return
        try:
            self._send(HTTPStatus.OK, self._handle_request(route))
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            self._send(HTTPStatus.BAD_REQUEST, _encode_text(error))
        except (OSError, UserError) as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, _encode_text(error))
        if (self.command, route) == ("POST", ["finish"]):
            self.server.shutdown()

    do_POST = do_GET

    def _is_authorized(self, token: str) -> bool:
        """Checking the Host header prevents DNS rebinding."""
        host = self.headers.get("Host", "")
        return (
            host.partition(":")[0] in LOOPBACK_NAMES
            and self.headers.get("Origin") in (None, f"http://{host}")
            and secrets.compare_digest(token.encode(), self.server.token.encode())
        )

    def _handle_request(self, route: list[str]) -> Response:
        session = self.server.session
        match self.command, route:
            case "GET", [name] if name in PAGE:
                file, content_type = PAGE[name]
                return (files("fewbox.web") / file).read_bytes(), f"{content_type}; charset=utf-8"
            case "GET", ["overview"]:
                return _encode_json(session.get_overview())
            case "GET", ["click", index]:
                return _encode_json(session.describe_click(int(index)))
            case "GET", ["click", index, layer]:
                return session.encode_crop(int(index), int(layer)), "image/jpeg"
            case "POST", ["click", index]:
                session.save_box(int(index), parse_box(self._read_body()["box"]))
                self.server.schedule_publish()
                return _encode_json({})
            case "POST", ["finish"]:
                session.publish()
                return _encode_json({})
        raise LookupError("there is no such page")

    def _read_body(self) -> Any:
        length = int(self.headers["Content-Length"])
        if not 0 < length <= MAX_BODY_BYTES:
            raise ValueError("the request is too long")
        return json.loads(self.rfile.read(length))

    def _send(self, status: HTTPStatus, response: Response) -> None:
        body, content_type = response
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(status)
            for name, value in {**HEADERS, "Content-Type": content_type}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Suppress the access log."""


def _encode_json(value: object) -> Response:
    return json.dumps(value).encode(), "application/json"


def _encode_text(message: object) -> Response:
    return str(message).encode(errors="replace"), "text/plain; charset=utf-8"
