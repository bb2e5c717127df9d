"""Serves jk inside an ipykernel, through message types of our own.

They bypass the kernel's execute machinery. So they take no prompt number, are not aborted
by the user's errors, and abort nothing themselves.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from types import CoroutineType, FrameType
from typing import Any, Callable, Dict, Mapping

from ..console import stacks
from ..console.cells import Output
from ..hooks import hook, swap
from ..operations import SESSION_MARK
from ..protocol import Ended, Reply, Started
from ..run import stale
from ..run.recorder import as_json
from ..service import PACKAGE, Service
from ..session import Session
from .repairs import repair

Message = Dict[str, Any]

REQUEST = f"{PACKAGE}_request"
_POLLOUT = 2
_OUTPUT = ("stream", "display_data", "update_display_data", "execute_result", "clear_output")
_FOLLOWED_CELLS = 100


def _is_ours(message: Message | None) -> bool:
    return bool(message and str(message["header"].get("session")).startswith(SESSION_MARK))


def _packed(content: Mapping[str, object]) -> bytes:
    """As ASCII. The kernel's own packer fails on a lone surrogate."""
    return as_json(content).encode()


class KernelSession(Session):
    def __init__(self, shell: Any, undo: ExitStack) -> None:
        super().__init__(shell, undo)
        self.kernel = shell.kernel
        # The first release's guest ends an idle named kernel, and cannot tell our work for work.
        self._earlier_guests = [
            module._service.session
            for name, module in sys.modules.copy().items()
            if name.startswith("_jk_") and name.endswith(".ipykernel_host") and module._service
        ]
        self._note_shell_status("busy", self.kernel.get_parent("shell"))
        hook(undo, self.kernel, "_publish_status", self._follow_status)
        hook(undo, shell, "set_parent", self._set_parent)
        # By the id of each cell's request. Prints pass here in batches, so a flood costs little.
        self._outputs: dict[str, Output] = {}
        hook(undo, self.kernel.session, "send", self._copy_output)
        if getattr(self.kernel, "iopub_thread", None):
            hook(undo, self.kernel.iopub_thread, "send_multipart", self._copy_workers_output)

    def follow_output(self, output: Output) -> None:
        self._outputs[self.kernel.get_parent("shell")["header"]["msg_id"]] = output
        if len(self._outputs) > _FOLLOWED_CELLS:
            del self._outputs[next(iter(self._outputs))]

    def _copy_workers_output(
        self, send: Callable[..., Any], parts: list[Any], *args: Any, **kwargs: Any
    ) -> Any:
        """A forked worker's messages come through a pipe, ready to be sent."""
        sent = send(parts, *args, **kwargs)
        if sys._getframe(2).f_code.co_name == "_handle_pipe_msg":
            header, parent, _, content = map(json.loads, parts[parts.index(b"<IDS|MSG>") + 2 :][:4])
            output = self._outputs.get(parent.get("msg_id"))
            if output and header["msg_type"] in _OUTPUT:
                output.take(header["msg_type"], content)
        return sent

    def _copy_output(
        self, send: Callable[..., Any], stream: Any, message: Any, *args: Any, **kwargs: Any
    ) -> Any:
        sent = send(stream, message, *args, **kwargs)
        if sent and sent["header"]["msg_type"] in _OUTPUT:
            output = self._outputs.get(sent["parent_header"].get("msg_id"))
            if output:
                output.take(sent["header"]["msg_type"], sent["content"])
        return sent

    def note_activity(self) -> None:
        for session in (self, *self._earlier_guests):
            session.last_active = time.monotonic()

    def _note_shell_status(self, status: str, parent: Message) -> None:
        if status != "busy" or not parent:
            if self.users_work and self.users_work[0] is not None:
                self.note_activity()
            self.users_work = None
            return
        kind = parent["header"]["msg_type"]
        if kind.startswith("_jk_") and kind != REQUEST:
            self.users_work = ("another version of jk", time.monotonic())
        elif not _is_ours(parent):
            code = parent["content"].get("code") if kind == "execute_request" else None
            self.users_work = (code, time.monotonic())

    def _follow_status(
        self, publish: Callable[..., Any], status: str, channel: str, *args: Any, **kwargs: Any
    ) -> Any:
        parent = (args[0] if args else kwargs.get("parent")) or self.kernel.get_parent(channel)
        if channel == "shell" and threading.current_thread() is self.main_thread:
            self._note_shell_status(status, parent)
        if channel == "control" and _is_ours(parent):
            return None  # Our "idle" would show the user's running cell as finished.
        return publish(status, channel, *args, **kwargs)

    def _set_parent(
        self, set_parent: Callable[..., Any], parent: Message, *args: Any, **kwargs: Any
    ) -> Any:
        # Otherwise the user's threads would print to our request, where nobody looks.
        return None if _is_ours(parent) else set_parent(parent, *args, **kwargs)

    async def run_cell(
        self, code: str, silent: bool, store_history: bool
    ) -> tuple[str, str] | None:
        pending = self.kernel.do_execute(code, silent, store_history, {}, False)
        reply = await pending if inspect.isawaitable(pending) else pending
        return None if reply["status"] == "ok" else (reply["ename"], reply["evalue"])

    def _publish(
        self, msg_type: str, content: Mapping[str, object], parent: Message | None
    ) -> None:
        self.kernel.session.send(
            self.kernel.iopub_socket, msg_type, _packed(content), parent=parent
        )

    def show(self, msg_type: str, content: Mapping[str, object]) -> None:
        self._publish(msg_type, content, self.kernel.get_parent("shell"))

    def tell_window(self, msg_type: str, content: Mapping[str, object]) -> None:
        self._publish(msg_type, content, None)

    def announce_start(self, activity: Started) -> None:
        self._publish("jk_activity", activity, None)

    def announce_end(self, activity: Ended) -> None:
        self._publish("jk_activity", activity, None)

    def interrupt(self) -> None:
        super().interrupt()
        # During a top-level `await`, the signal is noticed only once the event loop wakes.
        self.kernel.io_loop.add_callback(lambda: None)

    def awaiting_frames(self) -> list[FrameType]:
        for task in asyncio.all_tasks(self.kernel.io_loop.asyncio_loop):
            frames: list[FrameType] = []
            coroutine: Any = task.get_coro()
            while type(coroutine) is CoroutineType and coroutine.cr_frame:
                frames.append(coroutine.cr_frame)
                coroutine = coroutine.cr_await
            if any(frame.f_code.co_name == "run_code" for frame in frames):
                return frames[::-1]
        return []

    def wake_debugger(self) -> None:
        if hasattr(self.kernel, "interrupt_eventloop"):  # Spyder's waits in the GUI's loop.
            self.kernel.interrupt_eventloop()

    def paused(self) -> stacks.Paused | None:
        if not getattr(getattr(self.kernel, "debugger", None), "stopped_threads", None):
            return super().paused()
        # The debugger of JupyterLab and VS Code waits in frames of its own, inside the user's.
        own = [frame for frame in stacks.main_frames() if "pydev" in frame.f_code.co_filename]
        steps = stacks.running_steps(list(stacks.outwards_from(own[-1].f_back))) if own else []
        return stacks.Paused(steps[-1].frame, steps) if steps else None


