"""Samples the running cell, to say where its time goes."""

from __future__ import annotations

import random
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any, Iterator, NamedTuple

from ..protocol import Facts
from ..run.owners import is_a_service
from ..run.recorder import Refusal
from ..run.runs import Run
from ..run.tracebacks import is_users, place_at
from ..session import Session
from . import stacks

MEAN_PAUSE_SECONDS = 0.008
LINES_SHOWN = 10
CALLS_SHOWN = 3
# A wait for the GIL that is longer than this is for a C call, and not for Python's next step.
_HELD_SECONDS = 0.05
# Of our time, in the queue for a core.
_CROWDED_SHARE = 0.03

_one_at_a_time = threading.Lock()


class Sample(NamedTuple):
    """The user's innermost line, the line of theirs that called it, and the library call."""

    line: tuple[CodeType, int]
    caller: tuple[CodeType, int] | None
    call: str | None


def _name(frame: FrameType) -> str:
    module, code = frame.f_globals.get("__name__"), frame.f_code
    package = module.partition(".")[0] if type(module) is str else "?"
    return f"{package}.{getattr(code, 'co_qualname', code.co_name)}"


def _sample(lines: dict[FrameType, int]) -> Sample | None:
    frames = stacks.cell_frames(list(lines))
    own = [index for index, frame in enumerate(frames) if is_users(frame.f_code.co_filename)]
    if not own:
        return None
    *callers, line = [(frames[i].f_code, lines[frames[i]] or 0) for i in own[-2:]]
    beneath = frames[own[-1] + 1 :]
    return Sample(line, callers[0] if callers else None, _name(beneath[0]) if beneath else None)


def _other_threads_work() -> bool:
    others = set(threading.enumerate()) - {threading.main_thread(), threading.current_thread()}
    users = [thread for thread in others if not is_a_service(thread)]

    def places() -> list[object]:
        frames = sys._current_frames()
        return [(id(f), f.f_lasti) for f in (frames.get(t.ident or 0) for t in users) if f]

    before = places()
    for _ in range(4 if users else 0):
        time.sleep(0.005)
        if places() != before:
            return True
    return False


@contextmanager
def _prompt_handovers() -> Iterator[None]:
    """Left to its 5 ms, the cell would mostly give us the GIL on the lines that release it."""
    usual = sys.getswitchinterval()
    # Threads that all compute would hand it to each other as often.
    sys.setswitchinterval(min(usual, 5e-4 if _other_threads_work() else 1e-5))
    ours = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == ours:
            sys.setswitchinterval(usual + 5e-7)  # It is cut down to whole microseconds.


def _times(thread: threading.Thread) -> tuple[float, float]:
    """Its time on a core, and in the queue for one. Only Linux tells that of a thread."""
    with suppress(OSError, ValueError):
        with open(f"/proc/self/task/{thread.native_id}/schedstat") as file:
            running, queued = map(int, file.read().split()[:2])
        return running / 1e9, queued / 1e9
    return time.process_time() - time.thread_time(), 0


def _clocks() -> tuple[float, float, float]:
    """The CPU time of all but us, the main thread's time not waiting, and our time in the queue."""
    cpu = time.process_time() - time.thread_time()
    return cpu, sum(_times(threading.main_thread())), _times(threading.current_thread())[1]


def _lines(shell: Any, weights: Counter[Sample], total: float) -> list[Facts]:
    by_line: dict[tuple[str, CodeType, int], Counter[Sample]] = defaultdict(Counter)
    for sample, weight in weights.items():
        by_line[(sample.line[0].co_filename, *sample.line)][sample] = weight
    heaviest = sorted(by_line.values(), key=lambda samples: -sum(samples.values()))
    lines = []
    for samples in heaviest[:LINES_SHOWN]:
        usual = samples.most_common(1)[0][0]
        calls: Counter[str] = Counter()
        for sample in filter(lambda sample: sample.call, samples):
            calls[sample.call or ""] += samples[sample]
        caller = usual.caller and stacks.describe_place(shell, place_at(*usual.caller))
        lines.append(
            {
                **stacks.describe_place(shell, place_at(*usual.line)),
                "percent": round(100 * sum(samples.values()) / total, 1),
                "called_from": caller and f"{caller['file']}:{caller['line']}",
                "calls": [
                    {"name": name, "percent": round(100 * weight / total, 1)}
                    for name, weight in calls.most_common(CALLS_SHOWN)
                ],
            }
        )
    return lines


def profile(session: Session, run: Run, seconds: float) -> None:
    run.outcome["warnings"].clear()  # That the kernel is running goes without saying.
    state, running = ("idle", None) if session.current_run is run else session.state()
    if state != "busy" or running is None:
        run.emit("report", {"state": state, "running": running, "lines": []})
        return
    if session.current_run and session.current_run.operation.ends_with_caller:
        raise Refusal("A trial runs in another process, which jk cannot sample. Use `%prun` in it.")
    work, pauses = (session.current_run, session.users_work), random.Random()
    weights: Counter[Sample] = Counter()
    total = held = 0.0
    with _one_at_a_time, _prompt_handovers():
        started, before = time.monotonic(), _clocks()
        while time.monotonic() - started < seconds and not run.withdrawn:
            # Random pauses cannot fall into step with a loop.
            due = time.monotonic() + (pause := pauses.expovariate(1 / MEAN_PAUSE_SECONDS))
            lines = stacks.main_lines(pause)
            late, sample = max(time.monotonic() - due, 0), _sample(lines)
            sample = sample or _sample({f: f.f_lineno for f in session.awaiting_frames()})
            del lines  # A frame that has returned must not keep its variables alive.
            if (session.current_run, session.users_work) != work:
                run.warn("The cell ended while it was being sampled.")
                break
            # The samples that we missed while we waited for the GIL are those of its holder.
            weight = MEAN_PAUSE_SECONDS + late
            total, held = total + weight, held + late * (late > _HELD_SECONDS)
            if sample:
                weights[sample] += weight  # type: ignore[assignment]
        took = time.monotonic() - started
        cpu, active, queued = ((now - then) / took for now, then in zip(_clocks(), before))
    if queued > _CROWDED_SHARE and active > 0.25:
        run.warn("The machine is so busy that lines which release the GIL may count too much.")
    report = {
        "state": state,
        "running": running,
        "seconds": round(took, 2),
        "activity": "computing" if active > 0.75 else "waiting" if active < 0.25 else "both",
        "cpu_percent": round(100 * cpu),
        "gil_held_percent": round(100 * held / total) if total else 0,
        "lines": _lines(session.shell, weights, total),
    }
    run.emit("report", report)
