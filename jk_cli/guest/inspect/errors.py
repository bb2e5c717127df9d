"""The user's errors, read without running the code of what they hold."""

from __future__ import annotations

import os
import sys
import time
import traceback
import types
from typing import TYPE_CHECKING, Any, NamedTuple

from ..console import stacks
from ..protocol import Facts
from ..run.tracebacks import Place, format_error, is_the_parsers, label, place_at, places_in
from . import trust
from .kinds import type_name
from .masking import mask_text
from .previews import preview, shorten
from .static import attributes, class_attribute, instance_dict, is_a, name_of, package_of

if TYPE_CHECKING:
    from ..session import Session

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
    # Such as that of `CalledProcessError`.
    home = method.__code__.co_filename if type(method) is types.FunctionType else ""
    is_standard = home.startswith(os.path.dirname(os.__file__)) and "-packages" not in home
    is_built_in |= is_standard and trust.first_foreign(attributes(error)) is None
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
    last = chain[-1][0]
    members = attributes(last).get("exceptions") if "Group" in name_of(type(last)) else None
    members = [m for m in members if is_a(m, BaseException)] if type(members) is tuple else []
    return [
        (member, "\nThat is a member of the group below.\n\n") for member in members[:5]
    ] + chain


class Failure:
    """All that a traceback says. It keeps neither the error nor its frames alive."""

    def __init__(self, error: BaseException, filename: str | None = None) -> None:
        """`filename` is that of the text which was about to run."""
        self.name, self.identity = name_of(type(error)), id(error)
        self.places = places_in(_stored(error, "__traceback__"))
        self.message = message_of(error)[: _MESSAGE_CHARS + 1000]
        # For a syntax error: the file, the line's number and its text.
        self.bad_text: tuple[str, int, str] | None = None
        found = attributes(error) if is_a(error, SyntaxError) else {}
        if type(found.get("lineno")) is int and type(found.get("msg")) is str:
            named = str(found.get("filename"))
            named = filename if filename and named in ("<unknown>", "None") else named
            self.bad_text = named, found["lineno"], str(found.get("text") or "").strip()[:1000]
            self.message = found["msg"]
        self._parts: list[tuple[list[Place], str]] = []
        for part, link in _chain(error):
            places = self.places if part is error else places_in(_stored(part, "__traceback__"))
            if is_the_parsers(part, places):
                places.clear()
            message = self.message if part is error else message_of(part)[:_MESSAGE_CHARS]
            notes = (instance_dict(part) or {}).get("__notes__")
            notes = (
                [n[:_MESSAGE_CHARS] for n in notes if type(n) is str] if type(notes) is list else []
            )
            ending = "\n".join([f"{type_name(type(part))}: {message}", *notes, link])
            self._parts.append((places, ending))

    def text(self, shell: Any) -> str:
        lines = []
        for places, ending in self._parts:
            frames = [place.summary(shell) for place in places]
            if self.bad_text and places is self.places:
                file, number, code = self.bad_text
                frames.append(
                    traceback.FrameSummary(label(shell, file), number, "<module>", line=code)
                )
            lines += [
                "Traceback (most recent call last):\n",
                *traceback.format_list(frames),
                ending,
            ]
        return "".join(lines)


def innermost_own(steps: list[stacks.Step]) -> stacks.Step:
    return ([step for step in steps if step.is_users] or steps)[-1]


def steps_of_causes(error: BaseException) -> list[stacks.Step]:
    """The frames of the errors that led to this one, as by `raise ... from`."""
    tracebacks = [_stored(part, "__traceback__") for part, _ in _chain(error)[:-1]]
    return [step for steps in tracebacks for step in stacks.failed_steps(traceback.walk_tb(steps))]


class LastError(NamedTuple):
    error: BaseException
    failure: Failure
    steps: list[stacks.Step]
    summary: Facts


def find_last(session: Session) -> LastError | None:
    error, shell = vars(sys).get("last_value"), session.shell
    if error is None or not is_a(error, BaseException):
        return None
    cell = session.cells.failed_with(error)
    failure = cell.failure if cell and cell.failure else Failure(error)
    steps = stacks.failed_steps(traceback.walk_tb(vars(sys).get("last_traceback")))
    if [step.place[:2] for step in steps] == [place[:2] for place in failure.places]:
        steps = [stacks.Step(step.frame, place) for step, place in zip(steps, failure.places)]
    steps = steps if failure.places else []
    frame = stacks.describe_place(shell, innermost_own(steps).place) if steps else None
    if failure.bad_text and not steps:
        file, line, code = failure.bad_text
        code = shorten(mask_text(code), 200)
        frame = {"file": label(shell, file), "line": line, "function": "<module>", "code": code}
    summary = {
        "ename": failure.name,
        "evalue": shorten(mask_text(failure.message), _MESSAGE_CHARS),
        "frame": frame,
        "cell": cell and cell.number,
        "seconds_ago": cell and round(time.time() - cell.started - cell.seconds, 1),
    }
    return LastError(error, failure, steps, summary)


def traceback_of(shell: Any, last: LastError) -> str:
    # The caller has asked for this error, so where that is safe its class can word it.
    is_safe = all(_holds_plain_values(part) for part, _ in _chain(last.error))
    pinned = [place for place in last.failure.places if place.script is not None]
    is_current = all(place.script == place_at(*place[:2]).script for place in pinned)
    if is_safe and is_current and not (trust.is_beside_a_cell() or last.failure.bad_text):
        return "\n".join(format_error(shell, last.error))
    return last.failure.text(shell)
