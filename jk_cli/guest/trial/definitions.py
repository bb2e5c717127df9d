"""Copies the user's functions, classes and objects as they are, without running their code."""

from __future__ import annotations

import abc
import builtins
import functools
import gc
import importlib
import marshal
import sys
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Callable, Iterator

from ..inspect.static import module_of, mro, name_of, namespace_of
from ..reach import CachedFunction, Reach, cache_of, is_own_class, is_own_function
from ..run.own_modules import is_own_module, names_in
from .arrays import Call, Unfaithful, itself
from .guards import Absent

_FUNCTION_PARTS = [
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__dict__",
]
# Python makes these for each class.
_MADE_WITH_A_CLASS = {"__dict__", "__weakref__", "_abc_impl", "__slotnames__"}
_NEEDED_AT_BIRTH = ("__module__", "__slots__", "__orig_bases__", "__doc__")
_SCALARS: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    tuple: lambda value: tuple(tuple.__iter__(value)),
}
_CONTAINERS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    list: (list.copy, lambda value, items: list.__setitem__(value, slice(None), items)),
    dict: (lambda value: list(dict.items(value)), dict.update),
    set: (lambda value: list(set.__iter__(value)), set.update),
}
# Their classes add behaviour, and keep nothing outside of plain attributes.
_MIXINS = ("abc", "collections.abc", "typing", "enum", "contextlib", "types")


def _fact(cls: type, name: str) -> Any:
    """`__bases__` and the like, whatever the metaclass makes of them."""
    return vars(type)[name].__get__(cls)


def can_be_imported(value: Any) -> bool:
    """Whether a library has it under its own name."""
    name = module_of(value) if isinstance(value, type) else value.__module__
    found = sys.modules.get(name)
    if found is None or name == "__main__" or is_own_module(found) or is_own_function(value):
        return False
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is value


