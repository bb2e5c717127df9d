"""Keeps what is needed to take the agent's recent runs back, and takes them back."""

from __future__ import annotations

import math
import sys
import time
from contextlib import ExitStack
from itertools import compress
from operator import gt
from typing import TYPE_CHECKING, Any, Iterable

from ..inspect.static import ABSENT
from ..protocol import Facts
from ..run.runs import Run
from .budget import Budget
from .caches import ANY_NAME
from .facets import Members, Pairs, Rows, is_same
from .libraries import resized_by, unshare_lazy_copies
from .marks import facts_about
from .purity import words_of_a_look, written_attributes
from .receipts import Receipt
from .snapshot import Node, Snapshot, without_collections

if TYPE_CHECKING:
    from ..session import Session

KEPT_RUNS = 20
KEPT_SECONDS = 3600
# Keeping more than this alive is worth telling.
NOTABLE_BYTES = 20 * 10**6
# What a check at the end of the user's own cell may take.
CHECK_SECONDS = 0.1
CHECKED_OBJECTS = 20_000
_DRAWS_THE_CURRENT_FIGURE = {"savefig", "show", "draw"}


class CannotUndo(Exception):
    """The message names the variable, and the way forward."""


def _names(names: Any) -> str:
    return ", ".join(f"`{name.partition(' ')[0]}`" for name in sorted(names))


def _at_risk(receipt: Receipt) -> set[str]:
    """What the code may have changed with no copy kept."""
    return set() if receipt.only_looks else receipt.too_large


def _is_written_back(node: Node, receipt: Receipt) -> bool:
    """Not a cache, nor a large array that the run has left alone."""
    is_kept = all(facet.slim(state) is state for facet, state in node.states)
    return not node.is_cache and (is_kept or id(node.obj) in receipt.changed)


class Step:
    """One run that changed something."""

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
        self.lost = (set(receipt.rebound) - self._old.keys() - self.left) | _at_risk(receipt)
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
        self.unchecked = receipt.unchecked
        self._take_after(receipt)
        kept = before.behind(map(id, self._roots.values()))
        dropped = before.behind(id(value) for value in self._old.values() if value is not ABSENT)
        self._weigh(receipt, kept | dropped)
        before.keep_only(kept)
        for key, node in before.nodes.items():
            if key not in receipt.changed:
                node.states = [(facet, facet.slim(state)) for facet, state in node.states]
        self._before: Snapshot | None = before
        self.size = self.held + before.states_size() + self._after.states_size()
        self.names = {*self._old, *self._roots}
        self._note_objects()

    def _weigh(self, receipt: Receipt, ours: set[int]) -> None:
        """Find the memory that would be free by now, were it not for us."""
        before, after = receipt.before, self._after
        bound = {*map(id, [*self._namespace.values(), *self._roots.values()])}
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
        touched = self._after.above(self._after.changed())
        changed = {name for name, objects in self._watched.items() if id(objects) in touched}
        return rebound | changed | (self._unwatched & self.names if cells_have_run else set())

    def take_back(self, rollback: ExitStack, spare: set[str]) -> None:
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


