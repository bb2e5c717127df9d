"""Compact text for cells: what they ran and showed, their errors, stacks and profiles."""

from __future__ import annotations

import time

from jk_cli.render.layout import Facts, duration, indented
from jk_cli.render.variables import variables


def place(frame: Facts) -> str:
    function = "" if frame["function"] == "<module>" else f" in {frame['function']}"
    return f"{frame['file']}:{frame['line']}{function}: {frame['code']}"


def _stack(frames: list[Facts]) -> list[str]:
    lines = []
    for frame in frames:
        left_out = frame.get("left_out_before")
        lines += [f"... {left_out} more frame{'s' * (left_out > 1)}"] if left_out else []
        lines.append(f"{frame['number']}. {place(frame)}")
    return indented(lines)


def running(status: Facts) -> list[str]:
    work = status.get("running")
    if not work:
        return []
    whose = "the user's cell" if work["by"] == "user" else f"jk run {work['id']}"
    verb = "Paused in the debugger" if status["state"] == "debugging" else "Running"
    stack = ["Stack:", *_stack(work["stack"])] if work["stack"] else []
    return [
        f"{verb}: {whose}, for {work['seconds']:g} s",
        *indented(work["code"].splitlines()),
        *stack,
    ]


def _lines_of(script: Facts) -> str:
    return f"{script['file']}:{script['first_line']}-{script['last_line']}"


def cells(entries: list[Facts]) -> list[str]:
    lines = []
    for cell in entries:
        notes = [cell["by"], cell["error"], "running" * cell["running"], "undone" * cell["undone"]]
        head = f"[{cell['number'] or '-'}] {', '.join(filter(None, notes))}:"
        code = cell["code"].strip().splitlines()
        lines += [f"{head} {code[0]}"] if len(code) == 1 else [head, *indented(code)]
        lines += [
            f"  ran {_lines_of(script)}" for script in cell["scripts"] if "code" not in script
        ]
        is_long = (cell["seconds"] or 0) >= 2 and not (cell["running"] or "output" in cell)
        lines += [f"  took {duration(cell['seconds'])}"] if is_long else []
    return lines or ["No cells yet."]


def one_cell(cell: Facts) -> list[str]:
    lines = cells([cell])
    for script in cell["scripts"]:
        numbered = enumerate(script["code"].split("\n"), script["first_line"])
        lines += [f"Ran {_lines_of(script)}:", *(f"{n:4}  {line}".rstrip() for n, line in numbered)]
    if cell["time"]:
        when = time.strftime("%H:%M:%S", time.localtime(cell["time"]))
        lines.append(f"Started at {when}, and ran for {duration(cell['seconds'])}.")
    for title in ("output", "result"):
        lines += [f"{title.capitalize()}:", cell[title]] if cell[title] else []
    return lines + list(cell["traceback"])


def how_long_ago(failure: Facts) -> str:
    if failure["seconds_ago"] is None:
        return ""
    cell = f" in cell {failure['cell']}" if failure["cell"] else ""
    return f"{cell}, {duration(failure['seconds_ago'])} ago"


def error(facts: Facts | None) -> list[str]:
    if facts is None:
        return ["The user has had no error."]
    lines = [
        *[f"The last error{how_long_ago(facts)}:"] * bool(how_long_ago(facts)),
        *facts["traceback"],
    ]
    if len(facts["stack"]) > 1:
        frames = ", ".join(f"{frame['number']} {frame['function']}" for frame in facts["stack"])
        lines += ["", f"Frames, for --error --frame: {frames}"]
    if facts["variables"]:
        heading = f"Variables at {place(facts['frame'])}"
        advice = "To use them, add --error to get, describe, eval, try or export."
        lines += ["", heading, *indented(variables(facts["variables"])), advice]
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
        lines.append(f"{line['percent']:5.1f}%  {place(line)}{caller}")
        lines += [f"        {call['percent']:5.1f}%  {call['name']}" for call in line["calls"]]
    if facts["gil_held_percent"] >= 10:
        lines.append(
            f"For {facts['gil_held_percent']}% of the time a C call held the GIL. jk sees such a "
            "call once it has returned, so it may be just before the line shown."
        )
    return lines
