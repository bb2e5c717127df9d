"""Named values on their way to a new interpreter: each is copied faithfully, or not at all."""

from __future__ import annotations

import decimal
import functools
import gc
import importlib
import io
import mmap
import os
import pickle
import shutil
import struct
import sys
import tempfile
import threading
import types
import typing
import weakref
from collections import OrderedDict
from typing import IO, Any, Callable

from ..inspect.static import attributes, class_attribute, module_of, namespace_of
from ..reach import CachedFunction, Reach, is_own_class, is_own_function, lineage
from ..run.own_modules import is_own_module, names_in
from . import arrays, definitions, guards, obstacles
from .arrays import Unfaithful

_IN_MEMORY_BYTES = 4 << 20
_KERNELS_OWN = ("ipykernel", "IPython", "spyder_kernels", "comm", "zmq")
_KERNELS_DATA = ("IPython.core.display", "IPython.lib.display", "IPython.utils")
_PANDAS_MANAGERS = ("BlockManager", "SingleBlockManager")
# Code tells these from their equals with `is`.
_MARKERS = [("numpy", "nan"), ("math", "nan"), ("argparse", "SUPPRESS")]


class NotCopied(Exception):
    def __init__(self, name: str, error: BaseException) -> None:
        is_deep = isinstance(error, RecursionError)
        why = "it is nested too deeply" if is_deep else str(error) or type(error).__name__
        super().__init__(f"`{name}` ({why})")


def _attribute(module: str, name: str, type_name: str) -> Any:
    value = getattr(importlib.import_module(module), name)
    if type(value).__name__ != type_name:
        raise Unfaithful(f"it is the session's own {module}.{name}")
    return value


def _stream(name: str) -> Any:
    return getattr(sys, name)


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython()


def _closed_file(name: Any, mode: str) -> Any:
    with open(os.devnull, mode.replace("x", "w")) as file:
        buffer: Any = getattr(file, "buffer", file)
        buffer.raw.name = name
        return file


def _reduce_file(file: Any) -> Any:
    if not file.closed:
        raise Unfaithful("it is an open file")
    return _closed_file, (file.name, getattr(file, "mode", "r"))


def _is_a_bare_handle(cls: type) -> bool:
    """Unless its author has written a way to copy it, a copy would have only a stale number."""
    ways = [class_attribute(cls, name) for name in ("__reduce__", "__reduce_ex__", "__getstate__")]
    has_a_way = any(type(way) is types.FunctionType for way in ways)
    return callable(class_attribute(cls, "fileno")) and not has_a_way


def _reduce_handle(handle: Any) -> Any:
    if obstacles.descriptor_of(handle) >= 0:
        raise Unfaithful("it is an open file or connection")
    return NotImplemented


def _reduce_molecule(molecule: Any) -> Any:
    """RDKit's own pickles drop its properties, and round its coordinates."""
    options = sys.modules["rdkit.Chem.rdchem"].PropertyPickleOptions
    whole = molecule.ToBinary(options.AllProps | options.CoordsAsDouble)
    return type(molecule), (whole,), vars(molecule) or None, None, None, _set_attributes


def _reduce_c_data(value: Any) -> Any:
    if not value._b_needsfree_:
        raise Unfaithful("it shares memory in a way that a copy would not")
    return NotImplemented


def _reduce_lock(lock: Any) -> Any:
    if repr(lock).startswith("<locked"):
        raise Unfaithful("it is a lock that is being held")
    return _new_lock, ("RLock" in repr(lock),)


def _new_lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()


def _weak_reference(target: Any) -> Any:
    return weakref.ref(set() if target is None else target)


def _finalizer(is_alive: bool, variable: str) -> Any:
    """It never acts, since what it would clean up is the session's."""
    if not is_alive:
        return weakref.finalize(set(), int)
    return weakref.finalize(sys, guards.stop, f"`{variable}` was about to run its finalizer")


def _mapping_proxy(mapping: Any) -> Any:
    return types.MappingProxyType(mapping)


def _type_variable(name: str, constraints: Any, options: dict[str, Any]) -> Any:
    return typing.TypeVar(name, *constraints, **options)


def _referent(view: Any) -> Any:
    return gc.get_referents(view)[-1]


def _call_method(owner: Any, name: str) -> Any:
    return getattr(owner, name)()


def _bind(function: Any, owner: Any) -> Any:
    return types.MethodType(function, owner)


def _set_attributes(value: Any, stored: dict[str, Any]) -> None:
    vars(value).update(stored)


def _reduce_to_attributes(value: Any) -> Any:
    return object.__new__, (type(value),), vars(value), None, None, _set_attributes


def _reduce_column_info(info: Any) -> Any:
    """Astropy's own pickles leave out fields that printing and saving a column need."""
    if not hasattr(info, "_attrs"):  # It is a class's, and describes no column.
        return NotImplemented
    remade = ("_parent_ref", "_format_funcs")
    fields = {name: value for name, value in attributes(info).items() if name not in remade}
    return type(info), (True,), fields, None, None, _set_fields


