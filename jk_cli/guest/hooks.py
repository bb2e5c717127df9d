"""The one way in which jk patches the user's process. Whatever fails here, their call goes on."""

from __future__ import annotations

import time
import traceback
from collections import deque
from contextlib import ExitStack
from functools import wraps
from typing import Any, Callable

from .protocol import Fault

# `JK_DEBUG` shows these to the caller.
log: deque[str] = deque(maxlen=50)

_ABSENT = object()


class Forbidden(RuntimeError):
    """Raised by a hook on purpose, so it does reach the code that called it."""


def note_fault(place: str, error: BaseException) -> Fault:
    # Not `str(error)`: it may be an error of the user's, with code of its own.
    message = ", ".join(part for part in error.args if type(part) is str)
    summary = f"{type(error).__name__}: {message}"
    details = "".join(traceback.format_tb(error.__traceback__)) + summary
    log.append(f"{time.strftime('%H:%M:%S')} in {place}:\n{details}")
    return {"kind": "fault", "error": summary, "details": details}


def _current(owner: Any, name: str, *default: object) -> Any:
    return owner.get(name, *default) if isinstance(owner, dict) else getattr(owner, name, *default)


def swap(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    """Set an attribute, or a dict's entry, until `undo` closes or someone else sets it."""
    is_dict = isinstance(owner, dict)
    is_own = is_dict or name in vars(owner) or hasattr(getattr(type(owner), name, None), "__set__")
    before = _current(owner, name, _ABSENT) if is_own else _ABSENT
    put, remove = (dict.__setitem__, dict.__delitem__) if is_dict else (setattr, delattr)

    def give_back() -> None:
        if _current(owner, name, _ABSENT) is not value:
            return
        if before is _ABSENT:
            remove(owner, name)
        else:
            put(owner, name, before)

    put(owner, name, value)
    undo.callback(give_back)


def guarded(
    undo: ExitStack, original: Callable[..., Any], ours: Callable[..., Any], place: str
) -> Callable[..., Any]:
    """A function that calls `ours(original, ...)` until `undo` closes, and `original` after.

    If `ours` raises, the caller gets what the original gives, and the original runs only once.
    """
    active = [True]
    undo.callback(active.clear)

    @wraps(original, updated=())
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if not active:
            return original(*args, **kwargs)
        result, entered = _ABSENT, False

        def forward(*args: Any, **kwargs: Any) -> Any:
            nonlocal result, entered
            result, entered = _ABSENT, True
            result = original(*args, **kwargs)
            return result

        try:
            return ours(forward, *args, **kwargs)
        except Exception as error:
            if isinstance(error, Forbidden) or (entered and result is _ABSENT):
                raise
            note_fault(place, error)
        return result if entered else original(*args, **kwargs)

    return hooked


def hook(undo: ExitStack, owner: Any, name: str, ours: Callable[..., Any]) -> None:
    """Put a `guarded` function in the place of a function or method."""
    swap(undo, owner, name, guarded(undo, _current(owner, name), ours, name))
