"""The reads of what the cells did: `history`, `history --cell`, `history --error` and `plots`."""

from __future__ import annotations

import os
import time
import types
from typing import Any

from ..inspect import charts, errors, trust
from ..inspect.figures import open_figures, record_figure
from ..inspect.masking import MASK, is_secret_name, mask_text
from ..inspect.previews import shorten
from ..inspect.summaries import summarise, variables_of
from ..protocol import Facts
from ..run.recorder import Recorder, Refusal
from ..session import Session
from . import stacks
from .cells import KEPT_CELLS, KEPT_IMAGES, Cell
from .scopes import Scope

FRAME_VARIABLES = 40
CONTEXT_LINES, CONTEXT_CHARS = 6, 400
CHARTS_SHOWN = 5
_SHORTEST_SECRET = 6
_SOURCE_CHARS = 100_000


def _masked(text: str, width: int) -> str:
    return shorten(mask_text(text[: width + 600]), width)


def source_of(cell: Cell) -> str:
    return "\n".join([cell.code[:_SOURCE_CHARS], *(t[:_SOURCE_CHARS] for _, t in cell.scripts)])


def _script(filename: str, text: str) -> Facts:
    # Spyder puts empty lines before a cell, so that its lines keep their numbers.
    code = text.lstrip("\r\n")
    first = text[: len(text) - len(code)].count("\n") + 1
    last = first + code.rstrip().count("\n")
    return {"file": filename, "first_line": first, "last_line": last, "code": code.rstrip()}


def _facts(session: Session, cell: Cell, width: int) -> Facts:
    is_running = cell is session.cells.running
    scripts = [_script(*script) for script in list(cell.scripts)]
    return {
        "number": cell.number,
        "by": cell.by,
        "code": _masked(cell.code, width),
        "scripts": [{**script, "code": _masked(script["code"], width)} for script in scripts],
        "error": cell.error,
        "undone": cell.is_undone,
        "running": is_running,
        "time": cell.started or None,
        "seconds": round(time.time() - cell.started if is_running else cell.seconds, 3)
        if cell.started
        else None,
    }


def listing(session: Session, count: int, width: int) -> list[Facts]:
    entries = [_facts(session, cell, width) for cell in session.cells.numbered()[-count:]]
    for script in (script for entry in entries for script in entry["scripts"]):
        del script["code"]  # A script that is run ten times would fill the page.
    return entries


def history(session: Session, run: Recorder, count: int) -> None:
    run.emit("report", listing(session, count, _SOURCE_CHARS))


def _users_latest(session: Session) -> Cell | None:
    cells = [cell for cell in session.cells.all() if cell.by == "user"]
    running = session.cells.running
    return next((c for c in reversed(cells) if c.number is not None or c is running), None)


def _mask_output(session: Session, text: str) -> str:
    """A credential that is printed has no name beside it, so it is known by its value."""
    variables = {**os.environ, **variables_of(session.shell)}.items()
    texts = ((k, v) for k, v in variables if type(v) is str and k not in ("PWD", "OLDPWD"))
    secrets = [value for name, value in texts if is_secret_name(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK) if len(secret) >= _SHORTEST_SECRET else text
    return mask_text(text)


def _shown_by(cell: Cell) -> str:
    return "\n".join(filter(None, [cell.output.text(), cell.output.result]))


def latest_output(session: Session) -> Facts | None:
    """The end of what the running cell has shown, or else the user's last one."""
    cell = session.cells.running or _users_latest(session)
    text = _mask_output(session, _shown_by(cell)[-CONTEXT_CHARS - 6000 :]) if cell else ""
    if not (cell and text):
        return None
    end = "\n".join(text.split("\n")[-CONTEXT_LINES:])[-CONTEXT_CHARS:]
    return {"cell": cell.number, "text": end, "is_whole": end == text}


def _show_images(run: Recorder, images: list[tuple[Cell, dict[str, Any]]]) -> None:
    for cell, image in images:
        where = f"cell {cell.number}" if cell.number else f"the {cell.by}"
        files = "".join(f", {os.path.basename(name)}" for name, _ in cell.scripts[:1])
        data = {**image, "text/plain": f"drawn by {where}{files}"}
        run.emit("display_data", {"data": data, "metadata": {"cell": cell.number}})


def one_cell(session: Session, run: Recorder, number: int | None) -> None:
    found = [cell for cell in session.cells.numbered() if cell.number == number]
    cell = _users_latest(session) if number is None else found[-1] if found else None
    if cell is None:
        raise Refusal(
            f"There is no cell {number or 'of the user yet'}. `jk history` lists the cells, of "
            f"which jk keeps the last {KEPT_CELLS:,}."
        )
    output, report = cell.output, _facts(session, cell, _SOURCE_CHARS)
    if not cell.has_output:
        why = "is too old" if cell.started else "ran before jk first used this kernel"
        run.warn(f"Its output is unknown, since the cell {why}.")
    if output.image_count > len(output.images):
        run.warn(f"It showed {output.image_count} images, of which {len(output.images)} are kept.")
    report["output"] = _mask_output(session, output.text()) if cell.has_output else None
    report["result"] = output.result and _mask_output(session, output.result)
    failure = cell.failure
    report["traceback"] = (
        _mask_output(session, failure.text(session.shell)).splitlines() if failure else []
    )
    _show_images(run, [(cell, image) for image in list(output.images)])
    run.emit("report", report)


def last_error(session: Session, run: Recorder) -> None:
    last, shell = errors.find_last(session), session.shell
    if last is None:
        run.emit("report", None)
        return
    in_reach: dict[str, Any] = {}
    if last.steps:
        frame, place = errors.innermost_own(last.steps)
        scope = Scope(session, {"error": True, "frame": None})
        in_reach = {} if place.function == "<module>" else scope.listed()
        # Of the globals, only those that the failing code mentions are of interest.
        known = variables_of(shell, frame.f_globals)
        for name in (name for name in frame.f_code.co_names if name in known):
            in_reach.setdefault(name, known[name])
        scope.warn_of(run, in_reach)
    shown = [item for item in in_reach.items() if not issubclass(type(item[1]), types.ModuleType)]
    report = {
        **last.summary,
        "traceback": _mask_output(session, errors.traceback_of(shell, last)).splitlines(),
        "stack": stacks.outline(shell, last.steps),
        "variables": summarise(dict(shown[:FRAME_VARIABLES]), 80),
    }
    run.emit("report", report)


def plots(session: Session, run: Recorder) -> None:
    images = [(cell, image) for cell in session.cells.all() for image in list(cell.output.images)]
    _show_images(run, images[-KEPT_IMAGES:])
    figures, variables = open_figures(), variables_of(session.shell).items()
    named = [(n, v) for n, v in variables if charts.library_of(v) not in (None, "styled")]
    if trust.is_beside_a_cell() and (figures or named):
        run.warn("Open figures are left out, since the running cell may be drawing on them.")
        return
    for number, figure in sorted(figures.items()):
        record_figure(run, figure, f"open figure {number}")
    for name, chart in named[-CHARTS_SHOWN:]:
        forms = charts.forms_of(chart)
        forms["text/plain"] = f"{name}: {forms['text/plain']}"
        run.emit("display_data", {"data": forms, "metadata": {}})
