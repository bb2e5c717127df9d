"""Output reaches its owner: the user never loses any, and the agent is told what it may miss."""

import pytest

MAY_BE_MISSING = "Some output may be missing"


def users_output_until(session, last):
    text = ""
    while last not in text:
        message = session.user.get_iopub_msg(timeout=60)
        text += message["content"]["text"] if message["msg_type"] == "stream" else ""
    return text


def test_a_chain_of_the_users_timers_keeps_its_output(session, client):
    client.execute("pass")
    session.run(
        "import threading\nbegin, done = threading.Event(), threading.Event()\n"
        "def tick(n):\n    begin.wait(); print(f'tick {n};', end='', flush=True)\n"
        "    threading.Timer(0, tick, [n + 1]).start() if n < 5 else done.set()\n"
        "threading.Timer(0, tick, [0]).start()"
    )
    assert client.execute("begin.set(); done.wait(); print('agent')").stdout == "agent\n"
    assert users_output_until(session, "tick 5") == "".join(f"tick {n};" for n in range(6))


def test_a_thread_pool_serves_each_task_to_its_owner(session, client):
    client.execute("pass")
    session.run(
        "import concurrent.futures as cf, threading\npool = cf.ThreadPoolExecutor(2)\n"
        "begin = threading.Event(); mine = pool.submit(lambda: begin.wait() and print('mine'))"
    )
    result = client.execute("pool.submit(print, 'agent').result(); begin.set(); mine.result()")
    assert result.stdout == "agent\n"
    assert users_output_until(session, "\n") == "mine\n"


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("import multiprocessing.pool as p; pool = p.ThreadPool(1)", "pool.apply(print, [1])"),
        (
            "import multiprocessing as m; pool = m.get_context('fork').Pool(1)",
            "pool.apply(print, [1])",
        ),
        (
            "import logging.handlers as h, logging, queue; q = queue.Queue()\n"
            "h.QueueListener(q, logging.StreamHandler()).start()\n"
            "log = logging.Logger('x'); log.addHandler(h.QueueHandler(q))",
            "log.error('late')",
        ),
    ],
    ids=["threads", "processes", "log queue"],
)
def test_work_handed_to_an_older_pool_comes_with_a_warning(local_session, setup, code):
    local_session.run(setup)
    assert MAY_BE_MISSING in local_session.jk("exec", code).stderr
    assert local_session.jk("exec", "print(1)").stderr == ""


def test_a_pool_that_the_agent_made_prints_to_the_user_afterwards(one_session):
    code = (
        "import multiprocessing as m; pool = m.get_context('fork').Pool(1); pool.apply(print, [1])"
    )
    assert one_session.jk("exec", "--json", code).json["stdout"] == "1\n"
    one_session.user.execute("pool.apply(print, ['mine'], {'flush': True})")
    assert "mine" in users_output_until(one_session, "mine")


def test_what_a_users_thread_writes_to_a_descriptor_is_not_lost(one_session):
    one_session.run(
        "import os, threading\nbegin = threading.Event()\n"
        "thread = threading.Thread(target=lambda: begin.wait() and os.write(1, b'mine'))\n"
        "thread.start()"
    )
    assert one_session.jk("exec", "begin.set(); thread.join()").returncode == 0
    assert users_output_until(one_session, "mine") == "mine"


def test_a_lone_surrogate_gets_through(session, client):
    session.run("text = 'cut ' + chr(0xd83d)")
    for call in (client.execute, client.try_code):
        assert call("raise ValueError(text)", timeout=30).evalue == "cut \ud83d"
    assert (
        client.execute("print(text); display({'text/plain': text}, raw=True)").stdout
        == "cut \ud83d\n"
    )
    assert client.get_variable("text").result_python == "cut \ud83d"


@pytest.mark.parametrize("flavour", ["ipykernel7-zoo", "spyder-kernels-zoo"])
def test_a_progress_bar_that_is_a_widget_shows_its_latest_state(start_session, flavour):
    session = start_session(flavour)
    session.run("from tqdm.notebook import tqdm; import ipywidgets, threading")
    shown = session.jk("exec", "for n in tqdm(range(300)): pass").stdout
    assert (shown.count("\n"), "100%|##########| 300/300" in shown) == (1, True)
    code = (
        "bar = ipywidgets.IntProgress(max=8); display(bar); bar.value = 4; threading.Event().wait()"
    )
    assert "50% 4/8" in session.jk("exec", "--timeout", "5", code).stdout


def test_a_large_reply_leaves_no_thread_that_passes_for_the_users(one_session):
    ask = "[m.user_has_threads() for n, m in sys.modules.items() if n.endswith('.run.owners')]"
    one_session.run("import sys")
    assert one_session.jk("eval", "'x' * 200_000").returncode == 0
    assert one_session.value(ask) == [False]
