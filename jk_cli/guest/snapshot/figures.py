"""The parts of a Matplotlib figure that are kept outside it, or only by weak references."""

from __future__ import annotations

from typing import Any, Iterable

from ..inspect.figures import open_figures
from ..inspect.kinds import base_named, kind_of
from ..inspect.static import attributes, class_attribute
from .arrays import plain
from .budget import Budget
from .facets import Facet

_SEARCHED_ITEMS = 20


def is_part_of_a_figure(value: Any, depth: int = 2) -> bool:
    """Or a container of such parts, as `plt.subplots` and `ax.plot` return."""
    if base_named(type(value), ["matplotlib.Artist", "seaborn._BaseGrid"]):
        return True
    items: Iterable[Any] = ()
    if type(value) is list or type(value) is tuple:
        items = value
    elif type(value) is dict:
        items = value.values()
    elif kind_of(type(value)) == "array" and plain(value).dtype.kind == "O":
        items = plain(value).flat
    first = zip(range(_SEARCHED_ITEMS if depth else 0), items)
    return any(is_part_of_a_figure(item, depth - 1) for _, item in first)


class Siblings(Facet):
    """The axes that these share a scale or a position with. Their class keeps that record."""

    def _records(self, axes: Any) -> list[Any]:
        shared = class_attribute(type(axes), "_shared_axes")
        twinned = class_attribute(type(axes), "_twinned_axes")
        return [twinned, *(shared.values() if type(shared) is dict else ())]

    def read(self, obj: Any) -> Any:
        return [list(record.get_siblings(obj)) for record in self._records(obj)]

    def children(self, state: Any) -> Iterable[Any]:
        return [axes for group in state for axes in group]

    def differs(self, obj: Any, state: Any) -> bool:
        return any({*map(id, old)} != {*map(id, new)} for old, new in zip(state, self.read(obj)))

    def write(self, obj: Any, state: Any) -> None:
        for record, old, new in zip(self._records(obj), state, self.read(obj)):
            others = [axes for axes in new if axes not in old]
            for axes in (axes for axes in [*old, *others] if axes in record):
                record.remove(axes)
            for group in (group for group in (old, others) if len(group) > 1):
                record.join(*group)


class Callbacks(Facet):
    """Such as the one by which a colorbar follows its image."""

    def read(self, obj: Any) -> Any:
        stored = attributes(obj)
        if "draw_event" in (stored.get("_signals") or ()):  # These belong to the window.
            return []
        pickled = stored.get("_pickled_cids", ())
        # The functions are held, or the garbage collector could seem to have made a change.
        return [
            (number, signal, function, number in pickled)
            for signal, references in list(stored["callbacks"].items())
            for number, reference in list(references.items())
            if (function := reference()) is not None
        ]

    def children(self, state: Any) -> Iterable[Any]:
        return ()

    def differs(self, obj: Any, state: Any) -> bool:
        return {entry[0] for entry in state} != {entry[0] for entry in self.read(obj)}

    def write(self, obj: Any, state: Any) -> None:
        for entry in self.read(obj):
            obj.disconnect(entry[0])
        counter = obj._cid_gen
        try:
            for number, signal, function, is_pickled in state:
                obj._cid_gen = iter([number])  # Whoever connected it has kept this number.
                obj.connect(signal, function)
                if is_pickled:
                    obj._pickled_cids.add(number)
        finally:
            obj._cid_gen = counter


class Window(Facet):
    """Whether pyplot has the figure open. Closing it destroys its window for good."""

    def read(self, obj: Any) -> Any:
        return [True for figure in open_figures().values() if figure is obj]

    def save(self, obj: Any, budget: Budget, to_restore: bool) -> Any:
        # The inline backend closes each figure after its cell, which is nobody's later work.
        return self.read(obj) if to_restore else []

    def differs(self, obj: Any, state: Any) -> bool:
        return bool(state) and not self.read(obj)

    def can_restore(self, obj: Any, state: Any) -> bool:
        return not self.differs(obj, state)

    def write(self, obj: Any, state: Any) -> None:
        pass


def figure_facets(cls: type) -> list[Facet]:
    facets = {"matplotlib._AxesBase": Siblings, "matplotlib.Figure": Window}
    return [facet() for name, facet in facets.items() if base_named(cls, [name])]
