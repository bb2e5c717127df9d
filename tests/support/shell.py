"""Runs `jk` as an agent does, and waits on conditions."""

import json
import os
import shutil
import subprocess
import sysconfig
import time
from contextlib import suppress

import psutil

JK = shutil.which("jk", path=sysconfig.get_path("scripts"))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def end_processes_of(home):
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get("HOME") == str(home):
                process.kill()


def process_environment(**changes):
    # ipykernel stops capturing what C code prints when it sees that pytest is running.
    environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    return {**environment, **changes}


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


class Done(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout, parse_constant=_refuse)


def start_jk(*words, env=None, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = process_environment(**(env or {}))
    command = [JK, *map(str, words)]
    return subprocess.Popen(command, env=environment, encoding="utf-8", **pipes, **options)


def finish(process, stdin=None):
    with process:
        try:
            stdout, stderr = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
    return Done(process.args, process.returncode, stdout, stderr)


def jk(*words, stdin=None, **options):
    return finish(start_jk(*words, **options), stdin)
