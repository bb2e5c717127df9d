"""The state of everything behind some variables, kept one object at a time.

Writing each state back into the object that it came from keeps aliases, views and containers true.
"""

from __future__ import annotations

import gc
import sys
import types
from collections import defaultdict
from contextlib import contextmanager
from itertools import repeat
from operator import is_
from typing import Any, Iterable, Iterator, Mapping

from ..hooks import note_fault
from ..inspect.kinds import SCALARS
from ..inspect.static import ABSENT, attributes, class_attribute, is_a, mro, package_of
from ..reach import CachedFunction, is_own_class, is_own_function, is_own_memoised
from ..run.own_modules import is_own_module
from .budget import SMALL_BYTES, Budget, OverBudget
from .caches import EDITS, can_be_edited, results_kept_by
from .classify import (
    Role,
    Treatment,
    hides_a_resource,
    holds_nothing,
    is_a_closed_file,
    is_lock,
    is_of_unknown_size,
    treatment_of,
)
from .facets import (
    MANY_ITEMS,
    Attributes,
    ClassAttributes,
    Facet,
    Field,
    Globals,
    ModuleVariables,
    RandomState,
    Rows,
    changed_keys,
)
from .libraries import ARRAY, Generator, Parts, Tensor, is_a_loan, payload

# So that one huge variable does not use up the budget of the small ones.
FIRST_ROUND_OBJECTS = 2000
_SECONDS_PER_OBJECT = 4e-6
_BYTES_PER_OBJECT = 100
_SAMPLE = 2000
HOLDING = (Role.RESOURCE, Role.LOAN)
MAY_BE_OPEN = (*HOLDING, Role.REOPENS)
_PLAIN_PACKAGES = ("builtins", "types", "collections", "functools", "argparse")
_FUNCTION = Attributes(
    {n: vars(types.FunctionType)[n] for n in ("__defaults__", "__kwdefaults__", "__closure__")},
    False,
)
_CLASS = ClassAttributes()
_RESULTS = Parts(results_kept_by)
# Each only leads to another object.
_VIEWS = (types.BuiltinFunctionType, types.MethodWrapperType, types.MappingProxyType, memoryview)
_VIEW_IDS = frozenset(map(id, (*_VIEWS, type({}.keys()), type({}.values()), type({}.items()))))


class Node:
    __slots__ = ("is_cache", "links", "loose_bytes", "obj", "states")

    def __init__(self, obj: Any, is_cache: bool) -> None:
        self.obj, self.is_cache = obj, is_cache
        self.states: list[tuple[Facet, Any]] = []
        # The ids of what it held, other than numbers and text.
        self.links: list[int] = []
        # Roughly, the size of those numbers and texts.
        self.loose_bytes = 0

    def items(self) -> Iterator[list[Any]]:
        for facet, state in self.states:
            items = facet.children(state)
            yield items if type(items) is list else list(items)

    def is_a_librarys(self) -> bool:
        """Whether a library keeps its own books in it. An iterator's position is not that."""
        cls = type(self.obj)
        return (
            any(type(facet) is Attributes and facet.is_library for facet, _ in self.states)
            and package_of(cls) not in _PLAIN_PACKAGES
            and class_attribute(cls, "__next__") is ABSENT
        )

    def state_of(self, kind: type[Facet]) -> Any:
        return next((state for facet, state in self.states if isinstance(facet, kind)), None)


