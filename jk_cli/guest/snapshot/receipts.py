"""Receipts: what some code created, rebound, deleted or changed in place."""

from __future__ import annotations

import re
import sys
from types import FunctionType
from typing import Any

from ..console.borrowing import GLOBALS
from ..hooks import note_fault
from ..inspect.figures import open_figures
from ..inspect.kinds import base_named, kind_of, memory_owner
from ..inspect.static import ABSENT, instance_dict
from ..inspect.summaries import variables_of
from ..protocol import Facts, Outcome
from ..reach import CachedFunction, Reach, is_own_function, is_own_memoised, title_of
from ..run.own_modules import is_own_module, names_in
from .arrays import plain
from .budget import Budget
from .caches import stored_by
from .classify import Role
from .details import Details
from .facets import LOADED_MODULES, WORKING_FOLDER, Globals, is_same
from .figures import is_part_of_a_figure
from .lazy_files import may_replace_a_file
from .libraries import learning_from, resized_by
from .marks import facts_about, identify, is_identified_by
from .purity import only_reads, words_of_a_look, written_attributes, written_settings
from .snapshot import Snapshot, without_collections

# Libraries draw from these without the code naming them.
_SHARED_GENERATORS = {
    "random": ("random", "_inst"),
    "numpy.random": ("numpy.random.mtrand", "_rand"),
    "torch.random": ("torch", "default_generator"),
}
_DRAWS = re.compile("plot|draw|hist|show|scatter|heatmap")


def _may_draw(reach: Reach) -> bool:
    """On the current figure, which the code need not name."""
    if sys.modules.get("matplotlib.pyplot") in reach.modules:
        return True
    return bool(reach.words and open_figures()) and (
        any(map(_DRAWS.search, reach.words)) or bool(reach.packages() & {"matplotlib", "seaborn"})
    )


def _memoised(reach: Reach) -> list[tuple[str, Any, Any]]:
    """The user's functions that keep their results out of sight, each with how many it has."""
    return [
        (str(reach.variable_of(function)), function, function.cache_info()[1:])
        for cls, group in reach.groups()
        if cls is CachedFunction
        for function in group
        if is_own_memoised(function)
    ]


def _written_attributes(code: str, reach: Reach) -> set[str]:
    """Those that the code assigns to, itself or through the user's functions."""
    functions = (f for cls, group in reach.groups() if cls is FunctionType for f in group)
    stored = {name for f in filter(is_own_function, functions) for name in stored_by(f.__code__)}
    # A private attribute in a function is as likely to be its cache.
    return (
        written_attributes(code)
        | {name.lstrip("_") for name in stored if name[:1] != "_" or name[-2:] == "__"}
        | {word[4:] for word in reach.words if word.startswith("set_")}
    )


