"""Real Jupyter servers on loopback, and a relay that can fail as a network does."""

import atexit
import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import websocket

import jk_cli
from support.environments import ROOT, build, kernel_python
from support.ports import free_port
from support.sessions import Session, kernel_command, kill_tree
from support.shell import eventually, process_environment

SERVER = ["jupyter-server>=2.14,<3"]
HUB = [*SERVER, "jupyterhub>=5", "configurable-http-proxy", "jupyter-kernel-gateway>=3"]
TOKEN = "secret-" + uuid.uuid4().hex


class Service:
    """A server process with a home folder of its own. Subclasses set `url` and start it."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="jks")).resolve()
        self.runtime = self.home / "runtime"
        self.process = None
        self.add_kernelspec("python3", [*kernel_command("ipykernel7"), "{connection_file}"])

    def add_kernelspec(self, name, argv, language="python", **more):
        folder = self.home / "data" / "kernels" / name
        folder.mkdir(parents=True, exist_ok=True)
        spec = {"argv": argv, "display_name": name, "language": language, **more}
        (folder / "kernel.json").write_text(json.dumps(spec))

    def launch(self, python, *arguments):
        inherited = {
            name: value
            for name, value in process_environment().items()
            if not name.startswith(("JUPYTER", "JK_"))
        }
        environment = {
            **inherited,
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "JUPYTER_PATH": str(self.home / "data"),
            "JUPYTER_RUNTIME_DIR": str(self.runtime),
            "MPLCONFIGDIR": str(ROOT / ".envs" / "matplotlib"),
        }
        with open(self.home / "log.txt", "ab") as log:
            self.process = subprocess.Popen(
                [python, *arguments],
                env=environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for(self, condition):
        def ready():
            assert self.process.poll() is None, (self.home / "log.txt").read_text()
            with suppress(OSError, ValueError):
                return condition()

        try:
            return eventually(ready, 120)
        except BaseException:
            self.stop()
            raise

    def api(self, method, path, body=None, url=None):
        request = urllib.request.Request(
            f"{url or self.url}api/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"token {TOKEN}"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=90) as response:
            return json.loads(response.read() or "null")

    def kernel_ids(self):
        return {model["id"] for model in self.api("GET", "kernels")}

    def websocket(self, kernel_id):
        return websocket.create_connection(
            f"ws{self.url[4:]}api/kernels/{kernel_id}/channels?session_id={uuid.uuid4()}",
            header={"Authorization": f"token {TOKEN}"},
            http_no_proxy=["*"],
            timeout=90,
        )

    def stop(self):
        if self.process and self.process.poll() is None:
            kill_tree(self.process.pid)
            self.process.wait()
        shutil.rmtree(self.home, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class JupyterServer(Service):
    def __init__(self, *options, base="/some/base/", ipc=os.name == "posix"):
        super().__init__()
        self.launch(
            build("jupyter-server", SERVER),
            *("-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1", f"--port={free_port()}"),
            f"--ServerApp.base_url={base}",
            f"--IdentityProvider.token={TOKEN}",
            "--ServerApp.terminals_enabled=False",
            "--KernelRestarter.time_to_dead=0.5",
            # Sockets in files: with ports, two workers' kernels could be given the same ones.
            *(["--KernelManager.transport=ipc"] if ipc else []),
            *options,
        )
        # It takes another port if ours has gone meanwhile.
        info = self.runtime / f"jpserver-{self.process.pid}.json"
        self.port = self.wait_for(lambda: json.loads(info.read_text())["port"])
        self.base, self.url = base, f"http://127.0.0.1:{self.port}{base}"
        self.wait_for(lambda: socket.create_connection(("127.0.0.1", self.port)).close() or True)


@cache
def shared_server():
    """One for all the tests of a worker, since it takes seconds to start."""
    kernel_python("ipykernel7")
    server = JupyterServer()
    atexit.register(server.stop)
    return server


class ServerSession(Session):
    """A notebook on a server. Its user works through the kernel's connection file."""

    flavour = "websocket"

    def __init__(self, server, notebook="analysis.ipynb"):
        self.server, self.notebook = server, notebook
        # As for a local kernel, the home and the working folder are the test's.
        argv = [*kernel_command("ipykernel7"), "{connection_file}"]
        mine = {name: os.environ[name] for name in ("HOME", "USERPROFILE", "JK_RUNTIME_DIR")}
        server.add_kernelspec("user", argv, env=mine)
        body = {"path": notebook, "name": "", "type": "notebook", "kernel": {"name": "user"}}
        self.id = server.api("POST", "sessions", body)["kernel"]["id"]
        super().__init__(server.runtime / f"kernel-{self.id}.json")
        self.arguments = ["--server", server.url, "-f", self.id]
        self._greet()
        # A browser has been here: a server's first client waits until the kernel is free.
        server.websocket(self.id).close()

    def _greet(self):
        self.attach()
        self.reply(self.user.execute(f"__import__('os').chdir({os.getcwd()!r})", silent=True))
        self.pid = self.value("__import__('os').getpid()")

    def connect(self):
        return jk_cli.connect(self.id, server=self.server.url)

    def restart(self):
        self.detach()
        self.server.api("POST", f"kernels/{self.id}/restart")
        self._greet()

    def kill(self):
        self.detach()
        with suppress(OSError):
            self.server.api("DELETE", f"kernels/{self.id}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.detach()


@contextmanager
def borrowed_server(monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
    server = shared_server()
    try:
        yield server
    finally:
        for kernel_id in server.kernel_ids():
            with suppress(OSError):
                server.api("DELETE", f"kernels/{kernel_id}")


class Relay:
    """Passes TCP on to a port. `answer(first bytes)` may give a response to send instead."""

    def __init__(self, server, answer=lambda request: None, tls=None):
        self._target, self._tls, self.answer = server.port, tls, answer
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{server.base}"
        self.requests, self._open, self._muted = [], [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError):
            if self._tls:
                client = self._tls.wrap_socket(client, server_side=True)
            with client:
                self._relay(client)

    def _relay(self, client):
        request = client.recv(65536)
        self.requests.append(request)
        if request.startswith(b"CONNECT "):  # Act as a proxy, though always to our one port.
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            request = client.recv(65536)
        if (response := self.answer(request)) is not None:
            client.sendall(response)
            return
        with socket.create_connection(("127.0.0.1", self._target)) as server:
            self._open.append(client)
            server.sendall(request)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if client not in self._muted:
                        (server if source is client else client).sendall(data)

    def cut(self):
        for client in list(self._open):  # Not the one with which jk at once comes back.
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def mute(self):
        """The open connections lose everything from now on, and neither end is told."""
        self._muted.update(self._open)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()


class Gateway(Service):
    def __init__(self):
        super().__init__()
        self.launch(
            build("jupyterhub", HUB),
            *("-m", "kernel_gateway", "--KernelGatewayApp.ip=127.0.0.1"),
            f"--KernelGatewayApp.port={(port := free_port())}",
            "--KernelGatewayApp.port_retries=0",
            f"--KernelGatewayApp.auth_token={TOKEN}",
        )
        self.url = f"http://127.0.0.1:{port}/"
        self.wait_for(lambda: self.api("GET", "kernelspecs"))


class Hub(Service):
    """A hub with one user, `ada`, whose server is at `url` once it is started."""

    def __init__(self):
        super().__init__()
        self.root = f"http://127.0.0.1:{free_port()}/"
        self.url = f"{self.root}user/ada/"
        settings = {
            "JupyterHub": {
                "bind_url": self.root,
                "hub_bind_url": f"http://127.0.0.1:{free_port()}",
                "authenticator_class": "dummy",
                "spawner_class": "simple",
                "api_tokens": {TOKEN: "ada"},
            },
            "Authenticator": {"allowed_users": ["ada"]},
            "ConfigurableHTTPProxy": {"api_url": f"http://127.0.0.1:{free_port()}"},
            "SimpleLocalProcessSpawner": {"home_dir_template": str(self.home)},
            "Spawner": {
                "args": ["--allow-root"],
                "env_keep": ["PATH", "JUPYTER_PATH", "JUPYTER_RUNTIME_DIR"],
                "http_timeout": 120,
            },
        }
        config = self.home / "hub.py"
        config.write_text("".join(f"c.{k}.update({v!r})\n" for k, v in settings.items()))
        self.launch(build("jupyterhub", HUB), "-m", "jupyterhub", "-f", config)
        self.wait_for(lambda: self.hub_api("GET", "users/ada"))

    def hub_api(self, method, path):
        return self.api(method, path, url=f"{self.root}hub/")

    def start_server(self):
        self.hub_api("POST", "users/ada/server")
        self.wait_for(lambda: self.hub_api("GET", "users/ada")["server"])
        self.wait_for(lambda: self.api("GET", "kernelspecs"))
