"""Windows' own Python under Wine, with the wheel installed in it. It is built in `.envs/wine`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from support.environments import REAL_ENVIRONMENT, ROOT, need, need_program, uv

FOLDER = ROOT / ".envs" / "wine"
PREFIX = FOLDER / "prefix"
# A space and an accent, as in many people's home folders.
PYTHON = PREFIX / "drive_c" / "José Lee" / "Python"
VERSION = "3.11"
# NumPy 2 calls functions of the C library that Wine 8 lacks.
PACKAGES = ["pip", "numpy<2", "pandas<3", "matplotlib", "tqdm", "scipy", "xarray"]
PACKAGES += ["sqlalchemy", "joblib", "pyarrow<21", "polars", "ipywidgets", "h5py"]


def program(name):
    return need(shutil.which(name, path=f"/usr/lib/wine:{os.environ['PATH']}"), name)


def on_windows(path):
    """The name under which Windows programs see a file."""
    path, drive = Path(path), PREFIX / "drive_c"
    name = f"C:/{path.relative_to(drive)}" if path.is_relative_to(drive) else f"Z:{path}"
    return name.replace("/", "\\")


def environment(**changes):
    folders = [PYTHON, PYTHON / "Library" / "bin"]
    return {
        **{name: os.environ[name] for name in ("PATH", "CI") if name in os.environ},
        "HOME": str(FOLDER),
        "JK_TEST_UNDER_WINE": "1",
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "WINEPATH": ";".join(map(on_windows, folders)),
        **changes,
    }


def start(*command, **changes):
    variables = environment(**changes)
    # Wine's services hold the output of the program that starts them, so that one has none.
    nothing = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": variables}
    if subprocess.run([program("wineserver"), "--persistent=60"], **nothing).returncode == 0:
        subprocess.run([program("wine64"), "wineboot"], check=True, **nothing)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # At a random address, the heap can lie where Wine must map Windows' own data.
    words = [need_program("setarch"), "-R", program("wine64"), *map(str, command)]
    return subprocess.Popen(words, env=variables, cwd=ROOT, errors="replace", **pipes)


def run(*command, seconds=600, **changes):
    """Returns the exit code and the output."""
    process = start(*command, **changes)
    try:
        output = process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired:
        end_everything()
        output = f"{process.communicate()[0]}\nIt was ended after {seconds} s."
    return process.returncode, output


def _check(*command):
    code, output = run(*command)
    assert code == 0, output


def end_everything():
    """Ends the processes of this prefix alone."""
    for option in ("--kill", "--wait"):
        subprocess.run([program("wineserver"), option], env=environment())


def _add_random_numbers():
    """Wine 8 lacks a library that every wheel written in Rust loads."""
    exports = FOLDER / "bcryptprimitives.def"
    exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    library = PREFIX / "drive_c" / "windows" / "system32" / "bcryptprimitives.dll"
    if not library.exists():
        linker = need_program("x86_64-w64-mingw32-ld")
        subprocess.run([linker, "-shared", "-e", "0", "-o", library, exports], check=True)


def _build():
    PREFIX.mkdir(parents=True)
    _check("winecfg", "-v", "win10")
    _add_random_numbers()
    create = [need_program("micromamba"), "create", "-qy", "--platform", "win-64"]
    unpacked = FOLDER / "unpacked"
    subprocess.run(
        [*create, "-p", unpacked, "-c", "conda-forge", f"python={VERSION}"],
        env=REAL_ENVIRONMENT,
        check=True,
    )
    shutil.rmtree(unpacked / "conda-meta")  # Or Spyder looks for conda, and starts no kernel.
    shutil.move(unpacked, PYTHON)
    uv(
        *["pip", "install", "--python", sys.executable, "--python-version", VERSION],
        *["--python-platform", "x86_64-pc-windows-msvc"],
        *["--target", PYTHON / "Lib" / "site-packages", "-r", "pyproject.toml"],
        *["--extra", "spyder", "--extra", "test", *PACKAGES],
    )


def install():
    """Build the environment unless it is there, and put the present source's wheel into it."""
    stamp, recipe = FOLDER / "recipe.txt", (ROOT / "pyproject.toml").read_text() + str(PACKAGES)
    FOLDER.parent.mkdir(exist_ok=True)
    with FileLock(f"{FOLDER}.lock"), tempfile.TemporaryDirectory() as wheels:
        if not (stamp.exists() and stamp.read_text() == recipe):
            if PREFIX.exists():
                end_everything()
            shutil.rmtree(FOLDER, ignore_errors=True)
            _build()
            stamp.write_text(recipe)
        uv("build", "--out-dir", wheels)
        (wheel,) = Path(wheels).glob("*.whl")
        # pip, under Wine, is what makes `jk.exe`.
        offline = ["--no-index", "--no-deps", "--force-reinstall"]
        _check(PYTHON / "python.exe", "-m", "pip", "install", *offline, on_windows(wheel))
