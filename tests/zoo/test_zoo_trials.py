"""`try` on every exhibit, by each route."""

import builtins
import re
from textwrap import dedent

import pytest

from jk_cli import InvalidRequest, KernelClientError
from zoo.exhibit import ROUTES
from zoo.exhibits import GROUPS
from zoo.twins import FaultyExhibit, in_short

pytestmark = pytest.mark.timeout(900)

SECONDS = 40


def is_a_failed_write(ename):
    error = getattr(builtins, ename or "", None)
    is_os_error = isinstance(error, type) and issubclass(error, OSError)
    return is_os_error or ename in ("UnsupportedOperation", "OperationalError")


def check_trial(client, case, route, cell):
    try:
        result = client.try_code(dedent(case.code).strip(), timeout=SECONDS)
    except KernelClientError as error:
        if not (isinstance(error, InvalidRequest) and route in case.refusable):
            yield f"is refused: {error!r}"
        elif not re.search(rf"\b{case.naming}\b", str(error)):
            yield f"is refused without naming {case.naming}: {error}"
        return
    if result.status not in ("ok", "error"):
        yield f"ends as {result.status}"
        return
    isolation = getattr(result, "isolation", None)
    if isolation not in (("copies",) if route == "copies" else ("fork", "copies")):
        yield f"gives {isolation} as its isolation"
    answer = (result.stdout, result.result_text, result.ename, len(result.images))
    expected = (cell["stdout"], cell["result"], cell["ename"], len(cell["images"]))
    if case.writes:
        if not (is_a_failed_write(result.ename) or (result.ok and result.warnings)):
            yield f"does not say that the write was held back: {result!r}"
    elif answer != expected:
        yield f"gives {answer} {result.evalue or ''}, but as a cell {expected}"


@pytest.mark.parametrize("route", ROUTES)
def test_try_answers_as_a_cell_and_changes_nothing(tour, exhibits, route, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    for exhibit in exhibits:
        for case in exhibit.tries:
            with tour.visit(exhibit, f"try `{in_short(case.code)}`") as (twins, faults):
                # Both run it, which keeps them in step and shows that the answer does not vary.
                ours, cell = twins.run(case.code, case.raises)
                if ours != cell:
                    raise FaultyExhibit(f"{exhibit.name}: {case.code} gives {ours} and {cell}")
                twins.put_away()
                twins.set_up(exhibit)
                faults += check_trial(twins.client, case, route, cell)
                faults += twins.differences()
                faults += twins.differences_in_next_cells()
    tour.report()


@pytest.mark.parametrize("route", ROUTES)
def test_nine_trials_in_ten_must_be_answered(route):
    cases = [case for group in GROUPS.values() for exhibit in group for case in exhibit.tries]
    refusable = [case for case in cases if route in case.refusable]
    assert all(case.naming for case in refusable)
    assert len(refusable) <= len(cases) / 10


def test_copies_keep_a_librarys_registry_and_precision_or_refuse(start_session, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    session = start_session("ipykernel7-zoo")
    session.run(
        "import mpmath, pint; from numpy.polynomial import Polynomial\n"
        "units = pint.UnitRegistry(); length = 3 * units.m; mpmath.mp.dps = 20\n"
        "line = Polynomial([1, 2]); terms = line.coef"
    )
    with session.connect() as client:
        code = "(length + 50 * units.cm).magnitude, str(mpmath.mpf(1) / 3)"
        assert client.try_code(code, timeout=120).result_python == (3.5, "0." + "3" * 20)
        with pytest.raises(InvalidRequest, match="`terms` and `line`"):
            client.try_code("terms[0] = 9; line(0)", timeout=120)