class History:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.steps: list[Step] = []
        self._cell_ended = 0.0
        self._bound: dict[str, int] = {}
        # As the latest code began: the references to each step's objects, and those it looks at.
        self._references: dict[str, list[int]] = {}
        self._looked_at: list[Step] = []

    def record(self, run: Run, receipt: Receipt) -> None:
        """Close the receipt, and keep what it takes to undo the run."""
        run.outcome.update(receipt.close())
        changes = run.outcome["changes"]
        run.outcome["undoable"] = not receipt.too_large
        self._follow_the_look()
        if changes or (_at_risk(receipt) and run.is_a_cell):
            with without_collections():
                step = Step(run.id, receipt, changes)
                self._release(self._unbound(step.names), NOTABLE_BYTES)
                if not step.is_whole:  # It may have dropped a resource from inside a variable.
                    self._release({id(x) for s in self.steps for x in s.objects}, math.inf)
            self.steps.append(step)
            self._tidy(receipt.budget)
            run.outcome["undoable"] = step.is_whole
            if step.lost:
                run.warn(
                    f"This run cannot be undone: jk has no copy of {_names(step.lost)}, which is "
                    "over its budget of time or memory, maps a file, or cannot be restored."
                )
            if step.held > NOTABLE_BYTES:
                held = sum(step.size for step in self.steps) / 1e6
                run.warn(
                    f"So that runs can be undone, jk holds {held:,.0f} MB that would otherwise be "
                    "free. `jk undo --forget` lets go of it."
                )
            elif step.of_unknown_size:
                run.warn(
                    f"So that this run can be undone, jk holds what was in "
                    f"{_names(step.of_unknown_size)}, and cannot tell how much memory that takes. "
                    "`jk undo --forget` lets go of it."
                )
        self._note_bindings()

    def _tidy(self, budget: Budget | None = None) -> None:
        del self.steps[:-KEPT_RUNS]
        total = 0
        for step in reversed(self.steps):
            total += step.size
            is_old = time.monotonic() - step.time > KEPT_SECONDS
            if is_old or (budget and not budget.has_room(total)):
                total -= step.size
                for earlier in self.steps[: self.steps.index(step)]:
                    if earlier.names & step.names:  # They cannot be reached any more.
                        earlier.expire()
                step.expire()

    def _unbound(self, but_for: Iterable[str] = ()) -> set[int]:
        """The ids of the values that have lost a name since we last looked."""
        namespace = self._shell.user_ns
        names = self._bound.keys() - but_for
        return {self._bound[n] for n in names if id(namespace.get(n)) != self._bound[n]}

    def _release(self, ids: set[int], heavy: float) -> None:
        """Expire the steps through which alone one of these keeps much memory, or a resource."""
        bound = set(map(id, list(self._shell.user_ns.values())))
        ids = ids - bound
        if not ids:
            return
        flags = {step.id: [id(x) in ids for x in step.objects] for step in self.steps}
        suspects = {step.id: list(compress(step.objects, flags[step.id])) for step in self.steps}
        now = Snapshot(Budget(CHECK_SECONDS, None), {})
        unwalked = now.add_all(suspects, None)

        def is_a_burden(step: Step, session: Snapshot, kept: set[int]) -> bool:
            keys = now.behind(map(id, suspects[step.id])) - kept
            if now.resources_behind(keys) - kept:
                return True
            if heavy == math.inf:
                return False
            if keys & now.of_unknown_size or (keys and step.id in unwalked):
                return True
            as_it_was = step.weight_of(compress(step.keys, flags[step.id]), (session, kept))
            return max(as_it_was, now.weight(keys, (session, kept))) > heavy

        session = Snapshot(Budget(CHECK_SECONDS, None), {})
        burdens = [step for step in self.steps if is_a_burden(step, session, bound)]
        values = {name: x for step in burdens for name, x in step.current_values().items()}
        session.add_all(values, None)
        kept = session.behind(bound | set(map(id, values.values())))
        for step in burdens:
            if is_a_burden(step, session, kept):
                step.expire()

    def _note_bindings(self) -> None:
        namespace = self._shell.user_ns
        self._bound = {name: id(namespace.get(name)) for step in self.steps for name in step.names}

    def before_code(self, code: str) -> None:
        if not self.steps:
            return
        namespace, written = self._shell.user_ns, written_attributes(code)
        for array in resized_by(code, namespace).values():
            for step in (step for step in self.steps if step.holds(array)):
                step.expire()
        words = words_of_a_look(code, namespace)
        self._looked_at = []
        seen: set[str] = set()
        for step in reversed(self.steps):
            step.note_written(written)
            is_named = any(step.holds(namespace[word]) for word in namespace.keys() & (words or ()))
            is_drawn = not _DRAWS_THE_CURRENT_FIGURE.isdisjoint(words or ())
            # An earlier run meets these variables only once the later one has been undone.
            if (is_named or is_drawn) and not step.names <= seen and step.can_follow_a_look():
                self._looked_at.append(step)
            seen |= step.names
        self._references = {s.id: list(map(sys.getrefcount, s.objects)) for s in self.steps}

    def _follow_the_look(self) -> None:
        steps, self._looked_at = self._looked_at, []
        with without_collections():
            for step in steps:
                step.follow_a_look()

    def after_users_cell(self) -> None:
        """What the user deletes or replaces must not live on in our hands."""
        self._cell_ended, dropped = time.monotonic(), self._unbound()
        for step in self.steps:
            now = map(sys.getrefcount, step.objects)
            has_fewer = list(map(gt, self._references.pop(step.id, ()), now))
            dropped.update(map(id, compress(step.objects, has_fewer)))
        with without_collections():
            self._release(dropped, NOTABLE_BYTES)
        self._follow_the_look()
        self._tidy()
        self._note_bindings()

    def _take_back(self, step: Step, force: bool, rollback: ExitStack) -> None:
        changed = step.changed_since(self._cell_ended > step.time)
        # Random numbers that were drawn since are no reason to refuse, nor to draw them again.
        spare = {name for name in changed if name.endswith("(shared)") and not force}
        if step.lost and not force:
            raise CannotUndo(
                f"jk has no copy of {_names(step.lost)} from before run {step.id}: it was over the "
                "budget, has expired, or has been replaced since. `jk undo --force` takes back "
                "the rest."
            )
        if changed - spare and not force:
            raise CannotUndo(
                f"{_names(changed - spare)} changed after run {step.id}, and undoing that run "
                "would lose those changes too. Ask the user; `jk undo --force` does it anyway."
            )
        try:
            step.take_back(rollback, spare)
        except Exception as error:
            raise CannotUndo(
                f"{_names(step.names)} could not be restored ({type(error).__name__}: {error})."
            ) from None

    def undo(self, back_to: str | None, force: bool) -> list[Step]:
        self._tidy()
        ids = [step.id for step in self.steps]
        if not ids or (back_to and back_to not in ids):
            raise CannotUndo(
                f"There is no run {back_to or 'left'} to undo. jk keeps the last {KEPT_RUNS} that "
                "changed a variable in this kernel, and that are not undone yet. See `jk log`."
            )
        steps = self.steps[ids.index(back_to or ids[-1]) :][::-1]
        with without_collections(), ExitStack() as rollback:
            for step in steps:
                self._take_back(step, force, rollback)
            rollback.pop_all()
        del self.steps[-len(steps) :]
        self._note_bindings()
        return steps


