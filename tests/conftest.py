import asyncio
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import ReadWriteLock
from hypothesis import settings

from support.servers import ServerSession, borrowed_server
from support.sessions import LocalSession
from support.shell import end_processes_of
from support.tiers import is_quick

# A background job starts with Ctrl+C ignored, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

if sys.platform == "win32":  # The default loop needs a second thread to serve ZeroMQ.
    asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_NOT_INHERITED = ("JK_", "JUPYTER", "JPY_", "IPYTHON", "XDG_", "CODEX_", "CLAUDE", "SANDBOX_")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every test, not only the quick tier")
    parser.addoption("--exhibit", default="", help="only the zoo's exhibits with this in the name")


def pytest_report_header(config):
    return "tier: full" if config.getoption("full") else "tier: quick (--full runs every test)"


def pytest_collection_modifyitems(config, items):
    if config.getoption("full") or config.getoption("exhibit"):
        return
    # A test that is asked for by name runs, whatever its tier.
    named = {word.rpartition("::")[2].partition("[")[0] for word in config.args if "::" in word}
    left_out = {item for item in items if not (item.originalname in named or is_quick(item))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def share_of_the_machine(request, tmp_path_factory):
    """A test that starts a crowd of processes runs alone, or others' timeouts would expire."""
    lock = ReadWriteLock(tmp_path_factory.getbasetemp().parent / "machine.lock")
    with lock.write_lock() if request.node.get_closest_marker("crowd") else lock.read_lock():
        yield


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """A home folder of the test's own. Any process that still has it afterwards is ended."""
    # Not `tmp_path`: a Unix socket's path must be short.
    folder = Path(tempfile.mkdtemp(prefix="jk")).resolve()
    for name in [*os.environ]:
        if name.startswith(_NOT_INHERITED) or name in ("DISPLAY", "WAYLAND_DISPLAY", "VIRTUAL_ENV"):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("JK_RUNTIME_DIR", str(folder / "jk"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(folder / "jupyter"))
    monkeypatch.setenv("MPLCONFIGDIR", str(Path(__file__).parents[1] / ".envs" / "matplotlib"))
    monkeypatch.chdir(folder)
    yield folder
    end_processes_of(folder)
    monkeypatch.undo()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def start_session(home):
    """Starts kernels by flavour, with any settings for the connection file."""
    sessions = []

    def start(flavour="ipykernel7", **connection):
        sessions.append(LocalSession(flavour, **connection))
        return sessions[-1]

    yield start
    for session in sessions:
        session.kill()


@pytest.fixture
def remote(monkeypatch):
    """A user's session behind a Jupyter server."""
    with borrowed_server(monkeypatch) as server, ServerSession(server) as session:
        yield session


@pytest.fixture(params=["ipykernel7", "spyder-kernels", "python3.8", "ipython7", "websocket"])
def session(request, start_session):
    """A user's session on each kind of kernel, and over each transport."""
    if request.param == "websocket":
        return request.getfixturevalue("remote")
    return start_session(request.param)


@pytest.fixture(params=["ipykernel7", "spyder-kernels"])
def local_session(request, start_session):
    """For behaviour that is particular to connection files or local processes."""
    return start_session(request.param)


@pytest.fixture
def one_session(start_session):
    """For behaviour that does not depend on the kind of kernel. It has every data library."""
    return start_session("ipykernel7")


@pytest.fixture
def client(session):
    with session.connect() as connected:
        yield connected
