"""Text for `jk editor` and `jk edit`."""

from __future__ import annotations

from jk_cli.render.layout import Facts


def _file(facts: Facts) -> str:
    states = {
        "current": facts["current"],
        "unsaved edits": facts["unsaved"],
        "not on disk": not facts["on_disk"],
        "changed on disk since Spyder read it": facts["changed_on_disk"],
    }
    notes = ", ".join(note for note, applies in states.items() if applies)
    return f"{facts['path']} ({notes})" if notes else str(facts["path"])


def _lines(span: Facts) -> str:
    first, last = span["first_line"], span["last_line"]
    return f"line {first}" if first == last else f"lines {first}-{last}"


def editor(report: Facts) -> list[str]:
    buffer = report["buffer"]
    if buffer is None:
        return ["No file is open in the editor."]
    lines = ["Open files:", *(f"  {_file(file)}" for file in report["files"])]
    lines.append(f"Cursor: line {buffer['cursor']['line']}, column {buffer['cursor']['column']}")
    if cell := buffer["cell"]:
        lines.append(f"Cell: {_lines(cell)}" + (f', "{cell["name"]}"' if cell["name"] else ""))
    if selection := buffer["selection"]:
        lines.append(f"Selection, {_lines(selection)}:")
        lines += [f"  {line}" for line in selection["text"].splitlines()]
    lines.append(f"Text of {buffer['path']}:")
    text = buffer["text"].removesuffix("\n").split("\n")
    return lines + [f"{number:>4}\t{line}" for number, line in enumerate(text, 1)]


def edit(report: Facts) -> list[str]:
    done = f"Changed {report['path']} at line {report['line']}, in the editor. It is not saved."
    advice = "`%runfile` and `%runcell` run the edited text. `jk undo` does not take an edit back."
    return [done, *report["diff"].split("\n"), advice]
