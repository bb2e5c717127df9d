"""Serialises an object, whole, for the caller to write on its own machine."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import math
import sys
import tempfile
from itertools import chain
from typing import IO, Any, Iterable

from ..json_form import NoJsonForm, decode, to_json
from ..run.recorder import Refusal
from ..run.runs import Run
from ..session import Session
from .figures import render
from .kinds import kind_of, type_name
from .reads import look_up
from .values import Encoder, NoEncoding


def _as_table(value: Any) -> Any:
    kind = kind_of(type(value))
    if kind == "series":
        return value.to_frame()
    return value if kind in ("pandas table", "polars table") else None


def _has_own_index(table: Any) -> bool:
    index = table.index
    return any(index.names) or not index.equals(sys.modules["pandas"].RangeIndex(len(index)))


def _check_cells(cells: Iterable[Any]) -> None:
    """The text of an array or a table is shortened and rounded."""
    for cell in cells:
        if isinstance(cell, (str, int, float)):
            continue
        if isinstance(cell, (list, tuple, dict)):
            _check_cells(cell.values() if isinstance(cell, dict) else cell)
        elif kind_of(type(cell)) not in (None, "scalar"):
            raise Refusal(
                f"A cell holds a {type_name(type(cell))}, which CSV would shorten. Nothing was "
                "written. Export as .json or .parquet."
            )


def _write_csv(value: Any, file: IO[bytes]) -> bool:
    table = _as_table(value)
    if table is not None:
        if hasattr(table, "write_csv"):
            table.write_csv(file)
        else:
            for _, column in table.items():
                _check_cells(column if column.dtype == object else ())
            table.to_csv(file, index=_has_own_index(table))
        return True
    is_array = kind_of(type(value)) == "array" and value.ndim in (1, 2)
    if not is_array and not isinstance(value, (list, tuple)):
        return False
    rows = value
    if len(value) and all(isinstance(row, dict) for row in value):
        header = list({key: None for row in value for key in row})
        rows = chain([header], ([row.get(key) for key in header] for row in value))
    text = io.TextIOWrapper(file, "utf-8", newline="")
    try:
        writer = csv.writer(text)
        for row in rows:
            is_row = isinstance(row, (list, tuple)) or kind_of(type(row)) == "array"
            cells = list(row) if is_row else [row]
            _check_cells(cells)
            writer.writerow(cell if cell is None else str(cell) for cell in cells)
    finally:
        text.detach()
    return True


def _write_parquet(value: Any, file: IO[bytes]) -> bool:
    table = _as_table(value)
    if table is not None:
        (table.write_parquet if hasattr(table, "write_parquet") else table.to_parquet)(file)
    return table is not None


def _write_npy(value: Any, file: IO[bytes]) -> bool:
    kind = kind_of(type(value))
    if kind == "tensor":
        value = value.detach().cpu().numpy()
    elif kind in ("series", "pandas table", "polars table", "labelled array"):
        value = value.to_numpy()
    elif kind not in ("array", "scalar") and not isinstance(value, (list, tuple)):
        return False
    if "numpy" not in sys.modules or hasattr(value, "mask"):
        return False
    sys.modules["numpy"].save(file, value, allow_pickle=False)
    return True


def _write_image(value: Any, file: IO[bytes], file_format: str) -> bool:
    figure = value if kind_of(type(value)) == "figure" else getattr(value, "figure", None)
    if kind_of(type(figure)) == "figure":
        file.write(render(figure, file_format))
        return True
    image = getattr(value, f"_repr_{file_format}_", lambda: None)()
    if isinstance(image, bytes) or (isinstance(image, str) and file_format == "svg"):
        file.write(image.encode() if isinstance(image, str) else image)
        return True
    return False


def _records(table: Any) -> Any:
    if hasattr(table, "to_dicts"):
        return table.to_dicts()
    table = table.reset_index() if _has_own_index(table) else table
    if not table.columns.is_unique:
        raise Refusal("Two columns share a name, so JSON would lose one. Export as .csv.")
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _write_json(value: Any, file: IO[bytes]) -> bool:
    table = _as_table(value)
    try:
        encoded = Encoder(math.inf).encode(value if table is None else _records(table))
        file.write(json.dumps(to_json(decode(encoded))).encode() + b"\n")
    except (NoEncoding, NoJsonForm):
        return False
    return True


def export(session: Session, run: Run, name: str, file_format: str) -> None:
    value = look_up(session, name)
    run.spool.limit = math.inf
    mismatch = Refusal(
        f"`{name}` is a {type_name(type(value))}, which cannot be written whole as "
        f".{file_format}. Tables go to csv, parquet or json, arrays to npy or csv, figures to "
        "png or svg, and plain values to json."
    )
    writers = {"csv": _write_csv, "parquet": _write_parquet, "npy": _write_npy, "json": _write_json}
    with tempfile.TemporaryFile() as file:
        if file_format in writers:
            written = writers[file_format](value, file)
        else:
            written = _write_image(value, file, file_format)
        if not written:
            raise mismatch
        file.seek(0)
        digest = hashlib.sha256()
        for chunk in iter(lambda: file.read(1 << 19), b""):
            run.emit("bytes", chunk)
            digest.update(chunk)
        run.outcome["digest"] = digest.hexdigest()
