"""A real kernel with a user at it, who talks to it through jupyter_client."""

import ast
import os
import subprocess
import uuid
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

import jk_cli
from support.environments import kernel_python
from support.ports import kernel_ports
from support.shell import eventually, jk, process_environment, start_jk


def kill_tree(pid):
    with suppress(psutil.Error, OSError):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error, OSError):
                process.kill()


def kernel_command(flavour):
    if flavour == "R":
        return ["R", "--slave", "-e", "IRkernel::main()", "--args"]
    module = "spyder_kernels.console" if flavour.startswith("spyder") else "ipykernel_launcher"
    return [str(kernel_python(flavour)), "-m", module, "-f"]


class Session:
    """`arguments` and `connect` say how jk reaches the kernel at `file`."""

    def __init__(self, file):
        self.file = Path(file)
        self.arguments = ["-f", str(file)]
        self.user = None

    def connect(self):
        return jk_cli.connect(self.file)

    def attach(self):
        self.detach()
        self.user = BlockingKernelClient(connection_file=str(self.file))
        self.user.load_connection_file()
        self.user.start_channels(hb=False)
        self.user.is_alive = lambda: True
        self.user.wait_for_ready(60)

    def detach(self):
        if self.user:
            self.user.stop_channels()
            self.user = None

    def jk(self, command, *words, **options):
        return jk(command, *self.arguments, *words, **options)

    def start_jk(self, command, *words, **options):
        return start_jk(command, *self.arguments, *words, **options)

    def reply(self, msg_id):
        while True:
            message = self.user.get_shell_msg(timeout=60)
            if message["parent_header"]["msg_id"] == msg_id:
                return message["content"]

    def run(self, code, status="ok"):
        """Run a cell as the user, and return what was published for it."""
        messages = []
        reply = self.user.execute_interactive(code, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == status, reply["content"]
        return messages

    def value(self, expression):
        """A literal value, read without jk and without a numbered cell."""
        asked = self.user.execute("", silent=True, user_expressions={"v": f"repr(({expression}))"})
        answer = self.reply(asked)["user_expressions"]["v"]
        assert answer["status"] == "ok", answer
        return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))

    @contextmanager
    def busy(self, afterwards="", before=""):
        """The user's cell runs for the length of the block, and must then end well."""
        gate = Gate()
        cell = self.user.execute(f"{before}\n{gate.code}\n{afterwards}".lstrip("\n"))
        gate.wait_until_entered()
        try:
            yield cell
        finally:
            gate.open()
        assert self.reply(cell)["status"] == "ok"


class Gate:
    """`code` keeps a kernel busy in Python until `open` is called."""

    def __init__(self):
        self._path = Path(os.environ["HOME"]) / f"gate-{uuid.uuid4().hex}"
        path = f"__import__('pathlib').Path({str(self._path)!r})"
        self.code = f"{path}.touch()\nwhile {path}.exists(): __import__('time').sleep(0.005)"

    def wait_until_entered(self):
        eventually(self._path.exists)

    def open(self):
        self._path.unlink(missing_ok=True)


class LocalSession(Session):
    def __init__(self, flavour, **connection):
        folder = Path(os.environ["JUPYTER_RUNTIME_DIR"])
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder / f"kernel-{uuid.uuid4()}.json")
        self.flavour = flavour
        settings = {"ip": "127.0.0.1", "key": uuid.uuid4().hex.encode(), **connection}
        write_connection_file(str(self.file), **{**settings, **kernel_ports()})
        try:
            self.start()
        except RuntimeError:  # Before jk has touched it. Another test run can take a port.
            self.kill()
            log = self.file.with_suffix(".log").read_text(errors="replace")
            warnings.warn(f"A kernel needed a second start:\n{log}", stacklevel=1)
            write_connection_file(str(self.file), **{**settings, **kernel_ports()})
            self.start()

    def start(self):
        with open(self.file.with_suffix(".log"), "ab") as log:
            self.process = subprocess.Popen(
                [*kernel_command(self.flavour), str(self.file)],
                env=process_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.process.pid
        self.attach()

    def kill(self):
        self.detach()
        kill_tree(self.process.pid)
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()
