"""Output that an agent can afford, with nothing lost."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jk_cli import storage
from support.sessions import Gate
from support.shell import JK, finish, jk

PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


def test_text_arrives_while_the_code_runs(session):
    gate = Gate()
    agent = session.start_jk("exec", f"print('early')\n{gate.code}\nprint('late')")
    assert agent.stdout.readline() == "early\n"
    gate.wait_until_entered()
    gate.open()
    assert finish(agent).stdout == "late\n"


def test_200000_lines_arrive_complete_and_in_order(session):
    expected = "".join(f"{n}\n" for n in range(200_000))
    code = "for n in range(200_000): print(n)"
    assert session.jk("exec", "--max-output", "0", code).stdout == expected
    result = session.jk("exec", "--json", code).json
    assert Path(result["full_output"]).read_text().startswith(expected)
    assert (result["stdout"][:4], result["stdout"][-7:]) == ("0\n1\n", "199999\n")


@pytest.mark.parametrize("mode", [[], ["--json"]])
@pytest.mark.parametrize(
    "code",
    [
        "print('start' + 'x' * 50000 + 'end')",
        "import sys; print('start', 'é\\n\"' * 9000); print('x' * 9000, 'end', file=sys.stderr)",
        "print('start'); raise ValueError('x' * 50000 + 'end')",
        "for n in ['start', *range(3000), 'end']: display(n)",
        "['start', *range(50000), 'end']",
        "print('start'); globals().update({f'v{n}': n for n in range(3000)}); 'end'",
    ],
)
def test_the_cap_holds_for_everything_printed(one_session, home, code, mode):
    done = one_session.jk("exec", *mode, "--max-output", "2000", code)
    printed = done.stdout + done.stderr
    assert len(printed) <= 2000
    assert "start" in printed
    assert "end" in printed
    if mode or "cut" in printed:
        (whole,) = (home / "jk" / "outputs").iterdir()
        assert str(whole) in printed
        assert whole.stat().st_size > 10_000
        assert whole.stat().st_mode & 0o777 == 0o600


def test_a_value_over_the_cap_is_null_and_whole_in_the_file(one_session):
    result = one_session.jk("eval", "--json", "list(range(5000))").json
    assert (result["result_python"], result["truncated"]) == (None, True)
    last_line = Path(result["full_output"]).read_text().splitlines()[-1]
    assert json.loads(last_line)["result_python"] == list(range(5000))
    smaller = one_session.jk("eval", "--json", "list(range(1000))").json
    assert smaller["result_python"] == list(range(1000))


@pytest.mark.parametrize(
    "code", ["print('x' * 10 ** 8)", "'x' * 10 ** 8", "for _ in range(10 ** 5): print('x' * 999)"]
)
def test_100_mb_of_output_takes_less_memory_than_that(one_session, home, code):
    measure = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, JK, "exec", "--json", *one_session.arguments, code]
    peak = int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024)
    assert peak < 100e6
    assert sum(file.stat().st_size for file in (home / "jk" / "outputs").iterdir()) >= 10**8


def test_displays_are_in_order_and_images_are_files(session):
    code = f"from IPython.display import HTML\nprint('a')\n{PLOT}\ndisplay(HTML('<b>b</b>'))\n'c'"
    session.run("%matplotlib inline")
    lines = session.jk("exec", code).stdout.splitlines()
    assert [lines[0], lines[1][:7], *lines[2:]] == ["a", "[image:", "<b>b</b>", "'c'"]
    done = session.jk("exec", "--json", code)
    assert Path(done.json["images"][0]).read_bytes().startswith(b"\x89PNG")
    assert "iVBOR" not in done.stdout
    assert "iVBOR" in session.jk("exec", "--json", "--max-output", "0", code).stdout


def test_a_display_with_no_text_is_named(one_session):
    done = one_session.jk("exec", "display({'application/geo+json': {}}, raw=True)")
    assert "application/geo+json" in done.stdout


def test_redraws_collapse_to_their_last_state(session, client):
    session.run("from IPython.display import clear_output; from tqdm import trange")
    for code, text in [
        ("print('\\x1b[31mred\\x1b[0m \\x1b]0;title\\x07ab\\bc')", "red ac\n"),
        ("for n in range(500): print(f'\\r{n}%', end='')\nprint()", "499%\n"),
        ("for n in range(5): clear_output(wait=True); print(n)\nclear_output(wait=True)", "4\n"),
        ("print(1); display(2); clear_output(); print(3)", "3\n"),
        ("shown = display(1, display_id=True); print('after'); shown.update(2)", "2\nafter\n"),
    ]:
        assert session.jk("exec", code).stdout == text
    bar = client.execute("for _ in trange(300, mininterval=0): pass").stderr
    assert (bar.count("\n"), "300/300" in bar, "\r" in bar) == (1, True, False)


def test_stored_files_are_pruned_by_age_and_size(home):
    for age, name in enumerate(["new", "older", "oldest", "ancient"]):
        file = home / name
        file.write_bytes(b"x" * 100)
        when = file.stat().st_mtime - (10 * storage.DAY if name == "ancient" else age)
        os.utime(file, (when, when))
    storage.prune(str(home), days=7, max_bytes=1000, max_files=10)
    assert sorted(os.listdir(home)) == ["new", "older", "oldest"]
    storage.prune(str(home), days=7, max_bytes=250, max_files=10)
    assert sorted(os.listdir(home)) == ["new", "older"]


def test_a_run_survives_a_runtime_folder_that_cannot_be_written(one_session, home):
    (home / "a-file").touch()
    one_session.run("%matplotlib inline")
    env = {"JK_RUNTIME_DIR": str(home / "a-file" / "jk")}
    result = one_session.jk("exec", "--json", f"{PLOT}; print('x' * 50000); 1", env=env).json
    assert (result["status"], result["result_python"], result["full_output"]) == ("ok", 1, None)
    assert "could not be saved" in str(result["warnings"])


def test_a_closed_pipe_is_not_an_error_message(one_session):
    agent = one_session.start_jk("exec", "--max-output", "0", "for n in range(10 ** 6): print(n)")
    agent.stdout.readline()
    agent.stdout.close()
    with agent:
        assert agent.stderr.read() == ""


def test_a_script_the_list_of_kernels_and_help_are_not_cut(one_session):
    code = f"text = {'x' * 3000!r}"
    one_session.jk("exec", code)
    small = {"env": {"JK_OUTPUT_CHAR_LIMIT": "20"}}
    assert code in one_session.jk("log", "--format", "py", **small).stdout
    assert one_session.file.name in jk("kernels", **small).stdout
    assert jk("--help", **small).stdout == jk("--help").stdout
