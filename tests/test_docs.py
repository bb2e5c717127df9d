"""The manual's examples, and the skill's, run as written."""

import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jk_cli.cli import parser
from support.environments import ROOT, need_program
from support.shell import JK, process_environment

PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "resources" / "SKILL.md"]
# Their examples install things, take minutes or need a server. Other tests run those.
RUN_ELSEWHERE = ("performance.md", "remote.md", "spyder.md")


def examples(page):
    blocks = re.findall(r"(?ms)^( *)```(sh|python)\n(.*?)^ *```", page.read_text())
    return [(kind, re.sub(f"(?m)^{indent}", "", code)) for indent, kind, code in blocks]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name not in RUN_ELSEWHERE], ids=lambda p: p.name
)
def test_examples(one_session, page):
    for program in ("curl", "openssl"):
        if program in page.read_text():
            need_program(program)
    one_session.run("import pandas as pd; df = pd.DataFrame({'a': [1, None]})")
    one_session.jk("share", "--no-copy")
    one_session.run("def average(table): return table['b'].mean()\naverage(df)", status="error")
    shutil.copy(one_session.file, "kernel.json")
    Path("step.py").write_text('print(df["a"].sum(), "Zürich")\n', "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = f"{os.path.dirname(JK)}:{os.environ['PATH']}"
    for kind, code in examples(page):
        command = ["bash", "-ec", code] if kind == "sh" else [sys.executable, "-c", code]
        environment = process_environment(PATH=path, PORT=port)
        done = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, (code, done.stderr)


def test_the_cli_reference_is_current():
    reference = runpy.run_path(ROOT / "docs" / "make_cli_reference.py")["reference"]
    assert (ROOT / "docs" / "cli.md").read_text() == reference()


@pytest.mark.parametrize("name", parser.COMMANDS)
def test_the_examples_in_the_help_are_valid(name):
    for line in re.findall(r'jk (?:[^\n">)]|"[^"\n]*")+', parser.COMMANDS[name].examples):
        words = shlex.split(line)
        assert parser.parse(words[1:]).command == name


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *PAGES]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
