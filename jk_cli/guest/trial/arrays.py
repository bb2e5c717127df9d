"""Copies NumPy's arrays so that views of one block of memory are still views of one block.

A block goes from the session's memory straight into the pipe, and from there into its new home.
"""

from __future__ import annotations

import ctypes
import importlib
import mmap
import operator
import os
import sys
from typing import IO, Any, Tuple

# A block that an array owns has that array's shape, strides and dtype. Any other has a size.
Layout = Tuple[Any, ...]

_PIECE_BYTES = 1 << 24


class Unfaithful(Exception):
    """A copy would not behave as the original does. The message says why."""


class Call:
    """Pickles as a call, which is made once however often it is referred to."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self._call


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _bounds(array: Any) -> tuple[int, int]:
    spans = [(length - 1) * stride for length, stride in zip(array.shape, array.strides)]
    start = _address(array)
    low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return start + low, start + high + array.itemsize


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def reduce_row(row: Any) -> Any:
    """One element of a structured array is a view of it."""
    return NotImplemented if row.base is None else (operator.getitem, (row[...], ()))


class Blocks:
    """The memory behind the arrays of one parcel."""

    def __init__(self) -> None:
        self.size = 0
        self._blocks: list[tuple[Layout, int, int]] = []
        # By the id of what owns the memory: that owner, its stand-in, and its address.
        self._homes: dict[int, tuple[Any, Any, int]] = {}
        self._foreign: list[tuple[int, int]] = []
        self._mapped: dict[int, tuple[str, int, str]] = {}

    def reduce(self, array: Any) -> Any:
        numpy = sys.modules["numpy"]
        plain = numpy.ndarray.view(array, numpy.ndarray)
        root, owner = self._root_of(array)
        is_own_root = root is array and type(array) is numpy.ndarray and owner is None
        if array is getattr(sys.modules.get("numpy.ma"), "masked", None):
            return NotImplemented
        if plain.dtype.hasobject and is_own_root:
            return NotImplemented
        if plain.dtype.hasobject and plain.dtype.kind not in "OV":
            raise Unfaithful("it is a view of strings of variable width")
        if not plain.nbytes:
            home, offset = None, 0
        else:
            home, start = self._home(root, owner)
            offset = _address(plain) - start
        state = getattr(array, "__dict__", None), plain.flags.writeable
        if is_own_root and home is not None:
            return itself, (home,), state, None, None, _finish
        args = type(array), home, offset, plain.shape, plain.strides, plain.dtype
        return _view, args, state, None, None, _finish

    def _root_of(self, array: Any) -> tuple[Any, Any]:
        """The last array in its chain of bases, and whatever else that one's memory is from."""
        ndarray = sys.modules["numpy"].ndarray
        while True:
            names = getattr(array, "__dict__", {})
            if isinstance(names.get("_mmap"), mmap.mmap) and names.get("filename"):
                start = names["offset"] - names["offset"] % mmap.ALLOCATIONGRANULARITY
                self._mapped[id(names["_mmap"])] = str(names["filename"]), start, names["mode"]
            base = ndarray.base.__get__(array)
            if type(base).__name__ == "DummyArray":  # From `as_strided`.
                base = base.base
            if isinstance(base, sys.modules["numpy"].void):
                base = base.base
            if type(base) is memoryview:
                base = base.obj
            if not isinstance(base, ndarray):
                return array, base
            array = base

    def _home(self, root: Any, owner: Any) -> tuple[Any, int]:
        numpy = sys.modules["numpy"]
        plain = numpy.ndarray.view(root, numpy.ndarray)
        if type(owner) in (bytearray, mmap.mmap, getattr(sys.modules.get("array"), "array", None)):
            return owner, _address(numpy.frombuffer(owner, "u1"))
        if id(root) not in self._homes:
            start, end = _bounds(plain)
            is_owner = owner is None and type(root) is numpy.ndarray
            if plain.dtype.hasobject:
                if not (plain.flags.c_contiguous or plain.flags.f_contiguous):
                    raise Unfaithful("it is a view of objects that are laid out unusually")
                home = root if is_owner else plain.copy("K")
            else:
                layout = (plain.shape, plain.strides, plain.dtype) if is_owner else (end - start,)
                home = Call(_block, len(self._blocks))
                self._blocks.append((layout, start, end - start))
                self.size += end - start
            if owner is not None and plain.flags.writeable:
                if any(start < high and low < end for low, high in self._foreign):
                    raise Unfaithful("it shares memory in a way that a copy would not")
                self._foreign.append((start, end))
            self._homes[id(root)] = root, home, start
        return self._homes[id(root)][1:]

    def reduce_map(self, memory: mmap.mmap) -> Any:
        """A mapped file is mapped again, privately, and so takes no memory until it is read."""
        path, start, mode = self._mapped.get(id(memory), ("", 0, "c"))
        view = memoryview(memory)
        if mode != "c" and os.path.isfile(path):
            return _map_file, (path, start, len(view), view.readonly)
        if view.readonly:
            raise Unfaithful("it is a read-only map of a file")
        self._homes[id(memory)] = memory, None, 0
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._blocks.append((("map", len(view), memory.tell()), address, len(view)))
        self.size += len(view)
        return _block, (len(self._blocks) - 1,)

    def layouts(self) -> list[Layout]:
        return [layout for layout, _, _ in self._blocks]

    def write(self, file: IO[bytes]) -> None:
        for _, address, size in self._blocks:
            for start in range(0, size, _PIECE_BYTES):
                file.write(_memory(address + start, min(_PIECE_BYTES, size - start)))


