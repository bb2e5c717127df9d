"""Serialises an object, exactly or not at all, for the caller to write on its own machine."""

from __future__ import annotations

import csv
import hashlib
import html
import io
import math
from functools import partial
from typing import IO, Any, Callable

from ..inspect import charts, trust
from ..inspect.figures import render
from ..inspect.kinds import kind_of, type_name
from ..inspect.lookup import look_up
from ..json_form import NoJsonForm
from ..protocol import Where
from ..run.recorder import Refusal
from ..run.runs import Run
from ..session import Session
from .binary import write_npy, write_parquet
from .cells import Inexact
from .text import InexactColumn, write_csv, write_json

PIECE_BYTES = 1 << 19
_FORMATS = (
    "Tables of pandas and Polars go to csv, parquet, json or html, NumPy arrays to npy, csv or "
    "json, figures to png, svg, pdf or html, and plain values to json. Convert anything else first."
)


class _Transfer(io.RawIOBase):
    """A file whose bytes become the run's events."""

    def __init__(self, run: Run) -> None:
        self._run, self.digest = run, hashlib.sha256()
        run.spool.limit = math.inf

    def write(self, data: Any) -> int:
        if self._run.withdrawn:
            raise Refusal("The export was ended, since its caller stopped waiting.")
        view = memoryview(data).cast("B") if len(data) else memoryview(b"")
        self.digest.update(view)
        for start in range(0, len(view), PIECE_BYTES):
            self._run.emit("bytes", bytes(view[start : start + PIECE_BYTES]))
        return len(view)


def _write_image(file_format: str, dpi: float | None, value: Any, file: IO[bytes]) -> bool:
    library = charts.library_of(value)
    if library:
        try:
            file.write(charts.as_image(value, file_format, dpi))
        except Exception as error:
            raise Refusal(
                f"Nothing was written. This kernel cannot draw that as an image "
                f"({' '.join(str(error).split())[:300].rstrip('.')}). Export it as .html instead."
            ) from None
        return True
    figure = value if kind_of(type(value)) == "figure" else getattr(value, "figure", None)
    if kind_of(type(figure)) == "figure":
        file.write(render(figure, file_format, dpi))
        return True
    image = None if dpi else getattr(value, f"_repr_{file_format}_", lambda: None)()
    if isinstance(image, bytes) or (isinstance(image, str) and file_format == "svg"):
        file.write(image.encode() if isinstance(image, str) else image)
        return True
    return False


def _write_html(value: Any, file: IO[bytes]) -> bool:
    if charts.library_of(value):
        file.write(charts.as_page(value).encode())
        return True
    # A table's own HTML rounds its numbers.
    content = io.BytesIO()
    if write_csv(value, content):
        rows = csv.reader(io.StringIO(content.getvalue().decode(), newline=""))
        lines = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
        body = "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"
    elif _write_image("svg", None, value, content):
        body = "<svg" + content.getvalue().decode().partition("<svg")[2]
    else:
        return False
    file.write(f'<!DOCTYPE html>\n<meta charset="utf-8">\n{body}\n'.encode())
    return True


# Each returns whether it takes this kind of object.
_WRITERS: dict[str, Callable[[Any, Any], bool]] = {
    "csv": write_csv,
    "json": write_json,
    "parquet": write_parquet,
    "npy": write_npy,
    "html": _write_html,
}


def export(
    session: Session, run: Run, name: str, file_format: str, dpi: float | None, where: Where | None
) -> None:
    value, file = look_up(session, run, name, where), _Transfer(run)
    trust.check(name, value)
    is_image = file_format not in _WRITERS
    write = partial(_write_image, file_format, dpi) if is_image else _WRITERS[file_format]
    if is_image and trust.is_beside_a_cell():
        raise trust.postpone(name, type(value))
    others = ", ".join(f".{other}" for other in ("json", "parquet", "csv") if other != file_format)
    cannot = f"Nothing was written. `{name}` cannot be written exactly as .{file_format}:"
    step = f"Convert or drop that with `jk exec`; another format, such as {others}, may hold it."
    try:
        written = write(value, file)
    except Inexact as error:
        raise Refusal(f"{cannot} it holds {error}. {step}") from None
    except (InexactColumn, NoJsonForm, csv.Error, ValueError, TypeError) as error:
        if is_image:
            raise
        raise Refusal(f"{cannot} {error}. {step}") from None
    except ImportError:
        raise Refusal(f"{cannot} the kernel has no pyarrow. Install it, or try {others}.") from None
    if not written:
        raise Refusal(f"{cannot} it is a {type_name(type(value))}. {_FORMATS}")
    run.outcome["digest"] = file.digest.hexdigest()
