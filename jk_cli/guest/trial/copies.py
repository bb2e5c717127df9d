"""The trial in a new interpreter: what is sent there, and the spare that waits for the next."""

from __future__ import annotations

import builtins
import importlib
import io
import linecache
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import IO, Any, Callable, Iterator

from ..inspect.figures import open_figures
from ..inspect.static import is_a, namespace_of
from ..reach import Reach, is_own_class, is_own_function
from ..run.own_modules import edited_modules, is_own_module, names_in, own_modules, source_to_patch
from ..run.processes import kill_tree, spawn
from ..run.runs import Run
from ..run.tracebacks import cell_numbers
from ..session import working_folder
from ..snapshot.budget import free_memory
from . import child, fidelity, obstacles, plots, spyder
from .arrays import Unfaithful
from .definitions import can_be_imported
from .interpreter import SHELLS_OWN, Job, Surroundings
from .parcel import NotCopied, Parcel
from .settings import SETTINGS

PACKAGE = __name__.partition(".")[0]
SPARE_SECONDS = 300
SHARE_OF_FREE_MEMORY = 0.8
_REACHES_ALL = (
    ". With `%runfile`, `%runcell`, `globals()` or the like, the code can reach every variable. "
    "A script that is given with --file reaches only those that it names"
)
_MAY_DRAW = re.compile("plot|hist|show|draw|scatter|fig")
# Such as `__warningregistry__`. They come along only if the code names them.
_PYTHONS_OWN = re.compile(r"__\w+__")
_SCALARS = (bool, int, float, str, type(None))

# The first entry of `sys.path` is the user's folder, where any file could pass for `pickle`.
# It reads no further than the guest's source, which comes after ten digits that give its size.
_PROGRAM = """\
import sys
sys.path[:] = filter(None, sys.path)
import pickle
def read(size, data=b""):
    while len(data) < size:
        data += sys.stdin.buffer.raw.read(size - len(data)) or sys.exit()
    return data
package, sources = pickle.loads(read(int(read(10))))
scope = {}
exec(sources["bootstrap"], scope)
scope["load"](package, sources, "trial.interpreter").main()
"""


