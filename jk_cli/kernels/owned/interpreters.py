"""A project's own Python, for a kernel that has no kernelspec."""

from __future__ import annotations

import os

from jk_cli.errors import KernelStartError

CHECK_SECONDS = 60
_PLACES_IN_AN_ENVIRONMENT = ("bin/python", "Scripts/python.exe", "python.exe")
# Without the current folder, which the kernel does not import ipykernel from either.
_HAS_IPYKERNEL = (
    "import sys; sys.path[:] = filter(None, sys.path); import importlib.util; "
    "print('ipykernel:', bool(importlib.util.find_spec('ipykernel')))"
)


def find(given: str) -> str:
    """`given` is an interpreter, its name on PATH, or an environment's folder."""
    import shutil

    path = os.path.expanduser(given)
    inside = [os.path.join(path, place) for place in _PLACES_IN_AN_ENVIRONMENT if path]
    for candidate in (path, *inside, shutil.which(path) or ""):
        if os.path.isfile(candidate):
            return os.path.abspath(candidate)  # A link is kept: it is what selects a venv.
    raise KernelStartError(
        f"There is no Python at {given!r}. Give --python an interpreter's path, or the folder of "
        "an environment."
    )


def _root(python: str) -> str:
    folder = os.path.dirname(python)
    return os.path.dirname(folder) if os.path.basename(folder) in ("bin", "Scripts") else folder


def _is_conda(python: str) -> bool:
    return os.path.isdir(os.path.join(_root(python), "conda-meta"))


def activated(python: str) -> dict[str, str]:
    """Our environment variables, changed so that `!pip` and other programs are that Python's."""
    ours = ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    root = _root(python)
    if os.path.isfile(os.path.join(root, "pyvenv.cfg")):
        variables["VIRTUAL_ENV"] = root
    elif _is_conda(python):
        variables["CONDA_PREFIX"] = root
    on_windows = [os.path.join(root, "Library", "bin"), os.path.join(root, "Scripts")]
    folders = [os.path.dirname(python), *filter(os.path.isdir, on_windows), *os.get_exec_path()]
    return {**variables, "PATH": os.pathsep.join(folders)}


def _how_to_add_ipykernel(python: str) -> str:
    from jk_cli.render.command_line import join

    if _is_conda(python):
        return f"`{join(['conda', 'install', '--prefix', _root(python), 'ipykernel'])}`"
    with_pip = join([python, "-m", "pip", "install", "ipykernel"])
    with_uv = join(["uv", "pip", "install", "--python", python, "ipykernel"])
    return f"`{with_pip}` or, if it has no pip, `{with_uv}`"


def check(python: str) -> None:
    import subprocess

    try:
        done = subprocess.run(
            [python, "-c", _HAS_IPYKERNEL],
            env=activated(python),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=CHECK_SECONDS,
        )
        answer = (done.stdout + done.stderr).decode(errors="replace").strip()
    except (OSError, subprocess.TimeoutExpired) as error:
        answer = str(error)
    if "ipykernel: False" in answer:
        raise KernelStartError(
            f"{python} has no ipykernel. Add it with {_how_to_add_ipykernel(python)}."
        )
    if "ipykernel: True" not in answer:
        raise KernelStartError(
            f"{python} does not run as Python 3 ({answer[-300:] or 'it printed nothing'}). Give "
            "--python another interpreter."
        )
