"""Carries a call out. A death, a cut connection or Ctrl+C part way still gives a result."""

from __future__ import annotations

from typing import Any

from jk_cli.client import handshake
from jk_cli.client.call import Call
from jk_cli.client.conversation import Conversation
from jk_cli.client.deadline import Deadline
from jk_cli.client.guest_run import GuestRun
from jk_cli.client.journal import UNFINISHED, Journal
from jk_cli.client.pool import Pool
from jk_cli.errors import (
    ConnectionFileError,
    ConnectionLost,
    GuestFault,
    KernelClientError,
    KernelDead,
    NeedsApproval,
    UnknownRun,
)
from jk_cli.guest.operations import OPERATIONS

# What keeps the main thread from a read may be only a front end's passing request.
POSTPONED_SECONDS = 0.5
_PAST_THE_END = 1 << 60


def perform(pool: Pool, call: Call, args: dict[str, Any]) -> None:
    """Start an operation in the kernel, and follow it."""
    if not call.operation.journalled:
        _converse(pool, call, args)
        return
    journal = Journal(pool.target.identity)
    entry = journal.begin(call.run.id, call.operation.name, args["code"])
    try:
        entry["instance"] = _converse(pool, call, args)
        _complete(journal, entry, call)
    except KernelClientError as error:
        if call.run.started is False or not isinstance(error, (ConnectionLost, GuestFault)):
            journal.discard(entry["id"])
        raise


def collect(pool: Pool, call: Call) -> None:
    """Follow an earlier run from its start, and complete its entry in the journal."""
    journal = Journal(pool.target.identity)
    entry = journal.entry(call.run.id) or {"status": None}
    unfinished = entry["status"] in UNFINISHED
    try:
        instance = _converse(pool, call, None)
        if call.run.phase == "void":
            if unfinished and entry.get("instance", instance) != instance:
                raise KernelDead("The kernel has restarted since.")
            known = entry["status"] and not unfinished
            cause = f"its status was {entry['status']}" if known else "it never ran here"
            raise UnknownRun(f"This kernel does not have run {call.run.id}: {cause}. See `jk log`.")
    except (KernelDead, ConnectionFileError) as error:
        if not unfinished:
            raise
        call.run.phase = "started" if entry["status"] == "running" else "sent"
        call.death = (
            f"The run's result was lost with the kernel, so whether it ended is unknown. {error}"
        )
        journal.lose(entry)
        return
    if unfinished and (call.run.outcome or call.death):
        _complete(journal, entry, call)


def _complete(journal: Journal, entry: dict[str, Any], call: Call) -> None:
    outcome = call.run.outcome or {}
    entry["in_frame"] = outcome.get("in_frame", False)
    journal.end(entry, call.conclude(), outcome.get("seconds"))
    journal.mark_undone(outcome.get("undone", []))


def _converse(pool: Pool, call: Call, args: dict[str, Any] | None) -> str | None:
    """With no `args`, follow a run as an onlooker. Returns which process of the kernel answered."""
    conversation = None
    try:
        with pool.borrow(call.deadline.left) as conversation:
            if pool.target.notes:  # The time taken to create a kernel is not the code's.
                call.deadline = Deadline(call.deadline.seconds, call.deadline.cancelled)
            try:
                if args is None:
                    _rejoin(conversation, call)
                else:
                    _start_if_allowed(pool, conversation, call, args)
            except KeyboardInterrupt:
                call.cancelled = True
                if args is not None and call.is_in_guest:
                    GuestRun(conversation, call).stop()
            if args is not None:  # An onlooker must not use up the news.
                call.news = pool.news(conversation)
    except KernelDead as error:
        if call.run.started is False:
            raise
        call.death = str(error)
    except ConnectionLost:
        if conversation is None or call.run.started is False:
            raise
        _resume(pool, call, conversation.instance)
    return conversation.instance if conversation else None


