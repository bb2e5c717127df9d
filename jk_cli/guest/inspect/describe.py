"""A closer look at one object."""

from __future__ import annotations

import ast
import inspect
import types
from contextlib import suppress
from itertools import islice
from typing import Any

from ..protocol import Facts
from ..run import sources
from ..run.tracebacks import is_users
from ..session import Session
from . import statistics, trust
from .kinds import DATA, TABLES, as_library_object, base_named, dtype_text, kind_of, leaf_base
from .masking import MASK, is_secret_name, mask_text
from .previews import first_pairs, length_of, preview, shorten, signature
from .static import (
    ABSENT,
    attributes,
    class_attribute,
    is_a,
    module_of,
    mro,
    name_of,
    namespace_of,
    package_of,
)
from .summaries import head, label_text, summarise

MAX_COLUMNS = 200
MAX_MEMBERS = 60
HEAD_ROWS = 5
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType)


def _cell_text(value: Any, secret: bool) -> str:
    if type(value) is float:
        return repr(float(f"{value:.6g}")) if abs(value) < 1e6 else repr(value)
    if type(value) is str:
        return MASK if secret else shorten(mask_text(value[:700]), 40)
    is_known = leaf_base(value) is type(value) and not secret
    return shorten(mask_text(str(value)) if is_known else preview(value, 40, secret), 40)


def _column(name: Any, column: Any, secret_rows: list[bool]) -> Facts:
    first = head(column, HEAD_ROWS)
    return {
        "name": label_text(name),
        "dtype": dtype_text(column.dtype),
        **statistics.of_column(column),
        "head": [_cell_text(x, row or is_secret_name(name)) for x, row in zip(first, secret_rows)],
    }


def _table(data: Any, kind: str, secret: bool) -> Facts:
    if kind == "series":
        is_index = base_named(type(data), ["pandas.Index"])
        columns = [(data.name, data.to_series() if is_index else data)]
    else:
        pick = data.to_series if kind == "polars table" else lambda n: data.iloc[:, n]
        columns = [(name, pick(n)) for n, name in enumerate(islice(data.columns, MAX_COLUMNS))]
    labels = head(data.index, HEAD_ROWS) if hasattr(type(data), "iloc") else []
    # Settings are often kept as rows: the index, or the first of two columns, names the value.
    by_label = [secret or is_secret_name(label) for label in labels] + [secret] * HEAD_ROWS
    keys = head(columns[0][1], HEAD_ROWS) if len(columns) == 2 else []
    by_key = [row or is_secret_name(key) for row, key in zip(by_label, keys)] or by_label
    facts: Facts = {
        "columns": [_column(*column, by_key if n else by_label) for n, column in enumerate(columns)]
    }
    if kind == "pandas table":
        facts["index"] = [_cell_text(label, False) for label in labels]
    return facts


def _statistics(data: Any, kind: str) -> Facts:
    if kind == "labelled array":
        data = data.variable._data  # `values` would load or compute a lazy array.
        data = as_library_object(data) if kind_of(type(data)) == "array" else None
    elif kind == "sparse":
        data = (data if data.format in ("csr", "csc", "coo", "bsr") else data.tocoo()).data
    found = None if data is None else statistics.of_array(data)
    title = "statistics_of_stored_values" if kind == "sparse" else "statistics"
    return {title: found} if found else {}


def _class_source(session: Session, cls: type) -> str | None:
    """`inspect` cannot find a class defined in a cell, so search the cells."""
    methods = [f for f in namespace_of(cls).values() if is_a(f, types.FunctionType)]
    texts = [sources.text_of(method.__code__) or "" for method in methods]
    for cell in reversed(session.cells.all()):
        texts += [cell.code, *(text for _, text in cell.scripts)]
    for text in (text for text in texts if f"class {name_of(cls)}" in text):
        with suppress(SyntaxError):
            source = session.shell.input_transformer_manager.transform_cell(text)
            for node in reversed(list(ast.walk(ast.parse(source)))):
                if isinstance(node, ast.ClassDef) and node.name == name_of(cls):
                    first = min([node.lineno, *(line.lineno for line in node.decorator_list)])
                    return "\n".join(source.split("\n")[first - 1 : node.end_lineno])
    return None


