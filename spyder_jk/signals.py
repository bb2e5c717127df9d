"""Signal connections that are undone together."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any


def connect(undo: ExitStack, signal: Any, slot: Callable[..., object]) -> None:
    def disconnect() -> None:
        with suppress(TypeError, RuntimeError):  # Qt has already deleted one of the two ends.
            signal.disconnect(slot)

    signal.connect(slot)
    undo.callback(disconnect)
