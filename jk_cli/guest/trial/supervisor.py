"""`try`: run code in a copy of the session, and throw the copy away."""

from __future__ import annotations

import json
import pickle
import queue
import re
import signal
import threading
import time
from contextlib import suppress
from typing import Any

from ..console.scopes import Scope
from ..inspect.summaries import variables_of
from ..protocol import Where
from ..reach import Reach
from ..run.processes import drain, pump, text_writer
from ..run.runs import CALLER_SILENCE_SECONDS, Run
from ..session import Session
from ..snapshot.marks import facts_about
from . import copies, link, obstacles, spyder
from .fork import Fork
from .guards import WAY_FORWARD

# Short, since Windows delivers no interrupt during a wait.
_TICK_SECONDS = 0.05


def try_code(session: Session, run: Run, code: str, isolation: str, where: Where | None) -> None:
    scope = Scope(session, where)
    scope.warn_of(run, re.findall(r"\w+", code))
    shell, reloads = scope.shell, not scope.is_paused  # A debugger's prompt reloads no module.
    if scope.frame:  # On one line, a frame's `run` or `load` would pass for the magic of that name.
        code += "\n\n"
    with run.interruptible():
        reach = Reach(shell, code, run.deadline - time.monotonic(), scope.borrowed(code))
    if not reach.is_complete:
        run.outcome["status"] = "timeout"
        return
    obstacles.check(reach)
    scope.check_magics(code, reach.magics)
    scope.warn_of_closures(run, reach.assigned)
    if isolation == "auto" and obstacles.can_fork(reach):
        run.outcome["isolation"] = "fork"
        _supervise(run, Fork(session.shell, code, reach, reloads), reach)
        return
    run.outcome["isolation"] = "copies"
    imported = _supervise(run, copies.start(shell, run, code, reach, reloads), reach)
    if imported:
        copies.spare.prepare(imported)
    variables = variables_of(shell)
    for change in run.outcome.get("changes", []):
        name = change["name"]
        if name in variables and name not in reach.names:  # The child had only its place.
            change["before"] = facts_about(name, variables[name])


def _listen(run: Run, process: Fork | copies.Interpreter, inbox: queue.SimpleQueue[Any]) -> None:
    print_out = text_writer(run, "stdout")
    with process.stdout:
        for line in process.stdout:
            printed, _, event = line.partition(link.EVENT_MARK)
            if printed:
                print_out(printed)
            if event.startswith(b"{") and event.endswith(b"}\n"):
                inbox.put(json.loads(event))
            elif event.endswith(b"]\n"):
                run.sink(event)
    inbox.put({"ended": True})


def _supervise(run: Run, process: Fork | copies.Interpreter, reach: Reach) -> list[str]:
    """See the trial to its end. Returns the modules that it says it has imported."""
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    events = threading.Thread(target=_listen, args=(run, process, inbox), name="jk", daemon=True)
    events.start()
    errors = pump(process.stderr, text_writer(run, "stderr"))
    heard: dict[str, Any] = {}
    started = time.monotonic()
    try:
        with run.interruptible():
            while not heard.keys() & {"outcome", "ended"}:
                with suppress(queue.Empty):
                    heard.update(inbox.get(timeout=_TICK_SECONDS))
                if "question" in heard:
                    pickle.dump(spyder.answer(*heard.pop("question")), process.stdin)
                    process.stdin.flush()
                elif "outcome" not in heard and _must_end(run, process, reach, started):
                    return []
    finally:
        exit_code = process.end()
        drain(events, errors)
        with suppress(OSError):
            process.stdin.close()
    if "outcome" in heard:
        warnings = [*run.outcome["warnings"], *heard["outcome"].get("warnings", [])]
        run.outcome.update({**heard["outcome"], "warnings": warnings})  # type: ignore[typeddict-item]
    else:
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
        run.fail(
            "TrialCrashed", f"the copy of the interpreter ended ({how}); the session is intact"
        )
    return list(heard.get("imported", []))


def _must_end(run: Run, process: Fork | copies.Interpreter, reach: Reach, started: float) -> bool:
    if time.monotonic() > run.deadline:
        run.outcome["status"] = "timeout"
    elif run.caller_is_gone(started):
        run.fail(
            "TrialAbandoned",
            f"the trial was ended, since its caller left or read none of its output for "
            f"{CALLER_SILENCE_SECONDS} s. Run it again, and send long output to a file",
        )
    elif process.is_stuck():
        names = ", ".join(f"`{name}`" for name in sorted(reach.names)[:10]) or "the code"
        run.outcome["status"] = "refused"
        run.outcome["evalue"] = (
            f"`try` stopped part of the way, since something behind {names} waits for a thread of "
            "the session's, and a trial has none of those. A library gets new threads with "
            f"JK_TRY_ISOLATION=copies. Otherwise: {WAY_FORWARD}"
        )
    else:
        return False
    return True
