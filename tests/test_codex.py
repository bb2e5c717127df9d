"""The real Codex and its sandbox. Only the model is scripted."""

import json
import re

import pytest

from jk_cli.cli.parser import COMMANDS, GROUPS
from jk_cli.servers.mcp_tools import TOOLS
from support.codex import Codex, program, shell, tool
from support.shell import JK, jk

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]

BLOCKED = "from inside Codex's sandbox"
SUCCESS = "exited with code 0"


@pytest.fixture
def codex(home):
    program()
    agent = Codex(home)
    yield agent
    agent.close()


@pytest.fixture
def prompt(one_session):
    one_session.run("answer = [42]")
    return one_session.jk("share", "--no-copy").stdout


def pasted(codex, prompt):
    """What comes of each line of the prompt, by its command."""
    lines = {line.split()[1]: line for line in re.findall(r"(?m)^(?:/\S+/)?jk .*", prompt)}
    turn = codex.turn(*map(shell, lines.values()), prompt=prompt)
    return dict(zip(lines, turn.outputs, strict=True))


def ran(outputs):
    assert all(SUCCESS in text or BLOCKED in text for text in outputs.values()), outputs
    return {name for name, text in outputs.items() if SUCCESS in text}


def test_the_pasted_prompt_gets_as_far_as_was_approved(codex, prompt, one_session):
    assert ran(pasted(codex, prompt)) == {"--help"}
    jk("setup", "codex", "--approve-reads")
    outputs = pasted(codex, prompt)
    assert ran(outputs) == {"--help", "context", "vars", "history"}
    assert "answer: list, len 1 = [42]" in outputs["context"]
    jk("setup", "codex", "--approve-try")
    assert ran(pasted(codex, prompt)) == {"--help", "context", "vars", "history", "try"}
    assert one_session.value("'x' in globals()") is False


def test_exactly_the_reads_are_approved(codex):
    jk("setup", "codex", "--approve-reads")

    def is_allowed(*words):
        rules = codex.folder / "rules" / "jk.rules"
        verdict = json.loads(codex.command("execpolicy", "check", "--rules", rules, *words))
        return verdict.get("decision") == "allow"

    allowed = {name for name in COMMANDS if is_allowed("jk", name, "x")}
    assert allowed == {*GROUPS["Find"], *GROUPS["Read"]}


def test_a_dead_kernel_is_dead_outside_the_sandbox_and_unknown_inside(codex, prompt, one_session):
    jk("setup", "codex", "--approve-reads")
    one_session.kill()
    read, status, code, by_tool = codex.turn(
        shell(f"{JK} vars"), shell(f"{JK} status"), shell(f"{JK} eval 1"), tool("vars")
    ).outputs
    for text in (read, status, by_tool):
        assert ("the kernel has ended" in text, "sandbox" in text) == (True, False), text
    assert BLOCKED in code


@pytest.mark.parametrize("network", [False, True])
def test_a_named_kernel_is_not_taken_for_dead_in_the_sandbox(codex, network):
    jk("exec", "--name", "a", "x = 41")
    lines = [f"{JK} {words}" for words in ("list", "destroy --name a", "exec --name a x")]
    for text in codex.turn(*map(shell, lines), network=network).outputs:
        assert "dead" not in text and "died" not in text
        assert "outside the sandbox" in text or SUCCESS in text, text
    assert jk("get", "--name", "a", "x").stdout == "41\n"


def test_the_first_request_has_the_tools_and_the_skill_however_slowly_we_start(codex, home):
    jk("setup", "codex")
    slow = home / "slow-jk"
    slow.write_text(f'#!/bin/sh\nsleep 2\nexec {JK} "$@"\n')
    slow.chmod(0o700)
    config = codex.folder / "config.toml"
    config.write_text(config.read_text().replace(JK, str(slow)))
    request = codex.turn().first_request
    (ours,) = [entry for entry in request["tools"] if entry.get("name") == "mcp__jk"]
    assert {entry["name"] for entry in ours["tools"]} == set(TOOLS)
    assert "jk/SKILL.md" in json.dumps(request)
    slow.unlink()
    codex.turn()  # Codex still starts once jk is gone.


def test_which_tools_codex_asks_about(codex, prompt, one_session):
    calls = {
        "get": tool("get", variable="answer"),
        "create": tool("create", name="a"),
        "try": tool("try", code="answer.pop()"),
        "eval": tool("eval", expression="answer.pop()"),
        "exec": tool("exec", code="answer.pop()"),
        "interrupt": tool("interrupt"),
        "export": tool("export", variable="answer", file="answer.json"),
        "restart": tool("restart", name="a"),
        "destroy": tool("destroy", name="a"),
    }

    def not_asked():
        outputs = dict(zip(calls, codex.turn(*calls.values()).outputs, strict=True))
        return {name: text for name, text in outputs.items() if "approval" not in text}

    jk("setup", "codex")
    assert set(not_asked()) == {"get"}
    jk("setup", "codex", "--approve-try")
    outputs = not_asked()
    assert set(outputs) == {"get", "try"}
    assert "would change" in outputs["try"]
    assert one_session.value("answer") == [42]


def test_a_named_kernel_made_through_mcp_outlives_codex(codex):
    jk("setup", "codex")
    with open(codex.folder / "config.toml", "a") as config:
        config.write('tools.exec.approval_mode = "approve"\n')
    assert "x created" in codex.turn(tool("exec", name="a", code="x = 41")).outputs[0]
    assert jk("get", "--name", "a", "x").stdout == "41\n"
