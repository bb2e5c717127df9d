"""The Jupyter message format. `jupyter_client` has it too, but takes 160 ms to import.

Terminal IPython loads this module in the user's own environment, so it runs on Python 3.8.
"""

from __future__ import annotations

import hmac
import json
import os
import time
from typing import Any, Dict, Mapping, Sequence

from jk_cli.guest.operations import SESSION_MARK

Message = Dict[str, Any]

USERNAME = "jk"
DELIMITER = b"<IDS|MSG>"
_PARTS = ("header", "parent_header", "metadata", "content")


class BadMessage(ValueError):
    """The frames are malformed, or are not signed with our key."""


def new_id() -> str:
    """Unique, and sorted by time of creation."""
    return f"{time.time_ns() // 1000:013x}{os.urandom(4).hex()}"


def new_session() -> str:
    return SESSION_MARK + new_id()


def new_message(
    msg_type: str, content: Mapping[str, Any], session: str, parent: Message | None = None
) -> Message:
    now = time.time()
    header = {
        "msg_id": new_id(),
        "msg_type": msg_type,
        "username": USERNAME,
        "session": session,
        "date": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e6):06}Z",
        "version": "5.3",
    }
    parent_header = parent["header"] if parent else {}
    return {"header": header, "parent_header": parent_header, "metadata": {}, "content": content}


class Framing:
    def __init__(self, key: str, scheme: str) -> None:
        """Raises ValueError for a scheme that Python does not have."""
        prefix, _, algorithm = scheme.partition("-")
        if prefix != "hmac" or not algorithm:
            raise ValueError(scheme)
        self._mac = hmac.new(key.encode(), digestmod=algorithm) if key else None

    def _sign(self, parts: Sequence[bytes]) -> bytes:
        if self._mac is None:
            return b""
        mac = self._mac.copy()
        for part in parts:
            mac.update(part)
        return mac.hexdigest().encode()

    def pack(self, message: Message) -> list[bytes]:
        parts = [json.dumps(message[part]).encode() for part in _PARTS]
        return [DELIMITER, self._sign(parts), *parts]

    def unpack(self, frames: Sequence[bytes]) -> tuple[list[bytes], Message]:
        """The routing frames and the message."""
        try:
            start = frames.index(DELIMITER)
            signature, *parts = frames[start + 1 : start + 6]
            if self._mac and not hmac.compare_digest(signature, self._sign(parts)):
                raise ValueError("bad signature")
            # R writes an empty object as `[]`, and a kernel may send bytes that are not UTF-8.
            values = [json.loads(part.decode(errors="replace")) or {} for part in parts]
            if len(values) < len(_PARTS) or not all(isinstance(v, dict) for v in values):
                raise ValueError("missing parts")
        except (ValueError, RecursionError) as error:
            raise BadMessage(str(error)) from None
        return list(frames[:start]), dict(zip(_PARTS, values))
