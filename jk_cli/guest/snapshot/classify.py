"""What a snapshot does with each type of object."""

from __future__ import annotations

import builtins
import dis
import enum
import gc
import io
import types
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

from ..inspect.kinds import DATA, LEAVES, SCALARS, base_named, dotted, kind_of
from ..inspect.static import (
    ABSENT,
    attributes,
    class_attribute,
    is_a,
    is_written_in_c,
    module_of,
    mro,
    name_of,
    namespace_of,
    package_of,
    slots_of,
)
from ..reach import is_own_class
from .facets import Attributes, Facet, built_in_facet
from .figures import Callbacks, figure_facets
from .lazy_files import READERS, LazyRead
from .libraries import POLARS, RECORD, library_facets


class Role(enum.Enum):
    # It cannot change, or its state is the library's own business.
    FIXED = enum.auto()
    # Its facets hold all of its state.
    SAVED = enum.auto()
    # Some of its state is in C, out of our sight: a generator, for one.
    OPAQUE = enum.auto()
    # Half of it is outside the process, or its end has effects: a file, a connection, a widget.
    RESOURCE = enum.auto()
    # A view of a buffer, which cannot be closed or resized while we hold the view.
    LOAN = enum.auto()
    # A lock or a logger. It is left alone, and keeping it alive does no harm.
    SERVICE = enum.auto()
    # A file that its library opens again when it is needed. So it can be held, once it is closed.
    REOPENS = enum.auto()
    # Left alone too, but outside a library's object it is the user's data.
    REGISTRY = enum.auto()


class Treatment(NamedTuple):
    role: Role
    facets: tuple[Facet, ...] = ()
    # If it holds a resource or a lock, it is the Python half of a resource itself.
    may_be_a_handle: bool = False
    # Its class can be closed, so it is a resource unless it holds nothing at all.
    closes: bool = False


_FIXED_TYPES: tuple[Any, ...] = (
    *(type(None), int, float, complex, str, bytes, range, slice, type(...), type(NotImplemented)),
    *(enum.Enum, property, types.CodeType, types.FrameType, types.TracebackType, weakref.ref),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    types.MethodDescriptorType,
)
_FIXED_NAMES = """
    numpy.generic numpy.MaskedConstant numpy._ArrayFunctionDispatcher
    pandas.BlockPlacement pandas.BlockValuesRefs polars.LazyFrame polars.Expr
    sympy.Basic shapely.Geometry shapely.STRtree pyproj.CRS datetime.tzinfo
    functools.cached_property _abc._abc_data
    _collections._tuplegetter operator.attrgetter operator.itemgetter
"""
_FIXED = (LEAVES | set(_FIXED_NAMES.split())) - {"numpy.Generator", "numpy.RandomState"}
_FIXED_PACKAGES = ("pyarrow", "typing")
_LOCKS = ("_thread.lock", "_thread.RLock", "threading.Condition")
_SERVICE_NAMES = """
    logging.Logger logging.LoggerAdapter matplotlib.FigureCanvasBase matplotlib.RendererBase
    traitlets.SingletonConfigurable
"""
_SERVICES = {*_LOCKS, *_SERVICE_NAMES.split()}
_REGISTRY_NAMES = """
    itertools.count pint.GenericPlainRegistry os._Environ weakref.WeakKeyDictionary
    weakref.WeakValueDictionary _weakrefset.WeakSet
"""
_REGISTRIES = frozenset(_REGISTRY_NAMES.split())
_RESOURCE_PACKAGES = """
    sqlite3 sqlalchemy django peewee duckdb _duckdb h5py netCDF4 tables zarr logging threading
    concurrent multiprocessing asyncio _asyncio socket _socket subprocess tempfile mmap zmq requests
    urllib3 distributed ipywidgets comm tqdm tkinter _tkinter PyQt5 PyQt6 PySide6 pymongo redis
"""
_RESOURCES = frozenset(_RESOURCE_PACKAGES.split())
# These have a `close` or a `__del__`, but all of their state is in memory.
_IN_MEMORY = ("PIL.Image", "openpyxl.Workbook", "mne.BaseRaw")
# The same, but in C. Their attributes point there, so earlier ones must not be put back.
_POINTERS = ("lightgbm.Booster", "lightgbm.Dataset", "xgboost.Booster", "xgboost.DMatrix")
# Bookkeeping that reading or drawing updates, under names that do not say so.
_CACHES = {
    "pandas": "_blknos _blklocs _known_consolidated _is_consolidated refs _references _id _is_copy",
    "astropy": "cache",
    "scipy": "_has_sorted_indices _has_canonical_format",
    "matplotlib": "_stale _renderer _transformed_path _invalidx _invalidy",
    "matplotlib.TransformNode": "_invalid _parents _inverted _affine",
    "matplotlib.AffineBase": "_mtx",
    "matplotlib.TransformedBbox": "_points",
}
# The base of all files, without the abstract class's own check.
_FILE: type = io.IOBase.__mro__[1]
_CLEANS_UP = ("SETUP_FINALLY", "SETUP_WITH", "PUSH_EXC_INFO")
_SEARCHED_OBJECTS = 200


