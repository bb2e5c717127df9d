"""The entry point: every failure becomes a message and an exit code."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from typing import NoReturn


def main(words: list[str]) -> int:
    from jk_cli import settings
    from jk_cli.cli import output, parser
    from jk_cli.errors import KernelClientError, without_secrets

    options = words[: words.index("--")] if "--" in words else words
    args = argparse.Namespace(json="--json" in options)
    try:
        args = parser.parse(words)
        module = f"jk_cli.cli.{parser.COMMANDS[args.command].handler}"
        __import__(module)
        gc.enable()
        return int(getattr(sys.modules[module], f"run_{args.command}")(args))
    except KernelClientError as error:
        message, code = str(error), 2
    except KeyboardInterrupt:
        message, code = "Cancelled.", 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        if settings.is_debugging():
            raise
        cause = without_secrets(f"{type(error).__name__}: {error}")
        message, code = f"Unexpected {cause}. Run it again with JK_DEBUG=1 for the details.", 2
    document = {"status": "client_error", "ok": False, "error": message}
    output.show(args, document, f"jk: {message}", "stderr")
    return code


def run() -> NoReturn:
    gc.disable()  # Importing makes many objects and no garbage.
    vars(argparse)["_"] = lambda text: text  # It would search the disk for translations.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(  # type: ignore[union-attr]
            encoding="utf-8", errors="backslashreplace", newline="\n"
        )
    code = main(sys.argv[1:])
    atexit._run_exitfuncs()
    os._exit(code)  # All output is flushed, and tearing the interpreter down takes 5 ms.
