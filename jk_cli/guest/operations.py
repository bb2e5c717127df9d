"""Every operation, with the traits by which guest, client and front ends treat it."""

from __future__ import annotations

from typing import Any

# The session id of each jk client starts with this. A user name could be someone's login name.
SESSION_MARK = "jk-client-"


class Operation:
    """A plain class, since each call imports it and `dataclasses` is slow to import."""

    def __init__(
        self,
        name: str,
        handler: str = "",
        *,
        runs_code: bool = False,
        runs_when_paused: bool = False,
        changes_session: bool = False,
        uses_editor: bool = False,
        changes_editor: bool = False,
        can_be_awaited: bool = False,
        journalled: bool = False,
        ends_with_caller: bool = False,
        works_without_guest: bool = False,
        keeps: str | None = None,
        command: str = "",
    ) -> None:
        self.name = name
        # "module:function" in the guest. The client carries out an operation that has none.
        self.handler = handler
        # It needs the main thread, so it waits for the user's cell. The others are reads.
        self.runs_code = runs_code
        # A debugger's prompt will do in place of a free kernel.
        self.runs_when_paused = runs_when_paused
        self.changes_session = changes_session
        # Spyder's window answers it, whatever the kernel is doing.
        self.uses_editor = uses_editor
        self.changes_editor = changes_editor
        # What the level of access must allow.
        self.need = (
            "change" if changes_session or changes_editor else "try" if runs_code else "read"
        )
        # It goes on after a timeout, and `jk wait` can collect it.
        self.can_be_awaited = can_be_awaited
        self.journalled = journalled
        # The guest ends it at the timeout, or when its caller has gone.
        self.ends_with_caller = ends_with_caller
        self.works_without_guest = works_without_guest
        # A listing that is over the cap keeps its "first" or its "last" entries.
        self.keeps = keeps
        # How it is typed after `jk`.
        self.command = command or name


def _changing(name: str, handler: str, **traits: Any) -> Operation:
    return Operation(
        name,
        handler,
        runs_code=True,
        changes_session=True,
        can_be_awaited=True,
        journalled=True,
        **traits,
    )


OPERATIONS = {
    operation.name: operation
    for operation in (
        _changing("exec", "run.cells:execute", works_without_guest=True),
        _changing("eval", "run.cells:evaluate", runs_when_paused=True),
        _changing("bash", "run.processes:run_bash", command="exec --bash"),
        _changing("undo", "snapshot.undo:undo", runs_when_paused=True),
        Operation(
            "try",
            "trial.supervisor:try_code",
            runs_code=True,
            runs_when_paused=True,
            journalled=True,
            ends_with_caller=True,
        ),
        Operation("get", "inspect.reads:get", can_be_awaited=True),
        Operation("plots", "console.history:plots", can_be_awaited=True),
        Operation("vars", "inspect.reads:variables", keeps="first"),
        Operation("memory", "inspect.reads:memory", command="vars --memory"),
        Operation("profile", "console.profile:profile"),
        Operation("context", "inspect.reads:context"),
        Operation("describe", "inspect.reads:describe"),
        Operation("history", "console.history:history", keeps="last"),
        Operation("cell", "console.history:one_cell", command="history --cell"),
        Operation("error", "console.history:last_error", command="history --error"),
        Operation("export", "export.transfer:export", ends_with_caller=True),
        Operation("editor", "window:put_to_window", uses_editor=True),
        Operation("edit", "window:put_to_window", uses_editor=True, changes_editor=True),
        Operation("wait", can_be_awaited=True),
        Operation("log", keeps="last"),
    )
}