# Closing it takes the guest out of the kernel again.
installed: ExitStack | None = None
session: Session | None = None


def install(shell: Any) -> None:
    global installed, session
    if installed:
        return
    kernel = shell.kernel

    def send(stream: Any, ident: Any, parent: Message, reply: Reply) -> None:
        reply_type = parent["header"]["msg_type"].replace("_request", "_reply")
        content = _packed({"status": "ok", **reply})
        kernel.session.send(stream, reply_type, content, parent, ident=ident)
        if hasattr(stream, "flush"):
            stream.flush(_POLLOUT)

    async def on_shell(stream: Any, ident: Any, parent: Message, *_: Any, **__: Any) -> None:
        await service.on_shell(parent["content"], partial(send, stream, ident, parent))

    def on_control(stream: Any, ident: Any, parent: Message, *_: Any, **__: Any) -> None:
        send(stream, ident, parent, service.on_control(parent["content"]))

    def on_kernel_info(
        answer: Callable[..., Any], stream: Any, ident: Any, parent: Message, *args: Any, **kw: Any
    ) -> Any:
        hello = service.hello(parent["content"])
        if hello is None:
            return answer(stream, ident, parent, *args, **kw)
        return send(stream, ident, parent, hello)

    with ExitStack() as undo:
        service = Service(KernelSession(shell, undo))
        repair(undo, kernel)
        stale.watch(undo, service.session)
        swap(undo, kernel.shell_handlers, REQUEST, on_shell)
        swap(undo, kernel.control_handlers, REQUEST, on_control)
        for handlers in (kernel.shell_handlers, kernel.control_handlers):
            hook(undo, handlers, "kernel_info_request", on_kernel_info)
        installed, session = undo.pop_all(), service.session
