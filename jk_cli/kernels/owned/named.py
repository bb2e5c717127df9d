"""Named kernels, which outlive the command that made them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from jk_cli import settings
from jk_cli.client.client import Client
from jk_cli.client.deadline import Deadline
from jk_cli.client.result import Record
from jk_cli.errors import (
    ConnectionFileError,
    InvalidRequest,
    KernelDead,
    KernelNotFound,
    StorageError,
)
from jk_cli.kernels.owned import interpreters, registry
from jk_cli.kernels.owned.registry import Entry
from jk_cli.transport.base import Target, Transport
from jk_cli.transport.zeromq import FileTarget

if TYPE_CHECKING:
    from jk_cli.transport.web import Server

__all__ = ["NamedKernel", "destroy", "get_or_create", "list_named", "restart", "wipe"]

NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
PathName = str | os.PathLike[str]

_MAY_END = (
    "Windows ties it to the program that ran jk, so it may end with that. To keep it, create it "
    "from a terminal."
)


def _checked(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        raise InvalidRequest(
            f"{str(name)[:80]!r} cannot be a kernel's name. Use up to 64 letters, digits, "
            "underscores, dots and hyphens, and do not start with a dot or a hyphen."
        )
    return name


@contextmanager
def _locked(name: str) -> Iterator[Entry | None]:
    try:
        with registry.lock(_checked(name)):
            yield registry.entries().get(name)
    except OSError as error:
        raise StorageError(
            f"Cannot write {error.filename or registry.path()}: {error.strerror}. "
            "In an agent's sandbox, ask the user to approve running this command outside the "
            "sandbox. Otherwise check JK_RUNTIME_DIR and JK_REGISTRY_PATH."
        ) from None


def missing(name: str) -> KernelNotFound:
    return KernelNotFound(
        f"No kernel is named {name}. See `jk list`, or `jk create --name {name}`."
    )


def _loss(entry: Entry, condition: str) -> str:
    if condition == "expired":
        return f"Kernel {entry['name']} expired after {entry['idle_timeout']:g} s without work"
    return f"Kernel {entry['name']} has died"


class _Place(Protocol):
    """Where a kernel runs: `lifecycle` for this machine, or an `OnServer`."""

    def condition(self, entry: Entry) -> str: ...
    def check(self, like: Entry) -> None: ...
    def start(self, like: Entry, deadline: Deadline) -> Entry: ...
    def make_ready(self, entry: Entry, deadline: Deadline) -> Entry: ...
    def destroy(self, entry: Entry) -> None: ...


def _server_of(entry: Entry | None, url: str | None) -> Server | None:
    """For an existing kernel, `url` can only bring the token."""
    home = entry.get("server") if entry else None
    if url is None and home is None:
        return None
    from jk_cli.transport.web import Server, locate

    server = Server(str(home)) if url is None else locate(url)[0]
    if entry and server.url != home:
        raise InvalidRequest(
            f"Kernel {entry['name']} is on {home or 'this machine'}, not on {server.url}. Leave "
            "out --server, or choose another name."
        )
    return server


def _place_of(entry: Entry | None, url: str | None) -> _Place:
    from jk_cli.kernels.owned import lifecycle

    server = _server_of(entry, url)
    if server is None:
        return lifecycle
    from jk_cli.kernels.owned.on_server import OnServer

    return OnServer(server)


def _target_of(entry: Entry, url: str | None = None) -> Target:
    server = _server_of(entry, url)
    if server is None:
        return FileTarget(registry.connection_file(entry["folder"]))
    from jk_cli.transport.server import ServerTarget

    return ServerTarget(server, entry["kernel_id"], entry["instance"])


def _options(kernel: str | None, python: PathName | None, cwd: PathName | None) -> Entry:
    """What the caller has asked for, as a record has it."""
    options: Entry = {} if kernel is None else {"spec": kernel}
    if python is not None:
        if kernel is not None:
            raise InvalidRequest("--python and --kernel each say what to run. Give only one.")
        options.update(spec="python3", python=interpreters.find(os.fspath(python)))
    if cwd is not None:
        options["cwd"] = os.path.abspath(os.path.expanduser(cwd))
    return options


def _check_fits(entry: Entry, options: Entry) -> None:
    for key, phrase in (("spec", "is of type"), ("python", "runs in"), ("cwd", "started in")):
        if key in options and options[key] != entry.get(key):
            fact = f"{phrase} {entry[key]}" if entry.get(key) else f"was created without --{key}"
            raise InvalidRequest(
                f"Kernel {entry['name']} exists, and {fact}. Choose another name, or run "
                f"`jk destroy --name {entry['name']}` first."
            )


def _ensure(
    name: str, options: Entry, server: str | None, timeout: float | None = None
) -> tuple[Entry, str | None]:
    """The running kernel, and a note if it had to be created."""
    from jk_cli.kernels.owned.lifecycle import settings_for
    from jk_cli.kernels.owned.processes import start_deadline

    deadline = start_deadline(timeout)
    with _locked(name) as entry:
        place = _place_of(entry, server)
        if entry is None:
            like, note = settings_for(name), f"Created kernel {name}, which did not exist."
        elif (condition := place.condition(entry)) != "running":
            like = {**entry, "python": None} if "spec" in options else entry
            note = f"{_loss(entry, condition)}. Created a new one, so its variables are gone."
        else:
            _check_fits(entry, options)
            return entry if entry["ready"] else place.make_ready(entry, deadline), None
        return _replace(place, entry, {**like, **options}, note, deadline)


def _replace(
    place: _Place, old: Entry | None, like: Entry, note: str, deadline: Deadline
) -> tuple[Entry, str]:
    place.check(like)  # First, so that a kernel that cannot be started does not cost the old one.
    if old:
        place.destroy(old)
    entry = place.start(like, deadline)
    return entry, f"{note} {_MAY_END}" if entry.get("in_a_job") else note


class NamedTarget(Target):
    owned = True

    def __init__(self, name: str, create: bool, server: str | None = None) -> None:
        self.name, self.create, self._server = _checked(name), create, server
        self.identity = registry.identity(name)
        self.arguments = ["--name", name]

    def open(self, seconds: float, may_be_starting: bool) -> Transport:
        entry = registry.find(self.name)
        if entry and entry["ready"]:
            try:
                return _target_of(entry, self._server).open(seconds, False)
            except (KernelDead, ConnectionFileError):
                if not self.create:
                    condition = _place_of(entry, self._server).condition(entry)
                    raise KernelDead(
                        f"{_loss(entry, condition)}, and its variables are gone. "
                        f"`jk restart --name {self.name}` starts it afresh."
                    ) from None
        if entry is None and not self.create:
            raise missing(self.name)
        entry, note = _ensure(self.name, {}, self._server)
        self.notes = (note,) if note else ()
        return _target_of(entry, self._server).open(max(seconds, 1), False)


def target_for(name: str, *, create: bool, server: str | None = None) -> Target:
    return NamedTarget(name, create, server)


def _file_of(entry: Entry) -> str | None:
    return None if entry.get("server") else registry.connection_file(entry["folder"])


class NamedKernel:
    """Pass it to `execute` and the other functions. `note` says why it was `created`."""

    def __init__(self, entry: Entry, note: str | None, server: str | None = None) -> None:
        self.name: str = entry["name"]
        self.spec: str = entry["spec"]
        self.python: str | None = entry.get("python")
        self.cwd: str | None = entry.get("cwd")
        self.pid: int | None = entry["pid"]
        self.created_at: str = entry["created_at"]
        self.connection_file = _file_of(entry)
        self.server: str | None = entry.get("server")
        self.created, self.note = note is not None, note
        self.client = Client(NamedTarget(self.name, create=False, server=server))

    @property
    def report(self) -> str:
        return self.note or f"Kernel {self.name} is running."

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "client"}

    def __repr__(self) -> str:
        return f"<NamedKernel {self.name}, {self.spec}, {self.server or f'pid {self.pid}'}>"


def get_or_create(
    name: str,
    *,
    kernel: str | None = None,
    python: PathName | None = None,
    cwd: PathName | None = None,
    server: str | None = None,
    timeout: float | None = None,
) -> NamedKernel:
    """The kernel with this name, started here or on `server` if it is missing, expired or dead.

    `kernel` is a kernelspec. In its place, `python` is an interpreter or an environment's folder.
    """
    return NamedKernel(*_ensure(name, _options(kernel, python, cwd), server, timeout), server)


def restart(name: str, *, server: str | None = None, timeout: float | None = None) -> NamedKernel:
    from jk_cli.kernels.owned.processes import start_deadline

    deadline = start_deadline(timeout)
    with _locked(name) as entry:
        if entry is None:
            raise missing(name)
        like = {**entry, "startup_code": settings.text("JK_STARTUP_CODE", entry["startup_code"])}
        note = f"Restarted kernel {name}."
        return NamedKernel(*_replace(_place_of(entry, server), entry, like, note, deadline), server)


def destroy(name: str, *, server: str | None = None) -> bool:
    """End the kernel and all that it started. Returns whether there was one."""
    with _locked(name) as entry:
        if entry:
            _place_of(entry, server).destroy(entry)
        return entry is not None


def wipe() -> list[str]:
    """Destroy every named kernel, and return their names."""
    from concurrent.futures import ThreadPoolExecutor

    names = list(registry.entries())
    with ThreadPoolExecutor(8) as pool:
        return [name for name, done in zip(names, pool.map(destroy, names), strict=True) if done]


def list_named(*names: str) -> list[Record]:
    """All the named kernels, or those given. `state` can also be "expired"."""
    from jk_cli.kernels.owned import lifecycle
    from jk_cli.kernels.probe import probe_all

    known = registry.entries()
    for name in names:
        if _checked(name) not in known:
            raise missing(name)
    entries = [known[name] for name in names or known]
    records = []
    for entry, status in zip(entries, probe_all(list(map(_target_of, entries)), 1), strict=True):
        alive, state = status.alive, status.state
        if not (alive or entry.get("server")):  # Here, the process decides.
            condition = lifecycle.condition(entry)
            alive = condition == "running"
            state = state if alive else condition
        state = "starting" if alive and not entry["ready"] else state
        keys = ("name", "spec", "python", "cwd", "pid", "created_at", "server")
        facts = {key: entry.get(key) for key in keys}
        records.append(Record(facts, connection_file=_file_of(entry), state=state, alive=alive))
    return records


def names_by_kernel() -> dict[str, str]:
    """The keys are connection files, and ids of kernels on servers."""
    return {
        entry.get("kernel_id") or _target_of(entry).identity: name
        for name, entry in registry.entries().items()
    }
