"""The idle timeout of a kernel that cannot host the guest: a small process beside it."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

from jk_cli import storage
from jk_cli.client import handshake
from jk_cli.client.conversation import Conversation
from jk_cli.client.deadline import Deadline
from jk_cli.errors import KernelClientError
from jk_cli.transport.zeromq import FileTarget


def watch(connection_file: str, seconds: float, note: str) -> None:
    conversation = Conversation(FileTarget(connection_file), 5)
    conversation.transport.follow_iopub(True)
    quiet = Deadline(seconds)
    while True:
        message = conversation.receive(quiet, seconds)
        if message and message["parent_header"].get("msg_type") == "execute_request":
            quiet = Deadline(seconds)
        elif not quiet.left:
            if handshake.greet(conversation, Deadline(0.2), until_free=True) == "free":
                storage.create(note).close()
                # On the shell channel it waits its turn, so it cannot cut a cell short.
                conversation.send("shell", "shutdown_request", {"restart": False})
                time.sleep(1)
                return
            handshake.greet(conversation, Deadline(1e9), until_free=True)
            quiet = Deadline(seconds)


if __name__ == "__main__":
    with suppress(KernelClientError):  # The kernel has gone.
        watch(sys.argv[1], float(sys.argv[2]), sys.argv[3])
