"""Recognises the data libraries' types by name, without importing them."""

from __future__ import annotations

_KINDS = {
    ("pandas", "DataFrame"): "pandas table",
    ("pandas", "Series"): "series",
    ("pandas", "Index"): "series",
    ("polars", "DataFrame"): "polars table",
    ("polars", "Series"): "series",
    ("numpy", "ndarray"): "array",
    ("numpy", "generic"): "scalar",
    ("torch", "Tensor"): "tensor",
    ("scipy", "spmatrix"): "sparse",
    ("scipy", "sparray"): "sparse",
    ("xarray", "DataArray"): "labelled array",
    ("xarray", "Dataset"): "dataset",
    ("matplotlib", "Figure"): "figure",
    # Printing or measuring one of these runs a query or a computation.
    ("polars", "LazyFrame"): "lazy",
    ("django", "QuerySet"): "lazy",
    ("duckdb", "DuckDBPyRelation"): "lazy",
    ("_duckdb", "DuckDBPyRelation"): "lazy",
    ("ibis", "Expr"): "lazy",
    ("pyspark", "DataFrame"): "lazy",
    ("dask", "DaskMethodsMixin"): "lazy",
}


def package_of(cls: type) -> str:
    return str(getattr(cls, "__module__", "")).partition(".")[0]


def kind_of(cls: type) -> str | None:
    for base in cls.__mro__:
        kind = _KINDS.get((package_of(base), base.__name__))
        if kind:
            return kind
    return None


def type_name(cls: type) -> str:
    """`int`, `pandas.DataFrame`, or the bare name of a class defined in the session."""
    package = package_of(cls)
    return cls.__name__ if package in ("builtins", "__main__") else f"{package}.{cls.__name__}"
