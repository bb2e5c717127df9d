"""What a session has set in Python and its libraries, and a new interpreter must be told.

Each entry has the module, a function that reads its settings, and one that applies them.
"""

from __future__ import annotations

import importlib
import locale
import os
import sys
import tempfile
import warnings
from contextlib import suppress
from typing import Any, Callable, Iterator

from ..inspect.static import module_of
from . import logs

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


def _read_matplotlib(matplotlib: Any) -> tuple[Any, ...]:
    """With the colour maps that were added, and the colours that seaborn redefines."""
    values = {k: v for k, v in dict.items(matplotlib.rcParams) if not k.startswith("backend")}
    maps = getattr(matplotlib, "colormaps", {})
    added = set(maps) - set(getattr(maps, "_builtin_cmaps", ()))
    colours = dict(matplotlib.colors.get_named_colors_mapping())
    return values, {name: maps[name] for name in added}, colours


def _apply_matplotlib(matplotlib: Any, values: tuple[Any, ...]) -> None:
    dict.update(matplotlib.rcParams, values[0])
    for name, colour_map in values[1].items():
        if name not in matplotlib.colormaps:
            matplotlib.colormaps.register(colour_map, name=name)
    matplotlib.colors.get_named_colors_mapping().update(values[2])
    matplotlib.colors.get_named_colors_mapping().cache.clear()


def _apply_pyplot(pyplot: Any, _: None) -> None:
    """Loading the inline backend overwrites some settings, so it must not wait for a figure."""
    values = {k: v for k, v in dict.items(pyplot.rcParams) if not k.startswith("backend")}
    pyplot.switch_backend(os.environ["MPLBACKEND"])
    dict.update(pyplot.rcParams, values)


def _apply_torch(torch: Any, values: tuple[Any, ...]) -> None:
    torch.set_rng_state(torch.tensor(values[0], dtype=torch.uint8))
    torch.set_default_dtype(getattr(torch, values[1].partition(".")[2]))
    torch.set_grad_enabled(values[2])


def _apply_decimal(decimal: Any, context: Any) -> None:
    """In place, since a variable may be the current context."""
    for name in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "flags", "traps"):
        setattr(decimal.getcontext(), name, getattr(context, name))


def _read_csv(csv: Any) -> tuple[int, dict[str, Any]]:
    dialects = {name: csv.get_dialect(name) for name in csv.list_dialects()}
    options = {
        name: {key: getattr(dialect, key) for key in dir(dialect) if key[0] != "_"}
        for name, dialect in dialects.items()
    }
    return csv.field_size_limit(), options


def _apply_csv(csv: Any, values: tuple[int, dict[str, Any]]) -> None:
    csv.field_size_limit(values[0])
    for name, options in values[1].items():
        csv.register_dialect(name, **options)


def _apply_mpmath(mpmath: Any, values: tuple[int, bool]) -> None:
    mpmath.mp.prec, mpmath.mp.pretty = values


def _numbas_generators(numba: Any) -> list[int]:
    return [numba._helperlib.rnd_get_np_state_ptr(), numba._helperlib.rnd_get_py_state_ptr()]


def _read_numba(numba: Any) -> list[Any]:
    return [numba._helperlib.rnd_get_state(address) for address in _numbas_generators(numba)]


def _apply_numba(numba: Any, states: list[Any]) -> None:
    for address, state in zip(_numbas_generators(numba), states):
        numba._helperlib.rnd_set_state(address, state)


SETTINGS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    "sys": (_read_python, _apply_python),
    "logging": (logs.read, logs.apply),
    "decimal": (lambda m: m.getcontext().copy(), _apply_decimal),
    "csv": (_read_csv, _apply_csv),
    "mpmath": (lambda m: (m.mp.prec, m.mp.pretty), _apply_mpmath),
    "numba": (_read_numba, _apply_numba),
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
