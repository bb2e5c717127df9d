"""The trial as a fork of the kernel, which has everything but its threads."""

from __future__ import annotations

import _thread
import ctypes
import gc
import os
import queue
import signal
import sys
import threading
import time
import warnings
from concurrent.futures.thread import _worker
from contextlib import suppress
from itertools import chain, compress, starmap
from typing import Any, Iterator, NoReturn

from ..inspect.figures import figure_managers
from ..reach import Reach
from ..run.own_modules import autoreload
from ..run.owners import user_has_threads
from ..run.processes import kill_tree
from ..run.recorder import Recorder
from . import child, isolation, link, logs, obstacles, plots
from .settings import SETTINGS

_FUTEX = {"x86_64": "202", "aarch64": "98", "ppc64le": "221"}
_FUTEX_PRIVATE = 128
_STUCK_SECONDS = 0.5
_OMP_PAUSE_SOFT = 1


class Fork:
    def __init__(self, shell: Any, code: str, reach: Reach, reloads: bool) -> None:
        (in_read, in_write), (out_read, out_write), (err_read, err_write) = (
            os.pipe() for _ in range(3)
        )
        heritage, kernel_pid, collects = _Heritage(), os.getpid(), gc.isenabled()
        gc.disable()  # Until the child has made sure that it finalises nothing of ours.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self.pid = os.fork()
            if self.pid == 0:
                try:
                    heritage.keep_for_ever(collects)
                    os.setsid()
                    for target, descriptor in enumerate((in_read, out_write, err_write)):
                        os.dup2(descriptor, target)
                    _run(shell, code, reach, heritage, kernel_pid, reloads)
                except BaseException as error:
                    os.write(2, f"The fork could not be prepared: {error!r}\n".encode())
                finally:
                    os._exit(1)
        finally:
            if collects:
                gc.enable()
            for descriptor in (in_read, out_write, err_write):
                os.close(descriptor)
            self.stdin = os.fdopen(in_write, "wb")
            self.stdout, self.stderr = os.fdopen(out_read, "rb"), os.fdopen(err_read, "rb")
        self._left_threads_behind = user_has_threads() or bool(obstacles.native_threads())
        self._waits: tuple[list[str], float] = ([], 0)

    def end(self) -> int:
        os.kill(self.pid, signal.SIGKILL)  # It may not have made its own process group yet.
        kill_tree(self.pid)
        status = os.waitpid(self.pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def is_stuck(self) -> bool:
        """Whether each of its threads waits, with no time limit, for one of the others."""
        waits = self._endless_waits() if self._left_threads_behind else []
        if not waits or waits != self._waits[0]:
            self._waits = waits, time.monotonic()
        return time.monotonic() - self._waits[1] > _STUCK_SECONDS

    def _endless_waits(self) -> list[str]:
        waits = []
        try:
            for task in os.listdir(f"/proc/{self.pid}/task"):
                with open(f"/proc/{self.pid}/task/{task}/syscall") as file:
                    call = file.read().split()
                if call[0] != _FUTEX.get(os.uname().machine):
                    return []
                if not int(call[2], 16) & _FUTEX_PRIVATE or int(call[4], 16):
                    return []
                with open(f"/proc/{self.pid}/task/{task}/status") as file:
                    waits += [line for line in file if "ctxt_switches" in line]
        except (OSError, IndexError):
            return []
        return waits


class _Heritage:
    """What the child must know or hold, and could not find after the fork."""

    def __init__(self) -> None:
        reseeded = {"random", "numba"} & sys.modules.keys()  # By every fork.
        self.random_states = {name: SETTINGS[name][0](sys.modules[name]) for name in reseeded}
        self.in_a_loop = child.runs_in_a_loop()
        threads = [vars(thread) for thread in threading.enumerate()]
        self.pools = [t["_args"][0]() for t in threads if t.get("_target") is _worker]
        self.busy_openmp = [library for library in _gnu_openmp() if not _rest(library)]
        # Python clears the other threads' variables before the child can run a line.
        self._held: list[object] = [threads]
        if user_has_threads():
            frames = sys._current_frames()
            del frames[threading.get_ident()]
            self._held += [frames, _thread_locals()]

    def keep_for_ever(self, collects: bool) -> None:
        """An object that is never freed closes no file, and deletes no folder."""
        gc.unfreeze()
        self._held.append(gc.get_objects())
        gc.freeze()
        if collects:
            gc.enable()


def _thread_locals() -> list[object]:
    # In one call to C. A thread that ran while we held its half-built tuple would fail.
    objects: Any = []
    fill = map(objects.extend, starmap(gc.get_objects, [()]))
    pick = compress(objects, map(_thread._local.__subclasscheck__, map(type, objects)))
    found = list(chain(filter(None, fill), pick, filter(None, starmap(objects.clear, [()]))))
    holders = [part for part in gc.get_referents(*found) if type(part) is dict]
    return gc.get_referents(*holders)


def _gnu_openmp() -> Iterator[Any]:
    """The other implementations of OpenMP look after forks themselves."""
    with open("/proc/self/maps", "rb") as maps:
        lines = [line for line in maps.read().splitlines() if b"/libgomp" in line]
    for path in {os.fsdecode(line.split(None, 5)[5]) for line in lines}:
        with suppress(OSError):
            yield ctypes.CDLL(path, os.RTLD_NOLOAD)


def _rest(openmp: Any) -> bool:
    """End its idle threads, as OpenMP provides for a fork. It starts new ones when needed."""
    pause = getattr(openmp, "omp_pause_resource_all", None)
    return pause is not None and pause(_OMP_PAUSE_SOFT) == 0


def _renew_pools(heritage: _Heritage) -> None:
    for openmp in heritage.busy_openmp:
        openmp.omp_set_num_threads(1)
    for pool in filter(None, heritage.pools):
        pool._threads, pool._work_queue = set(), queue.SimpleQueue()
        pool._idle_semaphore, pool._shutdown_lock = threading.Semaphore(0), threading.Lock()
    # Each of these starts a new process once it has forgotten the session's.
    for loky in ("loky", "joblib.externals.loky"):
        _forget(f"{loky}.reusable_executor", "", "_executor")
        _forget(f"{loky}.backend.resource_tracker", "_resource_tracker", "_fd", "_pid")
    _forget("multiprocessing.resource_tracker", "_resource_tracker", "_fd", "_pid")
    server = ("_forkserver_pid", "_forkserver_address", "_forkserver_alive_fd")
    _forget("multiprocessing.forkserver", "_forkserver", *server)


def _forget(module: str, owner: str, *attributes: str) -> None:
    if module in sys.modules:
        for attribute in attributes:
            setattr(getattr(sys.modules[module], owner, sys.modules[module]), attribute, None)


def _run(
    shell: Any, code: str, reach: Reach, heritage: _Heritage, kernel_pid: int, reloads: bool
) -> NoReturn:
    signal.set_wakeup_fd(-1)
    files = isolation.Files(reach)
    isolation.stop_sharing_memory(reach, files.readable)
    link.connect(kernel_pid)
    database = files.open_transaction()
    if database:
        reason = f"`try` cannot use `{database}`: it has a transaction that is not yet committed"
        link.refuse(str(obstacles.refusal(reason)))
    if hasattr(shell, "_namespace_stack"):  # Spyder's shell, in its debugger, shows the frame's.
        shell._namespace_stack = []
    if hasattr(shell, "kernel"):
        # The sockets are the parent's: a widget or a comm must not write to them.
        shell.kernel.session.send = lambda *args, **kwargs: None
    for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
        if getattr(stream, "_original_stdstream_copy", None):  # What its `fileno()` gives.
            vars(stream)["_original_stdstream_copy"] = descriptor
    for name, state in heritage.random_states.items():
        SETTINGS[name][1](sys.modules[name], state)
    _renew_pools(heritage)
    logs.hold_back()
    mapped = isolation.protect_mapped_files(reach)
    if not plots.is_off_screen():
        plots.draw_off_screen(
            {n: manager.canvas.figure for n, manager in figure_managers().items()}
        )

    def remarks(run: Recorder) -> list[str]:
        return [*files.remarks("\n".join(run.outcome.get("traceback", []))), *mapped, *logs.remarks]

    def prepare() -> None:
        if reloads:
            autoreload(shell)

    child.run_and_exit(shell, code, reach, heritage.in_a_loop, prepare, remarks)
