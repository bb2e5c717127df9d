"""One-call functions over `Client`. Each takes the kernel first."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import update_wrapper
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from jk_cli import settings
from jk_cli.client.call import Cancelled as Cancelled
from jk_cli.client.client import Client as Client
from jk_cli.client.result import Record
from jk_cli.client.result import Result as Result
from jk_cli.errors import InvalidRequest
from jk_cli.kernels.choose import choose

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class HasClient(Protocol):
    """A `Kernel`, or a named kernel."""

    @property
    def client(self) -> Client: ...


KernelLike = str | os.PathLike[str] | Client | HasClient | None


def connect(
    target: KernelLike = None, *, name: str | None = None, server: str | None = None
) -> Client:
    """A client for many calls. `target` is anything that `-f` takes, or a kernel object."""
    if isinstance(target, (str, os.PathLike)) or target is None:
        return Client(
            choose(None if target is None else os.fspath(target), name=name, server=server)
        )
    return Client(_client_of(target).target)


def _client_of(target: object) -> Client:
    client = getattr(target, "client", target)
    if not isinstance(client, Client):
        raise InvalidRequest(f"Give a connection file or a kernel, not {type(target).__name__}.")
    return client


def _one_call(
    method: Callable[Concatenate[Client, Arguments], Answer],
) -> Callable[Concatenate[KernelLike, Arguments], Answer]:
    def function(
        target: KernelLike = None, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Answer:
        if not (target is None or isinstance(target, (str, os.PathLike))):
            return method(_client_of(target), *args, **kwargs)
        with connect(target) as client:
            return method(client, *args, **kwargs)

    update_wrapper(function, method)
    return function


execute = _one_call(Client.execute)
eval_expression = _one_call(Client.eval_expression)
try_code = _one_call(Client.try_code)
undo = _one_call(Client.undo)
wait = _one_call(Client.wait)
get_variable = _one_call(Client.get_variable)
list_variables = _one_call(Client.list_variables)
get_context = _one_call(Client.get_context)
describe = _one_call(Client.describe)
get_history = _one_call(Client.get_history)
profile = _one_call(Client.profile)
get_plots = _one_call(Client.get_plots)
get_editor = _one_call(Client.get_editor)
edit = _one_call(Client.edit)
export = _one_call(Client.export)
get_log = _one_call(Client.get_log)
kernel_status = _one_call(Client.status)
kernel_is_ready = _one_call(Client.is_ready)
interrupt_kernel = _one_call(Client.interrupt)


def share_session(
    target: KernelLike = None, *, access: str | None = None, label: str | None = None
) -> str:
    """Share a kernel as `jk share` does, and return the prompt. `access` is read, ask or full."""
    from jk_cli.kernels import grants, share

    if access not in (None, "read", "ask", "full"):
        raise InvalidRequest(f'access must be "read", "ask" or "full", not {access!r}.')
    with connect(target) as client:
        share.check_can_be_named(client.target)
        named, level, has_editor = grants.share(client, access, label)
    return share.prompt(named, level, has_editor=has_editor)


def stop_sharing(target: KernelLike = None) -> None:
    """Make jk refuse a kernel until it is shared again."""
    from jk_cli.kernels import grants

    with connect(target) as client:
        grants.stop(client)


def execute_with_retry(
    target: KernelLike,
    code: str,
    on_error_fn: Callable[[Result, int], str | None] | None = None,
    *,
    max_attempts: int | None = None,
    language: str = "python",
    timeout: float | None = None,
    max_output: int = 0,
) -> Result:
    """After each failure, `on_error_fn(result, attempt)` gives new code, or None for the same."""
    default = settings.count(settings.text("JK_MAX_RETRIES", "5"), "JK_MAX_RETRIES", minimum=1)
    limit = settings.count(default if max_attempts is None else max_attempts, "max_attempts", 1)
    attempts: list[Record] = []
    while True:
        result = execute(target, code, language=language, timeout=timeout, max_output=max_output)
        outcome = {key: getattr(result, key) for key in ("status", "ename", "evalue", "msg_id")}
        attempts.append(Record(attempt=len(attempts) + 1, code=code, **outcome))
        result.attempts = list(attempts)
        # Code that still runs must not run twice, and a dead kernel has lost what it relied on.
        final = (
            result.ok
            or result.status == "dead"
            or (result.timed_out and result.started is not False)
        )
        if final or len(attempts) == limit:
            return result
        replacement = on_error_fn(result, len(attempts)) if on_error_fn else None
        code = code if replacement is None else replacement
