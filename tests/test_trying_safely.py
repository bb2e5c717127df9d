"""What a trial inherits or is given stays the session's, whatever the code does to it."""

import pytest

from jk_cli import InvalidRequest


@pytest.fixture(params=["ipykernel7", "python3.8"])
def session(request, start_session):
    return start_session(request.param)


def refusal(client, code):
    with pytest.raises(InvalidRequest) as caught:
        client.try_code(code, timeout=30)
    return str(caught.value)


OWNERS = """
import concurrent.futures, multiprocessing, os, subprocess, tempfile
from multiprocessing import shared_memory
tmp = tempfile.TemporaryDirectory(dir="."); kept = {"file": tempfile.NamedTemporaryFile(dir=".")}
block = shared_memory.SharedMemory(create=True, size=1)
process = subprocess.Popen(["sleep", "600"])
pool = multiprocessing.Pool(1); shared = multiprocessing.Manager().dict(n=1)
executor = concurrent.futures.ProcessPoolExecutor(1); lock = multiprocessing.Lock()
def close_all(): tmp.cleanup()
"""


def test_nothing_is_deleted_signalled_or_unlinked_through_its_owner(session, client, monkeypatch):
    session.run(OWNERS)
    for route in ("auto", "copies"):
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        for name, code in {
            "tmp": "try: close_all()\nexcept BaseException: pass",
            "kept": "kept['file'].close()",
            "block": "block.unlink()",
            "process": "process.kill()",
            "pool": "pool.terminate()",
            "shared": "shared['n'] = 2",
            "executor": "executor.submit(abs, 1).result()",
        }.items():
            assert f"`{name}`" in refusal(client, code)
    monkeypatch.delenv("JK_TRY_ISOLATION")
    assert client.try_code("kept.clear(); del tmp, block; lock.acquire()").result_python is True
    own = client.try_code("new = tempfile.TemporaryDirectory(dir='.'); new.name").result_python
    assert session.value(f"os.path.exists({own!r})") is False
    assert session.value("os.path.isdir(tmp.name), os.path.isfile(kept['file'].name)") == (1, 1)
    assert session.value("process.poll(), shared['n'], pool.apply(abs, [-1])") == (None, 1, 1)
    assert session.value("lock.acquire(False), block.unlink()") == (True, None)


DATABASES = """
import sqlite3, threading
def pending(path):
    con = sqlite3.connect(path, check_same_thread=False)
    con.execute("create table t (n, note)"); con.execute("pragma cache_size = 10")
    con.executemany("insert into t values (?, 'a note')", zip(range(20_000)))
    return con
con = pending("a.db"); memory = pending(":memory:")
idle = pending("b.db"); idle.commit()
wal = pending("c.db"); wal.commit(); wal.execute("pragma journal_mode = wal")
wal.execute("delete from t where n = 0"); wal.commit()
local, ready, go = threading.local(), threading.Event(), threading.Event()
def work():
    local.con = pending("d.db"); on_stack = pending("e.db")
    ready.set(); go.wait()
    local.con.commit(); on_stack.commit()
thread = threading.Thread(target=work); thread.start(); ready.wait();
"""


def test_databases_can_be_read_and_are_never_written_or_rolled_back(session, client, home):
    session.run(DATABASES)
    files = {path: path.read_bytes() for path in home.glob("?.db*") if "shm" not in path.name}
    for code in ("con.rollback()", "con.close()", "con.commit()"):
        assert "`con`" in refusal(client, code)
    assert client.try_code("memory.execute('delete from t').rowcount").result_python == 20_000
    for name, rows in (("idle", 20_000), ("wal", 19_999)):
        read = client.try_code(f"{name}.execute('select count(*) from t').fetchone()")
        assert (read.result_python, read.warnings) == ((rows,), [])
        assert client.try_code(f"{name}.execute('delete from t'); {name}.commit()").warnings
        assert client.try_code(f"{name}.execute('delete from t')").warnings
        assert client.try_code(f"{name}.close()").ok
    assert {path: path.read_bytes() for path in files} == files
    session.run("con.commit(); go.set(); thread.join()")
    checks = "[sqlite3.connect(n + '.db').execute('pragma integrity_check').fetchone() for n in "
    assert session.value(checks + "'abcde']") == [("ok",)] * 5


