"""What the pane makes of a run's events. This needs no Spyder."""

import json

import pytest

from spyder_jk.console import output
from spyder_jk.console.entries import Run
from spyder_jk.pane.folding import fold


def shown(*events, size=1 << 16):
    run = Run("id", "exec", "code")
    collected = output.Output(run)
    lines = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    for start in range(0, len(lines), size):
        collected.take(lines[start : start + size])
    collected.finish({"status": "ok"})
    return [piece for piece in run.output if piece[1]]


def display(text, kind="display_data"):
    return [kind, {"data": {"text/plain": text}, "transient": {"display_id": "one"}}]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_output_is_the_same_wherever_it_is_split(size):
    events = ["stdout", "10%\r\x1b[31m100%\x1b[0m\n"], ["stderr", "oh\n"], ["stdout", "no newline"]
    assert shown(*events, size=size) == [
        ("stdout", "100%\n"),
        ("stderr", "oh\n"),
        ("stdout", "no newline\n"),
    ]


def test_writes_in_a_row_keep_their_text_and_channel():
    awkward = ['"]\n["stdout","', "\\", '"', "é\n"]
    events = [[channel, text] for channel in ("stderr", "stdout") for text in awkward]
    assert shown(*events) == [("stderr", "".join(awkward)), ("stdout", "".join(awkward))]


def test_cleared_and_updated_output_ends_as_in_a_notebook():
    events = ["stdout", "old\n"], ["clear_output", {}], display("1 of 2")
    assert shown(*events, display("2 of 2", "update_display_data")) == [("stdout", "2 of 2\n")]


def test_a_flood_keeps_its_ends_and_counts_the_rest():
    lines = [f"{n:09}\n" for n in range(100_000)]
    start, gap, end = shown(*(["stdout", line] for line in lines))
    assert (start[1], end[1]) == ("".join(lines[:500]), "".join(lines[-500:]))
    assert gap == ("note", "\n[990,000 characters left out]\n")


def test_a_huge_display_is_skipped_and_what_follows_is_not():
    assert shown(display("x" * 2 * output.EVENT_CHARS), ["stdout", "after\n"]) == [
        ("stdout", "after\n"),
        ("note", "A very large result is not shown here.\n"),
    ]


def test_folding_keeps_the_start_of_code_and_the_end_of_output():
    pieces = [("stdout", "a\n" * 20), ("error", "b\nc\n")]
    assert fold(pieces, False, keep_end=True) == (
        [("note", "…\n"), ("stdout", "a\n" * 8), ("error", "b\nc")],
        True,
    )
    assert fold(pieces, False, keep_end=False)[0][0] == ("stdout", "a\n" * 9 + "a")
    assert fold(pieces, True, keep_end=True) == ([pieces[0], ("error", "b\nc")], False)
