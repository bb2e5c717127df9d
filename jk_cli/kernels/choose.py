"""Which kernel the caller means. Never a guess: not the newest file, nor an unshared kernel."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from jk_cli import settings, storage
from jk_cli.errors import (
    AmbiguousKernel,
    ConnectionFileError,
    InvalidRequest,
    KernelNotFound,
    Sandboxed,
)
from jk_cli.transport import connection
from jk_cli.transport.base import Target
from jk_cli.transport.zeromq import FileTarget

SHARE_NAME = "(spyder|session)-[0-9a-f]{5}"


def from_environment() -> str:
    return settings.text("JK_CONNECTION_FILE") or settings.text("JUPYTER_CONNECTION_FILE")


def choose(
    connection_file: str | None = None,
    *,
    name: str | None = None,
    server: str | None = None,
    create: bool = False,
) -> Target:
    """With `create`, a named kernel that is missing, expired or dead is started."""
    if name is not None:
        if connection_file is not None:
            raise InvalidRequest("--name and -f each choose a kernel. Give only one.")
        from jk_cli.kernels.owned.named import target_for

        return target_for(name, create=create, server=server)
    if server is not None:
        from jk_cli.transport.server import find_kernel

        return find_kernel(server, connection_file)
    if connection_file is not None:
        return by_file(connection_file)
    return by_file(from_environment()) if from_environment() else _the_shared_one()


def by_file(value: str) -> FileTarget:
    if not value.strip():
        raise ConnectionFileError("The connection file is an empty string. Check the variable.")
    path = os.path.expanduser(value)
    if os.path.exists(path):
        text = connection.read_text(path)
    elif "{" in value and ("shell_port" in value or not value.endswith(".json")):
        path, text = "", value
    elif value.startswith(("spyder-", "session-")) and re.fullmatch(SHARE_NAME, value):
        from jk_cli.kernels import share_records

        return share_records.SharedTarget(share_records.named(value))
    else:
        return at_path(_in_runtime_folders(path))
    info = connection.parse(text, path or "The connection text")
    if "key" not in info:
        return at_path(_original_of(info, text))
    if not os.path.isfile(path):  # Pasted, or read from a pipe.
        return FileTarget(None, info)
    return at_path(path)


def at_path(path: str) -> FileTarget:
    """With its share, if it has one. A kernel that has none is spared the import."""
    if os.path.exists(storage.path("shared", storage.digest(os.path.realpath(path)) + ".json")):
        from jk_cli.kernels import share_records

        if entry := share_records.for_file(path):
            return share_records.SharedTarget(entry)
    return FileTarget(path)


def _in_runtime_folders(value: str) -> str:
    from jk_cli.kernels.discover import connection_files

    if os.path.basename(value) != value:
        return value  # Reading it gives the error; the journal does not need it.
    files = connection_files()
    matches = [file for file in files if os.path.basename(file) == value] or [
        file
        for file in files
        if re.match(f"(kernel-)?(v3)?{re.escape(value)}", os.path.basename(file))
    ]
    if len(matches) > 1:
        listed = "".join(f"\n  {match}" for match in matches[:20])
        raise AmbiguousKernel(f"{value!r} fits several kernels. Give -f one of:{listed}")
    if not matches and not value.endswith(".json"):
        raise KernelNotFound(f"No file or kernel id starts with {value[:80]!r}. See `jk kernels`.")
    return matches[0] if matches else value


def _original_of(info: connection.Connection, text: str) -> str:
    """Shared connection info has no key, so find the file that it was made from."""
    from jk_cli.kernels.discover import connection_files

    named = re.findall(r"(?m)^\W*Connection file: (.+?)\s*$", text)
    for file in named or connection_files():
        try:
            original = connection.load(file) if os.path.isfile(file) else {}
        except ConnectionFileError:
            continue
        if "key" in original and all(original[k] == info[k] for k in ("ip", *connection.PORTS)):
            return str(file)
    raise ConnectionFileError(
        "This connection info has no key, and its file is not on this machine or has changed. "
        f"{connection.HOW_TO_SHARE} For another machine, use `jk share --info --with-key`."
    )


def _the_shared_one() -> Target:
    from jk_cli.kernels import share_records

    entries = share_records.entries()
    if len(entries) > 1:
        from jk_cli.kernels.probe import probe_all

        states = probe_all([FileTarget(entry["path"]) for entry in entries], 1)
        blocked = [state.cause for state in states if "sandbox" in (state.cause or "")]
        if blocked:
            raise Sandboxed(blocked[0])
        probed = list(zip(entries, states, strict=True))
        for entry, state in probed:
            if state.state == "dead":
                with suppress(OSError):
                    share_records.unlist(entry["path"])
        entries = [entry for entry, state in probed if state.alive]
    if len(entries) == 1:
        return share_records.SharedTarget(entries[0], is_unnamed_choice=True)
    if entries:
        share_records.note_choice("several")
        rows = [(share_records.name_of(e), e["label"], e["path"]) for e in entries]
        listed = "".join("\n  " + "  ".join(filter(None, row)) for row in rows)
        raise AmbiguousKernel(f"Several kernels are shared. Give -f one of:{listed}")
    from jk_cli.kernels.discover import connection_files

    others = "".join(f"\n  {file}" for file in connection_files()[:5])
    raise KernelNotFound(
        f"No live kernel is shared. Ask the user to press {connection.SHARE_KEYS} in Spyder or to "
        "run %jk_share, or give -f FILE or --name NAME."
        + (f" Not shared:{others}" if others else "")
    )
