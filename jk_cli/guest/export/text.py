"""Writes CSV and JSON, some rows at a time."""

from __future__ import annotations

import json
import re
from contextlib import contextmanager
from typing import IO, Any, Callable, Iterator, NamedTuple, Sequence

from ..inspect.kinds import TABLES, as_library_object, base_named, kind_of
from ..json_form import json_key, to_json
from .cells import Cells, Inexact, has_own_index, plain_array, without_labels

CELLS_AT_ONCE = 200_000
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^$|^\s|\s$|^\ufeff')
_FAST_IN_POLARS = re.compile(r"U?Int\d+|Float\d+|Boolean|String")


class Column(NamedTuple):
    name: Any
    # A series, a field of a structured array, or a list.
    data: Any
    is_index: bool = False

    def rows(self, start: int, stop: int) -> Any:
        return getattr(self.data, "iloc", self.data)[start:stop]


class InexactColumn(Exception):
    def __init__(self, name: Any, reason: object) -> None:
        super().__init__(f"its column {name!r} holds {reason}")


@contextmanager
def blaming(name: Any) -> Iterator[None]:
    try:
        yield
    except Inexact as error:
        raise InexactColumn(name, error) from None
    except UnicodeEncodeError:
        raise InexactColumn(name, "text that is not valid Unicode") from None
    except (OSError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InexactColumn(name, f"what this format cannot ({str(error)[:200]})") from None


def as_table(value: Any) -> Any:
    kind = kind_of(type(value))
    if kind not in (*TABLES, "series"):
        return None
    data = as_library_object(value)
    if base_named(type(value), ["pandas.Index"]):
        return (
            value.to_frame(index=False, allow_duplicates=True)
            if value.nlevels > 1
            else value.to_frame(index=False)
        )
    return data.to_frame() if kind == "series" else data


def columns_of(table: Any) -> list[Column]:
    """With the levels of its index first, unless that only counts the rows."""
    if kind_of(type(table)) == "polars table":
        return [Column(series.name, series) for series in table.get_columns()]
    index = table.index
    is_own = has_own_index(table)
    levels = [index.get_level_values(n).to_series() for n in range(index.nlevels)] if is_own else []
    return [
        *(Column(name, level, True) for name, level in zip(index.names, levels)),
        *(Column(name, table.iloc[:, n]) for n, name in enumerate(table.columns)),
    ]


def _batches(
    columns: Sequence[Column], convert: Callable[[Any], list[Any]]
) -> Iterator[Iterator[tuple[Any, ...]]]:
    step = CELLS_AT_ONCE // (len(columns) or 1) + 1
    for start in range(0, len(columns[0].data) if columns else 0, step):
        converted = []
        for column in columns:
            with blaming("index" if column.is_index and column.name is None else column.name):
                converted.append(convert(column.rows(start, start + step)))
        yield zip(*converted)


def _csv_text(cell: Any) -> str:
    """Empty text is quoted, which tells it from a missing value."""
    if type(cell) is float or type(cell) is int:
        return repr(cell)
    if cell is None:
        return ""
    if type(cell) is bytes:
        raise Inexact("bytes")
    text = cell if type(cell) is str else repr(cell)
    text.encode()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_rows(file: IO[bytes], rows: Any) -> None:
    # Readers skip an empty line, so a lone missing value is quoted too.
    file.write("".join((",".join(row) or '""') + "\n" for row in rows).encode())


def _header(columns: Sequence[Column], levels: int, cells: Cells) -> Iterator[list[str]]:
    def text(name: Any) -> str:
        with blaming(name):
            return _csv_text(cells.plain(name))

    if levels == 1:
        yield [text(column.name) for column in columns]
        return
    for level in range(levels):
        yield ["" if column.is_index else text(column.name[level]) for column in columns]
    if any(column.is_index and column.name is not None for column in columns):
        yield [text(column.name) if column.is_index else "" for column in columns]


def _loose_columns(value: Any) -> tuple[list[Column], bool] | None:
    """For an array or a list: its columns, and whether they have names."""
    if kind_of(type(value)) in ("array", "tensor") and value.ndim in (1, 2):
        data = plain_array(value)
        if data.dtype.names:
            return (
                ([Column(name, data[name]) for name in data.dtype.names], True)
                if data.ndim == 1
                else None
            )
        return [Column(*pair) for pair in enumerate(data.T if data.ndim == 2 else [data])], False
    if isinstance(value, (list, tuple)) and value and all(isinstance(row, dict) for row in value):
        keys = {key: None for row in value for key in row}
        return [Column(key, [row.get(key) for row in value]) for key in keys], True
    return None


def write_csv(value: Any, file: IO[bytes]) -> bool:
    cells, table = Cells(for_csv=True), as_table(value)

    def texts(data: Any) -> list[str]:
        if getattr(data, "ndim", 1) > 1:
            raise Inexact("arrays")
        plain = map(cells.plain, data) if isinstance(data, (list, tuple)) else cells.of(data)
        return list(map(_csv_text, plain))

    found = _loose_columns(value) if table is None else (columns_of(table), True)
    if found is None:
        if not isinstance(value, (list, tuple)):
            return False
        is_row = [isinstance(row, (list, tuple)) or bool(getattr(row, "ndim", 0)) for row in value]
        _write_rows(
            file,
            (texts(without_labels(row) if whole else [row]) for row, whole in zip(value, is_row)),
        )
        return True
    columns, has_names = found
    if has_names:
        levels = getattr(getattr(table, "columns", None), "nlevels", 1)
        _write_rows(file, _header(columns, levels, cells))
    is_polars = kind_of(type(table)) == "polars table" and len(columns) > 1
    if is_polars and all(_FAST_IN_POLARS.fullmatch(str(dtype)) for dtype in table.dtypes):
        for rows in table.iter_slices(CELLS_AT_ONCE // len(columns) + 1):
            file.write(rows.write_csv(include_header=False).encode())
        return True
    for batch in _batches(columns, texts):
        _write_rows(file, batch)
    return True


def _keyed(columns: list[Column], cells: Cells) -> dict[str, Column]:
    keyed: dict[str, Column] = {}
    names = [column.name for column in columns]
    for level, column in reversed(list(enumerate(columns))):
        name = column.name
        if column.is_index and name is None:  # As `reset_index` calls it.
            is_alone = sum(column.is_index for column in columns) == 1
            name = "index" if is_alone and "index" not in names else f"level_{level}"
        with blaming(name):
            key = json_key(cells.plain(name))
            twin = keyed.setdefault(key, column)
            # `set_index("id", drop=False)` has the same values twice.
            if twin is not column and not (
                column.is_index and column.data.array.equals(twin.data.array)
            ):
                raise Inexact("other values than another column of that name")
    return dict(reversed(list(keyed.items())))


def write_json(value: Any, file: IO[bytes]) -> bool:
    cells, table = Cells(for_csv=False), as_table(value)
    if table is None:
        file.write(json.dumps(to_json(cells.plain(value))).encode() + b"\n")
        return True
    keyed, separator = _keyed(columns_of(table), cells), ""
    file.write(b"[")
    for rows in _batches(list(keyed.values()), lambda data: list(to_json(cells.of(data)))):
        file.write((separator + json.dumps([dict(zip(keyed, row)) for row in rows])[1:-1]).encode())
        separator = ", "
    file.write(b"]\n")
    return True
