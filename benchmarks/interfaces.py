"""Each command through the CLI, the Python API, MCP and HTTP, on a small and a large session."""

import json
import subprocess
from contextlib import contextmanager

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from timing import JK, command, heading, in_turns, row

import jk_cli

# The usual session has 30 variables, 50 cells and tables of 100,000 rows.
SCALES = {"usual": 1, "tenfold": 10}
SESSION = """
import numpy as np, pandas as pd, matplotlib.pyplot as plt
df = pd.DataFrame(np.random.rand({scale} * 100_000, 8)).assign(site="north")
small, x = df.head({scale} * 1000), 41
for n in range({scale} * 7):
    globals().update({{f"t{{n}}": df[[0, 1]], f"a{{n}}": np.ones(9999)}})
    globals().update({{f"d{{n}}": {{"n": [n]}}, f"s{{n}}": "text"}})
plt.plot(small[0]);
"""
CHANGE = "df[0] += 1"


def cases(run_id):
    """The command's words, its Python method, and its MCP arguments."""
    return [
        (["status"], lambda c: c.status(), {}),
        (["context"], lambda c: c.get_context(), {}),
        (["vars"], lambda c: c.list_variables(), {}),
        (["get", "x"], lambda c: c.get_variable("x"), {"variable": "x"}),
        (["describe", "df"], lambda c: c.describe("df"), {"variable": "df"}),
        (["history"], lambda c: c.get_history(), {}),
        (["history", "--cell", "50"], lambda c: c.get_history(cell=50), {"cell": "50"}),
        (["vars", "--memory"], lambda c: c.list_variables(memory=True), {"memory": True}),
        (["plots"], lambda c: c.get_plots(), {}),
        (["log"], lambda c: c.get_log(), {}),
        (["wait", run_id], lambda c: c.wait(run_id), {"id": run_id}),
        (["interrupt"], lambda c: c.interrupt(), {}),
        (
            ["export", "small", "t.csv", "--force"],
            lambda c: c.export("small", "t.csv", force=True),
            {"variable": "small", "file": "t.csv", "force": True},
        ),
        (["eval", "x+1"], lambda c: c.eval_expression("x+1"), {"expression": "x+1"}),
        (["try", "x+1"], lambda c: c.try_code("x+1"), {"code": "x+1"}),
        (["exec", "x+1"], lambda c: c.execute("x+1"), {"code": "x+1"}),
        (["exec", CHANGE], lambda c: c.execute(CHANGE), {"code": CHANGE}),
    ]


@contextmanager
def mcp_server():
    with start_blocking_portal() as portal:
        client = Client(StdioServerParameters(command=str(JK), args=["mcp"]))
        with portal.wrap_async_context_manager(client):

            def call(tool, arguments):
                assert not portal.call(client.call_tool, tool, arguments).is_error

            yield call


@contextmanager
def http_server():
    with subprocess.Popen([JK, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        facts = json.loads(server.stdout.readline())
        headers = {"Authorization": f"Bearer {facts['token']}"}
        try:
            yield httpx.Client(base_url=facts["url"], headers=headers, trust_env=False)
        finally:
            server.kill()


def measure(name, scale, call_tool, http):
    client = jk_cli.get_or_create(name).client
    assert client.execute(SESSION.format(scale=scale)).ok
    for number in range(scale * 50):
        client.execute(f"x + {number}")
    routes = {
        "status": lambda: http.get(f"/kernels/{name}"),
        "interrupt": lambda: http.post(f"/kernels/{name}/interrupt"),
        "exec": lambda: http.post(f"/kernels/{name}/execute", json={"code": "x+1"}),
    }
    timings = {}

    def time_one(label, words, method, arguments):
        actions = [
            command(JK, *words, "--name", name),
            lambda: method(client),
            lambda: call_tool(words[0], {**arguments, "name": name}),
        ]
        if words[0] in routes and CHANGE not in words:
            actions.append(lambda: routes[words[0]]().raise_for_status())
        timings[label] = [*in_turns(actions, 15), None][:4]

    every = cases(client.execute("1", detach=True).msg_id)
    for words, *calls in every:
        shown = [word for word in words[1:] if word in ("--cell", "--memory", CHANGE)]
        time_one(f"`{' '.join([words[0], *shown])}`", words, *calls)
    client.execute("%load_ext autoreload\n%autoreload 2")
    for words, *calls in (case for case in every if "x+1" in case[0]):
        time_one(f"`{words[0]}`, under `%autoreload`", words, *calls)
    return timings


if __name__ == "__main__":
    with mcp_server() as call_tool, http_server() as http:
        usual, tenfold = (measure(name, scale, call_tool, http) for name, scale in SCALES.items())
    heading("Usual / tenfold session (ms)", "CLI", "Python", "MCP", "HTTP")
    for name in usual:
        pairs = zip(usual[name], tenfold[name], strict=True)
        row(name, *("" if a is None else f"{a:.1f} / {b:.1f}" for a, b in pairs))
