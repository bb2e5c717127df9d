"""Two kernels whose users do the same. jk works in one of them."""

import ast
import hashlib
import os
import re
import time
from queue import Empty
from textwrap import dedent

from support.sessions import LocalSession

SECONDS = 90

# Kernels are slow to start, so one pair serves many exhibits, with this in between.
_CLEAR = """
for name in [*globals()]:
    if name[0] != "_" and name not in get_ipython().user_ns_hidden:
        del globals()[name]
import importlib, os, sys
for name in ("last_type", "last_value", "last_traceback", "last_exc"):
    vars(sys).pop(name, None)
if "matplotlib.pyplot" in sys.modules:
    sys.modules["matplotlib.pyplot"].close("all")
for name in {modules!r}:
    sys.modules.pop(name, None)
os.chdir({folder!r})
importlib.invalidate_caches()
del importlib, name, os, sys
"""
_ALWAYS_PROBED = [
    "sorted(name for name in globals() if name[0] != '_')",
    "get_ipython().execution_count, len(In), len(Out), type(_).__name__",
    "type(getattr(__import__('sys'), 'last_value', None))",
    "__import__('os').path.basename(__import__('os').getcwd())",
]
# SQLite salts these at random.
_COMPARED_BY_SIZE = ("-journal", "-wal", "-shm")


class KernelLost(Exception):
    """A kernel died or hangs, so the pair is of no more use."""


class FaultyExhibit(Exception):
    """The exhibit fails, or varies, without any help from jk."""


class User:
    """Somebody at a kernel, with a folder of their own."""

    def __init__(self, flavour, root):
        self.session, self.root = LocalSession(flavour), root
        self.kernel = self.session.user
        self.console = ""  # All that was printed for this user, from any thread.
        root.mkdir(parents=True)

    def wait_for(self, attempt):
        deadline = time.monotonic() + SECONDS
        while not (found := attempt()):
            if (code := self.session.process.poll()) is not None:
                raise KernelLost(f"the {self.root.name}'s kernel died with code {code}")
            if time.monotonic() > deadline:
                raise KernelLost(f"the {self.root.name}'s kernel hangs")
        return found

    def _receive(self, get):
        def attempt():
            try:
                return get(timeout=0.05)
            except Empty:
                return None

        return self.wait_for(attempt)

    def start(self, code):
        return self.kernel.execute(dedent(code).strip(), allow_stdin=True, stop_on_error=False)

    def wait_for_prompt(self):
        self._receive(self.kernel.get_stdin_msg)

    def _reply(self, request):
        while True:
            message = self._receive(self.kernel.get_shell_msg)
            if message["parent_header"]["msg_id"] == request:
                return message["content"]

    def _next_output(self, timeout):
        if self.kernel.stdin_channel.msg_ready():
            self.kernel.get_stdin_msg()
            self.kernel.input("typed")
        return self.kernel.get_iopub_msg(timeout=timeout)

    def finish(self, cell):
        """What the user sees of a cell. If it asks for input, they type some."""
        seen = {"stdout": "", "result": None, "images": []}
        while True:
            message = self._receive(self._next_output)
            kind, content, parent = (message[k] for k in ("msg_type", "content", "parent_header"))
            if kind == "stream" and parent.get("session") == self.kernel.session.session:
                self.console += content["text"]
            if parent.get("msg_id") != cell:
                continue
            if kind == "stream" and content["name"] == "stdout":
                seen["stdout"] += content["text"].replace("\r\n", "\n")
            elif kind == "execute_result":
                seen["result"] = content["data"]["text/plain"]
            elif kind == "display_data" and "image/png" in content["data"]:
                seen["images"].append(_digest(content["data"]["image/png"].encode()))
            elif kind == "status" and content["execution_state"] == "idle":
                reply = self._reply(cell)
                return {**seen, "ename": reply.get("ename"), "evalue": reply.get("evalue")}

    def evaluate(self, expressions):
        """The repr of each expression, read without a numbered cell."""
        asked = {text: f"repr(({text}))" for text in expressions}
        reply = self._reply(self.kernel.execute("", silent=True, user_expressions=asked))
        return {
            text: ast.literal_eval(answer["data"]["text/plain"])
            if answer["status"] == "ok"
            else f"raises {answer['ename']}: {answer['evalue']}"
            for text, answer in reply["user_expressions"].items()
        }

    def files(self):
        found = {}
        for path in self.folder.rglob("*"):
            name = re.sub(r"tmp\w{8}", "tmp*", path.relative_to(self.folder).as_posix())
            if "__pycache__" in name:
                continue
            if path.is_dir():
                found[f"the folder {name}"] = "there"
            else:
                content = "" if name.endswith(_COMPARED_BY_SIZE) else _digest(path.read_bytes())
                found[f"the file {name}"] = f"{os.path.getsize(path)} bytes {content}"
        return found


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def _differences(ours, theirs):
    return [
        f"{key}: {ours.get(key)!s:.300}, but in the twin {theirs.get(key)!s:.300}"
        for key in {**ours, **theirs}
        if ours.get(key) != theirs.get(key)
    ]


