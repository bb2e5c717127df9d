"""Stops a trial at the moment when it would act on the session, or use what was not copied."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager
from types import FrameType
from typing import Any, Iterator, NoReturn

from ..reach import Reach, is_own_class
from . import link

WAY_FORWARD = "Leave it out of the code, or use `jk exec` if its effects are wanted."
_ACTS_BY_PATH = {"os.remove", "os.rmdir", "shutil.rmtree", "shm_unlink"}
_ACTS_BY_PID = {"os.kill", "os.killpg"}

_is_watching = False


def stop(reason: str) -> NoReturn:
    link.refuse(f"`try` stopped part of the way, since {reason}. {WAY_FORWARD}")


class Absent:
    """Holds the place of a variable that the code did not seem to need."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "name", name)


def _trap(method: str) -> None:
    def trap(self: Absent, *args: Any, **kwargs: Any) -> Any:
        if _is_watching:
            name = object.__getattribute__(self, "name")
            link.refuse(
                f"`try` stopped part of the way, since the code used `{name}` without naming it, "
                f"and so it was not copied. Begin the code with the line `{name}`."
            )
        return getattr(object, method, lambda *args: NotImplemented)(self, *args, **kwargs)

    setattr(Absent, method, trap)


_USES = """
getattribute setattr delattr repr str format bool len iter next contains call getitem setitem
delitem enter exit index int float complex neg pos abs invert eq ne lt le gt ge fspath
"""
_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
for _name in [*_USES.split(), *_OPERATORS.split(), *map("r".__add__, _OPERATORS.split())]:
    _trap(f"__{_name}__")


def _owns_something(cls: type) -> bool:
    """Such as a temporary folder. Whoever calls `path.unlink()` asks for it by path."""
    cleans_up = hasattr(cls, "__exit__") or hasattr(cls, "__del__")
    return cleans_up and not (issubclass(cls, os.PathLike) or is_own_class(cls))


@contextmanager
def watching(reach: Reach) -> Iterator[None]:
    """`tmp.cleanup()` needs no handle: its copy would delete the session's folder by name."""
    global _is_watching

    def check(event: str, args: tuple[Any, ...]) -> None:
        by_pid = event in _ACTS_BY_PID and args[1] != 0
        if not (_is_watching and (by_pid or event in _ACTS_BY_PATH)):
            return
        frame: FrameType | None = sys._getframe(1)
        while frame:
            is_method = frame.f_code.co_varnames[:1] == ("self",)
            owner = frame.f_locals.get("self") if is_method else None
            name = reach.variable_of(owner)
            if name and _owns_something(type(owner)) and (by_pid or _holds(owner, args[0])):
                act = "signal the session's process" if by_pid else "delete the session's"
                stop(f"`{name}` was about to {act} {args[0]}")
            frame = frame.f_back

    sys.addaudithook(check)
    _audit_shared_memory()
    _is_watching = True
    try:
        yield
    finally:
        _is_watching = False


def _holds(owner: object, path: object) -> bool:
    """Whether it keeps the path, as opposed to having been given it for this call."""
    kept = getattr(owner, "__dict__", {}).values()
    names = [os.fsdecode(value) for value in kept if issubclass(type(value), (str, os.PathLike))]
    return isinstance(path, (str, os.PathLike)) and os.fsdecode(path) in names


def _audit_shared_memory() -> None:
    module = sys.modules.get("_posixshmem")
    if module:
        unlink = module.shm_unlink

        def audited(name: str) -> None:
            sys.audit("shm_unlink", name)
            unlink(name)

        vars(module)["shm_unlink"] = audited
