"""A few words on what changed in an object, such as `columns age, bmi`."""

from __future__ import annotations

from itertools import compress, count, islice
from operator import is_not, or_
from typing import Any, Iterable, Iterator

from ..inspect.kinds import SCALARS, as_library_object, kind_of
from ..inspect.masking import mask_text
from ..inspect.static import ABSENT, class_attribute, is_a
from ..inspect.summaries import label_text
from .arrays import Array, plain, with_other_items
from .facets import WORKING_FOLDER, Attributes, Items, Members, Named, Pairs, Rows, is_same
from .lazy_files import LazyRead
from .libraries import POLARS, Generator, PolarsData, Tensor
from .snapshot import Node, Snapshot

SHOWN = 8


def _listed(noun: str, labels: Iterable[Any]) -> str | None:
    texts = [mask_text(label_text(label)[:80]) for label in islice(labels, SHOWN + 1)]
    more = " and more" if len(texts) > SHOWN else ""
    return f"{noun}{'s' * (len(texts) > 1)} {', '.join(texts[:SHOWN])}{more}" if texts else None


class Details:
    def __init__(self, before: Snapshot, touched: set[int]) -> None:
        """`touched` has the objects that changed, and those that hold them."""
        self._before, self._touched = before, touched

    def _differs(self, old: Any, new: Any) -> bool:
        return not is_same(old, new) or id(old) in self._touched

    def _old(self, obj: Any) -> dict[str, Any]:
        return self._before.nodes[id(obj)].state_of(Attributes)  # type: ignore[no-any-return]

    def of(self, value: Any) -> str | None:
        node, kind = self._before.nodes.get(id(value)), kind_of(type(value))
        if node is None or kind == "array" or node.state_of(Tensor):
            return "values" if kind in ("array", "tensor") else None
        if value is WORKING_FOLDER:
            return "working folder"
        if node.state_of(Generator) is not None:
            return "random state"
        if kind == "polars table":
            return _listed("column", POLARS.changed_columns(value, node.state_of(PolarsData)))
        if kind == "pandas table":
            return self._of_table(value)
        if kind == "dataset":
            old, new = self._old(value)["_variables"], as_library_object(value)._variables
            return _listed("variable", self._variables(self._before.nodes[id(old)], new))
        if kind:
            return None
        if node.state_of(Pairs) is not None:
            return _listed("key", self._keys(node, value))
        if node.state_of(Items) is not None and node.state_of(Members) is None:
            old, new = node.state_of(Items), node.states[0][0].read(value)
            flags = map(is_not, old, new)
            if node.links or node.state_of(Rows):
                flags = map(or_, flags, map(self._touched.__contains__, map(id, old)))
            suspects = compress(count(), flags)
            places = (n for n in suspects if self._differs(old[n], new[n]))
            return _listed("item", places) if len(old) == len(new) else None
        names = list(self._attributes(node))
        listed = _listed("attribute", filter(None, names))
        is_partial = listed and "" in names and not listed.endswith(" and more")
        return f"{listed} and private ones" if is_partial else listed

    def _variables(self, node: Node, new: dict[Any, Any]) -> Iterator[Any]:
        """xarray wraps a dataset's unchanged variables anew at each assignment."""
        pairs = node.state_of(Pairs)
        old = dict(zip(pairs[::2], pairs[1::2]))
        for key in self._keys(node, new):
            was, now = old.get(key), new.get(key)
            if was is None or now is None:
                yield key
                continue
            data = [getattr(x._data, "array", x._data) for x in (was, now)]
            if data[0] is not data[1] or (was.dims, repr(was.attrs)) != (now.dims, repr(now.attrs)):
                yield key
            elif id(was) in self._touched:
                nodes = filter(None, map(self._before.nodes.get, self._before.behind([id(was)])))
                was_lazy = any(inner.state_of(LazyRead) for inner in nodes)
                yield f"{label_text(key)} (perhaps only loaded)" if was_lazy else key

    def _keys(self, node: Node, now: Any) -> Iterator[Any]:
        def by_key(state: list[Any]) -> dict[Any, tuple[Any, Any]]:
            pairs = zip(state[::2], state[1::2])
            return {k if id(type(k)) in SCALARS else (id(k),): (k, v) for k, v in pairs}

        old, new = by_key(node.state_of(Pairs)), by_key(Pairs(dict).read(now))
        for key, (label, _) in {**old, **new}.items():
            if self._differs(old.get(key, (0, ABSENT))[1], new.get(key, (0, ABSENT))[1]):
                yield label

    def _attributes(self, node: Node) -> Iterator[str]:
        followed = self._touched.intersection(node.links)
        for facet, old in node.states:
            if isinstance(facet, Named):
                now = facet.read(node.obj)
                set_anew = (
                    facet.changed_names(node.obj, old, self._before.written)
                    if isinstance(facet, Attributes)
                    else now.keys() | old.keys()
                )
                for name in {**old, **now}:
                    was, is_now = old.get(name, ABSENT), now.get(name, ABSENT)
                    is_set = name in set_anew and not is_same(was, is_now)
                    if is_a(name, str) and (is_set or id(was) in followed):
                        public, cls = name.lstrip("_"), type(node.obj)
                        is_public = name == public or is_a(class_attribute(cls, public), property)
                        yield public if is_public else ""

    def _as_it_was(self, values: Any) -> Any:
        """An array's earlier items: in a NumPy array, in itself, or None if they are unknown."""
        node = self._before.nodes.get(id(values))
        if node and kind_of(type(values)) == "array":
            return plain(values) if id(values) not in self._touched else node.state_of(Array).copy
        inner = (self._old(values) or {}).get("_ndarray") if node else None
        if inner is not None:
            return self._as_it_was(inner)
        return None if id(values) in self._touched else values

    def _columns_of(self, blocks: Iterable[Any], names: Any, old: bool) -> dict[Any, Any]:
        columns = {}
        for block in blocks:
            state = (
                self._old(block) if old else {"values": block.values, "_mgr_locs": block._mgr_locs}
            )
            values = state["values"]
            items = self._as_it_was(values) if old else getattr(values, "_ndarray", values)
            is_2d = items is not None and items.ndim == 2
            for row, place in enumerate(state["_mgr_locs"].as_array.tolist()):
                columns[place] = (values.dtype, items[row] if is_2d else items)
        return {
            (label_text(names[place]), place if not names.is_unique else 0): columns[place]
            for place in sorted(columns)
        }

    def _changed_columns(self, old: dict[Any, Any], new: dict[Any, Any]) -> list[Any]:
        changed, arrays = old.keys() ^ new.keys(), {}
        for key in old.keys() & new.keys():
            (dtype, was), (dtype_now, now) = old[key], new[key]
            if was is None or dtype != dtype_now:
                changed.add(key)
            elif kind_of(type(was)) == kind_of(type(now)) == "array":
                if was.__array_interface__ != now.__array_interface__:
                    arrays[key] = was, now
            elif not (was is now or (type(was) is type(now) and was.equals(now))):
                changed.add(key)
        changed |= with_other_items(arrays)
        return [key[0] for key in {**old, **new} if key in changed]

    def _of_table(self, table: Any) -> str | None:
        was, now = self._old(self._old(table)["_mgr"]), as_library_object(table)._mgr
        names, index = self._before.nodes[id(was["axes"])].state_of(Items)
        if len(index) != len(now.axes[1]):
            return None
        old, new = (
            self._columns_of(was["blocks"], names, True),
            self._columns_of(now.blocks, now.axes[0], False),
        )
        is_same_index = index is now.axes[1] or index.identical(now.axes[1])
        parts = [
            _listed("column", self._changed_columns(old, new)),
            "index" if id(index) in self._touched or not is_same_index else None,
        ]
        return " and ".join(filter(None, parts)) or None
