"""Finds where a new interpreter would differ from the session, though every variable was copied."""

from __future__ import annotations

import gc
import re
import sys
from contextlib import suppress
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any, Iterator

from ..inspect.kinds import SCALARS
from ..inspect.static import attributes, is_a, mro, name_of, namespace_of, package_of
from ..reach import Reach, is_own_class, is_own_function
from ..run.own_modules import is_own_module, names_in
from .arrays import Unfaithful
from .parcel import NotCopied

_CONTAINERS = (dict, list, tuple, set, frozenset)
_SHORTEST_HASH = 1 << 44
# Such as `mp.dps = 30` or `u.set_enabled_equivalencies(...)`, as a statement of its own.
_SETTING = re.compile(
    r"(?:^|;)[ \t]*(?P<statement>(?P<root>\w+)(?P<rest>(?:\.\w+|\(\)(?=\.))*)"
    r"(?:(?:\[[^\]\n]*\])? *(?P<assigns>=)[^=]|\()[^;\n]*)",
    re.MULTILINE,
)
_SETTER = re.compile(r"set|register|enable|disable|init_|config|use$|update$|.*_limit$")
_SCRIPT = re.compile(r"""run(?:file|cell)?\b.*?['" ]([^'"\n]+?\.py)\b""")
# What a session can set in these is copied, or is kept in the environment.
_COPIED = {"sys", "os", "builtins", "warnings", "logging", "locale", "random", "decimal"}
_COPIED |= {"numpy", "pandas", "matplotlib", "seaborn", "sklearn", "xarray", "dask", "torch"}
_COPIED |= {"multiprocessing", "atexit", "csv", "_csv", "mpmath"}
_PICKLING = {"__reduce__", "__reduce_ex__", "__getstate__"}
# The tests compare copies of their objects with the originals.
_FAITHFUL = _COPIED | {"scipy", "polars", "pyarrow", "astropy", "pint", "sympy", "statsmodels"}
_FAITHFUL |= {"networkx", "pydantic", "rdkit", "numba", "dateutil", "pytz", "cycler", "patsy"}


def _users_data(shell: Any, reach: Reach) -> Iterator[tuple[str, Any]]:
    """Plain containers and the user's own objects. A library's copies are the library's job."""
    roots = [shell.user_ns[name] for name in reach.names]
    for module, used in reach.modules.items():
        roots += map(names_in(module).get, used) if is_own_module(module) else ()
    seen = set()
    while roots:
        value = roots.pop()
        name = reach.variable_of(value)
        if name and id(value) not in seen and not is_a(value, (type, ModuleType)):
            seen.add(id(value))
            if is_a(value, _CONTAINERS) or is_own_class(type(value)):
                yield name, value
                roots += [part for part in gc.get_referents(value) if id(type(part)) not in SCALARS]


def check_numbers(shell: Any, reach: Reach) -> None:
    """A stored `id` or `hash` would match nothing in another process."""
    by_id, by_hash = "id" in reach.words, "hash" in reach.words
    if not (by_id or by_hash):
        return
    variables = [(name, [shell.user_ns[name]]) for name in sorted(reach.names)]
    contents = ((name, gc.get_referents(value)) for name, value in _users_data(shell, reach))
    for name, parts in chain(variables, contents):
        for number in [part for part in parts if type(part) is int]:
            if by_id and reach.has_found(number):
                raise NotCopied(name, Unfaithful("it holds the `id` of an object"))
            if by_hash and _SHORTEST_HASH < abs(number) <= sys.maxsize:
                raise NotCopied(name, Unfaithful("it seems to hold a result of `hash`"))


def doubts(shell: Any, reach: Reach, code: str) -> list[str]:
    """Warnings, for what may or may not matter to this code."""
    return [
        *_sets(shell, reach),
        *_compiled(reach),
        *_formatters(shell, reach),
        *_pickled_by_others(reach),
        *_library_settings(shell, reach, code),
    ]


def _sets(shell: Any, reach: Reach) -> Iterator[str]:
    if not any(issubclass(cls, (set, frozenset)) for cls, _ in reach.groups()):
        return
    for name, value in _users_data(shell, reach):
        if (type(value) is set or type(value) is frozenset) and len(value) > 1:
            items = list(value)
            if not all(type(item) is int for item in items) or list(set(items)) != items:
                yield f"The copy of a set in `{name}` may list its items in another order."


