"""Every read, and `exec`, on every exhibit."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from textwrap import dedent, indent

import pytest

from jk_cli import InvalidRequest, KernelClientError
from zoo.twins import in_short

pytestmark = pytest.mark.timeout(900)

SECONDS = 30
# A race with the running cell is not lost every time.
ROUNDS_DURING_WORK = 5

FAILING_CELL = """
def analyse():
    {locals}
    raise ValueError("the fit did not converge")
analyse()
"""
RUNNING_CELL = """
while True:
{work}
    open("../entered", "w").close()
    if __import__("os").path.exists("../released"):
        break
print("finished")
"""
PAUSING_CELL = """
def analyse():
    {locals}
    edited = 1
    __import__("IPython.core.debugger").core.debugger.Pdb().set_trace()
    return edited
analyse()
"""


def as_locals(exhibit):
    return "; ".join(f"local_{name} = {name}" for name in exhibit.variables)


@contextmanager
def idle(twins, faults):
    yield


@contextmanager
def during_a_cell(twins, faults):
    work = dedent(twins.exhibit.work).strip() or "__import__('time').sleep(0.005)"
    code = RUNNING_CELL.format(work=indent(work, "    "))
    entered, released = twins.user.root / "entered", twins.user.root / "released"
    entered.unlink(missing_ok=True)
    released.unlink(missing_ok=True)
    (twins.twin.root / "released").touch()
    expected = twins.twin.finish(twins.twin.start(code))
    assert expected["stdout"] == "finished\n", expected
    cell = twins.user.start(code)
    twins.user.wait_for(lambda: entered.exists() or time.sleep(0.005))
    yield
    released.touch()
    if (seen := twins.user.finish(cell)) != expected:
        faults.append(f"the running cell gave {seen}, but in the twin {expected}")


@contextmanager
def at_a_debuggers_prompt(twins, faults):
    code = PAUSING_CELL.format(locals=as_locals(twins.exhibit))
    cells = [user.start(code) for user in twins.both]
    for user in twins.both:
        user.wait_for_prompt()
        user.kernel.input("!edited = 99")
        user.wait_for_prompt()
    yield
    for call in (twins.client.get_variable, twins.client.eval_expression, twins.client.try_code):
        result = attempt(partial(call, "edited"))
        if not answered(result) or result.result_python != 99:
            faults.append(f"{call.__name__} of a local that the user has set to 99: {result!r}")
    for user in twins.both:
        user.kernel.input("continue")
    ours, theirs = (u.finish(cell)["result"] for u, cell in zip(twins.both, cells, strict=True))
    assert theirs == "99"
    if ours != theirs:
        faults.append(f"the user set a local to 99, and the function went on with {ours}")


STATES = {"idle": idle, "busy": during_a_cell, "debugging": at_a_debuggers_prompt}


def attempt(call, timeout=SECONDS):
    try:
        return call(timeout=timeout)
    except KernelClientError as error:
        return error


def answered(result):
    return not isinstance(result, Exception) and result.status == "ok"


def check_listings(twins, state):
    client, exhibit = twins.client, twins.exhibit
    if (found := client.status(timeout=SECONDS).state) != state:
        yield f"status says {found}"
    listings = {
        "context": client.get_context,
        "vars": client.list_variables,
        "history": client.get_history,
        "history --error": partial(client.get_history, error=True),
        "history --cell": partial(client.get_history, cell="last"),
        "vars --error": partial(client.list_variables, error=True),
        "vars --memory": partial(client.list_variables, memory=True),
        "profile": partial(client.profile, 0.02),
        "plots": client.get_plots,
        "log": client.get_log,
    }
    prefixes = {"vars": "", "history --error": "local_", "vars --error": "local_"}
    for command, call in listings.items():
        result = attempt(call)
        if not answered(result):
            yield f"{command}: {result!r}"
            continue
        text = json.dumps(result.to_dict())
        yield from (f"{command} shows {secret}" for secret in exhibit.secrets if secret in text)
        for name in exhibit.variables if command in prefixes else ():
            if f'"name": "{prefixes[command]}{name}"' not in text:
                yield f"{command} leaves out {name}"


def plain_values(twins):
    """The repr of each known name in the twin, with arrays as lists."""
    plain = {n: f"{n}.tolist() if hasattr({n}, 'tolist') else {n}" for n in twins.exhibit.known}
    values = twins.twin.evaluate(plain.values())
    return {name: values[expression] for name, expression in plain.items()}


def check_known_names(twins, values):
    for name, expected in values.items():
        if not answered(result := attempt(partial(twins.client.describe, name))):
            yield f"describe {name}: {result!r}"
        if not answered(result := attempt(partial(twins.client.get_variable, name))):
            yield f"get {name}: {result!r}"
        elif result.result_python is not None and repr(result.result_python) != expected:
            yield f"get {name} gives {result.result_python!r:.200}, not {expected:.200}"


def check_other_names(twins, state):
    client, exhibit = twins.client, twins.exhibit
    to_refuse = [] if state == "idle" else [*exhibit.foreign, *exhibit.touchy]
    names = [*exhibit.other, *(to_refuse or exhibit.foreign)]
    calls = {
        (command, name): partial(method, name)
        for command, method in {"get": client.get_variable, "describe": client.describe}.items()
        for name in names
    }
    # Side by side, since jk may wait a moment for the cell to end before it refuses.
    with ThreadPoolExecutor(1 if state == "idle" else 8) as pool:
        results = dict(zip(calls, pool.map(attempt, calls.values()), strict=True))
    for (command, name), result in results.items():
        refused = state != "idle" and isinstance(result, InvalidRequest)
        # A variable can be described by its plain attributes. The twin tells if more was done.
        may_answer = command == "describe" and name.isidentifier()
        if name in to_refuse and not (refused or may_answer):
            yield f"{command} {name} is not refused: {result!r}"
        elif not (refused or answered(result)):
            yield f"{command} {name}: {result!r}"


def check_exports(twins, state, folder):
    for export in twins.exhibit.exports:
        file = folder / f"{uuid.uuid4().hex}.{export.format}"
        result = attempt(partial(twins.client.export, export.name, file))
        label = f"export {export.name} to {export.format}"
        if state != "idle" and export.name in twins.exhibit.foreign:
            if not isinstance(result, InvalidRequest) or file.exists():
                yield f"{label} is not refused: {result!r}"
        elif answered(result):
            if not (file.exists() and export.holds.encode() in file.read_bytes()):
                yield f"{label} wrote no file with {export.holds!r:.80}"
        else:
            reason = str(result if isinstance(result, Exception) else result.evalue)
            if file.exists() or not (export.refusable_for and export.refusable_for in reason):
                yield f"{label}: {result!r}"


def check_that_try_waits(twins):
    result = attempt(partial(twins.client.try_code, "open('tried', 'w').close()"), timeout=0.2)
    never_ran = not isinstance(result, Exception) and result.timed_out and not result.started
    if not (never_ran or isinstance(result, InvalidRequest)):
        yield f"try did not hold back: {result!r}"


def check_exec(twins, case):
    label = f"exec `{in_short(case.code)}`"
    result = attempt(partial(twins.client.execute, dedent(case.code).strip()))
    # Only whether it raises: the kernel itself may stumble as it sends the error.
    assert bool(twins.twin.finish(twins.twin.start(case.code))["ename"]) == bool(case.raises)
    if isinstance(result, Exception) or result.timed_out or result.ename != case.raises:
        yield f"{label}: {result!r}"
        return
    texts = [result.stdout, result.stderr, result.evalue, *(o.text for o in result.outputs)]
    shown = "".join(filter(None, texts))
    if case.agent_sees not in shown and not (case.or_warns and result.warnings):
        yield f"{label} shows {shown!r:.200}, without {case.agent_sees!r}"
    if case.user_sees:
        twins.run("__import__('sys').stdout.flush()")
        assert case.user_sees in twins.twin.console
        if case.user_sees in shown or case.user_sees not in twins.user.console:
            yield f"{label} takes {case.user_sees!r} from the user"


def test_reads_and_exec_leave_the_session_like_its_twin(tour, exhibits, home):
    for exhibit in exhibits:
        for state, enter in STATES.items():
            with tour.visit(exhibit, state) as (twins, faults):
                twins.run(FAILING_CELL.format(locals=as_locals(exhibit)), raises="ValueError")
                values = plain_values(twins)
                with enter(twins, faults):
                    for _ in range(ROUNDS_DURING_WORK if state == "busy" and exhibit.work else 1):
                        faults += check_listings(twins, state)
                        faults += check_known_names(twins, values)
                        faults += check_other_names(twins, state)
                        faults += check_exports(twins, state, home)
                    faults += check_that_try_waits(twins) if state == "busy" else ()
                faults += twins.differences()
                faults += twins.differences_in_next_cells()
        for case in exhibit.execs:
            with tour.visit(exhibit, "exec") as (twins, faults):
                faults += check_exec(twins, case)
                faults += twins.differences_in_next_cells()
    tour.report()
