"""Remembers which process last answered for a kernel, so that a restart can be announced."""

from __future__ import annotations

from contextlib import suppress

from jk_cli import storage

RESTARTED = "The kernel has restarted since the last jk call, so its earlier variables are gone."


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
            self.instance = instance
            with suppress(OSError):
                storage.prune(storage.path("seen"), days=90, max_bytes=1 << 20, max_files=1000)
                storage.write_json(self._file, {"version": 1, "instance": instance})

    def is_a_restart(self, instance: str | None) -> bool:
        """True once for each restart."""
        if instance in (None, self.instance):
            return False
        on_record = self._on_record()  # Another call may have announced it.
        self.remember(instance)
        return on_record not in (None, instance)
