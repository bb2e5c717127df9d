"""Serves jk inside an ipykernel, through message types of our own.

They bypass the kernel's execute machinery. So they take no prompt number, are not aborted
by the user's errors, and abort nothing themselves.
"""

from __future__ import annotations

import inspect
import threading
import time
from types import FrameType
from typing import Any, Dict

from ..service import Service
from ..session import Session
from .repairs import repair

Message = Dict[str, Any]

USERNAME = "jk"
PACKAGE = __name__.partition(".")[0]
REQUEST = f"{PACKAGE}_request"
_POLLOUT = 2


def _is_ours(message: Message | None) -> bool:
    return bool(message and message.get("header", {}).get("username") == USERNAME)


class KernelSession(Session):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.kernel = shell.kernel
        self._note_shell_status("busy", self.kernel.get_parent("shell"))
        self._follow_status()
        # Otherwise the user's threads would print to our request, where nobody looks.
        set_parent = shell.set_parent
        shell.set_parent = lambda parent: None if _is_ours(parent) else set_parent(parent)

    def _note_shell_status(self, status: str, parent: Message) -> None:
        if status != "busy" or not parent:
            if self.users_work and self.users_work[0] is not None:
                self.last_active = time.monotonic()
            self.users_work = None
        elif not _is_ours(parent) or parent["header"]["msg_type"] not in (
            REQUEST,
            "kernel_info_request",
            "execute_request",
        ):
            is_cell = parent["header"]["msg_type"] == "execute_request"
            self.users_work = (parent["content"].get("code") if is_cell else None, time.monotonic())

    def _follow_status(self) -> None:
        publish_status = self.kernel._publish_status

        def follow(status: str, channel: str, parent: Message | None = None) -> None:
            message = parent or self.kernel.get_parent(channel)
            if channel == "shell" and threading.current_thread() is self.main_thread:
                self._note_shell_status(status, message)
            # Our "idle" on control would show the user's running cell as finished.
            if channel != "control" or not _is_ours(message):
                publish_status(status, channel, parent)

        self.kernel._publish_status = follow

    async def run_cell(self, code: str, silent: bool, store_history: bool) -> dict[str, Any]:
        reply = self.kernel.do_execute(code, silent, store_history, {}, False)
        return dict(await reply if inspect.isawaitable(reply) else reply)

    def broadcast(self, msg_type: str, content: dict[str, Any]) -> None:
        on_control = self.current_run is None or msg_type == "jk_activity"
        parent = None if on_control else self.kernel.get_parent("shell")
        self.kernel.session.send(self.kernel.iopub_socket, msg_type, content, parent=parent)

    def interrupt(self) -> None:
        super().interrupt()
        # During a top-level `await`, the signal is noticed only once the event loop wakes.
        self.kernel.io_loop.add_callback(lambda: None)

    def paused_frame(self) -> FrameType | None:
        if not getattr(getattr(self.kernel, "debugger", None), "stopped_threads", None):
            return super().paused_frame()
        # The debugger of JupyterLab and VS Code waits in frames of its own, inside the user's.
        own = [frame for frame in self._frames() if "pydev" in frame.f_code.co_filename]
        return own[-1].f_back if own else None


_service: Service | None = None


def install() -> None:
    global _service
    if _service:
        return
    from IPython.core.getipython import get_ipython

    session = KernelSession(get_ipython())
    service = _service = Service(session)
    kernel = session.kernel

    def send(stream: Any, ident: Any, parent: Message, content: dict[str, Any]) -> None:
        reply_type = parent["header"]["msg_type"].replace("_request", "_reply")
        kernel.session.send(stream, reply_type, {"status": "ok", **content}, parent, ident=ident)
        if hasattr(stream, "flush"):
            stream.flush(_POLLOUT)

    async def on_shell(stream: Any, ident: Any, parent: Message) -> None:
        await service.on_shell(parent["content"], lambda reply: send(stream, ident, parent, reply))

    def on_control(stream: Any, ident: Any, parent: Message) -> None:
        send(stream, ident, parent, service.on_control(parent["content"]))

    def answer_hello(handlers: dict[str, Any]) -> None:
        # Every kernel answers this request, so it is a safe way to ask whether we are here.
        kernel_info = handlers["kernel_info_request"]

        def hello(stream: Any, ident: Any, parent: Message) -> Any:
            if parent["content"].get("jk") != PACKAGE:
                return kernel_info(stream, ident, parent)
            return send(stream, ident, parent, {"jk": service.hello()})

        handlers["kernel_info_request"] = hello

    kernel.shell_handlers[REQUEST] = on_shell
    kernel.control_handlers[REQUEST] = on_control
    answer_hello(kernel.shell_handlers)
    answer_hello(kernel.control_handlers)
    repair(kernel)