def test_a_write_through_an_open_file_is_held_back_and_reported(session, client, home, monkeypatch):
    session.run(
        "import logging; logging.basicConfig(filename='run.log', force=True)\n"
        "rows = open('rows.csv', 'a'); rows.write('mine')\n"
        "both = open('both.txt', 'w+'); both.write('mine')"
    )
    assert client.try_code("rows.name, both.seek(0), both.read()").warnings == []
    assert client.try_code("both.write('!'); both.seek(0); both.read()").result_python == "mine!"
    for code, file in (("rows.write('!')", "rows.csv"), ("rows.close()", "rows.csv")):
        assert file in client.try_code(code).warnings[0]
    for route in ("auto", "copies"):
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        assert "run.log" in client.try_code("logging.error('!')").warnings[0]
    session.run("rows.close(); both.close()")
    texts = [(home / name).read_text() for name in ("rows.csv", "both.txt", "run.log")]
    assert texts == ["mine", "mine", ""]


def test_workers_share_the_trials_memory_and_never_the_sessions(session, client, home):
    session.run(
        "import gzip, multiprocessing as mp, os, numpy as np\n"
        "count = mp.Value('i', 1); mapped = np.memmap('m', 'u1', 'w+', shape=1)\n"
        "def add():\n    with count.get_lock(): count.value += 1\n"
        "packed = gzip.open('z', 'wb'); entries = os.scandir('.')"
    )
    code = "worker = mp.Process(target=add); worker.start(); worker.join(); count.value"
    assert client.try_code(code).result_python == 2
    assert "`mapped`" in refusal(client, "mp.Pool(1).map(len, [mapped])")
    assert "`packed`" in client.try_code("packed.write(b'!')").warnings[0]
    listed = client.try_code("len(list(entries))").result_python
    assert session.value("count.value, len(list(entries))") == (1, listed)


def test_code_that_would_wait_for_a_thread_of_the_sessions_is_refused(session, client, monkeypatch):
    session.run(
        "import queue, threading\n"
        "jobs, results, held = queue.Queue(), queue.Queue(), threading.Lock()\n"
        "def serve():\n    with held: results.put(jobs.get())\n"
        "threading.Thread(target=serve).start()\n"
        "while not jobs.not_empty._waiters: pass"
    )
    for route in ("auto", "copies"):
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        for name, code in {
            "jobs": "jobs.put(1)",
            "results": "results.get()",
            "held": "with held: pass",
        }.items():
            assert f"`{name}`" in refusal(client, code)


def test_a_trial_keeps_nothing_of_the_sessions_alive(session, client, monkeypatch):
    session.run("import gc, weakref, numpy as np; gc.disable(); lazy = (n for n in [])")
    session.run("import threading; threading.Thread(target=threading.Event().wait).start()")
    for route in ("auto", "copies"):
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        session.run("big = np.ones(9); alive = weakref.ref(big)")
        assert client.try_code("big.sum()").ok
        if route == "copies":
            refusal(client, "big, lazy")
        session.run("del big")
        assert session.value("alive() is None, gc.isenabled()") == (True, False)


def test_spyders_window_is_asked_for_its_buffer_and_not_to_save(start_session, monkeypatch):
    session = start_session("spyder-kernels")
    session.run(
        "from spyder_kernels.customize import code_runner; asked = []; n = 1\n"
        "class Window:\n"
        "    def __init__(self, **options): pass\n"
        "    def run_cell(self, cell, file): return 'n + 1'\n"
        "    def get_file_code(self, file, save_all): asked.append(save_all); return 'n = 5'\n"
        "code_runner.frontend_request = Window"
    )
    with session.connect() as client:
        for route in ("auto", "copies"):
            monkeypatch.setenv("JK_TRY_ISOLATION", route)
            assert client.try_code("%runcell -i 0 unsaved.py").result_python == 2
            assert client.try_code("%runfile unsaved.py\nn").result_python == 5
    assert session.value("n, set(asked)") == (1, {False})


