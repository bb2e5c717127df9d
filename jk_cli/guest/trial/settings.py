"""What a session has set in Python and its libraries, and a new interpreter must be told.

Each entry has the module, a function that reads its settings, and one that applies them.
"""

from __future__ import annotations

import importlib
import locale
import logging
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from typing import Any, Callable, Iterator

from ..reach import module_of
from .isolation import held_back

_KERNELS_LOGGERS = ("IPKernelApp", "traitlets", "tornado", "Comm", "TerminalIPythonApp", "Spyder")

# The logs that the trial would have written to.
remarks: list[str] = []
# Warning filters, by the package of their category.
waiting_filters: dict[str, list[Any]] = {}


def _read_filters(_: Any) -> list[Any]:
    """Categories go by name, or each of their libraries would have to be imported."""
    filters: Any = warnings.filters
    return [(a, m, module_of(c), c.__name__, *rest) for a, m, c, *rest in filters]


def _apply_filters(_: Any, filters: list[Any]) -> None:
    resolved = _resolve(filters)
    warnings.resetwarnings()
    warnings.filters[:] = resolved  # type: ignore[index]


def add_filters_for(package: str) -> None:
    """Once it is imported, and so could warn."""
    warnings.filters[:0] = _resolve(waiting_filters.pop(package, []))  # type: ignore[index]


def _resolve(filters: list[Any]) -> list[Any]:
    resolved = []
    for entry in filters:
        action, message, module, name, *rest = entry
        package = module.partition(".")[0]
        if package not in sys.modules:
            waiting_filters.setdefault(package, []).append(entry)
            continue
        with suppress(ImportError, AttributeError):  # Then nothing here can raise it.
            category = getattr(importlib.import_module(module), name)
            if issubclass(type(category), type):
                resolved.append((action, message, category, *rest))
    return resolved


def _read_python(_: Any) -> tuple[Any, ...]:
    digits = getattr(sys, "get_int_max_str_digits", int)()
    return (
        sys.getrecursionlimit(),
        digits,
        sys.argv,
        locale.setlocale(locale.LC_ALL),
        tempfile.tempdir,
    )


def _apply_python(_: Any, values: tuple[Any, ...]) -> None:
    depth, digits, sys.argv, place, tempfile.tempdir = values
    sys.setrecursionlimit(depth)
    getattr(sys, "set_int_max_str_digits", int)(digits)
    locale.setlocale(locale.LC_ALL, place)


class _HeldLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        remarks.append(held_back(str(self.name)))


def _read_logging(_: Any) -> tuple[int, list[Any]]:
    def describe(handler: Any) -> tuple[Any, ...]:
        stream = vars(handler).get("stream")
        streams = {"stdout": (sys.stdout, sys.__stdout__), "stderr": (sys.stderr, sys.__stderr__)}
        place = vars(handler).get("baseFilename") or f"a {type(handler).__name__}"
        place = next((name for name in streams if stream and stream in streams[name]), place)
        return place, handler.level, handler.formatter, handler.filters

    loggers = []
    for name, log in [("", logging.root), *logging.root.manager.loggerDict.copy().items()]:
        if isinstance(log, logging.Logger) and not name.startswith(_KERNELS_LOGGERS):
            handlers = [describe(h) for h in log.handlers if type(h) is not logging.NullHandler]
            if handlers or log.level or log.disabled or not log.propagate:
                loggers.append((name, log.level, log.propagate, log.disabled, handlers))
    return logging.root.manager.disable, loggers


def _apply_logging(_: Any, values: tuple[int, list[Any]]) -> None:
    logging.disable(values[0])
    for name, level, propagate, disabled, handlers in values[1]:
        log = logging.getLogger(name)
        log.setLevel(level)
        log.propagate, log.disabled, log.handlers = propagate, disabled, []
        for place, threshold, formatter, filters in handlers:
            is_stream = place in ("stdout", "stderr")
            handler = logging.StreamHandler(getattr(sys, place)) if is_stream else _HeldLog()
            handler.name, handler.level = place, threshold
            handler.formatter, handler.filters = formatter, filters
            log.addHandler(handler)


def _apply_numpy(numpy: Any, values: tuple[Any, ...]) -> None:
    numpy.set_printoptions(**values[0])
    numpy.seterr(**values[1])
    numpy.seterrcall(values[2])


def _flatten(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if type(value) is dict:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _read_pandas(pandas: Any) -> dict[str, Any]:
    return dict(_flatten(vars(pandas.options)["d"]))


def _apply_pandas(pandas: Any, options: dict[str, Any]) -> None:
    for name, current in _read_pandas(pandas).items():
        if options.get(name, current) != current:
            pandas.set_option(name, options[name])


def _read_matplotlib(matplotlib: Any) -> tuple[dict[str, Any], list[Any]]:
    """With the colour maps that were added, as seaborn's are, if the user's default is one."""
    values = {k: v for k, v in dict.items(matplotlib.rcParams) if not k.startswith("backend")}
    maps = getattr(matplotlib, "colormaps", {})
    name = values["image.cmap"]
    return values, [maps[name]] if isinstance(name, str) and name in maps else []


def _apply_matplotlib(matplotlib: Any, values: tuple[dict[str, Any], list[Any]]) -> None:
    dict.update(matplotlib.rcParams, values[0])
    for colours in values[1]:
        if colours.name not in matplotlib.colormaps:
            matplotlib.colormaps.register(colours)


def _apply_pyplot(pyplot: Any, _: None) -> None:
    """Loading the inline backend overwrites some settings, so it must not wait for a figure."""
    values = {k: v for k, v in dict.items(pyplot.rcParams) if not k.startswith("backend")}
    pyplot.switch_backend(os.environ["MPLBACKEND"])
    dict.update(pyplot.rcParams, values)


def _apply_torch(torch: Any, values: tuple[Any, ...]) -> None:
    torch.set_rng_state(torch.tensor(values[0], dtype=torch.uint8))
    torch.set_default_dtype(getattr(torch, values[1].partition(".")[2]))
    torch.set_grad_enabled(values[2])


SETTINGS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    "sys": (_read_python, _apply_python),
    "logging": (_read_logging, _apply_logging),
    "decimal": (lambda m: m.getcontext(), lambda m, context: m.setcontext(context)),
    "multiprocessing": (
        lambda m: m.get_start_method(allow_none=True),
        lambda m, method: m.set_start_method(method, force=True),
    ),
    "numpy": (lambda m: (m.get_printoptions(), m.geterr(), m.geterrcall()), _apply_numpy),
    "pandas": (_read_pandas, _apply_pandas),
    "matplotlib": (_read_matplotlib, _apply_matplotlib),
    "matplotlib.pyplot": (lambda m: None, _apply_pyplot),
    "sklearn": (lambda m: m.get_config(), lambda m, options: m.set_config(**options)),
    "xarray": (
        lambda m: dict(m.core.options.OPTIONS),
        lambda m, options: m.core.options.OPTIONS.update(options),
    ),
    "dask": (lambda m: m.config.config, lambda m, options: m.config.config.update(options)),
    "torch": (
        lambda m: (m.get_rng_state().tolist(), str(m.get_default_dtype()), m.is_grad_enabled()),
        _apply_torch,
    ),
    # These are last, since applying the others may change them.
    "random": (lambda m: m.getstate(), lambda m, state: m.setstate(state)),
    "numpy.random": (lambda m: m.get_state(legacy=False), lambda m, state: m.set_state(state)),
    "warnings": (_read_filters, _apply_filters),
}
