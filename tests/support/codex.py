"""The real Codex, in its own sandbox, with a scripted model on loopback."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

from filelock import FileLock

from support.environments import REAL_ENVIRONMENT, ROOT, need_program
from support.shell import process_environment

VERSION = "0.177.4"
_SETTINGS = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{port}/v1"
wire_api = "responses"
"""


def program():
    folder = ROOT / ".envs" / f"codex-{VERSION}"
    path = folder / "node_modules" / ".bin" / "codex"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not path.exists():
            command = [need_program("npm"), "install", "--prefix", folder]
            subprocess.run([*command, f"@openai/codex@{VERSION}"], env=REAL_ENVIRONMENT, check=True)
    return path


def shell(line):
    arguments = {"cmd": line, "login": False, "yield_time_ms": 30_000}
    return {"name": "exec_command", "arguments": json.dumps(arguments)}


def tool(name, /, **arguments):
    return {"namespace": "mcp__jk", "name": name, "arguments": json.dumps(arguments)}


class Turn(NamedTuple):
    first_request: dict
    # What the model was told after each call.
    outputs: list


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        requests, calls = self.server.requests, self.server.calls
        requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        number = len(requests)
        if number <= len(calls):
            item = {"type": "function_call", "call_id": f"call{number}", **calls[number - 1]}
        else:
            text = {"type": "output_text", "text": "Done."}
            item = {"type": "message", "role": "assistant", "content": [text]}
        response = {"response": {"id": f"response{number}"}}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, event in [
            ("response.created", response),
            ("response.output_item.done", {"item": item}),
            ("response.completed", response),
        ]:
            data = json.dumps({"type": kind, **event})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def log_message(self, *_):
        pass


class Codex:
    def __init__(self, home):
        self._model = HTTPServer(("127.0.0.1", 0), _Model)
        threading.Thread(target=self._model.serve_forever, daemon=True).start()
        self.folder, self.project = home / ".codex", home / "project"
        for folder in (self.folder, self.project):
            folder.mkdir()
        (self.folder / "config.toml").write_text(_SETTINGS.format(port=self._model.server_port))

    def close(self):
        self._model.shutdown()
        self._model.server_close()

    def command(self, *words):
        done = subprocess.run(
            [program(), *words],
            env=process_environment(CODEX_HOME=str(self.folder), SHELL="/bin/bash"),
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def turn(self, *calls, prompt="Look at my session.", network=False):
        """The model makes these calls. Nobody is there to approve, so what needs asking fails."""
        self._model.calls, self._model.requests = calls, []
        # The test's home is in the temporary folder, and must be as read-only as a real one.
        rules = {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
        options = [
            f"--config=sandbox_workspace_write.{name}={json.dumps(value)}"
            for name, value in {**rules, "network_access": network}.items()
        ]
        self.command("exec", "--skip-git-repo-check", "-s", "workspace-write", *options, prompt)
        first, last = self._model.requests[0], self._model.requests[-1]
        outputs = [i["output"] for i in last["input"] if i["type"] == "function_call_output"]
        assert len(outputs) == len(calls)
        texts = [o if isinstance(o, str) else "\n".join(p["text"] for p in o) for o in outputs]
        return Turn(first, texts)
