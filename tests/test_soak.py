"""10,000 mixed calls from nine clients, some killed at random, beside a working user."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import anyio
import httpx
import psutil
import pytest
from mcp import Client, StdioServerParameters

import jk_cli
from support import soak_client
from support.sessions import Session
from support.shell import JK, eventually, process_environment, start_jk
from support.soak_client import marked_code, note

CALLS = 10_000
# A request is void one second after the kernel was last seen free, or two on a second attempt.
LATEST_START_SECONDS = 5

SETUP = """
import time
steady = [1, 2, 3]
counts = [0] * 10_000
def mark(token):
    with open(__import__("pathlib").Path.home() / "ran", "a") as file:
        file.write(f"{token} {time.time()}\\n")
    print(token)
    return token
"""


def user_works(session, stop):
    for number in count():
        queued = [session.user.execute(f"time.sleep(0.01); mine = {number}") for _ in range(3)]
        assert [session.reply(cell)["status"] for cell in queued] == ["ok"] * 3
        failing = session.user.execute("raise KeyError(mine)", stop_on_error=False)
        assert session.reply(failing)["evalue"] == str(number)
        assert session.value("repr(__import__('sys').last_value)") == f"KeyError({number})"
        if stop.wait(0.5):
            return


def library_client(slot, stop, killed):
    dice = random.Random(slot)
    for life in count():
        owner = f"{slot}.{life}"
        with subprocess.Popen([sys.executable, soak_client.__file__, owner]) as process:
            stop.wait(dice.uniform(1, 6))
            assert process.poll() is None, "the client met a wrong answer"
            process.kill()
        killed[owner] = time.time()
        if stop.is_set():
            return


def command_line(stop, killed):
    dice = random.Random("command line")
    for life in count():
        token, code = marked_code(f"cli.{life}")
        with start_jk("exec", "--name", "soak", "--no-history", code) as process:
            stop.wait(dice.uniform(0.02, 0.6))
            process.kill()
            killed[f"cli.{life}"] = time.time()
            if process.wait() == 0:
                assert process.stdout.read() == f"{token}\n{token!r}\n"
                note("answered", token)
        if stop.wait(0.3):
            return


def http_client(facts, stop):
    headers = {"Authorization": f"Bearer {facts['token']}"}
    with httpx.Client(base_url=facts["url"], headers=headers, timeout=90, trust_env=False) as http:
        while not stop.is_set():
            token, code = marked_code("http")
            result = http.post("/kernels/soak/execute", json={"code": code}).json()
            assert (result["stdout"], result["result_python"]) == (token + "\n", token)
            note("answered", token)
            note("calls", "http")


async def mcp_clients(stop):
    async def call_again_and_again(client):
        while not stop.is_set():
            token, code = marked_code("mcp")
            answer = await client.call_tool("eval", {"name": "soak", "expression": code})
            assert answer.content[0].text == f"{token}\n{token!r}"
            note("answered", token)
            note("calls", "mcp")

    parameters = StdioServerParameters(command=JK, args=["mcp"], env=process_environment())
    async with Client(parameters) as client, anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(call_again_and_again, client)


def is_mcp_server(process):
    with suppress(psutil.Error):
        return process.cmdline()[-1:] == ["mcp"]


def footprint(process):
    """The least of several looks, since calls are in flight."""
    looks = []
    for _ in range(40):
        looks.append((process.memory_info().rss >> 20, process.num_threads(), process.num_fds()))
        time.sleep(0.02)
    return [min(values) for values in zip(*looks, strict=True)]


@pytest.mark.crowd
@pytest.mark.timeout(1200)
def test_soak(home):
    def lines(name):
        return (home / name).read_text().splitlines() if (home / name).exists() else []

    def run_until(calls):
        eventually(lambda: len(lines("calls")) >= calls or any(t.done() for t in tasks), 900)
        for task in tasks:
            assert not task.done(), task.result()

    kernel = jk_cli.get_or_create("soak")
    session = Session(kernel.connection_file)
    session.attach()
    session.run(SETUP)
    stop, killed = threading.Event(), {}
    with start_jk("serve", "--port", "0", "--json") as http, ThreadPoolExecutor(10) as pool:
        try:
            facts = json.loads(http.stdout.readline())
            tasks = [
                pool.submit(user_works, session, stop),
                pool.submit(anyio.run, mcp_clients, stop),
                pool.submit(command_line, stop, killed),
                *(pool.submit(http_client, facts, stop) for _ in range(2)),
                *(pool.submit(library_client, slot, stop, killed) for slot in range(4)),
            ]
            run_until(CALLS * 0.3)
            (mcp,) = filter(is_mcp_server, psutil.Process().children())
            watched = [psutil.Process(kernel.pid), psutil.Process(http.pid), mcp]
            early = list(map(footprint, watched))
            run_until(CALLS)
            late = list(map(footprint, watched))
            stop.set()
            for task in tasks:
                task.result()
        finally:
            stop.set()
            http.kill()
            session.detach()

    runs = [line.split() for line in lines("ran")]
    times_run = Counter(token for token, _ in runs)
    assert set(times_run.values()) == {1}
    assert set(lines("answered")) <= set(times_run)
    assert lines("never") and lines("undone") and set(lines("routes")) == {"fork", "copies"}
    assert not set(lines("never")) & set(times_run)
    for token, started in runs:
        assert float(started) < killed.get(token.split("-")[0], 1e18) + LATEST_START_SECONDS
    print(f"megabytes, threads and descriptors went from {early} to {late}")
    for before, after in zip(early, late, strict=True):
        megabytes, threads, descriptors = (b - a for a, b in zip(before, after, strict=True))
        assert (megabytes < 25, threads <= 3, descriptors <= 16) == (True, True, True)
