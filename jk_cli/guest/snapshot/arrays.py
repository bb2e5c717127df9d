"""How NumPy arrays are saved, compared and written back."""

from __future__ import annotations

import mmap
import sys
import zlib
from typing import Any, Iterable, Iterator, NamedTuple

from ..inspect.kinds import is_unmapped, kind_of, memory_owner
from ..inspect.static import is_a
from ..inspect.statistics import pieces
from .budget import SMALL_BYTES, Budget, OverBudget
from .facets import SECONDS_PER_BYTE, SECONDS_PER_ITEM, Facet, is_same

# Reading more of a mapped file than this would fill the kernel's memory with it.
_MAPPED_BYTES = 16 << 20
_SUMMED_AT_ONCE = 32 << 20
_ROWS_AT_ONCE = 1 << 15


def plain(array: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    return ndarray.view(array, ndarray)


def _contents(array: Any, by_columns: bool) -> Iterator[Any]:
    """Its bytes, a piece at a time, without the padding between fields."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from _contents(array[name], by_columns)
        return
    for piece in pieces(array.T if by_columns else array):
        if piece.dtype.kind == "T":  # Its bytes only point to the text.
            yield repr(piece.tolist()).encode()
        else:  # Of scattered items, a copy is made many times quicker than bytes are.
            is_scattered = not (piece.flags.c_contiguous or piece.dtype.hasobject)
            yield (piece.copy() if is_scattered else piece).tobytes()


def _by_columns(array: Any) -> bool:
    return bool(array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1]))


def have_same_items(old: Any, new: Any) -> bool:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    order = _by_columns(new)
    if new.dtype.kind in "biufmM" and new.itemsize <= 8:  # As integers, which needs no copy.
        bits = (pieces((x.T if order else x).view(f"u{x.itemsize}")) for x in (old, new))
        return all((one == other).all() for one, other in zip(*bits))
    if all(map(bytes.__eq__, _contents(old, order), _contents(new, order))):
        return True
    return old.dtype.kind == "O" and all(map(is_same, old.flat, new.flat))


def with_other_items(pairs: dict[Any, tuple[Any, Any]]) -> set[Any]:
    """The keys of those that differ, among pairs of columns that are all of one length.

    All are compared over some rows at a time, since a row's items may lie side by side.
    """
    found: set[Any] = set()
    for start in range(0, max((len(old) for old, _ in pairs.values()), default=0), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for key, (old, new) in pairs.items():
            if key not in found and not have_same_items(old[rows], new[rows]):
                found.add(key)
    return found


def _checksum(array: Any) -> int:
    total = 0
    for piece in _contents(array, _by_columns(array)):
        total = zlib.crc32(piece, total)
    return total


class Checksum:
    """One of a large array can wait until the caller has its answer, and no longer."""

    def __init__(self, array: Any, can_wait: bool) -> None:
        self._array, self._value = array, 0
        if can_wait and array.nbytes > _SUMMED_AT_ONCE:
            _waiting.append(self)
        else:
            self.value()

    def value(self) -> int:
        if self._array is not None:
            self._array, self._value = None, _checksum(self._array)
        return self._value


_waiting: list[Checksum] = []


def finish_checksums() -> None:
    while _waiting:
        _waiting.pop().value()


def _field_names(dtype: Any) -> list[tuple[Any, tuple[str, ...]]]:
    """They can be changed in the dtype itself, which a copy of the array shares."""
    if not dtype.names:
        return []
    inner = (pair for name in dtype.names for pair in _field_names(dtype[name].base))
    return [(dtype, dtype.names), *inner]


class SavedArray(NamedTuple):
    layout: tuple[Any, ...]
    writeable: bool
    # One or the other, or neither once the run is known to have left its items alone.
    copy: Any
    checksum: Checksum | None


class Array(Facet):
    @staticmethod
    def _layout(view: Any) -> tuple[Any, ...]:
        return view.shape, view.dtype, view.strides, _field_names(view.dtype)

    def read(self, obj: Any) -> Any:
        view = plain(obj)
        return SavedArray(self._layout(view), view.flags.writeable, view.copy("K"), None)

    def save(self, obj: Any, budget: Budget, to_restore: bool, can_wait: bool = False) -> Any:
        view, is_mapped = plain(obj), is_a(memory_owner(obj), mmap.mmap)
        state = SavedArray(self._layout(view), view.flags.writeable, None, None)
        if not view.flags.writeable and (is_mapped or 0 in view.strides):
            return state  # Whatever could change it is something else.
        if is_mapped and (view.nbytes > _MAPPED_BYTES or is_unmapped(obj)):
            raise OverBudget
        holds_objects = view.dtype.hasobject
        if view.nbytes > 10_000:
            budget.need_time(
                view.size * SECONDS_PER_ITEM * holds_objects + view.nbytes * SECONDS_PER_BYTE
            )
        # A map's other half is a file, or another process's memory.
        if (to_restore or holds_objects) and not is_mapped and budget.take_memory(view.nbytes):
            return self.read(obj)
        if holds_objects:
            raise OverBudget
        return state._replace(checksum=Checksum(view, can_wait))

    def watch(self, obj: Any, budget: Budget, summed: set[int]) -> Any:
        """Like `save` only to notice a change. `summed` has the memory with a checksum already."""
        view, owner = plain(obj), memory_owner(obj)
        if id(owner) in summed and not view.dtype.hasobject:
            return SavedArray(self._layout(view), view.flags.writeable, None, None)
        state = self.save(obj, budget, False, can_wait=True)
        if state.checksum is not None and kind_of(type(owner)) == "array":
            is_whole = view.flags.forc and view.nbytes == plain(owner).nbytes
            summed.update([id(owner)] if is_whole and not view.dtype.names else [])
        return state

    def children(self, state: Any) -> Iterable[Any]:
        if state.copy is None or not state.copy.dtype.hasobject:
            return ()
        if state.copy.dtype.names:
            fields = (state.copy[name] for name in state.copy.dtype.names)
            return [item for field in fields if field.dtype.kind == "O" for item in field.flat]
        return state.copy.ravel("K").tolist()  # type: ignore[no-any-return]

    def differs(self, obj: Any, state: Any) -> bool:
        view = plain(obj)
        if (self._layout(view), view.flags.writeable) != state[:2]:
            return True
        if state.copy is not None:
            return not have_same_items(state.copy, view)
        return state.checksum is not None and (
            is_unmapped(obj) or _checksum(view) != state.checksum.value()
        )

    def holds_objects(self, obj: Any) -> bool:
        return bool(plain(obj).dtype.hasobject)

    def can_restore(self, obj: Any, state: Any) -> bool:
        return state.checksum is None

    def write(self, obj: Any, state: Any) -> None:
        fields, (shape, dtype, _, names) = vars(sys.modules["numpy"].ndarray), state.layout
        for record, its_names in names:
            if record.names != its_names:
                record.names = its_names
        if plain(obj).dtype != dtype:
            fields["dtype"].__set__(obj, dtype)
        if plain(obj).shape != shape:
            fields["shape"].__set__(obj, shape)
        if state.copy is not None and not have_same_items(state.copy, plain(obj)):
            self._allow_writes(obj, True)
            plain(obj)[...] = state.copy
        self._allow_writes(obj, state.writeable)

    def _allow_writes(self, obj: Any, allowed: bool) -> None:
        # For memory that is not its own, NumPy refuses to set the flag even to what it is.
        if plain(obj).flags.writeable != allowed:
            sys.modules["numpy"].ndarray.setflags(obj, write=allowed)

    def size(self, state: Any) -> int:
        return 0 if state.copy is None else int(state.copy.nbytes)

    def slim(self, state: Any) -> Any:
        is_large = self.size(state) > SMALL_BYTES or state.checksum is not None
        return state._replace(copy=None, checksum=None) if is_large else state
