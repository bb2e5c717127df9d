"""What jk costs the user's own cells, and `jk profile` beside py-spy.

Run it with the test extra installed, on an idle machine. py-spy needs leave to trace a process.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.environments import build
from support.sessions import LocalSession
from support.shell import eventually

CELLS = {
    "x = 1": 200,
    "for n in range(200_000): print(n)": 7,
    "for n in range(1000): print(n, flush=True)": 31,
}
PARTS = """
import os, re, time
import numpy as np
small, square, text = np.ones(5000), np.ones((200, 200)), "ab" * 20_000
def python():
    return sum(n * n for n in range(20_000))
def brief_calls():
    for _ in range(100): np.sqrt(small)
def blas():
    return square @ square
def held():
    return re.findall("(a|b)+?c|a", text[:600])
def asleep():
    time.sleep(0.001)
"""
WORKLOADS = [
    ("python", "brief_calls"),
    ("python", "blas"),
    ("held", "brief_calls"),
    ("python", "asleep"),
]
LOOP = """
rounds = 0
open("started", "w").close()
while rounds % 20 or os.path.exists("started"):
    {}()
    {}()
    rounds += 1
"""


def cell_seconds(session, code):
    started = time.perf_counter()
    session.run(code)
    return time.perf_counter() - started


def overhead():
    plain, watched = LocalSession("spyder-kernels"), LocalSession("spyder-kernels")
    watched.jk("context")
    for code, rounds in CELLS.items():
        times = [(cell_seconds(plain, code), cell_seconds(watched, code)) for _ in range(rounds)]
        without, with_jk = (statistics.median(each) * 1000 for each in zip(*times, strict=True))
        print(f"{code}: {without:.2f} ms, and {with_jk:.2f} ms with jk")
    plain.kill()
    watched.kill()


def by_py_spy(pid, function):
    spy = build("py-spy", ["py-spy"]).with_name("py-spy")
    command = [spy, "record", "--idle", "-d", "4", "-f", "raw", "-o", "spy.txt", "-p", str(pid)]
    subprocess.run(command, check=True, capture_output=True)
    counts = Counter()
    for line in Path("spy.txt").read_text().splitlines():
        if "run_code" in line:
            counts[f";{function} (" in line] += int(line.rpartition(" ")[2])
    return 100 * counts[True] / counts.total()


def rounds_per_second(client, meanwhile):
    first, started = client.get_variable("rounds").result_python, time.perf_counter()
    answer = meanwhile()
    done = client.get_variable("rounds").result_python - first
    return done / (time.perf_counter() - started), answer


def profiles():
    session = LocalSession("ipykernel7")
    with session.connect() as client:
        client.execute(PARTS)
        for first, second in WORKLOADS:
            cell = session.user.execute(LOOP.format(first, second))
            eventually(Path("started").exists)
            alone, _ = rounds_per_second(client, lambda: time.sleep(4))
            sampled, result = rounds_per_second(client, lambda: client.profile(4))
            lines = result.result_python["lines"]
            ours = sum(x["percent"] for x in lines if x["function"] in (first, "<genexpr>"))
            theirs = by_py_spy(session.pid, first)
            print(
                f"{first} beside {second}: jk {ours:.0f}%, py-spy {theirs:.0f}%; "
                f"the cell ran at {100 * sampled / alone:.0f}% of its speed",
                *result.warnings,
            )
            Path("started").unlink()
            session.reply(cell)
        session.run("records = [{'id': n, 'name': str(n)} for n in range(1_000_000)]")
        started = time.perf_counter()
        entry = client.list_variables(memory=True).result_python["variables"][0]
        print(f"vars --memory, a million dicts: {time.perf_counter() - started:.2f} s, {entry}")
    session.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        folders = {"HOME": home, "JK_RUNTIME_DIR": f"{home}/jk", "JUPYTER_RUNTIME_DIR": home}
        os.environ.update(folders, OPENBLAS_NUM_THREADS="1")
        os.chdir(home)
        overhead()
        profiles()
