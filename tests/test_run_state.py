"""The state of a run, from the guest's replies alone."""

from hypothesis import given
from hypothesis import strategies as st

from jk_cli.client.run_state import RunState

DONE = {"status": "ok"}


def progress(state, events="", offset=0, outcome=None):
    return {"state": state, "op": "exec", "events": events, "offset": offset, "outcome": outcome}


def test_a_run_has_started_only_on_the_kernels_word():
    run = RunState("id")
    assert run.started is False
    run.phase = "sent"
    run.take(progress("not started"))
    assert (run.started, run.is_over) == (None, False)
    run.take(progress("started"))
    assert (run.started, run.is_over) == (True, False)
    run.take(progress("not started"), is_final=True)  # A reply that was overtaken.
    assert run.phase == "started"


def test_a_run_that_can_no_longer_start_is_void():
    run = RunState("id", "sent")
    run.take(progress("not started"), is_final=True)
    assert (run.phase, run.started, run.is_over) == ("void", False, True)


def test_a_run_is_over_only_with_its_last_events():
    run = RunState("id", "sent")
    run.take(progress("ended", "ab"))
    run.take(progress("started", "a"))
    assert (run.phase, run.is_over, run.poll()["offset"]) == ("ending", False, 2)
    assert run.take(progress("ended", "c", 2, DONE)) == "c"
    assert (run.take(progress("started", "abcd")), run.outcome, run.is_over) == ("", DONE, True)


def test_a_forgotten_run_keeps_its_status():
    run = RunState("id", "sent")
    run.take(progress("forgotten", outcome=DONE))
    assert (run.phase, run.started, run.outcome) == ("forgotten", True, DONE)


@given(st.text(), st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_overlapping_replies_give_each_event_once(events, replies):
    run, taken = RunState("id", "sent"), ""
    for back, length in replies:
        start = max(run.poll()["offset"] - back, 0)
        taken += run.take(progress("started", events[start : start + length], start))
    assert taken + run.take(progress("ended", events, 0, DONE)) == events
