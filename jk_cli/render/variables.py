"""Compact text for listings of variables, their memory, and a closer look at one."""

from __future__ import annotations

from jk_cli.render.layout import Facts, indented, shape_text, size_text, table


def variable(facts: Facts) -> str:
    module, _, name = facts["type"].rpartition(".")
    details = [
        f"polars.{name}" if module == "polars" else name,
        shape_text(facts["shape"]) if "shape" in facts else None,
        f"len {facts['length']:,}" if "length" in facts else None,
        facts.get("dtype"),
        facts.get("memory", "") + " " * ("memory" in facts) + size_text(facts["bytes"])
        if facts.get("bytes", 0) >= 1000
        else None,
    ]
    return f"{facts['name']}: {', '.join(filter(None, details))} = {facts['repr']}"


def variables(entries: list[Facts]) -> list[str]:
    return [variable(entry) for entry in entries] or ["No variables."]


def memory(facts: Facts) -> list[str]:
    total = size_text(facts["process_bytes"]) if facts["process_bytes"] else "an unknown amount"
    rows = []
    for entry in facts["variables"]:
        kind = entry.get("type", "").rpartition(".")[2]
        about = [kind, shape_text(entry["shape"]) if "shape" in entry else ""]
        about += [
            f"shares {size_text(size)} with {name}" for name, size in entry["shares"].items()
        ][:4]
        size = ("at least " if entry["at_least"] else "about " * entry["estimated"]) + size_text(
            entry["bytes"]
        )
        rows.append([size, entry["name"], ", ".join(filter(None, about))])
    counted = size_text(
        sum(entry["bytes"] for entry in facts["variables"]) + facts["bytes_left_out"]
    )
    heading = f"The process uses {total}, and jk finds {counted} in variables."
    lines = [f"{heading} What they share is counted once.", *table(rows)]
    if facts["variables_left_out"]:
        lines.append(
            f"{facts['variables_left_out']:,} more take {size_text(facts['bytes_left_out'])}."
        )
    if any(entry["estimated"] for entry in facts["variables"]):
        lines.append('"about": from a sample, or Polars data, whose sharing jk cannot see.')
    if any(entry["at_least"] for entry in facts["variables"]):
        lines.append('"at least": it also holds memory in a C library, which jk cannot measure.')
    if facts["undo_bytes"] >= 1e6:
        lines.append(f"jk holds {size_text(facts['undo_bytes'])} for undo: see `jk undo --forget`.")
    return lines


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
            lines += [f"{title}:", *indented(variables(value))]
        elif key == "left_out":
            lines.append(f"{title}: {value}.")
        elif key in ("properties", "methods") and value:
            lines.append(f"{title}: {', '.join(value)}")
    return lines
