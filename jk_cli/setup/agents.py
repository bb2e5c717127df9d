"""Registers the MCP server and the skill with Codex and with Claude Code."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from jk_cli import settings
from jk_cli.render import command_line
from jk_cli.setup import json_edit
from jk_cli.setup.edits import Edit, plan

# The Find and Read commands. None of them runs code of the caller's.
APPROVABLE = ("kernels", "status", "context", "vars", "get", "describe", "history", "plots", "log")
# Codex hides the rest of the environment from its servers. Tokens are left for the user to add.
_FORWARDED = ["JK_RUNTIME_DIR", "JUPYTER_RUNTIME_DIR"]


class SetupOptions(NamedTuple):
    project: bool = False
    approve_reads: bool = False
    remove: bool = False


def _server() -> dict[str, Any]:
    program, *arguments = command_line.executable()
    return {"command": program, "args": [*arguments, "mcp"]}


def _server_summary() -> str:
    return f"the MCP server `jk`, run as {' '.join([*command_line.executable(), 'mcp'])}"


def _spellings() -> list[list[str]]:
    return [["jk"], command_line.executable()]


def _skill(folder: Path, options: SetupOptions) -> Edit:
    text = files("jk_cli.resources").joinpath("SKILL.md").read_text("utf-8")
    if not command_line.is_on_path():
        text += f"\nIf `jk` is not found, run it as `{command_line.command()}`.\n"
    return plan(
        folder / "skills" / "jk" / "SKILL.md", "the skill", lambda _: "" if options.remove else text
    )


def codex(options: SetupOptions) -> list[Edit]:
    base = Path.cwd() if options.project else Path.home()
    folder = (
        base / ".codex"
        if options.project
        else Path(settings.text("CODEX_HOME", str(base / ".codex")))
    )

    def register(text: str) -> str:
        document = tomlkit.parse(text)
        servers = document.get("mcp_servers", {})
        if not isinstance(servers, dict) or not isinstance(servers.get("jk", {}), dict):
            raise ValueError("mcp_servers is not a table of tables")
        if options.remove:
            if servers.pop("jk", None) is None:
                return text
            rest = tomlkit.dumps(document).rstrip("\n")
            return rest and rest + "\n"
        if "jk" in servers:
            servers["jk"].update({k: v for k, v in _server().items() if servers["jk"].get(k) != v})
        else:
            servers = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
            servers["jk"] = {**_server(), "env_vars": _FORWARDED}
        return tomlkit.dumps(document)

    edits = [
        plan(folder / "config.toml", _server_summary(), register),
        _skill(base / ".agents", options),
    ]
    if options.approve_reads or options.remove:
        patterns = (json.dumps([*words, APPROVABLE], ensure_ascii=False) for words in _spellings())
        rules = "".join(f'prefix_rule(pattern={p}, decision="allow")\n' for p in patterns)
        what = f"approval for jk {', '.join(APPROVABLE)}"
        edits.append(
            plan(folder / "rules" / "jk.rules", what, lambda _: "" if options.remove else rules)
        )
    return edits


def _edit_json(text: str, values: dict[tuple[str, ...], Any]) -> str:
    original = document = text if text.strip() else "{}\n"
    for path, value in values.items():
        if isinstance(value, _Entries):
            value = value.applied_to(json_edit.get(document, path) or [])
        document = json_edit.put(document, path, value)
    if document == original:
        return text
    return document if json.loads(document) else ""


class _Entries(NamedTuple):
    """Our entries in a list that the user has entries in too."""

    ours: Sequence[str]
    remove: bool

    def applied_to(self, current: object) -> list[Any] | None:
        if not isinstance(current, list):
            raise ValueError("a list of rules is not a list")
        if self.remove:
            return [entry for entry in current if entry not in self.ours] or None
        return current + [entry for entry in self.ours if entry not in current]


def claude(options: SetupOptions) -> list[Edit]:
    elsewhere = settings.text("CLAUDE_CONFIG_DIR")
    if options.project:
        folder, servers = Path.cwd() / ".claude", Path.cwd() / ".mcp.json"
    else:
        folder = Path(elsewhere or Path.home() / ".claude")
        servers = Path(elsewhere or Path.home()) / ".claude.json"
    fields = {"type": "stdio", **_server()}
    server: dict[tuple[str, ...], Any] = {("mcpServers", "jk", k): v for k, v in fields.items()}
    if options.remove:
        server = {("mcpServers", "jk"): None}
    edits = [
        plan(servers, _server_summary(), lambda text: _edit_json(text, server)),
        _skill(folder, options),
    ]
    if options.approve_reads or options.remove:
        programs = [" ".join(map(command_line.quote, words)) for words in _spellings()]
        patterns = [f"{program} {name} *" for program in programs for name in APPROVABLE]
        allowed = [*(f"Bash({p})" for p in patterns), *(f"mcp__jk__{n}" for n in APPROVABLE)]
        rules: dict[tuple[str, ...], Any] = {
            ("permissions", "allow"): _Entries(allowed, options.remove),
            ("sandbox", "excludedCommands"): _Entries(patterns, options.remove),
        }
        what = f"approval, outside the sandbox, for jk {', '.join(APPROVABLE)}"
        edits.append(plan(folder / "settings.json", what, lambda text: _edit_json(text, rules)))
    return edits
