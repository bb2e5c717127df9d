"""What a trial cannot use, judged from the objects that the code reaches before it runs."""

from __future__ import annotations

import io
import os
import stat
import sys
import threading
from concurrent.futures.thread import _worker
from typing import Any, Callable

from ..inspect.static import module_of, mro, namespace_of
from ..reach import Reach, is_own_class, lineage
from ..run.owners import is_a_service
from ..run.recorder import Refusal
from .guards import WAY_FORWARD
from .isolation import writable_maps


def _always(value: Any) -> bool:
    return True


def _is_running(thread: Any) -> bool:
    is_a_pools = vars(thread).get("_target") is _worker  # A fork gives the pool new ones.
    return (
        thread in threading.enumerate() and thread is not threading.main_thread() and not is_a_pools
    )


def _users_threads() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if not is_a_service(thread)]


_PROCESS = "a process of the session's"
_POOL = "a pool of the session's workers"
_PENDING = "work that the session has not finished"
_SIGNAL = "a queue or an event that it shares with a thread of the session's"
# Each is one half of something. The other half is not copied, and would act on the session.
_HALVES: list[tuple[str, str, Callable[[Any], object], str]] = [
    ("multiprocessing.managers", "BaseProxy", _always, "an object that lives in a manager"),
    ("multiprocessing.managers", "BaseManager", _always, _PROCESS),
    ("multiprocessing.pool", "Pool", _always, _POOL),
    ("concurrent.futures.process", "ProcessPoolExecutor", _always, _POOL),
    ("joblib.externals.loky.process_executor", "ProcessPoolExecutor", _always, _POOL),
    ("distributed.client", "Client", _always, _POOL),
    ("multiprocessing.process", "BaseProcess", lambda p: vars(p).get("_popen"), _PROCESS),
    ("subprocess", "Popen", lambda process: process.returncode is None, _PROCESS),
    ("multiprocessing.connection", "_ConnectionBase", lambda c: c._handle, "an open pipe"),
    ("threading", "Thread", _is_running, "a running thread"),
    ("threading", "Condition", lambda condition: condition._waiters, _SIGNAL),
    ("concurrent.futures._base", "Future", lambda f: f._state in ("PENDING", "RUNNING"), _PENDING),
    ("_asyncio", "Future", lambda future: future._state == "PENDING", _PENDING),
    ("shelve", "Shelf", lambda shelf: type(shelf.dict).__name__ != "_ClosedDict", "an open shelf"),
]
# A fork has none of their threads. Each comes with how it names them, if it does.
_NATIVE_POOLS = {
    "polars": "polars",
    "torch": "cuda",
    "cupy": "cuda",
    **dict.fromkeys(["altair", "duckdb", "_duckdb", "jax", "jaxlib", "tensorflow"], ""),
}
_MAKE_WORKERS = {"Parallel", "Pool", "Process", "ProcessPoolExecutor"}
_WRAP_A_FILE = ("tempfile", "codecs", "fileinput", "ipykernel", "spyder_kernels", "mmap")


def refusal(reason: str) -> Refusal:
    return Refusal(f"{reason}. Nothing was run. {WAY_FORWARD}")


def check(reach: Reach) -> None:
    """Refuse what neither a fork nor a copy can stand in for."""
    groups = [(lineage(cls), group) for cls, group in reach.groups()]
    halves = list(_HALVES)
    if reach.words & {"wait", "get", "join"} and any(map(_is_running, _users_threads())):
        halves += [("threading", "Event", _always, _SIGNAL), ("queue", "Queue", _always, _SIGNAL)]
    for module, name, is_live, what in halves:
        for bases, group in groups:
            for value in group if (module, name) in bases else ():
                if is_live(value):
                    raise refusal(f"`try` cannot use `{reach.variable_of(value)}`: it holds {what}")
    if reach.words & _MAKE_WORKERS:  # They would open it by name, and not see the trial's copy.
        blocks = reach.instances("multiprocessing.shared_memory", "SharedMemory")
        for shared in map(reach.variable_of, [*blocks, *writable_maps(reach)]):
            raise refusal(f"`try` cannot share `{shared}` with workers: they could write to it")
    clients = getattr(sys.modules.get("distributed.client"), "_global_clients", None)
    if clients and "dask" in reach.packages():
        found = (reach.variable_of(g[0]) for bases, g in groups if bases[0][0].startswith("dask"))
        raise refusal(f"`try` cannot use `{next(found, 'dask')}`: it computes on {_POOL}")


def native_threads() -> list[str]:
    """The names of the threads that C libraries have started, except for ZeroMQ's."""
    pythons, names = {str(thread.native_id) for thread in threading.enumerate()}, []
    for task in set(os.listdir("/proc/self/task")) - pythons:
        try:
            with open(f"/proc/self/task/{task}/comm", errors="replace") as file:
                names.append(file.read())
        except OSError:  # It has just ended.
            pass
    return [name for name in names if not name.startswith("ZMQ")]


def can_fork(reach: Reach) -> bool:
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
        return False
    packages = reach.packages()
    prefixes = tuple(_NATIVE_POOLS[package] for package in packages & _NATIVE_POOLS.keys())
    if prefixes and any(name.startswith(prefixes) for name in native_threads()):
        return False
    if "numba" in packages and getattr(
        sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False
    ):
        return False
    return not any(_has_a_connection(cls, group) for cls, group in reach.groups())


def _has_a_connection(cls: type, group: list[Any]) -> bool:
    """A fork's sockets and pipes are cut. A copy of their owner may make new ones."""
    if issubclass(cls, io.FileIO):
        return any(not file.closed and _is_cut(io.FileIO.fileno(file)) for file in group)
    if ("_socket", "socket") in lineage(cls):
        return any(sys.modules["_socket"].socket.fileno(socket) >= 0 for socket in group)
    bases = mro(cls)
    if io.IOBase.__base__ in bases or module_of(cls).startswith(_WRAP_A_FILE):
        return False
    if not any(callable(namespace_of(base).get("fileno")) for base in bases):
        return False
    return is_own_class(cls) or any(_is_cut(descriptor_of(handle)) for handle in group)


def descriptor_of(handle: Any) -> int:
    """For a library's object with a `fileno`. It is -1 if nothing is open."""
    try:
        return int(handle.fileno())
    except Exception:
        return -1


def _is_cut(descriptor: int) -> bool:
    try:
        return descriptor > 2 and not stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:
        return False