class Twins:
    """`client` is jk's, in the kernel of `user`."""

    def __init__(self, flavour, root):
        self.user, self.twin = User(flavour, root / "session"), User(flavour, root / "twin")
        self.both = (self.user, self.twin)
        self.client = self.user.session.connect()
        self.client.list_variables()  # From now on, jk can see inside during a cell.
        self._folders = 0

    def end(self):
        self.client.close()
        for user in self.both:
            user.session.kill()

    def set_up(self, exhibit):
        """Give both users the exhibit afresh, in empty folders."""
        self.exhibit = exhibit
        self._folders += 1
        # Those that stand in for a standard module are never imported.
        modules = [name[:-3] for name in exhibit.files if name.startswith("my_")]
        cells = []
        for user in self.both:
            user.folder, user.console = user.root / str(self._folders), ""
            user.folder.mkdir()
            for name, text in exhibit.files.items():
                (user.folder / name).write_text(dedent(text), newline="")
            cells.append(user.start(_CLEAR.format(modules=modules, folder=str(user.folder))))
        for user, cell in zip(self.both, cells, strict=True):
            if (seen := user.finish(cell))["ename"]:
                raise KernelLost(f"the {user.root.name} cannot be cleared: {seen}")
        for code in exhibit.setup:
            self.run(code)
        if differences := self.differences():
            raise KernelLost(f"the kernels differ straight after the set-up: {differences}")

    def put_away(self):
        """Let the next cells end the exhibit's threads, whatever has become of its variables."""
        for code in self.exhibit.next_cells:
            for user, cell in [(user, user.start(code)) for user in self.both]:
                user.finish(cell)

    def run(self, code, raises=None):
        """Both users run a cell. Returns what each saw."""
        cells = [user.start(code) for user in self.both]
        ours, theirs = (user.finish(cell) for user, cell in zip(self.both, cells, strict=True))
        if theirs["ename"] != raises:
            raise FaultyExhibit(f"{self.exhibit.name}: {code}\ngives {theirs}")
        return ours, theirs

    def differences(self):
        """Where the values and the files of the two differ."""
        ours, theirs = (u.evaluate([*_ALWAYS_PROBED, *self.exhibit.probes]) for u in self.both)
        if failed := {k: v for k, v in theirs.items() if v.startswith("raises ")}:
            raise FaultyExhibit(f"{self.exhibit.name}: {failed}")
        return _differences({**ours, **self.user.files()}, {**theirs, **self.twin.files()})

    def differences_in_next_cells(self):
        found = []
        for code in self.exhibit.next_cells:
            label = f"the next cell, `{in_short(code)}`"
            found += [f"{label}, {text}" for text in _differences(*self.run(code))]
        return found + _differences(self.user.files(), self.twin.files())


def in_short(code):
    return "; ".join(line.strip() for line in code.strip().splitlines())[:90]
