"""How much memory each variable keeps alive. What several share is counted for the first."""

from __future__ import annotations

import array
import builtins
import gc
import mmap
import os
import sys
import time
import types
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import compress
from typing import Any, Callable, Iterable

from ..protocol import Facts
from ..reach import belongs_to_the_kernel, is_own_class
from ..run.own_modules import names_in
from ..snapshot.arrays import plain
from ..snapshot.classify import has_state_in_c
from .kinds import DATA, SCALARS, base_named, kind_of, memory_owner
from .static import is_a, mro, name_of, namespace_of, package_of

# After this long, and for a container this large, a sample stands for the whole.
EXACT_SECONDS = 1.2
_SHARING_SECONDS = 0.2
_NOTABLE_BYTES = 100_000
_HUGE = 3_000_000
_BATCH = 50_000
_SAMPLE = 5000
_TYPICAL = 10
_HEADER_BYTES = 16
_KNOWN_PACKAGES = ("numpy", "pandas", "matplotlib")
_CODE = (types.ModuleType, types.CodeType, types.BuiltinFunctionType)
_BUFFERS = (bytes, bytearray, memoryview, array.array, mmap.mmap)


def _counts(objects: list[Any]) -> Iterable[int]:
    return map(sys.getrefcount, objects)


# That of an object in a batch which one other object holds. We cannot meet it a second time.
_HELD_ONCE = next(iter(_counts([object()]))) + 1


def process_bytes() -> int | None:
    with suppress(Exception):
        return int(sys.modules["psutil"].Process().memory_info().rss)
    with suppress(OSError), open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return None


def _measure_for(cls: type) -> Callable[[Any], int]:
    """A `__sizeof__` that is not Python's or NumPy's own can run anything."""
    methods = (namespace_of(base).get("__sizeof__") for base in mro(cls))
    return next(
        method
        for method in methods
        if type(method) is types.MethodDescriptorType
        and package_of(method.__objclass__) in ("builtins", "collections", "array", "numpy", "_io")
    )


def _hides_memory(cls: type) -> bool:
    """Whether it is a library's object in C, which does not tell how much it holds."""
    package = package_of(cls)
    if package == "builtins":  # Some libraries give their types no module.
        name = name_of(cls)
        return name[0].isupper() and name not in vars(builtins) and name != "PyCapsule"
    is_a_library = "-packages" in str(names_in(sys.modules.get(package)).get("__file__"))
    return is_a_library and package not in _KNOWN_PACKAGES and has_state_in_c(cls)


def _by_type(objects: list[Any]) -> list[list[Any]]:
    kinds = list(map(id, map(type, objects)))
    return [list(compress(objects, map(kind.__eq__, kinds))) for kind in set(kinds)]


def _arrow_buffers(value: Any) -> list[Any]:
    """A slice, or a selection of columns, has the same buffers as the whole."""
    for name in ("columns", "chunks"):
        if hasattr(type(value), name):
            return [buffer for part in getattr(value, name) for buffer in _arrow_buffers(part)]
    if hasattr(type(value), "buffers"):
        return [buffer for buffer in value.buffers() if buffer is not None]
    return [value] if hasattr(type(value), "address") else []


class Weight:
    def __init__(self) -> None:
        self.bytes = 0.0
        self.is_estimated = self.is_partial = False
        # What it holds that was counted for another variable.
        self.shared: dict[str, list[Any]] = defaultdict(list)


