"""An export is exact, or refused by the column that is the cause."""

import csv
import json
import os
import re
import struct
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jk_cli
from support.shell import eventually

IMPORTS = "import numpy as np, pandas as pd, polars as pl; from decimal import Decimal; inf = 1e999"


def nanoseconds(fraction):
    return int((fraction or "").ljust(9, "0"))


def read_moment(text):
    day, clock, fraction, zone = re.fullmatch(r"(.{10})[T ]?([\d:]*)\.?(\d*)(.*)", text).groups()
    moment = datetime.fromisoformat(f"{day}T{clock or '00:00'}{zone or '+00:00'}")
    since = moment - datetime(1970, 1, 1, tzinfo=timezone.utc)
    return since // timedelta(seconds=1) * 10**9 + nanoseconds(fraction)


def read_duration(text):
    iso = re.fullmatch(r"(-?)P(\d+)DT(\d+)H(\d+)M(\d+)\.?(\d*)S", text)
    found = iso or re.fullmatch(r"()(-?\d+) days \+?(\d+):(\d+):(\d+)\.?(\d*)", text)
    days, hours, minutes, seconds = map(int, found.groups()[1:5])
    whole = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return (whole * 10**9 + nanoseconds(found[6])) * (-1 if found[1] else 1)


class Kind(NamedTuple):
    values: Any
    # From the exported cell, with none of jk's code.
    read: Any
    # How each library makes a column from the values in `v`.
    pandas: str | None
    polars: str | None = None
    numpy: str | None = None
    has_nulls: bool = True


ticks = st.integers(-(2**61), 2**62)
whole = st.integers(-(2**63), 2**63 - 1)
texts = st.text(st.sampled_from('a1 ,"\r\n\0é\ufeff😀'), min_size=1, max_size=5)
decimals = st.integers(-(10**25), 10**25).map(lambda n: Decimal(f"{n}e-3"))
AS_TIME = "np.array([-2 ** 63 if x is None else x for x in v], 'i8').view('{}')"
KINDS = [
    Kind(whole, int, "pd.Series(v, dtype='i8')", None, "np.array(v, 'i8')", has_nulls=False),
    Kind(
        whole, int, "pd.Series(v, dtype='Int64')", "pl.Series(v, dtype=pl.Int64)", "masked(v, 'i8')"
    ),
    Kind(
        st.integers(0, 2**64 - 1),
        int,
        "pd.Series(v, dtype='uint64[pyarrow]')",
        "pl.Series(v, dtype=pl.UInt64)",
    ),
    Kind(
        st.floats(allow_nan=False),
        float,
        "pd.Series(v, dtype='f8')",
        "pl.Series(v, dtype=pl.Float64)",
        "masked(v, 'f8')",
    ),
    Kind(
        st.floats(allow_nan=False, width=32),
        lambda cell: struct.unpack("f", struct.pack("f", float(cell)))[0],
        "pd.Series(v, dtype='f4')",
        "pl.Series(v, dtype=pl.Float32)",
        "masked(v, 'f4')",
    ),
    Kind(
        st.booleans(),
        lambda cell: str(cell).lower() == "true",
        "pd.Series(v, dtype='boolean')",
        "pl.Series(v, dtype=pl.Boolean)",
        "masked(v, '?')",
    ),
    Kind(texts, str, "pd.Series(v, dtype='string')", "pl.Series(v, dtype=pl.String)"),
    Kind(texts, str, "pd.Series(v, dtype=object)", "pl.Series(v, dtype=pl.Categorical)"),
    Kind(st.integers(0, 9), int, "pd.Series(pd.Categorical(v, range(10)))"),
    Kind(
        ticks,
        read_moment,
        f"pd.Series({AS_TIME.format('M8[ns]')})",
        "pl.Series(v, dtype=pl.Int64).cast(pl.Datetime('ns'))",
        AS_TIME.format("M8[ns]"),
    ),
    Kind(
        st.integers(0, 2**61),
        read_moment,
        f"pd.Series({AS_TIME.format('M8[ns]')}).dt.tz_localize('UTC').dt.tz_convert('Europe/Zurich')",
        "pl.Series(v, dtype=pl.Int64).cast(pl.Datetime('ns', 'Asia/Kolkata'))",
    ),
    Kind(
        ticks,
        read_duration,
        f"pd.Series({AS_TIME.format('m8[ns]')})",
        "pl.Series(v, dtype=pl.Int64).cast(pl.Duration('ns'))",
        AS_TIME.format("m8[ns]"),
    ),
    Kind(
        st.integers(0, 86400 * 10**9 - 1),
        lambda cell: read_moment(f"1970-01-01T{cell}"),
        "pl.Series(v, dtype=pl.Int64).cast(pl.Time).to_pandas(use_pyarrow_extension_array=True)",
        "pl.Series(v, dtype=pl.Int64).cast(pl.Time)",
    ),
    Kind(
        st.integers(-9999, 9999),
        lambda cell: (date.fromisoformat(cell) - date(1970, 1, 1)).days,
        f"pd.Series({AS_TIME.format('M8[D]')}).dt.to_period('D')",
        "pl.Series(v, dtype=pl.Int32).cast(pl.Date)",
        AS_TIME.format("M8[D]"),
    ),
    Kind(decimals, Decimal, "pd.Series(v, dtype=object)", "pl.Series(v, dtype=pl.Decimal(38, 3))"),
]
BUILDERS = """
def masked(v, dtype):
    data = np.array([0 if x is None else x for x in v], dtype)
    return np.ma.array(data, mask=[x is None for x in v])
def from_pandas(columns, levels):
    table = pd.DataFrame(columns)
    return table.set_index(list(columns)[:levels]) if levels else table
def from_numpy(columns):
    table = np.ma.zeros(len(columns['c0']), [(name, c.dtype) for name, c in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table
def texts(table):
    if isinstance(table, pl.DataFrame):
        return [series.to_physical().to_list() for series in table.cast({pl.Categorical: str})]
    table = table if table.index.names == [None] else table.reset_index()
    return [[None if pd.isna(x) else x for x in table[name].astype(object)] for name in table]
"""