def is_lock(value: Any) -> bool:
    return dotted(type(value)) in _LOCKS


def has_state_in_c(cls: type) -> bool:
    size = vars(type)["__basicsize__"].__get__
    return any(is_written_in_c(base) and size(base) > size(object) for base in mro(cls))


def _public_fields(cls: type) -> dict[str, Any] | None:
    """The fields of a type written in C, if they are all that it has."""
    found: dict[str, Any] = {}
    if issubclass(cls, BaseException):
        return {"args": vars(BaseException)["args"]}
    if issubclass(cls, (types.SimpleNamespace, types.MethodType, classmethod, staticmethod)):
        return {
            n: class_attribute(cls, n)
            for n in ("__func__", "__self__")
            if class_attribute(cls, n) is not ABSENT
        }
    if base_named(cls, ["functools.partial"]):
        return found
    in_pandas = [
        b for b in mro(cls) if module_of(b) in ("pandas._libs.internals", "pandas._libs.arrays")
    ]
    for base in in_pandas:
        members = namespace_of(base).items()
        found.update((n, m) for n, m in members if type(m) is types.GetSetDescriptorType)
    computed = ("shape", "size", "nbytes", "T", "ndim", "__dict__", "__weakref__")
    return {n: m for n, m in found.items() if n not in computed} if in_pandas else None


def _is_in_memory(cls: type) -> bool:
    is_known = kind_of(cls) in DATA or base_named(cls, (*_IN_MEMORY, *_POINTERS)) is not None
    is_known |= cls is io.StringIO or cls is io.BytesIO
    return is_known or issubclass(cls, (types.GeneratorType, types.CoroutineType))


def _is_resource(cls: type) -> bool:
    if _is_in_memory(cls):
        return False
    if issubclass(cls, (_FILE, weakref.finalize)) or class_attribute(cls, "__del__") is not ABSENT:
        return True
    return not _RESOURCES.isdisjoint(map(package_of, mro(cls)))


def _closes(cls: type) -> bool:
    if _is_in_memory(cls):
        return False
    methods = (class_attribute(cls, name) for name in ("close", "fileno"))
    return any(method is not ABSENT for method in methods) and not is_own_class(cls)


def is_a_closed_file(obj: Any) -> bool:
    with suppress(ValueError):  # It has been detached.
        return package_of(type(obj)) == "_io" and is_a(obj, _FILE) and obj.closed
    return False


def holds_nothing(obj: Any) -> bool:
    return all(x is None or is_a(x, (bool, weakref.ref)) for x in attributes(obj).values())


