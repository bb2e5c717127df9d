"""Writes an exported object on the caller's machine: whole, or not at all."""

from __future__ import annotations

import binascii
import json
import os
from collections.abc import Callable

from jk_cli import storage
from jk_cli.client.collector import Collector
from jk_cli.errors import InvalidRequest, StorageError
from jk_cli.guest.json_form import NoJsonForm, to_json

FORMATS = ("csv", "parquet", "json", "npy", "png", "svg")


def export(file: str, force: bool, collector: Collector, fetch: Callable[[str], None]) -> None:
    path = os.path.abspath(os.path.expanduser(file))
    file_format = os.path.splitext(path)[1][1:].lower()
    if file_format not in FORMATS:
        raise InvalidRequest(f"The file's name must end in one of: .{', .'.join(FORMATS)}.")

    def check_place() -> None:
        if os.path.lexists(path) and not force:
            raise InvalidRequest(f"{path} exists. Choose another name, or add --force.")

    check_place()
    partial, result = f"{path}.{collector.result.msg_id}.part", collector.result
    try:
        with open(partial, "xb") as stream:
            collector.on_bytes = lambda text: stream.write(binascii.a2b_base64(text))
            fetch(file_format)
            if result.status != "ok":
                return
            if collector.outcome.get("incomplete"):
                raise StorageError(f"Nothing was written. {' '.join(result.warnings)}")
            if "no_value" in collector.outcome:
                raise NoJsonForm(collector.outcome["no_value"])
            if file_format == "json":
                stream.write(json.dumps(to_json(result.result_python)).encode() + b"\n")
        check_place()
        os.replace(partial, path)
    except NoJsonForm as error:
        raise InvalidRequest(f"Nothing was written: {error}. Try another format.") from None
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Choose another place."
        ) from None
    finally:
        storage.remove(partial)
    result.result_python = {"path": path, "bytes": os.path.getsize(path)}
    collector.transcript.write("stdout", f"Wrote {path} ({os.path.getsize(path):,} bytes)\n")