@st.composite
def tables(draw, library):
    rows = draw(st.integers(0, 4))
    kinds = draw(
        st.lists(st.sampled_from([k for k in KINDS if getattr(k, library)]), min_size=1, max_size=4)
    )
    columns = [
        draw(
            st.lists(
                kind.values | st.none() if kind.has_nulls else kind.values,
                min_size=rows,
                max_size=rows,
            )
        )
        for kind in kinds
    ]
    made = (
        f"'c{n}': (lambda v: {getattr(kind, library)})({v!r})"
        for n, (kind, v) in enumerate(zip(kinds, columns, strict=True))
    )
    given = "{" + ", ".join(made) + "}"
    levels = draw(st.integers(0, len(kinds) - 1))
    code = {
        "pandas": f"from_pandas({given}, {levels})",
        "polars": f"pl.DataFrame({given})",
        "numpy": f"from_numpy({given})",
    }
    return code[library], kinds, columns


@pytest.fixture
def exporter(one_session, home):
    one_session.run(IMPORTS)
    with one_session.connect() as client:

        def export(code, suffix):
            file = home / f"t.{suffix}"
            file.unlink(missing_ok=True)
            if code:
                result = client.execute(f"t = {code}")
                assert result.ok, result.traceback
            result = client.export("t", file)
            assert result.ok, result.traceback
            return file

        yield export
    assert list(home.glob("*.part")) == []