def hides_a_resource(opaque: Any) -> bool:
    """Such as a `csv.writer`, or a generator that has a `with` block to leave."""
    found = [opaque]
    for obj in found:
        cls = type(obj)
        if cls is types.GeneratorType and obj.gi_frame is not None:
            if any(step.opname in _CLEANS_UP for step in dis.get_instructions(obj.gi_code)):
                return True
        elif _is_resource(cls) or _closes(cls):
            return True
        is_namespace = cls is dict and (obj is vars(builtins) or "__builtins__" in obj)
        is_long = any(cls is x for x in (list, tuple, dict, set)) and len(obj) > _SEARCHED_OBJECTS
        is_code = issubclass(cls, (type, types.ModuleType, types.FunctionType))
        if not (is_namespace or is_long or is_code or base_named(cls, _SERVICES)):
            held = [x for x in gc.get_referents(obj) if id(type(x)) not in SCALARS]
            found += held[: _SEARCHED_OBJECTS - len(found)]
    return False


def is_of_unknown_size(obj: Any, role: Role) -> bool:
    """Whether it may keep any amount of memory alive, out of our sight."""
    package = package_of(type(obj)).lstrip("_")
    is_small = package in ("builtins", "itertools", "csv", "io", "re", "contextvars")
    # Some libraries give their types no module, as Pillow does for an image's pixels.
    is_small &= package != "builtins" or name_of(type(obj)).islower()
    return kind_of(type(obj)) == "lazy" or (role is Role.OPAQUE and not is_small)


def treatment_of(cls: type) -> Treatment:
    is_library, package = not is_own_class(cls), package_of(cls)
    if base_named(cls, _SERVICES) or issubclass(cls, weakref.ProxyTypes):
        return Treatment(Role.SERVICE)
    if base_named(cls, _REGISTRIES):
        return Treatment(Role.REGISTRY)
    if base_named(cls, ["xarray.AbstractDataStore"]):
        return Treatment(Role.REOPENS)
    if base_named(cls, READERS):
        return Treatment(Role.SAVED, (LazyRead(),))
    if base_named(cls, _POINTERS) or cls is io.StringIO or cls is io.BytesIO:
        return Treatment(Role.OPAQUE)
    if base_named(cls, ["numpy.void"]):
        return Treatment(Role.SAVED, RECORD)
    if base_named(cls, ["matplotlib.CallbackRegistry"]):
        return Treatment(Role.SAVED, (Callbacks(),))
    if cls is not io.FileIO and (issubclass(cls, _FIXED_TYPES) or base_named(cls, _FIXED)):
        has_attributes = vars(type)["__dictoffset__"].__get__(cls) or not is_library
        is_a_value = issubclass(cls, (int, float, complex, str, bytes)) or not is_library
        if issubclass(cls, enum.Enum) or not (has_attributes and is_a_value):
            return Treatment(Role.FIXED)
        slots = {name: f for name, f in slots_of(cls).items() if is_own_class(f.__objclass__)}
        return Treatment(Role.SAVED, (Attributes(slots, is_library),))
    closes = _closes(cls)
    if _is_resource(cls) or (closes and has_state_in_c(cls)):
        return Treatment(Role.RESOURCE)
    if package in _FIXED_PACKAGES:
        return Treatment(Role.RESOURCE if closes else Role.FIXED)
    built_in = built_in_facet(cls)
    facets = [built_in] if built_in else list(library_facets(cls))
    own = facets[0] if facets else None
    fields = _public_fields(cls)
    is_opaque = not own and fields is None and has_state_in_c(cls)
    if is_opaque and package in ("pandas", "matplotlib"):  # Lookup tables and fonts.
        return Treatment(Role.FIXED)
    fields = {**slots_of(cls), **(fields or {})}
    if issubclass(cls, tuple):  # Those of a struct such as `os.stat_result` are its items.
        fields = {}
    if own is not POLARS and (fields or vars(type)["__dictoffset__"].__get__(cls)):
        owners = {*map(package_of, mro(cls)), *map(dotted, mro(cls))}
        caches = [name for owner in owners for name in _CACHES.get(owner, "").split()]
        facets.append(Attributes(fields, is_library, caches))
    facets += figure_facets(cls)
    is_data = own or kind_of(cls) or package in ("matplotlib", "types", "functools", "builtins")
    role = Role.OPAQUE if is_opaque else Role.SAVED
    return Treatment(role, tuple(facets), is_library and not is_data, closes)
