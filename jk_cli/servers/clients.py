"""Open clients, kept between a server's calls."""

from __future__ import annotations

import threading
from collections import OrderedDict

from jk_cli.client.client import Client
from jk_cli.kernels.choose import choose
from jk_cli.transport.zeromq import FileTarget

KEPT = 32


class Clients:
    def __init__(self) -> None:
        self._open: OrderedDict[object, Client] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self,
        connection_file: str | None = None,
        name: str | None = None,
        server: str | None = None,
        create: bool = False,
    ) -> Client:
        # Chosen afresh each time: the user may have shared another kernel since.
        target = choose(connection_file, name=name, server=server, create=create)
        contents = str(target.connection()) if isinstance(target, FileTarget) else server
        key = (target.identity, create, contents, *target.arguments)
        with self._lock:
            client = self._open.pop(key, None) or Client(target)
            client.target.is_unnamed_choice = target.is_unnamed_choice
            self._open[key] = client
            if len(self._open) > KEPT:
                self._open.popitem(last=False)
        return client
