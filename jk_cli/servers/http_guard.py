"""Refuses what a web page in the user's browser could send, and oversized bodies."""

from __future__ import annotations

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jk_cli.servers.http_models import Failure

BODY_BYTES = 16 << 20
_TOO_LARGE = f"The body is over {BODY_BYTES >> 20} MB. Put data in a file for the code to read."


def failure(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    readable = message.encode(errors="backslashreplace").decode()
    return JSONResponse(Failure(error=readable).model_dump(), status, headers)


class Guard:
    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app = app
        self._on_every_address = host in ("0.0.0.0", "::")
        own_name = socket.gethostname() if self._on_every_address else host
        self._names = {"localhost", "127.0.0.1", "::1", own_name.lower()}

    def _is_ours(self, host_header: str) -> bool:
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            # A hostile site can point its own name at us, but cannot be an address of ours.
            return name in self._names or bool(
                self._on_every_address and ipaddress.ip_address(name)
            )
        except ValueError:
            return False

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if not self._is_ours(host):
            return failure(403, "The Host header is not this server. Use its own address.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return failure(403, "Requests from other sites' pages are refused.")
        return failure(413, _TOO_LARGE) if length.isdigit() and int(length) > BODY_BYTES else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive_within_limit, send)
