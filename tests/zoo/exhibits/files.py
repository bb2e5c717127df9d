"""Open, temporary and mapped files."""

from zoo.exhibit import ROUTES, Exhibit, Export, Try

EXHIBITS = [
    Exhibit(
        "a file with a buffered row",
        setup=["f = open('rows.csv', 'a'); f.write('row1\\n'); handles = [open('b.csv', 'w')]"],
        other=["f", "handles"],
        tries=[
            Try("for f in [1]: pass"),
            Try("del f; import gc; gc.collect(); 1"),
            Try("open('rows.csv').read()"),
            Try("handles = None; import gc; gc.collect(); 1"),
            Try("f.write('row2\\n'); f.flush()", writes=True, refusable=ROUTES, naming="f"),
        ],
        undos=["handles.append(1)"],
        probes=["f.closed, len(handles)"],
        next_cells=["f.write('last\\n'); f.close(); open('rows.csv').read()"],
    ),
    Exhibit(
        "a file half read",
        files={"data.csv": "header\r\nrow1\r\nrow2\r\n"},
        setup=[
            """
            import io
            f = open("data.csv"); header = f.readline()
            raw = open("data.csv", "rb", buffering=0); raw.read(3)
            buffer = io.StringIO("a\\nb\\n"); buffer.readline()
            """
        ],
        known=["header"],
        other=["f", "raw", "buffer"],
        tries=[
            Try("f.readline()", refusable=["copies"], naming="f"),
            Try("buffer.read()"),
            Try("open('data.csv', newline='').readlines()"),
            Try("buffer.close(); buffer.closed"),
            Try("raw = None; header"),
        ],
        probes=["raw.tell(), buffer.tell()"],
        next_cells=["f.read(), raw.read(), buffer.read()"],
    ),
    Exhibit(
        "temporary files",
        setup=[
            """
            import os, pathlib, tempfile
            tmp = tempfile.TemporaryDirectory(dir=".")
            result = pathlib.Path(tmp.name, "result.txt"); result.write_text("a day's work")
            scratch = {"file": tempfile.NamedTemporaryFile(dir=".")}
            """
        ],
        other=["tmp", "scratch", "result"],
        tries=[
            Try("tmp = 1"),
            Try("os.listdir(tmp.name)", refusable=["copies"], naming="tmp"),
            Try("result.read_text()"),
            Try("del tmp; import gc; gc.collect(); result.name"),
            Try(
                "scratch.clear(); import gc; gc.collect(); len(scratch)",
                refusable=["copies"],
                naming="scratch",
            ),
        ],
        probes=["result.exists(), os.path.exists(scratch['file'].name)"],
        next_cells=["result.read_text()", "tmp.cleanup(); scratch['file'].close()"],
    ),
    Exhibit(
        "memmap",
        setup=[
            """
            import numpy as np
            mm = np.memmap("big.dat", dtype="int32", mode="w+", shape=(4, 3))
            mm[:] = np.arange(12).reshape(4, 3); mm.flush()
            row = mm[1]
            np.save("saved.npy", np.arange(5)); saved = np.load("saved.npy", mmap_mode="r")
            """
        ],
        known=["mm", "row", "saved"],
        exports=[Export("mm", "npy")],
        work="mm.sum()",
        tries=[
            Try("mm.shape, int(mm.sum())"),
            Try("row[0] = -1; int(mm[1, 0])"),
            Try("mm[:] = 7; mm.flush(); row.tolist()"),
            Try("saved[0] = 1", raises="ValueError"),
            Try("del mm, row; saved.tolist()"),
        ],
        probes=["mm.tolist()"],
        next_cells=["row += 1; mm.flush(); mm.tolist()"],
    ),
    Exhibit(
        "h5py",
        setup=[
            """
            import h5py, numpy as np
            store = h5py.File("run.h5", "w")
            trace = store.create_dataset("trace", data=np.arange(2000.0), compression="gzip")
            trace.attrs["unit"] = "mV"
            first = trace[:3]
            """
        ],
        known=["first"],
        foreign=["trace", "trace[0:3]", "store"],
        work="trace[:].mean()",
        tries=[
            Try("float(trace[:].mean())", refusable=["copies"], naming="trace"),
            Try("store = trace = None; import gc; gc.collect(); first.tolist()"),
            Try("trace[0] = 9; trace.file.flush()", writes=True, refusable=ROUTES, naming="trace"),
        ],
        probes=["trace[:3].tolist(), bool(store)"],
        next_cells=["store['more'] = [1]; store.close(); h5py.File('run.h5')['trace'][:3]"],
    ),
    Exhibit(
        "netCDF4",
        setup=[
            """
            import netCDF4, numpy as np
            with netCDF4.Dataset("sea.nc", "w") as new:
                new.createDimension("t", 20_000)
                new.createVariable("v", "f8", "t", zlib=True, chunksizes=[50])[:] = range(20_000)
            del new
            ds = netCDF4.Dataset("sea.nc"); v = ds["v"]
            means = {float(v[:].mean())}
            """
        ],
        known=["means"],
        foreign=["v", "v[0:50]", "ds"],
        work="means.add(float(v[:].mean()))",
        tries=[
            Try("v[:3].tolist()", refusable=["copies"], naming="v"),
            Try("ds = v = None; import gc; gc.collect(); means"),
        ],
        probes=["means, ds.isopen()"],
        next_cells=["v[-2:].tolist()", "ds.close()"],
    ),
]
