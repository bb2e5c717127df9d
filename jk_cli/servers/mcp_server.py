"""`jk mcp`: the tools, served on standard input and output."""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
import jsonschema
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from PIL import Image

from jk_cli import __version__, settings
from jk_cli.client.call import Cancelled
from jk_cli.client.result import Result
from jk_cli.errors import InvalidRequest, KernelClientError
from jk_cli.guest.operations import OPERATIONS
from jk_cli.servers.clients import Clients
from jk_cli.servers.mcp_tools import INSTRUCTIONS, TOOLS

# Many clients abandon a call after 60 s, so work that `wait` can collect returns before that.
LONGEST_CALL_SECONDS = 50
PROGRESS_SECONDS = 2
CALLS_AT_ONCE = 200
IMAGES = 4
IMAGE_BYTES = 200_000
IMAGE_PIXELS = 1400

_VALIDATORS = {
    name: jsonschema.Draft202012Validator({**tool.schema(), "additionalProperties": False})
    for name, tool in TOOLS.items()
}


def _image_block(path: str) -> types.ImageContent | None:
    data, kind = Path(path).read_bytes(), "png"
    with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(data)) as image:
        side = IMAGE_PIXELS
        while len(data) > IMAGE_BYTES or max(image.size) > side or image.format != "PNG":
            smaller, picture = io.BytesIO(), image.convert("RGBA")
            picture.thumbnail((side, side))
            page = Image.new("RGB", picture.size, "white")
            page.paste(picture, mask=picture)
            page.save(smaller, "JPEG", quality=85)
            data, kind, side = smaller.getvalue(), "jpeg", side * 3 // 4
            if len(data) <= IMAGE_BYTES:
                break
        return types.ImageContent(data=base64.b64encode(data).decode(), mime_type=f"image/{kind}")
    return None  # SVG and PDF: the text has the file's path.


def _answer(text: str, ok: bool, images: list[str] | None = None) -> types.CallToolResult:
    blocks = filter(None, map(_image_block, (images or [])[-IMAGES:]))
    text = text.rstrip("\n").encode(errors="backslashreplace").decode() or "Done, with no output."
    return types.CallToolResult(content=[types.TextContent(text=text), *blocks], is_error=not ok)


def _call(
    clients: Clients,
    name: str,
    arguments: dict[str, Any],
    printed: list[str],
    cancelled: Callable[[], bool],
) -> types.CallToolResult:
    if name not in TOOLS:
        raise InvalidRequest(f"There is no tool {name!r}. Choose from: {', '.join(TOOLS)}.")
    # Models often fill in what they mean to leave out.
    tool = TOOLS[name]
    arguments = {
        k: v for k, v in arguments.items() if v not in (None, "") or k in tool.required.split()
    }
    for problem in _VALIDATORS[name].iter_errors(arguments):
        raise InvalidRequest(
            f"{'.'.join(map(str, problem.path)) or name}: {problem.message[:300]}."
        )
    if tool.on_kernel:
        chosen = {key: arguments.pop(key, None) for key in ("connection_file", "name", "server")}
        timeout = settings.timeout(arguments.pop("timeout", None))
        if not (name in OPERATIONS and OPERATIONS[name].ends_with_caller):
            timeout = min(timeout, LONGEST_CALL_SECONDS)
        outcome = tool.call(
            clients.get(**chosen, create=tool.creates_kernel),
            **arguments,
            timeout=timeout,
            max_output=settings.output_cap(),
            on_output=lambda _, text: printed.append(text),
            cancelled=cancelled,
        )
    else:
        outcome = tool.call(**arguments)
    if not isinstance(outcome, Result):
        return _answer(*outcome)
    if outcome.can_be_awaited:
        printed.append(f'To collect it, call the wait tool with id "{outcome.msg_id}".')
    return _answer("".join(printed), outcome.ok or outcome.can_be_awaited, outcome.images)


def build() -> Server[Any]:
    clients, threads = Clients(), anyio.CapacityLimiter(CALLS_AT_ONCE)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=tool.schema(),
                    annotations=types.ToolAnnotations(read_only_hint=True)
                    if tool.read_only
                    else types.ToolAnnotations(destructive_hint=tool.destructive),
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        abandoned = threading.Event()
        printed: list[str] = []

        def call() -> types.CallToolResult:
            try:
                return _call(
                    clients, params.name, params.arguments or {}, printed, abandoned.is_set
                )
            except (KernelClientError, Cancelled) as error:
                return _answer(str(error), ok=False)

        async def report_progress() -> None:
            for seconds in count(PROGRESS_SECONDS, PROGRESS_SECONDS):
                await anyio.sleep(PROGRESS_SECONDS)
                latest = "".join(printed[-1:]).rstrip().rpartition("\n")[2][:200]
                await context.session.report_progress(
                    seconds, None, ascii(latest)[1:-1] or "running"
                )

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(report_progress)
            try:
                answer = await anyio.to_thread.run_sync(
                    call, abandon_on_cancel=True, limiter=threads
                )
            finally:
                abandoned.set()
                tasks.cancel_scope.cancel()
        return answer

    return Server(
        "jk",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve() -> None:
    async def run() -> None:
        server = build()
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)
