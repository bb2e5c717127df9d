"""Named kernels, which outlive the command that made them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from jk_cli import settings
from jk_cli.client.result import Record
from jk_cli.errors import (
    ConnectionFileError,
    InvalidRequest,
    KernelDead,
    KernelNotFound,
    StorageError,
)
from jk_cli.operations.client import Client
from jk_cli.owned import registry
from jk_cli.owned.registry import Entry
from jk_cli.transport.base import Target, Transport
from jk_cli.transport.zeromq import FileTarget

__all__ = ["NamedKernel", "destroy", "get_or_create", "list_named", "restart", "wipe"]

NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"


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
            "Check JK_RUNTIME_DIR and JK_REGISTRY_PATH."
        ) from None


def _missing(name: str) -> KernelNotFound:
    return KernelNotFound(
        f"No kernel is named {name}. See `jk list`, or `jk create --name {name}`."
    )


def _loss(entry: Entry, condition: str) -> str:
    if condition == "expired":
        return f"Kernel {entry['name']} expired after {entry['idle_timeout']:g} s without work"
    return f"Kernel {entry['name']} has died"


def _ensure(name: str, spec: str | None = None) -> tuple[Entry, str | None]:
    """The running kernel, and a note if it had to be created."""
    from jk_cli.owned import lifecycle

    with _locked(name) as entry:
        if entry is None:
            spec = spec or settings.text("JK_KERNEL_TYPE", "python3")
            return lifecycle.create(name, spec), f"Created kernel {name}, which did not exist."
        condition = lifecycle.condition(entry)
        if condition != "running":
            lifecycle.destroy(entry)
            note = f"{_loss(entry, condition)}. Created a new one, so its variables are gone."
            return lifecycle.start({**entry, "spec": spec or entry["spec"]}), note
        if spec not in (None, entry["spec"]):
            raise InvalidRequest(
                f"Kernel {name} exists, and is of type {entry['spec']}. Choose another name, or "
                f"run `jk destroy --name {name}` first."
            )
        return entry if entry["ready"] else lifecycle.make_ready(entry), None


class NamedTarget(Target):
    owned = True

    def __init__(self, name: str, create: bool) -> None:
        self.name, self.create = _checked(name), create
        self.identity = registry.identity(name)
        self.arguments = ["--name", name]

    def open(self, seconds: float, may_be_starting: bool) -> Transport:
        entry = registry.find(self.name)
        if entry and entry["ready"]:
            try:
                return _file_target(entry).open(seconds, False)
            except (KernelDead, ConnectionFileError):
                if not self.create:
                    from jk_cli.owned.lifecycle import condition

                    raise KernelDead(
                        f"{_loss(entry, condition(entry))}, and its variables are gone. "
                        f"`jk restart --name {self.name}` starts it afresh."
                    ) from None
        if entry is None and not self.create:
            raise _missing(self.name)
        entry, note = _ensure(self.name)
        self.notes = (note,) if note else ()
        return _file_target(entry).open(max(seconds, 1), False)


def _file_target(entry: Entry) -> FileTarget:
    return FileTarget(registry.connection_file(entry["folder"]))


def target_for(name: str, *, create: bool, server: str | None = None) -> Target:
    return NamedTarget(name, create)


class NamedKernel:
    """Pass it to `execute` and the other functions. `note` says why it was `created`."""

    def __init__(self, entry: Entry, note: str | None) -> None:
        self.name: str = entry["name"]
        self.spec: str = entry["spec"]
        self.pid: int = entry["pid"]
        self.created_at: str = entry["created_at"]
        self.connection_file = registry.connection_file(entry["folder"])
        self.created, self.note = note is not None, note
        self.client = Client(NamedTarget(self.name, create=False))

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "client"}

    def __repr__(self) -> str:
        return f"<NamedKernel {self.name}, {self.spec}, pid {self.pid}>"


def get_or_create(name: str, *, kernel: str | None = None) -> NamedKernel:
    """The kernel with this name, started if it is missing, expired or dead."""
    return NamedKernel(*_ensure(name, kernel))


def restart(name: str) -> NamedKernel:
    from jk_cli.owned import lifecycle

    with _locked(name) as entry:
        if entry is None:
            raise _missing(name)
        lifecycle.destroy(entry)
        startup_code = settings.text("JK_STARTUP_CODE", entry["startup_code"])
        fresh = lifecycle.start({**entry, "startup_code": startup_code})
        return NamedKernel(fresh, f"Restarted kernel {name}.")


def destroy(name: str) -> bool:
    """End the kernel and all that it started. Returns whether there was one."""
    from jk_cli.owned import lifecycle

    with _locked(name) as entry:
        if entry:
            lifecycle.destroy(entry)
        return entry is not None


def wipe() -> list[str]:
    """Destroy every named kernel, and return their names."""
    from concurrent.futures import ThreadPoolExecutor

    names = list(registry.entries())
    with ThreadPoolExecutor(8) as pool:
        return [name for name, done in zip(names, pool.map(destroy, names), strict=True) if done]


def list_named(*names: str) -> list[Record]:
    """All the named kernels, or those given. `state` can also be "expired"."""
    from jk_cli.operations.probing import probe_all
    from jk_cli.owned import lifecycle

    known = registry.entries()
    for name in names:
        if _checked(name) not in known:
            raise _missing(name)
    entries = [known[name] for name in names or known]
    records = []
    for entry, status in zip(entries, probe_all(list(map(_file_target, entries)), 1), strict=True):
        condition = "running" if status.alive else lifecycle.condition(entry)
        state = status.state if condition == "running" else condition
        state = "starting" if condition == "running" and not entry["ready"] else state
        facts = {key: entry[key] for key in ("name", "spec", "pid", "created_at")}
        file = registry.connection_file(entry["folder"])
        records.append(
            Record(facts, connection_file=file, state=state, alive=condition == "running")
        )
    return records


def connection_files_by_name() -> dict[str, str]:
    return {name: _file_target(entry).identity for name, entry in registry.entries().items()}
