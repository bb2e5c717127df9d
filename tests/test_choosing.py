"""Which kernel a command reaches, and what bad input is told."""

import json

import pytest

from support.shell import jk

VALID = {"ip": "127.0.0.1", "key": "k", "transport": "tcp", "signature_scheme": "hmac-sha256"}
VALID |= {f"{name}_port": 1 for name in ("shell", "iopub", "stdin", "control", "hb")}


def test_every_way_of_naming_a_kernel(one_session, home):
    one_session.run("x = 41")
    file = one_session.file
    printed = "".join(m["content"].get("text", "") for m in one_session.run("%connect_info"))
    saved = {
        "pasted.txt": printed.encode(),
        "notepad.txt": b"\xef\xbb\xbf" + f"In [3]: {{a}}\n{printed}".replace("\n", "\r\n").encode(),
        "powershell.txt": printed.encode("utf-16"),
    }
    for name, data in saved.items():
        (home / name).write_bytes(data)
    keyless = one_session.jk("share", "--info", "--no-copy").stdout
    ways = [file, file.name, file.name[7:15], file.read_text(), printed, *saved]
    for way in [*ways, keyless, keyless[: keyless.index("}") + 1], "~/pasted.txt"]:
        assert jk("-f", way, "get", "x").stdout == "41\n", way
    for variable in ("JK_CONNECTION_FILE", "JUPYTER_CONNECTION_FILE"):
        assert jk("get", "x", env={variable: str(file)}).stdout == "41\n"
    assert jk("get", "x", "-f", file, env={"JK_CONNECTION_FILE": "other.json"}).stdout == "41\n"


def test_with_no_option_it_is_the_one_live_shared_kernel(start_session):
    first, second = start_session(), start_session()
    first.run("who = 'first'")
    second.run("who = 'second'")
    none = jk("get", "who")
    assert (none.returncode, str(first.file) in none.stderr) == (2, True)
    first.jk("share", "--no-copy")
    assert jk("get", "who").stdout == "'first'\n"
    second.jk("share", "--no-copy")
    several = jk("get", "who")
    assert (several.returncode, str(second.file) in several.stderr) == (2, True)
    assert "several" in jk("get", "who", "-f", "kernel-").stderr
    first.kill()
    assert jk("get", "who").stdout == "'second'\n"
    second.jk("share", "--stop")
    assert jk("get", "who").returncode == 2


def test_a_file_taken_over_by_another_kernel_is_not_shared(start_session):
    first, second = start_session(), start_session()
    first.jk("share", "--no-copy")
    first.file.write_text(second.file.read_text())
    assert "No live kernel is shared" in jk("eval", "1").stderr


def assert_refused(words, cause):
    text, document = jk(*words), jk(*words, "--json")
    assert (text.returncode, text.stdout, document.returncode) == (2, "", 2)
    assert cause in text.stderr
    assert "Unexpected" not in text.stderr
    assert document.json == {"status": "client_error", "ok": False, "error": text.stderr[4:-1]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('{"shell_port": 1', "no valid JSON"),
        ("[1]", "no valid JSON"),
        ("\x00\xff", "no valid JSON"),
        (json.dumps({**VALID, "hb_port": "x"}), '"hb_port"'),
        (json.dumps({**VALID, "hb_port": 70000}), '"hb_port"'),
        (json.dumps({**VALID, "key": None}), '"key"'),
        (json.dumps({**VALID, "transport": "udp"}), '"transport"'),
        (json.dumps({**VALID, "signature_scheme": "hmac-nope"}), "signature scheme"),
        (json.dumps({**VALID, "curve_publickey": "short"}), "Curve key"),
        pytest.param("{" * 2_000_000, "too large", id="huge"),
    ],
)
def test_bad_connection_files(home, content, cause):
    (home / "k.json").write_text(content, "latin-1")
    assert_refused(["eval", "1", "-f", "k.json"], cause)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "COMMAND"),
        ("nope", "invalid choice"),
        ("eval", "EXPR"),
        ("eval 1 --nope", "--nope"),
        ("eval 1 -f missing.json", "does not exist"),
        ("eval 1 -f .", "folder"),
        ("eval 1 -f abc123", "jk kernels"),
        ("eval 1 -f k.json --name a", "only one"),
        ("eval 1 --timeout -1", "positive"),
        ("eval 1 --timeout nan", "positive"),
        ("eval 1 --timeout soon", "positive"),
        ("eval 1 --max-output -5", "--max-output"),
        ("exec", "exactly one way"),
        ("exec 1 --stdin", "exactly one way"),
        ("exec --file missing.py", "Cannot read"),
        ("get f() -f k.json", "jk eval"),
        ("history -n 0 -f k.json", "-n"),
        ("kernels --limit x", "--limit"),
        ("create", "--name"),
        ("wipe --name a", "jk destroy"),
        ("serve --port 99999", "Cannot listen"),
    ],
)
def test_bad_arguments(words, cause):
    assert_refused(words.split(), cause)


def test_a_token_in_a_mistyped_option_is_not_repeated():
    assert "s3cret" not in jk("eval", "1", "--sever=http://localhost/?token=s3cret").stderr


def test_bad_settings_are_named():
    for name in ("JK_EXECUTION_TIMEOUT", "JK_OUTPUT_CHAR_LIMIT", "JK_STORE_BACKEND"):
        assert name in jk("exec", "--name", "a", "1", env={name: "x"}).stderr


def test_code_as_people_save_it(one_session, home):
    code = "text = '''é\n'''\nif text:\n    print(ascii(text))\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (home / "s.py").write_bytes(code.replace("\n", "\r\n").encode(encoding))
        assert one_session.jk("exec", "-i", "s.py").stdout == "'\\xe9\\n'\n"
    assert one_session.jk("exec", "--stdin", stdin=code).stdout == "'\\xe9\\n'\n"
    (home / "s.py").write_bytes(code.encode("latin-1"))
    assert "UTF-8" in one_session.jk("exec", "-i", "s.py").stderr
    assert "at most" in one_session.jk("exec", "--stdin", stdin="#" * 5_000_000).stderr


def test_the_demo(one_session):
    assert jk("demo").stdout.endswith("All 10 checks passed.\n")
    names = one_session.value("sorted(globals())")
    assert one_session.jk("demo", "--json").json["ok"]
    assert one_session.value("sorted(globals())") == names
