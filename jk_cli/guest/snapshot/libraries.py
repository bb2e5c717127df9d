"""State that the data libraries keep in C, where attributes do not reach."""

from __future__ import annotations

import array as arrays
import io
import mmap
import re
import sys
from operator import is_
from typing import Any, Callable, Iterable, NamedTuple

from ..inspect.kinds import base_named, kind_of, memory_owner
from ..inspect.static import attributes, is_a, package_of
from .arrays import Array, have_same_items, plain
from .budget import Budget, OverBudget
from .facets import SECONDS_PER_BYTE, Facet, is_same

_SIZED = (id(str), id(bytes), id(bytearray))


class Generator(Facet):
    """The position of one of NumPy's bit generators."""

    def read(self, obj: Any) -> Any:
        return obj.state

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def _comparable(self, state: Any) -> Any:
        if type(state) is dict:
            return {key: self._comparable(item) for key, item in state.items()}
        return state.tobytes() if hasattr(state, "tobytes") else state

    def differs(self, obj: Any, state: Any) -> bool:
        return bool(self._comparable(self.read(obj)) != self._comparable(state))

    def write(self, obj: Any, state: Any) -> None:
        obj.state = state


class ModernGenerator(Generator):
    def read(self, obj: Any) -> Any:
        return obj.bit_generator.state

    def write(self, obj: Any, state: Any) -> None:
        obj.bit_generator.state = state


class LegacyGenerator(Generator):
    def read(self, obj: Any) -> Any:
        return obj.get_state(legacy=False)

    def write(self, obj: Any, state: Any) -> None:
        obj.set_state(state)


class Seeds(Generator):
    """A `SeedSequence` counts the children that it has spawned."""

    def write(self, obj: Any, state: Any) -> None:
        type(obj).__init__(obj, **state)


class TorchGenerator(Generator):
    def read(self, obj: Any) -> Any:
        return obj.get_state()

    def _comparable(self, state: Any) -> Any:
        return state.tolist()

    def write(self, obj: Any, state: Any) -> None:
        obj.set_state(state)


_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


class SavedTensor(NamedTuple):
    storage: Any
    copy: Any
    learns: bool
    retains_gradient: bool
    # Its place in the graph of operations, its gradient, and its hooks.
    origin: Any
    gradient: Any
    hooks: list[Any]


class Tensor(Facet):
    def _read(self, obj: Any, copy: Any) -> SavedTensor:
        retains = getattr(obj, "retains_grad", False)
        gradient = obj.grad if obj.is_leaf or retains else None
        hooks = [getattr(obj, name, None) for name in _HOOKS]
        return SavedTensor(obj.data, copy, obj.requires_grad, retains, obj.grad_fn, gradient, hooks)

    def read(self, obj: Any) -> Any:
        return self._read(obj, obj.data.clone())

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        size = obj.numel() * obj.element_size()
        budget.need_time(size * SECONDS_PER_BYTE)
        is_ordinary = str(obj.device) == "cpu" and str(obj.layout) == "torch.strided"
        if not (is_ordinary and budget.take_memory(size)):
            raise OverBudget
        return self.read(obj)

    def children(self, state: Any) -> Iterable[Any]:
        return [state.gradient, *state.hooks]

    def holds_objects(self, obj: Any) -> bool:
        return False

    def differs(self, obj: Any, state: Any) -> bool:
        now, copy = self._read(obj, None), state.copy
        data = now.storage
        if (data.shape, data.dtype, data.device) != (copy.shape, copy.dtype, copy.device):
            return True
        if not all(map(is_, (*now[2:-1], *now.hooks), (*state[2:-1], *state.hooks))):
            return True
        return not (data.equal(copy) or ((data == copy) | ((data != data) & (copy != copy))).all())

    def can_restore(self, obj: Any, state: Any) -> bool:
        # A tensor can be taken out of a graph, unless it is a view, but never put back into one.
        can_detach = state.origin is None and not obj._is_view()
        retains = getattr(obj, "retains_grad", False)
        return retains == state.retains_gradient and (obj.grad_fn is state.origin or can_detach)

    def write(self, obj: Any, state: Any) -> None:
        storage, gradient = state.storage, state.gradient
        if not storage.equal(state.copy):
            storage.copy_(state.copy)
        if state.origin is None and obj.grad_fn is not None:
            obj.detach_()
        obj.data = storage
        if obj.is_leaf:
            obj.requires_grad = state.learns
        if gradient is None:
            obj.grad = None
        else:  # It has to match for this moment, and may not have been restored itself yet.
            own, gradient.data = gradient.data, storage
            obj.grad, gradient.data = gradient, own
        for name, hooks in zip(_HOOKS, state.hooks):
            if hooks is None and getattr(obj, name, None) is not None:
                getattr(obj, name).clear()  # The graph may hold it too.
                setattr(obj, name, None)

    def size(self, state: Any) -> int:
        return int(state.copy.numel() * state.copy.element_size())


