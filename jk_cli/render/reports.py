"""Compact text for what the guest reports."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from jk_cli.render.cells import cells, error, how_long_ago, one_cell, place, profile, running
from jk_cli.render.layout import Facts, indented, shape_text, size_text, table
from jk_cli.render.variables import description, memory, variables

CHANGES_SHOWN = 20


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
    return f"{name}: {shape_text(old)} → {shape_text(new)}"


def changes(entries: list[Facts]) -> str:
    more = [f"and {len(entries) - CHANGES_SHOWN:,} more"] if len(entries) > CHANGES_SHOWN else []
    return "; ".join([*map(change, entries[:CHANGES_SHOWN]), *more])


def receipt(entries: list[Facts], unchecked: Sequence[str]) -> str:
    names = ", ".join(unchecked[:CHANGES_SHOWN]) + " and more" * (len(unchecked) > CHANGES_SHOWN)
    return "; ".join(filter(None, [changes(entries), names and f"not checked: {names}"]))


def undoing(report: Facts) -> list[str]:
    if not report["undone"]:
        return [
            f"Freed {size_text(report['freed_bytes'])}. The earlier runs can no longer be undone."
        ]
    left = [f"Not taken back: {', '.join(report['left'])}."] if report["left"] else []
    return [f"Undid run {', '.join(report['undone'])}.", *left]


def status(facts: Facts) -> list[str]:
    cause = f": {facts['cause']}" if facts["cause"] else ""
    warnings = [f"warning: {warning}" for warning in facts["warnings"]]
    return [facts["state"] + cause, *running(facts), *warnings]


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
    lines += ["Variables:", *indented(variables(facts["variables"]))]
    if facts["variables_left_out"]:
        lines.append(f"  and {facts['variables_left_out']:,} more: see `jk vars`")
    lines += ["Recent cells:", *indented(cells(facts["cells"]))]
    if output := facts["output"]:
        heading = "Output" if output["is_whole"] else "End of the output"
        more = "" if output["is_whole"] else f" (see `jk history --cell {output['cell']}`)"
        lines += [
            f"{heading} of cell {output['cell']}{more}:",
            *indented(output["text"].split("\n")),
        ]
    failure = facts["last_error"]
    if failure:
        lines.append(
            f"Last error{how_long_ago(failure)} (see `jk history --error`): "
            f"{failure['ename']}: {failure['evalue']}"
        )
        lines += indented([place(failure["frame"])] if failure["frame"] else [])
    if facts["open_figures"]:
        lines.append(f"Open figures: {facts['open_figures']} (see `jk plots`)")
    return lines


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
        lines += [run_heading(entry), *indented(entry["code"].strip().splitlines())]
        if entry.get("changes"):
            lines.append(f"  -> {changes(entry['changes'])}")
    return lines or ["Nothing has been run in this kernel through jk."]


def interruption(outcome: Facts) -> str:
    if outcome["status"] == "sent":
        return "The interrupt was sent."
    if outcome["error"] or outcome["interrupted"]:
        return str(outcome["error"] or "Interrupted.")
    if outcome["msg_id"]:
        return "The code has ended without an error: it caught the interrupt, or had just finished."
    return "The kernel is idle; nothing was sent."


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