def _stride(items: list[Any]) -> int:
    return (len(items) // _SAMPLE) | 1  # Odd, to meet both the keys and the values of a dict.


def _loose_sizes(items: list[Any]) -> dict[int, int]:
    """By id, a sample of the numbers and texts, each with the bytes that it stands for."""
    stride, size = _stride(items), sys.getsizeof
    return {id(x): size(x) * stride for x in items[::stride] if id(type(x)) in SCALARS}


def _objects_among(items: list[Any]) -> list[Any]:
    if len(items) > MANY_ITEMS:  # Mostly they are all of one type, which is quick to confirm.
        first = type(items[0])
        if all(map(is_, map(type, items), repeat(first))):
            return [] if id(first) in SCALARS else items
    if SCALARS.issuperset(map(id, map(type, items))):
        return []
    return [item for item in items if id(type(item)) not in SCALARS]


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
        self.of_unknown_size: set[int] = set()
        # The attributes that the code assigns to or into. They count even if they look like caches.
        self.written: set[str] = set()
        self.has_own_code: set[int] = set()
        # What keeps any variable from being saved.
        self.not_to_hold: tuple[Role, ...] = (Role.LOAN,)
        # The containers in which the user's classes keep results. What is in them is real data.
        self._own_caches: set[int] = set()
        self._budget, self._modules = budget, modules
        self._treatments: dict[int, Treatment] = {}

    def add_all(
        self,
        variables: Mapping[str, Any],
        to_restore: bool | None,
        unless_resources: Iterable[str] = (),
    ) -> dict[str, Role | None]:
        """Returns those that were left out: for what they hold, or with None as too large.

        With `to_restore` false, keep only what shows a change; with None, only the objects.
        """
        left_out: dict[str, Role | None] = dict.fromkeys(variables)
        for limit in (FIRST_ROUND_OBJECTS, None):
            for name in [name for name, why in left_out.items() if why is None]:
                before = len(self.nodes), self._budget.bytes_used
                try:
                    self._walk(variables[name], to_restore, limit and limit + before[0])
                    harmful = self.not_to_hold if to_restore or name in unless_resources else ()
                    harmful += HOLDING if name in unless_resources else ()
                    held = self.resources_behind([id(variables[name])], harmful)
                    left_out[name] = next(map(self.unsaved.get, held), None)
                    if left_out[name] is None:
                        del left_out[name]
                        continue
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
            if cls is not types.FunctionType:
                return Treatment(Role.SAVED, (_CLASS,))
            return Treatment(Role.SAVED, (_FUNCTION, *self._if_written(cls, "__code__")))
        if cls is Globals or is_a(obj, types.ModuleType):
            if id(obj) not in self._modules or not (cls is Globals or is_own_module(obj)):
                return Treatment(Role.FIXED)
            return Treatment(Role.SAVED, (ModuleVariables(self._modules[id(obj)]),))
        if id(cls) in _VIEW_IDS:
            return Treatment(Role.SAVED)
        if cls is CachedFunction:
            is_own = is_own_memoised(obj)
            return Treatment(Role.SAVED, (_RESULTS,)) if is_own else Treatment(Role.FIXED)
        treatment = treatment_of(cls)
        if treatment.facets:
            facets = (*treatment.facets, *self._if_written(object, "__class__"))
            treatment = treatment._replace(facets=facets)
        self._treatments[id(cls)] = treatment
        return treatment

    def _if_written(self, owner: type, name: str) -> list[Facet]:
        """Reloading a module changes these too, and that is not to be undone."""
        return [Field(owner, name)] if name.lstrip("_") in self.written else []

    def _role(self, obj: Any, treatment: Treatment) -> Role:
        """What its type says, unless what it holds says otherwise."""
        if treatment.role is Role.RESOURCE and is_a_closed_file(obj):
            return Role.FIXED
        if treatment.closes and not holds_nothing(obj):
            return Role.RESOURCE
        if treatment.role is Role.OPAQUE and hides_a_resource(obj):
            return Role.RESOURCE
        if treatment.may_be_a_handle:
            for held in (x for x in attributes(obj).values() if id(type(x)) not in SCALARS):
                its = self._treatments.get(id(type(held))) or self._treatment(held)
                is_open = its.closes and not holds_nothing(held)
                is_open |= its.role is Role.RESOURCE and not is_a_closed_file(held)
                if is_open or is_lock(held):
                    return Role.RESOURCE
        return Role.LOAN if is_a_loan(obj) else treatment.role

    def _save_as_rows(self, node: Node, objects: list[Any], to_restore: bool | None) -> bool:
        """If they are all dicts, all lists or all tuples, with only numbers and text in them."""
        first = type(objects[0])
        if not any(first is x for x in (dict, list, tuple)):
            return False
        if not all(map(is_, map(type, objects), repeat(first))):
            return False
        facet = Rows(objects)
        state = facet.save(node.obj, self._budget, bool(to_restore))
        if _objects_among(state[1]):
            self._budget.bytes_used -= facet.size(state)
            return False
        node.states.append((facet, state))
        node.loose_bytes += sum(_loose_sizes(state[1]).values())
        return True

    def _walk(self, root: Any, to_restore: bool | None, limit: int | None) -> None:
        nodes, treatments, budget = self.nodes, self._treatments, self._budget
        # Caches go last, so that what they share with the real state counts as real.
        pending: list[Any] = [root]
        caches: list[Any] = []
        passed_over: set[int] = set()
        summed: set[int] = set()
        is_cache, wanted = False, {f"_{name}" for name in self.written} | self.written
        while pending or caches:
            if not pending:
                pending, caches, is_cache = caches, [], True
            obj = pending.pop()
            key, cls = id(obj), type(obj)
            if key in passed_over or (key in nodes and (is_cache or not nodes[key].is_cache)):
                continue
            if cls is dict and "__builtins__" in obj:  # A namespace, as from `globals()`.
                continue
            if not len(nodes) % 256:
                budget.need_time(0)
            items_in_it = len(obj) if cls is dict or cls is list else 0
            if limit and len(nodes) + len(pending) + items_in_it > limit:
                raise OverBudget
            treatment = treatments.get(id(cls)) or self._treatment(obj)
            role = treatment.role
            if cls is not dict and cls is not list:
                role = self._role(obj, treatment)
                if role is not Role.LOAN and (block := payload(obj)):
                    self.payloads[key] = block
                elif is_of_unknown_size(obj, role):
                    self.of_unknown_size.add(key)
            if role is not Role.SAVED:
                if role is not Role.FIXED and (role in MAY_BE_OPEN or not is_cache):
                    self.unsaved[key] = role
                if role is not Role.OPAQUE:
                    passed_over.add(key)
                    continue
            node = Node(obj, is_cache)
            children: list[Any] = []
            for facet in treatment.facets:
                if to_restore is None and not facet.holds_objects(obj):
                    continue
                if facet is ARRAY and to_restore is False:
                    state = ARRAY.watch(obj, budget, summed)
                else:
                    state = facet.save(obj, budget, bool(to_restore))
                node.states.append((facet, state))
                items: Any = facet.children(state)
                items = items if type(items) is list else list(items)
                node.loose_bytes += sum(_loose_sizes(items).values())
                if type(facet) is Attributes:
                    for name, child in state.items():
                        if id(type(child)) in SCALARS:
                            continue
                        is_its_cache = facet.is_cache(name) and name not in wanted
                        (caches if is_its_cache and facet.is_library else pending).append(child)
                        node.links.append(id(child))
                        if is_its_cache and not facet.is_library and is_a(child, (dict, list, set)):
                            self._own_caches.add(id(child))
                    continue
                objects = _objects_among(items)
                if len(objects) > MANY_ITEMS:
                    if self._save_as_rows(node, objects, to_restore):
                        continue
                    # Better to give up now than when the time has gone.
                    budget.need_time(len(set(map(id, objects))) * _SECONDS_PER_OBJECT)
                children += objects
            if cls is not dict and cls is not list:
                children += self._implied_by(obj)
            pending += children
            node.links += map(id, children)
            nodes[key] = node

    def _implied_by(self, obj: Any) -> list[Any]:
        """What it leads to without storing it as an item or an attribute."""
        if id(type(obj)) in _VIEW_IDS:
            targets = gc.get_referents(obj)
            if type(obj) is memoryview:  # A released one has none.
                targets = gc.get_referents(*targets)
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

    def in_plain_sight(self, keys: Iterable[int]) -> set[int]:
        """Like `behind`, but without the libraries' objects and what only they lead to."""
        found: set[int] = set()
        pending = list(keys)
        while pending:
            key = pending.pop()
            node = self.nodes.get(key)
            if key not in found and not (node and node.is_a_librarys()):
                found.add(key)
                pending += node.links if node else ()
        return found

    def beyond_looking(self, changed: set[int], roots: Iterable[int]) -> set[int]:
        """Those changes that drawing or printing a library's object cannot account for."""
        own_code = filter(None, map(self.nodes.get, self.has_own_code))
        if any(type(node.obj) is types.FunctionType for node in own_code):
            return changed
        seen = self.in_plain_sight(roots) if changed else set()
        data = (Generator, RandomState, Tensor)
        return {
            key
            for key in changed
            if key in seen
            or type(self.nodes[key].obj) is defaultdict
            or any(isinstance(facet, data) for facet, _ in self.nodes[key].states)
        }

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

    def resources_behind(self, keys: Iterable[int], roles: tuple[Role, ...] = HOLDING) -> set[int]:
        resources = {key for key, role in self.unsaved.items() if role in roles}
        return resources and resources & self.behind(keys)

    def changed(self, among: Iterable[int] | None = None) -> set[int]:
        """The objects that differ by more than a cache."""
        nodes = self.nodes.values() if among is None else map(self.nodes.__getitem__, among)
        return {
            id(node.obj)
            for node in nodes
            if not node.is_cache or self._was_assigned_to(node)
            for facet, state in node.states
            if facet.is_changed(node.obj, state, self.written) and not self._was_filled(node, facet)
        }

    def _was_filled(self, node: Node, facet: Facet) -> bool:
        """Whether it is a cache of the user's, and nothing new in it can have been edited."""
        if id(node.obj) not in self._own_caches or type(facet) is Rows:
            return False
        new = (x for x in facet.read(node.obj) if EDITS in self.written and can_be_edited(x))
        return set(node.links).issuperset(map(id, new)) and not self._was_assigned_to(node)

    def _was_assigned_to(self, cache: Node) -> bool:
        """A property may keep what it is given in a cache, under its own name."""
        if type(cache.obj) is not dict or not self.written or not cache.states:
            return False
        facet, state = cache.states[0]
        old, new = (
            {k: v for k, v in zip(x[::2], x[1::2]) if type(k) is str and k in self.written}
            for x in (state, facet.read(cache.obj))
        )
        return bool(changed_keys(old, new))

    def keep_only(self, keys: set[int]) -> None:
        self.nodes = {key: node for key, node in self.nodes.items() if key in keys}
        self.payloads = {key: block for key, block in self.payloads.items() if key in keys}
        self.unsaved = {key: role for key, role in self.unsaved.items() if key in keys}
        self.of_unknown_size &= keys

    def with_rows(self, changed: set[int]) -> set[int]:
        """Adds the rows that have changed, which have no nodes of their own."""
        states = (pair for key in changed for pair in self.nodes[key].states)
        rows = (row for f, state in states if type(f) is Rows for row, _ in f.changed_rows(state))
        return changed | set(map(id, rows))

    def held_objects(self) -> list[tuple[Any, int]]:
        """What it keeps alive that may be large or lead to a resource, each with its key.

        A few of a container's numbers and texts stand for all of them, under its key.
        """
        found = [(node.obj, key) for key, node in self.nodes.items()]
        others = {*self.payloads, *self.of_unknown_size, *self.unsaved} - self.nodes.keys()
        for key, node in self.nodes.items():
            for items in node.items() if not others.isdisjoint(node.links) else ():
                found += [(item, id(item)) for item in items if id(item) in others]
            for items in node.items() if node.loose_bytes > SMALL_BYTES else ():
                sample = [x for x in items[:: _stride(items)] if id(type(x)) in SCALARS]
                found += [(x, key) for x in sorted(sample, key=sys.getsizeof)[-8:]]
        return found

    def states_size(self) -> int:
        nodes = self.nodes.values()
        return 200 * len(nodes) + sum(f.size(state) for node in nodes for f, state in node.states)

    def _blocks(self, keys: Iterable[int]) -> dict[int, int]:
        sizes = {}
        for key in keys:
            node = self.nodes.get(key)
            if key in self.payloads:
                block, size = self.payloads[key]
                sizes[block] = size
            elif node:
                size = _BYTES_PER_OBJECT + node.loose_bytes * (node.loose_bytes <= SMALL_BYTES)
                for facet, state in node.states:
                    size += 8 * len(state) if type(state) is list else 0
                    size += _BYTES_PER_OBJECT * len(state[0]) if type(facet) is Rows else 0
                sizes[key] = size
        return sizes

    def _long_lists(self, keys: Iterable[int]) -> list[list[Any]]:
        nodes = filter(None, map(self.nodes.get, keys))
        return [items for node in nodes if node.loose_bytes > SMALL_BYTES for items in node.items()]

    def weight(self, keys: set[int], *living: tuple[Snapshot, set[int]]) -> int:
        """Roughly, the bytes that these objects keep alive, and those in `living` do not."""
        alive = {b: size for other, its in living for b, size in other._blocks(its).items()}
        total = sum(max(0, size - alive.get(b, 0)) for b, size in self._blocks(keys).items())
        loose = {k: n for items in self._long_lists(keys) for k, n in _loose_sizes(items).items()}
        lists = [items for other, its in living for items in other._long_lists(its)]
        # The samples first, since they often settle it.
        for items in [*(items[:: _stride(items)] for items in lists), *lists]:
            if sum(loose.values()) > SMALL_BYTES:
                loose = {key: loose[key] for key in set(loose).difference(map(id, items))}
        return total + sum(loose.values())
