"""An X display of the test's own, with its clipboard."""

import os
import subprocess
from contextlib import contextmanager

from support.environments import need_program


@contextmanager
def display():
    need_program("xclip")
    command = [need_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


def clipboard(name):
    command = ["xclip", "-o", "-selection", "clipboard"]
    return subprocess.check_output(command, env={**os.environ, "DISPLAY": name}, encoding="utf-8")
