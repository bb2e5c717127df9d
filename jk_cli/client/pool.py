"""The open connections to one kernel. Each call borrows one, so threads never share one."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jk_cli.client.conversation import Conversation
from jk_cli.client.restarts import RESTARTED
from jk_cli.errors import ConnectionLost, KernelDead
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
            yield conversation
        except BaseException:
            conversation.transport.close()
            raise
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
        restarted = conversation.last_seen.is_a_restart(conversation.instance)
        return list(notes or ([RESTARTED] if restarted else []))
