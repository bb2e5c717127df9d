"""After `exec` and `undo`, a session cannot be told from its twin, which saw neither."""

import pytest

from zoo.exhibits import GROUPS
from zoo.twins import in_short

pytestmark = pytest.mark.timeout(900)


def check_undo(twins, code):
    result = twins.client.execute(f"{code};", store_history=False)
    if not (result.ok and result.changes and result.undoable):
        yield f"`{in_short(code)}` gives {result!r}, {result.changes} and {result.warnings}"
    elif not twins.differences():
        yield f"no probe shows `{in_short(code)}`"
    if not (undone := twins.client.undo()).ok:
        yield f"`{in_short(code)}` is not undone: {undone.evalue}"
    yield from (f"after `{in_short(code)}`, {text}" for text in twins.differences())


def test_undo_leaves_no_trace(tour, pytestconfig):
    wanted = pytestconfig.getoption("exhibit")
    for exhibit in (e for group in GROUPS.values() for e in group if e.undos and wanted in e.name):
        with tour.visit(exhibit, "undo") as (twins, faults):
            for code in exhibit.undos:
                faults += check_undo(twins, code)
            faults += twins.differences_in_next_cells()
    tour.report()
