"""What a kernel is doing, and stopping it."""

from __future__ import annotations

import time
from typing import Any

from jk_cli.client.conversation import Conversation, Deadline
from jk_cli.client.result import Record

NEVER_PREPARED = (
    "A cell is running, or a debugger is waiting. It began before jk first used this kernel, so "
    "jk cannot see inside until it ends."
)
HOLDS_THE_GIL = (
    "The process is alive but cannot answer: it is in a long C call, or is a kind of kernel that "
    "does not answer while it works."
)


def status_record(state: str, **facts: Any) -> Record:
    alive = state not in ("dead", "unreachable")
    record = Record(status="ok" if alive else "client_error", ok=alive, state=state, alive=alive)
    record.update({"cause": None, "running": None, "warnings": [], **facts})
    record["error"] = None if alive else record.cause
    return record


def status(conversation: Conversation, deadline: Deadline) -> Record:
    return status_record(**_find_out(conversation, deadline))


def _find_out(conversation: Conversation, deadline: Deadline) -> dict[str, Any]:
    transport = conversation.transport
    if transport.key_is_a_risk and not conversation.was_seen:
        cause = (
            "A kernel answers on these ports, but a wrong key would end one of its kind, and this "
            "key could not be checked. If the file is current, `jk exec` will work."
        )
        return {"state": "unreachable", "cause": cause}
    free = conversation.greet(deadline, until_free=False)
    facts = {"state": "idle" if free else "busy", "language": conversation.language}
    if conversation.guest and (free or conversation.control_answers):
        return {**facts, **(conversation.ask_guest("status", Deadline(1)) or {})}
    if free:
        return facts
    if conversation.control_answers:
        if conversation.is_ipython:
            conversation.request_guest()
        return {**facts, "cause": NEVER_PREPARED}
    if conversation.is_ipython and not transport.shows_life():
        cause = "The kernel does not even answer its heartbeat: it is hung or suspended."
        return {**facts, "state": "unreachable", "cause": cause}
    return {**facts, "cause": HOLDS_THE_GIL}


def interrupt(
    conversation: Conversation, deadline: Deadline, force: bool, wait: bool
) -> dict[str, Any]:
    idle = {"status": "ok"}
    if conversation.greet(deadline, until_free=False):
        return idle
    if not (conversation.guest and conversation.control_answers):
        return _interrupt_blindly(conversation, deadline, force, wait)
    msg_id = conversation.send_to_guest("control", {"action": "interrupt", "force": force})
    reply = conversation.reply(msg_id, deadline)
    if reply is None:
        return _still_running(deadline)
    running = reply["running"]
    if running is None:
        return idle
    if not reply["signalled"]:
        return _refused(f"The running cell is the user's own ({running['seconds']:g} s so far).")
    sent = {"msg_id": msg_id, "reply": {"status": "ok"}}
    if not wait:
        return {**sent, "status": "sent"}
    # `os.system` ignores an interrupt that does not reach its child too.
    escalate_at = time.monotonic() + 1 if force and running["by"] == "agent" else None
    while deadline.left:
        now = conversation.ask_guest("status", deadline)
        if now and (now["running"] or {}).get("id") != running["id"]:
            return {**sent, "status": "ok", "interrupted": True}
        if now and escalate_at and time.monotonic() > escalate_at:
            conversation.send("control", "interrupt_request", {})
            escalate_at = None
        conversation.receive(deadline, 0.01)
    return {**sent, **_still_running(deadline)}


def _interrupt_blindly(
    conversation: Conversation, deadline: Deadline, force: bool, wait: bool
) -> dict[str, Any]:
    if not force:
        return _refused("jk cannot tell whose cell is running, so it may be the user's.")
    sent: dict[str, Any] = {}
    if not conversation.transport.interrupt():
        if conversation.is_ipython and not conversation.control_answers:
            # A request left in the queue would hit whatever runs when it is read.
            return {"status": "error", "error": f"No interrupt was sent. {HOLDS_THE_GIL}"}
        sent["msg_id"] = conversation.send("control", "interrupt_request", {})
    if not wait:
        conversation.reply(sent.get("msg_id", ""), deadline.within(0.05))  # Let it leave.
        return {**sent, "status": "sent"}
    if conversation.greet(deadline, until_free=True):
        return {**sent, "status": "ok", "reply": {"status": "ok"}, "interrupted": True}
    return {**sent, **_still_running(deadline)}


def _refused(cause: str) -> dict[str, Any]:
    return {"status": "refused", "error": f"{cause} Ask the user; --force stops it anyway."}


def _still_running(deadline: Deadline) -> dict[str, Any]:
    error = (
        f"The cell has not ended after {deadline.seconds:g} s: it catches the interrupt, or is in "
        "a call that ignores it. Try again, with --force for a subprocess."
    )
    return {"status": "timeout", "error": error}