@pytest.mark.parametrize("library", ["pandas", "polars", "numpy"])
def test_tables_come_back_exactly(one_session, exporter, library):
    one_session.run(BUILDERS)

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(tables(library))
    def check(table):
        code, kinds, columns = table
        names = [f"c{n}" for n in range(len(kinds))]
        with open(exporter(code, "csv"), newline="", encoding="utf-8") as file:
            header, *from_csv = csv.reader(line.replace("\0", "\1") for line in file)
        from_csv = [[cell.replace("\1", "\0") or None for cell in row] for row in from_csv]
        from_json = json.loads(exporter(None, "json").read_text())
        if library != "numpy":
            assert all(list(row) == names for row in from_json)
            from_json = [list(row.values()) for row in from_json]
            exporter(None, "parquet")
            module = "pd" if library == "pandas" else "pl"
            assert one_session.value(f"texts({module}.read_parquet('t.parquet')) == texts(t)")
        assert header == names
        for rows in (from_csv, from_json):
            read = [
                [None if x is None else k.read(x) for k, x in zip(kinds, row, strict=True)]
                for row in rows
            ]
            assert read == [list(row) for row in zip(*columns, strict=True)]

    check()


def test_npy_holds_the_same_values_or_is_refused(one_session, exporter):
    numbers = {
        "i8": whole,
        "u8": st.integers(0, 2**64 - 1),
        "i1": st.integers(-9, 9),
        "f8": st.floats(allow_nan=False),
    }
    column = st.sampled_from(list(numbers)).flatmap(
        lambda dtype: st.tuples(st.just(dtype), numbers[dtype])
    )

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.lists(column, min_size=1, max_size=3), st.sampled_from(["pd", "pl"]))
    def check(columns, module):
        made = ", ".join(
            f"'c{n}': np.array([{x!r}], '{dtype}')" for n, (dtype, x) in enumerate(columns)
        )
        dtypes = {dtype for dtype, _ in columns}
        needs_floats = "f8" in dtypes or ("u8" in dtypes and len(dtypes) > 1)
        rounded = [n for n, (_, x) in enumerate(columns) if needs_floats and float(x) != x]
        if rounded:
            with pytest.raises(jk_cli.InvalidRequest, match=f"column 'c{rounded[0]}'"):
                exporter(f"{module}.DataFrame({{{made}}})", "npy")
        else:
            exporter(f"{module}.DataFrame({{{made}}})", "npy")
            stored = one_session.value("[str(x) for x in np.load('t.npy')[0].tolist()]")
            assert [(float if needs_floats else int)(x) for x in stored] == [x for _, x in columns]

    check()


def test_what_a_format_cannot_hold_is_refused_by_its_column(exporter, home):
    for code, suffixes in [
        ("np.zeros(2, [('a', 'i4'), ('bad', 'f8', 2000)])", "csv"),
        ("pd.DataFrame({'a': [1], 'bad': [object()]})", "csv json parquet npy"),
        ("pd.DataFrame({'a': [1], 'bad': [b'x']})", "csv json npy"),
        ("pd.DataFrame({'a': [1], 'bad': [1j]})", "json parquet"),
        ("pd.DataFrame({'bad': pd.Series(['\\ud83d'], dtype=object)})", "csv parquet"),
        ("pd.DataFrame({'bad': [{'a': 1}, {'b': 2}]})", "parquet"),
        ("pd.DataFrame({'bad': [1, 'a']})", "parquet npy"),
        ("pd.DataFrame({'bad': pd.array([2 ** 60 + 1, None])})", "npy"),
        ("pd.DataFrame({'bad': pd.date_range('2020', periods=1, tz='CET')})", "npy"),
        ("pd.DataFrame([[1, 2]], columns=['bad', 'bad'])", "json parquet"),
        ("pd.DataFrame({'bad': [1]}, pd.Index([2], name='bad'))", "json"),
        ("pl.DataFrame({'bad': pl.Series([object()], dtype=pl.Object)})", "csv json parquet"),
    ]:
        for suffix in suffixes.split():
            with pytest.raises(jk_cli.InvalidRequest, match="column 'bad'"):
                exporter(code, suffix)
            assert not (home / f"t.{suffix}").exists()
    for code in ("np.ma.array([1, 2], mask=[0, 1])", "[1, 'a']", "[2 ** 60 + 1, 0.5]"):
        with pytest.raises(jk_cli.InvalidRequest, match="Nothing was written"):
            exporter(code, "npy")


