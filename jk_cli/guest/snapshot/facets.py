"""The parts of an object's state: how each is read, compared and written back.

An object can have several. A subclass of `dict` has items and attributes, for example. All of
this goes through the built-in types' own methods, never those of a subclass.
"""

from __future__ import annotations

import array
import os
import random
import sys
from bisect import bisect
from collections import OrderedDict, deque
from contextlib import suppress
from itertools import accumulate, chain, compress, count
from operator import is_, is_not
from types import CellType, FunctionType, ModuleType
from typing import Any, Iterable, Iterator, Mapping

from ..inspect.kinds import SCALARS
from ..inspect.static import ABSENT, instance_dict, is_a, namespace_of
from ..run.own_modules import is_own_module
from .budget import Budget, OverBudget
from .caches import ANY_NAME, EDITS, can_be_edited, is_named_like_a_cache, was_filled_by_a_read

SECONDS_PER_ITEM = 1e-7
SECONDS_PER_BYTE = 1e-9
MANY_ITEMS = 1000


def is_same(old: Any, new: Any) -> bool:
    """The same object, or an equal number or text. Not `0.0` and `-0.0`, nor `1` and `True`."""
    if old is new:
        return True
    if type(old) is not type(new) or id(type(old)) not in SCALARS:
        return False
    return repr(old) == repr(new) if type(old) in (float, complex) else bool(old == new)


