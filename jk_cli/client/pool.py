"""The open connections to one kernel. Each call borrows one, so threads never share one."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jk_cli.client.conversation import Conversation
from jk_cli.client.restarts import RESTARTED
from jk_cli.errors import ConnectionLost, KernelDead, SessionChanged
from jk_cli.transport.base import Target

KEPT_OPEN = 8


def _close_all(conversations: list[Conversation]) -> None:
    with suppress(IndexError):
        while True:
            conversations.pop().transport.close()


class Pool:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._idle: list[Conversation] = []
        # Not `__del__`: in a reference cycle, the sockets could be finalised before it runs.
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    @contextmanager
    def borrow(self, seconds: float, probing: bool = False) -> Iterator[Conversation]:
        conversation = self._reuse() or Conversation(self.target, seconds, probing)
        try:
            conversation.begin(self.target)
            yield conversation
        except BaseException:
            conversation.transport.close()
            raise
        conversation.on_hello = None  # It may refer to this pool, which could then never be freed.
        if len(self._idle) < KEPT_OPEN:
            self._idle.append(conversation)
        else:
            conversation.transport.close()

    def _reuse(self) -> Conversation | None:
        while True:
            try:
                conversation = self._idle.pop()
            except IndexError:
                return None
            try:
                conversation.discard_late_replies()
                return conversation
            except (KernelDead, ConnectionLost):
                conversation.transport.close()

    def news(self, conversation: Conversation) -> list[str]:
        """What has happened to the kernel since the last call. Each piece is told once."""
        notes, self.target.notes = self.target.notes, ()
        surprises = self._surprises(conversation)
        return list(notes or surprises)

    def _surprises(self, conversation: Conversation) -> list[str]:
        restarted = conversation.last_seen.is_a_restart(conversation.instance)
        return [note for note in (self.target.move(), restarted and RESTARTED) if note]

    def refuse_if_surprising(self, conversation: Conversation) -> None:
        """Code that was written for one shared session must not run in another unannounced."""
        is_shared = self.target.is_unnamed_choice or "grant" in conversation.standing
        if is_shared and (surprises := self._surprises(conversation)):
            advice = "Nothing was run. If the code still makes sense, send it again."
            raise SessionChanged(" ".join([*surprises, advice]))
