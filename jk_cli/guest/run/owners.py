"""Tells the agent's code from the user's, whose threads and tasks go on beside it.

When in doubt it is the user's: they never lose output, and the agent is told what it may miss.
"""

from __future__ import annotations

import concurrent.futures.thread as thread_pools
import contextvars
import mmap
import os
import sys
import threading
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, Callable
from weakref import WeakSet

from ..hooks import hook
from .recorder import Recorder

MAY_BE_MISSING = (
    "Some output may be missing here. What is printed by a thread, pool or log queue that was "
    "there before this run goes to the user's console."
)
# Methods that hand work to threads or processes which we cannot follow.
_HANDOVERS = (
    ("multiprocessing.pool", "Pool", "_check_running"),
    ("concurrent.futures.process", "ProcessPoolExecutor", "submit"),
    ("joblib.externals.loky.process_executor", "ProcessPoolExecutor", "submit"),
    ("distributed.client", "Client", "_graph_to_futures"),
    ("logging.handlers", "QueueHandler", "enqueue"),
)
_SERVICES = (
    *("ipykernel", "IPython", "spyder_kernels", "debugpy", "_pydev", "pydevd", "tqdm"),
    "zmq.utils.garbage",  # It starts with the first large message.
)

_current: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("jk_run", default=None)
_open: list[Owner] = []


def is_a_service(thread: threading.Thread) -> bool:
    """Whether it belongs to the kernel or to jk, and so runs nobody's code."""
    origin = getattr(vars(thread).get("_target"), "__module__", None) or type(thread).__module__
    return origin.startswith((*_SERVICES, "_jk_", "jk_cli")) or thread.name == "IOPub"


def user_has_threads() -> bool:
    others = set(threading.enumerate()) - {threading.current_thread()}
    return not all(map(is_a_service, others))


@lru_cache(maxsize=None)
def _follow_forks() -> None:
    def before_fork() -> None:
        for owner in _open:
            owner.share_with_fork()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before_fork)


class Owner:
    """Knows, until `undo` closes, which threads, tasks and forks work for one run."""

    def __init__(self, undo: ExitStack, run: Recorder) -> None:
        self._run = run
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._new_pools: set[int] = set()
        self._is_open: bytearray | mmap.mmap = bytearray([1])
        _follow_forks()
        _open.append(self)
        undo.callback(self._close, _current.set(self))
        hook(undo, threading.Thread, "start", self._start_thread)
        hook(undo, thread_pools.ThreadPoolExecutor, "submit", self._submit)
        for module, name, method in _HANDOVERS:
            cls = getattr(sys.modules.get(module), name, None)
            if hasattr(cls, method):
                hook(undo, cls, "__init__", self._make_pool)
                hook(undo, cls, method, self._hand_over)

    def _close(self, token: contextvars.Token[Owner | None]) -> None:
        self._is_open[0] = 0
        _open.remove(self)
        _current.reset(token)

    def share_with_fork(self) -> None:
        """A worker that outlives the run must learn of its end, and print to the user again."""
        if isinstance(self._is_open, bytearray):
            self._is_open = mmap.mmap(-1, 1)
            self._is_open[0] = 1
        self._run.share_with_fork()

    def is_agents(self) -> bool:
        is_ours = _current.get() is self or threading.current_thread() in self._threads
        return is_ours and bool(self._is_open[0])

    def note_users_output(self) -> None:
        thread = threading.current_thread()
        if thread is not threading.main_thread() and not is_a_service(thread):
            self._run.warn(MAY_BE_MISSING)

    def _start_thread(self, start: Callable[..., Any], thread: Any, *args: Any, **kw: Any) -> Any:
        # A pool's worker takes anyone's tasks, so there each task has its owner.
        if self.is_agents() and vars(thread).get("_target") is not thread_pools._worker:
            self._threads.add(thread)
        return start(thread, *args, **kw)

    def _submit(
        self, submit: Callable[..., Any], pool: Any, task: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        def as_agent(*args: Any, **kwargs: Any) -> Any:
            token = _current.set(self)
            try:
                return task(*args, **kwargs)
            finally:
                _current.reset(token)

        return submit(pool, as_agent if self.is_agents() else task, *args, **kwargs)

    def _make_pool(self, make: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._new_pools.add(id(pool))
        return make(pool, *args, **kwargs)

    def _hand_over(self, send: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.is_agents() and id(pool) not in self._new_pools:
            self._run.warn(MAY_BE_MISSING)
        return send(pool, *args, **kwargs)
