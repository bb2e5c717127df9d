"""Compact text for what the guest reports."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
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
        _size(facts["bytes"]) if facts.get("bytes", 0) >= 1000 else None,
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


def running(status: Facts) -> list[str]:
    work = status.get("running")
    if not work:
        return []
    whose = "the user's cell" if work["by"] == "user" else f"jk run {work['id']}"
    verb = "Paused in the debugger" if status["state"] == "debugging" else "Running"
    stack = ["Stack:", *_indent(map(_frame, work["stack"]))] if work["stack"] else []
    return [
        f"{verb}: {whose}, for {work['seconds']:g} s",
        *_indent(work["code"].splitlines()),
        *stack,
    ]


def status(facts: Facts) -> list[str]:
    cause = f": {facts['cause']}" if facts["cause"] else ""
    warnings = [f"warning: {warning}" for warning in facts["warnings"]]
    return [facts["state"] + cause, *running(facts), *warnings]


def cells(entries: list[Facts]) -> list[str]:
    lines = []
    for cell in entries:
        error = f", {cell['error']}" if cell.get("error") else ""
        head, code = f"[{cell['number']}] {cell['by']}{error}:", cell["code"].strip().splitlines()
        lines += [f"{head} {code[0]}"] if len(code) == 1 else [head, *_indent(code)]
    return lines or ["No cells yet."]


def error(facts: Facts | None) -> list[str]:
    if facts is None:
        return ["The user has had no error."]
    if not facts["variables"]:
        return list(facts["traceback"])
    heading = f"Variables at {_frame(facts['frame'])}"
    return [*facts["traceback"], "", heading, *_indent(variables(facts["variables"]))]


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
    lines += running(facts) or ["State: idle"]
    if facts["libraries"]:
        lines.append("Imported: " + ", ".join(_library(*i) for i in facts["libraries"].items()))
    lines += ["Variables:", *_indent(variables(facts["variables"]))]
    if facts["variables_left_out"]:
        lines.append(f"  and {facts['variables_left_out']:,} more: see `jk vars`")
    lines += ["Recent cells:", *_indent(cells(facts["cells"]))]
    failure = facts["last_error"]
    if failure:
        lines.append(
            f"Last error (see `jk history --error`): {failure['ename']}: {failure['evalue']}"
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
    return _listing(entries, ("label", "state", "shared", "modified", "executable", "cwd", "path"))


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


def log(entries: list[Facts]) -> list[str]:
    lines = []
    for entry in entries:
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
    "error": error,
    "export": _written,
    "undo": undoing,
}


def for_operation(name: str, report: Any, outputs: Sequence[object]) -> list[str]:
    if name == "plots" and not outputs:
        return ["No figure is open, and none was shown since jk first used this kernel."]
    return _REPORTS[name](report) if name in _REPORTS else []
