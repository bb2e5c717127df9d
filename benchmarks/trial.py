"""A whole `jk try` of a fitted model's score, by fork and on copies.

python benchmarks/trial.py [OTHER_JK]

With the path of another release's `jk`, the two take turns, each with a kernel of its own.
"""

import compileall
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from timing import JK, heading, in_turns, row

from support.environments import kernel_python
from support.sessions import LocalSession

KERNEL = "ipykernel7-zoo"
SESSION = """
import numpy as np, pandas as pd
from sklearn.linear_model import LinearRegression
df = pd.DataFrame(np.random.default_rng(0).random((100_000, 10))); y = df.sum(axis=1)
model = LinearRegression().fit(df, y)
"""
ROUNDS = 8
# An agent thinks between two calls.
PAUSE_SECONDS = 3


def trial(stack, jk, isolation):
    session = LocalSession(KERNEL)
    stack.callback(session.kill)
    session.run(SESSION)
    words = [jk, "try", *session.arguments, "model.score(df, y)"]
    environment = {**os.environ, "JK_TRY_ISOLATION": isolation}

    def action():
        time.sleep(PAUSE_SECONDS)
        started = time.perf_counter()
        done = subprocess.run(words, env=environment, capture_output=True, check=True)
        seconds = time.perf_counter() - started
        assert done.stdout.strip() == b"1.0", done
        return seconds

    return action


def main(others):
    kernel_python(KERNEL)
    compileall.compile_dir(Path(__file__).parents[1] / "jk_cli", quiet=1)  # As an install does.
    sides = {"By fork": (JK, "auto"), "On copies, from the second call": (JK, "copies")}
    sides.update({other: (other, "auto") for other in others})
    with TemporaryDirectory(prefix="jk") as home, ExitStack() as stack:
        os.environ.update(HOME=home, JUPYTER_RUNTIME_DIR=home, JK_RUNTIME_DIR=f"{home}/jk")
        times = in_turns([trial(stack, *side) for side in sides.values()], ROUNDS)
    heading("`jk try 'model.score(df, y)'`", "ms")
    for name, milliseconds in zip(sides, times, strict=True):
        row(name, milliseconds)


if __name__ == "__main__":
    main(sys.argv[1:])
