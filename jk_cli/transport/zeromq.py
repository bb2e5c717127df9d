"""A kernel reached through its connection file."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

import zmq

from jk_cli.errors import (
    ConnectionFileError,
    KernelClientError,
    KernelDead,
    KernelUnreachable,
    WrongKey,
)
from jk_cli.transport import connection
from jk_cli.transport.base import Target, Transport
from jk_cli.transport.connection import Connection
from jk_cli.transport.wire import BadMessage, Framing, Message

# A launcher writes the file before its kernel listens.
STARTING_SECONDS = 3
HANDSHAKE_SECONDS = 5
ECHO_SECONDS = 0.3

# Not -1, which would also silence the first failure to connect.
_NEVER_MS = 10**9
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_EVENTS = (
    zmq.EVENT_CONNECTED
    | zmq.EVENT_CONNECT_RETRIED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | _HANDSHAKE_FAILED
)
_GOOD_NEWS = (zmq.EVENT_CONNECTED, zmq.EVENT_HANDSHAKE_SUCCEEDED)


class _Refused(Exception):
    pass


def _is_interrupted_by_message(info: Connection) -> bool:
    """A signal would end such a kernel. jk notes the mode in the files that it writes itself."""
    from jupyter_client.kernelspec import get_kernel_spec

    mode = info.get("interrupt_mode")
    if mode is None and info.get("kernel_name"):
        with suppress(Exception):  # The kernelspec is missing or damaged.
            mode = get_kernel_spec(info["kernel_name"]).interrupt_mode
    return mode == "message"


class FileTarget(Target):
    def __init__(self, path: str | None, info: Connection | None = None) -> None:
        """A file, read at each connection since a restart may rewrite it; or pasted `info`."""
        self.path = path and os.path.realpath(path)
        self._info = info
        self.identity = self.path or connection.address(self.connection(), "shell")
        self.arguments = ["-f", self.path] if self.path else []

    def connection(self) -> Connection:
        return self._info or connection.load(self.path or "")

    def open(self, seconds: float, may_be_starting: bool) -> Transport:
        info = self.connection()
        if "key" not in info:
            raise ConnectionFileError(
                f'{self.identity} has no "key". Use the kernel\'s own connection file, or the '
                "text from `jk share --info --with-key`."
            )
        age = time.time() - os.path.getmtime(self.path) if self.path and may_be_starting else 1e9
        listens_by = time.monotonic() + min(STARTING_SECONDS - max(age, 0), seconds)
        while True:
            try:
                return ZmqTransport(info, seconds)
            except _Refused:
                if time.monotonic() >= listens_by:
                    from jk_cli.transport.diagnosis import explain_refusal

                    raise explain_refusal(info) from None
            time.sleep(0.01)


class ZmqTransport(Transport):
    def __init__(self, info: Connection, seconds: float) -> None:
        self._info = info
        self._framing = Framing(info["key"], info["signature_scheme"])
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self._poller = zmq.Poller()
        self._key_confirmed = False
        try:
            self._open(seconds)
        except BaseException:
            self.close()
            raise

    def _connect(self, channel: str) -> zmq.Socket[bytes]:
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        socket = context.socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
        self._sockets[channel] = socket
        try:
            socket.setsockopt(zmq.LINGER, 0)
            socket.setsockopt(zmq.RCVHWM, 0)  # With a limit, a slow reader loses output.
            socket.setsockopt(zmq.IPV6, ":" in connection.host(self._info))
            if self._info.get("curve_publickey"):
                socket.curve_serverkey = self._info["curve_publickey"].encode()
                socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
            if channel == "hb":
                # Each retry would be an event. Once 2,000 lie unread, as with an idle client of
                # a dead kernel, ZeroMQ stops serving every socket in the process.
                socket.setsockopt(zmq.RECONNECT_IVL, _NEVER_MS)
                self._sockets["monitor"] = socket.get_monitor_socket(_EVENTS)
                self._poller.register(self._sockets["monitor"], zmq.POLLIN)
            socket.connect(connection.address(self._info, channel))
        except zmq.ZMQError as error:
            raise ConnectionFileError(
                f"The connection info's address or Curve key is not usable ({error}). "
                + connection.HOW_TO_SHARE
            ) from None
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def _event(self) -> int:
        return int.from_bytes(self._sockets["monitor"].recv_multipart()[0][:2], sys.byteorder)

    def _ping(self) -> None:
        with suppress(zmq.Again):  # It is disconnected, and the monitor will say so.
            self._sockets["hb"].send_multipart([b"", b"ping"], zmq.NOBLOCK)

    def _open(self, seconds: float) -> None:
        """The heartbeat goes first: it needs no key, so it cannot harm a stranger's kernel."""
        started = time.monotonic()
        heartbeat = self._connect("hb")
        shell = self._connect("shell")
        self._ping()
        answer_by, shook_hands = started + max(min(seconds, HANDSHAKE_SECONDS), 0.5), False
        # However short the timeout, wait to be accepted or refused: a refusal means "dead".
        is_local = connection.is_local(self._info)
        deadline = max(answer_by, started + connection.REFUSAL_SECONDS * is_local)
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(self._poller.poll(int(left * 1000) + 1))
            if self._sockets["monitor"] in ready:
                event = self._event()
                if event == zmq.EVENT_CONNECTED:
                    deadline = max(answer_by, time.monotonic() + ECHO_SECONDS)
                elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    deadline, shook_hands = time.monotonic() + ECHO_SECONDS, True
                elif event == zmq.EVENT_CONNECT_RETRIED:
                    raise _Refused
                else:
                    raise self._explain_handshake()
            elif heartbeat in ready:
                # ipykernel, which ignores a bad signature, is known by its kind of socket.
                if heartbeat.recv_multipart(copy=False)[-1].get("Socket-Type") == "ROUTER":
                    return
                break
            elif shell in ready:
                shell.recv_multipart()
        if not shook_hands:
            raise KernelUnreachable(
                f"No answer from {connection.address(self._info, 'hb')}: the kernel's process is "
                "suspended, a firewall is in the way, or another program has the port. Check that "
                "the session still responds to its user."
            )
        self.key_is_a_risk = not self.confirm_key()

    def _explain_handshake(self) -> KernelClientError:
        advice = (
            "The file has Curve keys, but the kernel has others or, like ipykernel 6, ignores "
            "them. jk never drops encryption by itself: if plain text is acceptable, use a copy "
            "of the file without the curve_ entries."
            if self._info.get("curve_publickey")
            else "The kernel may need Curve keys that the file lacks, or the port now belongs to "
            f"another program. {connection.HOW_TO_SHARE}"
        )
        where = connection.address(self._info, "hb")
        return KernelUnreachable(f"{where} hung up during the handshake. {advice}")

    def send(self, channel: str, message: Message) -> None:
        socket = self._sockets.get(channel) or self._connect(channel)
        socket.send_multipart(self._framing.pack(message))

    def receive(self, seconds: float) -> Message | None:
        deadline = time.monotonic() + seconds
        while True:
            left = max(deadline - time.monotonic(), 0)
            ready = dict(self._poller.poll(int(left * 1000 + 0.999)))
            # What the kernel said before it died comes first.
            channel = next(
                (c for c in self._sockets if self._sockets[c] in ready and c != "monitor"), None
            )
            if channel:
                frames = self._sockets[channel].recv_multipart()
                try:
                    return {**self._framing.unpack(frames)[1], "channel": channel}
                except BadMessage:
                    pass  # A late heartbeat, or not from our kernel.
            elif ready and self._event() not in _GOOD_NEWS:
                raise KernelDead(f"The kernel has died or restarted. {connection.HOW_TO_SHARE}")
            if not ready or (left == 0 and channel not in (None, "hb")):
                return None

    def follow_iopub(self, follow: bool) -> None:
        if follow:
            self._connect("iopub").subscribe(b"")
        elif "iopub" in self._sockets:
            self._poller.unregister(self._sockets["iopub"])
            self._sockets.pop("iopub").close()

    def confirm_key(self) -> bool:
        if not self._key_confirmed:
            from jk_cli.transport.diagnosis import find_owner

            owner = find_owner(self._info)
            if owner and any(
                owner.connection.get(field) != self._info[field]
                for field in ("key", "signature_scheme")
            ):
                raise WrongKey(
                    f"Wrong key: the kernel on these ports (process {owner.process.pid}) has "
                    f"another one, so this connection info is stale. {connection.HOW_TO_SHARE}"
                )
            self._key_confirmed = owner is not None
            self.pid = owner.process.pid if owner else None
        return self._key_confirmed

    def shows_life(self) -> bool:
        heartbeat = self._sockets["hb"]
        while heartbeat.poll(0):
            heartbeat.recv_multipart()
        self._ping()
        return bool(heartbeat.poll(int(ECHO_SECONDS * 1000)))

    def interrupt(self) -> bool:
        import signal

        if _is_interrupted_by_message(self._info):
            return False
        if sys.platform == "win32":
            from jk_cli.guest.run.windows import set_event
            from jk_cli.transport.diagnosis import find_interrupt_events

            return any(set_event(*event) for event in find_interrupt_events(self._info))
        if not self.confirm_key() or self.pid is None:
            return False
        os.kill(self.pid, signal.SIGINT)
        return True

    def close(self) -> None:
        if "monitor" in self._sockets:
            self._sockets["hb"].disable_monitor()
        while self._sockets:
            self._sockets.popitem()[1].close()
