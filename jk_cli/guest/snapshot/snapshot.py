"""The state of everything behind some variables, kept one object at a time.

Writing each state back into the object that it came from keeps aliases, views and containers true.
"""

from __future__ import annotations

import gc
import types
from collections import defaultdict
from contextlib import contextmanager
from typing import Any, Iterable, Iterator, Mapping

from ..hooks import note_fault
from ..inspect.kinds import SCALARS
from ..inspect.static import attributes, is_a, mro
from ..reach import is_own_class, is_own_function
from ..run.own_modules import is_own_module
from .budget import Budget, OverBudget
from .classify import Role, Treatment, is_lock, treatment_of
from .facets import Attributes, ClassAttributes, Facet, ModuleVariables
from .libraries import payload

# So that one huge variable does not use up the budget of the small ones.
FIRST_ROUND_OBJECTS = 2000
_BYTES_PER_ITEM = 32
_FUNCTION = Attributes(
    {n: vars(types.FunctionType)[n] for n in ("__defaults__", "__kwdefaults__", "__closure__")},
    False,
)
_CLASS = ClassAttributes()
# Each only leads to another object.
_VIEWS = (types.BuiltinFunctionType, types.MethodWrapperType, types.MappingProxyType, memoryview)
_VIEW_IDS = frozenset(map(id, (*_VIEWS, type({}.keys()), type({}.values()), type({}.items()))))


class Node:
    __slots__ = ("is_cache", "links", "obj", "states")

    def __init__(self, obj: Any, is_cache: bool) -> None:
        self.obj, self.is_cache = obj, is_cache
        self.states: list[tuple[Facet, Any]] = []
        # The ids of what it held, other than numbers and text.
        self.links: list[int] = []

    def state_of(self, kind: type[Facet]) -> Any:
        return next((state for facet, state in self.states if isinstance(facet, kind)), None)


