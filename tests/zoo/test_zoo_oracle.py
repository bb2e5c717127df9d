"""The comparison with the twin notices harm of each kind."""

import pytest

from zoo.exhibit import Exhibit

LOG = Exhibit(
    "log",
    setup=["rows = [1, 2]; log = open('log.txt', 'w'); offset = 0"],
    probes=["rows"],
    next_cells=["print(offset)"],
)
HARMS = {
    "rows.pop()": "rows: [1], but in the twin [1, 2]",
    "extra = 1": "'extra'",
    "log.write('row'); log.flush()": "the file log.txt: 3 bytes",
    "__import__('os').remove('log.txt')": "the file log.txt: None",
    "offset = 1": "the next cell, `print(offset)`, stdout: 1",
}


def test_harm_is_noticed_and_reported_by_name(tour):
    for harm, expected in HARMS.items():
        with tour.visit(LOG, harm) as (twins, _):
            assert twins.client.execute(harm, store_history=False).ok
            assert expected in "\n".join(twins.differences() + twins.differences_in_next_cells())
    tour.report()
    with tour.visit(LOG, "a crash") as (twins, _):
        twins.client.execute("__import__('os')._exit(3)")
        twins.differences()
    with pytest.raises(pytest.fail.Exception, match="log, a crash: the session's kernel died"):
        tour.report()