def learning_from(tensors: list[Any]) -> list[Any]:
    """The tensors whose gradients a backward pass from these would fill."""
    steps = [tensor.grad_fn for tensor in tensors]
    seen = set(steps)
    for step in steps:
        earlier = {source for source, _ in step.next_functions if source is not None} - seen
        seen |= earlier
        steps += earlier
    return [step.variable for step in steps if hasattr(step, "variable")]


class Parts(Facet):
    """An object written in C that is never changed itself, but gives out the objects in it."""

    def __init__(self, parts_of: Callable[[Any], Iterable[Any]]) -> None:
        self._parts_of = parts_of

    def read(self, obj: Any) -> Any:
        return list(self._parts_of(obj))

    def differs(self, obj: Any, state: Any) -> bool:
        return False


class LoneRecord(Facet):
    """A record that has its own memory. Any other is a view of its array."""

    def read(self, obj: Any) -> Any:
        is_lone = obj.base is None and obj.dtype.names
        return [sys.modules["numpy"].array(obj).reshape(1).copy()] if is_lone else []

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def differs(self, obj: Any, state: Any) -> bool:
        return not all(map(have_same_items, state, self.read(obj)))

    def write(self, obj: Any, state: Any) -> None:
        for name in obj.dtype.names:
            obj[name] = state[0][name][0]


class PolarsData(Facet):
    """A clone shares the columns, which Polars never writes to while they are shared."""

    def _inner(self, obj: Any) -> str:
        return "_df" if kind_of(type(obj)) == "polars table" else "_s"

    def read(self, obj: Any) -> Any:
        own = base_named(type(obj), ["polars.DataFrame", "polars.Series"])
        clone: Any = object.__new__(own or type(obj))
        setattr(clone, self._inner(obj), attributes(obj)[self._inner(obj)].clone())
        return clone

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def changed_columns(self, obj: Any, state: Any) -> list[str]:
        old, new = ({s.name: s for s in self.columns(x)} for x in (state, self.read(obj)))
        return [name for name in {**old, **new} if not self._is_same(old.get(name), new.get(name))]

    def columns(self, data: Any) -> list[Any]:
        return list(data.get_columns()) if self._inner(data) == "_df" else [data]

    def _is_same(self, old: Any, new: Any) -> bool:
        if old is None or new is None or old.dtype != new.dtype:
            return False
        if str(old.dtype) == "Object":
            return len(old) == len(new) and all(map(is_same, old.to_list(), new.to_list()))
        return bool(old.equals(new))

    def differs(self, obj: Any, state: Any) -> bool:
        order = [[series.name for series in self.columns(x)] for x in (state, self.read(obj))]
        return order[0] != order[1] or bool(self.changed_columns(obj, state))

    def write(self, obj: Any, state: Any) -> None:
        object.__setattr__(obj, self._inner(obj), attributes(state)[self._inner(obj)].clone())

    def size(self, state: Any) -> int:
        return 0