class Receipt:
    """Make one before the code runs, and `close` it afterwards."""

    def __init__(
        self, shell: Any, code: str, budget: Budget | None = None, borrowed: Facts | None = None
    ) -> None:
        self.shell, self.budget = shell, budget or Budget(1, None)
        self.modules: dict[int, set[str]] = {}
        self.before = Snapshot(self.budget, self.modules)
        # The objects that the code may change, by the names under which we report them.
        self.roots: dict[str, Any] = {}
        # The earlier values of the names that it may rebind, if they can be kept.
        self.bindings: dict[str, Any] = {}
        self.too_large: set[str] = set()
        self.unchecked: set[str] = set()
        self.with_resources: set[str] = set()
        self.changed: set[int] = set()
        # The changed objects, and those that hold them.
        self.touched: set[int] = set()
        self.only_looks = False
        self.words = set(re.findall(r"\w+", code))
        self.figures = set(map(id, open_figures().values()))
        self.changed_in_place: list[str] = []
        self.rebound: list[str] = []
        self._weighed: set[int] = set()
        self._memoised: list[tuple[str, Any, Any]] = []
        self._facts: dict[str, Facts] = {}
        self._identities: dict[str, Any] | None = None
        if borrowed or not only_reads(code, shell.user_ns):
            with without_collections():
                self._take(code, borrowed)

    def _take(self, code: str, borrowed: Facts | None) -> None:
        variables = variables_of(self.shell)
        self._identities = {name: identify(value) for name, value in variables.items()}
        reach = Reach(self.shell, code, self.budget.seconds / 4, borrowed)
        self.only_looks = words_of_a_look(code, self.shell.user_ns) is not None
        self.budget.restart()
        self.before.written = _written_attributes(code, reach)
        if may_replace_a_file(reach.words):
            self.before.not_to_hold += (Role.REOPENS,)
        self.unchecked |= written_settings(code, self.shell.user_ns)
        self.modules.update((id(module), names) for module, names in reach.modules.items())
        rebinds_any = reach.everything or "*" in reach.assigned
        assigned = set(variables) if rebinds_any else reach.assigned & self.shell.user_ns.keys()
        reached = self._reached(reach, variables)
        self._facts = {
            n: facts_about(n, v) for n, v in variables.items() if n in reached or n in assigned
        }
        if "backward" in reach.words:
            self._add_what_learns(reach, variables, reached)
        knows_all_names, self._memoised = reach.is_complete, _memoised(reach)
        del reach  # Its references would make an array's own buffer look like a borrowed one.
        self._facts.update((n, facts_about(n, v)) for n, v in (borrowed or {}).items())
        for name in resized_by(code, variables):
            self.unchecked.add(name)
            reached.pop(name, None)
            assigned.discard(name)
        # If the code drops a file or a connection, it must close then and there.
        left_out = self.before.add_all(reached, True, unless_resources=assigned)
        self.roots = {name: value for name, value in reached.items() if name not in left_out}
        self.unchecked.update(left_out)
        self.too_large.update(name for name, why in left_out.items() if why is None)
        saved = set(self.before.nodes)
        dropped = {name: self.shell.user_ns[name] for name in assigned if name not in reached}
        left_out.update(self.before.add_all(dropped, None, unless_resources=dropped))
        self._weighed = self.before.nodes.keys() - saved
        self.with_resources.update(name for name, why in left_out.items() if why)
        for name in assigned - left_out.keys():
            value = self.shell.user_ns[name]
            if self.budget.take_memory(
                self.before.weight(self.before.behind([id(value)])) if name in dropped else 0
            ):
                self.bindings[name] = value
            else:
                self._let_go_of(value)
        self._note_unchecked(knows_all_names)

    def _let_go_of(self, value: Any) -> None:
        keys = self.before.behind([id(value)]) & self._weighed
        self.before.keep_only(
            (self.before.nodes.keys() | self.before.payloads.keys() | self.before.unsaved.keys())
            - keys
        )
        self._weighed -= keys

    def _reached(self, reach: Reach, variables: dict[str, Any]) -> dict[str, Any]:
        names, namespace = set(reach.names), self.shell.user_ns
        for history in names - variables.keys():  # Such as `_` or `Out`.
            results = (
                dict.values(namespace[history])
                if history in ("Out", "_oh")
                else [namespace[history]]
            )
            shown = set(map(id, results))
            names.update(name for name, value in variables.items() if id(value) in shown)
        if _may_draw(reach):
            names.update(name for name, value in variables.items() if is_part_of_a_figure(value))
        reached = {name: value for name, value in variables.items() if name in names}
        for module in reach.modules:
            if is_own_module(module) and not any(value is module for value in reached.values()):
                reached.setdefault(str(names_in(module).get("__name__")), module)
        for number, (loose, used) in enumerate(reach.loose_globals()):
            # After F5 the console has the same objects, and the user knows them by its names.
            shared = {name for name in used if variables.get(name, ABSENT) is loose.get(name)}
            reached.update((name, variables[name]) for name in shared)
            stand_in = reached[f"{title_of(loose)} (globals {number})"] = Globals(loose)
            self.modules[id(stand_in)] = used - shared
        for label, (module_name, name) in _SHARED_GENERATORS.items() if reach.words else ():
            generator = (instance_dict(sys.modules.get(module_name)) or {}).get(name)
            if generator is not None:
                reached[f"{label} (shared)"] = generator
        if "chdir" in reach.words or reach.magics or reach.everything:
            reached["cwd (shared)"] = WORKING_FOLDER
        if reach.magics & {"runfile", "debugfile"} or "runfile" in reach.words:
            reached["sys.modules (shared)"] = LOADED_MODULES
        return {**reached, **reach.borrowed}

    def _add_what_learns(
        self, reach: Reach, variables: dict[str, Any], reached: dict[str, Any]
    ) -> None:
        """A backward pass fills the gradients of tensors that the code does not name."""
        results = [x for x in reach.instances("torch", "Tensor") if x.grad_fn is not None]
        if results:
            # It frees their graph too, which nothing brings back.
            self.unchecked.update(filter(None, map(reach.variable_of, results)))
            reached["torch.autograd (shared)"] = learning_from(results)
            models = ["torch.Module"]
            reached.update((n, x) for n, x in variables.items() if base_named(type(x), models))

    def _note_unchecked(self, knows_all_names: bool) -> None:
        unsaved = self.before.unsaved
        hidden = {key for key, role in unsaved.items() if role not in (Role.SERVICE, Role.REOPENS)}
        registries = {key for key in hidden if unsaved[key] is Role.REGISTRY}
        if registries:
            hidden -= registries - self.before.in_plain_sight(map(id, self.roots.values()))
        if not knows_all_names:  # The user's functions may use variables that were not found.
            hidden |= self.before.has_own_code
        hiding = self.before.above(hidden) | unsaved.keys()
        self.unchecked.update(name for name, value in self.roots.items() if id(value) in hiding)
        self.unchecked = {re.sub(r" \(globals \d+\)$", "", name) for name in self.unchecked}
        self.unchecked.discard(GLOBALS)  # It only carries them, and uses none.

    def close(self) -> Outcome:
        """The outcome's `changes` and `unchecked`."""
        if self._identities is None:
            return {"changes": [], "unchecked": []}
        with without_collections():
            changes = self._changes(self._identities)
        self.unchecked.update(n for n, f, counts in self._memoised if f.cache_info()[1:] != counts)
        return {"changes": changes, "unchecked": sorted(self.unchecked)}

    def _changes(self, identities: dict[str, Any]) -> list[Facts]:
        variables = variables_of(self.shell)
        self.changed = self.before.changed(self.before.nodes.keys() - self._weighed)
        if self.only_looks:
            roots = map(id, self.roots.values())
            self.changed = self.before.beyond_looking(self.changed, roots)
        self.touched = touched = self.before.above(self.before.with_rows(self.changed))
        self.changed_in_place = [name for name, value in self.roots.items() if id(value) in touched]
        buffers = [
            x for key in self.changed if kind_of(type(x := self.before.nodes[key].obj)) == "array"
        ]
        details, changes = Details(self.before, touched), []
        for name in {**identities, **variables}:
            value, before = variables.get(name, ABSENT), self._facts.get(name)
            if (
                name in identities
                and value is not ABSENT
                and self._is_still(name, identities[name], value)
            ):
                if not (
                    id(value) in touched or name in self.too_large or _overlaps(value, buffers)
                ):
                    continue
                after = facts_about(name, value)
                is_resized = before is not None and before.get("shape") != after.get("shape")
                if is_resized or name not in self.too_large:
                    change = {"name": name, "change": "resized" if is_resized else "modified"}
                    changes.append(
                        {
                            **change,
                            "before": before or after,
                            "after": after,
                            "detail": _detail(details, value),
                        }
                    )
                continue
            self.rebound.append(name)
            kind = "deleted" if value is ABSENT else "rebound" if name in identities else "created"
            before = before or ({"type": "unknown"} if name in identities else None)
            changes.append(
                {
                    "name": name,
                    "change": kind,
                    "before": before,
                    "after": None if value is ABSENT else facts_about(name, value),
                }
            )
        in_variables = bool(changes)
        for name in (name for name in self.changed_in_place if name not in identities):
            root, short_name = self.roots[name], name.partition(" (")[0]
            is_minor = name.endswith("(shared)") and root is not WORKING_FOLDER
            # That a library drew random numbers is worth a word only if nothing else happened.
            if (is_minor and in_variables) or variables.get(short_name) is root:
                continue
            after = facts_about(name, root)
            before = self._facts.get(name, after)
            is_resized = before.get("shape") != after.get("shape")
            changes.append(
                {
                    "name": short_name,
                    "change": "resized" if is_resized else "modified",
                    "before": before,
                    "after": after,
                    "detail": "state" if is_minor else _detail(details, root),
                }
            )
        return changes

    def _is_still(self, name: str, identity: Any, value: Any) -> bool:
        if name in self.bindings:
            return is_same(self.bindings[name], value)
        return is_identified_by(identity, value)


def _overlaps(value: Any, buffers: list[Any]) -> bool:
    """A view changes with the array that it looks at."""
    if not buffers or kind_of(type(value)) != "array":
        return False
    owner, overlap = memory_owner(value), sys.modules["numpy"].may_share_memory
    return any(memory_owner(x) is owner and overlap(plain(x), plain(value)) for x in buffers)


def _detail(details: Details, value: Any) -> str | None:
    try:
        return details.of(value)
    except Exception as error:  # It rests on pandas' internals, and the receipt can do without.
        note_fault("detail", error)
        return None
