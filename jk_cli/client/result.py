"""What a request came to. These are plain classes, since `dataclasses` is slow to import."""

from __future__ import annotations

from typing import Any

from jk_cli.guest.json_form import NoJsonForm, to_json

EXIT_CODES = {"ok": 0, "running": 0, "sent": 0, "client_error": 2, "timeout": 124}


class Record(dict[str, Any]):
    """A dict whose entries are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def to_dict(self) -> dict[str, Any]:
        return dict(self)


class Result:
    """The outcome of running or reading something. The manual describes each field."""

    status: str = "ok"
    execution_count: int | None = None
    stdout: str = ""
    stderr: str = ""
    outputs: list[Record]
    result_text: str | None = None
    result_python: Any = None
    ename: str | None = None
    evalue: str | None = None
    traceback: list[str]
    elapsed_seconds: float = 0.0
    msg_id: str = ""
    # None: it is not known whether it started.
    started: bool | None = False
    result_type: str | None = None
    truncated: bool = False
    full_output: str | None = None
    images: list[str]
    changes: list[dict[str, Any]]
    unchecked: list[str]
    undoable: bool = False
    isolation: str | None = None
    warnings: list[str]
    attempts: list[Record]

    def __init__(self) -> None:
        for name in Result.__annotations__:
            setattr(self, name, getattr(Result, name, []))
        # Whether the run may be going on, and `wait` can collect it. It is not in the document.
        self.can_be_awaited = False

    @property
    def ok(self) -> bool:
        return self.status in ("ok", "running")

    @property
    def timed_out(self) -> bool:
        return self.status == "timeout"

    @property
    def return_value(self) -> str | None:
        """The text of the last expression."""
        return self.result_text

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        fields = {"status": self.status, "ok": self.ok, **vars(self), "timed_out": self.timed_out}
        del fields["can_be_awaited"]
        if not self.attempts:
            del fields["attempts"]
        try:
            value = to_json(self.result_python)
        except NoJsonForm as error:
            value = None
            fields["warnings"] = [*self.warnings, f"result_python is null because {error}."]
        return {**to_json({**fields, "result_python": None}), "result_python": value}

    def __repr__(self) -> str:
        detail = f"{self.ename}: {self.evalue}" if self.ename else self.result_text
        return f"<Result {self.status}{'' if detail is None else f': {detail[:80]}'}>"
