"""Waits for the user's Run or Refuse in Spyder's pane."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from jk_cli.client.call import Call
from jk_cli.client.conversation import Conversation
from jk_cli.client.deadline import Deadline
from jk_cli.errors import AccessDenied, NeedsApproval

if TYPE_CHECKING:
    from jk_cli.guest.protocol import AskUser, Verdict

POLL_SECONDS = 0.1


def obtain(conversation: Conversation, call: Call, args: dict[str, Any]) -> bool:
    """Whether the call may start. A refusal raises."""
    call.run.phase = "unsent"
    call.held_up_by = "the user did not approve it in Spyder"
    call.tell(f"Waiting up to {call.deadline.left:.0f} s for the user to approve this in Spyder.")
    try:
        is_approved = _wait(conversation, call, args)
    except KeyboardInterrupt:
        _withdraw(conversation, call)
        raise
    if is_approved:
        call.held_up_by = None
    else:
        _withdraw(conversation, call)
    return is_approved


@contextmanager
def in_use(conversation: Conversation, call: Call) -> Iterator[None]:
    """Give the approval back if the code does not get to start."""
    try:
        yield
    except NeedsApproval:  # It ran out, or the user has changed the access since.
        call.run.phase, call.held_up_by = "unsent", "the user's approval has lapsed"
    except KeyboardInterrupt:
        if call.run.started is False:
            _withdraw(conversation, call)
        raise


def _withdraw(conversation: Conversation, call: Call) -> None:
    """So that the pane no longer offers it."""
    conversation.ask_guest(call.run.poll("withdraw"), Deadline(0.5))


def _wait(conversation: Conversation, call: Call, args: dict[str, Any]) -> bool:
    while call.deadline.left:
        request: AskUser = {
            "action": "ask",
            "id": call.run.id,
            "op": call.operation.name,
            "args": args,
            "seconds": call.deadline.left,
        }
        verdict: Verdict | None = conversation.ask_guest(request, call.deadline)
        if verdict is None or verdict["state"] == "lapsed":
            return False
        if verdict["state"] == "approved":
            return True
        if verdict["state"] == "refused":
            reason = f" Their reason: {verdict['reason']}" if verdict["reason"] else ""
            raise AccessDenied(
                f"The user refused this, so nothing was done. Do not send it again.{reason}"
            )
        conversation.receive(call.deadline, POLL_SECONDS)
    return False
