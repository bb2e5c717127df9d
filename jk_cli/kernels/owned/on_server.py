"""What `lifecycle` does here, for a named kernel that a server or gateway runs.

The registry has the server's address and the kernel's id, and never the token.
"""

from __future__ import annotations

from jk_cli.client import handshake
from jk_cli.client.client import Client
from jk_cli.client.deadline import Deadline
from jk_cli.errors import InvalidRequest, KernelDead, KernelStartError, KernelUnreachable, WrongKey
from jk_cli.kernels.owned import lifecycle, registry
from jk_cli.kernels.owned.processes import START_SECONDS, too_slow
from jk_cli.kernels.owned.registry import Entry
from jk_cli.transport import channels  # noqa: F401  A missing extra stops us before any start.
from jk_cli.transport.server import ServerTarget
from jk_cli.transport.web import Refused, Server

CHECK_SECONDS = 10


class OnServer:
    def __init__(self, server: Server) -> None:
        self.server = server

    def _target(self, entry: Entry) -> ServerTarget:
        return ServerTarget(self.server, entry["kernel_id"], entry["instance"])

    def condition(self, entry: Entry) -> str:
        """A process that the server started in place of ours counts as dead."""
        try:
            self._target(entry).open(CHECK_SECONDS, False).close()
        except KernelDead:
            return "dead"
        return "running"

    def check(self, like: Entry) -> None:
        if like.get("python") or like.get("cwd"):
            raise InvalidRequest(
                "--python and --cwd are for kernels on this machine. On a server, use --kernel."
            )
        known = self.server.request("GET", "kernelspecs")["kernelspecs"]
        if like["spec"] not in known:
            raise KernelStartError(
                f"{self.server.url} has no kernelspec {like['spec']!r}. Choose from: "
                f"{', '.join(sorted(known))}."
            )

    def start(self, like: Entry, deadline: Deadline) -> Entry:
        # Only the server can end its kernels for good: it restarts one that ends itself.
        place = {"server": self.server.url, "instance": None, "idle_timeout": 0}
        entry = {**registry.new_entry(like), **place}
        try:
            entry["kernel_id"] = self._launch(entry["spec"])
        except BaseException:
            lifecycle.forget(entry)
            raise
        try:
            registry.save(entry)
            return self.make_ready(entry, deadline)
        except BaseException as error:
            self.destroy(entry)
            if isinstance(error, (KernelDead, KernelUnreachable)):
                raise KernelStartError(
                    f"The kernel did not come up; the server's log says why. {error}"
                ) from None
            raise

    def _launch(self, spec: str) -> str:
        try:
            return str(self.server.request("POST", "kernels", {"name": spec}, START_SECONDS)["id"])
        except Refused as error:
            raise KernelStartError(f"No kernel was started. {error} Its log says why.") from None

    def make_ready(self, entry: Entry, deadline: Deadline) -> Entry:
        target = self._target(entry)
        target.identity = registry.identity(entry["name"])
        with Client(target) as client:
            with client.conversation(deadline.left) as conversation:
                if handshake.greet(conversation, deadline, until_free=True) != "free":
                    raise KernelStartError(
                        f"The kernel {too_slow(deadline)}, or see the server's log."
                    )
                handshake.make_ready(conversation, Deadline(START_SECONDS))
                entry["instance"] = conversation.instance if conversation.guest else None
            lifecycle.run_startup_code(client, entry)
        entry["ready"] = True
        registry.save(entry)
        return entry

    def destroy(self, entry: Entry) -> None:
        try:
            self.server.request("DELETE", f"kernels/{entry['kernel_id']}", None, START_SECONDS)
        except Refused as error:
            if error.status != 404:
                raise
        except WrongKey:
            raise
        except KernelUnreachable as error:
            lifecycle.forget(entry)  # Or the name of a server that is gone would stay for ever.
            raise KernelUnreachable(
                f"The name {entry['name']} is free again, but its kernel, {entry['kernel_id']}, "
                f"could not be ended. {error}"
            ) from None
        lifecycle.forget(entry)
