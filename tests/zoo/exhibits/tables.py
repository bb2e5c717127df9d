"""NumPy, pandas, Polars and xarray."""

from zoo.exhibit import Exhibit, Export, Try

EXHIBITS = [
    Exhibit(
        "views",
        setup=[
            """
            import numpy as np
            M = np.arange(6.0).reshape(3, 2); col = M[:, 0]; flipped = M.T[::-1]
            parts = {"top": M[:1]}
            wide = np.broadcast_to(M[0], (4, 2))
            fortran = np.asfortranarray(M)
            frozen = np.arange(3); frozen.flags.writeable = False
            """
        ],
        known=["M", "col", "wide", "M[1:, 0]"],
        exports=[Export("M", "npy"), Export("col", "csv", holds="4")],
        work="M @ M.T",
        tries=[
            Try("M *= 2; float(col.sum())"),
            Try("col[:] = -1; flipped.tolist()"),
            Try("np.negative(M, out=M); parts['top'].tolist()"),
            Try("wide[0, 0] = 1", raises="ValueError"),
            Try("del M; col += 1; flipped.tolist()"),
            Try("parts['top'] += 1; wide.tolist()"),
            Try("col.base is M.base, np.shares_memory(col, M)"),
            Try("fortran.flags.f_contiguous, wide.strides, flipped.strides"),
            Try("frozen[0] = 1", raises="ValueError"),
            Try("fortran[0] = 9; M[0].tolist()"),
        ],
        undos=["col[:] = -1", "parts['top'] += 1; frozen.flags.writeable = True; M = M + 1"],
        probes=["M.tolist(), frozen.flags.writeable"],
        next_cells=["M += 1; col"],
    ),
    Exhibit(
        "masked and structured arrays",
        setup=[
            """
            import numpy as np
            m = np.ma.array([1, 2, 3], mask=[0, 1, 0], hard_mask=True)
            records = np.zeros(2, dtype=[("id", "i4"), ("spectrum", "i4", 2000)])
            records["spectrum"][0, 1000] = 31415
            """
        ],
        known=["m"],
        other=["records"],
        exports=[
            Export("m", "csv", holds="3"),
            Export("records", "csv", holds="31415", refusable_for="spectrum"),
        ],
        tries=[
            Try("m[1] = 5; int(m.sum())"),
            Try("m[0] = np.ma.masked; m.filled(0).tolist()"),
            Try("records['id'] += 1; records['id'].tolist()"),
        ],
        undos=["m[0] = np.ma.masked; records['id'] += 1"],
        probes=["m, m.hardmask, records['id']"],
    ),
    Exhibit(
        "NumPy's seeds and settings",
        setup=[
            """
            import numpy as np
            np.random.seed(0); rng = np.random.default_rng(1)
            np.set_printoptions(precision=2); np.seterr(divide="raise");
            """
        ],
        other=["rng"],
        tries=[
            Try("np.random.rand()"),
            Try("rng.integers(100, size=3).tolist()"),
            Try("[child.random() for child in rng.spawn(2)]"),
            Try("np.array([np.pi])"),
            Try("np.random.seed(1); np.set_printoptions(precision=5); np.random.rand(1)"),
            Try("np.ones(1) / 0", raises="FloatingPointError"),
        ],
        undos=["drawn = np.random.rand(), rng.random(), rng.spawn(2)"],
        probes=["np.geterr(), np.get_printoptions()['precision']"],
        next_cells=["np.random.rand(), rng.random()", "np.seterr(divide='warn');"],
    ),
    Exhibit(
        "pandas",
        setup=[
            """
            import decimal, pandas as pd
            pd.set_option("display.precision", 2)
            df = pd.DataFrame({"id": [1, 2, 3], "age": [30.123, None, 50], "arm": list("aba")})
            df["arm"] = df["arm"].astype("category"); df.attrs["unit"] = "years"
            same = df; by_arm = df.groupby("arm", observed=True)
            indexed = df.set_index("id", drop=False)
            months = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")})
            prices = pd.DataFrame({"price": [decimal.Decimal("0.10")]})
            """
        ],
        known=["df", "df['age']", "indexed", "months", "prices"],
        other=["by_arm"],
        exports=[
            Export("df", "csv", holds="30.123"),
            Export("df", "parquet"),
            Export("indexed", "json", holds="30.123"),
            Export("months", "json", holds="2020-02"),
            Export("prices", "json", holds="0.10"),
        ],
        work="df.groupby('arm', observed=True)['age'].mean()",
        tries=[
            Try("df.dropna(inplace=True); len(same)"),
            Try("df['age'] *= 12; df"),
            Try("df.loc[0, 'age'] = 0; by_arm['age'].min().tolist()"),
            Try("months['month'].dt.year.tolist(), prices['price'].sum()"),
            Try("df['weight']", raises="KeyError"),
            Try("by_arm['age'].mean().tolist(), df.attrs"),
            Try("limit = 40; len(df.query('age > @limit'))"),
        ],
        undos=["df['age'] *= 12; df.loc[0, 'arm'] = 'b'", "same.dropna(inplace=True)"],
        probes=["df.to_dict(), df.dtypes.tolist(), pd.get_option('display.precision')"],
        next_cells=["df"],
    ),
    Exhibit(
        "credentials",
        setup=[
            "import os, pandas as pd; login = pd.Series({'password': 'hunter2-a'})",
            "%env API_TOKEN hunter2-b",
            "os.environ.setdefault('OPENAI_API_KEY', 'hunter2-c');",
            "options = dict(auth=('me', 'hunter2-d'))",
        ],
        known=["login", "options"],
        secrets=["hunter2-a", "hunter2-b", "hunter2-c", "hunter2-d"],
    ),
    Exhibit(
        "xarray",
        setup=[
            """
            import numpy as np, xarray as xr
            sea = xr.Dataset({"temp": (("t", "x"), np.arange(6.0).reshape(3, 2))}, {"t": [1, 2, 3]})
            temp = sea["temp"]; values = temp.values
            sea.to_netcdf("sea.nc"); on_disk = xr.open_dataset("sea.nc")
            """
        ],
        known=["sea", "temp", "values"],
        touchy=["on_disk['temp'].values"],
        work="on_disk['temp'][1:].mean()",
        tries=[
            Try("values *= 2; float(sea['temp'].sum())"),
            Try("sea['anomaly'] = temp - temp.mean('t'); list(sea)"),
            Try("float(on_disk['temp'].max())"),
        ],
        undos=["values *= 2; sea['anomaly'] = temp - temp.mean('t')"],
        probes=["list(sea), values.tolist(), on_disk['temp'].variable._in_memory"],
        next_cells=["on_disk['temp'].values.tolist()", "on_disk.close()"],
    ),
    Exhibit(
        "Polars",
        setup=[
            """
            import polars as pl
            table = pl.DataFrame({"arm": list("aba"), "dose": [1, 2, 3]})
            totals = table.group_by("arm").agg(pl.col("dose").sum()).sort("arm")
            times = pl.DataFrame({"at": [1_600_000_000_123_456_789]}).cast(pl.Datetime("ns"))
            plan = table.lazy().filter(pl.col("dose") > 1); n = 2
            """
        ],
        known=["table", "totals", "times"],
        other=["plan"],
        exports=[
            Export("table", "parquet"),
            Export("times", "json", holds="123456789"),
            Export("times", "csv", holds="123456789"),
        ],
        work="table.group_by('arm').len()",
        tries=[
            Try("table.group_by('arm').agg(pl.col('dose').mean()).sort('arm').rows()"),
            Try("plan.collect().height"),
            Try("table[0, 'dose'] = 9; table['dose'].to_list()"),
            Try("n + 1"),
        ],
        undos=["table[0, 'dose'] = 9; plan = plan.head(1)"],
        probes=["table.rows()"],
        next_cells=["plan.collect().rows()"],
    ),
]
