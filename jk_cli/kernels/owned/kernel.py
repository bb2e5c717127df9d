"""A kernel that lives as long as a `with` block, or the program that made it."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from jk_cli import settings, storage
from jk_cli.client.client import Client
from jk_cli.client.restarts import seen_file
from jk_cli.client.result import Record, Result
from jk_cli.errors import KernelDead
from jk_cli.kernels.owned import launch, processes, registry
from jk_cli.transport.zeromq import FileTarget

if TYPE_CHECKING:
    from typing_extensions import Self


def _clean_up(client: Client, folder: str, pid: int, started: float | None) -> None:
    client.close()
    processes.end(folder, pid, started)
    processes.remove(folder)
    storage.remove(seen_file(client.target.identity))


class Kernel:
    def __init__(self, kernel_name: str | None = None) -> None:
        self.kernel_name = kernel_name or settings.text("JK_KERNEL_TYPE", "python3")
        self.pid: int | None = None
        self.connection_file: str | None = None
        self._process: tuple[str, int, float | None] | None = None
        self._client: Client | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def client(self) -> Client:
        if self._client is None:
            raise KernelDead("The kernel is not running. Call start(), or use a `with` block.")
        return self._client

    def start(self) -> Self:
        """Start the kernel unless it is running, and wait until it is ready."""
        if self.is_alive():
            return self
        self.stop()
        folder = registry.new_folder()
        try:
            self.pid = launch.kernel(folder, self.kernel_name, outlive_us=False)
        except BaseException:
            processes.remove(folder)
            raise
        self._process = (folder, self.pid, processes.start_time(self.pid))
        self.connection_file = registry.connection_file(folder)
        self._client = Client(FileTarget(self.connection_file))
        self._client.target.owned = True
        self._clean_up = weakref.finalize(self, _clean_up, self._client, *self._process)
        try:
            processes.wait_until_ready(
                self._client, folder, self.is_alive, processes.start_deadline(None)
            )
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        if self._process:
            self._clean_up()
        self._process = self._client = self.pid = self.connection_file = None

    def is_alive(self) -> bool:
        return self._process is not None and processes.is_running(*self._process)

    def interrupt(self) -> Record:
        return self.client.interrupt()

    def execute(self, code: str, timeout: float = 600.0, *, language: str = "python") -> Result:
        return self.client.execute(code, timeout=timeout, language=language)
