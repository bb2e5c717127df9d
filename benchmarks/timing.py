"""How everything is timed: in turns, so that a noisy moment hits all sides alike."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ENVIRONMENTS = Path(__file__).parents[1] / ".envs"
JK = Path(sys.executable).with_name("jk")

LARGE_DATA = """
import numpy as np, pandas as pd
globals().update({f"frame{n}": pd.DataFrame(np.random.rand(100_000, 10)) for n in range(30)})
long_list, large_dict = list(range(5_000_000)), dict.fromkeys(range(1_000_000))
"""


def in_turns(actions, rounds):
    """The lower quartile of each action, in milliseconds, after one round to warm up."""
    samples = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, taken in zip(actions, samples, strict=True):
            started = time.perf_counter()
            own_measure = action()
            elapsed = time.perf_counter() - started
            taken.append(1000 * (own_measure if isinstance(own_measure, float) else elapsed))
    return [statistics.quantiles(taken[1:], n=4)[0] for taken in samples]


def command(*words):
    return lambda: subprocess.run(words, check=True, capture_output=True).stdout


@contextmanager
def in_python_of(environment, setup, teardown="pass"):
    """Gives a function that makes an action out of a statement, timed inside that Python."""
    program = (
        f"{setup}\nimport sys, time\nfor line in sys.stdin:\n"
        "    code = compile(line, 'timed', 'exec'); started = time.perf_counter(); exec(code)\n"
        f"    print(time.perf_counter() - started, flush=True)\n{teardown}"
    )
    python = ENVIRONMENTS / environment / "bin" / "python"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([python, "-c", program], text=True, **pipes) as process:

        def run(statement):
            print(statement, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield lambda statement: lambda: run(statement)


def peak_megabytes(*words):
    """Through `time`, since a child of Python starts with Python's own peak."""
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *words], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1000


def row(*cells):
    shown = (f"{c:,.{0 if c >= 20 else 1}f}" if isinstance(c, float) else c for c in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def heading(*titles):
    row(*titles)
    row(*["---"] * len(titles))
