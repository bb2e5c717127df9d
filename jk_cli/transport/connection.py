"""Connection files, also as people paste and save them."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from jk_cli.errors import ConnectionFileError
from jk_cli.transport.wire import Framing

PORTS = ("shell_port", "iopub_port", "stdin_port", "control_port", "hb_port")
SECRETS = ("key", "curve_secretkey")
MAX_BYTES = 1 << 20
# Windows takes about two seconds to refuse a connection, even on one machine.
REFUSAL_SECONDS = 5
SHARE_KEYS = "Cmd+Option+K" if sys.platform == "darwin" else "Ctrl+Alt+K"
HOW_TO_SHARE = f"Share the session again: {SHARE_KEYS} in Spyder, or %jk_share in IPython."

Connection = dict[str, Any]

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise ConnectionFileError(
            f"The connection file {path} does not exist: its kernel has probably ended or "
            f"restarted. {HOW_TO_SHARE}"
        ) from None
    except (OSError, ValueError) as error:
        cause = "it is a folder" if os.path.isdir(path) else getattr(error, "strerror", error)
        advice = "`jk kernels` lists the connection files."
        if isinstance(error, PermissionError) and not os.path.isdir(path):
            advice = (
                "In an agent's sandbox, ask the user to approve running jk outside the sandbox."
            )
        raise ConnectionFileError(f"Cannot read {path}: {cause}. {advice}") from None
    return data.decode(json.detect_encoding(data), "replace")


def _find_object(text: str) -> Connection | None:
    # Each candidate is decoded once, so the time is linear in the text.
    position, decoder = text.find("{"), json.JSONDecoder()
    for _ in range(100):
        if position < 0:
            break
        try:
            found, end = decoder.raw_decode(text, position)
            if "shell_port" in found:
                return dict(found)
        except (ValueError, RecursionError):
            end = position + 1
        position = text.find("{", end)
    return None


def parse(text: str, source: str) -> Connection:
    """The connection JSON in `text`, whatever surrounds it. It may lack its key."""

    def refuse(cause: str) -> ConnectionFileError:
        return ConnectionFileError(
            f"{source} {cause}. Give a kernel's connection file, or what %connect_info prints; "
            "`jk kernels` lists the files."
        )

    if len(text) > MAX_BYTES // 2:
        raise refuse(f"is too large to be connection info (over {MAX_BYTES // 2:,} characters)")
    if not text.strip():
        raise refuse("is empty")
    # Web pages and chat windows indent with no-break spaces.
    found = _find_object(text) or _find_object(text.replace("\xa0", " "))
    if found is None:
        raise refuse('holds no valid JSON object with a "shell_port"')
    info = {"transport": "tcp", "signature_scheme": "hmac-sha256", "ip": "127.0.0.1", **found}
    for name in PORTS:
        if not re.fullmatch("[0-9]{1,5}", str(info.get(name))) or not 0 < int(info[name]) < 65536:
            raise refuse(f'has no valid "{name}"')
        info[name] = int(info[name])
    for name in ("ip", "signature_scheme", *SECRETS, "curve_publickey"):
        value = info.get(name, "")
        if not isinstance(value, str) or not value.isprintable():
            raise refuse(f'has a "{name}" that is not plain text')
    if info["transport"] not in ("tcp", "ipc"):
        raise refuse('has a "transport" other than tcp or ipc')
    try:
        Framing("any key", info["signature_scheme"])
    except (ValueError, TypeError):
        raise refuse(f"has an unknown signature scheme, {info['signature_scheme']!r}") from None
    return info


def load(path: str) -> Connection:
    return parse(read_text(path), path)


def host(info: Connection) -> str:
    return str(_ANY_ADDRESS.get(info["ip"], info["ip"]))


def address(info: Connection, channel: str) -> str:
    port = info[f"{channel}_port"]
    if info["transport"] == "ipc":
        return f"ipc://{info['ip']}-{port}"
    return f"tcp://[{host(info)}]:{port}" if ":" in host(info) else f"tcp://{host(info)}:{port}"


def is_local(info: Connection) -> bool:
    return info["transport"] == "ipc" or host(info).startswith(("127.", "localhost", "::1"))