def test_labels_are_not_dropped(one_session, exporter):
    one_session.run("import xarray as xr; s = pd.Series([1, 2], ['a', 'b'])")
    for code, suffix in [
        ("{'means': s}", "json"),
        ("pd.DataFrame({'nested': [0]}).map(lambda _: [s])", "json"),
        ("[s, s]", "csv"),
        ("s", "npy"),
        ("s.to_frame()", "npy"),
        ("xr.DataArray(s)", "npy"),
    ]:
        with pytest.raises(jk_cli.InvalidRequest, match="would be lost"):
            exporter(code, suffix)
    written = exporter("{'means': s.reset_index(drop=True), 'of': s.index}", "json").read_text()
    assert json.loads(written) == {"means": [1, 2], "of": ["a", "b"]}
    exporter("xr.DataArray([1, 2])", "npy")
    assert one_session.value("np.load('t.npy').tolist()") == [1, 2]


def test_particular_shapes(exporter):
    for code, suffix, expected in [
        (
            "pd.DataFrame({'id': [7], 'x': [1]}).set_index('id', drop=False)",
            "json",
            '[{"id": 7, "x": 1}]',
        ),
        ("pd.Series(['', None, 'a'], name='s').reset_index()", "csv", 'index,s\n0,""\n1,\n2,a'),
        ("pd.DataFrame({('a', 'x'): [1]}, pd.Index([5], name='i'))", "csv", ",a\n,x\ni,\n5,1"),
        ("pd.Series([1], [pd.Interval(0, 0.5)])", "json", '[{"index": "(0.0, 0.5]", "0": 1}]'),
        ("pd.Index([3, 4], name='n')", "csv", "n\n3\n4"),
        ("np.ma.array([[1, 2]], mask=[[0, 1]])", "csv", "1,"),
        ("np.matrix([[1, 2]])", "csv", "1,2"),
        ("np.float32([0.1])", "csv", "0.1"),
        (
            "{'price': Decimal('1.10'), 'span': np.timedelta64(5, 'ns')}",
            "json",
            '{"price": "1.10", "span": "P0DT0H0M0.000000005S"}',
        ),
        (
            "pl.DataFrame({'a': pl.Series([[1]]).cast(pl.List(pl.Datetime('ns')))})",
            "json",
            '[{"a": ["1970-01-01T00:00:00.000000001"]}]',
        ),
    ]:
        assert exporter(code, suffix).read_text() == expected + "\n", code


def test_a_damaged_transfer_leaves_no_file(exporter, one_session, home):
    exporter("np.arange(300_000)", "npy").unlink()
    one_session.run(
        "import sys\n"
        "spool = next(m for n, m in sys.modules.items() if n.endswith('.run.runs')).Spool\n"
        "append = spool.append\n"
        "spool.append = lambda self, line: append(self, line.replace(b'AAAA', b'AAAB', 1))"
    )
    with pytest.raises(jk_cli.StorageError, match="damaged"):
        exporter(None, "npy")
    assert not (home / "t.npy").exists()


def test_an_export_leaves_nothing_in_the_kernel_and_cannot_be_collected(
    exporter, one_session, home
):
    def nameless_files():
        links = []
        for link in Path(f"/proc/{one_session.pid}/fd").iterdir():
            with suppress(OSError):
                links.append(os.readlink(link))
        return sum(link.endswith("(deleted)") for link in links)

    exporter("np.arange(10)", "npy")
    before = nameless_files()
    for _ in range(3):
        exporter("np.arange(10 ** 6)", "npy")
    eventually(lambda: nameless_files() <= before)
    one_session.run("t = pd.DataFrame({'a': np.arange(10. ** 8)})")
    with one_session.connect() as client:
        slow = client.export("t", home / "slow.csv", timeout=0.5)
        assert (slow.status, slow.can_be_awaited, "Nothing was written" in slow.warnings[-1]) == (
            "timeout",
            False,
            True,
        )
        with pytest.raises(jk_cli.UnknownRun):
            client.wait(slow.msg_id)
    assert not (home / "slow.csv").exists()
    eventually(lambda: nameless_files() <= before)
