"""One run that changed something, with what it takes to put that back."""

from __future__ import annotations

import sys
import time
import weakref
from contextlib import ExitStack
from typing import Any, Iterable

from ..inspect.figures import open_figures
from ..inspect.static import ABSENT
from ..inspect.summaries import variables_of
from ..protocol import Facts
from ..reach import Reach, other_globals, reach_of
from ..run.own_modules import names_in
from .borrowers import borrowers_of
from .budget import Budget
from .caches import ANY_NAME
from .classify import Role
from .facets import LOADED_MODULES, Facet, LoadedModules, Members, Pairs, Rows, is_same
from .lazy_files import LazyRead, version_of, was_replaced_while_open
from .libraries import ARRAY, Tensor, unshare_lazy_copies
from .marks import identify, is_identified_by
from .receipts import Receipt
from .snapshot import MAY_BE_OPEN, Node, Snapshot

# Keeping more than this alive is worth telling.
NOTABLE_BYTES = 20 * 10**6
# What a check at the end of the user's own cell may take.
CHECK_SECONDS = 0.1
CHECKED_OBJECTS = 20_000


class Borrowed(Exception):
    """Its arguments name later variables that look at memory which undo would write to."""


def _is_memory(facet: Facet) -> bool:
    return facet is ARRAY or type(facet) is Tensor


def _is_written_back(node: Node, receipt: Receipt) -> bool:
    """Not a cache, nor a large array that the run has left alone."""
    is_kept = all(facet.slim(state) is state for facet, state in node.states)
    return not node.is_cache and (is_kept or id(node.obj) in receipt.changed)


