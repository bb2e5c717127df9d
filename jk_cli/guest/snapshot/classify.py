"""What a snapshot does with each type of object."""

from __future__ import annotations

import enum
import io
import types
import weakref
from typing import Any, NamedTuple

from ..inspect.kinds import DATA, LEAVES, base_named, dotted, kind_of
from ..inspect.static import (
    ABSENT,
    class_attribute,
    is_a,
    module_of,
    mro,
    namespace_of,
    package_of,
    slots_of,
)
from ..reach import is_own_class
from .facets import Attributes, Facet, built_in_facet
from .libraries import POLARS, library_facet


class Role(enum.Enum):
    # It cannot change, or its state is the library's own business.
    FIXED = enum.auto()
    # Its facets hold all of its state.
    SAVED = enum.auto()
    # Some of its state is in C, out of our sight: a generator, for one.
    OPAQUE = enum.auto()
    # Half of it is outside the process, or its end has effects: a file, a connection, a widget.
    RESOURCE = enum.auto()
    # A lock, a logger or a registry. It is left alone, and keeping it alive does no harm.
    SERVICE = enum.auto()


class Treatment(NamedTuple):
    role: Role
    facets: tuple[Facet, ...] = ()
    # If it holds a resource or a lock, it is the Python half of a resource itself.
    may_be_a_handle: bool = False


_FIXED_TYPES: tuple[Any, ...] = (
    *(type(None), int, float, complex, str, bytes, range, slice, type(...), type(NotImplemented)),
    *(enum.Enum, property, types.CodeType, types.FrameType, types.TracebackType, weakref.ref),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    types.MethodDescriptorType,
)
_FIXED_NAMES = """
    numpy.generic numpy.MaskedConstant numpy._ArrayFunctionDispatcher numpy.SeedSequence
    pandas.BlockPlacement pandas.BlockValuesRefs polars.LazyFrame polars.Expr sklearn.Tree
    sklearn.BinaryTree64 scipy.cKDTree sympy.Basic shapely.Geometry datetime.tzinfo
    functools._lru_cache_wrapper functools.cached_property _abc._abc_data
    _collections._tuplegetter operator.attrgetter operator.itemgetter
"""
_FIXED = (LEAVES | set(_FIXED_NAMES.split())) - {"numpy.Generator", "numpy.RandomState"}
_FIXED_PACKAGES = ("pyarrow", "typing")
_LOCKS = ("_thread.lock", "_thread.RLock", "threading.Condition")
_SERVICE_NAMES = """
    logging.Logger logging.LoggerAdapter itertools.count pint.GenericPlainRegistry os._Environ
    weakref.WeakKeyDictionary weakref.WeakValueDictionary _weakrefset.WeakSet
    matplotlib.FigureCanvasBase matplotlib.RendererBase matplotlib.CallbackRegistry
    traitlets.SingletonConfigurable
"""
_SERVICES = {*_LOCKS, *_SERVICE_NAMES.split()}
_RESOURCE_PACKAGES = """
    sqlite3 sqlalchemy django peewee duckdb _duckdb h5py netCDF4 tables zarr logging threading
    concurrent multiprocessing asyncio _asyncio socket _socket subprocess tempfile mmap zmq requests
    urllib3 distributed ipywidgets comm tqdm tkinter _tkinter PyQt5 PyQt6 PySide6 pymongo redis
"""
_RESOURCES = frozenset(_RESOURCE_PACKAGES.split())
# Bookkeeping that reading or drawing updates, under names that do not say so.
_CACHES = {
    "pandas": "_blknos _blklocs _known_consolidated _is_consolidated refs _references _id _is_copy",
    "matplotlib": "_stale _renderer _transformed_path _invalidx _invalidy",
    "matplotlib.TransformNode": "_invalid _parents _inverted _affine",
    "matplotlib.AffineBase": "_mtx",
    "matplotlib.TransformedBbox": "_points",
}
# The base of all files, without the abstract class's own check.
_FILE: type = io.IOBase.__mro__[1]
_HEAP_TYPE = 1 << 9
_C_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def is_lock(value: Any) -> bool:
    return dotted(type(value)) in _LOCKS


def _written_in_c(cls: type) -> bool:
    if not vars(type)["__flags__"].__get__(cls) & _HEAP_TYPE:
        return True
    members = list(namespace_of(cls).items())
    return any(
        (is_a(m, _C_METHODS) and m.__objclass__ is cls)
        or (name == "__new__" and type(m) is types.BuiltinFunctionType and m.__self__ is cls)
        for name, m in members
    )


def _has_state_in_c(cls: type) -> bool:
    size = vars(type)["__basicsize__"].__get__
    return any(_written_in_c(base) and size(base) > size(object) for base in mro(cls))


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


def _is_resource(cls: type, is_library: bool) -> bool:
    def has(name: str) -> bool:
        return class_attribute(cls, name) is not ABSENT

    if issubclass(cls, (types.GeneratorType, types.CoroutineType)) or kind_of(cls) in DATA:
        return False
    if issubclass(cls, (_FILE, weakref.finalize)) or has("__del__"):
        return True
    closes = is_library and (has("close") or has("fileno"))
    return closes or not _RESOURCES.isdisjoint(map(package_of, mro(cls)))


def treatment_of(cls: type) -> Treatment:
    is_library, package = not is_own_class(cls), package_of(cls)
    if base_named(cls, _SERVICES) or issubclass(cls, weakref.ProxyTypes):
        return Treatment(Role.SERVICE)
    if cls is not io.FileIO and (issubclass(cls, _FIXED_TYPES) or base_named(cls, _FIXED)):
        if is_library or issubclass(cls, enum.Enum):
            return Treatment(Role.FIXED)
        return Treatment(Role.SAVED, (Attributes({}, is_library),))
    if package in _FIXED_PACKAGES and not _is_resource(cls, is_library):
        return Treatment(Role.FIXED)
    if _is_resource(cls, is_library):
        return Treatment(Role.RESOURCE)
    own = built_in_facet(cls) or library_facet(cls)
    fields = _public_fields(cls)
    is_opaque = not own and fields is None and _has_state_in_c(cls)
    if is_opaque and package in ("pandas", "matplotlib"):  # Lookup tables and fonts.
        return Treatment(Role.FIXED)
    facets = [own] if own else []
    fields = {**slots_of(cls), **(fields or {})}
    if issubclass(cls, tuple):  # Those of a struct such as `os.stat_result` are its items.
        fields = {}
    if own is not POLARS and (fields or vars(type)["__dictoffset__"].__get__(cls)):
        owners = {*map(package_of, mro(cls)), *map(dotted, mro(cls))}
        caches = [name for owner in owners for name in _CACHES.get(owner, "").split()]
        facets.append(Attributes(fields, is_library, caches))
    is_data = own or kind_of(cls) or package in ("matplotlib", "types", "functools", "builtins")
    return Treatment(
        Role.OPAQUE if is_opaque else Role.SAVED, tuple(facets), is_library and not is_data
    )