ARRAY, POLARS = Array(), PolarsData()
RECORD = (Parts(lambda row: [row.base]), LoneRecord())
_SEEDS = Parts(lambda bits: [getattr(bits, "_seed_seq", None)])
_FACETS: dict[str, tuple[Facet, ...]] = {
    "numpy.ndarray": (ARRAY,),
    "numpy.BitGenerator": (Generator(), _SEEDS),
    "numpy.Generator": (ModernGenerator(), Parts(lambda rng: _SEEDS.read(rng.bit_generator))),
    "numpy.RandomState": (LegacyGenerator(),),
    "numpy.SeedSequence": (Seeds(),),
    "torch.Generator": (TorchGenerator(),),
    "torch.Tensor": (Tensor(),),
    "polars.DataFrame": (POLARS,),
    "polars.Series": (POLARS,),
    "scipy.cKDTree": (Parts(lambda tree: [tree.data, tree.indices]),),
    "sklearn.Tree": (Parts(lambda tree: tree.__getstate__().values()),),
    "sklearn.BinaryTree64": (Parts(lambda t: map(sys.modules["numpy"].asarray, t.get_arrays())),),
}


def library_facets(cls: type) -> tuple[Facet, ...]:
    base = base_named(cls, _FACETS)
    if base is None:
        return ()
    facets = _FACETS[f"{package_of(base)}.{base.__name__}"]
    # The others are read through methods that a subclass could have replaced.
    return facets if facets[0] in (ARRAY, POLARS) or package_of(cls) == package_of(base) else ()


def is_a_loan(value: Any) -> bool:
    """Whether, as long as it lives, someone else's buffer cannot be closed or resized."""
    view = memory_owner(value) if kind_of(type(value)) == "array" else value
    try:
        if type(view) is not memoryview:
            return False
        # An unpickled array has such a buffer all to itself: the view and this call refer to it.
        is_shared = sys.getrefcount(view.obj) > 2
        is_resizable = is_a(view.obj, (bytearray, arrays.array, mmap.mmap))
        return (is_shared and is_resizable) or package_of(type(view.obj)) == "_io"
    except ValueError:  # It has been released.
        return False


def payload(value: Any) -> tuple[int, int] | None:
    """For an object that keeps a block of memory alive: which block, and its size."""
    kind, package = kind_of(type(value)), package_of(type(value))
    if kind == "array":
        owner = memory_owner(value)
        if kind_of(type(owner)) == "array":
            return id(owner), int(plain(owner).nbytes)
        return plain(value).__array_interface__["data"][0], int(plain(value).nbytes)
    if package == "polars" and kind in ("polars table", "series"):
        return id(value), int(value.estimated_size())
    if package == "pyarrow" and hasattr(type(value), "get_total_buffer_size"):
        return id(value), int(value.get_total_buffer_size())
    if kind == "tensor" and package == "torch":
        return id(value), int(value.numel() * value.element_size())
    if type(value) is io.BytesIO:
        return id(value), value.__sizeof__()
    return (id(value), len(value)) if id(type(value)) in _SIZED else None


def resized_by(code: str, namespace: dict[str, Any]) -> dict[str, Any]:
    """NumPy refuses to resize an array while anyone else holds it, so we must not."""
    names = re.findall(r"(\w+)\.resize\(", code) if ".resize(" in code else []
    return {
        name: namespace[name] for name in names if kind_of(type(namespace.get(name))) == "array"
    }


def unshare_lazy_copies(objects: list[Any], about_to_change: set[int]) -> None:
    """pandas copies a table only when one of the two is written to, and cannot see us write."""
    pandas = sys.modules.get("pandas")
    if not pandas:
        return
    is_old = int(pandas.__version__.partition(".")[0]) < 3
    if is_old and getattr(pandas.options.mode, "copy_on_write", False) is not True:
        return
    ours = set(map(id, objects))
    for holder in (x for x in objects if id(x) in about_to_change):
        field, sharers = _shared_values(holder)
        if sharers is None or id(getattr(holder, field)) not in about_to_change:
            continue
        for sharer in [reference() for reference in sharers.referenced_blocks]:
            if sharer is not None and id(sharer) not in ours:
                field = _shared_values(sharer)[0]
                setattr(sharer, field, getattr(sharer, field).copy())
                if field == "_data":
                    sharer._reset_cache()


def _shared_values(holder: Any) -> tuple[str, Any]:
    """Where a block or an index has its values, and pandas' record of who shares them."""
    if base_named(type(holder), ["pandas.Block"]):
        return "values", holder.refs
    stored = attributes(holder) if base_named(type(holder), ["pandas.Index"]) else {}
    return "_data", stored.get("_references") if "_data" in stored else None
