"""Compact text for what the guest reports."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

Facts = dict[str, Any]

CHANGES_SHOWN = 20


def _shape(shape: list[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape) or "scalar"


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def _indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def variable(facts: Facts) -> str:
    module, _, name = facts["type"].rpartition(".")
    details = [
        f"polars.{name}" if module == "polars" else name,
        _shape(facts["shape"]) if "shape" in facts else None,
        f"len {facts['length']:,}" if "length" in facts else None,
        facts.get("dtype"),
        facts.get("memory", "") + " " * ("memory" in facts) + _size(facts["bytes"])
        if facts.get("bytes", 0) >= 1000
        else None,
    ]
    return f"{facts['name']}: {', '.join(filter(None, details))} = {facts['repr']}"


def variables(entries: list[Facts]) -> list[str]:
    return [variable(entry) for entry in entries] or ["No variables."]


def change(entry: Facts) -> str:
    name, before, after = entry["name"], entry["before"], entry["after"]
    if not (before and after):
        return f"{name} {entry['change']}"
    if entry["change"] == "modified":
        return f"{name}: {entry['detail']} modified" if entry.get("detail") else f"{name} modified"
    old, new = before.get("shape"), after.get("shape")
    if before["type"] not in (after["type"], "unknown"):
        return f"{name}: {before['type']} → {after['type']}"
    if old is None or new is None or old == new or after["type"] in ("str", "bytes"):
        return f"{name} replaced"
    if len(old) == len(new) and old[1:] == new[1:]:
        return f"{name}: {old[0]:,} → {new[0]:,} {'rows' if len(old) > 1 else 'items'}"
    return f"{name}: {_shape(old)} → {_shape(new)}"


def changes(entries: list[Facts]) -> str:
    more = [f"and {len(entries) - CHANGES_SHOWN:,} more"] if len(entries) > CHANGES_SHOWN else []
    return "; ".join([*map(change, entries[:CHANGES_SHOWN]), *more])


def receipt(entries: list[Facts], unchecked: Sequence[str]) -> str:
    names = ", ".join(unchecked[:CHANGES_SHOWN]) + " and more" * (len(unchecked) > CHANGES_SHOWN)
    return "; ".join(filter(None, [changes(entries), names and f"not checked: {names}"]))


def undoing(report: Facts) -> list[str]:
    if not report["undone"]:
        return [f"Freed {_size(report['freed_bytes'])}. The earlier runs can no longer be undone."]
    left = [f"Not taken back: {', '.join(report['left'])}."] if report["left"] else []
    return [f"Undid run {', '.join(report['undone'])}.", *left]


def _frame(frame: Facts) -> str:
    place = f"{frame['file']}:{frame['line']}"
    function = "" if frame["function"] == "<module>" else f" in {frame['function']}"
    return f"{place}{function}: {frame['code']}"


def _stack(frames: list[Facts]) -> list[str]:
    lines = []
    for frame in frames:
        left_out = frame.get("left_out_before")
        lines += [f"... {left_out} more frame{'s' * (left_out > 1)}"] if left_out else []
        lines.append(f"{frame['number']}. {_frame(frame)}")
    return _indent(lines)


def running(status: Facts) -> list[str]:
    work = status.get("running")
    if not work:
        return []
    whose = "the user's cell" if work["by"] == "user" else f"jk run {work['id']}"
    verb = "Paused in the debugger" if status["state"] == "debugging" else "Running"
    stack = ["Stack:", *_stack(work["stack"])] if work["stack"] else []
    return [
        f"{verb}: {whose}, for {work['seconds']:g} s",
        *_indent(work["code"].splitlines()),
        *stack,
    ]


def status(facts: Facts) -> list[str]:
    cause = f": {facts['cause']}" if facts["cause"] else ""
    warnings = [f"warning: {warning}" for warning in facts["warnings"]]
    return [facts["state"] + cause, *running(facts), *warnings]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _lines_of(script: Facts) -> str:
    return f"{script['file']}:{script['first_line']}-{script['last_line']}"


def cells(entries: list[Facts]) -> list[str]:
    lines = []
    for cell in entries:
        notes = [cell["by"], cell["error"], "running" * cell["running"]]
        head = f"[{cell['number'] or '-'}] {', '.join(filter(None, notes))}:"
        code = cell["code"].strip().splitlines()
        lines += [f"{head} {code[0]}"] if len(code) == 1 else [head, *_indent(code)]
        lines += [
            f"  ran {_lines_of(script)}" for script in cell["scripts"] if "code" not in script
        ]
        is_long = (cell["seconds"] or 0) >= 2 and not (cell["running"] or "output" in cell)
        lines += [f"  took {_duration(cell['seconds'])}"] if is_long else []
    return lines or ["No cells yet."]


def one_cell(cell: Facts) -> list[str]:
    lines = cells([cell])
    for script in cell["scripts"]:
        numbered = enumerate(script["code"].split("\n"), script["first_line"])
        lines += [f"Ran {_lines_of(script)}:", *(f"{n:4}  {line}".rstrip() for n, line in numbered)]
    if cell["time"]:
        when = time.strftime("%H:%M:%S", time.localtime(cell["time"]))
        lines.append(f"Started at {when}, and ran for {_duration(cell['seconds'])}.")
    for title in ("output", "result"):
        lines += [f"{title.capitalize()}:", cell[title]] if cell[title] else []
    return lines + list(cell["traceback"])


def _when(failure: Facts) -> str:
    if failure["seconds_ago"] is None:
        return ""
    cell = f" in cell {failure['cell']}" if failure["cell"] else ""
    return f"{cell}, {_duration(failure['seconds_ago'])} ago"


def error(facts: Facts | None) -> list[str]:
    if facts is None:
        return ["The user has had no error."]
    lines = [*[f"The last error{_when(facts)}:"] * bool(_when(facts)), *facts["traceback"]]
    if len(facts["stack"]) > 1:
        frames = ", ".join(f"{frame['number']} {frame['function']}" for frame in facts["stack"])
        lines += ["", f"Frames, for --error --frame: {frames}"]
    if facts["variables"]:
        heading = f"Variables at {_frame(facts['frame'])}"
        advice = "To use them, add --error to get, describe, eval, try or export."
        lines += ["", heading, *_indent(variables(facts["variables"])), advice]
    return lines


def profile(facts: Facts) -> list[str]:
    if "seconds" not in facts:
        idle = "Nothing is running. `jk history` says how long each cell took."
        return [facts["cause"]] if "cause" in facts else running(facts) or [idle]
    doing = {"computing": "It computes", "waiting": "It waits", "both": "It computes and waits"}
    lines = [
        running(facts)[0],
        f"{doing[facts['activity']]}: in {facts['seconds']:g} s, the process used "
        f"{facts['cpu_percent']}% of a core.",
    ]
    for line in facts["lines"]:
        caller = f"  (called from {line['called_from']})" if line["called_from"] else ""
        lines.append(f"{line['percent']:5.1f}%  {_frame(line)}{caller}")
        lines += [f"        {call['percent']:5.1f}%  {call['name']}" for call in line["calls"]]
    if facts["gil_held_percent"] >= 10:
        lines.append(
            f"For {facts['gil_held_percent']}% of the time a C call held the GIL. jk sees such a "
            "call once it has returned, so it may be just before the line shown."
        )
    return lines


def memory(facts: Facts) -> list[str]:
    total = _size(facts["process_bytes"]) if facts["process_bytes"] else "an unknown amount"
    rows = []
    for entry in facts["variables"]:
        kind = entry.get("type", "").rpartition(".")[2]
        about = [kind, _shape(entry["shape"]) if "shape" in entry else ""]
        about += [f"shares {_size(size)} with {name}" for name, size in entry["shares"].items()][:4]
        size = ("at least " if entry["at_least"] else "about " * entry["estimated"]) + _size(
            entry["bytes"]
        )
        rows.append([size, entry["name"], ", ".join(filter(None, about))])
    counted = _size(sum(entry["bytes"] for entry in facts["variables"]) + facts["bytes_left_out"])
    heading = f"The process uses {total}, and jk finds {counted} in variables."
    lines = [f"{heading} What they share is counted once.", *table(rows)]
    if facts["variables_left_out"]:
        lines.append(f"{facts['variables_left_out']:,} more take {_size(facts['bytes_left_out'])}.")
    if any(entry["estimated"] for entry in facts["variables"]):
        lines.append('"about": from a sample, or Polars data, whose sharing jk cannot see.')
    if any(entry["at_least"] for entry in facts["variables"]):
        lines.append('"at least": it also holds memory in a C library, which jk cannot measure.')
    if facts["undo_bytes"] >= 1e6:
        lines.append(f"jk holds {_size(facts['undo_bytes'])} for undo: see `jk undo --forget`.")
    return lines


def _library(package: str, facts: Facts) -> str:
    aliases = [
        alias if module == package else f"{module} as {alias}"
        for alias, module in facts["names"].items()
        if alias != package
    ]
    version = f" {facts['version']}" if facts["version"] else ""
    return package + version + (f" ({', '.join(aliases)})" if aliases else "")


def context(facts: Facts) -> list[str]:
    if "python" not in facts:
        return status(facts)
    lines = [f"Python {facts['python']} at {facts['executable']}", f"Folder: {facts['cwd']}"]
    if share := facts.get("share"):
        label = f" ({share['label']})" if share["label"] else ""
        lines.insert(0, f"Shared as {share['name']}{label}, with {share['access']} access")
    lines += running(facts) or ["State: idle"]
    if facts["libraries"]:
        lines.append("Imported: " + ", ".join(_library(*i) for i in facts["libraries"].items()))
    lines += ["Variables:", *_indent(variables(facts["variables"]))]
    if facts["variables_left_out"]:
        lines.append(f"  and {facts['variables_left_out']:,} more: see `jk vars`")
    lines += ["Recent cells:", *_indent(cells(facts["cells"]))]
    if output := facts["output"]:
        heading = "Output" if output["is_whole"] else "End of the output"
        more = "" if output["is_whole"] else f" (see `jk history --cell {output['cell']}`)"
        lines += [
            f"{heading} of cell {output['cell']}{more}:",
            *_indent(output["text"].split("\n")),
        ]
    failure = facts["last_error"]
    if failure:
        lines.append(
            f"Last error{_when(failure)} (see `jk history --error`): "
            f"{failure['ename']}: {failure['evalue']}"
        )
        lines += _indent([_frame(failure["frame"])] if failure["frame"] else [])
    if facts["open_figures"]:
        lines.append(f"Open figures: {facts['open_figures']} (see `jk plots`)")
    return lines


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _listing(entries: Sequence[Facts], keys: tuple[str, ...]) -> str:
    columns = [key for key in keys if any(entry.get(key) for entry in entries)]
    shown = {True: "yes", False: "no", None: "-"}
    rows = [
        [shown[v] if v is None or isinstance(v, bool) else str(v) for v in map(entry.get, columns)]
        for entry in entries
    ]
    return "\n".join(table([columns, *rows])) if entries else "No kernels."


def kernels(entries: Sequence[Facts]) -> str:
    about = ("label", "state", "shared", "share", "access")
    return _listing(entries, (*about, "modified", "executable", "cwd", "path"))


def named_kernels(entries: Sequence[Facts]) -> str:
    return _listing(entries, ("name", "state", "spec", "pid", "created_at", "server"))


def _columns(facts: Facts) -> list[str]:
    rows = [["column", "dtype", "nulls", "range", "first rows"]]
    for column in facts["columns"]:
        spread = f"{column['distinct']:,} distinct" if "distinct" in column else ""
        if "distinct_over" in column:
            spread = f"over {column['distinct_over']:,} distinct"
        spread = f"{column['min']} to {column['max']}" if "min" in column else spread
        head = " | ".join(column["head"])
        rows.append([column["name"], column["dtype"], f"{column['nulls']:,}", spread, head])
    left_out = facts["shape"][1] - len(facts["columns"]) if len(facts["shape"]) > 1 else 0
    more = [f"and {left_out:,} more columns"] if left_out else []
    index = [f"Index: {' | '.join(facts['index'])}"] if facts.get("index") else []
    return [*table(rows), *more, *index]


def description(facts: Facts) -> list[str]:
    if "signature" in facts:
        return [facts["signature"], *(facts["source"] or facts["doc"] or "").splitlines()]
    if "columns" in facts:
        return [variable(facts).partition(" = ")[0], *_columns(facts)]
    lines = [variable(facts)]
    for key, value in facts.items():
        title = key.replace("_", " ").capitalize()
        if key.startswith("statistics"):
            lines.append(f"{title}: " + ", ".join(f"{name} {n}" for name, n in value.items()))
        elif key in ("items", "attributes") and value:
            lines += [f"{title}:", *_indent(variables(value))]
        elif key in ("properties", "methods") and value:
            lines.append(f"{title}: {', '.join(value)}")
    return lines


def run_heading(entry: Mapping[str, Any]) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry["time"]))
    took = f", {entry['seconds']:.2f} s" if "seconds" in entry else ""
    status = (entry.get("ename") or entry["status"]) + ", undone" * bool(entry.get("undone"))
    return f"{when} {entry['op']} {entry['id']}: {status}{took}"


RESTART_IN_LOG = "The kernel restarted here, and lost the variables of the runs above."


def first_after_restarts(entries: Sequence[Mapping[str, Any]]) -> set[str]:
    known = [entry for entry in entries if entry.get("instance")]
    return {b["id"] for a, b in pairwise(known) if a["instance"] != b["instance"]}


def log(entries: list[Facts]) -> list[str]:
    lines, restarts = [], first_after_restarts(entries)
    for entry in entries:
        lines += [RESTART_IN_LOG] if entry["id"] in restarts else []
        lines += [run_heading(entry), *_indent(entry["code"].strip().splitlines())]
        if entry.get("changes"):
            lines.append(f"  -> {changes(entry['changes'])}")
    return lines or ["Nothing has been run in this kernel through jk."]


def interruption(outcome: Facts) -> str:
    if outcome["status"] == "sent":
        return "The interrupt was sent."
    done = "Interrupted." if outcome["interrupted"] else "The kernel is idle; nothing was sent."
    return str(outcome["error"] or done)


def _written(file: Facts) -> list[str]:
    return [f"Wrote {file['path']} ({file['bytes']:,} bytes)"]


_REPORTS: dict[str, Callable[[Any], list[str]]] = {
    "log": log,
    "vars": variables,
    "context": context,
    "describe": description,
    "history": cells,
    "cell": one_cell,
    "error": error,
    "memory": memory,
    "profile": profile,
    "export": _written,
    "undo": undoing,
}


def for_operation(name: str, report: Any, outputs: Sequence[object]) -> list[str]:
    if name in ("editor", "edit"):
        from jk_cli.render import editor

        return editor.edit(report) if name == "edit" else editor.editor(report)
    if name == "plots" and not outputs:
        return ["No figure is open, and none was shown since jk first used this kernel."]
    return _REPORTS[name](report) if name in _REPORTS else []
