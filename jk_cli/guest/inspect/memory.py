"""How much memory each variable keeps alive. What several share is counted for the first."""

from __future__ import annotations

import array
import gc
import mmap
import os
import sys
import time
import types
from collections import defaultdict
from contextlib import suppress
from itertools import compress
from typing import Any, Callable, Iterable

from ..protocol import Facts
from ..reach import belongs_to_the_kernel
from ..snapshot.libraries import payload, plain
from .kinds import SCALARS, base_named, kind_of, memory_owner
from .static import is_a, mro, namespace_of, package_of

# After this long, and for a container this large, a sample stands for the whole.
EXACT_SECONDS = 1.2
_SHARING_SECONDS = 0.2
_NOTABLE_BYTES = 100_000
_HUGE = 3_000_000
_BATCH = 50_000
_SAMPLE = 2000
_CODE = (types.ModuleType, type, types.CodeType, types.BuiltinFunctionType)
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


class Weight:
    def __init__(self) -> None:
        self.bytes = 0.0
        self.is_estimated = False
        # What it holds that was counted for another variable.
        self.shared: dict[str, list[Any]] = defaultdict(list)


class Scales:
    def __init__(self, seconds: float = EXACT_SECONDS) -> None:
        self._exact_until = time.monotonic() + seconds
        self._owners: dict[int, str] = {}
        # The blocks of memory outside Python's heap, by their addresses or their owners' ids.
        self._blocks: set[object] = set()

    def weigh(self, name: str, values: list[Any]) -> Weight:
        weight, pending = Weight(), [(values, 1.0)]
        while pending:
            objects, factor = pending.pop()
            is_late = time.monotonic() > self._exact_until
            if len(objects) > (_SAMPLE * 2 if is_late else _HUGE):
                sample = objects[:: len(objects) // _SAMPLE | 1]
                factor, weight.is_estimated = factor * len(objects) / len(sample), True
                objects[:] = sample  # A second list would make each seem to be shared.
                sample.clear()
            elif len(objects) > _BATCH:
                batch = objects[-_BATCH:]
                del objects[-_BATCH:]
                pending.append((objects, factor))
                objects = batch
            single, multiple = self._unseen(name, objects, weight)
            for group, times in ((single, factor), (multiple, 1.0)):
                size, held = self._open(group)
                weight.bytes += size * times
                pending += [(held, times)] if held else []
        return weight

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

    def _open(self, objects: list[Any]) -> tuple[int, list[Any]]:
        """Their own size, and what they hold."""
        kinds = list(map(id, map(type, objects)))
        size, held = 0, []
        for kind in set(kinds):
            group = list(compress(objects, map(kind.__eq__, kinds)))
            cls = type(group[0])
            if issubclass(cls, _CODE) or belongs_to_the_kernel(cls):
                continue
            if cls is dict:  # Not a namespace, as a frame or a function has.
                group = [x for x in group if "__builtins__" not in x]
                held += [key for x in group if len(x) > 100 for key in x if type(key) is str]
            size += sum(map(_measure_for(cls), group)) + 16 * len(group) * (kind not in SCALARS)
            if cls is types.FunctionType:
                held += [part for f in group for part in (f.__closure__, f.__defaults__)]
            elif kind not in SCALARS:
                held += gc.get_referents(*group)
            if kind_of(cls) == "array":
                size += sum(self._open_array(value, held) for value in group)
            elif package_of(cls) in ("polars", "pyarrow") or kind_of(cls) == "tensor":
                size += sum(self._foreign_block(value) for value in group)
        return size, held

    def _open_array(self, value: Any, held: list[Any]) -> int:
        view, owner = plain(value), memory_owner(value)
        if owner is value and view.dtype.kind == "O":
            held += view.ravel("K").tolist()
        elif owner is not value:
            held.append(owner)
            # Memory from a C library is held by an object that does not tell its size.
            if not (
                kind_of(type(owner))
                or is_a(owner, _BUFFERS)
                or package_of(type(owner)) == "pyarrow"
            ):
                return self._once(id(owner), view.nbytes * (0 not in view.strides))
        return 0

    def _foreign_block(self, value: Any) -> int:
        with suppress(Exception):
            if base_named(type(value), ["torch.Tensor"]):
                tensor = sys.modules["torch"].Tensor
                storage = tensor.untyped_storage(value)
                return self._once(("tensor", storage.data_ptr()), storage.nbytes())
            block = payload(value)
            return self._once(*block) if block else 0
        return 0

    def _once(self, key: object, size: int) -> int:
        is_new = key not in self._blocks
        self._blocks.add(key)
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
        name: {"bytes": round(w.bytes), "estimated": w.is_estimated, "shares": {}}
        for name, w in weights.items()
    }
    until = time.monotonic() + _SHARING_SECONDS
    for name, weight in weights.items():
        for owner, shared in weight.shared.items():
            size = round(Scales(until - time.monotonic()).weigh(name, shared).bytes)
            if size >= _NOTABLE_BYTES:
                found[name]["shares"][owner] = found[owner]["shares"][name] = size
    return found