def _own_function_source(code: types.CodeType) -> str | None:
    """`inspect` would read the file as it is now."""
    if not is_users(code.co_filename) or code.co_name == "<lambda>":
        return None
    text, first = sources.text_of(code), sources.line_of(code, code.co_firstlineno)[0]
    lines = [f"{line}\n" for line in (text or "").split("\n")[first - 1 :]]
    return sources.CHANGED if text is None else "".join(inspect.getblock(lines)) or None


def _definition(session: Session, name: str, value: Any) -> Facts:
    is_ordinary = is_a(value, _FUNCTIONS)
    source, text = None, signature(value)
    if is_a(value, type) and module_of(value) == "__main__":
        source = _class_source(session, value)
    elif type(value) is types.FunctionType and "__wrapped__" not in vars(value):
        source = _own_function_source(value.__code__)
    if source is None:
        # `inspect` asks the object itself, or its metaclass.
        is_ordinary |= is_a(value, type) and package_of(type(value)) in ("builtins", "abc", "enum")
        is_ordinary |= package_of(type(value)) in ("functools", "numpy")
        if trust.is_beside_a_cell() and not is_ordinary:
            raise trust.postpone(name, type(value))
        with suppress(OSError, TypeError):
            source = inspect.getsource(value)
    facts = {"signature": text, "source": source and mask_text(source.rstrip())}
    return facts if source else {**facts, "doc": inspect.getdoc(value)}


def _members(value: Any, secret: bool) -> Facts:
    pairs = first_pairs(value, MAX_MEMBERS)
    if pairs is not None:
        return {"items": summarise({label_text(key): item for key, item in pairs}, 80, secret)}
    cls, stored = type(value), attributes(value)
    if trust.is_beside_a_cell():
        names = {*stored, *(name for base in mro(cls) for name in list(namespace_of(base)))}
    else:
        names = set(dir(value))
    # Properties are named but not read: reading one can run anything.
    values, methods, properties = {}, [], []
    for name in sorted(name for name in names if name[:1] != "_"):
        member = class_attribute(cls, name)
        computes = class_attribute(type(member), "__get__") is not ABSENT
        is_property = computes and class_attribute(type(member), "__set__") is not ABSENT
        if name in stored and (type(member) is types.MemberDescriptorType or not is_property):
            values[name] = stored[name]
        elif computes and (callable(member) or is_a(member, (classmethod, staticmethod))):
            methods.append(name)
        elif computes or member is ABSENT:
            properties.append(name)
        else:
            values[name] = member
    methods += [name for name, item in values.items() if is_a(item, _FUNCTIONS)]
    shown = (item for item in values.items() if not is_a(item[1], _FUNCTIONS))
    return {
        "attributes": summarise(dict(islice(shown, MAX_MEMBERS)), 80, secret),
        "properties": properties,
        "methods": methods,
    }


def describe_value(session: Session, name: str, value: Any) -> Facts:
    facts, secret = summarise({name: value}, 200)[0], is_secret_name(name)
    kind = kind_of(type(value))
    data = as_library_object(value) if kind in DATA else None
    if kind and data is not None:
        # Counting its objects would compare them.
        if kind in (*TABLES, "series") and trust.is_beside_a_cell() and trust.first_foreign(data):
            facts["left_out"] = "its rows, which hold objects that cannot be read during a cell"
        elif kind in (*TABLES, "series"):
            facts.update(_table(data, kind, secret))
        elif kind == "dataset":
            facts["items"] = summarise({label_text(key): data[key] for key in data.variables}, 80)
        else:
            facts.update(_statistics(data, kind))
    elif signature(value):
        facts.update(_definition(session, name, value))
    elif is_a(value, dict) or package_of(type(value)) != "builtins" or not _is_simple(value):
        facts.update(_members(value, secret))
    return facts


def _is_simple(value: Any) -> bool:
    return value is None or is_a(value, (int, float)) or length_of(value) is not None
