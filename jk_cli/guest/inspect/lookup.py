"""Finds the object that a NAME such as `cfg.paths["raw"]` refers to."""

from __future__ import annotations

import collections
import types
from typing import Any

from ..console.scopes import Scope
from ..protocol import Where
from ..run.own_modules import edited_modules, is_own_module
from ..run.recorder import Recorder, Refusal
from ..session import Session
from . import names, trust
from .kinds import DATA, base_named, is_unmapped, kind_of, leaf_base, library_class
from .static import ABSENT, attributes, class_attribute, instance_dict, is_a, name_of, package_of

# What `df.iloc` and the like give. Each looks at nothing but its table.
_VIEWS = "_LocationIndexer _ScalarAccessIndexer ExtensionArray"
_PANDAS_VIEWS = {f"pandas.{name}" for name in _VIEWS.split()}
# Known without reading the data of an xarray object.
_LABELS = ("shape", "dims", "sizes", "dtype", "attrs", "name", "ndim", "size", "nbytes")
_PLAIN_DESCRIPTORS = (
    *(types.MemberDescriptorType, types.FunctionType, staticmethod),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
_PLAIN_LOOKUPS = (object, type, types.ModuleType, types.SimpleNamespace, dict, list, tuple, str)


def _is_library_code(value: Any, step: str, key: Any) -> bool:
    """Whether this step stays within the memory of a known kind of object."""
    cls = type(value)
    if kind_of(cls) in (*DATA, "scalar") and library_class(cls) is cls:
        if step == "attribute" and key in _LABELS:
            return True
        # Other packages can add accessors, such as `df.hvplot`.
        added = (
            attributes(class_attribute(cls, key)).get("_accessor") if step == "attribute" else None
        )
        if added is not None and package_of(added) != package_of(cls):
            return False
        return package_of(cls) != "xarray" or trust.first_foreign(value) is None
    is_view = package_of(cls) == "pandas" and base_named(cls, _PANDAS_VIEWS)
    return bool(is_view) or leaf_base(value) is cls


def _is_stored(value: Any, name: str) -> bool:
    """Whether `getattr` would find it, or fail to, without calling anything."""
    cls = type(value)
    method = class_attribute(cls, "__getattribute__")
    if not any(method is class_attribute(plain, "__getattribute__") for plain in _PLAIN_LOOKUPS):
        return False
    stored = instance_dict(value) or {}
    members = [
        class_attribute(cls, name),
        class_attribute(value, name) if is_a(value, type) else ABSENT,
    ]
    for member in members:
        computes = class_attribute(type(member), "__get__") is not ABSENT
        yields = name in stored and class_attribute(type(member), "__set__") is ABSENT
        if computes and not (yields or is_a(member, _PLAIN_DESCRIPTORS)):
            return False
    is_found = name in stored or any(member is not ABSENT for member in members)
    falls_back = class_attribute(cls, "__getattr__") is not ABSENT or "__getattr__" in stored
    return is_found or not falls_back


def _can_step_aside(value: Any, step: str, key: Any) -> bool:
    if _is_library_code(value, step, key):
        return True
    if step == "attribute":
        return _is_stored(value, key)
    indexing = class_attribute(type(value), "__getitem__")
    builtins = (dict, list, tuple, str, bytes, bytearray, collections.deque)
    is_built_in = any(indexing is class_attribute(base, "__getitem__") for base in builtins)
    return is_built_in or (indexing is ABSENT and not is_a(value, type))


def _item(container: Any, key: Any) -> Any:
    cls = type(container)
    fills_itself = class_attribute(cls, "__missing__") is not ABSENT
    if fills_itself and cls is not collections.Counter:
        found = dict.__contains__(container, key) if is_a(container, dict) else key in container
        if not found:
            raise KeyError(key)  # Indexing could add the key.
    return container[key]


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name)
    except AttributeError as error:
        error.obj = None  # To suggest a name, Python would call the object's `__dir__`.
        raise


def look_up(session: Session, run: Recorder, name: str, where: Where | None) -> Any:
    (variable, steps), scope = names.parse(name), Scope(session, where)
    scope.warn_of(run, [variable])
    value = scope.namespace().get(variable, ABSENT)
    if value is ABSENT:
        raise NameError(f"name {variable!r} is not defined; `jk vars` lists the variables")
    if is_own_module(value) and any(value is m for m in edited_modules(session.shell).values()):
        run.warn(f"The file of `{variable}` has been edited, and the next cell will load it again.")
    for step, key in [*steps, ("", "")]:
        if kind_of(type(value)) == "array" and is_unmapped(value):
            raise Refusal(
                f"The {name_of(type(value))} in `{name}` maps memory that has been closed or cut "
                "short, so reading it would crash the kernel. Open it again."
            )
        if step and trust.is_beside_a_cell() and not _can_step_aside(value, step, key):
            raise trust.postpone(name, type(value))
        if step:
            value = _item(value, key) if step == "item" else _attribute(value, key)
    return value