def undo(
    session: Session, run: Run, code: str, back_to: str | None, force: bool, forget: bool
) -> None:
    history, namespace = session.history, session.shell.user_ns
    if forget:
        freed = sum(step.size for step in history.steps)
        history.steps.clear()
        run.emit("report", {"undone": [], "restored": [], "left": [], "freed_bytes": freed})
        return
    names = {change["name"] for step in history.steps for change in step.changes}
    before = {name: facts_about(name, namespace[name]) for name in names & namespace.keys()}
    try:
        steps = history.undo(back_to, force)
    except CannotUndo as refusal:
        run.fail("CannotUndo", f"Nothing was undone. {refusal}")
        return
    left = {name for step in steps for name in step.left | step.lost}
    if not any(step.names for step in steps):
        run.fail(
            "CannotUndo",
            f"Nothing was undone. Run {steps[-1].id} changed nothing that jk can take back: "
            f"{_names(left)} must stay. Another `jk undo` goes on to the run before it.",
        )
        return
    restored = {c["name"]: c for step in steps for c in step.changes if c["name"] not in left}
    changes = []
    for name, change in restored.items():
        after = facts_about(name, namespace[name]) if name in namespace else None
        kind = {"created": "deleted", "deleted": "created"}.get(change["change"], change["change"])
        changes.append({**change, "change": kind, "before": before.get(name), "after": after})
    unchecked = sorted({name for step in steps for name in step.unchecked} - left)
    run.outcome.update(
        {"changes": changes, "unchecked": unchecked, "undone": [s.id for s in steps if s.names]}
    )
    run.emit(
        "report",
        {
            "undone": run.outcome["undone"],
            "restored": list(restored),
            "left": sorted(left),
            "freed_bytes": 0,
        },
    )
    session.refresh_front_end()
