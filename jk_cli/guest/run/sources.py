"""The text that some code was compiled from. The file on disk may be older, or newer."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
import textwrap
import tokenize
import warnings
from collections import deque
from contextlib import ExitStack, suppress
from functools import lru_cache
from types import CodeType
from typing import Any, Callable

from ..bootstrap import FILENAME_PREFIX
from ..hooks import hook

KEPT_CHARS = 5_000_000
CHANGED = "# The file no longer holds the code that ran here."

# Each script or editor cell that has run, newest last, by its file's name.
_versions: deque[tuple[str, str]] = deque()
_QUIET: Any = ("ignore", None, Warning, re.compile(re.escape(FILENAME_PREFIX)), 0)


def _remember(filename: str, text: str) -> None:
    with suppress(ValueError):
        _versions.remove((filename, text))
    _versions.append((filename, text))
    while len(_versions) > 1 and sum(len(kept) for _, kept in _versions) > KEPT_CHARS:
        _versions.popleft()


def on_disk(filename: str) -> str | None:
    with suppress(OSError, SyntaxError, ValueError), tokenize.open(filename) as file:
        text = file.read(KEPT_CHARS)
        return text if len(text) < KEPT_CHARS else None
    return None


def watch_scripts(undo: ExitStack, shell: Any, note: Callable[[str, str], object]) -> None:
    """Calls `note` with the file's name and the text of whatever `%run` or Spyder starts."""

    def from_disk(run: Callable[..., Any], file: Any, *args: Any, **kwargs: Any) -> Any:
        filename = os.path.realpath(os.path.expanduser(file))
        text = on_disk(filename)
        if text is not None:
            _remember(filename, text)
            note(filename, text)
        return run(file, *args, **kwargs)

    def from_the_editor(transform: Callable[..., Any], text: str, *args: Any, **kw: Any) -> Any:
        # Unlike the method that runs the text, this one puts no frame in the debugger's stack.
        python, filename = transform(text, *args, **kw), shell.user_ns["__file__"]
        _remember(filename, python)
        note(filename, text)
        return python

    def from_a_magic(parse: Callable[..., Any], text: str, *args: Any, **kwargs: Any) -> Any:
        if sys._getframe(2).f_code.co_name == "time":  # It keeps no source of what it times.
            _remember("<timed exec>", text)
            _remember("<timed eval>", text)
        return parse(text, *args, **kwargs)

    hook(undo, shell.compile, "ast_parse", from_a_magic)
    hook(undo, shell, "safe_execfile", from_disk)
    magics = shell.magics_manager.registry.get("ExecutionMagics")
    if getattr(magics, "default_runner", None):  # `%matplotlib` has kept the method from before.
        hook(undo, magics, "default_runner", from_disk)
    runner = shell.magics_manager.registry.get("SpyderCodeRunner")
    if hasattr(runner, "_transform_cell"):
        hook(undo, runner, "_transform_cell", from_the_editor)


def _fingerprint(code: CodeType) -> tuple[CodeType, object]:
    """Before Python 3.11, equal code can be on other lines."""
    return code, None if hasattr(code, "co_positions") else code.co_lnotab


@lru_cache(maxsize=32)
def _functions_in(text: str) -> set[tuple[CodeType, object]]:
    # Not `catch_warnings`, which would race with the running cell's own use of it.
    filters: Any = warnings.filters
    filters.insert(0, _QUIET)
    try:
        found = [compile(text, f"{FILENAME_PREFIX}source", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return set()
    finally:
        with suppress(ValueError):
            filters.remove(_QUIET)
    for code in found:
        found += [constant for constant in code.co_consts if type(constant) is CodeType]
    return set(map(_fingerprint, found))


@lru_cache(maxsize=32)
def _lines_if_patched(code: CodeType, text: str) -> dict[int, int] | None:
    """IPython 9's autoreload compiles an edited function alone, so its lines have other numbers."""
    with suppress(SyntaxError, ValueError, RecursionError, AttributeError):
        names = getattr(code, "co_qualname", code.co_name).split(".")
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name in names:
                alone = ast.unparse(node)
                for form in (
                    alone,
                    "class __autoreload_class__:\n" + textwrap.indent(alone, "    "),
                ):
                    if _fingerprint(code) in _functions_in(form):
                        copy = ast.parse(form).body[0]
                        copy = copy.body[0] if isinstance(copy, ast.ClassDef) else copy
                        pairs: Any = list(zip(ast.walk(copy), ast.walk(node)))[::-1]
                        return {a.lineno: b.lineno for a, b in pairs if hasattr(a, "lineno")}
    return None


def _has(text: str, code: CodeType) -> bool:
    return _fingerprint(code) in _functions_in(text) or bool(_lines_if_patched(code, text))


def script_of(code: CodeType) -> str | None:
    """For the top level of a file that is running, or has just failed."""
    ran = (text for name, text in reversed(list(_versions)) if name == code.co_filename)
    text = next(ran, None)
    return on_disk(code.co_filename) if text is None else text


def text_of(code: CodeType, script: str | None = None) -> str | None:
    """None if it is no longer to be had. `script` is what `script_of` gave at the time."""
    filename = code.co_filename
    texts = [text for name, text in reversed(list(_versions)) if name == filename]
    cached = linecache.cache.get(filename, ())
    has_no_file = len(cached) > 1 and cached[1] is None
    is_a_cell = has_no_file or filename in getattr(linecache, "_ipython_cache", ())
    if not texts and (is_a_cell or filename[:1] == "<"):
        return "".join(linecache.getlines(filename))  # A cell's, which never changes.
    if code.co_name == "<module>":
        return script_of(code) if script is None else script
    candidates = filter(None, [*texts, on_disk(filename)])
    return next((text for text in candidates if _has(text, code)), None)


def line_of(code: CodeType, number: int, script: str | None = None) -> tuple[int, str]:
    """Its number in the file, and its text."""
    text = text_of(code, script)
    if text is None:
        return number, CHANGED
    is_a_modules = code.co_name != "<module>" and os.path.isfile(code.co_filename)
    if is_a_modules and _fingerprint(code) not in _functions_in(text):
        number = (_lines_if_patched(code, text) or {}).get(number, number)
    return number, "".join(text.split("\n")[number - 1 : number])
