"""Passes questions between a client and Spyder's window, which alone knows the editor.

No thread waits for the window. It hears that a run has started, claims it, and answers it.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from .protocol import Answer, Question, Reply, Request
from .run.recorder import Refusal
from .run.runs import Run

if TYPE_CHECKING:
    from .session import Session

# A window that is free answers within milliseconds.
PATIENCE_SECONDS = 10

NO_EDITOR = (
    "This session has no editor that jk can reach: that needs Spyder with this version of jk's "
    "plugin. Read and change the file on disk instead, after asking the user to save it."
)
_NOT_SHARED = (
    "The editor is open to an agent only through a shared console. Ask the user to share this one."
)
_SILENT = (
    "Spyder's window did not answer, so the editor was neither read nor changed. It may be busy "
    "or closed: try again, or ask the user."
)


def serve(session: Session, request: Request) -> Reply | None:
    """The requests that come from the window, or wait for it. None for any other."""
    access = session.access
    if request["action"] == "ask":
        note = session.history.outlook(request["args"]) if request["op"] == "undo" else ""
        return access.approvals.ask(request, note)
    if request["action"] == "decide":
        return access.approvals.decide(request)
    if request["action"] == "attach":
        access.has_window, access.unsaved = request["present"], request["unsaved"]
        return {"kind": "sharing", "grant": access.grant}
    if request["action"] == "claim":
        return session.questions.claim(request["id"])
    if request["action"] == "answer":
        session.questions.answer(request)
        return {"kind": "done"}
    return None


def put_to_window(session: Session, run: Run, **args: Any) -> None:
    if not session.access.has_window:
        raise Refusal(NO_EDITOR)
    if not session.access.grant:
        raise Refusal(_NOT_SHARED)
    session.questions.add(run, args)


class Questions:
    """Used only on the thread that serves the control channel."""

    def __init__(self) -> None:
        self._unclaimed: dict[str, tuple[Run, dict[str, Any]]] = {}
        self._claimed: dict[str, Run] = {}

    def add(self, run: Run, args: dict[str, Any]) -> None:
        self._unclaimed[run.id] = run, args

    def give_up_on_stale(self) -> None:
        """What the caller is told was not done can no longer be claimed."""
        for run, _ in list(self._unclaimed.values()):
            last_moment = min(run.deadline, run.started + PATIENCE_SECONDS)
            if run.caller_is_gone() or time.monotonic() > last_moment:
                del self._unclaimed[run.id]
                run.refuse(Refusal(_SILENT))
                run.finish()

    def claim(self, run_id: str) -> Question:
        """Only one console gets it, though several may show this kernel."""
        self.give_up_on_stale()
        if run_id not in self._unclaimed:
            return {"kind": "question", "args": None}
        self._claimed[run_id], args = self._unclaimed.pop(run_id)
        return {"kind": "question", "args": args}

    def answer(self, answer: Answer) -> None:
        run = self._claimed.pop(answer["id"])
        if answer["refusal"]:
            run.refuse(Refusal(answer["refusal"]))
        else:
            run.emit("report", answer["report"])
        run.finish()
