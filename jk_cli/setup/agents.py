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
APPROVABLE = (
    *("kernels", "status", "context", "vars", "get", "describe", "history", "plots", "log"),
    *("profile", "editor"),
)
# Codex hides the rest of the environment from its servers. Tokens are left for the user to add.
_FORWARDED = ["JK_RUNTIME_DIR", "JUPYTER_RUNTIME_DIR"]
# A `try` cannot be collected later, so Codex must wait for it.
_CODEX_DEFAULTS = {"env_vars": _FORWARDED, "tool_timeout_sec": 3600}
# Codex asks its model without the tools of a server that takes over a second to start. Marking
# ours `required` would cure that too, but then Codex would not start once jk is uninstalled.
_GRACE = "mcp_optional_startup_grace_ms"
_GRACE_LINE = f"{_GRACE} = 10000  # Added by jk setup.\n"


class SetupOptions(NamedTuple):
    project: bool = False
    approve_reads: bool = False
    remove: bool = False
    approve_try: bool = False


def _server() -> dict[str, Any]:
    program, *arguments = command_line.executable()
    return {"command": program, "args": [*arguments, "mcp"]}


def _server_summary() -> str:
    return f"the MCP server `jk`, run as {' '.join([*command_line.executable(), 'mcp'])}"


def _skill(folder: Path, options: SetupOptions) -> Edit:
    text = files("jk_cli.resources").joinpath("SKILL.md").read_text("utf-8")
    if not command_line.is_on_path():
        text += f"\nIf `jk` is not found, run it as `{command_line.command()}`.\n"
        text += f"{command_line.note_for_cmd()}\n".lstrip()
    return plan(
        folder / "skills" / "jk" / "SKILL.md", "the skill", lambda _: "" if options.remove else text
    )


def _codex_config(text: str, options: SetupOptions) -> str:
    document = tomlkit.parse(text)
    servers = document.get("mcp_servers", {})
    if not isinstance(servers, dict) or not isinstance(servers.get("jk", {}), dict):
        raise ValueError("mcp_servers is not a table of tables")
    if options.remove:
        if servers.pop("jk", None) is None:
            return text.replace(_GRACE_LINE, "")
        rest = tomlkit.dumps(document).replace(_GRACE_LINE, "").rstrip("\n")
        return rest and rest + "\n"
    if "jk" not in servers:
        servers = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
        servers["jk"] = _server()
    ours = servers["jk"]
    ours.update({key: value for key, value in _server().items() if ours.get(key) != value})
    ours.update({key: value for key, value in _CODEX_DEFAULTS.items() if key not in ours})
    if options.approve_try:
        table = ours
        for key in ("tools", "try"):
            table = table.setdefault(key, tomlkit.table(is_super_table=key == "tools"))
            if not isinstance(table, dict):
                raise ValueError("mcp_servers.jk.tools is not a table of tables")
        table["approval_mode"] = "approve"
    return ("" if _GRACE in document else _GRACE_LINE) + tomlkit.dumps(document)


def _codex_rules(file: Path, commands: Sequence[str], options: SetupOptions) -> Edit:
    patterns = [json.dumps([*s, commands], ensure_ascii=False) for s in command_line.spellings()]
    rules = "".join(f'prefix_rule(pattern={p}, decision="allow")\n' for p in patterns)
    what = f"approval for jk {', '.join(commands)}"
    return plan(file, what, lambda _: "" if options.remove else rules)


def codex(options: SetupOptions) -> list[Edit]:
    base = Path.cwd() if options.project else Path.home()
    folder = (
        base / ".codex"
        if options.project
        else Path(settings.text("CODEX_HOME", str(base / ".codex")))
    )
    edits = [
        plan(folder / "config.toml", _server_summary(), lambda text: _codex_config(text, options)),
        _skill(base / ".agents", options),
    ]
    if options.approve_reads or options.remove:
        edits.append(_codex_rules(folder / "rules" / "jk.rules", APPROVABLE, options))
    if options.approve_try or options.remove:
        edits.append(_codex_rules(folder / "rules" / "jk-try.rules", ["try"], options))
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
        names = [*APPROVABLE, *["try"] * (options.approve_try or options.remove)]
        programs = dict.fromkeys(map(command_line.join, command_line.spellings()))
        patterns = [f"{program} {name} *" for program in programs for name in names]
        allowed = [f"{shell}({p})" for shell in ("Bash", "PowerShell") for p in patterns]
        allowed += [f"mcp__jk__{name}" for name in names]
        rules: dict[tuple[str, ...], Any] = {
            ("permissions", "allow"): _Entries(allowed, options.remove),
            ("sandbox", "excludedCommands"): _Entries(patterns, options.remove),
        }
        what = f"approval, outside the sandbox, for jk {', '.join(names)}"
        edits.append(plan(folder / "settings.json", what, lambda text: _edit_json(text, rules)))
    return edits