class Step:
    def __init__(self, run_id: str, receipt: Receipt, changes: list[Facts]) -> None:
        self.id, self.time, self.changes = run_id, time.monotonic(), changes
        self._namespace = namespace = receipt.shell.user_ns
        self._modules, before = receipt.modules, receipt.before
        created = {change["name"] for change in changes if change["change"] == "created"}
        self._old = {
            n: receipt.bindings.get(n, ABSENT)
            for n in receipt.rebound
            if n in created or n in receipt.bindings
        }
        self._roots = {name: receipt.roots[name] for name in receipt.changed_in_place}
        # What undo leaves as it is, since it holds a resource; and what it has no copy of.
        self.left = (set(receipt.rebound) - self._old.keys()) & receipt.with_resources
        self.left |= set() if changes else receipt.unchecked - receipt.too_large
        self.lost = set(receipt.rebound) - self._old.keys() - self.left
        self.lost |= set() if receipt.only_looks else receipt.too_large
        uncopied = (
            key
            for key, node in before.nodes.items()
            if key in receipt.changed
            and not all(f.can_restore(node.obj, s) for f, s in node.states)
        )
        for name in self._holding(before, set(uncopied)):
            self.lost.add(name)
            del self._roots[name]
        self._was_bound = {
            name for name, root in self._roots.items() if namespace.get(name) is root
        }
        self.unchecked, self._shell = receipt.unchecked, receipt.shell
        # To tell which variables the user has made or worked on since, and which of them followed.
        facets = (facet for key in receipt.changed for facet, _ in before.nodes[key].states)
        variables = variables_of(self._shell) if any(map(_is_memory, facets)) else {}
        self._identities = {name: identify(value) for name, value in variables.items()}
        self.later_words: set[str] | None = None
        self.assigned_since: set[str] = set()
        self.followers: set[str] = set()
        # Of its own code and all that has run since, whoever ran it.
        self.all_words: set[str] = set(receipt.words)
        self._take_after(receipt)
        kept = before.behind(map(id, self._roots.values()))
        dropped = before.behind(id(value) for value in self._old.values() if value is not ABSENT)
        self._weigh(receipt, kept | dropped)
        # The variables that have something open which we hold too: for good, and at all.
        self.held_open = self._watching(self._after.resources_behind(self._after.nodes))
        self.maybe_open = self._watching(
            self._after.resources_behind(self._after.nodes, MAY_BE_OPEN)
        )
        self._note_files(before, kept | dropped)
        self._close_dropped_files(before, kept | dropped)
        before.keep_only(kept)
        for key, node in before.nodes.items():
            if key not in receipt.changed:
                node.states = [(facet, facet.slim(state)) for facet, state in node.states]
        self._before: Snapshot | None = before
        self.size = self.held + before.states_size() + self._after.states_size()
        self.names = {*self._old, *self._roots}
        self._note_objects()
        figures = (f for f in open_figures().values() if id(f) not in receipt.figures)
        self._opened = [weakref.ref(figure) for figure in figures if self.holds(figure)]

    def _weigh(self, receipt: Receipt, ours: set[int]) -> None:
        """Find the memory that would be free by now, were it not for us."""
        before, after = receipt.before, self._after
        bound = {*map(id, [*self._namespace.values(), *self._roots.values()])}
        if before.weight(ours) > NOTABLE_BYTES:  # What F5 has made, its script holds too.
            bound.update(
                id(x) for names in other_globals(self._shell) for x in list(names.values())
            )
        untouched = before.behind(bound & ours - receipt.touched)
        # Without a second snapshot of a variable, it is taken to hold what it held.
        unknown = (id(self._roots[name]) for name in self._unwatched & self._roots.keys())
        living = [(before, untouched | before.behind(unknown)), (after, after.behind(bound))]
        self.held = before.weight(ours, *living)
        gone = (before.of_unknown_size & ours) - living[0][1] - living[1][1]
        # What replaced it, as in `plan = plan.filter(...)`, most likely holds the same data.
        holders = before.above(gone) if not after.of_unknown_size else set()
        values = {**self._roots, **self._old}
        self.of_unknown_size = {name for name, value in values.items() if id(value) in holders}

    def _note_files(self, before: Snapshot, ours: set[int]) -> None:
        """The version of each file behind an earlier module, or data that is not yet read."""
        self._files: dict[str, object] = {}
        if Role.REOPENS in before.unsaved.values():
            states = (before.nodes[key].state_of(LazyRead) for key in ours & before.nodes.keys())
            versions = {path: version for _, path, version in filter(None, states) if path}
            for path, version in versions.items():
                self._files[path] = () if was_replaced_while_open(path) else version
        if id(LOADED_MODULES) in ours & before.nodes.keys():
            for module in before.nodes[id(LOADED_MODULES)].state_of(LoadedModules).values():
                path = names_in(module)["__file__"]
                self._files[path] = version_of(path)

    def changed_files(self) -> list[str]:
        return [path for path, version in self._files.items() if version_of(path) != version]

    def _close_dropped_files(self, before: Snapshot, ours: set[int]) -> None:
        """As they would have by now, were it not for us."""
        dropped = before.resources_behind(ours, (Role.REOPENS,)) - self._after.unsaved.keys()
        if dropped:
            session = Reach(self._shell, "globals(), Out", 5 * CHECK_SECONDS)
            for file, key in before.held_objects() if session.is_complete else ():
                if key in dropped and session.has_found(key):
                    self.maybe_open.add(str(session.variable_of(file)))
                elif key in dropped:
                    file.close()

    def _note_objects(self) -> None:
        values = [*self._old.values(), *self._new.values()]
        found = [(value, id(value)) for value in values if value is not ABSENT]
        found += self._after.held_objects()
        # What we keep alive, and for each the key by which it is weighed.
        self.objects, self.keys = [obj for obj, _ in found], [key for _, key in found]

    def _holding(self, snapshot: Snapshot, keys: set[int]) -> list[str]:
        holders = snapshot.above(keys)
        return [name for name, value in self._roots.items() if id(value) in holders]

    def _take_after(self, receipt: Receipt) -> None:
        """Note how the run left things, to tell later whether anyone has changed them."""
        budget = Budget(receipt.budget.seconds, None)
        self._after = after = Snapshot(budget, self._modules)
        self._new = {name: self._namespace.get(name, ABSENT) for name in self._old}
        self._watched = {name: [value] for name, value in self._new.items() if value is not ABSENT}
        after.written = {ANY_NAME}
        for name, root in self._roots.items():
            # With what the run took out of it, which undo also writes to.
            behind = receipt.before.behind([id(root)]) & receipt.before.nodes.keys()
            nodes = (receipt.before.nodes[key] for key in behind)
            self._watched.setdefault(name, []).extend(
                node.obj for node in nodes if node.obj is root or _is_written_back(node, receipt)
            )
        self._unwatched = set(after.add_all(self._watched, False))
        for key in receipt.changed & after.nodes.keys():
            (first, items), *others = receipt.before.nodes[key].states
            for facet in (facet for facet, _ in others if type(facet) is Rows):
                if first.differs(after.nodes[key].obj, items):  # It may have lost some of them.
                    after.nodes[key].states.append((facet, facet.read(None)))
        known = receipt.before.resources_behind(map(id, receipt.roots.values()))
        for name, objects in list(self._watched.items()):
            resources = after.resources_behind([id(objects)])
            # Taking it back would close what the run opened, or has been keeping open.
            gained = resources - known if name not in self._old else resources
            dropped = name in self._roots and receipt.before.resources_behind(
                [id(self._roots[name])]
            ) - after.resources_behind([id(self._roots[name])])
            if gained or dropped:
                self.left.add(name)
                for table in (self._old, self._new, self._roots, self._watched):
                    table.pop(name, None)
        for name in self._unwatched & self._watched.keys():
            del self._watched[name]
            self._new.pop(name, None)
        after.keep_only(after.behind(map(id, self._watched.values())))

    @property
    def is_whole(self) -> bool:
        return not (self.left or self.lost)

    def holds(self, value: Any) -> bool:
        return id(value) in self._after.nodes or any(value is old for old in self._old.values())

    def current_values(self) -> dict[str, Any]:
        """What the session has now in the place of each variable that the run changed."""
        unnamed = {name: root for name, root in self._roots.items() if name not in self._was_bound}
        return {name: self._namespace.get(name, unnamed.get(name)) for name in self.names}

    def weight_of(self, keys: Iterable[int], *living: tuple[Snapshot, set[int]]) -> int:
        return self._after.weight(self._after.behind(keys), *living)

    def expire(self) -> None:
        self.lost |= self.names
        self._before, self._after = None, Snapshot(Budget(0, 0), {})
        self._old, self._new, self._roots, self._watched = {}, {}, {}, {}
        self.names, self.size, self.held = set(), 0, 0
        self.held_open, self.maybe_open, self._files = set(), set(), {}
        self._note_objects()

    def note_written(self, names: set[str]) -> None:
        self._after.written |= names

    def can_follow_a_look(self) -> bool:
        """Whether it is quick to check, and nobody has changed it so far."""
        after = self._after
        if len(after.nodes) > CHECKED_OBJECTS or after.weight(set(after.nodes)) > NOTABLE_BYTES:
            return False
        return any(node.is_a_librarys() for node in after.nodes.values()) and not after.changed()

    def follow_a_look(self) -> None:
        """Take the way that a drawing or a summary has left things for the way the run did."""
        changed, roots = self._after.changed(), map(id, self.current_values().values())
        if changed and not self._after.beyond_looking(changed, roots):
            after = Snapshot(Budget(5 * CHECK_SECONDS, None), self._modules)
            after.written = self._after.written
            if not after.add_all(self._watched, False):
                self._after = after
                self._note_objects()

    def changed_since(self, cells_have_run: bool) -> set[str]:
        rebound = {
            n for n, new in self._new.items() if not is_same(new, self._namespace.get(n, ABSENT))
        }
        rebound |= {
            name
            for name, root in self._roots.items()
            if name in self._was_bound and self._namespace.get(name) is not root
        }
        rebound |= self.assigned_since & self._old.keys()  # Even to an equal value.
        changed = self._watching(self._after.changed())
        # What is kept in C may have been changed by any code that used it.
        hidden = self._watching(k for k, role in self._after.unsaved.items() if role is Role.OPAQUE)
        changed |= hidden and hidden & self._used_since()
        return rebound | changed | (self._unwatched & self.names if cells_have_run else set())

    def _watching(self, keys: Iterable[int]) -> set[str]:
        holders = self._after.above(keys)
        return {name for name, objects in self._watched.items() if id(objects) in holders}

    def _used_since(self) -> set[str]:
        """The variables that the user's later cells have done more than look at."""
        names = (self.later_words or set()) & variables_of(self._shell).keys()
        return reach_of(self._shell, names, 5 * CHECK_SECONDS).names

    def close_figures(self) -> None:
        """Or pyplot would go on drawing in one that the run had opened."""
        for figure in filter(None, (reference() for reference in self._opened if self.names)):
            sys.modules["matplotlib.pyplot"].close(figure)

    def _check_borrowers(self, arrays: list[Any], own: set[int], force: bool) -> None:
        """Libraries build on an array without copying it, and count on it to stay as it is."""
        if self.later_words is None or not arrays:
            return
        variables, used = variables_of(self._shell), self._used_since()
        later = {
            name: value
            for name, value in variables.items()
            if name not in self.names
            and (name in used or not is_identified_by(self._identities.get(name, ABSENT), value))
        }
        found = borrowers_of(arrays, later, own, bool(used & self.names))
        if found.hidden and not force:
            raise Borrowed(*found.hidden)
        self.followers = found.views | found.hidden
        self.unchecked |= found.too_large

    def take_back(self, rollback: ExitStack, spare: set[str], force: bool) -> None:
        """`rollback` can put everything as it is now again. `spare` names what to leave alone."""
        if self._before is None:
            return
        keys = self._before.behind(
            id(root) for name, root in self._roots.items() if name not in spare
        )
        nodes = [node for key, node in self._before.nodes.items() if key in keys]
        writes = [
            (facet, node.obj, state)
            for node in nodes
            for facet, state in node.states
            if facet.differs(node.obj, state)
        ]
        # A key's hash may depend on its own state, so that goes first.
        writes.sort(key=lambda write: isinstance(write[0], (Pairs, Members)))
        about_to_change = self._before.above(id(obj) for _, obj, _ in writes)
        unshare_lazy_copies([node.obj for node in nodes], about_to_change)
        arrays = [obj for facet, obj, _ in writes if _is_memory(facet)]
        self._check_borrowers(arrays, keys | self._after.nodes.keys(), force)
        for facet, obj, state in writes:
            rollback.callback(facet.write, obj, facet.read(obj))
            facet.write(obj, state)
        same = {name: self._roots[name] for name in self._was_bound & self._roots.keys()}
        for name, old in {**same, **self._old}.items():
            rollback.callback(self._bind, name, self._namespace.get(name, ABSENT))
            self._bind(name, old)

    def _bind(self, name: str, value: Any) -> None:
        if value is ABSENT:
            self._namespace.pop(name, None)
        else:
            self._namespace[name] = value
