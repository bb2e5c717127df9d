"""Writes an exported object on the caller's machine: whole, or not at all."""

from __future__ import annotations

import binascii
import hashlib
import os
from contextlib import suppress
from typing import Any

from jk_cli import settings, storage
from jk_cli.client import dispatch
from jk_cli.client.call import Call
from jk_cli.client.pool import Pool
from jk_cli.errors import InvalidRequest, StorageError

FORMATS = ("csv", "parquet", "json", "npy", "html", "png", "svg", "pdf")
MAX_DPI = 1200


def export(pool: Pool, call: Call, args: dict[str, Any], file: str, force: bool) -> None:
    path = os.path.abspath(os.path.expanduser(file))
    file_format = os.path.splitext(path)[1][1:].lower()
    if file_format not in FORMATS:
        raise InvalidRequest(f"The file's name must end in one of: .{', .'.join(FORMATS)}.")
    if args["dpi"] is not None:
        args["dpi"] = settings.count(args["dpi"], "--dpi", minimum=10)
        if args["dpi"] > MAX_DPI or file_format not in FORMATS[-3:]:
            raise InvalidRequest(f"--dpi is for png, svg and pdf, and can be {MAX_DPI} at most.")

    def check_place() -> None:
        if os.path.lexists(path) and not force:
            raise InvalidRequest(f"{path} exists. Choose another name, or add --force.")

    def take(text: str) -> None:
        with suppress(ValueError):  # The digest will tell.
            digest.update(piece := binascii.a2b_base64(text))
            stream.write(piece)

    check_place()
    partial, digest = f"{path}.{call.run.id}.part", hashlib.sha256()
    try:
        with open(partial, "xb") as stream:
            call.collector.on_bytes = take
            dispatch.perform(pool, call, {**args, "file_format": file_format})
        outcome = call.run.outcome
        if not outcome or outcome["status"] != "ok":
            return
        if outcome["digest"] != digest.hexdigest():
            raise StorageError(
                "Nothing was written: the data was damaged on its way here. Check that the "
                "kernel's temporary folder has room, and try again."
            )
        check_place()
        storage.replace(partial, path)
        call.collector.add("report", {"path": path, "bytes": os.path.getsize(path)})
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Choose another place."
        ) from None
    finally:
        storage.remove(partial)