def _names_used_by(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_used_by(constant)


class Definitions:
    def __init__(self, namespace: dict[str, Any], reach: Reach) -> None:
        self._reach, self._words = reach, reach.words
        # By the id of each namespace: it, and how the new interpreter comes by its module.
        self._homes = {id(namespace): (namespace, Call(importlib.import_module, "__main__"))}
        self._orphans: set[int] = set()
        self._filled: set[int] = set()
        self._kinds: dict[int, type | None] = {}

    def _home(self, names: dict[str, Any]) -> Call:
        if id(names) not in self._homes:
            name = str(names.get("__name__", "__main__"))
            if name != "__main__" and names_in(sys.modules.get(name)) is names:
                self._homes[id(names)] = names, Call(importlib.import_module, name)
            else:  # Left by `%run`, by `exec`, or by a module that has been unloaded.
                self._homes[id(names)] = (
                    names,
                    Call(_new_module, name, names.get("__file__"), [*names]),
                )
                self._orphans.add(id(names))
        return self._homes[id(names)][1]

    def _needed(self, names: dict[str, Any], words: Any) -> dict[str, Any]:
        """Only an orphan's: the other namespaces are filled by what the code reaches."""
        if id(names) not in self._orphans:
            return {}
        if id(names) not in self._filled:  # Also what a formula names, and what the code does.
            self._filled.add(id(names))
            words = {*words, *self._reach.names_used_in(names), *self._reach.names}
        return {word: names[word] for word in words if word in names}

    def module(self, module: ModuleType) -> Any:
        names = names_in(module)
        home = self._home(names)
        state = self._needed(names, self._words - {"__builtins__"})
        return itself, (home,), state, None, None, _update

    def function(self, function: FunctionType) -> Any:
        code, names = function.__code__, function.__globals__
        home = self._home(names)
        parts = {part: getattr(function, part) for part in _FUNCTION_PARTS}
        # From Python 3.14, asking for the annotations would evaluate them.
        annotations = "__annotate__" if hasattr(function, "__annotate__") else "__annotations__"
        parts[annotations] = getattr(function, annotations)
        state = parts, self._needed(names, _names_used_by(code))
        args = code, home, function.__name__, function.__closure__
        return _new_function, args, state, None, None, _fill_function

    def cached_function(self, function: Any) -> Any:
        """With its results so far, which may no longer be what it would compute."""
        if "cache_info" in self._words:
            raise Unfaithful("the statistics of a cache cannot be copied")
        held, size = gc.get_referents(function), function.cache_info().maxsize
        cache = cache_of(function)
        typed = vars(function).get("cache_parameters", dict)().get("typed", False)
        if cache and typed:
            raise Unfaithful("the contents of a typed cache cannot be copied")
        results = list(cache.items())
        if size and cache:  # Each key is followed by its result, the oldest first.
            start = int(held[0] is CachedFunction)
            step = 3 if type(held[start + 2]) is type and "lru" in held[start + 2].__name__ else 2
            results = [(held[n], held[n + 1]) for n in range(start, len(held), step)[: len(cache)]]
        calls = [(_arguments(key), result) for key, result in results]
        return _new_cache, (size, typed), (vars(function), calls), None, None, _fill_cache

    def cls(self, cls: type) -> Any:
        members = dict(namespace_of(cls))
        seed = {name: members[name] for name in _NEEDED_AT_BIRTH if name in members}
        seed["__qualname__"] = _fact(cls, "__qualname__")
        name, bases = name_of(cls), _fact(cls, "__bases__")
        if not _fact(cls, "__flags__") & 1 << 9:  # It is written in C.
            return NotImplemented
        if "__subclasses__" in self._words and type.__subclasses__(cls):
            raise Unfaithful("the list of a class's subclasses cannot be copied")
        for member, value in list(members.items()):
            if member in _MADE_WITH_A_CLASS or type(value) is MemberDescriptorType:
                del members[member]
        # The methods go first, since the rest may hold objects of this class as keys.
        methods = {name: value for name, value in members.items() if type(value) is FunctionType}
        state = Call(_fill_class, cls, methods), members, _registered(cls)
        return _new_class, (type(cls), name, bases, seed), state, None, None, _finish_class

    def instance(self, value: Any) -> Any:
        """NotImplemented, if a library has a part in it and so knows best how to copy it."""
        cls = type(value)
        if id(cls) not in self._kinds:
            self._kinds[id(cls)] = _built_in_base(cls)
        base = self._kinds[id(cls)]
        if base is None:
            return NotImplemented
        slots = {}
        for owner in mro(cls)[:-1]:
            for name, slot in namespace_of(owner).items():
                if type(slot) is MemberDescriptorType:
                    try:
                        slots[name] = slot.__get__(value)
                    except AttributeError:
                        continue
        has_dict = _fact(cls, "__dictoffset__")
        attributes = object.__getattribute__(value, "__dict__") if has_dict else None
        items = _CONTAINERS[base][0](value) if base in _CONTAINERS else None
        args = (_SCALARS[base](value),) if base in _SCALARS else ()
        args = BaseException.args.__get__(value) if base is BaseException else args  # type: ignore[attr-defined]
        state = base, attributes, slots, items
        return _new_instance, (base, cls, args), state, None, None, _fill_instance


def _registered(cls: type) -> list[type]:
    """What `register` has made a virtual subclass of it."""
    if "_abc_impl" not in namespace_of(cls):
        return []
    references = sys.modules["_abc"]._get_dump(cls)[0]
    return [found for found in (reference() for reference in references) if found is not None]


def _built_in_base(cls: type) -> type | None:
    if not is_own_class(cls):
        return None
    bases = mro(cls)
    others = [b for b in bases if not (is_own_class(b) or module_of(b) in _MIXINS)]
    if issubclass(cls, BaseException):
        is_plain = others[0].__basicsize__ <= Warning.__basicsize__
        return BaseException if is_plain and module_of(others[0]) == "builtins" else None
    known = others[0] is object or others[0] in _SCALARS or others[0] in _CONTAINERS
    return others[0] if known and len(others) <= 2 else None


def _keyword_mark() -> object:
    """In a cache's key, it parts the positional arguments from the named ones."""
    probe = functools.lru_cache(None)(lambda x: x)
    probe(x=0)
    return next(iter(cache_of(probe)))[0]


def _arguments(key: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    parts = key if type(key) is tuple else (key,)
    cut = next((n for n, part in enumerate(parts) if part is _KEYWORD_MARK), len(parts))
    return parts[:cut], dict(zip(parts[cut + 1 :: 2], parts[cut + 2 :: 2]))


_KEYWORD_MARK = _keyword_mark()


def reduce_cell(cell: CellType) -> Any:
    """As an object of its own, so that closures which share a variable still do."""
    try:
        return _new_cell, (), (cell.cell_contents,), None, None, _fill_cell
    except ValueError:
        return _new_cell, ()


def reduce_code(code: CodeType) -> Any:
    return marshal.loads, (marshal.dumps(code),)


# The rest runs in the new interpreter.

_last_steps: list[Callable[[], object]] = []
_orphans: list[ModuleType] = []


def settle() -> None:
    """Once a parcel is unpacked."""
    while _last_steps:
        _last_steps.pop(0)()


def _update(module: ModuleType, names: dict[str, Any]) -> None:
    names_in(module).update(names)


def _new_module(name: str, file: str | None, variables: list[str]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update({v: Absent(v) for v in variables if str(v)[:2] != "__"})
    vars(module).update({"__builtins__": builtins}, **({"__file__": file} if file else {}))
    _orphans.append(module)
    return module


def _new_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, contents: tuple[Any]) -> None:
    cell.cell_contents = contents[0]


def _new_function(code: CodeType, home: ModuleType, name: str, closure: Any) -> FunctionType:
    return FunctionType(code, names_in(home), name, None, closure)


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    for part, value in state[0].items():
        setattr(function, part, value)
    function.__globals__.update(state[1])


def _new_cache(size: int | None, typed: bool) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return cached.__wrapped__(*args, **kwargs)

    cached = functools.lru_cache(size, typed)(call)
    return cached


def _fill_cache(cached: Any, state: tuple[dict[str, Any], list[Any]]) -> None:
    def replay() -> None:
        for (args, kwargs), result in state[1]:
            cached.__wrapped__ = functools.partial(lambda known, /, *_, **__: known, result)
            cached(*args, **kwargs)
        vars(cached).update(state[0])

    _last_steps.append(replay)


def _new_class(meta: type, name: str, bases: tuple[type, ...], seed: dict[str, Any]) -> Any:
    # A metaclass has done its work on the members already. ABCMeta's is kept elsewhere.
    cls: type = type.__new__(meta, name, bases, seed)
    if issubclass(meta, abc.ABCMeta):
        sys.modules["_abc"]._abc_init(cls)
    return cls


def _fill_class(cls: type, members: dict[str, Any]) -> None:
    for name, value in members.items():
        if name == "__init_subclass__":  # It has run for each subclass that is still to come.
            _last_steps.append(functools.partial(type.__setattr__, cls, name, value))
        else:
            type.__setattr__(cls, name, value)


def _finish_class(cls: type, state: tuple[None, dict[str, Any], list[type]]) -> None:
    _fill_class(cls, state[1])
    _last_steps.extend(functools.partial(abc.ABCMeta.register, cls, other) for other in state[2])  # type: ignore[arg-type]


def _new_instance(base: Any, cls: type, args: tuple[Any, ...]) -> Any:
    return base.__new__(cls, *args)


def _fill_instance(value: Any, state: tuple[type, Any, dict[str, Any], Any]) -> None:
    base, attributes, slots, items = state
    if attributes is not None:
        # The same dict, since it may be shared, or be the object itself.
        object.__setattr__(value, "__dict__", attributes)
    for name, content in slots.items():
        object.__setattr__(value, name, content)
    if items is not None:
        _CONTAINERS[base][1](value, items)
