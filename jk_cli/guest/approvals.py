"""Requests that wait for the user's Run or Refuse. Nothing runs from here.

An approval only lets the same request be started, which a caller that has left never does.
"""

from __future__ import annotations

import time
from typing import Any, Callable, Mapping

from .protocol import AskUser, Decide, Start, Verdict, VerdictState
from .run.runs import CALLER_SILENCE_SECONDS

Publish = Callable[[str, Mapping[str, object]], None]


def shown_as(op: str, args: dict[str, Any]) -> str:
    """What the user is asked to approve."""
    if op != "edit":
        return str(args["code"])
    lines = [f"-{line}" for line in args["old"].splitlines()]
    lines += [f"+{line}" for line in args["new"].splitlines()]
    return "\n".join([args["name"], *lines])


class _Held:
    def __init__(self, request: AskUser) -> None:
        self.what = request["op"], request["args"]
        self.heard = time.monotonic()
        self.deadline = self.heard + request["seconds"]
        self.state: VerdictState = "waiting"
        self.reason = ""

    def verdict(self) -> Verdict:
        now = time.monotonic()
        # Once approved, its caller is silent for as long as the user's cell runs.
        is_left = self.state == "waiting" and now - self.heard > CALLER_SILENCE_SECONDS
        if self.state != "refused" and (now > self.deadline or is_left):
            self.state = "lapsed"
        return {"kind": "verdict", "state": self.state, "reason": self.reason}


class Approvals:
    def __init__(self, publish: Publish) -> None:
        self._publish = publish
        self._held: dict[str, _Held] = {}

    def ask(self, request: AskUser, note: str) -> Verdict:
        now = time.monotonic()
        if request["id"] not in self._held:
            self._held = {key: old for key, old in self._held.items() if old.deadline + 60 > now}
            self._held[request["id"]] = _Held(request)
            code = shown_as(request["op"], request["args"]) + note
            self._publish("jk_request", {"id": request["id"], "op": request["op"], "code": code})
        held = self._held[request["id"]]
        held.heard = now
        return held.verdict()

    def decide(self, request: Decide) -> Verdict:
        held = self._held.get(request["id"])
        if held is None:
            return {"kind": "verdict", "state": "lapsed", "reason": ""}
        if request["state"] and held.verdict()["state"] == "waiting":
            held.state, held.reason = request["state"], request["reason"]
        return held.verdict()

    def allow(self, request: Start) -> bool:
        held = self._held.get(request["id"])
        if held is None or held.what != (request["op"], request["args"]):
            return False
        return held.verdict()["state"] == "approved"

    def drop(self, request_id: str | None) -> None:
        self._held.pop(request_id or "", None)

    def drop_all(self) -> None:
        self._held = {}
