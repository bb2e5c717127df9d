"""Carries a call out. A death, a cut connection or Ctrl+C part way still gives a result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jk_cli.client import control
from jk_cli.client.call import Call
from jk_cli.client.conversation import Deadline
from jk_cli.client.guest_run import GuestRun
from jk_cli.client.journal import UNFINISHED, Journal
from jk_cli.client.pool import Pool
from jk_cli.errors import (
    ConnectionFileError,
    ConnectionLost,
    KernelClientError,
    KernelDead,
    UnknownRun,
)

_PAST_THE_END = 1 << 60


def _perform(pool: Pool, call: Call, begin: Callable[[GuestRun], None]) -> None:
    run = None
    try:
        with pool.borrow(call.deadline.left) as conversation:
            if pool.target.notes:  # The time taken to create a kernel is not the code's.
                call.deadline = Deadline(call.deadline.seconds, call.deadline.cancelled)
            run = GuestRun(conversation, call.collector)
            try:
                begin(run)
            except KeyboardInterrupt:
                call.cancelled = True
                if call.op == "wait":
                    call.collector.time_out(started=True)
                elif not call.collector.outcome:
                    run.stop()
            if call.op != "wait":  # Whoever waits may be only an onlooker, such as a pane.
                call.result.warnings[:0] = pool.news(conversation)
    except KernelDead as error:
        if not (run and run.sent) and not call.result.started:
            raise
        call.collector.died(str(error))
    except ConnectionLost:
        if call.op == "exec" and not call.can_be_awaited:
            raise ConnectionLost(
                "The connection was cut, and the code may have run or still be running. Check "
                "with `jk status` before sending it again."
            ) from None
        if run is None or not (run.sent or call.result.started):
            raise
        _resume(pool, call, run)


def _resume(pool: Pool, call: Call, run: GuestRun) -> None:
    """Follow a run over a new connection. The code is never sent again."""
    instance = run.conversation.instance
    try:
        with pool.borrow(max(call.deadline.left, 1)) as conversation:
            conversation.greet(Deadline(5), until_free=False)
            if conversation.instance not in (None, instance):
                raise KernelDead("The kernel restarted while the code ran.")
            run.conversation, run.sent = conversation, False
            progress = conversation.ask_guest("withdraw", Deadline(5), id=run.id)
            if progress and progress["state"] == "not started":
                call.result.status = "aborted"
            else:
                run.follow(call.deadline)
    except KernelDead as error:
        call.collector.died(str(error))
    except KernelClientError as error:
        raise ConnectionLost(
            "The connection was cut after the code was sent, and it may still be running. "
            f"Do not send it again: collect it with `{call.wait_command()}`. {error}"
        ) from None


def run_code(pool: Pool, call: Call, args: dict[str, Any], detach: bool) -> None:
    journal = Journal(pool.target.identity)
    entry = journal.begin(call.result.msg_id, call.op, args["code"])

    def begin(run: GuestRun) -> None:
        conversation = run.conversation
        if call.op == "exec" and not detach and not conversation.guest:
            free = conversation.greet(call.deadline, until_free=True)
            if free and not conversation.is_ipython:
                from jk_cli.client.plain_run import PlainRun

                call.can_be_awaited = False
                PlainRun(conversation, call.collector).start(**args, deadline=call.deadline)
                return
        run.start({"op": call.op, "args": args, "detach": detach}, call.deadline, is_read=False)
        entry["instance"] = conversation.instance

    try:
        _perform(pool, call, begin)
    except KernelClientError as error:
        if not isinstance(error, ConnectionLost):
            journal.discard(entry["id"])
        raise
    journal.end(entry, call.collector.settle(), call.can_be_awaited)


def read(pool: Pool, call: Call, args: dict[str, Any]) -> None:
    def begin(run: GuestRun) -> None:
        conversation = run.conversation
        if call.op == "context" and not conversation.guest:
            free = conversation.greet(call.deadline, until_free=False)
            if not (free or conversation.guest):  # Say what can be known, without waiting.
                call.result.result_python = control.status(conversation, call.deadline).to_dict()
                call.result.started = True
                return
        run.start({"op": call.op, "args": args}, call.deadline, is_read=True)

    _perform(pool, call, begin)


def collect(pool: Pool, call: Call) -> None:
    """Follow an earlier run from its start, and complete its entry in the journal."""
    journal, run_id = Journal(pool.target.identity), call.result.msg_id
    entry = journal.entry(run_id) or {"status": None}
    unfinished = entry["status"] in UNFINISHED

    def begin(run: GuestRun) -> None:
        conversation = run.conversation
        while not (conversation.greet(call.deadline, False) or conversation.control_answers):
            if not call.deadline.left:
                call.collector.time_out(started=True)
                return
        if conversation.guest:
            progress = conversation.ask_guest(
                "progress", call.deadline, id=run_id, offset=_PAST_THE_END
            )
            if progress is None or progress["state"] != "not started":
                run.follow(call.deadline)
                return
        if unfinished and entry.get("instance", conversation.instance) != conversation.instance:
            raise KernelDead("The kernel has restarted since.")
        known = entry["status"] and not unfinished
        cause = (
            f"its status was {entry['status']}" if known else "it never started, or ran elsewhere"
        )
        raise UnknownRun(f"This kernel does not have run {run_id}: {cause}. See `jk log`.")

    try:
        _perform(pool, call, begin)
    except (KernelDead, ConnectionFileError) as error:
        if not unfinished:
            raise
        call.collector.died(f"The run's result was lost with the kernel. {error}")
    result = call.collector.settle()
    if unfinished and not result.timed_out:
        result.elapsed_seconds = call.collector.outcome.get("seconds", result.elapsed_seconds)
        journal.end(entry, result)
