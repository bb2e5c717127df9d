"""Keeps what is needed to take the agent's recent runs back, and takes them back."""

from __future__ import annotations

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..inspect.kinds import kind_of
from ..inspect.static import ABSENT
from ..protocol import Facts
from ..run.runs import Run
from .budget import Budget
from .facets import Members, Pairs, is_same
from .libraries import resized_by, unshare_lazy_copies
from .marks import facts_about
from .receipts import Receipt
from .snapshot import Snapshot, without_collections

if TYPE_CHECKING:
    from ..session import Session

KEPT_RUNS = 20
KEPT_SECONDS = 3600
# Keeping more than this alive is worth telling.
NOTABLE_BYTES = 20 * 10**6


class CannotUndo(Exception):
    """The message names the variable, and the way forward."""


def _names(names: Any) -> str:
    return ", ".join(f"`{name.partition(' ')[0]}`" for name in sorted(names))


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
        self.lost = (set(receipt.rebound) - self._old.keys() - self.left) | receipt.too_large
        uncopied = (
            key
            for key in receipt.changed
            if not all(f.can_restore(s) for f, s in before.nodes[key].states)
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
        alive = self._after.blocks(self._after.payloads.keys() | self._after.nodes.keys())
        alive.update(
            before.blocks(
                before.behind(id(v) for v in list(namespace.values()) if id(v) in dropped)
            )
        )
        # Memory that would be free by now, were it not for us.
        self.held = sum(
            size for block, size in before.blocks(kept | dropped).items() if block not in alive
        )
        self._resources = before.resources_behind(kept)
        before.keep_only(kept)
        for key, node in before.nodes.items():
            if key not in receipt.changed:
                node.states = [(facet, facet.slim(state)) for facet, state in node.states]
        self._before: Snapshot | None = before
        self.size = self.held + before.states_size() + self._after.states_size()
        self.names = {*self._old, *self._roots}
        # Those that we must not keep alive once the session has dropped them.
        self.heavy = self._unwatched & self.names
        for name, objects in self._watched.items() if sum(alive.values()) > NOTABLE_BYTES else ():
            if sum(self._after.blocks(self._after.behind([id(objects)])).values()) > NOTABLE_BYTES:
                self.heavy.add(name)

    def _holding(self, snapshot: Snapshot, keys: set[int]) -> list[str]:
        holders = snapshot.above(keys)
        return [name for name, value in self._roots.items() if id(value) in holders]

    def _take_after(self, receipt: Receipt) -> None:
        """Note how the run left things, to tell later whether anyone has changed them."""
        budget = Budget(receipt.budget.seconds, None)
        self._after = after = Snapshot(budget, self._modules)
        self._new = {name: self._namespace.get(name, ABSENT) for name in self._old}
        self._watched = {name: [value] for name, value in self._new.items() if value is not ABSENT}
        for name, root in self._roots.items():
            # With what the run took out of it, which undo also writes to.
            behind = receipt.before.behind([id(root)]) & receipt.before.nodes.keys()
            nodes = (receipt.before.nodes[key] for key in behind)
            self._watched.setdefault(name, []).extend(n.obj for n in nodes if not n.is_cache)
        self._unwatched = set(after.add_all(self._watched, False))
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

    def keeps_a_resource_open(self) -> bool:
        """Whether the session has dropped a file or a connection that our states still hold."""
        if not self._resources:
            return False
        now = Snapshot(Budget(0.05, None), self._modules)
        values = {
            name: self._namespace.get(name, None if name in self._was_bound else self._roots[name])
            for name in self._roots
        }
        now.add_all(values, None)
        return not self._resources <= now.unsaved.keys()

    def expire(self) -> None:
        self.lost |= self.names
        self._before, self._after = None, Snapshot(Budget(0, 0), {})
        self._old, self._new, self._roots, self._watched = {}, {}, {}, {}
        self.names, self.heavy, self._resources, self.size, self.held = set(), set(), set(), 0, 0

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
        arrays = [obj for _, obj, _ in writes if kind_of(type(obj)) == "array"]
        # A key's hash may depend on its own state, so that goes first.
        writes.sort(key=lambda write: isinstance(write[0], (Pairs, Members)))
        unshare_lazy_copies([node.obj for node in nodes], arrays)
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

    def record(self, run: Run, receipt: Receipt) -> None:
        """Close the receipt, and keep what it takes to undo the run."""
        run.outcome.update(receipt.close())
        changes = run.outcome["changes"]
        run.outcome["undoable"] = not receipt.too_large
        if changes or (receipt.too_large and run.is_a_cell):
            with without_collections():
                step = Step(run.id, receipt, changes)
            self.steps.append(step)
            self._let_go_of(set(receipt.rebound) - step.names)
            self._tidy(receipt.budget)
            run.outcome["undoable"] = step.is_whole
            if step.lost:
                run.warn(
                    f"This run cannot be undone: jk has no copy of {_names(step.lost)}, which is "
                    "over its budget of time or memory, or maps a file."
                )
            if step.held > NOTABLE_BYTES:
                held = sum(step.size for step in self.steps) / 1e6
                run.warn(
                    f"So that runs can be undone, jk holds {held:,.0f} MB that would otherwise be "
                    "free. `jk undo --forget` lets go of it."
                )
        self._note_bindings()

    def _tidy(self, budget: Budget | None = None) -> None:
        del self.steps[:-KEPT_RUNS]
        total = 0
        for step in reversed(self.steps):
            total += step.size
            is_old = time.monotonic() - step.time > KEPT_SECONDS
            if is_old or (budget and not budget.has_room(total)) or step.keeps_a_resource_open():
                total -= step.size
                self._let_go_of(step.names, before=step)
                step.expire()

    def _let_go_of(self, names: set[str], before: Step | None = None) -> None:
        for step in self.steps[: self.steps.index(before) if before else None]:
            if step.heavy & names:
                step.expire()

    def _note_bindings(self) -> None:
        namespace = self._shell.user_ns
        self._bound = {name: id(namespace.get(name)) for step in self.steps for name in step.names}

    def before_code(self, code: str) -> None:
        for array in resized_by(code, self._shell.user_ns).values():
            for step in (step for step in self.steps if step.holds(array)):
                step.expire()

    def after_users_cell(self) -> None:
        """What the user deletes or replaces must not live on in our hands."""
        self._cell_ended, namespace = time.monotonic(), self._shell.user_ns
        dropped = {name for name, key in self._bound.items() if id(namespace.get(name)) != key}
        self._let_go_of(dropped)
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
    restored = {c["name"]: c for step in steps for c in step.changes if c["name"] not in left}
    changes = []
    for name, change in restored.items():
        after = facts_about(name, namespace[name]) if name in namespace else None
        kind = {"created": "deleted", "deleted": "created"}.get(change["change"], change["change"])
        changes.append({**change, "change": kind, "before": before.get(name), "after": after})
    unchecked = sorted({name for step in steps for name in step.unchecked} - left)
    run.outcome.update(
        {"changes": changes, "unchecked": unchecked, "undone": [step.id for step in steps]}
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