# The rest runs in the new interpreter.

_received: list[list[Any]] = []
_read_only: list[Any] = []


def receive(layouts: list[Layout], file: IO[bytes]) -> None:
    blocks = []
    for layout in layouts:
        if layout[0] == "map":
            block: Any = mmap.mmap(-1, layout[1])
            block.seek(layout[2])
            memory = memoryview(block)
        else:
            block = _empty(layout)
            memory = _memory(_address(block), block.nbytes)
        for start in range(0, len(memory), _PIECE_BYTES):
            file.readinto(memory[start : start + _PIECE_BYTES])  # type: ignore[attr-defined]
        blocks.append(block)
    _received.append(blocks)


def settle() -> None:
    """Once a parcel is unpacked. Until now, each block had to allow writable views."""
    _received.pop()
    while _read_only:
        _read_only.pop().flags.writeable = False


def _empty(layout: Layout) -> Any:
    numpy = importlib.import_module("numpy")
    if len(layout) == 1:
        return numpy.empty(layout[0], "u1")
    shape, strides, dtype = layout
    return numpy.empty_like(_strided(numpy.empty(1, dtype), 0, shape, strides, dtype))


def _strided(home: Any, offset: int, shape: Any, strides: Any, dtype: Any) -> Any:
    class Memory:
        base = home
        __array_interface__ = {  # noqa: RUF012
            "version": 3,
            "data": (_address(home) + offset, False),
            "shape": shape,
            "strides": strides,
            "typestr": dtype.str if dtype.hasobject else f"V{dtype.itemsize}",
            **({"descr": dtype.descr} if dtype.hasobject else {}),
        }

    plain = sys.modules["numpy"].asarray(Memory())
    return plain if dtype.hasobject else plain.view(dtype)


def _block(number: int) -> Any:
    return _received[-1][number]


def itself(home: Any) -> Any:
    return home


def _view(cls: Any, home: Any, offset: int, shape: Any, strides: Any, dtype: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    if home is None:
        return ndarray.__new__(cls, shape, dtype)
    if dtype.hasobject or (isinstance(home, ndarray) and home.dtype.hasobject):
        return _strided(home, offset, shape, strides, dtype).view(cls)
    buffer = home.ravel("K") if isinstance(home, ndarray) else home
    return ndarray.__new__(cls, shape, dtype, buffer, offset, strides)


def _finish(array: Any, state: tuple[dict[str, Any] | None, bool]) -> None:
    attributes, is_writable = state
    if attributes:
        vars(array).update(attributes)
    if not is_writable:
        _read_only.append(array)


def _map_file(path: str, start: int, size: int, read_only: bool) -> mmap.mmap:
    with open(path, "rb") as file:
        access = mmap.ACCESS_READ if read_only else mmap.ACCESS_COPY
        return mmap.mmap(file.fileno(), size, access=access, offset=start)


def shared_tables(managers: list[Any]) -> list[tuple[Any, int]]:
    """The blocks that pandas would copy before a write. Its own pickles forget which they are."""
    return [
        (manager, number)
        for manager in managers
        for number, block in enumerate(manager.blocks)
        if getattr(block, "refs", None) and block.refs.has_reference()
    ]


_sharers: list[Any] = []


def mark_shared(blocks: list[tuple[Any, int]]) -> None:
    _sharers.extend(manager.blocks[number].copy(deep=False) for manager, number in blocks)
