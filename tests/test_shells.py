"""The prompt and the skill, in real shells. cmd is in `windows/`.

PowerShell runs on Linux here, and bash stands in for Git Bash. They get the lines that jk writes
on Windows, with paths that exist here.
"""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from filelock import FileLock

from jk_cli.kernels import share
from jk_cli.render import command_line
from jk_cli.transport.zeromq import FileTarget
from support.environments import REAL_ENVIRONMENT, ROOT, need_program, need_x86
from support.shell import JK, process_environment

pytestmark = pytest.mark.full

# Windows PowerShell 5.1 drops an argument's inner quotes, and pipes ASCII.
AS_VERSION_5 = (
    "$PSNativeCommandArgumentPassing = 'Legacy'; $OutputEncoding = [Text.Encoding]::ASCII"
)
NAMES = [
    *["Ann Lee", "José", "李 明", "O'Brien", "O’Brien", "R&D (old)", "a;b,c=d", "#1 @home", "{a}"],
    *["c$", "$HOME", "a $(pwd)", "$$", "100%PATH%", "hi!there", "a`b`", "“a” b", "$'"],
]
CODE = 'city = "Zürich\'s $5 \\"100%\\" `né`!\\\\"\nassert len(city) == 25\n'


def powershell():
    need_x86()
    folder = ROOT / ".envs" / "powershell"
    with FileLock(f"{folder}.lock"):
        if not (folder / "bin" / "pwsh").exists():
            create = [need_program("micromamba"), "create", "-qy", "-p", folder]
            subprocess.run(
                [*create, "-c", "conda-forge", "powershell"], env=REAL_ENVIRONMENT, check=True
            )
    return folder


@pytest.fixture(params=["POSIX", "Git Bash", "PowerShell 7", "PowerShell 5.1"])
def run_lines(request, monkeypatch, home):
    """Runs lines, which must all succeed, and returns their output."""
    if request.param != "POSIX":
        monkeypatch.setattr(command_line, "sys", SimpleNamespace(platform="win32"))
    environment = process_environment(PATH=f"{JK.rpartition('/')[0]}:/usr/bin:/bin")
    if request.param.startswith("PowerShell"):
        folder = powershell()
        environment.update(DOTNET_ROOT=str(folder / "lib" / "dotnet"))
        environment.update(POWERSHELL_TELEMETRY_OPTOUT="1", POWERSHELL_UPDATECHECK="Off")
        program = [folder / "bin" / "pwsh", "-NoProfile", "-NonInteractive", "-File"]
        start = f"$ErrorActionPreference = 'Stop'; {AS_VERSION_5 * ('5' in request.param)}"
        check = "if ($LASTEXITCODE) { exit 1 }"
    else:
        program, start, check = ["sh" if request.param == "POSIX" else "bash"], "set -e", ""

    def run(lines):
        script = home / "lines.ps1"
        script.write_text("\n".join([start, *(f"{line}\n{check}" for line in lines)]), "utf-8")
        done = subprocess.run([*program, script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_any_path_arrives_as_it_is(run_lines, home):
    paths = [home / name / "echo" for name in NAMES]
    for path in paths:
        path.parent.mkdir()
        path.write_text(f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv))")
        path.chmod(0o700)
    commands = [[str(path), "-f", str(path), f"{path.parent}"] for path in paths]
    printed = run_lines(map(command_line.join, commands))
    assert list(map(json.loads, printed.splitlines())) == commands


def test_the_prompt_and_the_skill_run_as_written(run_lines, one_session, home, monkeypatch):
    folder = home / "José Lee"
    folder.mkdir()
    monkeypatch.setattr(command_line, "executable", lambda: [shutil.copy(JK, folder)])
    target = FileTarget(shutil.copy(one_session.file, folder))
    one_session.jk("share", "--no-copy")
    one_session.run("import pandas as pd; df = pd.DataFrame({'a': [1, None]})")
    (home / "step.py").write_text(CODE, "utf-8")
    pasted = re.findall(r"(?m)^'?/.*", share.prompt(target, "full"))
    assert len(pasted) == 7
    assert "hello" in run_lines(pasted)
    run_lines(re.findall(r"(?m)^ *(jk .*)", (ROOT / "resources" / "SKILL.md").read_text()))
    expected = {}
    exec(CODE, expected)
    assert one_session.value("city") == expected["city"]