def _set_fields(value: Any, fields: dict[str, Any]) -> None:
    for name, field in fields.items():
        object.__setattr__(value, name, field)


def _reduce_view(name: str) -> Callable[[Any], Any]:
    return lambda view: (_call_method, (_referent(view), name))


# What `pickle` has no way for, or a way that would not do.
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    types.CellType: definitions.reduce_cell,
    types.CodeType: definitions.reduce_code,
    types.MappingProxyType: lambda proxy: (_mapping_proxy, (_referent(proxy),)),
    property: lambda p: (property, (p.fget, p.fset, p.fdel, p.__doc__)),
    classmethod: lambda method: (classmethod, (method.__func__,)),
    staticmethod: lambda method: (staticmethod, (method.__func__,)),
    weakref.ref: lambda reference: (_weak_reference, (reference(),)),
    weakref.WeakSet: lambda weak: (type(weak), (list(weak),)),
    weakref.WeakKeyDictionary: lambda weak: (type(weak), (dict(weak),)),
    weakref.WeakValueDictionary: lambda weak: (type(weak), (dict(weak),)),
    typing.TypeVar: lambda v: (
        _type_variable,
        (v.__name__, v.__constraints__, {"bound": v.__bound__, "covariant": v.__covariant__}),
    ),
    **dict.fromkeys([type(threading.Lock()), type(threading.RLock())], _reduce_lock),
    **dict.fromkeys([io.TextIOWrapper, io.BufferedReader, io.BufferedWriter], _reduce_file),
    **{
        type(getattr(mapping, name)()): _reduce_view(name)
        for mapping in ({}, OrderedDict())  # type: ignore[var-annotated]
        for name in ("keys", "values", "items")
    },
}
_UNNAMED_TYPES = {id(v): name for name, v in vars(types).items() if isinstance(v, type)}


class _Pickler(pickle.Pickler):
    def __init__(self, file: Any, blocks: arrays.Blocks, shell: Any, reach: Reach) -> None:
        super().__init__(file, protocol=5)
        self._blocks = blocks
        self.pandas_managers: list[Any] = []
        self.variable = ""
        self._shell = shell
        self._definitions = definitions.Definitions(shell.user_global_ns, reach)
        self._reducers: dict[int, Callable[[Any], Any]] = {}
        self._constants: dict[str, dict[int, str]] = {}
        self._decimal_context = decimal.getcontext()
        self._markers = {
            id(getattr(sys.modules[m], name)): (m, name) for m, name in _MARKERS if m in sys.modules
        }
        self._nans: dict[int, float] = {}

    def persistent_id(self, value: Any) -> Any:
        """`pickle` makes a new float each time, but a NaN is found in a list only as itself."""
        if type(value) is float and value != value and id(value) not in self._markers:
            self._nans[id(value)] = value
            return id(value), struct.pack("d", value)
        return self._markers.get(id(value))

    def dump(self, value: object) -> None:
        try:
            super().dump(value)
        finally:
            self._reducers.clear()  # They refer back to us, and a cycle would keep the data alive.

    def reducer_override(self, value: Any) -> Any:
        if value is sys.stdout or value is sys.stderr:
            return _stream, ("stdout" if value is sys.stdout else "stderr",)
        if value is self._shell:
            return _shell, ()
        if value is self._decimal_context:
            return decimal.getcontext, ()
        kind = id(type(value))
        if kind not in self._reducers:
            self._reducers[kind] = self._reducer_for(type(value))
        return self._reducers[kind](value)

    def _reducer_for(self, cls: type) -> Callable[[Any], Any]:
        bases, package = lineage(cls), module_of(cls).partition(".")[0]
        if issubclass(cls, type):
            return self._class
        if issubclass(cls, types.ModuleType):
            return self._definitions.module
        if ("numpy", "ndarray") in bases:
            return self._blocks.reduce
        if ("numpy", "void") in bases:
            return arrays.reduce_row
        if is_own_class(cls):
            return self._definitions.instance
        if cls is types.FunctionType:
            return functools.partial(_by_name_or, self._function)
        if cls is CachedFunction:
            return functools.partial(_by_name_or, self._definitions.cached_function)
        if cls is types.MethodType:
            return self._method
        if cls is mmap.mmap:
            return self._blocks.reduce_map
        if package == "pandas" and bases[0][1] in _PANDAS_MANAGERS:
            return self._pandas_manager
        if package == "pint" and "_REGISTRY" in namespace_of(cls):  # Its pickles change registry.
            return _reduce_to_attributes
        if ("astropy.table.table", "Table") in bases:  # Its pickles copy columns and drop groups.
            return _reduce_to_attributes
        # Its pickles work the formula out anew, from the table as it is now.
        if ("statsmodels.base.data", "ModelData") in bases:
            return _reduce_to_attributes
        if package == "patsy" and type(class_attribute(cls, "__getstate__")) is types.FunctionType:
            return _reduce_to_attributes
        if ("astropy.utils.data_info", "DataInfo") in bases:
            return _reduce_column_info
        if ("_ctypes", "_CData") in bases:
            return _reduce_c_data
        if cls is weakref.finalize:
            return lambda finalizer: (_finalizer, (finalizer.alive, self.variable))
        if package in _KERNELS_OWN and not module_of(cls).startswith(_KERNELS_DATA):
            return functools.partial(_refuse, "it is a part of the kernel")
        if ("traitlets.traitlets", "HasTraits") in bases:
            return functools.partial(_refuse, "a copy would lose its observers")
        if package == "multiprocessing" and "context" not in bases[0][0]:
            return functools.partial(_refuse, "it is shared with other processes")
        if ("rdkit.Chem.rdchem", "Mol") in bases:
            return _reduce_molecule
        if cls not in _REDUCERS and _is_a_bare_handle(cls):
            return _reduce_handle
        return _REDUCERS.get(cls, self._library_object)

    def _class(self, cls: type) -> Any:
        if definitions.can_be_imported(cls):
            return NotImplemented
        if id(cls) in _UNNAMED_TYPES:
            return _attribute, ("types", _UNNAMED_TYPES[id(cls)], "type")
        return self._definitions.cls(cls)

    def _function(self, function: Any) -> Any:
        """A library's may be there under another name than its own."""
        found = () if is_own_function(function) else _variables_of(str(function.__module__)).items()
        for name in (name for name, value in found if value is function):
            return _attribute, (function.__module__, name, "function")
        return self._definitions.function(function)

    def _method(self, method: Any) -> Any:
        if is_own_function(method.__func__):  # Its name may since have been given to another.
            return _bind, (method.__func__, method.__self__)
        return NotImplemented

    def _pandas_manager(self, manager: Any) -> Any:
        self.pandas_managers.append(manager)
        return NotImplemented

    def _library_object(self, value: Any) -> Any:
        """One that a library keeps under a name, such as a sentinel, must stay the only one."""
        cls = type(value)
        module = module_of(cls)
        if module not in self._constants:
            self._constants[module] = {id(v): n for n, v in _variables_of(module).items()}
        name = self._constants[module].get(id(value))
        if cls is object:
            module, name = self._sentinel(value)
        return NotImplemented if name is None else (_attribute, (module, name, cls.__name__))

    def _sentinel(self, value: object) -> tuple[str, str | None]:
        if "" not in self._constants:
            self._constants[""] = {
                id(found): f"{module}:{name}"
                for module in reversed(list(sys.modules))
                for name, found in _variables_of(module).items()
                if type(found) is object
            }
        module, _, name = self._constants[""].get(id(value), "").partition(":")
        return module, name or None


