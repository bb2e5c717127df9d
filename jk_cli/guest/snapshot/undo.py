"""Keeps what is needed to take the agent's recent runs back, and takes them back."""

from __future__ import annotations

import math
import re
import sys
import time
from contextlib import ExitStack
from itertools import compress
from operator import gt
from typing import TYPE_CHECKING, Any, Iterable

from ..inspect.kinds import dotted
from ..reach import Reach
from ..run.runs import Run
from .budget import Budget
from .lazy_files import may_replace_a_file
from .libraries import resized_by
from .marks import facts_about
from .purity import assigned_names, words_of_a_look, written_attributes
from .receipts import Receipt
from .snapshot import MAY_BE_OPEN, Snapshot, without_collections
from .stale_caches import stale_caches
from .step import CHECK_SECONDS, NOTABLE_BYTES, Borrowed, Step

if TYPE_CHECKING:
    from ..session import Session

KEPT_RUNS = 20
KEPT_SECONDS = 3600
# Checking these at each look would slow the commonest code.
_UNTOUCHED_BY_A_LOOK = ("numpy.ndarray", "pandas.DataFrame", "pandas.Series", "polars.DataFrame")
_DRAWS_THE_CURRENT_FIGURE = {"savefig", "show", "draw"}


class CannotUndo(Exception):
    """The message names the variable, and the way forward."""


def _names(names: Any) -> str:
    return ", ".join(f"`{name.partition(' (')[0]}`" for name in sorted(names))


