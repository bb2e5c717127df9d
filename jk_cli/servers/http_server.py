"""`jk serve`: the named kernels over HTTP."""

import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import anyio
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException

from jk_cli import __version__, api, errors, settings
from jk_cli.client.json_cap import dumps
from jk_cli.client.result import Result
from jk_cli.kernels.owned import named
from jk_cli.servers import http_models as models
from jk_cli.servers.clients import Clients
from jk_cli.servers.http_guard import Guard, failure

REQUESTS_AT_ONCE = 500

Name = Annotated[str, Path(pattern=f"^{named.NAME_PATTERN}$")]

_STATUS_OF = {errors.InvalidRequest: 400, errors.KernelNotFound: 404}
_FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": models.Failure, "description": description}
    for status, description in {
        400: "The request makes no sense",
        401: "The token is missing or wrong",
        403: "A foreign Host or Origin",
        404: "No such kernel",
        409: "The kernel is dead, unreachable or cannot start",
        413: "The body is too large",
        422: "The request does not fit the schema",
    }.items()
}


def _info(kernel: named.NamedKernel) -> models.KernelInfo:
    return models.KernelInfo(
        **named.list_named(kernel.name)[0], created=kernel.created, note=kernel.note
    )


def _options(body: models.Execution) -> dict[str, Any]:
    cap = settings.output_cap() if body.max_output is None else body.max_output
    return {"language": body.language, "timeout": body.timeout, "max_output": cap}


def _outcome(result: Result) -> Response:
    return Response(dumps(result.to_dict()), media_type="application/json")


def _kernel_routes(authorise: Callable[..., Any]) -> APIRouter:
    """The handlers block, so FastAPI gives each request a thread."""
    routes = APIRouter(dependencies=[Depends(authorise)], responses=_FAILURES)
    clients = Clients()

    @routes.post("/kernels")
    def create_kernel(body: models.NewKernel | None = None) -> models.KernelInfo:
        body = body or models.NewKernel.model_validate({})
        name = body.name or secrets.token_hex(4)
        return _info(
            named.get_or_create(name, kernel=body.kernel, python=body.python, cwd=body.cwd)
        )

    @routes.get("/kernels")
    def list_kernels() -> list[models.KernelInfo]:
        return [models.KernelInfo(**entry) for entry in named.list_named()]

    @routes.delete("/kernels")
    def destroy_all_kernels() -> models.Destroyed:
        return models.Destroyed(destroyed=named.wipe())

    @routes.get("/kernels/{name}")
    def get_kernel(name: Name) -> models.KernelInfo:
        return models.KernelInfo(**named.list_named(name)[0])

    @routes.delete("/kernels/{name}")
    def destroy_kernel(name: Name) -> models.Destroyed:
        if not named.destroy(name):
            raise errors.KernelNotFound(f"No kernel is named {name}. GET /kernels lists them.")
        return models.Destroyed(destroyed=[name])

    @routes.post("/kernels/{name}/restart")
    def restart_kernel(name: Name) -> models.KernelInfo:
        return _info(named.restart(name))

    @routes.post("/kernels/{name}/interrupt")
    def interrupt_kernel(name: Name) -> models.Interruption:
        return models.Interruption(**clients.get(name=name).interrupt())

    @routes.post("/kernels/{name}/execute", response_model=models.Outcome)
    def execute(name: Name, body: models.Execution) -> Response:
        return _outcome(clients.get(name=name).execute(body.code, **_options(body)))

    @routes.post("/kernels/{name}/execute/retry", response_model=models.Outcome)
    def execute_with_retry(name: Name, body: models.Retries) -> Response:
        replacements = iter(body.replacement_codes)
        return _outcome(
            api.execute_with_retry(
                clients.get(name=name),
                body.code,
                lambda result, attempt: next(replacements, None),
                max_attempts=body.max_attempts,
                **_options(body),
            )
        )

    @routes.post("/sessions/{name}")
    def get_or_create_kernel(name: Name) -> models.KernelInfo:
        return _info(named.get_or_create(name))

    @routes.post("/sessions/{name}/execute", response_model=models.Outcome)
    def get_or_create_and_execute(name: Name, body: models.Execution) -> Response:
        return _outcome(clients.get(name=name, create=True).execute(body.code, **_options(body)))

    return routes


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors()[:5])
        return failure(422, f"{'; '.join(problems)}. See /docs.")
    return failure(_STATUS_OF.get(type(error), 409), str(error))  # type: ignore[arg-type]


def build(token: str, host: str) -> FastAPI:
    bearer = HTTPBearer(auto_error=False)

    async def authorise(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)],
    ) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            message = "Send `Authorization: Bearer TOKEN`, with the token of this `jk serve`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = REQUESTS_AT_ONCE
        yield

    app = FastAPI(title="jk", version=__version__, lifespan=lifespan, redirect_slashes=False)
    app.add_middleware(Guard, host=host)
    for kind in (HTTPException, RequestValidationError, errors.KernelClientError):
        app.add_exception_handler(kind, _explain)

    @app.get("/health")
    async def health() -> models.Health:
        return models.Health(status="ok", version=__version__)

    app.include_router(_kernel_routes(authorise))
    return app


def serve(host: str, port: int, announce: Callable[[str, str | None], object]) -> None:
    """`announce` gets the URL, and the token if it was made up here."""
    given = settings.text("JK_HTTP_TOKEN")
    token = given or secrets.token_urlsafe(32)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise errors.InvalidRequest(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    # Connections inherit it. Without it, each response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    announce(f"http://{address}:{listener.getsockname()[1]}", None if given else token)
    config = uvicorn.Config(build(token, host), log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