def _start_if_allowed(
    pool: Pool, conversation: Conversation, call: Call, args: dict[str, Any]
) -> None:
    operation, is_approved = call.operation, False
    acts = operation.runs_code or operation.changes_editor

    def check() -> None:
        """At each hello, so that a busy kernel is not waited for only to be refused."""
        if call.run.started is not False:
            return
        conversation.require(need := operation.need, operation.command)
        if acts:
            pool.refuse_if_surprising(conversation)
        if not conversation.guest:
            return
        if conversation.level == "ask" and need == "change" and not is_approved:
            raise NeedsApproval("This needs the user's approval.")
        must_wait = operation.runs_code and not operation.runs_when_paused
        if must_wait and conversation.guest["paused"] and not call.held_up_by:
            call.held_up_by = "the user's debugger was at its prompt"
            call.tell("This waits until the user leaves the debugger. `eval` and `try` work there.")

    conversation.on_hello = check
    if acts and conversation.instance:  # A connection that was just used sends no hello.
        pool.refuse_if_surprising(conversation)
    try:
        _start(conversation, call, args)
    except NeedsApproval:
        from jk_cli.client import approval

        if is_approved := approval.obtain(conversation, call, args):
            with approval.in_use(conversation, call):
                _start(conversation, call, args)


def _start(conversation: Conversation, call: Call, args: dict[str, Any]) -> None:
    if call.operation is OPERATIONS["context"] and not conversation.guest:
        from jk_cli.client import control

        found = handshake.greet(conversation, call.deadline, until_free=False)
        if found != "free" and not conversation.guest:  # Say what can be known, without waiting.
            call.answer_with(control.status(conversation, call.deadline).to_dict())
            return
    try:
        GuestRun(conversation, call).start(args)
    except handshake.NotIPython:
        if call.detach or not call.operation.works_without_guest:
            raise
        from jk_cli.client.plain_run import PlainRun

        call.is_in_guest = False
        PlainRun(conversation, call).start(args["code"], args["silent"], args["store_history"])
    postponed = call.run.outcome and call.run.outcome["status"] == "postponed"
    moment = call.deadline.within(POSTPONED_SECONDS)
    if postponed and handshake.greet(conversation, moment, until_free=True) == "free":
        call.begin_again()
        _start(conversation, call, args)


def _rejoin(conversation: Conversation, call: Call) -> None:
    run = call.run
    while handshake.greet(conversation, call.deadline, until_free=False) == "silent":
        if not call.deadline.left:
            run.phase = "sent"
            call.collector.warn(conversation.explain_silence())
            return
    run.phase = "sent" if conversation.guest else "void"
    if conversation.guest:
        found = conversation.ask_guest(
            {**run.poll("watch"), "offset": _PAST_THE_END}, call.deadline
        )
        operation = OPERATIONS.get(found["op"]) if found else None
        if found and found["state"] == "not started":
            run.phase = "void"
        elif operation and not (operation.can_be_awaited or operation.journalled):
            raise UnknownRun(
                f"Run {run.id} was `jk {operation.command}`, which cannot be collected later, and "
                "has written no file. Send it again, with a longer timeout."
            )
        else:
            GuestRun(conversation, call).follow(call.deadline)


def _resume(pool: Pool, call: Call, instance: str | None) -> None:
    """Follow a run over a new connection. The code is never sent again."""
    if not call.is_in_guest:
        raise ConnectionLost(
            "The connection was cut, and the code may have run or still be running. Check "
            "with `jk status` before sending it again."
        ) from None
    try:
        with pool.borrow(max(call.deadline.left, 1)) as conversation:
            handshake.greet(conversation, Deadline(5), until_free=False)
            if conversation.instance not in (None, instance):
                raise KernelDead("The kernel restarted while the connection was cut.")
            run = GuestRun(conversation, call)
            if not call.run.started:
                run.withdraw()
            if call.run.phase == "void":
                call.run.outcome = {"status": "aborted"}
            else:
                run.follow(call.deadline)
    except KernelDead as error:
        call.death = str(error)
    except KernelClientError as error:
        raise ConnectionLost(
            "The connection was cut after the code was sent, and it may still be running. "
            f"Do not send it again: collect it with `{call.wait_command()}`. {error}"
        ) from None
