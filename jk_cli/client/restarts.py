"""Remembers which process last answered for a kernel, so that a restart can be announced."""

from __future__ import annotations

from contextlib import suppress

from jk_cli import storage

RESTARTED = "The kernel has restarted since the last jk call, so its earlier variables are gone."

# By file. Another process may have been told of a restart, and our own caller not.
_told_here: dict[str, str] = {}


def seen_file(identity: str) -> str:
    return storage.path("seen", storage.digest(identity) + ".json")


class LastSeen:
    def __init__(self, identity: str) -> None:
        self._file = seen_file(identity)
        self.instance = self._on_record()

    def _on_record(self) -> str | None:
        return (storage.read_json(self._file) or {}).get("instance")

    def remember(self, instance: str | None) -> None:
        if instance is not None:
            self.instance = _told_here[self._file] = instance
            with suppress(OSError):
                storage.prune(storage.path("seen"), days=90, max_bytes=1 << 20, max_files=1000)
                storage.write_json(self._file, {"version": 1, "instance": instance})

    def is_a_restart(self, instance: str | None) -> bool:
        """True once for each restart, and once more in a process that knew the earlier kernel."""
        if instance is None:
            return False
        here, _told_here[self._file] = _told_here.get(self._file, instance), instance
        if instance == self.instance:
            return here != instance
        on_record = self._on_record()  # Another call may have announced it.
        self.remember(instance)
        return here != instance or on_record not in (None, instance)