class Interpreter:
    """A new Python, which imports some libraries and then waits for its job."""

    def __init__(self, surroundings: Surroundings, libraries: list[str]) -> None:
        self.surroundings = surroundings
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        self._process = spawn(
            [sys.executable, *flags, "-c", _PROGRAM, str(os.getpid())], subprocess.PIPE
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self.stdin = self._process.stdin
        self.stdout, self.stderr = self._process.stdout, self._process.stderr
        sources = importlib.import_module(PACKAGE).SOURCES
        guest = pickle.dumps((PACKAGE, sources))
        briefing = pickle.dumps((surroundings, _origins(), libraries))
        self._feeder: threading.Thread | None = None
        self.feed(lambda pipe: pipe.write(b"%10d" % len(guest) + guest + briefing))

    def feed(self, write: Callable[[IO[bytes]], object]) -> None:
        """From a thread, since it may not be reading yet."""

        def carry(earlier: threading.Thread | None) -> None:
            if earlier:
                earlier.join()
            with suppress(OSError, ValueError):  # It has ended, and the supervisor will say so.
                write(self.stdin)
                self.stdin.flush()

        self._feeder = threading.Thread(target=carry, args=[self._feeder], name="jk", daemon=True)
        self._feeder.start()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def is_stuck(self) -> bool:
        return False

    def end(self) -> int:
        kill_tree(self._process.pid)
        self._process.kill()
        exit_code = self._process.wait()
        if self._feeder:
            self._feeder.join(1)
        return exit_code

    def discard(self) -> None:
        self.end()
        for pipe in (self.stdin, self.stdout, self.stderr):
            with suppress(OSError):
                pipe.close()


class Spare:
    """An interpreter that has imported what earlier trials needed. It holds none of their data."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Interpreter, threading.Event]] = []
        self._libraries: dict[str, None] = {}

    def take(self) -> Interpreter:
        surroundings, spare = _surroundings(), self._claim()
        if spare and spare.is_alive() and spare.surroundings == surroundings:
            return spare
        if spare:
            spare.discard()
        return Interpreter(surroundings, [])

    def prepare(self, imported: list[str]) -> None:
        self._libraries = {**dict.fromkeys(imported), **self._libraries}
        libraries = [name for name in self._libraries if _is_library(name)]
        with suppress(OSError):  # The next trial will meet the same error, and report it.
            claimed = threading.Event()
            self._waiting.append((Interpreter(_surroundings(), libraries), claimed))
            threading.Thread(target=self._expire, args=[claimed], name="jk", daemon=True).start()

    def _claim(self) -> Interpreter | None:
        try:
            spare, claimed = self._waiting.pop()  # One step, so only one thread gets it.
        except IndexError:
            return None
        claimed.set()
        return spare

    def _expire(self, claimed: threading.Event) -> None:
        spare = None if claimed.wait(SPARE_SECONDS) else self._claim()
        if spare:
            spare.discard()


spare = Spare()


def _surroundings() -> Surroundings:
    environment = {**os.environ, "MPLBACKEND": plots.backend_for_trials()}
    return Surroundings(working_folder(), environment, list(map(str, sys.path)))


def _is_library(name: str) -> bool:
    module = sys.modules.get(name)
    is_ours = name.startswith(("__main__", "__mp_main__", PACKAGE))
    return module is not None and not is_ours and not is_own_module(module)


def _origins() -> dict[str, str]:
    """The folder from which the session has each top-level library."""
    origins = {}
    for name, module in sys.modules.copy().items():
        names = names_in(module) if "." not in name else {}
        if isinstance(names.get("__file__"), str) and _is_library(name):
            folder = os.path.dirname(names["__file__"])
            origins[name] = os.path.dirname(folder) if "__path__" in names else folder
    return origins


def start(shell: Any, run: Run, code: str, reach: Reach, reloads: bool) -> Interpreter:
    room = free_memory() * SHARE_OF_FREE_MEMORY

    def check(size: int) -> None:
        if size > room:
            raise Unfaithful(f"copies need {size / 1e9:.1f} GB, and {room / 1e9:.1f} GB can be had")
        if time.monotonic() > run.deadline:
            raise Unfaithful("copying it takes longer than the timeout")

    figures = open_figures()
    draws = reach.packages() & {"matplotlib", "seaborn"} or any(map(_MAY_DRAW.search, reach.words))
    if reach.everything:  # `globals()` also has `Out`, `_` and the like.
        reach.include_variables(shell.user_ns.keys() - SHELLS_OWN)
    if draws:
        reach.include("the open figures", figures)
    reach.include_definitions()
    parcel = Parcel(shell, reach, check)
    try:
        with run.interruptible():
            # These come first: copying gives objects a `__dict__` that the search has not seen.
            fidelity.check_numbers(shell, reach)
            job = _job(shell, code, reach, bool(figures and not draws), reloads)
            for name, value in _contents(shell, reach):
                parcel.add(name, (name, *value))
            parcel.add("the open figures", figures if draws else {})
            parcel.seal()
    except NotCopied as error:
        reason = f"Here `try` works on copies, and cannot copy {error}"
        raise obstacles.refusal(reason + _REACHES_ALL * reach.everything) from None

    def send(pipe: IO[bytes]) -> None:
        pickle.dump(job, pipe)
        parcel.send(pipe)

    interpreter = spare.take()
    interpreter.feed(send)
    return interpreter


def _contents(shell: Any, reach: Reach) -> Iterator[tuple[str, tuple[Any, str, list[Any]]]]:
    """Each is an owner and one of its attributes, with its value. Without one, it must exist."""
    hidden = shell.user_ns_hidden

    def place(name: str) -> tuple[bool, bool, str]:
        """Definitions go late, or one would be blamed for a variable that it uses."""
        value = shell.user_ns[name]
        is_own = is_a(value, (type, FunctionType)) or is_own_class(type(value))
        return name in hidden, is_own, name

    for name in sorted(reach.names - SHELLS_OWN, key=place):
        yield name, (shell.user_module, name, [shell.user_ns[name]])
        for attribute in fidelity.own_attributes(shell.user_ns[name], reach.words):
            yield f"{name}.{attribute}", (shell.user_ns[name], attribute, [])
    for label, value in reach.borrowed.items():
        yield label, (shell.user_module, label, [value])
    for module, used in reach.modules.items():
        names, is_own = names_in(module), is_own_module(module)
        title = names.get("__name__")
        yield str(title), (module, "__name__", [])
        for name in used & names.keys() if is_own or module is not sys else ():
            value = names[name]
            is_set = type(value) in _SCALARS and name[0] != "_" and name != "TYPE_CHECKING"
            comes_along = is_own or is_set or is_own_function(value)
            if name[:2] != "__" or name == "__getattr__":
                yield f"{title}.{name}", (module, name, [value] if comes_along else [])
    for name in (reach.words & vars(builtins).keys()) - shell.user_ns.keys() - {"_"}:
        value = vars(builtins)[name]
        is_plain = type(value) in _SCALARS or is_own_function(value)
        yield name, (builtins, name, [value] if is_plain else [])
    for kind, classes in reach.groups():
        for cls in classes if issubclass(kind, type) else ():
            if is_own_class(cls) or not can_be_imported(cls):
                continue
            for name, value in namespace_of(cls).items():
                if is_own_function(value) or (name in reach.words and name[0] != "_"):
                    yield f"{cls.__name__}.{name}", (cls, name, [value][: is_own_function(value)])


def _outline(module: ModuleType) -> tuple[list[str], dict[str, Any]]:
    """Its names, and the plain facts about it."""
    names = names_in(module)
    facts = {k: v for k, v in names.items() if k[:2] == "__" and type(v) in _SCALARS}
    facts.update({k: list(names[k]) for k in ("__path__", "__all__") if k in names})
    return [name for name in names if name[:2] != "__"], facts


def _settings(shell: Any, reach: Reach) -> dict[str, bytes | str]:
    """Each is packed by itself, to be unpacked only if its library is needed. Or else why not."""
    packed: dict[str, bytes | str] = {}
    for name, (read, _) in SETTINGS.items():
        if name in sys.modules:
            parcel, file = Parcel(shell, reach, lambda size: None), io.BytesIO()
            try:
                parcel.add(name, read(sys.modules[name]))
                parcel.seal()
                parcel.send(file)
                packed[name] = file.getvalue()
            except Exception as error:
                packed[name] = str(error)
    return packed


def _job(shell: Any, code: str, reach: Reach, leaves_figures: bool, reloads: bool) -> Job:
    history = shell.history_manager
    known = {name for kind in shell.magics_manager.magics.values() for name in kind}
    return Job(
        code=code,
        in_a_loop=child.runs_in_a_loop(),
        origins=_origins(),
        variables=[
            n
            for n in shell.user_ns
            if type(n) is str and n not in SHELLS_OWN and not _PYTHONS_OWN.fullmatch(n)
        ],
        reached=reach.names - SHELLS_OWN,
        hidden=[n for n, v in shell.user_ns_hidden.items() if shell.user_ns.get(n) is v],
        own_modules={name: _outline(module) for name, module in own_modules(shell).items()},
        edited_modules={n: source_to_patch(shell, n) for n in edited_modules(shell) if reloads},
        settings=_settings(shell, reach),
        future_flags=shell.compile.flags,
        precision=shell.display_formatter.formatters["text/plain"].float_precision,
        magics=reach.magics & known,
        has_spyders_magics=spyder.RUNNER in sys.modules,
        inputs=(history.input_hist_raw, history.input_hist_parsed) if reach.everything else None,
        cell_numbers=dict(cell_numbers(shell)),
        cell_sources={
            name: (entry[0], None, *entry[2:])
            for name, entry in linecache.cache.copy().items()
            if len(entry) > 1 and not (entry[1] and os.path.exists(name))
        },
        leaves_figures=leaves_figures,
        doubts=fidelity.doubts(shell, reach, code),
        links=fidelity.links(shell, reach),
        borrowed=list(reach.borrowed),
    )
