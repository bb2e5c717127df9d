"""What a kernel is doing, and stopping it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from jk_cli.client import handshake
from jk_cli.client.conversation import Conversation
from jk_cli.client.deadline import Deadline
from jk_cli.client.result import Record

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Interruption, Status

NO_GUEST = (
    "A cell is running, or a debugger is waiting, and jk cannot see inside. That needs an IPython "
    "kernel which jk has used before the cell began."
)
_STATUS_KEYS = ("state", "running", "pid", "executable", "cwd")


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
    if transport.key_is_a_risk and not conversation.last_seen.instance:
        cause = (
            "A kernel answers on these ports, but a wrong key would end one of its kind, and this "
            "key could not be checked. If the file is current, `jk exec` will work."
        )
        return {"state": "unreachable", "cause": cause}
    found = handshake.greet(conversation, deadline, until_free=False)
    conversation.require("read", "status")
    facts = {"state": "idle" if found == "free" else "busy", "language": conversation.language}
    if conversation.guest and found != "silent":
        reply = conversation.ask_guest({"action": "status"}, Deadline(1))
        if reply:
            return {**facts, **{key: reply[key] for key in _STATUS_KEYS}}
    elif found == "free":
        return facts
    elif found == "busy":
        if conversation.language == "python":
            handshake.request_guest(conversation)
        return {**facts, "cause": NO_GUEST}
    is_hung = conversation.language == "python" and not transport.shows_life()
    state = "unreachable" if is_hung else "busy"
    return {**facts, "state": state, "cause": conversation.explain_silence()}


def interrupt(
    conversation: Conversation, deadline: Deadline, force: bool, wait: bool
) -> dict[str, Any]:
    idle = {"status": "ok"}
    found = handshake.greet(conversation, deadline, until_free=False)
    conversation.require("control" if force else "try", "interrupt" + " --force" * force)
    if found == "free":
        return idle
    if found == "silent" or not conversation.guest:
        if not force:
            return _refused("jk cannot tell whose cell is running, so it may be the user's.")
        return _interrupt_blindly(conversation, deadline, found == "silent", wait)
    msg_id = conversation.send_to_guest(
        "control", {"action": "interrupt", "id": None, "force": force}
    )
    reply: Interruption | None = conversation.reply(msg_id, deadline)
    if reply is None:
        return _still_running(deadline, force)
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
        now: Status | None = conversation.ask_guest({"action": "status"}, deadline)
        if now and not (now["running"] and now["running"]["id"] == running["id"]):
            return {**sent, "status": "ok", "interrupted": now["has_stopped"]}
        if now and escalate_at and time.monotonic() > escalate_at:
            conversation.send("control", "interrupt_request", {})
            escalate_at = None
        conversation.receive(deadline, 0.01)
    return {**sent, **_still_running(deadline, force)}


def _interrupt_blindly(
    conversation: Conversation, deadline: Deadline, is_silent: bool, wait: bool
) -> dict[str, Any]:
    sent: dict[str, Any] = {}
    if not conversation.transport.interrupt():
        if conversation.language == "python" and is_silent:
            # A request left in the queue would hit whatever runs when it is read.
            return {
                "status": "error",
                "error": f"No interrupt was sent. {conversation.explain_silence()}",
            }
        sent["msg_id"] = conversation.send("control", "interrupt_request", {})
    if not wait:
        conversation.reply(sent.get("msg_id", ""), deadline.within(0.05))  # Let it leave.
        return {**sent, "status": "sent"}
    if handshake.greet(conversation, deadline, until_free=True) == "free":
        return {**sent, "status": "ok", "reply": {"status": "ok"}, "interrupted": True}
    return {**sent, **_still_running(deadline, forced=True)}


def _refused(cause: str) -> dict[str, Any]:
    return {"status": "refused", "error": f"{cause} Ask the user; --force stops it anyway."}


def _still_running(deadline: Deadline, forced: bool) -> dict[str, Any]:
    advice = (
        "Let it finish, or ask the user to stop it in their own window or to restart the kernel."
        if forced
        else "Try again, with --force for a subprocess."
    )
    error = (
        f"The cell has not ended after {deadline.seconds:g} s: it catches the interrupt, or is in "
        f"a call that ignores it. {advice}"
    )
    return {"status": "timeout", "error": error}