class History:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.steps: list[Step] = []
        self._cell_ended = 0.0
        self._bound: dict[str, int] = {}
        # As the latest code began: the references to each step's objects, and those it looks at.
        self._references: dict[str, list[int]] = {}
        self._looked_at: list[Step] = []
        # The words in that code, unless it only looks.
        self._words: set[str] = set()

    def record(self, run: Run, receipt: Receipt) -> None:
        """Close the receipt, and keep what it takes to undo the run."""
        run.outcome.update(receipt.close())
        changes = run.outcome["changes"]
        run.outcome["undoable"] = not receipt.too_large
        self._follow_the_look()
        # Or `undo` would pass over this run, and take back one that was wanted.
        may_have_changed = bool(receipt.unchecked) and run.is_a_cell and not receipt.only_looks
        if changes or may_have_changed:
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
            if gone := step.left & (receipt.with_resources - step.names) & set(receipt.rebound):
                run.warn(f"Undo cannot bring back {_names(gone)}, since jk keeps nothing open.")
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
            if now.resources_behind(keys, MAY_BE_OPEN) - kept:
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

    def _let_files_close(self, code: str, by_user: bool) -> None:
        """What the code drops must close at that line, and not when the cell has ended."""
        if not any(step.maybe_open for step in self.steps):
            return
        reach = Reach(self._shell, code, CHECK_SECONDS / 2)
        writes = may_replace_a_file(reach.words)
        for step in self.steps:
            names = step.maybe_open if by_user else step.held_open
            # A dataset also drops its file when it is loaded.
            is_in_the_way = writes and step.maybe_open - step.held_open
            if is_in_the_way or (names and (reach.everything or names & reach.assigned)):
                step.expire()

    def before_code(self, code: str, by_user: bool = False) -> None:
        if not self.steps:
            return
        self._let_files_close(code, by_user)
        namespace, written = self._shell.user_ns, written_attributes(code)
        for array in resized_by(code, namespace).values():
            for step in (step for step in self.steps if step.holds(array)):
                step.expire()
        words = words_of_a_look(code, namespace)
        self._looked_at = []
        all_words = set(re.findall(r"\w+", code))
        self._words = all_words.copy() if words is None else set()
        assigned = assigned_names(code) if by_user else set()
        seen: set[str] = set()
        named = [namespace[word] for word in namespace.keys() & (words or ())]
        named = [x for x in named if dotted(type(x)) not in _UNTOUCHED_BY_A_LOOK]
        for step in reversed(self.steps):
            step.note_written(written)
            step.all_words |= all_words
            step.assigned_since |= assigned
            is_named = any(map(step.holds, named))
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

    def after_users_cell(self, scripts: list[str]) -> None:
        """What the user deletes or replaces must not live on in our hands."""
        self._cell_ended, dropped = time.monotonic(), self._unbound()
        for script in scripts if self.steps else ():
            if words_of_a_look(script, self._shell.user_ns) is None:
                self._words.update(re.findall(r"\w+", script))
            written, assigned = written_attributes(script), assigned_names(script)
            for step in self.steps:
                step.note_written(written)
                step.assigned_since |= assigned
        for step in self.steps:
            step.later_words = (step.later_words or set()) | self._words
            step.all_words |= self._words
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
                "budget, has expired, or has been replaced or closed since. "
                f"`jk undo --force` {'takes back the rest' if step.names else 'passes over it'}."
            )
        if changed - spare and not force:
            raise CannotUndo(
                f"{_names(changed - spare)} changed after run {step.id}, or may have, and undoing "
                "would lose those changes too. Ask the user; `jk undo --force` does it anyway."
            )
        if step.changed_files() and not force:
            raise CannotUndo(
                f"Before run {step.id}, some of {_names(step.names)} came from "
                f"{step.changed_files()[0]}, which has changed since. It would come back out of "
                "date, or wrong. `jk undo --force` does it anyway."
            )
        try:
            step.take_back(rollback, spare, force)
        except Borrowed as error:
            raise CannotUndo(
                f"Undoing run {step.id} could change {_names(error.args)} too, made or used since "
                f"then, through memory shared with {_names(step.names)}. Ask the user; "
                "`jk undo --force` does it anyway."
            ) from None
        except Exception as error:
            raise CannotUndo(
                f"{_names(step.names)} could not be restored ({type(error).__name__}: {error})."
            ) from None

    def _steps_back_to(self, run_id: str | None) -> list[Step]:
        """The latest first."""
        steps = self.steps[::-1]
        ids = [step.id for step in steps]
        if not run_id:
            return steps[:1]
        return steps[: ids.index(run_id) + 1] if run_id in ids else []

    def outlook(self, args: dict[str, Any]) -> str:
        """For the user who is asked to approve an undo."""
        steps = [] if args["forget"] else self._steps_back_to(args["back_to"])
        names = {name for step in steps for name in step.names}
        return f"\n# It would put back {_names(names)}." if names else ""

    def undo(self, back_to: str | None, force: bool) -> list[Step]:
        self._tidy()
        steps = self._steps_back_to(back_to)
        if not steps:
            raise CannotUndo(
                f"There is no run {back_to or 'left'} to undo. jk keeps the last {KEPT_RUNS} that "
                "changed a variable in this kernel, and that are not undone yet. See `jk log`."
            )
        with without_collections(), ExitStack() as rollback:
            for step in steps:
                self._take_back(step, force, rollback)
            rollback.pop_all()
        for step in steps:
            step.close_figures()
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
    for name in sorted({name for step in steps for name in step.followers} & namespace.keys()):
        before.setdefault(name, facts_about(name, namespace[name]))
        restored.setdefault(name, {"name": name, "change": "modified", "detail": "values"})
    changes = []
    for name, change in restored.items():
        after = facts_about(name, namespace[name]) if name in namespace else None
        kind = {"created": "deleted", "deleted": "created"}.get(change["change"], change["change"])
        changes.append({**change, "change": kind, "before": before.get(name), "after": after})
    unchecked = sorted({name for step in steps for name in step.unchecked} - left)
    undone = {name: x for step in steps for name, x in step.current_values().items()}
    if stale := stale_caches(session.shell, set().union(*(s.all_words for s in steps)), undone):
        run.warn(f"{_names(stale)} may still keep results that were computed from the undone data.")
    if unchecked:
        run.warn(f"jk cannot see all of {_names(unchecked)}. What it cannot see is not taken back.")
    run.outcome.update(
        {"changes": changes, "unchecked": unchecked, "undone": [s.id for s in steps if s.names]}
    )
    for cell in session.cells.all():
        cell.is_undone |= cell.run_id in run.outcome["undone"]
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