def changed_keys(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> list[Any]:
    return [
        key for key in {**old, **new} if not is_same(old.get(key, ABSENT), new.get(key, ABSENT))
    ]


class Facet:
    """This one is for state that is a list of other objects."""

    def read(self, obj: Any) -> Any:
        raise NotImplementedError

    def write(self, obj: Any, state: Any) -> None:
        raise NotImplementedError

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        """Without `to_restore`, the state need only serve to notice a change."""
        return self.read(obj)

    def children(self, state: Any) -> Iterable[Any]:
        return state  # type: ignore[no-any-return]

    def differs(self, obj: Any, state: Any) -> bool:
        now = self.read(obj)
        if len(now) != len(state):
            return True
        places = compress(count(), map(is_not, state, now))
        return not all(is_same(state[n], now[n]) for n in places)

    def is_changed(self, obj: Any, state: Any, written: set[str]) -> bool:
        """Whether it differs by more than a cache. The code assigns to the names in `written`."""
        return self.differs(obj, state)

    def holds_objects(self, obj: Any) -> bool:
        return True

    def can_restore(self, obj: Any, state: Any) -> bool:
        return True

    def size(self, state: Any) -> int:
        """The bytes that the state itself takes."""
        return 8 * len(state)

    def slim(self, state: Any) -> Any:
        """What to keep of a state that the run has not changed."""
        return state


class Items(Facet):
    """Of a list, a tuple, a set or a deque."""

    def __init__(self, base: Any) -> None:
        self._base = base

    def read(self, obj: Any) -> Any:
        return list(self._base.__iter__(obj))

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        length = self._base.__len__(obj)
        if length > MANY_ITEMS:
            budget.need_time(length * SECONDS_PER_ITEM)
            if not budget.take_memory(8 * length):
                raise OverBudget
        return self.read(obj)

    def write(self, obj: Any, state: Any) -> None:
        self._base.clear(obj)
        self._base.extend(obj, state)


class Members(Items):
    def differs(self, obj: Any, state: Any) -> bool:
        # A set's order can change when it grows and shrinks again.
        return super().differs(obj, state) and {*map(id, state)} != {*map(id, self.read(obj))}

    def write(self, obj: Any, state: Any) -> None:
        set.clear(obj)
        set.update(obj, state)


class Pairs(Items):
    """Of a dict: its keys and values in turn."""

    def read(self, obj: Any) -> Any:
        base = self._base
        # An ordered dict follows its order by hashing its keys.
        if base is OrderedDict and not SCALARS.issuperset(map(id, map(type, dict.keys(obj)))):
            base = dict
        return list(chain.from_iterable(base.items(obj)))

    def write(self, obj: Any, state: Any) -> None:
        self._base.clear(obj)
        for key, value in zip(state[::2], state[1::2]):
            self._base.__setitem__(obj, key, value)


class Rows(Facet):
    """The many small dicts or lists in one container, saved together since that is far quicker.

    The state is the length of each, and all of their items in one list.
    """

    def __init__(self, rows: list[Any]) -> None:
        self.rows, self._of_dicts = rows, type(rows[0]) is dict

    def read(self, obj: Any) -> Any:
        rows = chain.from_iterable(map(dict.items, self.rows)) if self._of_dicts else self.rows
        return list(map(len, self.rows)), list(chain.from_iterable(rows))

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        items = sum(map(len, self.rows)) * (1 + self._of_dicts) + 2 * len(self.rows)
        budget.need_time(items * SECONDS_PER_ITEM)
        if not budget.take_memory(8 * items):
            raise OverBudget
        return self.read(obj)

    def children(self, state: Any) -> Iterable[Any]:
        return state[1]  # type: ignore[no-any-return]

    def changed_rows(self, state: Any) -> Iterator[tuple[Any, list[Any]]]:
        """Each with the items that it had."""
        (lengths, items), (lengths_now, now) = state, self.read(None)
        ends = list(accumulate(lengths))
        width = 1 + self._of_dicts
        if lengths == lengths_now:
            places = compress(count(), map(is_not, items, now))
            suspects: Iterable[int] = {bisect(ends, place // width) for place in places}
        else:
            suspects = range(len(ends))
        for n in suspects:
            row, old = self.rows[n], items[(ends[n] - lengths[n]) * width : ends[n] * width]
            new = chain.from_iterable(row.items()) if self._of_dicts else row
            if len(row) != lengths[n] or not all(map(is_same, old, new)):
                yield row, old

    def differs(self, obj: Any, state: Any) -> bool:
        return next(self.changed_rows(state), None) is not None

    def write(self, obj: Any, state: Any) -> None:
        for row, old in list(self.changed_rows(state)):
            (Pairs(dict) if self._of_dicts else Items(list)).write(row, old)

    def size(self, state: Any) -> int:
        return 16 * len(state[0]) + 8 * len(state[1])


class Bytes(Facet):
    """Of a `bytearray` or an `array.array`."""

    def __init__(self, base: Any) -> None:
        self._base = base

    def read(self, obj: Any) -> Any:
        return self._base.__getitem__(obj, slice(None))

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        size = self._base.__sizeof__(obj)
        budget.need_time(size * SECONDS_PER_BYTE)
        if not budget.take_memory(size):
            raise OverBudget
        return self.read(obj)

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def holds_objects(self, obj: Any) -> bool:
        return False

    def differs(self, obj: Any, state: Any) -> bool:
        return bytes(self.read(obj)) != bytes(state)

    def write(self, obj: Any, state: Any) -> None:
        self._base.__setitem__(obj, slice(None), state)

    def size(self, state: Any) -> int:
        return memoryview(state).nbytes


class Cell(Facet):
    """A variable of a closure."""

    def read(self, obj: Any) -> Any:
        with suppress(ValueError):
            return [obj.cell_contents]
        return []

    def write(self, obj: Any, state: Any) -> None:
        if state:
            obj.cell_contents = state[0]
        else:
            del obj.cell_contents


class Field(Facet):
    """One of Python's own, such as an object's class."""

    def __init__(self, owner: type, name: str) -> None:
        self._field = vars(owner)[name]

    def read(self, obj: Any) -> Any:
        return [self._field.__get__(obj)]

    def write(self, obj: Any, state: Any) -> None:
        self._field.__set__(obj, state[0])


class RandomState(Facet):
    def read(self, obj: Any) -> Any:
        return random.Random.__mro__[1].getstate(obj)  # type: ignore[attr-defined]

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def differs(self, obj: Any, state: Any) -> bool:
        return bool(self.read(obj) != state)

    def write(self, obj: Any, state: Any) -> None:
        random.Random.__mro__[1].setstate(obj, state)  # type: ignore[attr-defined]


class WorkingFolder(Facet):
    """It is its own object too, since the process has only one."""

    def read(self, obj: Any) -> Any:
        with suppress(OSError):
            return [os.getcwd()]
        return []

    def write(self, obj: Any, state: Any) -> None:
        for folder in state:
            os.chdir(folder)


class LoadedModules(Facet):
    """The user's own, which Spyder drops and imports anew each time that it runs a file."""

    def read(self, obj: Any) -> Any:
        return {name: x for name, x in sys.modules.copy().items() if is_own_module(x)}

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def differs(self, obj: Any, state: Any) -> bool:
        return any(sys.modules.get(name) is not module for name, module in state.items())

    def write(self, obj: Any, state: Any) -> None:
        sys.modules.update(state)


WORKING_FOLDER, LOADED_MODULES = WorkingFolder(), LoadedModules()


class Globals:
    """Stands in for the module of a script that has ended, or of one that was dropped."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace


class Named(Facet):
    """State that is a dict of names."""

    def children(self, state: Any) -> Iterable[Any]:
        return state.values()  # type: ignore[no-any-return]

    def differs(self, obj: Any, state: Any) -> bool:
        now = self.read(obj)
        if (
            len(now) == len(state)
            and all(map(is_, now, state))
            and all(map(is_, now.values(), state.values()))
        ):
            return False
        return bool(changed_keys(state, now))

    def write(self, obj: Any, state: Any) -> None:
        for name in changed_keys(state, self.read(obj)):
            self.put(obj, name, state.get(name, ABSENT))

    def put(self, obj: Any, name: str, value: Any) -> None:
        stored = instance_dict(obj)
        assert stored is not None
        if value is ABSENT:
            dict.__delitem__(stored, name)
        else:
            dict.__setitem__(stored, name, value)

    def size(self, state: Any) -> int:
        return 200 + 32 * len(state)


class Attributes(Named):
    """An instance's `__dict__`, and the fields behind these descriptors."""

    def __init__(
        self, fields: Mapping[str, Any], is_library: bool, caches: Iterable[str] = ()
    ) -> None:
        self._fields, self.is_library, self._caches = fields, is_library, frozenset(caches)
        self._is_cache: dict[str, bool] = {}

    def read(self, obj: Any) -> Any:
        stored = instance_dict(obj)
        state = dict(dict.items(stored)) if stored else {}
        for name, field in self._fields.items():
            with suppress(AttributeError):
                state[name] = field.__get__(obj)
        return state

    def put(self, obj: Any, name: str, value: Any) -> None:
        if name not in self._fields:
            super().put(obj, name, value)
        elif value is ABSENT:
            self._fields[name].__delete__(obj)
        else:
            self._fields[name].__set__(obj, value)

    def is_cache(self, name: str) -> bool:
        known = self._is_cache.get(name)
        if known is None:
            by_name = type(name) is str and is_named_like_a_cache(name, self.is_library)
            known = self._is_cache[name] = by_name or name in self._caches
        return known

    def changed_names(self, obj: Any, state: Any, written: set[str]) -> list[str]:
        now, cls, is_known = self.read(obj), type(obj), ANY_NAME not in written
        return [
            name
            for name in changed_keys(state, now)
            if type(name) is not str
            or (name.lstrip("_") in written and name not in self._caches)
            or (EDITS in written and not self.is_library and can_be_edited(now.get(name)))
            or not (
                self.is_cache(name)
                or was_filled_by_a_read(cls, name, state.get(name, ABSENT), now.get(name), is_known)
            )
        ]

    def is_changed(self, obj: Any, state: Any, written: set[str]) -> bool:
        return self.differs(obj, state) and bool(self.changed_names(obj, state, written))


class ClassAttributes(Named):
    def read(self, obj: Any) -> Any:
        return {
            name: value
            for name, value in list(namespace_of(obj).items())
            if name[:2] != "__" or type(value) is FunctionType
        }

    def put(self, obj: Any, name: str, value: Any) -> None:
        if value is ABSENT:
            type.__delattr__(obj, name)
        else:
            type.__setattr__(obj, name, value)


class ModuleVariables(Named):
    """Of a module of the user's. Only the variables that the code can reach are followed."""

    def __init__(self, followed: Iterable[str]) -> None:
        self._followed = frozenset(followed)

    def read(self, obj: Any) -> Any:
        variables = list(dict.items(instance_dict(obj) or {}))
        # Python itself adds dunders, and the submodules that are imported.
        return {k: v for k, v in variables if k[:2] != "__" and not is_a(v, ModuleType)}

    def children(self, state: Any) -> Iterable[Any]:
        return [value for name, value in state.items() if name in self._followed]


_BUILT_IN: list[tuple[Any, Facet]] = [
    *((base, Pairs(base)) for base in (OrderedDict, dict)),
    *((base, Items(base)) for base in (list, tuple, frozenset, deque)),
    *((base, Bytes(base)) for base in (bytearray, array.array)),
    (set, Members(set)),
    (CellType, Cell()),
    (WorkingFolder, WORKING_FOLDER),
    (LoadedModules, LOADED_MODULES),
    (random.Random, RandomState()),
]


def built_in_facet(cls: type) -> Facet | None:
    return next((facet for base, facet in _BUILT_IN if issubclass(cls, base)), None)