def _compiled(reach: Reach) -> Iterator[str]:
    """Numba builds the values of global variables into a function as it compiles it."""
    for dispatcher in reach.instances("numba.core.dispatcher", "Dispatcher"):
        function = vars(dispatcher)["py_func"]
        if vars(dispatcher)["overloads"] and is_own_function(function):
            for name in function.__code__.co_names:
                value = function.__globals__.get(name, sys)
                if not (callable(value) or is_a(value, ModuleType)):
                    yield (
                        f"`{function.__name__}` was compiled anew, with `{name}` as it is now. "
                        "The session's has the value from when it was first called."
                    )


def _formatters(shell: Any, reach: Reach) -> Iterator[str]:
    for formatter in shell.display_formatter.formatters.values():
        for cls, printer in formatter.type_printers.items():
            if is_own_function(printer) and reach.has_found(id(cls)):
                yield f"The session's formatter for `{name_of(cls)}` was not copied."


def _pickled_by_others(reach: Reach) -> Iterator[str]:
    """A library that chooses what goes into its pickles may choose to leave something out."""
    found: dict[str, str | None] = {}
    for cls, group in reach.groups():
        for base in mro(cls):
            package = package_of(base)
            file = str(names_in(sys.modules.get(package)).get("__file__"))
            is_other = "-packages" in file and package not in _FAITHFUL and not is_own_class(base)
            if is_other and (namespace_of(base).keys() & _PICKLING or issubclass(cls, dict)):
                found.setdefault(package, reach.variable_of(group[0]))
    for package, name in found.items():
        yield f"`{name}` was copied as {package} pickles it, which may leave out some of its state."


def _library_of(value: Any) -> str | None:
    """The package of a library's module, function, class or global object."""
    if is_a(value, ModuleType):
        name = names_in(value).get("__name__")
    elif is_a(value, (type, FunctionType)):
        name = vars(type if is_a(value, type) else FunctionType)["__module__"].__get__(value)
    else:
        name = package_of(type(value))
        if not any(found is value for found in list(names_in(sys.modules.get(name)).values())):
            return None
    module = sys.modules.get(name) if type(name) is str else None
    is_users = module is None or name == "__main__" or is_own_module(module)
    return None if is_users else str(name).partition(".")[0]


def _sources(shell: Any) -> Iterator[str]:
    """The session's cells, and the scripts that they ran."""
    cells = shell.history_manager.input_hist_raw
    yield from cells
    for script in {s for cell in cells if ".py" in cell for s in _SCRIPT.findall(cell)}:
        with suppress(OSError, ValueError), open(script, errors="replace") as file:
            yield file.read()


def _library_settings(shell: Any, reach: Reach, code: str) -> Iterator[str]:
    """No list could have every library's settings, but the history shows which ones were set."""
    packages, found = reach.packages() - _COPIED, {}
    libraries: dict[str, str | None] = {}
    for source in _sources(shell) if packages else ():
        for match in _SETTING.finditer(source):
            root, rest = match["root"], match["rest"]
            is_a_setter = "()" not in rest and _SETTER.match((root + rest).rpartition(".")[2])
            if rest if match["assigns"] else is_a_setter:
                if root not in libraries:
                    libraries[root] = _library_of(shell.user_ns.get(root))
                if libraries[root] in packages and root + rest not in code:
                    found[root + rest] = match["statement"].strip()[:100]
    for statement in found.values():
        yield (
            f"The session ran `{statement}`, and copies may lack its effect. "
            "If it matters, begin the code with it."
        )


def links(shell: Any, reach: Reach) -> dict[str, str]:
    """Each variable that is also inside another, with that other. A library may copy it twice."""
    # The memory behind arrays and tables stays shared, whichever objects hold it.
    values = {name: shell.user_ns[name] for name in reach.names}
    parts = {id(v) for v in values.values() if _can_change(v) and package_of(type(v)) != "pandas"}
    holders = {}
    for cls, group in reach.groups() if parts and len(values) > 1 else ():
        is_a_buffer = name_of(cls) in ("memoryview", "managedbuffer")
        if not (is_a_buffer or parts.isdisjoint(map(id, gc.get_referents(*group)))):
            for holder in group:
                for part in parts.intersection(map(id, gc.get_referents(holder))):
                    holders[part] = str(reach.variable_of(holder))
    return {name: holders[id(value)] for name, value in values.items() if id(value) in holders}


def _can_change(value: object) -> bool:
    return id(type(value)) not in SCALARS and not is_a(value, (type, FunctionType, ModuleType))


def own_attributes(value: object, words: set[str]) -> list[str]:
    """Those that the code uses, and that a library may leave out of its copy."""
    is_a_librarys = _can_change(value) and not is_own_class(type(value))
    names = attributes(value) if is_a_librarys else {}
    looks_up = words & {"getattr", "hasattr"}
    return [name for name in names if name in words or (looks_up and str(name)[:1] != "_")]
