"""Stops a trial at the moment when it would act on the session, or use what was not copied."""

from __future__ import annotations

import re
import sys
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Callable, Iterator, NoReturn

from ..reach import Reach, is_own_class
from ..run.own_modules import names_in
from . import link, openers, paths

WAY_FORWARD = "Leave it out of the code, or use `jk exec` if its effects are wanted."
_ACTS_BY_PID = {"os.kill", "os.killpg"}

_ONLY_READS = re.compile(
    r"(?:\s|\(|--[^\n]*\n)*(?:(?:select|show|explain|describe|values|savepoint|release|rollback)\b.*"
    r"|pragma[^=]*|with\b(?!.*\b(?:insert|update|delete|merge)\b).*)",
    re.DOTALL | re.IGNORECASE,
)

_is_watching = False


def stop(reason: str) -> NoReturn:
    link.refuse(f"`try` stopped part of the way, since {reason}. {WAY_FORWARD}")


class Absent:
    """Holds the place of a variable that the code did not seem to need."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "name", name)


def _missed(variable: Absent) -> NoReturn:
    name = object.__getattribute__(variable, "name")
    link.refuse(
        f"`try` stopped part of the way, since the code used `{name}` without naming it, "
        f"and so it was not copied. Begin the code with the line `{name}`."
    )


def _trap(method: str) -> None:
    def trap(self: Absent, *args: Any, **kwargs: Any) -> Any:
        if _is_watching:
            _missed(self)
        return getattr(object, method, lambda *args: NotImplemented)(self, *args, **kwargs)

    setattr(Absent, method, trap)


_USES = """
getattribute setattr delattr repr str format bool len iter next contains call getitem setitem
delitem enter exit index int float complex neg pos abs invert eq ne lt le gt ge fspath
"""
_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
for _name in [*_USES.split(), *_OPERATORS.split(), *map("r".__add__, _OPERATORS.split())]:
    _trap(f"__{_name}__")


def _signalled(reach: Reach, frame: FrameType | None, pid: int) -> str | None:
    """Whoever calls `os.kill` asks for it by address, but `process.terminate()` does not."""
    while frame:
        owner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        cls, name = type(owner), reach.variable_of(owner)
        cleans_up = hasattr(cls, "__exit__") or hasattr(cls, "__del__")
        if name and cleans_up and not is_own_class(cls):
            return f"`{name}` was about to signal the session's process {pid}"
        frame = frame.f_back
    return None


@contextmanager
def watching(reach: Reach, warn: Callable[[str], None]) -> Iterator[None]:
    global _is_watching
    files = paths.Paths(reach)

    def check(event: str, args: tuple[Any, ...]) -> None:
        if not _is_watching:
            return
        reason = None
        if event in paths.EVENTS:
            reason = files.trespass(event, args, sys._getframe(1))
        elif event == openers.LOCKED:
            reason = f"it was about to write to {args[0]}, which the session has open"
        elif event in _ACTS_BY_PID and args[1] != 0:
            reason = _signalled(reach, sys._getframe(1), args[0])
        elif event == "pickle.find_class":
            found = names_in(sys.modules.get(args[0])).get(args[1].partition(".")[0])
            if type(found) is Absent:
                _missed(found)
        if reason:
            stop(reason)

    sys.addaudithook(check)
    undo = ExitStack()
    openers.audit_all(undo, reach.namespaces())
    _watch_engines(reach)
    _is_watching = True
    try:
        yield
    finally:
        _is_watching = False
        undo.close()
        for path, keeper in files.changed_unasked():
            warn(f"The file {path}, which `{keeper}` keeps, really changed while this ran.")


def _watch_engines(reach: Reach) -> None:
    """An SQLAlchemy engine keeps an address, and makes new connections to the real database."""

    def check(connection: Any, cursor: Any, statement: str, *_: object) -> None:
        if _is_watching and not _ONLY_READS.fullmatch(statement):
            stop(f"`{reach.variable_of(connection.engine)}` was about to write to its database")

    for engine in reach.instances("sqlalchemy.engine.base", "Engine"):
        if engine.url.host or engine.url.database not in (None, "", ":memory:"):
            sys.modules["sqlalchemy.event"].listen(engine, "before_cursor_execute", check)