class Scales:
    def __init__(self, seconds: float = EXACT_SECONDS) -> None:
        self._exact_until = time.monotonic() + seconds
        self._owners: dict[int, str] = {}
        # The addresses of the blocks of memory that C libraries own.
        self._blocks: set[int] = set()

    def weigh(self, name: str, values: list[Any]) -> Weight:
        weight, pending = Weight(), [(values, 1.0)]
        while pending:
            objects, factor = pending.pop()
            if len(objects) > (_SAMPLE * 2 if time.monotonic() > self._exact_until else _HUGE):
                samples = self._sampled(objects, factor)
                weight.is_estimated |= any(times > factor for _, times in samples)
                pending += samples[1:]
                objects, factor = samples[0]
            if len(objects) > _BATCH:
                pending.append((objects, factor))
                objects, rest = objects[-_BATCH:], objects
                del rest[-_BATCH:]
            single, multiple = self._unseen(name, objects, weight)
            for unseen, times in ((single, factor), (multiple, 1.0)):
                for group in _by_type(unseen):
                    size, held = self._open(group, weight)
                    # In a sample, a few of a kind do not stand for many.
                    scale = times if len(group) >= _TYPICAL else 1.0
                    weight.bytes += size * scale
                    pending += [(held, scale)] if held else []
        return weight

    def _sampled(self, objects: list[Any], factor: float) -> list[tuple[list[Any], float]]:
        """Of the commonest type only, since one array among a million numbers can be most of it."""
        usual = Counter(map(id, map(type, objects[:: len(objects) // 100]))).most_common(1)[0][0]
        is_usual = list(map(usual.__eq__, map(id, map(type, objects))))
        many = list(compress(objects, is_usual))
        others = list(compress(objects, map(False.__eq__, is_usual)))
        objects.clear()  # A second list would make each seem to be shared.
        step = (
            1
            if kind_of(type(many[0])) in DATA and len(many) < _HUGE / 10
            else len(many) // _SAMPLE | 1
        )
        return [(many[::step], factor * len(many) / len(many[::step])), (others, factor)]

    def _unseen(self, name: str, objects: list[Any], weight: Weight) -> tuple[list[Any], list[Any]]:
        is_single = list(map(_HELD_ONCE.__ge__, _counts(objects)))
        others = list(compress(objects, map(False.__eq__, is_single)))
        by_id = dict(zip(map(id, others), others))
        for key in by_id.keys() & self._owners.keys():
            value, owner = by_id.pop(key), self._owners[key]
            if owner != name and len(weight.shared[owner]) < _SAMPLE:
                weight.shared[owner].append(value)
        self._owners.update(dict.fromkeys(by_id, name))
        return list(compress(objects, is_single)), list(by_id.values())

    def _open(self, group: list[Any], weight: Weight) -> tuple[int, list[Any]]:
        """For objects of one type: their own size, and what they hold."""
        cls = type(group[0])
        if issubclass(cls, type):
            return 0, [
                v for c in filter(is_own_class, group) for v in list(namespace_of(c).values())
            ]
        if issubclass(cls, _CODE) or belongs_to_the_kernel(cls):
            return 0, []
        if id(cls) in SCALARS:
            return sum(map(_measure_for(cls), group)), []
        held: list[Any] = []
        if cls is dict:  # Not a namespace, as a frame or a function has.
            group = [x for x in group if "__builtins__" not in x]
            held += [key for x in group if len(x) > 100 for key in x if type(key) is str]
        size = sum(map(_measure_for(cls), group)) + _HEADER_BYTES * len(group)
        if cls is types.FunctionType:
            return size, [part for f in group for part in (f.__closure__, f.__defaults__)]
        if package_of(cls) == "polars" and kind_of(cls) in DATA:
            weight.is_estimated = True  # It tells nothing of what its tables share.
            return size + sum(value.estimated_size() for value in group), []
        held += gc.get_referents(*group)
        if kind_of(cls) == "array":
            size += sum(self._open_array(value, held) for value in group)
        elif base_named(cls, ["torch.Tensor"]):
            with suppress(RuntimeError):  # A sparse one has no storage.
                storages = map(sys.modules["torch"].Tensor.untyped_storage, group)
                size += sum(self._once(s.data_ptr(), s.nbytes()) for s in storages)
        elif package_of(cls) == "pyarrow":
            size += sum(self._once(b.address, b.size) for x in group for b in _arrow_buffers(x))
        else:
            weight.is_partial |= _hides_memory(cls)
        return size, held

    def _open_array(self, value: Any, held: list[Any]) -> int:
        view, owner = plain(value), memory_owner(value)
        if owner is value:
            held += view.ravel("K").tolist() if view.dtype.kind == "O" else []
        elif kind_of(type(owner)) or is_a(owner, _BUFFERS):
            held.append(owner)
        elif 0 not in view.strides:  # Its owner is a C library's, and does not tell its size.
            return self._once(view.__array_interface__["data"][0], view.nbytes)
        return 0

    def _once(self, address: int, size: int) -> int:
        is_new = address not in self._blocks
        self._blocks.add(address)
        return size * is_new


def _is_a_view(value: Any) -> bool:
    return kind_of(type(value)) == "array" and memory_owner(value) is not value


def weigh_all(variables: dict[str, Any], others: dict[str, list[Any]]) -> dict[str, Facts]:
    """`others` count only for what no variable keeps alive."""
    roots = {
        name: [variables[name]]
        for name in sorted(variables, key=lambda n: _is_a_view(variables[n]))
    }
    scales = Scales()
    weights = {name: scales.weigh(name, list(held)) for name, held in {**roots, **others}.items()}
    found: dict[str, Facts] = {
        name: {
            "bytes": round(w.bytes),
            "estimated": w.is_estimated,
            "at_least": w.is_partial,
            "shares": {},
        }
        for name, w in weights.items()
    }
    until = time.monotonic() + _SHARING_SECONDS
    for name, weight in weights.items():
        for owner, shared in weight.shared.items():
            size = round(Scales(until - time.monotonic()).weigh(name, shared).bytes)
            if size >= _NOTABLE_BYTES:
                found[name]["shares"][owner] = found[owner]["shares"][name] = size
    return found