def _variables_of(library: str) -> dict[str, Any]:
    module = sys.modules.get(library)
    is_users = library in ("__main__", "__mp_main__", "builtins") or is_own_module(module)
    return {} if is_users else names_in(module).copy()


def _by_name_or(by_value: Callable[[Any], Any], function: Any) -> Any:
    return NotImplemented if definitions.can_be_imported(function) else by_value(function)


def _refuse(why: str, value: object) -> Any:
    raise Unfaithful(why)


class Parcel:
    """Values that are added to one parcel keep whatever they have in common.

    `check` is told the size so far, and raises to give up.
    """

    def __init__(self, shell: Any, reach: Reach, check: Callable[[int], None]) -> None:
        file = self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        blocks = self._blocks = arrays.Blocks()

        def write(data: Any) -> None:
            check(file.tell() + memoryview(data).nbytes + blocks.size)
            file.write(data)

        self._names: list[str] = []
        self._pickler = _Pickler(types.SimpleNamespace(write=write), blocks, shell, reach)

    def add(self, name: str, value: object) -> None:
        self._pickler.variable = name
        try:
            self._pickler.dump(value)
        except Exception as error:
            self._file.close()
            raise NotCopied(name, error) from None
        self._names.append(name)

    def seal(self) -> None:
        self.add("pandas", arrays.shared_tables(self._pickler.pandas_managers))

    def send(self, pipe: IO[bytes]) -> None:
        with self._file:
            pickle.dump((self._names, self._blocks.layouts()), pipe)
            self._blocks.write(pipe)
            self._file.seek(0)
            shutil.copyfileobj(self._file, pipe)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._nans: dict[int, float] = {}

    def persistent_load(self, key: Any) -> Any:
        if type(key[0]) is str:
            return getattr(importlib.import_module(key[0]), key[1])
        return self._nans.setdefault(key[0], struct.unpack("d", key[1])[0])


# Each holds all that it unpacked, including what is otherwise held only weakly here.
_unpicklers: list[_Unpickler] = []


def receive(pipe: IO[bytes]) -> list[Any]:
    """In the new interpreter: the values, in the order in which they were added."""
    names, layouts = pickle.load(pipe)
    arrays.receive(layouts, pipe)
    unpickler, values = _Unpickler(pipe), []
    _unpicklers.append(unpickler)
    for name in names:
        try:
            values.append(unpickler.load())
        except Exception as error:
            raise NotCopied(name, error) from None
    arrays.mark_shared(values.pop())
    arrays.settle()
    definitions.settle()
    return values
