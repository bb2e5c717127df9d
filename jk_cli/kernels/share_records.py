"""The kernels that the user has shared, and what a share's name leads to."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from jk_cli import storage
from jk_cli.client.restarts import LastSeen
from jk_cli.errors import ConnectionFileError, KernelNotFound
from jk_cli.transport import connection
from jk_cli.transport.zeromq import FileTarget

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant

VERSION = 1
# Records that outlive their kernels, so that `jk log` finds them by name. Each call reads them all.
ENDED_KEPT = 10

Entry = dict[str, Any]


def _marker(path: str) -> str:
    return storage.path("shared", storage.digest(os.path.realpath(path)) + ".json")


def _fingerprint(info: connection.Connection) -> str:
    # Another kernel can take over a file's name, but not its key.
    return storage.digest(f"{info.get('key')} {info['shell_port']}")


def name_of(entry: Entry) -> str | None:
    """The first release's records have no grant, and so no name."""
    return entry.get("grant", {}).get("name")  # type: ignore[no-any-return]


def _all() -> list[Entry]:
    documents = map(storage.read_json, storage.json_files(storage.path("shared")))
    return [entry for entry in documents if entry and entry.get("version") == VERSION]


def _is_current(entry: Entry) -> bool:
    try:
        return bool(entry["fingerprint"] == _fingerprint(connection.load(entry["path"])))
    except ConnectionFileError as error:
        return isinstance(error.__context__, PermissionError)  # Using it says what is wrong.


def save(path: str, grant: Grant) -> None:
    """A share of the same name moves to this file, and brings its journal along."""
    path = os.path.realpath(path)
    entry = {"version": VERSION, "path": path, "label": grant["label"], "time": time.time()}
    others = _all()
    earlier = [other for other in others if name_of(other) == grant["name"]]
    entry.update(
        fingerprint=_fingerprint(connection.load(path)),
        identity=earlier[0]["identity"] if earlier else path,
        grant=grant,
        listed=grant["level"] != "none",
    )
    storage.write_json(_marker(path), entry)
    ended = [other for other in others if not os.path.exists(other["path"])]
    for other in [*earlier, *sorted(ended, key=lambda other: other["time"])[:-ENDED_KEPT]]:
        if other["path"] != path:
            storage.remove(_marker(other["path"]))


def unlist(path: str) -> None:
    """jk no longer picks it by itself. What the user forbade there stays forbidden."""
    entry = storage.read_json(_marker(path))
    if entry:
        storage.write_json(_marker(path), {**entry, "listed": False})


def entries() -> list[Entry]:
    """The sessions that are shared now."""
    return [entry for entry in _all() if entry.get("listed", True) and _is_current(entry)]


def for_file(path: str) -> Entry | None:
    entry = storage.read_json(_marker(path))
    if entry and entry.get("version") == VERSION:
        return entry if _is_current(entry) or not os.path.exists(path) else None
    return None


def named(name: str) -> Entry:
    found = [entry for entry in _all() if name_of(entry) == name]
    if not found:
        raise KernelNotFound(
            f"No session is shared as {name} by this user on this machine. In a sandbox, ask for "
            f"approval to run jk outside it. Otherwise: {connection.HOW_TO_SHARE}"
        )
    return max(found, key=lambda entry: entry["time"])


class SharedTarget(FileTarget):
    """Follows a share to its present kernel."""

    def __init__(self, entry: Entry, is_unnamed_choice: bool = False) -> None:
        super().__init__(entry["path"])
        self._entry, self.name = entry, name_of(entry)
        self.identity = entry.get("identity", self.identity)
        self.arguments = ["-f", self.name or entry["path"]]
        self.is_unnamed_choice = is_unnamed_choice

    def _refresh(self) -> Entry:
        entry = storage.read_json(_marker(self._entry["path"]))
        if self.name and not (entry and name_of(entry) == self.name):
            entry = named(self.name)
        self._entry = entry or self._entry
        self.path = self._entry["path"]
        return self._entry

    def grant(self) -> Grant | None:
        return self._refresh().get("grant")

    def connection(self) -> connection.Connection:
        entry = self._refresh()
        if self.name and not os.path.exists(entry["path"]):
            raise ConnectionFileError(
                f"The kernel of {self.name} has ended. If its console is restarting, try again in "
                f"a moment. If not: {connection.HOW_TO_SHARE}"
            )
        info = connection.load(entry["path"])
        if _fingerprint(info) != entry["fingerprint"]:
            raise ConnectionFileError(
                f"Another kernel has taken over {entry['path']}. {connection.HOW_TO_SHARE}"
            )
        return info

    def move(self) -> str | None:
        was_unnamed, self.is_unnamed_choice = self.is_unnamed_choice, False
        if not (was_unnamed and note_choice(self.identity)):
            return None
        label = f" ({self._entry['label']})" if self._entry["label"] else ""
        return (
            f"The shared session is now {self.arguments[1]}{label}, which may not be the one that "
            "you were working in. See `jk context`."
        )


def note_choice(identity: str) -> bool:
    """Whether a call with no option had another outcome last time."""
    return LastSeen("the shared session").is_a_restart(identity)