KEEPERS = """
import dbm.dumb, logging.handlers, os, pathlib, tempfile, threading
import pandas as pd
os.mkdir("data"); table = dbm.dumb.open("data/table"); table["a"] = "1"
tmp = tempfile.TemporaryDirectory(dir="data"); df = pd.DataFrame({"a": [1]})
late, rotating = logging.getLogger("late"), logging.getLogger("rotating")
late.addHandler(logging.FileHandler("data/late.log", delay=True))
rotating.addHandler(logging.handlers.RotatingFileHandler("data/r.log", maxBytes=1, backupCount=1))
import mailbox; box = mailbox.Maildir("data/box"); flat = mailbox.mbox("data/flat")
flat.add("one"); flat.add("two"); flat.flush()
"""


@pytest.mark.parametrize("route", ["auto", "copies"])
def test_an_object_does_not_write_to_a_path_that_it_keeps(
    session, client, home, monkeypatch, route
):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in (home / "data").rglob("*")}

    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    session.run(KEEPERS)
    before = files()
    for name, code in [
        ("table", "table['b'] = '2'"),
        ("box", "box.add('mail')"),
        ("box", "t = threading.Thread(target=box.add, args=['mail']); t.start(); t.join()"),
        ("flat", "flat.remove(0); flat.flush()"),  # It writes a draft, and then renames that.
        ("tmp", "os.chdir(tmp.name); tmp.name = os.getcwd(); tmp.cleanup()"),
    ]:
        assert f"`{name}`" in refusal(client, code)
    for log, file in (("late", "late.log"), ("rotating", "r.log")):
        assert file in client.try_code(f"logging.getLogger({log!r}).error('!')").warnings[0]
    assert files() == before
    code = "df.to_csv(tmp.name + '/a'); pathlib.Path(tmp.name, 'b').write_text('!')"
    assert client.try_code(code).ok
    assert {path.name for path in files().keys() - before.keys()} == {"a", "b"}


def test_an_engine_can_read_but_not_write(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(
        "import pandas as pd, sqlalchemy; engine = sqlalchemy.create_engine('sqlite:///lab.db')\n"
        "df = pd.DataFrame({'a': [1]}); df.to_sql('t', engine); engine.dispose()"
    )
    count = "len(pd.read_sql('select * from t', engine))"
    assert session.jk("try", count).stdout == "1\n"
    done = session.jk("try", "df.to_sql('t', engine, if_exists='append')")
    assert done.returncode == 2 and "`engine` was about to write" in done.stderr
    assert session.value(count) == 1


def test_a_kept_path_that_stands_in_for_an_argument(one_session, home):
    one_session.run(
        "import http.cookiejar, pathlib; jar = http.cookiejar.MozillaCookieJar('cookies.txt')\n"
        "pathlib.Path('cookies.txt').write_text('mine')"
    )
    assert "`jar` was about to change" in one_session.jk("try", "jar.save()").stderr
    assert (home / "cookies.txt").read_text() == "mine"
    assert one_session.jk("try", "jar.save('other.txt')").returncode == 0


@pytest.mark.parametrize("route", ["auto", "copies"])
def test_code_that_is_stopped_part_of_the_way_is_not_run_again(one_session, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    one_session.run("import tempfile; tmp = tempfile.TemporaryDirectory(dir='.')")
    done = one_session.jk("try", "with open('runs', 'a') as f: f.write('x')\ntmp.cleanup()")
    assert "part of the way" in done.stderr
    assert one_session.value("open('runs').read()") == "x"
