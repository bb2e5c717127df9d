"""The user's last error, read without running the code of what it holds."""

from __future__ import annotations

import sys
import traceback
import types
from typing import Any, NamedTuple

from ..protocol import Facts
from ..run.tracebacks import format_error, is_installed, is_machinery, users_frames
from ..session import Session
from . import trust
from .kinds import type_name
from .masking import mask_text
from .previews import preview, shorten
from .static import attributes, class_attribute, is_a, name_of, package_of

_MESSAGE_CHARS = 2000


def _stored(error: BaseException, name: str) -> Any:
    return vars(BaseException)[name].__get__(error)


def _holds_plain_values(error: BaseException) -> bool:
    return trust.first_foreign(_stored(error, "args")) is None


def message_of(error: BaseException) -> str:
    method, arguments = class_attribute(type(error), "__str__"), _stored(error, "args")
    is_built_in = (
        type(method) is types.WrapperDescriptorType
        and package_of(method.__objclass__) == "builtins"
    )
    if is_built_in and _holds_plain_values(error):
        return str(error)
    texts = [part if type(part) is str else preview(part, 200) for part in arguments]
    stored = [f"{k}={preview(v, 80)}" for k, v in attributes(error).items() if k[:1] != "_"]
    return ", ".join(texts or stored)


def _chain(error: BaseException) -> list[tuple[BaseException, str]]:
    """The error after those that led to it, each with the words that follow it."""
    chain = [(error, "")]
    while len(chain) < 20:
        cause, context = _stored(error, "__cause__"), _stored(error, "__context__")
        if cause is None and (context is None or _stored(error, "__suppress_context__")):
            break
        error = context if cause is None else cause
        link = "While handling that" if cause is None else "As a direct result"
        chain.insert(0, (error, f"\n{link}, another exception occurred:\n\n"))
    return chain


def traceback_of(shell: Any, error: BaseException) -> str:
    chain = _chain(error)
    # The caller has asked for this error, so where that is safe its class can word it.
    if not trust.is_beside_a_cell() and all(_holds_plain_values(part) for part, _ in chain):
        return "\n".join(format_error(shell, error))
    lines = []
    for part, link in chain:
        frames = users_frames(shell, traceback.extract_tb(_stored(part, "__traceback__")))
        lines += ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
        lines += [f"{type_name(type(part))}: {message_of(part)}\n", link]
    return "".join(lines)


class LastError(NamedTuple):
    error: BaseException
    # The innermost frame of the user's own code.
    frame: types.FrameType | None
    summary: Facts


def find_last(session: Session) -> LastError | None:
    error = vars(sys).get("last_value")
    if error is None or not is_a(error, BaseException):
        return None
    steps = list(traceback.walk_tb(getattr(sys, "last_traceback", None)))
    steps = [step for step in steps if not is_machinery(step[0].f_code.co_filename)]
    own = [step for step in steps if not is_installed(step[0].f_code.co_filename)]
    frame, line = (own or steps)[-1] if steps else (None, None)
    summary = {
        "ename": name_of(type(error)),
        "evalue": shorten(mask_text(message_of(error)[: _MESSAGE_CHARS + 1000]), _MESSAGE_CHARS),
        "frame": frame and session.describe_frame(frame, line),
    }
    return LastError(error, frame, summary)
