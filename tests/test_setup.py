"""`jk setup`, in a temporary home folder."""

import json
import shutil
import subprocess

import pytest
import tomlkit

from jk_cli.cli.parser import GROUPS
from support.shell import JK, jk

CODEX_SETTINGS = '# mine\nmodel = "o3"  # the best\n\n[mcp_servers.other]\ncommand = "x"\n'
CLAUDE_STATE = '{\n\t"tips": [1,2.50],\n\t"mcpServers": {\n\t\t"other": {"command": "é"}\n\t}\n}'
CLAUDE_SETTINGS = '{\n  "permissions": {\n    "allow": [\n      "Bash(ls *)"\n    ]\n  }\n}\n'


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("project", [False, True])
def test_claudes_files_have_the_documented_form(home, project):
    folder = home / "project"
    folder.mkdir()
    jk("setup", "claude", "--approve-reads", *["--project"] * project, cwd=folder)
    base = folder if project else home
    servers = json.loads((base / (".mcp.json" if project else ".claude.json")).read_text())
    assert servers == {"mcpServers": {"jk": {"type": "stdio", "command": JK, "args": ["mcp"]}}}
    assert (base / ".claude/skills/jk/SKILL.md").exists()
    settings = json.loads((base / ".claude/settings.json").read_text())
    assert {"Bash(jk vars *)", "PowerShell(jk vars *)", "mcp__jk__vars"} < set(
        settings["permissions"]["allow"]
    )
    assert "jk vars *" in settings["sandbox"]["excludedCommands"]
    assert [name for name in GROUPS["Run"] if f"jk {name} " in str(settings)] == []


@pytest.mark.parametrize(
    "saved_as", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
@pytest.mark.parametrize("tool", ["codex", "claude", "ipython"])
def test_it_is_idempotent_and_removal_restores_every_byte(home, tool, saved_as):
    originals = {
        ".codex/config.toml": CODEX_SETTINGS,
        ".claude.json": CLAUDE_STATE,
        ".claude/settings.json": CLAUDE_SETTINGS,
    }
    for name, text in originals.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(saved_as(text))
    before, words = files_in(home), ["setup", tool, *["--approve-try"] * (tool != "ipython")]
    assert "create" in jk(*words, "--dry-run").stdout
    assert files_in(home) == before
    assert jk(*words).returncode == 0
    after = files_in(home)
    assert after != before
    assert jk(*words).stdout == "There is nothing to change.\n"
    assert files_in(home) == after
    assert jk("setup", tool, "--remove").returncode == 0
    assert files_in(home) == before


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("codex", ".codex/config.toml", "model = "),
        ("codex", ".codex/config.toml", "mcp_servers = 3"),
        ("claude", ".claude.json", '{"a": 1, // note\n}'),
        ("claude", ".claude.json", '{"mcpServers": []}'),
        ("claude", ".claude/settings.json", '{"permissions": {"allow": "all"}}'),
    ],
)
def test_a_file_that_does_not_parse_is_left_alone(home, tool, name, text):
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text(text)
    done = jk("setup", tool, "--approve-reads")
    assert (done.returncode, "nothing was changed" in done.stderr) == (2, True)
    assert files_in(home) == {home / name: text.encode()}


def test_approving_try_approves_no_other_code(home):
    jk("setup", "claude", "--approve-try")
    allowed = json.loads((home / ".claude/settings.json").read_text())["permissions"]["allow"]
    assert {"Bash(jk vars *)", "Bash(jk try *)", "mcp__jk__try"} < set(allowed)
    assert [name for name in GROUPS["Run"] if f"jk {name} " in str(allowed)] == ["try"]


def test_the_users_own_choices_in_codex_stay(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text(
        'mcp_optional_startup_grace_ms = 5\n[mcp_servers.jk]\ncommand = "old"\n'
        'tool_timeout_sec = 7\n[mcp_servers.jk.tools.exec]\napproval_mode = "prompt"\n'
    )
    assert jk("setup", "codex", "--approve-try").returncode == 0
    settings = tomlkit.parse(config.read_text())
    ours = settings["mcp_servers"]["jk"]
    assert (settings["mcp_optional_startup_grace_ms"], ours["tool_timeout_sec"]) == (5, 7)
    assert {name: tool["approval_mode"] for name, tool in ours["tools"].items()} == {
        "exec": "prompt",
        "try": "approve",
    }


def test_a_linked_settings_file_stays_a_link(home):
    (home / "dotfile").write_text("{}")
    (home / ".claude.json").symlink_to("dotfile")
    jk("setup", "claude")
    assert (home / ".claude.json").is_symlink()
    assert "mcpServers" in (home / "dotfile").read_text()


def test_bare_setup_names_the_command_that_mends_each_gap():
    def gaps():
        return {c["name"]: c["fix"] for c in jk("setup", "--json").json["checks"] if not c["ok"]}

    for name in ("%jk_share", "Codex", "Claude Code"):
        subprocess.run(gaps()[name], shell=True, check=True)
        assert name not in gaps()


def test_shell_completion():
    script = jk("completion", "bash").stdout
    probe = 'COMP_WORDS=(jk hist); COMP_CWORD=1; _shtab_jk; echo "${COMPREPLY[@]}"'
    assert (
        subprocess.check_output([shutil.which("bash"), "-c", f"{script}\n{probe}"]) == b"history\n"
    )
