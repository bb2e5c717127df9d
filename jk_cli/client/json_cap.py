"""Shrinks a result until its JSON document is within the cap."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from jk_cli.client.result import Record, Result
from jk_cli.render.transcript import Transcript, clip

Item = TypeVar("Item")

# However small the cap, the fixed keys stay, and so does this much of each text.
SHORTEST_TEXT = 60


def dumps(document: object) -> str:
    text = json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # A lone surrogate has no UTF-8.


def _ends(items: list[Item], count: int) -> list[Item]:
    return items if len(items) <= count else items[: count // 2] + items[(count // 2) - count :]


def _largest(low: int, high: int, fits: Callable[[int], bool]) -> int:
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    fits(low)
    return low


def _shrink(result: Result, whole: dict[str, Any], limit: int) -> None:
    for field in ("stdout", "stderr", "result_text", "evalue"):
        setattr(result, field, whole[field] and clip(whole[field], limit))
    result.traceback = clip("\n".join(whole["traceback"]), limit).splitlines()
    result.changes = whole["changes"][: limit // 100]
    result.unchecked = whole["unchecked"][: limit // 20]
    result.images = _ends(whole["images"], max(limit // 60, 1))
    outputs = _ends(whole["outputs"], limit // 100)
    result.outputs = []
    for output in outputs:
        text = output.text and clip(output.text, max(limit // len(outputs) // 2, SHORTEST_TEXT))
        data = {"text/plain": text} if text else {}
        result.outputs.append(Record({**output, "data": data, "metadata": {}, "text": text}))


def fit(result: Result, cap: int, transcript: Transcript, listing: str | None) -> None:
    """A `listing` ("first" or "last") may lose entries; any other value is whole or null."""

    def fits() -> bool:
        return len(dumps(result.to_dict())) < cap

    document = result.to_dict()
    value_size = len(dumps(document["result_python"]))
    if value_size < cap and len(dumps(document)) < cap:
        return
    structured = {key: document[key] for key in ("result_python", "outputs", "changes", "images")}
    transcript.save(f"\n{dumps(structured)}\n" if any(structured.values()) else "")
    result.truncated, result.full_output = True, transcript.path
    if transcript.problem:
        result.warnings.append(f"The result is cut, and {transcript.problem}.")
    whole, warnings = dict(vars(result)), list(result.warnings)

    def fits_with_entries(count: int) -> bool:
        entries = whole["result_python"]
        result.result_python = (
            entries[:count] if listing == "first" else entries[len(entries) - count :]
        )
        left_out = f"{len(entries) - count:,} of {len(entries):,} entries are left out."
        result.warnings = [*warnings, left_out] if count < len(entries) else warnings
        return fits()

    def fits_with_texts(limit: int) -> bool:
        _shrink(result, whole, limit)
        return fits()

    _shrink(result, whole, SHORTEST_TEXT)
    if listing and result.result_python:
        _largest(0, min(len(result.result_python), cap // 20), fits_with_entries)
    elif value_size > cap or (value_size > SHORTEST_TEXT and not fits()):
        result.result_python = None
        result.warnings.append("result_python is null because it is over the cap; see full_output.")
    _largest(SHORTEST_TEXT, cap, fits_with_texts)
