"""The bodies of `jk serve`'s requests and responses."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from jk_cli.client.client import MAX_CODE_CHARS
from jk_cli.client.result import Result
from jk_cli.kernels.owned.named import NAME_PATTERN

Code = Annotated[str, Field(max_length=MAX_CODE_CHARS)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewKernel(Request):
    name: str | None = Field(None, pattern=f"^{NAME_PATTERN}$", description="Made up if left out.")
    kernel: str | None = Field(None, description="The kernelspec.")
    python: str | None = Field(None, description="Instead, an interpreter or an environment.")
    cwd: str | None = Field(None, description="The working folder.")


class Execution(Request):
    code: Code
    language: Literal["python", "bash"] = "python"
    timeout: float | None = Field(None, gt=0, description="Seconds; 60 by default.")
    max_output: int | None = Field(None, ge=0, description="10,000 by default; 0 for no cap.")


class Retries(Execution):
    max_attempts: int | None = Field(None, ge=1, le=100)
    replacement_codes: list[Code] = Field([], description="The code for attempts 2, 3 and so on.")


class Health(BaseModel):
    status: Literal["ok"]
    version: str


class KernelInfo(BaseModel):
    name: str
    spec: str
    pid: int | None
    created_at: str
    connection_file: str | None
    state: str = Field(description="idle, busy, debugging, starting, expired, dead, unreachable")
    alive: bool
    server: str | None = None
    python: str | None = None
    cwd: str | None = None
    created: bool = False
    note: str | None = None


class Destroyed(BaseModel):
    destroyed: list[str]


class Interruption(BaseModel):
    status: str
    ok: bool
    interrupted: bool
    msg_id: str | None
    reply: dict[str, Any] | None
    elapsed_seconds: float
    timed_out: bool
    error: str | None


_RESULT: dict[str, Any] = {
    **{
        name: (hint, ...)
        for name, hint in get_type_hints(Result, {"Any": Any, "Record": dict}).items()
    },
    "status": (Literal["ok", "error", "aborted", "dead", "timeout"], ...),
    "ok": (bool, ...),
    "timed_out": (bool, ...),
    "attempts": (list[dict[str, Any]], []),
}
Outcome = create_model("Outcome", **_RESULT)


class Failure(BaseModel):
    status: Literal["client_error"] = "client_error"
    ok: Literal[False] = False
    error: str
