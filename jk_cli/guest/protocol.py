"""The messages between the guest and its clients. docs/architecture.md says how they are used.

A call to a running kernel imports this only for type checking.
"""

from __future__ import annotations

from typing import Any, Dict, Literal, TypedDict, Union

# A report, or a part of one. Its keys are those that the manual gives for `result_python`.
Facts = Dict[str, Any]


class Grant(TypedDict):
    """How a session is shared. Each change is published as `jk_grant`."""

    # New at each change.
    id: str
    # One of `levels.LEVELS`, and the widest that a command from outside may set.
    level: str
    ceiling: str
    # What `-f` takes, and what the user calls the session.
    name: str | None
    label: str | None


# Requests. Each names its `action`. Any of them, and a hello, may also bring the `grant` that its
# sender has on record, and `by_user` if it comes from Spyder's window.


class Start(TypedDict):
    """On the shell channel. On control, it starts beside the running or paused cell."""

    action: Literal["start"]
    id: str
    op: str
    args: dict[str, Any]
    # On the kernel's clock. A request that is still queued by then is void.
    expires: float | None
    # How long the caller will wait.
    seconds: float
    detach: bool


class Limits(TypedDict):
    """An argument of the operations that take a snapshot. No `bytes` means the default."""

    seconds: float
    bytes: float | None


class Where(TypedDict):
    """An argument of the operations that can work in a frame."""

    # Of the user's last error, and not of the paused or running cell.
    error: bool
    # A function's name, or a frame's number. None means the user's innermost frame.
    frame: str | None


class Poll(TypedDict):
    """`watch` is an onlooker's `progress`. `withdraw` also makes sure that it never starts."""

    action: Literal["progress", "watch", "withdraw"]
    id: str
    offset: int


class Interrupt(TypedDict):
    action: Literal["interrupt"]
    # Only this run, or else whatever is running.
    id: str | None
    force: bool


class AskStatus(TypedDict):
    action: Literal["status"]


class Expire(TypedDict):
    """End the kernel after `seconds` without work, leaving a file at `note`."""

    action: Literal["expire"]
    seconds: float
    note: str


VerdictState = Literal["waiting", "approved", "refused", "lapsed"]


class AskUser(TypedDict):
    """Repeated until there is a verdict. The first is published as `jk_request`."""

    action: Literal["ask"]
    id: str
    op: str
    args: dict[str, Any]
    seconds: float


class Decide(TypedDict):
    """From the window. With no `state`, it only asks."""

    action: Literal["decide"]
    id: str
    state: Literal["approved", "refused"] | None
    reason: str


class Attach(TypedDict):
    action: Literal["attach"]
    present: bool
    # The paths of the open files with unsaved edits. It is sent again when they change.
    unsaved: list[str]


class Claim(TypedDict):
    """The window takes on a run that is for the editor."""

    action: Literal["claim"]
    id: str


class Answer(TypedDict):
    action: Literal["answer"]
    id: str
    report: Facts
    refusal: str


ForTheWindow = Union[AskUser, Decide, Attach, Claim, Answer]
Request = Union[ForTheWindow, Start, Poll, Interrupt, AskStatus, Expire]


# A run's events are lines of JSON, `[kind, payload]`. Its outcome follows them.

EventKind = Literal[
    "stdout",
    "stderr",
    "long_text",
    "display_data",
    "update_display_data",
    "execute_result",
    "clear_output",
    "value",
    "report",
    "bytes",
]


class Outcome(TypedDict, total=False):
    # `postponed`: a read that is not safe beside the running cell. It and `refused` have `evalue`.
    status: Literal["ok", "error", "timeout", "aborted", "refused", "postponed"]
    warnings: list[str]
    ename: str
    evalue: str
    traceback: list[str]
    execution_count: int | None
    result_type: str
    changes: list[Facts]
    unchecked: list[str]
    undoable: bool
    # It used a frame's variables, so it cannot be run again as a cell.
    in_frame: bool
    # The runs that `undo` took back.
    undone: list[str]
    isolation: Literal["fork", "copies"]
    # The SHA-256 of the exported file.
    digest: str
    seconds: float


# Replies. Each names its `kind`.


class Hello(TypedDict):
    kind: Literal["hello"]
    clock: float
    busy: bool
    # At a debugger's prompt.
    paused: bool
    pid: int
    host: str
    # The guest's recent faults, if the caller asked for them.
    log: list[str]
    grant: Grant | None
    has_window: bool


class Progress(TypedDict):
    kind: Literal["progress"]
    state: Literal["not started", "started", "ended", "forgotten"]
    clock: float
    op: str | None
    # `events` begins at this offset. With `more`, the rest can be asked for at once.
    offset: int
    events: str
    more: bool
    # Given with the last events. That of a forgotten run has only its status.
    outcome: Outcome | None


class Running(TypedDict):
    by: Literal["agent", "user"]
    id: str
    code: str
    seconds: float
    stack: list[Facts]


class Status(TypedDict):
    kind: Literal["status"]
    state: Literal["idle", "busy", "debugging"]
    running: Running | None
    pid: int
    executable: str
    cwd: str | None
    # Whether the code that was last interrupted has had an error, as one that stops for it does.
    has_stopped: bool


class Interruption(TypedDict):
    kind: Literal["interruption"]
    signalled: bool
    running: Running | None


class Done(TypedDict):
    kind: Literal["done"]


class Fault(TypedDict):
    """The guest itself failed."""

    kind: Literal["fault"]
    error: str
    details: str


class Denied(TypedDict):
    """The level of access forbids the request or, with `can_ask`, wants the user's approval."""

    kind: Literal["denied"]
    error: str
    can_ask: bool


class Verdict(TypedDict):
    kind: Literal["verdict"]
    state: VerdictState
    reason: str


class Sharing(TypedDict):
    kind: Literal["sharing"]
    grant: Grant | None


class Question(TypedDict):
    kind: Literal["question"]
    # None if the run is no longer to be had.
    args: dict[str, Any] | None


Reply = Union[
    Denied, Verdict, Sharing, Question, Hello, Progress, Status, Interruption, Done, Fault
]


class Activity(TypedDict):
    """Published as `jk_activity` when a request starts, and when one that runs code ends."""

    id: str
    op: str
    # "running", or the outcome's.
    status: str


class Started(Activity):
    code: str


class Ended(Activity):
    ename: str | None
    seconds: float
