"""Terminal IPython has no kernel, so this gives it sockets and a connection file."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress
from functools import partial
from typing import Any

import zmq

from jk_cli import storage
from jk_cli.client import guest_source
from jk_cli.transport import wire

_CHANNELS = ("shell", "control", "hb", "stdin", "iopub")
_INFO = {"implementation": "ipython", "language_info": {"name": "python"}}
_ONLY_JK = {
    "status": "error",
    "ename": "UsageError",
    "evalue": "only the version of jk that shared this terminal can use it",
    "traceback": [],
}


class TerminalServer:
    def __init__(self, terminal: Any) -> None:
        self._terminal = terminal
        self._id, key = wire.new_id(), os.urandom(32).hex()
        self._framing = wire.Framing(key, "hmac-sha256")
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._sockets = {
            name: self._context.socket(zmq.PUB if name == "iopub" else zmq.ROUTER)
            for name in _CHANNELS
        }
        info: dict[str, Any] = {"ip": "127.0.0.1", "transport": "tcp", "key": key}
        for name, socket in self._sockets.items():
            info[f"{name}_port"] = socket.bind_to_random_port("tcp://127.0.0.1")
        self.connection_file = storage.path("terminals", f"kernel-{self._id}.json")
        storage.write_json(self.connection_file, {**info, "signature_scheme": "hmac-sha256"})
        # A socket belongs to one thread, so replies reach the serving thread through this.
        self._sockets["replies"] = self._context.socket(zmq.PULL)
        self._sockets["replies"].bind("inproc://replies")
        threading.Thread(target=self._echo, args=[self._sockets.pop("hb")], daemon=True).start()
        threading.Thread(target=self._serve, name="jk terminal", daemon=True).start()
        atexit.register(self.stop)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        storage.remove(self.connection_file)
        self._terminal.waiting.clear()
        self._context.term()

    @staticmethod
    def _echo(socket: zmq.Socket[bytes]) -> None:
        with socket, suppress(zmq.ContextTerminated):
            zmq.proxy(socket, socket)  # Runs without the GIL, like a kernel's heartbeat.

    def _serve(self) -> None:
        poller = zmq.Poller()
        channels = {self._sockets[name]: name for name in ("shell", "control", "replies")}
        for socket in channels:
            poller.register(socket, zmq.POLLIN)
        with suppress(zmq.ContextTerminated):
            while True:
                for socket, _ in poller.poll(20 if self._terminal.waiting else None):
                    frames = socket.recv_multipart()
                    if channels[socket] == "replies":
                        self._sockets[frames[0].decode()].send_multipart(frames[1:])
                    else:
                        self._receive(channels[socket], frames)
                self._terminal.wake()
        for socket in self._sockets.values():
            socket.close()

    def _reply(self, channel: str, route: list[bytes], to: wire.Message, content: Any) -> None:
        kind = to["header"]["msg_type"].replace("_request", "_reply")
        message = wire.new_message(kind, {"status": "ok", **content}, self._id, parent=to)
        with suppress(zmq.ZMQError), self._context.socket(zmq.PUSH) as courier:  # Unless stopped.
            courier.linger = 1000
            courier.connect("inproc://replies")
            courier.send_multipart([channel.encode(), *route, *self._framing.pack(message)])

    def _receive(self, channel: str, frames: list[bytes]) -> None:
        try:
            route, message = self._framing.unpack(frames)
        except wire.BadMessage:
            return
        kind, content = message["header"]["msg_type"], message["content"]
        reply, service = partial(self._reply, channel, route, message), self._terminal.service
        if kind == f"{guest_source.package()}_request":
            if channel == "shell":
                self._terminal.enqueue(content, reply)
            else:
                reply(service.on_control(content))
        elif kind == "kernel_info_request":

            def answer() -> None:
                reply(service.hello(content) or _INFO)

            if channel == "shell":
                self._terminal.waiting.append((False, answer))
            else:
                answer()
        else:
            asked = content.get("user_expressions", {})  # By another version of jk, if "jk".
            reply({"user_expressions": {"jk": _ONLY_JK}} if "jk" in asked else _ONLY_JK)
