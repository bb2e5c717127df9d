"""Runs every benchmark on a fresh install of this checkout, and prints Markdown tables.

python benchmarks/run.py [NAME ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.environments import build, uv  # noqa: E402
from support.shell import end_processes_of  # noqa: E402

PEERS = {
    "jupyter-kernel-cli": ["jupyter-kernel-cli==0.1.1"],
    "kernelbox": ["kernelbox==0.1.2", "ipykernel"],
    "jellycell": ["jellycell==1.4.0"],
    "kishu": ["kishu==0.3.4", "ipykernel", "pandas"],
}
IN_THE_INSTALL = ("peers", "interfaces", "limits", "undo")
ON_THEIR_OWN = ("remote", "spyder_start", "watching")


def main(names):
    for name, requirements in PEERS.items():
        build(name, requirements)
    python = build("benchmark", ["httpx", "matplotlib", "pandas"])
    ours = ["--reinstall-package", "spyder-jk", f"{ROOT}[mcp,http,remote]"]
    uv("pip", "install", "--compile-bytecode", "--python", python, *ours)
    for name in names or (*IN_THE_INSTALL, *ON_THEIR_OWN):
        script = ROOT / "benchmarks" / f"{name}.py"
        print(f"\n## {name}\n", flush=True)
        if name in ON_THEIR_OWN:
            subprocess.run([sys.executable, script], check=True)
            continue
        with tempfile.TemporaryDirectory(prefix="jk") as home:
            clean = {k: v for k, v in os.environ.items() if not k.startswith(("JK_", "JUPYTER"))}
            environment = {**clean, "HOME": home, "TMPDIR": home}
            try:
                subprocess.run([python, script], env=environment, cwd=home, check=True)
            finally:
                end_processes_of(home)


if __name__ == "__main__":
    main(sys.argv[1:])
