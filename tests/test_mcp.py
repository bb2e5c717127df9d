"""`jk mcp`, through the SDK's own client."""

import base64
import json
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from jk_cli.setup.agents import APPROVABLE
from support.sessions import Gate
from support.shell import JK, eventually, process_environment

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def server(*command):
    program, *arguments = command or (JK, "mcp")
    parameters = StdioServerParameters(command=program, args=arguments, env=process_environment())
    async with Client(parameters) as client:
        yield client


async def text(client, tool, is_error=False, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert answer.is_error == is_error, answer.content
    return answer.content[0].text


async def test_the_list_is_small_and_truthful():
    async with server() as client:
        tools = (await client.list_tools()).tools
    listed = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
    assert len(listed) < 12_000
    parameters = [each for tool in tools for each in tool.input_schema["properties"].values()]
    assert all(parameter["description"] for parameter in parameters)
    assert {t.name for t in tools if t.annotations.read_only_hint} == {*APPROVABLE, "wait", "list"}
    assert {t.name for t in tools if t.annotations.destructive_hint} >= {"exec", "eval", "try"}


async def test_the_shared_kernel_needs_no_argument(one_session, home):
    one_session.run("x = [41]")
    async with server() as client:
        assert "Ctrl+Alt+K" in await text(client, "context", is_error=True)
        one_session.jk("share", "--no-copy")
        for tool, arguments, expected in [
            ("kernels", {}, one_session.file.name),
            ("status", {}, "idle"),
            ("context", {"connection_file": ""}, "x: list, len 1 = [41]"),
            ("vars", {"include_private": True}, "x: list"),
            ("get", {"variable": "x[0]"}, "41"),
            ("describe", {"variable": "x"}, "len 1"),
            ("try", {"code": "x.clear()"}, "would change: x: 1 → 0 items"),
            ("eval", {"expression": "x[0] + 1"}, "42"),
            ("exec", {"code": "y = 1"}, "y created"),
            ("exec", {"code": "echo hi", "bash": True}, "hi"),
            ("history", {"n": 1}, "agent: y = 1"),
            ("export", {"variable": "x", "file": str(home / "x.json")}, "Wrote"),
            ("log", {}, "y = 1"),
            ("interrupt", {}, "idle"),
        ]:
            assert expected in await text(client, tool, **arguments)
        assert "ZeroDivisionError" in await text(client, "exec", is_error=True, code="1 / 0")
        assert "'code' is a required" in await text(client, "exec", is_error=True)
        assert "'cod' was unexpected" in await text(client, "vars", is_error=True, cod="x")
        assert "on disk" in await text(client, "editor", is_error=True)
        assert "on disk" in await text(client, "edit", is_error=True, file="a", old="b", new="")
        assert "no tool" in await text(client, "nope", is_error=True)
        assert len(await text(client, "exec", code="print('x' * 10 ** 6)")) <= 10_000
        one_session.restart()
        assert "has restarted" in await text(client, "exec", is_error=True, code="y = 2")
        one_session.jk("share", "--no-copy", "--access", "read")
        assert "reading only" in await text(client, "exec", is_error=True, code="y = 2")
        assert await text(client, "vars") == "No variables."


async def test_either_transport(session):
    options = dict(zip(session.arguments[::2], session.arguments[1::2], strict=True))
    chosen = {"connection_file": options["-f"], "server": options.get("--server")}
    async with server() as client:
        assert await text(client, "eval", expression="6 * 7", **chosen) == "42"


async def test_a_plot_comes_back_once_and_small(one_session):
    code = (
        "import matplotlib.pyplot as plt, numpy as np\n"
        "plt.figure(figsize=(25, 25)); plt.imshow(np.random.rand(900, 900));"
    )
    async with server() as client:
        answer = await client.call_tool(
            "exec", {"code": code, "connection_file": str(one_session.file)}
        )
    assert ([block.type for block in answer.content], answer.structured_content) == (
        ["text", "image"],
        None,
    )
    assert 10_000 < len(base64.b64decode(answer.content[1].data)) <= 200_000


async def test_long_work_reports_progress_and_returns_an_id(one_session):
    one_session.jk("share", "--no-copy")
    gate, progress = Gate(), []

    async def note(done, total, message):
        progress.append(message)

    impatient = "from jk_cli.servers import mcp_server as s; s.LONGEST_CALL_SECONDS = 5; s.serve()"
    async with server(sys.executable, "-c", impatient) as client:
        arguments = {"code": f"print('step 1')\n{gate.code}\n42", "timeout": 3600}
        answer = await client.call_tool("exec", arguments, progress_callback=note)
        assert (answer.is_error, "step 1" in progress) == (False, True)
        gate.open()
        run_id = answer.content[0].text.split('"')[-2]
        assert await text(client, "wait", id=run_id) == "step 1\n42"
        # A trial cannot be collected, so it has all the time that it is given.
        assert await text(client, "try", code="__import__('time').sleep(6) or 7") == "7"


async def test_calls_overlap_and_cancelling_stops_only_that_call(one_session):
    one_session.jk("share", "--no-copy")
    gate = Gate()

    def statuses():
        return [entry["status"] for entry in one_session.jk("log", "--json").json["result_python"]]

    async with server() as client, anyio.create_task_group() as running:
        running.start_soon(client.call_tool, "exec", {"code": gate.code})
        await anyio.to_thread.run_sync(gate.wait_until_entered)
        async with anyio.create_task_group() as queued:
            queued.start_soon(client.call_tool, "exec", {"code": "late = 1"})
            await anyio.to_thread.run_sync(eventually, lambda: len(statuses()) == 2)
            queued.cancel_scope.cancel()
        await anyio.to_thread.run_sync(eventually, lambda: statuses() == ["running"])
        assert "busy" in await text(client, "status")
        running.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(eventually, lambda: statuses() == ["error"])
    assert one_session.value("'late' in globals()") is False


async def test_named_kernels_share_none_of_the_servers_streams():
    async with server() as client:
        assert "Created" in await text(client, "create", name="a")
        code = "import os; os.system('echo stray; cat'); x = 41"
        assert "x created" in await text(client, "exec", name="a", code=code)
    async with server() as client:
        assert await text(client, "get", name="a", variable="x") == "41"
        assert "idle" in await text(client, "list")
        assert "Restarted" in await text(client, "restart", name="a")
        assert "Destroyed" in await text(client, "destroy", name="a")
        await text(client, "destroy", is_error=True, name="a")
