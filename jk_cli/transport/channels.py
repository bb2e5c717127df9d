"""A kernel reached through a server's WebSocket, which carries all of its channels."""

from __future__ import annotations

import json
import socket
import ssl
import time
from contextlib import suppress

from jk_cli.errors import (
    ConnectionLost,
    InvalidRequest,
    KernelClientError,
    KernelDead,
    KernelUnreachable,
    MissingExtra,
)
from jk_cli.transport import wire
from jk_cli.transport.base import Transport
from jk_cli.transport.web import REQUEST_SECONDS, Refused, Server
from jk_cli.transport.wire import Message

try:
    import websocket
except ImportError:
    raise MissingExtra("--server", "remote") from None

# A server never says that a kernel was shut down, nor a network that it has dropped us.
# So after this much silence we ask, and after several rounds with no sign of the server, give up.
SILENCE_SECONDS = 2
SILENT_ROUNDS = 5
ATTACH_SECONDS = 3
# A connection left unused for longer may have died unseen, as when a laptop sleeps.
STALE_SECONDS = 60
# Tornado's default. It hangs up on a longer message.
MAX_MESSAGE_BYTES = 10 << 20

_NOTHING_YET = (websocket.WebSocketTimeoutException, BlockingIOError, ssl.SSLWantReadError)
_BROKEN = (websocket.WebSocketException, OSError)


