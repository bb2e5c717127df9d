"""The `JK_*` environment variables, read at each use."""

from __future__ import annotations

import os
import sys
import time

from jk_cli.errors import InvalidRequest

_FOR_EVER = 1e9


def text(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def count(value: object, name: str, minimum: int = 0) -> int:
    try:
        number = int(str(value))
    except ValueError:
        number = minimum - 1
    if number < minimum:
        raise InvalidRequest(f"{name} must be a whole number, {minimum} or more, not {value!r}.")
    return number


def seconds(value: object, name: str, allow_zero: bool = False) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = -1
    if not (number > 0 or (allow_zero and number == 0)):
        raise InvalidRequest(f"{name} must be a positive number of seconds, not {value!r}.")
    return min(number, _FOR_EVER)


def timeout(given: float | None) -> float:
    if given is not None:
        return seconds(given, "The timeout")
    return seconds(text("JK_EXECUTION_TIMEOUT", "60"), "JK_EXECUTION_TIMEOUT")


def output_cap() -> int:
    return count(text("JK_OUTPUT_CHAR_LIMIT", "10000"), "JK_OUTPUT_CHAR_LIMIT")


def runtime_dir() -> str:
    # Under the home folder, since an editor and an agent often have different XDG settings.
    return os.path.abspath(os.path.expanduser(text("JK_RUNTIME_DIR", os.path.join("~", ".jk"))))


def is_debugging() -> bool:
    return bool(text("JK_DEBUG"))


def debug(line: str) -> None:
    if is_debugging():
        print(f"jk debug {time.time() % 1000:07.3f} {line}", file=sys.stderr, flush=True)
