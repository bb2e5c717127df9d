"""Threads, pools, and memory that is shared with other processes."""

from zoo.exhibit import ROUTES, Exec, Exhibit, Try

EXHIBITS = [
    Exhibit(
        "shared memory",
        setup=[
            """
            import mmap, multiprocessing
            from multiprocessing import shared_memory
            anonymous = mmap.mmap(-1, 8)
            block = shared_memory.SharedMemory(create=True, size=8)
            counts = multiprocessing.RawArray("i", 2)
            """
        ],
        other=["anonymous", "block", "counts"],
        tries=[
            Try("anonymous[0] = 7; anonymous[0]", refusable=ROUTES, naming="anonymous"),
            Try("block.buf[0] = 7; block.buf[0]", refusable=ROUTES, naming="block"),
            Try("counts[0] = 7; counts[:]", refusable=["copies"], naming="counts"),
            Try("anonymous = counts = None"),
        ],
        probes=["anonymous[:], bytes(block.buf[:8]), counts[:]"],
        next_cells=["block.close(); block.unlink()"],
    ),
    Exhibit(
        "a manager's dict",
        setup=[
            """
            import multiprocessing
            manager = multiprocessing.get_context("spawn").Manager(); shared = manager.dict(n=1)
            """
        ],
        foreign=["shared['n']"],
        other=["shared"],
        tries=[
            Try("shared['n'] = 2; shared['n']", refusable=ROUTES, naming="shared"),
            Try("shared = None; import gc; gc.collect(); 1"),
        ],
        probes=["dict(shared)"],
        next_cells=["print(shared['n']); del shared", "manager.shutdown()"],
    ),
    Exhibit(
        "a thread pool",
        setup=[
            """
            from concurrent.futures import ThreadPoolExecutor
            pool = ThreadPoolExecutor(1); future = pool.submit(abs, -1); sizes = [future.result()]
            """
        ],
        known=["sizes"],
        other=["pool", "future"],
        work="pool.submit(abs, -1).result()",
        tries=[
            Try("list(pool.map(abs, [-1, -2]))", refusable=["copies"], naming="pool"),
            Try("with ThreadPoolExecutor(2) as new: print(list(new.map(abs, sizes)))"),
            Try("sizes.append(2); sizes"),
            Try("pool = future = None; import gc; gc.collect(); sizes"),
        ],
        execs=[Exec("pool.submit(print, 'pooled').result()", agent_sees="pooled", or_warns=True)],
        probes=["sizes"],
        next_cells=["pool.submit(abs, -3).result()", "pool.shutdown()"],
    ),
    Exhibit(
        "a background thread",
        setup=[
            """
            import queue, threading
            jobs, done, lock = queue.Queue(), [], threading.Lock()
            def serve():
                while (job := jobs.get()) is not None:
                    with lock:
                        done.append(job)
                    jobs.task_done()
            worker = threading.Thread(target=serve); worker.start()
            jobs.put(1); jobs.join()
            """
        ],
        known=["done"],
        other=["worker", "jobs", "lock"],
        tries=[Try("done.append(5); done"), Try("done = None")],
        probes=["done, worker.is_alive(), lock.locked()"],
        next_cells=["jobs.put(2); jobs.put(None); worker.join(); done"],
    ),
    Exhibit(
        "a chain of timers",
        setup=[
            """
            import threading
            go, rung = threading.Event(), threading.Event()
            def tick(n):
                go.wait()
                print("tick", n, flush=True)
                threading.Timer(0.01, tick, [n + 1]).start() if n < 3 else rung.set()
            threading.Timer(0, tick, [1]).start()
            """
        ],
        other=["go"],
        tries=[Try("print(threading.current_thread().name)")],
        execs=[Exec("go.set(); rung.wait(); print('mine')", agent_sees="mine", user_sees="tick 3")],
        probes=["go.is_set()"],
        next_cells=[
            "import contextlib\nwith contextlib.redirect_stdout(None): go.set(); rung.wait()"
        ],
    ),
    Exhibit(
        "joblib",
        setup=[
            """
            from joblib import Parallel, delayed
            numbers = [-1, -2]; sizes = Parallel(2)(delayed(abs)(n) for n in numbers)
            """
        ],
        known=["sizes"],
        tries=[
            Try("Parallel(2)(delayed(abs)(n) for n in numbers)"),
            Try("Parallel(2, prefer='threads')(delayed(abs)(n) for n in numbers)"),
        ],
        next_cells=["Parallel(2)(delayed(abs)(n) for n in [-3, -4])"],
    ),
    Exhibit(
        "Dask",
        setup=[
            """
            import dask, dask.array as da
            computed = []
            grid = da.ones((4, 4), chunks=2); total = float(grid.sum().compute())
            lazy = dask.delayed(lambda: computed.append(1))()
            """
        ],
        known=["total"],
        other=["grid", "lazy"],
        work="grid.sum().compute()",
        tries=[Try("float(grid.sum().compute())"), Try("(grid + total).shape")],
        probes=["computed"],
        next_cells=["float((grid * 2).sum().compute())"],
    ),
]
