"""`profile`, which has an answer even for a kernel in which no Python can run."""

from __future__ import annotations

from jk_cli.client import control, dispatch, handshake
from jk_cli.client.call import Call
from jk_cli.client.deadline import Deadline
from jk_cli.client.pool import Pool

# Beyond the sampling, for the calls that hold the GIL at its start and at its end.
SPARE_SECONDS = 3


def profile(pool: Pool, call: Call, seconds: float) -> None:
    with pool.borrow(call.deadline.left) as conversation:
        listening = call.deadline.within(max(seconds, 1))
        while (found := handshake.greet(conversation, listening, until_free=False)) == "silent":
            if not listening.left:
                break
        if found == "busy" and not conversation.guest:
            call.answer_with({"state": "busy", "cause": control.NO_GUEST, "lines": []})
            return
    if found != "silent":
        call.deadline = Deadline(seconds + SPARE_SECONDS, call.deadline.cancelled)
        dispatch.perform(pool, call, {"seconds": seconds})
        if call.run.outcome or call.death or call.cancelled:
            return
    from jk_cli.transport.diagnosis import BUSY_PERCENT, cpu_percent

    with pool.borrow(1) as conversation:
        pid = conversation.transport.pid if conversation.transport.confirm_key() else None
        cpu = cpu_percent(pid) if pid else None
        cause = conversation.explain_silence()
        if cpu is not None and conversation.transport.shows_life():
            doing = "computes" if cpu > BUSY_PERCENT else "waits"
            cause = (
                f"One C call holds the GIL, and {doing}: the process uses {cpu:.0f}% of a core. "
                "No line can be seen until it returns."
            )
        call.answer_with({"state": "busy", "cause": cause, "cpu_percent": cpu, "lines": []})
