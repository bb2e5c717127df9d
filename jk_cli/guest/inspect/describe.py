"""A closer look at one object."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from ..session import Session
from .kinds import kind_of
from .masking import MASK, is_secret_name, mask_text
from .summaries import preview, shorten, summarise

MAX_COLUMNS = 200
MAX_MEMBERS = 60
HEAD_ROWS = 5

# Stands for an attribute that only `__getattr__` knows.
_COMPUTED = property()


def _cell_text(value: Any, secret: bool) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.6g}")) if abs(value) < 1e6 else repr(float(value))
    if isinstance(value, str):
        return MASK if secret else shorten(mask_text(value[:700]), 40)
    return shorten(preview(value, 40) if isinstance(value, (list, dict)) else str(value), 40)


def _column(name: Any, column: Any) -> dict[str, Any]:
    is_polars = hasattr(column, "null_count")
    nulls = column.null_count() if is_polars else column.isna().sum()
    secret = is_secret_name(name)
    facts = {"name": str(name), "dtype": str(column.dtype), "nulls": int(nulls)}
    ordered = (
        column.dtype.is_numeric() or column.dtype.is_temporal()
        if is_polars
        else column.dtype.kind in "iufmM"
    )
    if ordered and nulls < len(column):
        facts.update(min=str(column.min()), max=str(column.max()))
    else:
        with suppress(Exception):  # Lists and dicts cannot be counted.
            facts["distinct"] = int(
                column.drop_nulls().n_unique() if is_polars else column.nunique()
            )
    first = getattr(column, "iloc", column)[:HEAD_ROWS].to_list()
    facts["head"] = [_cell_text(item, secret) for item in first]
    return facts


def _table(value: Any, kind: str) -> dict[str, Any]:
    if kind == "series":
        series = value.to_series() if hasattr(value, "to_series") else value
        return {"columns": [_column(value.name, series)]}
    names = list(islice(value.columns, MAX_COLUMNS))
    pick = value.to_series if kind == "polars table" else lambda i: value.iloc[:, i]
    facts: dict[str, Any] = {"columns": [_column(name, pick(i)) for i, name in enumerate(names)]}
    if kind == "pandas table":
        facts["index"] = [_cell_text(label, False) for label in value.index[:HEAD_ROWS]]
    return facts


def _statistics(value: Any, kind: str) -> dict[str, Any]:
    if kind == "tensor":
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    elif kind == "labelled array":
        value = value.variable._data  # `values` would load or compute a lazy array.
    elif kind == "sparse":
        value = value.tocoo().data
    if kind_of(type(value)) != "array" or value.dtype.kind not in "biuf" or not value.size:
        return {}
    numpy = sys.modules["numpy"]
    value = value.compressed() if hasattr(value, "compressed") else numpy.asarray(value)
    finite = numpy.isfinite(value)
    statistics = {"non_finite": int(value.size - finite.sum())}
    values = value[finite] if statistics["non_finite"] else value
    if values.size:
        statistics.update(min=values.min().item(), max=values.max().item())
        with numpy.errstate(all="ignore"):
            statistics.update(
                mean=values.mean(dtype=float).item(), std=values.std(dtype=float).item()
            )
    return {"statistics_of_stored_values" if kind == "sparse" else "statistics": statistics}


def _class_source(session: Session, cls: type) -> str | None:
    """`inspect` cannot find a class defined in a cell, so search the cells."""
    files = [f.__code__.co_filename for f in vars(cls).values() if inspect.isfunction(f)]
    texts = ["".join(linecache.getlines(file)) for file in files]
    texts += [cell["code"] for cell in reversed(list(session.cells.values()))]
    for text in (text for text in texts if f"class {cls.__name__}" in text):
        with suppress(SyntaxError):
            source = session.shell.transform_cell(text)
            for node in reversed(list(ast.walk(ast.parse(source)))):
                if isinstance(node, ast.ClassDef) and node.name == cls.__name__:
                    first = min([node.lineno, *(line.lineno for line in node.decorator_list)])
                    return "\n".join(source.split("\n")[first - 1 : node.end_lineno])
    return None


def _definition(session: Session, value: Any) -> dict[str, Any]:
    source = None
    if isinstance(value, type) and value.__module__ == "__main__":
        source = _class_source(session, value)
    else:
        with suppress(OSError, TypeError):
            source = inspect.getsource(value)
    facts = {"signature": preview(value, 2000), "source": source and mask_text(source.rstrip())}
    return facts if source else {**facts, "doc": inspect.getdoc(value)}


def _members(value: Any, secret: bool) -> dict[str, Any]:
    if isinstance(value, dict):
        items = {
            k if isinstance(k, str) else preview(k, 40): value[k]
            for k in islice(value, MAX_MEMBERS)
        }
        return {"items": summarise(items, 80, secret)}
    # Properties are named but not read: reading one can run anything.
    attributes, methods, properties = {}, [], []
    for name in (name for name in dir(value) if not name.startswith("_")):
        member = inspect.getattr_static(value, name, _COMPUTED)
        if inspect.ismemberdescriptor(member):
            with suppress(AttributeError):  # An empty slot.
                attributes[name] = getattr(value, name)
        elif inspect.isroutine(member) and not hasattr(member, "attrname"):
            methods.append(name)
        elif hasattr(type(member), "__get__"):
            properties.append(name)
        else:
            attributes[name] = member
    return {
        "attributes": summarise(dict(islice(attributes.items(), MAX_MEMBERS)), 80, secret),
        "properties": properties,
        "methods": methods,
    }


def describe_value(session: Session, name: str, value: Any) -> dict[str, Any]:
    facts = summarise({name: value}, 200)[0]
    kind = kind_of(type(value))
    if kind in ("pandas table", "polars table", "series"):
        facts.update(_table(value, kind))
    elif kind in ("array", "tensor", "sparse", "labelled array"):
        facts.update(_statistics(value, kind))
    elif kind == "dataset":
        facts["items"] = summarise({str(key): value[key] for key in value.variables}, 80)
    elif inspect.isroutine(value) or isinstance(value, type):
        facts.update(_definition(session, value))
    elif type(value) not in (str, bytes, int, float, bool, list, tuple, set, type(None)):
        facts.update(_members(value, is_secret_name(name)))
    return facts
