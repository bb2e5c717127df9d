"""`%runfile` and `%runcell` ask Spyder's window for their text. Only the kernel can reach it."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Callable, Container

from . import link

RUNNER = "spyder_kernels.customize.code_runner"
_QUESTIONS = ("get_file_code", "run_cell", "current_filename")
_PATIENCE_SECONDS = 3


def answer(name: str, args: list[Any]) -> tuple[Any, str | None]:
    """In the kernel: the window's answer, or why there is none."""
    # By default the window would first save the user's open files.
    options = {"save_all": False} if name == "get_file_code" else {}
    try:
        window = sys.modules[RUNNER].frontend_request(blocking=True, timeout=_PATIENCE_SECONDS)
        return getattr(window, name)(*args, **options), None
    except Exception as error:
        return None, str(error)


class _Window:
    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def ask(*args: object, **options: object) -> Any:
            value, failure = link.ask([name, args]) if name in _QUESTIONS else (None, None)
            if failure is not None:
                raise sys.modules[RUNNER].CommError(failure)
            return value

        return ask


def ask_through_the_kernel() -> None:
    if RUNNER in sys.modules:
        vars(sys.modules[RUNNER])["frontend_request"] = _Window


def add_magics(shell: Any, own_modules: Container[str]) -> None:
    """In a new interpreter, with what they expect of Spyder's own shell."""
    shell.special = shell.pdb_session = None
    shell.add_namespace_manager = shell.remove_namespace_manager = lambda manager: None
    shell.get_spyder_theme = lambda: "dark"
    shell.register_magics(importlib.import_module(RUNNER).SpyderCodeRunner)
    # Its reloader spares the modules that were there before it.
    reloader = shell.magics_manager.registry["SpyderCodeRunner"].umr
    reloader.previous_modules = [name for name in sys.modules if name not in own_modules]
