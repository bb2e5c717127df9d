"""The journal as a script or as a notebook."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jk_cli.guest.operations import OPERATIONS
from jk_cli.render import reports
from jk_cli.render.transcript import IMAGE_SUFFIXES

Entry = Mapping[str, Any]


def source_of(entry: Entry) -> str:
    return ("%%bash\n" if entry["op"] == "bash" else "") + str(entry["code"]).strip("\n")


def _commented(text: str) -> str:
    return "\n".join(f"# {line}" for line in text.splitlines())


def _can_be_replayed(entry: Entry) -> bool:
    """A trial's effects were thrown away, a failure would stop a replay, and a frame is gone."""
    is_whole = entry["status"] == "ok" and not entry.get("in_frame")
    return OPERATIONS[entry["op"]].changes_session and is_whole


def _standing(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry["op"] != "undo" and not entry.get("undone")]


def _matters_to_a_script(entry: Entry) -> bool:
    """Not an `eval` that is known to have changed nothing. Older entries do not say."""
    return entry["op"] != "eval" or not entry.get("changed_nothing")


def as_script(entries: Sequence[Entry]) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    to_python = TransformerManager().transform_cell  # type: ignore[no-untyped-call]
    cells = []
    kept = list(filter(_matters_to_a_script, _standing(entries)))
    restarts = reports.first_after_restarts(kept)
    for entry in kept:
        if entry["id"] in restarts:
            cells.append(f"# {reports.RESTART_IN_LOG}\n")
        source = source_of(entry)
        body = to_python(source).rstrip() if _can_be_replayed(entry) else _commented(source)
        cells.append(f"# %% {_commented(reports.run_heading(entry))[2:]}\n{body}\n")
    return "\n".join(cells)


def _outputs(entry: Entry) -> list[Any]:
    from nbformat.v4 import new_output

    new: Any = new_output
    outputs = [new("stream", name=n, text=entry[n]) for n in ("stdout", "stderr") if entry.get(n)]
    types = {f".{suffix}": kind for kind, suffix in IMAGE_SUFFIXES.items()}
    for output in entry.get("outputs", []):
        data = {"text/plain": output["text"]}
        with suppress(OSError, TypeError):  # No image, or one that has been pruned.
            image, kind = (
                Path(output["path"]).read_bytes(),
                types[os.path.splitext(output["path"])[1]],
            )
            data[kind] = (image if "svg" in kind else base64.b64encode(image)).decode()
        is_result = output["output_type"] == "execute_result"
        count = {"execution_count": entry["execution_count"]} if is_result else {}
        outputs.append(new(output["output_type"], data=data, **count))
    if entry.get("ename"):
        outputs.append(new("error", **{k: entry[k] for k in ("ename", "evalue", "traceback")}))
    return outputs


def as_notebook(entries: Sequence[Entry]) -> str:
    import nbformat

    v4: Any = nbformat.v4
    cells = [
        v4.new_code_cell(
            _commented(f"Tried, with its effects thrown away:\n{source_of(entry)}")
            if not OPERATIONS[entry["op"]].changes_session
            else source_of(entry),
            execution_count=entry.get("execution_count"),
            outputs=_outputs(entry),
            metadata={"tags": ["raises-exception"]} if entry["status"] == "error" else {},
        )
        for entry in _standing(entries)
    ]
    return str(v4.writes(v4.new_notebook(cells=cells))) + "\n"


FORMATS = {"py": as_script, "ipynb": as_notebook}