@contextmanager
def without_collections() -> Iterator[None]:
    """Many small states would set off the garbage collector, and with it the user's `__del__`s."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Snapshot:
    def __init__(self, budget: Budget, modules: Mapping[int, Iterable[str]]) -> None:
        """`modules` has, by id, the names to follow in each module of the user's."""
        self.nodes: dict[int, Node] = {}
        # The objects that are not saved, by id, and why.
        self.unsaved: dict[int, Role] = {}
        # The blocks of memory that each object keeps alive.
        self.payloads: dict[int, tuple[int, int]] = {}
        # The attributes that the code assigns to or into. They count even if they look like caches.
        self.written: set[str] = set()
        self.has_own_code: set[int] = set()
        self._budget, self._modules = budget, modules
        self._treatments: dict[int, Treatment] = {}

    def add_all(
        self,
        variables: Mapping[str, Any],
        to_restore: bool | None,
        unless_resources: Iterable[str] = (),
    ) -> dict[str, Role | None]:
        """Returns those that were left out: for holding a resource, or with None as too large.

        With `to_restore` false, keep only what shows a change; with None, only the objects.
        """
        left_out: dict[str, Role | None] = dict.fromkeys(variables)
        for limit in (FIRST_ROUND_OBJECTS, None):
            for name in [name for name, why in left_out.items() if why is None]:
                before = len(self.nodes), self._budget.bytes_used
                try:
                    self._walk(variables[name], to_restore, limit and limit + before[0])
                    if name not in unless_resources or not self.resources_behind(
                        [id(variables[name])]
                    ):
                        del left_out[name]
                        continue
                    left_out[name] = Role.RESOURCE
                except OverBudget:
                    pass
                except Exception as error:  # Such as a thread that changes it meanwhile.
                    note_fault("snapshot", error)
                while len(self.nodes) > before[0]:
                    self.nodes.popitem()
                self._budget.bytes_used = before[1]
        return left_out

    def _treatment(self, obj: Any) -> Treatment:
        cls = type(obj)
        if cls is types.FunctionType or is_a(obj, type):
            if not (is_own_function(obj) if cls is types.FunctionType else is_own_class(obj)):
                return Treatment(Role.FIXED)
            self.has_own_code.add(id(obj))
            return Treatment(Role.SAVED, (_FUNCTION if cls is types.FunctionType else _CLASS,))
        if is_a(obj, types.ModuleType):
            if id(obj) not in self._modules or not is_own_module(obj):
                return Treatment(Role.FIXED)
            return Treatment(Role.SAVED, (ModuleVariables(self._modules[id(obj)]),))
        if id(cls) in _VIEW_IDS:
            return Treatment(Role.SAVED)
        treatment = self._treatments[id(cls)] = treatment_of(cls)
        return treatment

    def _is_a_handle(self, obj: Any) -> bool:
        held = [x for x in attributes(obj).values() if id(type(x)) not in SCALARS]
        roles = ((self._treatments.get(id(type(x))) or self._treatment(x)).role for x in held)
        return any(role is Role.RESOURCE for role in roles) or any(map(is_lock, held))

    def _walk(self, root: Any, to_restore: bool | None, limit: int | None) -> None:
        nodes, treatments, budget = self.nodes, self._treatments, self._budget
        # Caches go last, so that what they share with the real state counts as real.
        pending: list[Any] = [root]
        caches: list[Any] = []
        is_cache, wanted = False, {f"_{name}" for name in self.written} | self.written
        while pending or caches:
            if not pending:
                pending, caches, is_cache = caches, [], True
            obj = pending.pop()
            key, cls = id(obj), type(obj)
            if key in nodes and (is_cache or not nodes[key].is_cache):
                continue
            if cls is dict and "__builtins__" in obj:  # A namespace, as from `globals()`.
                continue
            if not len(nodes) % 256:
                budget.need_time(0)
            if limit and len(nodes) + len(pending) > limit:
                raise OverBudget
            role, facets, may_be_a_handle = treatments.get(id(cls)) or self._treatment(obj)
            if may_be_a_handle and self._is_a_handle(obj):
                role = Role.RESOURCE
            if cls is not dict and cls is not list and (block := payload(obj)):
                self.payloads[key] = block
            if role is not Role.SAVED:
                if role is not Role.FIXED and (role is Role.RESOURCE or not is_cache):
                    self.unsaved[key] = role
                if role is not Role.OPAQUE:
                    continue
            node = Node(obj, is_cache)
            children: list[Any] = []
            for facet in facets:
                if to_restore is None and not facet.holds_objects(obj):
                    continue
                state = facet.save(obj, budget, bool(to_restore))
                node.states.append((facet, state))
                if type(facet) is Attributes:
                    for name, child in state.items():
                        if id(type(child)) not in SCALARS:
                            (
                                caches if facet.is_cache(name) and name not in wanted else pending
                            ).append(child)
                            node.links.append(id(child))
                elif not SCALARS.issuperset(map(id, map(type, items := facet.children(state)))):
                    children += [child for child in items if id(type(child)) not in SCALARS]
            if cls is not dict and cls is not list:
                children += self._implied_by(obj)
            pending += children
            node.links += map(id, children)
            nodes[key] = node

    def _implied_by(self, obj: Any) -> list[Any]:
        """What it leads to without storing it as an item or an attribute."""
        if id(type(obj)) in _VIEW_IDS:
            targets = [obj.obj] if type(obj) is memoryview else gc.get_referents(obj)
            return [x for x in targets if id(type(x)) not in SCALARS]
        if is_a(obj, type):
            return list(mro(obj)[1:])
        return [type(obj)]

    def behind(self, keys: Iterable[int]) -> set[int]:
        """These objects, and all that they held."""
        found = set(keys)
        pending = list(found)
        while pending:
            node = self.nodes.get(pending.pop())
            if node and node.links:
                new = set(node.links) - found
                found |= new
                pending += new
        return found

    def above(self, keys: Iterable[int]) -> set[int]:
        """These objects, and all that held them."""
        found = set(keys)
        holders = defaultdict(list)
        for key, node in self.nodes.items() if found else ():
            for link in node.links:
                holders[link].append(key)
        pending = list(found)
        while pending:
            new = set(holders.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def resources_behind(self, keys: Iterable[int]) -> set[int]:
        resources = {key for key, role in self.unsaved.items() if role is Role.RESOURCE}
        return resources and resources & self.behind(keys)

    def changed(self, among: Iterable[int] | None = None) -> set[int]:
        """The objects that differ by more than a cache."""
        nodes = self.nodes.values() if among is None else map(self.nodes.__getitem__, among)
        return {
            id(node.obj)
            for node in nodes
            if not node.is_cache
            for facet, state in node.states
            if facet.is_changed(node.obj, state, self.written)
        }

    def keep_only(self, keys: set[int]) -> None:
        self.nodes = {key: node for key, node in self.nodes.items() if key in keys}
        self.payloads = {key: block for key, block in self.payloads.items() if key in keys}
        self.unsaved = {key: role for key, role in self.unsaved.items() if key in keys}

    def states_size(self) -> int:
        nodes = self.nodes.values()
        return 200 * len(nodes) + sum(f.size(state) for node in nodes for f, state in node.states)

    def blocks(self, keys: Iterable[int]) -> dict[int, int]:
        """Roughly, the memory that these objects keep alive, by block."""
        sizes = {}
        for key in keys:
            node = self.nodes.get(key)
            if key in self.payloads:
                block, size = self.payloads[key]
                sizes[block] = size
            elif node:
                lists = (state for _, state in node.states if type(state) is list)
                sizes[key] = 64 + _BYTES_PER_ITEM * sum(map(len, lists))
        return sizes
