"""How far the user has let agents in, and the check that every request passes."""

from __future__ import annotations

from typing import Any, Mapping

from . import levels
from .approvals import Approvals, Publish, shown_as
from .operations import OPERATIONS
from .protocol import Denied, Grant

# A plain dict on the shell, so that every version of jk in this kernel obeys the same one.
_STATE = "_jk_access"
LONGEST_SHOWN = 100_000

_NOBODY_TO_ASK = (
    "The user's access level is `ask`, but no Spyder window with this version of jk is there to "
    "ask them. Nothing was run. Ask them to share the session again."
)
_TOO_LONG = (
    f"The user must approve this, and Spyder shows them at most {LONGEST_SHOWN:,} characters. "
    "Send less at a time."
)


def _denied(error: str, can_ask: bool = False) -> Denied:
    return {"kind": "denied", "error": error, "can_ask": can_ask}


class Access:
    def __init__(self, shell: Any, publish: Publish) -> None:
        self._shell, self._publish = shell, publish
        self.approvals = Approvals(publish)
        # Whether Spyder's plugin is listening.
        self.has_window = False
        # The files in its editor that have unsaved edits.
        self.unsaved: list[str] = []

    @property
    def grant(self) -> Grant | None:
        """None for a session that was never shared."""
        return vars(self._shell).get(_STATE, {}).get("grant")  # type: ignore[no-any-return]

    @property
    def level(self) -> str:
        return self.grant["level"] if self.grant else "full"

    def summary(self) -> dict[str, str | None] | None:
        grant = self.grant
        return grant and {"name": grant["name"], "label": grant["label"], "access": grant["level"]}

    def take(self, standing: Mapping[str, Any]) -> None:
        """Adopt the grant that came with a request, if it is news.

        A client brings the one on its disk, which is how a new process learns of the old one's.
        """
        grant = standing.get("grant")
        if not grant:
            return
        state = vars(self._shell).setdefault(_STATE, {"grant": None, "seen": set()})
        is_the_present_one = self.grant and self.grant["id"] == grant["id"]
        if grant["id"] in state["seen"] and not (is_the_present_one and standing.get("by_user")):
            return
        if not standing.get("by_user"):
            ceiling = (self.grant or grant)["ceiling"]
            grant = {**grant, "ceiling": ceiling, "level": levels.narrower(grant["level"], ceiling)}
        state["seen"].add(grant["id"])
        state["grant"] = grant
        if grant["ceiling"] != "none":
            state["chosen"] = grant["ceiling"]
        if grant["level"] in ("none", "read"):
            self.approvals.drop_all()
        self._publish("jk_grant", grant)

    def set_from_inside(self, level: str | None) -> None:
        """For `%jk_share`. With no level, a session that is shared keeps the one it has."""
        earlier = self.grant
        if level is None and earlier and earlier["level"] != "none":
            return
        name, label = (earlier["name"], earlier["label"]) if earlier else (None, None)
        # After a stop, not more than the user last chose.
        level = level or vars(self._shell).get(_STATE, {}).get("chosen", "full")
        self.take({"grant": levels.new_grant(level, level, name, label), "by_user": True})

    def check(self, request: Any) -> Denied | None:
        self.take(request)
        level, action = self.level, request["action"]
        if action in ("withdraw", "interrupt"):
            self.approvals.drop(request["id"])
        if request.get("by_user") or level == "full":
            return None
        # Whoever started a run may still collect it, and stop it.
        if action in ("progress", "withdraw") or (action == "interrupt" and request["id"]):
            return None
        need, command = _need_of(request)
        cause = levels.refusal(level, need, command)
        if cause:
            return _denied(cause)
        if need != "change" or (action == "start" and self.approvals.allow(request)):
            return None
        if not self.has_window:
            return _denied(_NOBODY_TO_ASK)
        if len(shown_as(request["op"], request["args"])) > LONGEST_SHOWN:
            return _denied(_TOO_LONG)
        return None if action == "ask" else _denied("This needs the user's approval.", True)


def _need_of(request: Any) -> tuple[str, str]:
    action = request["action"]
    if action in ("start", "ask"):
        return OPERATIONS[request["op"]].need, OPERATIONS[request["op"]].command
    if action == "interrupt":
        return ("control", "interrupt --force") if request["force"] else ("try", "interrupt")
    return "read" if action in ("status", "watch") else "control", action
