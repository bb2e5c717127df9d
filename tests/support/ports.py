"""Ports that stay free until the test binds them."""

import os
import secrets
import socket
from contextlib import suppress
from itertools import cycle, islice

# Each worker has its own, below the range from which the system serves other programs.
_EACH = 2500
_FIRST = 12000 + _EACH * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8)
# From anywhere in the range, in case another test run is going on.
_ports = islice(cycle(range(_FIRST, _FIRST + _EACH)), secrets.randbelow(_EACH), None)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_ports))):
            return port


def kernel_ports():
    return {f"{name}_port": free_port() for name in ("shell", "iopub", "stdin", "control", "hb")}
