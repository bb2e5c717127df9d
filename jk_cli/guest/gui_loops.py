"""Keeps a kernel under `%matplotlib qt`, or another GUI, from overlooking a request.

ipykernel leaves the GUI's event loop when `flush(limit=1)` finds a message. It misses one that
comes just as the loop is entered, which jk's quick exchanges would often do, and can then
ignore every later one, the user's too.
"""

from __future__ import annotations

from typing import Any

_POLLIN = 1


def close_the_gap(kernel: Any) -> None:
    from ipykernel import eventloops

    get_stream = getattr(eventloops, "get_shell_stream", None)  # New in ipykernel 7.
    stream = get_stream(kernel) if get_stream else kernel.shell_stream
    flush = stream.flush

    def flush_or_find_work(*args: Any, **options: Any) -> Any:
        handled = flush(*args, **options)
        if handled or options != {"limit": 1}:
            return handled
        # Version 7 may already have taken the message, for a task that has yet to start.
        if get_stream and getattr(kernel.io_loop.asyncio_loop, "_ready", None):
            return 1
        # `flush` may have used up the socket's one signal after it last looked.
        return stream.socket.events & _POLLIN

    stream.flush = flush_or_find_work
