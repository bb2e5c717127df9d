"""A trial logs to its own output as the session would, and to nowhere else."""

from __future__ import annotations

import io
import logging
import sys
from functools import partial
from typing import Any, Iterator

from ..inspect.static import module_of, mro
from ..reach import is_own_class
from . import guards
from .isolation import held_back

_KERNELS_LOGGERS = ("IPKernelApp", "traitlets", "tornado", "Comm", "TerminalIPythonApp", "Spyder")
_PASS_ON = ("BufferingHandler", "QueueHandler")

# The logs that the trial would have written to.
remarks: list[str] = []


def _loggers() -> Iterator[tuple[str, logging.Logger]]:
    for name, log in [("", logging.root), *logging.root.manager.loggerDict.copy().items()]:
        if isinstance(log, logging.Logger) and not name.startswith(_KERNELS_LOGGERS):
            yield name, log


def _leads_outside(handler: logging.Handler) -> bool:
    bases = [b.__name__ for b in mro(type(handler)) if module_of(b) == "logging.handlers"]
    return isinstance(handler, logging.FileHandler) or bool(bases and bases[-1] not in _PASS_ON)


def _place(handler: logging.Handler) -> str:
    stream = vars(handler).get("stream")
    for name in ("stdout", "stderr"):
        if stream and stream in (getattr(sys, name), getattr(sys, f"__{name}__")):
            return name
    return vars(handler).get("baseFilename") or f"a {type(handler).__name__}"


def _hold(place: str, record: logging.LogRecord) -> None:
    remarks.append(held_back(place))


def _stop(place: str, record: logging.LogRecord) -> None:
    guards.stop(f"the logger `{record.name}` writes to {place}, which cannot be copied")


def hold_back() -> None:
    """In a fork. Cutting descriptors is not enough: a handler opens and rotates files by name."""
    for reference in vars(logging)["_handlerList"]:
        handler = reference()
        if handler and _leads_outside(handler):
            handler.emit = partial(_hold, _place(handler))


def read(_: Any) -> tuple[int, dict[int, str], list[Any]]:
    def describe(handler: Any) -> tuple[Any, ...]:
        keeps = isinstance(vars(handler).get("stream"), io.StringIO) or is_own_class(type(handler))
        is_seen = keeps and not _leads_outside(handler)
        return _place(handler), is_seen, handler.level, handler.formatter, handler.filters

    loggers = []
    for name, log in _loggers():
        handlers = [describe(h) for h in log.handlers if type(h) is not logging.NullHandler]
        if handlers or log.level or log.disabled or not log.propagate:
            loggers.append((name, log.level, log.propagate, log.disabled, handlers))
    return logging.root.manager.disable, vars(logging)["_levelToName"], loggers


def apply(_: Any, values: tuple[int, dict[int, str], list[Any]]) -> None:
    logging.disable(values[0])
    for level, name in values[1].items():
        logging.addLevelName(level, name)
    for name, level, propagate, disabled, handlers in values[2]:
        log = logging.getLogger(name)
        log.setLevel(level)
        log.propagate, log.disabled, log.handlers = propagate, disabled, []
        for place, is_seen, threshold, formatter, filters in handlers:
            if place in ("stdout", "stderr"):
                handler: logging.Handler = logging.StreamHandler(getattr(sys, place))
            else:
                handler = logging.Handler()
                vars(handler)["emit"] = partial(_stop if is_seen else _hold, place)
            handler.level, handler.formatter, handler.filters = threshold, formatter, filters
            log.addHandler(handler)
