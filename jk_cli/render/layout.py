"""Sizes, times and tables as text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Facts = dict[str, Any]


def shape_text(shape: list[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape) or "scalar"


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
