"""The wheel, away from the checkout and with no extra."""

import shutil
import subprocess
import sys

from jk_cli.client import guest_source
from support.environments import ROOT, uv


def test_a_wheel_installs_and_runs(home):
    source = home / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    uv("build", "--python", sys.executable, "--out-dir", home, source)
    shutil.rmtree(source)
    uv("venv", "--python", sys.executable, home / "env")
    uv("pip", "install", "--python", home / "env", *home.glob("*.whl"))

    def jk(*words):
        return subprocess.run([home / "env/bin/jk", *words], capture_output=True, text=True)

    assert jk("demo").stdout.endswith("checks passed.\n")
    assert jk("create", "--name", "a").returncode == 0
    assert "context --name a" in jk("share", "--name", "a", "--no-copy").stdout
    for command, extra in [("mcp", "mcp"), ("serve", "http")]:
        assert f'pip install ".[{extra}]"' in jk(command).stderr
    installed = next((home / "env").glob("lib/*/site-packages"))
    for package in ("jk_cli", "spyder_jk"):
        for module in (ROOT / package).rglob("*.py"):
            assert (installed / module.relative_to(ROOT)).exists()
    assert (installed / "jk_cli/resources/SKILL.md").exists()
    assert (installed / "jk_cli/py.typed").exists()
    assert (installed / "jk_cli/guest/name.txt").read_text() == guest_source.package()


def test_a_call_imports_only_pyzmq_and_the_standard_library(one_session):
    one_session.jk("eval", "1")
    imports = one_session.jk("exec", "--json", "x = 1", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    after_start_up = imports[imports.index("jk_cli\n") :].splitlines()[1:]
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in after_start_up}
    # pyzmq and `pickle` look for Cython and Jython, and do without.
    optional = {"cython", "org", "backports_abc"}
    assert packages - sys.stdlib_module_names - optional == {"jk_cli", "zmq"}