class WebSocketTransport(Transport):
    def __init__(self, server: Server, kernel_id: str, seconds: float, instance: str | None):
        """With `instance`, the kernel must still be that process: a server restarts dead ones."""
        self._server, self._id, self._instance = server, kernel_id, instance
        self._path, self._session = f"kernels/{kernel_id}", wire.new_id()
        self._silence, self._silent_rounds, self._attached = 0.0, 0, False
        self._heard_at = time.time()  # The monotonic clock stops during sleep.
        # Its check of UTF-8 is in pure Python, and decoding checks that anyway.
        self._socket = websocket.WebSocket(skip_utf8_validation=True)
        try:
            self._shake_hands(max(seconds, 1))
            self._wait_until_attached(min(max(seconds, 1), ATTACH_SECONDS))
        except BaseException:
            self.close()
            raise

    def _shake_hands(self, seconds: float) -> None:
        stream = self._server.connect(min(seconds, REQUEST_SECONDS)).sock
        stream.settimeout(seconds)
        url = f"ws{self._server.url[4:]}api/{self._path}/channels?session_id={self._session}"
        try:
            self._socket.connect(  # type: ignore[no-untyped-call]
                url,
                socket=stream,
                header=self._server.headers,
                suppress_origin=True,
                redirect_limit=0,
            )
            status = self._socket.status
        except websocket.WebSocketTimeoutException:
            raise KernelUnreachable(
                f"The server at {self._server.url} did not connect us to kernel {self._id} in "
                f"{seconds:.0f} s. It waits for a kernel that is starting, or that has been busy "
                "since before its first client. Try again later."
            ) from None
        except (*_BROKEN, ValueError) as error:
            status = getattr(error, "status_code", None)
        if status != 101:
            self._check_kernel()
            raise KernelUnreachable(
                f"The server at {self._server.url} has kernel {self._id}, but its WebSocket was "
                f"refused{f' (HTTP {status})' if status else ''}. A proxy in between must pass on "
                "the Upgrade header, and the token must be allowed to run code."
            )

    def _wait_until_attached(self, seconds: float) -> None:
        """The server reads nothing until it has reached the kernel. That is not a busy kernel."""
        self._write(b"", websocket.ABNF.OPCODE_PING)
        deadline = time.monotonic() + seconds
        while not self._attached and (left := deadline - time.monotonic()) > 0:
            self._read(left)
        if self._instance:
            self._say_hello("control")
            while (left := deadline - time.monotonic()) > 0:
                message = self._read(left)
                if message and message["channel"] == "control":
                    break

    def _check_kernel(self) -> None:
        """Raises if the server, the token or the kernel is not in order."""
        try:
            model = self._server.request("GET", self._path)
        except Refused as error:
            if error.status != 404:
                raise
            raise KernelDead(
                f"The server at {self._server.url} has no kernel {self._id}: it has been shut "
                f"down. `jk kernels --server {self._server.url}` lists the others."
            ) from None
        if model.get("execution_state") == "dead":
            raise self._dead()

    def _dead(self) -> KernelDead:
        return KernelDead(
            f"Kernel {self._id} has died, restarted or been shut down, and its variables are gone. "
            "`jk status` shows whether the server has started it afresh."
        )

    def _lost(self) -> ConnectionLost:
        return ConnectionLost(f"The connection to {self._server.url} was cut. Check the network.")

    def _write(self, data: bytes, opcode: int) -> None:
        try:
            self._socket.settimeout(REQUEST_SECONDS)
            self._socket.send(data, opcode)
        except _BROKEN:
            raise self._lost() from None

    def _say_hello(self, channel: str) -> None:
        self.send(channel, wire.new_message("kernel_info_request", {}, self._session))

    def send(self, channel: str, message: Message) -> None:
        try:
            data = json.dumps({**message, "channel": channel}, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:  # The server would change it, or hang up.
            raise InvalidRequest(
                f"The code has {error.object[error.start]!a}, which is not valid Unicode. "
                "Write it as an escape."
            ) from None
        if len(data) > MAX_MESSAGE_BYTES:
            raise InvalidRequest(
                f"The code is over the {MAX_MESSAGE_BYTES >> 20} MB that a server takes in one "
                "message. Put data in a file, and have the code read it."
            )
        self._write(data, websocket.ABNF.OPCODE_TEXT)

    def _read(self, seconds: float) -> Message | None:
        """One frame, which may not be a message. A frame cut short is continued next time."""
        try:
            self._socket.settimeout(seconds)
            if hasattr(socket, "TCP_QUICKACK") and self._socket.sock:
                # The server holds each small message until the last is acknowledged: 40 ms.
                self._socket.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            opcode, data = self._socket.recv_data(control_frame=True)
        except _NOTHING_YET:
            self._silence += seconds
            return None
        except _BROKEN:
            raise self._lost() from None
        self._silence, self._silent_rounds, self._attached = 0, 0, True
        self._heard_at = time.time()
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise self._lost()
        if opcode != websocket.ABNF.OPCODE_TEXT:  # Binary frames are the buffers of widgets.
            return {}
        message: Message = json.loads(data)
        for part in ("parent_header", "content"):  # R writes an empty object as `[]`.
            message[part] = message.get(part) or {}
        self._notice_death(message)
        return message

    def _notice_death(self, message: Message) -> None:
        header, parent = message["header"], message["parent_header"]
        state = header["msg_type"] == "status" and message["content"].get("execution_state")
        if state in ("restarting", "dead") or parent.get("msg_type") == "shutdown_request":
            raise self._dead()
        # A reply has the session of the kernel's process, except that R echoes ours.
        if message["channel"] != "iopub" and header.get("session") != parent.get("session"):
            self._instance = self._instance or header.get("session")
            if header.get("session") != self._instance:
                raise self._dead()

    def receive(self, seconds: float) -> Message | None:
        if not seconds and time.time() - self._heard_at > STALE_SECONDS:
            raise self._lost()  # The client is checking it before reuse, and will open another.
        deadline = time.monotonic() + seconds
        while (message := self._read(max(deadline - time.monotonic(), 0))) == {}:
            pass
        if self._silence >= SILENCE_SECONDS:
            self._look_into_silence()
        return message

    def _look_into_silence(self) -> None:
        self._silence, self._silent_rounds = 0, self._silent_rounds + 1
        try:
            self._check_kernel()
        except KernelUnreachable:
            raise self._lost() from None
        if self._silent_rounds > SILENT_ROUNDS:
            raise self._lost()
        self._write(b"", websocket.ABNF.OPCODE_PING)
        self._say_hello("shell")  # If another process has taken the kernel's place, it answers.

    def follow_iopub(self, follow: bool) -> None:
        """The server always sends it."""

    def confirm_key(self) -> bool:
        return True  # The server signs the messages.

    def shows_life(self) -> bool:
        with suppress(KernelClientError):
            self._check_kernel()
            return True
        return False

    def interrupt(self) -> bool:
        self._server.request("POST", f"{self._path}/interrupt")
        return True

    def close(self) -> None:
        with suppress(*_BROKEN):
            self._socket.settimeout(0)
            self._socket.send_close()  # Its `close` would wait for the answer.
        self._socket.shutdown()  # type: ignore[no-untyped-call]
